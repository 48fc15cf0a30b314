"""Frames into tracked boxes: the detection and tracking that `ingest` and `track` share."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

import cv2
import numpy as np

from ...core import metrics
from ...core.models.detectors import Detector, detect, load_detector
from ...core.records import View
from ...core.settings import Camera, Settings
from ...core.video.frames import Frame
from ...core.video.views import in_view, turned
from ...tracker import TrackedBox, Tracker
from .camera_motion import camera_motion
from .colours import colour_descriptors
from .detection_scheduler import FILE_BACKLOG, DetectionScheduler, gain_for, ignored
from .orientation import Orientation, Trials, upright_people
from .small_people import MotionFinder, SmallPeople, WindowRule

LIVE_BACKLOG = 2  # frames of a live camera that may wait for the detector
MAX_HELD = 8
PANORAMA_SCORE_POWER = 0.7  # chosen on PETS09-S2L1, projected as a fisheye's picture


@dataclass(frozen=True)
class TrackedFrame:
    frame: Frame
    view: View
    thumbnail: np.ndarray
    is_moving: bool  # something changed, so the detector ran
    people: np.ndarray  # boxes with scores: the detections, and the predictions of tracks that had none
    ignored_people: np.ndarray  # detections in the regions to ignore
    tracked_boxes: list[TrackedBox]
    open_tracks: set[int]

    @property
    def seconds(self) -> float:
        return self.frame.seconds


@dataclass(frozen=True)
class _Detections:
    usual: np.ndarray  # in the whole frame, without those in windows
    detections: np.ndarray
    ignored: np.ndarray
    colours: np.ndarray
    size: tuple[int, int]
    scale: float
    trials: Trials = field(default_factory=dict)


@dataclass(frozen=True)
class _Pending:
    source_frame: Frame
    frame: Frame  # in the view
    thumbnail: np.ndarray
    is_moving: bool
    found: Future[_Detections]  # shared with the frame before, in a still scene


@dataclass(frozen=True)
class _ForPanoramas:
    """Detectors are less sure of people who lean or are seen from above, so their scores are raised."""

    detector: Detector

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        return self.scaled(frame, 1)

    def scaled(self, frame: np.ndarray, scale: float) -> np.ndarray:
        rows = detect(self.detector, frame, scale)
        rows[:, 4] = rows[:, 4].clip(0) ** PANORAMA_SCORE_POWER
        return rows


class DetectAndTrack:
    """One detector on a pool of threads, for any number of sources. Each caller decodes and tracks meanwhile.

    The pool takes frames in turn and each source has only a few in it, so none can starve another.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._detector = load_detector(settings)
        self._workers = ThreadPoolExecutor(settings.threads, "detector")

    def for_camera(self, camera: Camera, is_behind: Callable[[], bool] | None = None) -> "CameraTracker":
        """A live source gives `is_behind`, and skips frames while that is true and the detector is busy."""
        return CameraTracker(camera, self._settings, self._detector, self._workers, is_behind)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.shutdown(cancel_futures=True)


