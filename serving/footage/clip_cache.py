"""Clips that are being played. They are kept for a short while, in memory, as a player asks for many ranges."""

import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from ...core.errors import NoFootage, described
from ...core.video.clips import ClipPlan

KEPT_SECONDS, MAX_KEPT_BYTES = 120.0, 500_000_000
CUT_AT_ONCE = 2
CHUNK_BYTES = 1 << 18


class MemoryFile:
    """A file with a path, on no disk. It goes with the last reference to this."""

    def __init__(self) -> None:
        self._descriptor = os.memfd_create("clip")
        self.path = Path(f"/proc/self/fd/{self._descriptor}")

    @property
    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def read(self, offset: int) -> bytes:
        return os.pread(self._descriptor, CHUNK_BYTES, offset)

    def __del__(self) -> None:
        os.close(self._descriptor)


class Clip(MemoryFile):
    def __init__(self) -> None:
        super().__init__()
        self.finished, self.is_streaming = threading.Event(), False
        self.problem: str | None = None

    def wait(self, patience_seconds: float | None) -> bool:
        """Returns whether it is whole. With a patience, it returns after that once the clip can begin to play."""
        while not self.finished.wait(patience_seconds):
            if self.is_streaming and self.size:
                return False
            patience_seconds = 0.02
        if self.problem:
            raise NoFootage(self.problem)
        return True

    def as_it_grows(self) -> Iterator[bytes]:
        offset = 0
        while True:
            is_last = self.finished.is_set()
            if chunk := self.read(offset):
                offset += len(chunk)
                yield chunk
            elif is_last:
                return
            else:
                self.finished.wait(0.02)


class ClipCache:
    def __init__(self, write: Callable[[ClipPlan, Path, Callable[[], None]], None]) -> None:
        self._write, self._lock, self._cutting = write, threading.Lock(), threading.Semaphore(CUT_AT_ONCE)
        self._clips: dict[ClipPlan, Clip] = {}

    def get(self, plan: ClipPlan) -> Clip:
        with self._lock:
            if plan not in self._clips:
                while sum(each.size for each in self._clips.values()) > MAX_KEPT_BYTES:
                    del self._clips[next(iter(self._clips))]
                self._clips[plan] = Clip()
                threading.Thread(target=self._cut, args=(plan, self._clips[plan]), daemon=True).start()
            return self._clips[plan]

    def _cut(self, plan: ClipPlan, clip: Clip) -> None:
        try:
            with self._cutting:
                self._write(plan, clip.path, lambda: setattr(clip, "is_streaming", True))
        except Exception as error:
            clip.problem = str(error) if isinstance(error, NoFootage) else f"The clip failed. {described(error)}"
            self._drop(plan)
        else:
            (timer := threading.Timer(KEPT_SECONDS, self._drop, [plan])).daemon = True
            timer.start()
        clip.finished.set()

    def _drop(self, plan: ClipPlan) -> None:
        with self._lock:
            self._clips.pop(plan, None)
