"""People who are too small for the detector's usual picture. They are looked for in windows, where things move."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from ...core.models.detectors import Detector, detect
from ...core.video.frames import Frame
from ...tracker.boxes import shared_area, sizes, to_centre_form

# Heuristic values, checked on PETS09-S2L1, TUD-Stadtmitte and Terrace set into larger frames.
MAP_PIXELS = 480 * 270  # of the picture in which motion is found
CHANGED_LEVEL = 12  # of 255
MAX_MOVING_SHARE = 0.25  # more is a change of light, or the camera's own motion
MARGIN = 0.75  # around what is looked at, in heights of the tallest small person
SURE_SCORE = 0.4
CONFIDENT_SCORE, MAX_HEIGHTS = 0.7, 1.5  # a weaker box is looked at again, up to this many times the small height
SAME_PERSON_SHARE = 0.6  # of the smaller of two boxes
GRID = (18, 32)  # cells, in each of which fruitless looks are counted
PATIENCE, RETRY_EVERY, MAX_FRUITLESS = 4, 6, 12  # leaves and clocks are then looked at only now and then
BARREN_EVERY = 3  # and so is all motion, while the windows find nobody anywhere
MAX_TARGETS = 64


@dataclass(frozen=True)
class WindowRule:
    detector_pixels: int
    small_height: float = 26  # pixels at the detector's usual input, below which it misses people
    max_shrink: float = 0.6  # a frame that the detector sees at a larger scale than this needs no windows
    window_height: float = 80  # pixels that the tallest small person gets in a window
    max_zoom: float = 1
    budget: float = 2  # the windows of one frame may cost this many usual detections

    @classmethod
    def for_panoramas(cls, detector_pixels: int) -> "WindowRule":
        """People lean there, or are seen from above, and take more pixels to find."""
        return cls(detector_pixels, small_height=44, max_shrink=1, window_height=160, max_zoom=1.3, budget=3)

    def tallest(self, size: tuple[int, int]) -> float:
        """The height in a frame up to which someone is small."""
        return self.small_height * math.sqrt(size[0] * size[1] / self.detector_pixels)


class MotionFinder:
    """Boxes around small things that have changed since the last frame that it was given."""

    def __init__(self, rule: WindowRule, min_height: int) -> None:
        self._rule, self._min_height = rule, min_height
        self._before: np.ndarray | None = None

    def __call__(self, frame: Frame, gain: float) -> np.ndarray | None:
        """None for a frame that has no room for people too small for the detector."""
        tallest = self._rule.tallest(frame.size())
        if self._rule.small_height / tallest > self._rule.max_shrink or tallest <= self._min_height:
            return None
        before, self._before = self._before, cv2.blur(frame.thumbnail(MAP_PIXELS), (3, 3))
        if before is None or before.shape != self._before.shape:
            return np.zeros((0, 4))
        changed = cv2.threshold(cv2.absdiff(before, self._before), max(4, CHANGED_LEVEL / gain), 1, cv2.THRESH_BINARY)[
            1
        ]
        if not 0 < cv2.countNonZero(changed) < MAX_MOVING_SHARE * changed.size:
            return np.zeros((0, 4))
        joined = cv2.morphologyEx(changed, cv2.MORPH_CLOSE, np.ones((7, 3), np.uint8))
        outlines = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        boxes = np.array([cv2.boundingRect(each) for each in outlines]) * frame.size()[0] / changed.shape[0]
        boxes = boxes[(boxes[:, 3] >= 0.6 * self._min_height) & (boxes[:, 3] <= 2 * tallest)]
        return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


class SmallPeople:
    """For one camera. It must be given its frames in order."""

    def __init__(self, detector: Detector, rule: WindowRule) -> None:
        self._detector, self._rule = detector, rule
        self._fruitless, self._looks, self._barren_looks = np.zeros(GRID), 0, 0
        self._followed = np.zeros((0, 4))  # looked at again even if they stand still
        self._missed = np.zeros((0, 4))

    def added_to(
        self, usual: np.ndarray, moving: np.ndarray, size: tuple[int, int], pixels: Callable[[], np.ndarray]
    ) -> np.ndarray:
        """The `usual` detections together with those in windows. It is the same array if no window was needed."""
        tallest, self._looks = self._rule.tallest(size), self._looks + 1
        is_large = (usual[:, 4] >= SURE_SCORE) & (
            sizes(usual)[:, 1] > tallest * np.where(usual[:, 4] >= CONFIDENT_SCORE, 1, MAX_HEIGHTS)
        )
        large = usual[is_large]
        around = large[:, :4] + 0.15 * sizes(large)[:, 1:] * [-1, -1, 1, 1]  # a shadow, or where they just were
        moving = moving[shared_area(moving, around).max(1, initial=0) == 0]
        cells = _cells(moving, size)
        is_due = (self._fruitless[cells] < PATIENCE) | (self._looks % RETRY_EVERY == 0)
        is_due &= self._barren_looks < PATIENCE or self._looks % BARREN_EVERY == 0
        moving = moving[is_due][np.argsort(self._fruitless[cells][is_due], kind="stable")]
        zoom = min(self._rule.max_zoom, self._rule.window_height / tallest)
        targets = np.concatenate([self._followed, self._missed, moving])[:MAX_TARGETS]
        windows = _windows(targets, MARGIN * tallest, size, self._rule.budget * self._rule.detector_pixels / zoom**2)
        found = np.concatenate([np.zeros((0, 5)), *(self._detect(pixels(), each, zoom) for each in windows)])
        found = found[sizes(found)[:, 1] <= MAX_HEIGHTS * tallest]
        if len(found) and len(large):
            found = found[(shared_area(found, large) / sizes(found).prod(1)[:, None]).max(1) < SAME_PERSON_SHARE]
        sure = found[found[:, 4] >= SURE_SCORE, :4]
        self._missed = self._followed[shared_area(self._followed, sure).max(1, initial=0) == 0]
        self._followed = sure
        self._barren_looks = 0 if (found[:, 4] >= CONFIDENT_SCORE).any() else self._barren_looks + bool(len(windows))
        self._count_fruitless(moving, sure, size)
        if not len(found):
            return usual
        is_repeated = (shared_area(usual, found) / sizes(usual).prod(1)[:, None]).max(1) >= SAME_PERSON_SHARE
        return np.concatenate([usual[is_large | ~is_repeated], found])

    def _detect(self, pixels: np.ndarray, window: np.ndarray, zoom: float) -> np.ndarray:
        left, top, right, bottom = window
        scale = zoom * math.sqrt((right - left) * (bottom - top) / self._rule.detector_pixels)
        rows = detect(self._detector, np.ascontiguousarray(pixels[top:bottom, left:right]), scale)
        rows[:, :4] += [left, top, left, top]
        is_inner_edge = window != [0, 0, pixels.shape[1], pixels.shape[0]]
        is_cut = (np.hstack([rows[:, :2] < window[:2] + 2, rows[:, 2:4] > window[2:] - 2]) & is_inner_edge).any(1)
        return rows[~is_cut]

    def _count_fruitless(self, moving: np.ndarray, sure: np.ndarray, size: tuple[int, int]) -> None:
        looked = np.zeros(GRID, bool)
        looked[_cells(moving, size)] = True
        self._fruitless = np.where(looked, self._fruitless + 1, self._fruitless - 0.1).clip(0, MAX_FRUITLESS)
        self._fruitless[_cells(sure, size)] = 0


def _cells(boxes: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    shares = (to_centre_form(boxes)[:, [1, 0]] / size).clip(0, 0.999)
    rows, columns = (shares * GRID).astype(int).T
    return rows, columns


def _windows(targets: np.ndarray, margin: float, size: tuple[int, int], most_pixels: float) -> np.ndarray:
    """Rectangles that do not touch, around as many of the targets as the pixels allow, from the first."""
    windows = np.zeros((0, 4))
    for window in (targets + margin * np.array([-1, -1, 1, 1])).clip(0, np.tile(size[::-1], 2)):
        others = windows
        while (touched := shared_area(window[None], others)[0] > 0).any():
            joined = np.vstack([window, others[touched]])
            window, others = np.hstack([joined[:, :2].min(0), joined[:, 2:].max(0)]), others[~touched]
        if sizes(window).min() >= 8 and sizes(others).prod(1).sum() + sizes(window).prod() <= most_pixels:
            windows = np.vstack([others, window])
    return windows.round().astype(int)
