"""Static false positives, such as posters and mannequins: what the detector takes for a person, and never moves."""

from collections import deque
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from ...core.images import cut_out
from ...tracker.boxes import iou

# Heuristic values, checked on Terrace and the three tracking clips.
SAME_PLACE = 0.6  # the IoU at which two boxes are in one place
UNCHANGED = 0.92  # correlation; a person who stands still sways more than this
SAME_OBJECT = 0.8  # the correlation at which a patch is a remembered one, allowing for changes of light
MOVED_HEIGHTS = 0.3  # further than a detector's box jitters
# Changes of a patch that mean motion, as a count and a share; a passing shadow makes fewer.
MIN_CHANGES, MIN_CHANGED_SHARE = 3, 0.12
REMINDER_SECONDS = 3600  # a static object is published again after this long
REMEMBERED = 64  # patches, of objects and of people
STILL_SECONDS = 5.0  # people pause for less, so a shorter track is an object only if it was there this long before
SNAPSHOT_SECONDS, SNAPSHOTS, SNAPSHOT_WIDTH = 30.0, 4, 640  # the background images that are kept


@dataclass(frozen=True)
class StaticPatch:
    """A box and its pixels, normalised so that a dot product is their correlation."""

    box: np.ndarray
    pattern: np.ndarray

    @classmethod
    def at(cls, box: np.ndarray, frame: np.ndarray) -> Self:
        return cls.of(box, cut_out(frame, box))

    @classmethod
    def of(cls, box: np.ndarray, crop: np.ndarray) -> Self:
        if not crop.size:
            return cls(box, np.zeros(16 * 32 * 3))
        pattern = cv2.resize(cv2.resize(crop, (32, 64)), (16, 32), interpolation=cv2.INTER_AREA).astype(float).ravel()
        pattern -= pattern.mean()
        return cls(box, pattern / (np.linalg.norm(pattern) + 1e-6))

    def matches(self, box: np.ndarray, frame: np.ndarray, min_correlation: float = UNCHANGED) -> bool:
        """Whether what is in `box` now is what was here, by the same pixels: a detector's box jitters."""
        in_place = iou(self.box[None], box[None])[0, 0] >= SAME_PLACE
        return bool(in_place and self.pattern @ self.at(self.box, frame).pattern >= min_correlation)


@dataclass
class MotionEvidence:
    """Whether a track has moved. Someone who walks in front of an object does not move it."""

    patch: StaticPatch  # since it last changed
    has_travelled: bool = False
    clear_views: int = 0
    changes: int = 0

    @property
    def has_moved(self) -> bool:
        return self.has_travelled or self.changes >= max(MIN_CHANGES, MIN_CHANGED_SHARE * self.clear_views)

    def observe(self, box: np.ndarray, frame: np.ndarray, is_clear: bool) -> None:
        if self.has_travelled:
            return
        start = self.patch.box
        travel = np.abs(box[:2] + box[2:] - start[:2] - start[2:]).max() / 2 / max(start[3] - start[1], 1)
        self.has_travelled, self.clear_views = bool(travel > MOVED_HEIGHTS), self.clear_views + is_clear
        if is_clear and not self.patch.matches(start, frame):
            self.patch, self.changes = StaticPatch.at(start, frame), self.changes + 1


class StaticObjects:
    """What has not moved is published once an hour, so someone who lies still is not lost."""

    def __init__(self) -> None:
        self._published: deque[tuple[float, StaticPatch]] = deque(maxlen=REMEMBERED)
        self._people: deque[StaticPatch] = deque(maxlen=REMEMBERED)
        self._snapshots: deque[tuple[float, np.ndarray, float]] = deque(maxlen=SNAPSHOTS)

    def is_snapshot_due(self, seconds: float) -> bool:
        return not self._snapshots or seconds - self._snapshots[-1][0] >= SNAPSHOT_SECONDS

    def take_snapshot(self, frame: np.ndarray, seconds: float) -> None:
        scale = min(SNAPSHOT_WIDTH / frame.shape[1], 1)
        self._snapshots.append(
            (seconds, cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), scale)
        )

    def is_background(self, patch: StaticPatch, since: float, until: float) -> bool:
        """Whether what did not move between these times stayed long, or was there well before."""
        return until - since >= 2 * STILL_SECONDS or any(
            since - seconds >= STILL_SECONDS
            and patch.pattern @ StaticPatch.at(patch.box * scale, snapshot).pattern >= SAME_OBJECT
            for seconds, snapshot, scale in self._snapshots
        )

    def was_someone(self, box: np.ndarray, frame: np.ndarray) -> bool:
        """Whether a track that had moved was lost here, looking like this: someone who sat down, found again."""
        return any(patch.matches(box, frame, SAME_OBJECT) for patch in self._people)

    def remember_someone(self, patch: StaticPatch) -> None:
        self._people.append(patch)

    def is_known(self, box: np.ndarray, frame: np.ndarray, seconds: float) -> bool:
        return any(
            seconds - then < REMINDER_SECONDS and patch.matches(box, frame, SAME_OBJECT)
            for then, patch in self._published
        )

    def remember(self, patch: StaticPatch, seconds: float) -> None:
        self._published.append((seconds, patch))
