"""Frames into sightings: the detection and tracking that `ingest` and `track` share."""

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
from ...tracker import Sighting, Tracker
from ..sources.frames import Frame
from .colours import colours_of
from .detection_scheduler import Attention, camera_motion, gain_for, ignored

# Looks that may wait for the detector. A file's number is fixed, so that its clusters do not depend on the machine.
FILE_BACKLOG = 6
LIVE_BACKLOG = 2


@dataclass(frozen=True)
class Look:
    frame: Frame
    people: np.ndarray  # boxes with scores: those detected, and those who should be there
    sightings: list[Sighting]
    open_tracks: set[int]

    @property
    def seconds(self) -> float:
        return self.frame.seconds


@dataclass(frozen=True)
class _Found:
    detections: np.ndarray
    colours: np.ndarray
    shape: tuple[int, ...]
    scale: float


@dataclass(frozen=True)
class _Waiting:
    frame: Frame
    glance: np.ndarray
    found: Future[_Found]  # shared with the look before, in a still scene


class Watcher:
    """One detector on a pool of threads, for any number of sources. Each caller decodes and tracks meanwhile.

    The pool takes looks in turn and each source has only a few in it, so none can starve another.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._detector = load_detector(settings)
        self._workers = ThreadPoolExecutor(settings.threads, "detector")

    def watch(self, frames: Iterable[Frame], name: str, is_behind: Callable[[], bool] | None = None) -> Iterator[Look]:
        """A live source gives `is_behind`, and skips frames while that is true and the detector is busy."""
        camera = self._settings.camera(name)
        tracker, attention, open_tracks = Tracker(), Attention(self._settings, camera), metrics.OPEN_TRACKS.labels(name)
        before: _Waiting | None = None
        for look in self._detected(frames, camera, attention, is_behind):
            found, warp = look.found.result(), None
            if before and found is not (earlier := before.found.result()):
                if earlier.shape == found.shape:
                    people = np.concatenate([earlier.detections, found.detections])
                    warp = camera_motion(before.glance, look.glance, people, found.shape[1] / look.glance.shape[1])
                else:
                    tracker.forget()
                attention.learn(look.frame.seconds, found.detections, found.shape, found.scale, warp is not None)
            before, sightings = look, tracker.update(look.frame.seconds, found.detections, found.colours, warp)
            open_tracks.set(len(tracker.open_tracks))
            # Two people in one box is how a detector loses one of them, so the unseen count as in the way.
            unseen = np.pad(tracker.unseen_boxes, ((0, 0), (0, 1)), constant_values=1)
            yield Look(look.frame, np.concatenate([found.detections, unseen]), sightings, tracker.open_tracks)
        open_tracks.set(0)

    def _detected(
        self, frames: Iterable[Frame], camera: Camera, attention: Attention, is_behind: Callable[[], bool] | None
    ) -> Iterator[_Waiting]:
        """In frame order."""
        waiting: deque[_Waiting] = deque()
        dropped, last = metrics.FRAMES_DROPPED.labels(camera.name), None
        for frame, due in self._counted(frames, camera.name, attention):
            while is_behind and waiting and waiting[0].found.done():
                yield waiting.popleft()
            if due and is_behind and len(waiting) >= LIVE_BACKLOG:
                if is_behind():
                    dropped.inc()
                    continue
                yield waiting.popleft()
            if due:
                glance = frame.glance()
                gain = gain_for(glance)
                if not attention.is_still(frame, glance, gain) or last is None:
                    last = self._workers.submit(self._look_at, frame, camera, gain, attention.scale(frame.seconds))
                waiting.append(_Waiting(frame, glance, last))
                if len(waiting) >= FILE_BACKLOG:
                    yield waiting.popleft()
        yield from waiting

    @staticmethod
    def _counted(frames: Iterable[Frame], camera: str, attention: Attention) -> Iterator[tuple[Frame, bool]]:
        """Each frame, and whether to look at it. The very last comes again if it was passed over."""
        decoded, passed_over = metrics.FRAMES.labels(camera), None
        for frame in frames:
            decoded.inc()
            passed_over = None if attention.is_due(frame.seconds) else frame
            yield frame, passed_over is None
        if passed_over:
            yield passed_over, True

    def _look_at(self, frame: Frame, camera: Camera, gain: float, scale: float) -> _Found:
        pixels = frame.pixels() if gain == 1 else cv2.convertScaleAbs(frame.pixels(), alpha=gain)
        with metrics.DETECTION_SECONDS.time():
            detections = detect(self._detector, pixels, scale)
        detections = detections[~ignored(detections, pixels.shape, camera)]
        return _Found(detections, colours_of(pixels, detections), pixels.shape, scale)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.shutdown(cancel_futures=True)
