"""A live stream, timed by this machine's clock and never far behind it."""

import math
import queue
import threading
import time
from collections.abc import Iterator
from typing import Any

from ...core import metrics
from ...core.video.containers import TIMEOUT_SECONDS
from ...core.video.decoder import Video
from ...core.video.source import Source

# Heuristic values, checked on looped RTSP streams by benchmarks/ingest/live.py.
MAX_BEHIND_SECONDS = 2.0  # decoding that is further behind skips to a key frame
MAX_AHEAD_SECONDS = 20.0  # timestamps that are further ahead of their arrival mean a jump of the camera's clock
MAX_DELAY_SECONDS = 0.5  # a lasting delay over this is added to the timestamps
EASING = 0.1  # the share of each step by which timestamps may be pulled back towards the clock
WINDOW_SECONDS = 10.0  # over which the least delay is measured
SEGMENT_SECONDS = 20.0  # HTTP streams may come in pieces this far apart
UNDECODED_SECONDS = 30.0  # a stream that gives packets but no frame for this long is opened again
MAX_WAITING_PACKETS = 2000
BUFFERED_SECONDS = 0.05


class LiveVideo(Video):
    """A thread takes packets as they come, so that their times are true however busy decoding is.

    A URL that turns out to have an end is read like a file.
    """

    def __init__(self, source: Source) -> None:
        super().__init__(source, 1)
        self.began = time.time()  # the clock's time of second 0
        self._arrived = self._correction = self._last_seconds = self._window_began = 0.0
        self._least_error, self._decoded_at = math.inf, time.monotonic()
        self._closing, self._reader = threading.Event(), None

    def _packets(self) -> Iterator[Any]:
        if not self.is_live:
            yield from super()._packets()
            return
        opened_at, is_untimed_pictures = (
            time.time(),
            not self.has_timestamps and self.stream.codec_context.codec.intra_only,
        )
        waiting: queue.Queue[tuple[float, Any]] = queue.Queue()
        self._reader = threading.Thread(target=self._read, args=(super()._packets(), waiting), daemon=True)
        self._reader.start()
        skipping, dropped = False, metrics.FRAMES_DROPPED.labels(self.source.camera)
        # Sound keeps a connection alive after the picture has frozen, so FFmpeg's own timeout is not enough.
        timeout = SEGMENT_SECONDS if self.source.label.lower().startswith("http") else TIMEOUT_SECONDS
        while time.monotonic() - self._decoded_at < UNDECODED_SECONDS:
            try:
                self._arrived, packet = waiting.get(timeout=timeout)
            except queue.Empty:
                return
            if packet is None:
                return
            if is_untimed_pictures and self._arrived - opened_at < BUFFERED_SECONDS:
                continue  # it was read while the stream was being opened, so when it came is not known
            behind = time.time() - self._arrived
            # Decoding can only start again at a key frame.
            skipping = behind > MAX_BEHIND_SECONDS or (skipping and not packet.is_keyframe)
            if skipping:
                dropped.inc()
            else:
                yield packet

    def _read(self, packets: Iterator[Any], waiting: "queue.Queue[tuple[float, Any]]") -> None:
        try:
            for packet in packets:
                if self._closing.is_set() or waiting.qsize() > MAX_WAITING_PACKETS:
                    return
                if packet.stream_index == self.stream.index:
                    waiting.put((time.time(), packet))
        finally:
            waiting.put((0, None))

    def _aligned_to_clock(self, seconds: float) -> float:
        """The stream's own spacing is kept, as packets come in bursts, and is eased towards the clock."""
        if not self.is_live:
            return seconds
        self._decoded_at = time.monotonic()
        if seconds == 0:
            self.began = self._window_began = self._arrived
        if not self.has_timestamps:  # such as MJPEG over HTTP
            self._last_seconds = max(self._arrived - self.began, self._last_seconds + 1e-3) if seconds else 0.0
            return self._last_seconds
        error = self._arrived - self.began - (seconds + self._correction)
        self._least_error = min(self._least_error, error)
        if error < -MAX_AHEAD_SECONDS:  # the camera's clock jumped
            self._correction += error
        elif error < 0:  # nothing is taken after it arrives
            self._correction += max(error, -EASING * (seconds + self._correction - self._last_seconds))
        if self._arrived - self._window_began > WINDOW_SECONDS:  # the promptest packet shows any lasting delay
            self._correction += self._least_error if self._least_error > MAX_DELAY_SECONDS else 0
            self._window_began, self._least_error = self._arrived, math.inf
        self._last_seconds = max(seconds + self._correction, self._last_seconds + 1e-3) if seconds else 0.0
        return self._last_seconds

    def is_behind(self) -> bool:
        return time.time() - self._arrived > MAX_BEHIND_SECONDS / 2

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        if self._reader:
            self._reader.join()  # closing the container under a read would crash
        super().__exit__()
