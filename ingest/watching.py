"""Frames into sightings: the detection and tracking that `ingest` and `track` share."""

import math
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core import metrics
from ..core.detectors import load_detector
from ..core.errors import PasserbyError
from ..core.settings import Settings
from ..tracker import Sighting, Tracker
from .video import Frame

MAX_LIVE_BACKLOG = 4  # frames of one camera that may wait for the detector

Detected = tuple[float, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Look:
    """A frame that the detector looked at."""

    seconds: float
    pixels: np.ndarray
    detections: np.ndarray
    sightings: list[Sighting]
    open_tracks: set[int]


class Watcher:
    """One detector on a pool of threads, for any number of sources. Each caller decodes and tracks meanwhile."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._detect = load_detector(settings)
        self._workers = ThreadPoolExecutor(settings.threads, "detector")

    def watch(self, frames: Iterable[Frame], camera: str, live: bool = False) -> Iterator[Look]:
        tracker = Tracker()
        for seconds, pixels, detections in self._detected(frames, camera, live):
            sightings = tracker.update(seconds, detections)
            metrics.OPEN_TRACKS.labels(camera).set(len(tracker.open_tracks))
            yield Look(seconds, pixels, detections, sightings, tracker.open_tracks)
        metrics.OPEN_TRACKS.labels(camera).set(0)

    def _detected(self, frames: Iterable[Frame], camera: str, live: bool) -> Iterator[Detected]:
        """In frame order. When the detector is behind, a file waits and a live source drops frames."""
        waiting: deque[Future[Detected]] = deque()
        backlog = MAX_LIVE_BACKLOG if live else 2 * self._settings.threads + 1
        for frame in self._due(frames, camera):
            if frame is None:
                pass
            elif len(waiting) < backlog:
                waiting.append(self._workers.submit(self._look_at, frame))
            else:
                metrics.FRAMES_DROPPED.labels(camera).inc()
            while waiting and (waiting[0].done() or (not live and len(waiting) >= backlog)):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

    def _due(self, frames: Iterable[Frame], camera: str) -> Iterator[Frame | None]:
        """The first frame of each detection period, and the very last. None stands for a frame passed over."""
        decoded, last_frame = metrics.FRAMES.labels(camera), metrics.LAST_FRAME.labels(camera)
        period, passed_over = -1, None
        for frame in frames:
            decoded.inc()
            last_frame.set(time.time())
            previous, period = period, math.floor((frame.seconds + 1e-3) * self._settings.detections_per_second)
            passed_over = frame if period == previous else None
            yield None if passed_over else frame
        yield passed_over

    def _look_at(self, frame: Frame) -> Detected:
        pixels = frame.pixels()
        with metrics.DETECTION_SECONDS.time():
            detections = np.asarray(self._detect(pixels), float)
        if detections.size and (detections.ndim != 2 or detections.shape[1] != 5):
            raise PasserbyError(
                f"The detector gave the shape {detections.shape}. Return rows of left, top, right, bottom, score."
            )
        return frame.seconds, pixels, detections.reshape(-1, 5)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.shutdown(cancel_futures=True)
