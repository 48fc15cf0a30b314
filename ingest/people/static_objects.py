"""Posters and mannequins: what the detector takes for a person, and never moves."""

from collections import deque
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from ...core.images import cut_out
from ...tracker.boxes import iou

SAME_PLACE = 0.6  # IoU
UNCHANGED = 0.92  # correlation; a person who stands still sways more than this
SAME_THING = 0.8
MOVED_HEIGHTS = 0.3  # further than a detector's box jitters
STIRS, STIRRED_SHARE = 3, 0.12  # of clear looks; a passing shadow changes fewer
REMINDER_SECONDS = 3600
REMEMBERED = 64
STILL_SECONDS = 5.0  # people pause for less, so a shorter track is a thing only if it was there this long before
SNAPSHOT_SECONDS, SNAPSHOTS, SNAPSHOT_WIDTH = 30.0, 4, 640


@dataclass(frozen=True)
class Pose:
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

    def holds(self, box: np.ndarray, frame: np.ndarray, likeness: float = UNCHANGED) -> bool:
        """Whether what is in `box` now is what was here, by the same pixels: a detector's box jitters."""
        in_place = iou(self.box[None], box[None])[0, 0] >= SAME_PLACE
        return bool(in_place and self.pattern @ self.at(self.box, frame).pattern >= likeness)


@dataclass
class Rest:
    """Whether a track has shown any sign of life. Someone who walks in front of a thing does not move it."""

    pose: Pose  # since it last changed
    has_travelled: bool = False
    looks: int = 0
    changes: int = 0

    @property
    def has_moved(self) -> bool:
        return self.has_travelled or self.changes >= max(STIRS, STIRRED_SHARE * self.looks)

    def observe(self, box: np.ndarray, frame: np.ndarray, is_clear: bool) -> None:
        if self.has_travelled:
            return
        start = self.pose.box
        travel = np.abs(box[:2] + box[2:] - start[:2] - start[2:]).max() / 2 / max(start[3] - start[1], 1)
        self.has_travelled, self.looks = bool(travel > MOVED_HEIGHTS), self.looks + is_clear
        if is_clear and not self.pose.holds(start, frame):
            self.pose, self.changes = Pose.at(start, frame), self.changes + 1


class Fixtures:
    """What has not moved is published once an hour, so someone who lies still is not lost."""

    def __init__(self) -> None:
        self._published: deque[tuple[float, Pose]] = deque(maxlen=REMEMBERED)
        self._people: deque[Pose] = deque(maxlen=REMEMBERED)
        self._snapshots: deque[tuple[float, np.ndarray, float]] = deque(maxlen=SNAPSHOTS)

    def is_snapshot_due(self, seconds: float) -> bool:
        return not self._snapshots or seconds - self._snapshots[-1][0] >= SNAPSHOT_SECONDS

    def take_snapshot(self, frame: np.ndarray, seconds: float) -> None:
        scale = min(SNAPSHOT_WIDTH / frame.shape[1], 1)
        self._snapshots.append(
            (seconds, cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), scale)
        )

    def is_background(self, pose: Pose, since: float, until: float) -> bool:
        """Whether what did not move between these times stayed long, or was there well before."""
        return until - since >= 2 * STILL_SECONDS or any(
            since - seconds >= STILL_SECONDS and pose.pattern @ Pose.at(pose.box * scale, small).pattern >= SAME_THING
            for seconds, small, scale in self._snapshots
        )

    def was_someone(self, box: np.ndarray, frame: np.ndarray) -> bool:
        """Whether a track that had moved was lost here, looking like this: someone who sat down, found again."""
        return any(pose.holds(box, frame, SAME_THING) for pose in self._people)

    def remember_someone(self, pose: Pose) -> None:
        self._people.append(pose)

    def is_known(self, box: np.ndarray, frame: np.ndarray, seconds: float) -> bool:
        return any(
            seconds - then < REMINDER_SECONDS and pose.holds(box, frame, SAME_THING) for then, pose in self._published
        )

    def remember(self, pose: Pose, seconds: float) -> None:
        self._published.append((seconds, pose))