class CameraTracker:
    def __init__(
        self,
        camera: Camera,
        settings: Settings,
        detector: Detector,
        workers: ThreadPoolExecutor,
        is_behind: Callable[[], bool] | None,
    ) -> None:
        self._camera, self._settings = camera, settings
        self._detector = _ForPanoramas(detector) if camera.fisheye else detector
        self._workers, self._is_behind = workers, is_behind
        self._tracker, self._scheduler = Tracker(), DetectionScheduler(settings, camera)
        self._orientation = Orientation(camera.rotate, camera.fisheye)
        self._waiting: deque[_Pending] = deque()
        self._held: deque[_Pending] = deque()
        self._passed_over: Frame | None = None
        self._begin_view()

    def _begin_view(self) -> None:
        rotate: Any = self._orientation.rotate
        self._view, pixels = View(rotate, self._camera.fisheye), self._settings.detector_pixels
        rule = WindowRule.for_panoramas(pixels) if self._camera.fisheye else WindowRule(pixels)
        self._motion = MotionFinder(rule, self._camera.min_person_pixels or self._settings.min_person_pixels)
        self._small_people = SmallPeople(self._detector, rule)
        self._last: Future[_Detections] | None = None
        self._before: _Pending | None = None

    def track(self, frames: Iterable[Frame]) -> Iterator[TrackedFrame]:
        """It may be called again with the frames that follow."""
        name, waiting, is_behind = self._camera.name, self._waiting, self._is_behind
        decoded, dropped = metrics.FRAMES.labels(name), metrics.FRAMES_DROPPED.labels(name)
        for frame in frames:
            decoded.inc()
            is_due = self._scheduler.is_due(frame.seconds)
            self._passed_over = None if is_due else frame
            while is_behind and waiting and waiting[0].found.done():
                yield from self._next()
            if is_due and is_behind and len(waiting) >= LIVE_BACKLOG:
                if is_behind():
                    dropped.inc()
                    continue
                yield from self._next()
            if is_due:
                self._submit(frame)
                while len(waiting) >= FILE_BACKLOG:
                    yield from self._next()
        yield from self._drain()

    def finish(self) -> Iterator[TrackedFrame]:
        """The very last frame, if it was passed over."""
        if self._passed_over:
            self._submit(self._passed_over)
        yield from self._drain()
        metrics.OPEN_TRACKS.labels(self._camera.name).set(0)

    def _submit(self, source_frame: Frame) -> None:
        frame = in_view(source_frame, self._view)
        thumbnail = frame.thumbnail()
        gain = gain_for(thumbnail)
        is_moving = not self._scheduler.is_still(frame, thumbnail, gain) or self._last is None
        small_motion = self._motion(frame, gain)
        if small_motion is not None:
            small_motion = small_motion[~ignored(small_motion, frame.size(), self._camera)]
        if self._last is None or is_moving or (small_motion is not None and len(small_motion)):
            scale = self._scheduler.scale(frame.seconds) if is_moving else None
            turns = self._orientation.turns_to_try(frame.seconds) if is_moving and self._last else ([], [])
            job = _Job(frame, gain, scale, small_motion, self._view.rotate, turns, self._last)
            self._last = self._workers.submit(job.run, self._detector, self._small_people, self._camera)
        self._waiting.append(_Pending(source_frame, frame, thumbnail, is_moving, self._last))

    def _next(self) -> Iterator[TrackedFrame]:
        """While another turn of the picture looks better, frames are held, so that they can be read again in it."""
        self._held.append(pending := self._waiting.popleft())
        found = pending.found.result()
        if pending.is_moving and self._orientation.observe(found.trials):
            again = [*self._held, *self._waiting]
            self._held.clear()
            self._waiting.clear()
            self._tracker.forget()
            self._begin_view()
            for each in again:
                self._submit(each.source_frame)
        while self._held and (len(self._held) > MAX_HELD or not self._orientation.is_in_doubt):
            yield self._track(self._held.popleft())

    def _drain(self) -> Iterator[TrackedFrame]:
        while self._waiting:
            yield from self._next()
        while self._held:
            yield self._track(self._held.popleft())

    def _track(self, pending: _Pending) -> TrackedFrame:
        before, found, warp = self._before, pending.found.result(), None
        earlier = before.found.result() if before else found
        if before and pending.is_moving:
            if earlier.size == found.size:
                people = np.concatenate([earlier.detections, found.detections])
                zoom = found.size[1] / pending.thumbnail.shape[1]
                warp = camera_motion(before.thumbnail, pending.thumbnail, people, zoom)
            else:
                self._tracker.forget()
            self._scheduler.observe(pending.frame.seconds, found.usual, found.size, found.scale, warp is not None)
        tracker, self._before = self._tracker, pending
        tracked_boxes = tracker.update(pending.frame.seconds, found.detections, found.colours, warp)
        metrics.OPEN_TRACKS.labels(self._camera.name).set(len(tracker.open_tracks))
        # Two people in one box is how a detector loses one of them, so missed tracks count as occluders.
        people = np.concatenate([found.detections, np.pad(tracker.missed_boxes, ((0, 0), (0, 1)), constant_values=1)])
        return TrackedFrame(
            pending.frame,
            self._view,
            pending.thumbnail,
            pending.is_moving,
            people,
            found.ignored,
            tracked_boxes,
            tracker.open_tracks,
        )


@dataclass(frozen=True)
class _Job:
    """The detector's work on one frame."""

    frame: Frame
    gain: float
    scale: float | None  # None where the whole frame's last detections still hold
    small_motion: np.ndarray | None
    rotate: int
    turns: tuple[list[int], list[int]]  # to try if the frame shows someone, and if not
    previous: Future[_Detections] | None  # it is ahead in the pool, so waiting for it is safe

    def run(self, detector: Detector, small_people: SmallPeople, camera: Camera) -> _Detections:
        frame, size, trials = self.frame, self.frame.size(), {}

        @cache
        def pixels() -> np.ndarray:
            return frame.pixels() if self.gain == 1 else cv2.convertScaleAbs(frame.pixels(), alpha=self.gain)

        if self.scale is None and self.previous:
            earlier = self.previous.result()
            usual, left_out = earlier.usual, earlier.ignored
        else:
            with metrics.DETECTION_SECONDS.time():
                earlier, usual = None, detect(detector, pixels(), self.scale or 1)
            if turns := self.turns[0 if len(upright_people(usual)) else 1]:
                pictures = {turn: turned(pixels(), (turn - self.rotate) % 360) for turn in turns}
                trials = {self.rotate: usual} | {
                    turn: detect(detector, each, self.scale or 1) for turn, each in pictures.items()
                }
            is_ignored = ignored(usual, size, camera)
            usual, left_out = usual[~is_ignored], usual[is_ignored]
        detections = usual
        if self.small_motion is not None:
            if self.previous:
                self.previous.result()
            detections = small_people.added_to(usual, self.small_motion, size, pixels)
            detections = detections if detections is usual else detections[~ignored(detections, size, camera)]
        if earlier and detections is earlier.detections:
            return _Detections(usual, detections, left_out, earlier.colours, size, earlier.scale)
        return _Detections(
            usual, detections, left_out, colour_descriptors(pixels(), detections), size, self.scale or 1, trials
        )
