"""A camera's stream, kept to the present: by this machine's clock, and never far behind it."""

import queue
import threading
import time
from collections.abc import Iterator
from typing import Any

from ..core import metrics
from .sources import Source
from .video import Video

MOST_BEHIND_SECONDS = 2.0
MOST_CLOCK_ERROR_SECONDS = 2.0
MOST_WAITING_PACKETS = 2000


class LiveVideo(Video):
    """A thread takes packets as they come, so that their times are true however busy decoding is.

    A URL that turns out to have an end is read like a file.
    """

    def __init__(self, source: Source) -> None:
        super().__init__(source, 1)
        self.began = time.time()  # the clock's time of second 0
        self._arrived = self._correction = self._last_seconds = 0.0
        self._closing, self._reader = threading.Event(), None

    def _packets(self) -> Iterator[Any]:
        if not self.is_live:
            yield from super()._packets()
            return
        waiting: queue.Queue[tuple[float, Any]] = queue.Queue(MOST_WAITING_PACKETS)
        self._reader = threading.Thread(target=self._read, args=(super()._packets(), waiting), daemon=True)
        self._reader.start()
        skipping, dropped = False, metrics.FRAMES_DROPPED.labels(self.source.camera)
        while True:
            try:
                self._arrived, packet = waiting.get(timeout=0.1)
            except queue.Empty:
                if self._reader.is_alive() or not waiting.empty():
                    continue
                return
            behind = time.time() - self._arrived
            # Decoding can only start again at a key frame.
            skipping = behind > MOST_BEHIND_SECONDS or (skipping and not packet.is_keyframe)
            if skipping:
                dropped.inc()
            else:
                yield packet

    def _read(self, packets: Iterator[Any], waiting: "queue.Queue[tuple[float, Any]]") -> None:
        for packet in packets:
            if self._closing.is_set() or waiting.full():
                return
            if packet.stream.index == self._stream.index:
                waiting.put((time.time(), packet))

    def _placed(self, seconds: float) -> float:
        """The stream's own timing is finer, and is followed for as long as it agrees with the clock."""
        if not self.is_live:
            return seconds
        if seconds == 0:
            self.began = self._arrived
            return 0.0
        error = self._arrived - self.began - (seconds + self._correction)
        if not 0 <= error <= MOST_CLOCK_ERROR_SECONDS:  # nothing is taken after it arrives
            self._correction += error
        self._last_seconds = max(seconds + self._correction, self._last_seconds + 1e-3)
        return self._last_seconds

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        if self._reader:
            self._reader.join()  # closing the container under a read would crash
        super().__exit__()
