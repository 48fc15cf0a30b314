"""Frames into tracked boxes: the detection and tracking that `ingest` and `track` share."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from ...core import metrics
from ...core.models.detectors import detect, load_detector
from ...core.settings import Camera, Settings
from ...tracker import TrackedBox, Tracker
from ..sources.frames import Frame
from .camera_motion import camera_motion
from .colours import colour_descriptors
from .detection_scheduler import FILE_BACKLOG, DetectionScheduler, gain_for, ignored

LIVE_BACKLOG = 2  # frames of a live camera that may wait for the detector


@dataclass(frozen=True)
class TrackedFrame:
    frame: Frame
    people: np.ndarray  # boxes with scores: the detections, and the predictions of tracks that had none
    tracked_boxes: list[TrackedBox]
    open_tracks: set[int]

    @property
    def seconds(self) -> float:
        return self.frame.seconds


@dataclass(frozen=True)
class _Detections:
    detections: np.ndarray
    colours: np.ndarray
    shape: tuple[int, ...]
    scale: float


@dataclass(frozen=True)
class _Pending:
    frame: Frame
    thumbnail: np.ndarray
    found: Future[_Detections]  # shared with the frame before, in a still scene


class DetectAndTrack:
    """One detector on a pool of threads, for any number of sources. Each caller decodes and tracks meanwhile.

    The pool takes frames in turn and each source has only a few in it, so none can starve another.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._detector = load_detector(settings)
        self._workers = ThreadPoolExecutor(settings.threads, "detector")

    def track(
        self, frames: Iterable[Frame], name: str, is_behind: Callable[[], bool] | None = None
    ) -> Iterator[TrackedFrame]:
        """A live source gives `is_behind`, and skips frames while that is true and the detector is busy."""
        camera = self._settings.camera(name)
        tracker, scheduler = Tracker(), DetectionScheduler(self._settings, camera)
        open_tracks = metrics.OPEN_TRACKS.labels(name)
        before: _Pending | None = None
        for pending in self._detected(frames, camera, scheduler, is_behind):
            found, warp = pending.found.result(), None
            earlier = before.found.result() if before else found
            if before and found is not earlier:
                if earlier.shape == found.shape:
                    people = np.concatenate([earlier.detections, found.detections])
                    warp = camera_motion(
                        before.thumbnail, pending.thumbnail, people, found.shape[1] / pending.thumbnail.shape[1]
                    )
                else:
                    tracker.forget()
                scheduler.observe(pending.frame.seconds, found.detections, found.shape, found.scale, warp is not None)
            tracked_boxes = tracker.update(pending.frame.seconds, found.detections, found.colours, warp)
            before = pending
            open_tracks.set(len(tracker.open_tracks))
            # Two people in one box is how a detector loses one of them, so missed tracks count as occluders.
            unseen = np.pad(tracker.missed_boxes, ((0, 0), (0, 1)), constant_values=1)
            yield TrackedFrame(
                pending.frame, np.concatenate([found.detections, unseen]), tracked_boxes, tracker.open_tracks
            )
        open_tracks.set(0)

    def _detected(
        self,
        frames: Iterable[Frame],
        camera: Camera,
        scheduler: DetectionScheduler,
        is_behind: Callable[[], bool] | None,
    ) -> Iterator[_Pending]:
        """In frame order."""
        waiting: deque[_Pending] = deque()
        dropped, last = metrics.FRAMES_DROPPED.labels(camera.name), None
        for frame, due in self._counted(frames, camera.name, scheduler):
            while is_behind and waiting and waiting[0].found.done():
                yield waiting.popleft()
            if due and is_behind and len(waiting) >= LIVE_BACKLOG:
                if is_behind():
                    dropped.inc()
                    continue
                yield waiting.popleft()
            if due:
                thumbnail = frame.thumbnail()
                gain = gain_for(thumbnail)
                if not scheduler.is_still(frame, thumbnail, gain) or last is None:
                    last = self._workers.submit(self._detect, frame, camera, gain, scheduler.scale(frame.seconds))
                waiting.append(_Pending(frame, thumbnail, last))
                if len(waiting) >= FILE_BACKLOG:
                    yield waiting.popleft()
        yield from waiting

    @staticmethod
    def _counted(frames: Iterable[Frame], camera: str, scheduler: DetectionScheduler) -> Iterator[tuple[Frame, bool]]:
        """Each frame, and whether detection is due on it. The very last comes again if it was passed over."""
        decoded, passed_over = metrics.FRAMES.labels(camera), None
        for frame in frames:
            decoded.inc()
            passed_over = None if scheduler.is_due(frame.seconds) else frame
            yield frame, passed_over is None
        if passed_over:
            yield passed_over, True

    def _detect(self, frame: Frame, camera: Camera, gain: float, scale: float) -> _Detections:
        pixels = frame.pixels() if gain == 1 else cv2.convertScaleAbs(frame.pixels(), alpha=gain)
        with metrics.DETECTION_SECONDS.time():
            detections = detect(self._detector, pixels, scale)
        detections = detections[~ignored(detections, pixels.shape, camera)]
        return _Detections(detections, colour_descriptors(pixels, detections), pixels.shape, scale)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.shutdown(cancel_futures=True)
