"""Posters and mannequins: what the detector takes for a person, and never moves."""

from collections import deque
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from ..core.images import cut_out
from ..tracker.boxes import iou

SAME_PLACE = 0.6  # IoU
UNCHANGED = 0.92  # correlation; a person who stands still sways more than this
SAME_THING = 0.8
REMINDER_SECONDS = 3600
REMEMBERED = 64


@dataclass(frozen=True)
class Pose:
    box: np.ndarray
    pattern: np.ndarray

    @classmethod
    def at(cls, box: np.ndarray, frame: np.ndarray) -> Self:
        crop = cut_out(frame, box)
        if not crop.size:
            return cls(box, np.zeros(16 * 32 * 3))
        pattern = cv2.resize(cv2.resize(crop, (32, 64)), (16, 32), interpolation=cv2.INTER_AREA).astype(float).ravel()
        pattern -= pattern.mean()
        return cls(box, pattern / (np.linalg.norm(pattern) + 1e-6))

    def holds(self, box: np.ndarray, frame: np.ndarray, likeness: float = UNCHANGED) -> bool:
        """Whether what is in `box` now is what was here, by the same pixels: a detector's box jitters."""
        in_place = iou(self.box[None], box[None])[0, 0] >= SAME_PLACE
        return bool(in_place and self.pattern @ self.at(self.box, frame).pattern >= likeness)


class Fixtures:
    """What has not moved is published once an hour, so someone who lies still is not lost."""

    def __init__(self) -> None:
        self._published: deque[tuple[float, Pose]] = deque(maxlen=REMEMBERED)

    def is_known(self, box: np.ndarray, frame: np.ndarray, seconds: float) -> bool:
        return any(
            seconds - then < REMINDER_SECONDS and pose.holds(box, frame, SAME_THING) for then, pose in self._published
        )

    def remember(self, pose: Pose, seconds: float) -> None:
        self._published.append((seconds, pose))
