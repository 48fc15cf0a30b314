"""Where the detector's time goes: how often it looks, how closely, and when it need not look at all."""

import math
from collections import deque

import cv2
import numpy as np

from ...core.settings import Camera, Settings
from ..sources.frames import Frame

CHANGED_LEVEL = 7  # of 255, in a blurred glance
CHANGED_CELLS = 10  # the smallest person covers more, and a clock's ticking digit less
LONGEST_STILL_SECONDS = 30.0
DARK_LEVEL = 110
MOST_GAIN = 6.0
MOVING_RATE_FACTOR = 3
MOVING_SECONDS = 2.0
MIN_CORNERS = 12
CLOSE_LOOK_SECONDS = 2.0
SURE_SCORE = 0.45
ENOUGH_HEIGHT = 34  # pixels of a person, as the detector sees them
SCALES = (0.7, 0.85, 1.0)


def gain_for(glance: np.ndarray) -> float:
    """By how much to brighten night footage. A few lamps do not make a picture bright."""
    brightest = np.searchsorted(cv2.calcHist([glance], [0], None, [256], [0, 256]).cumsum(), 0.99 * glance.size)
    return float(np.clip(1.6 * DARK_LEVEL / max(brightest, 1), 1, MOST_GAIN)) if brightest < DARK_LEVEL else 1.0


def ignored(detections: np.ndarray, shape: tuple[int, ...], camera: Camera) -> np.ndarray:
    """Which boxes have their centre in a region to ignore."""
    centres = (detections[:, None, :2] + detections[:, None, 2:4]) / 2 / shape[1::-1]
    regions = np.array(camera.ignore).reshape(-1, 4)
    return np.any(np.all((centres >= regions[:, :2]) & (centres <= regions[:, 2:]), axis=2), axis=1)


def camera_motion(before: np.ndarray, after: np.ndarray, people: np.ndarray, zoom: float) -> np.ndarray | None:
    """The 2 x 3 similarity from one glance to the next, in the pixels of a frame `zoom` times their size.

    None if the background stood still, or shows too little to tell.
    """
    background = np.full(before.shape, 255, np.uint8)
    for left, top, right, bottom in (people[:, :4] / zoom + [-2, -2, 3, 3]).clip(0, 10_000).astype(int):
        background[top:bottom, left:right] = 0
    corners = cv2.goodFeaturesToTrack(before, 60, 0.03, 7, mask=background)
    if corners is None or len(corners) < MIN_CORNERS:
        return None
    moved, found, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, corners.copy(), winSize=(11, 11))
    corners, moved = corners[found > 0], moved[found > 0]
    if len(corners) < MIN_CORNERS or np.quantile(np.abs(moved - corners).max(1), 0.3) < 0.3:
        return None
    warp, agreeing = cv2.estimateAffinePartial2D(corners, moved, ransacReprojThreshold=1.5)
    return warp * [1, 1, zoom] if warp is not None and agreeing.sum() >= MIN_CORNERS / 2 else None


class Attention:
    """For one camera. It is told what the detector found some looks later, and decides by what it has been told."""

    def __init__(self, settings: Settings, camera: Camera) -> None:
        self._settings, self._camera = settings, camera
        self._period_end = self._moving_until = self._close_look_due = -math.inf
        self._reference: tuple[float, np.ndarray, tuple[int, ...]] | None = None
        self._smallest: deque[float] = deque([0.0], maxlen=3)  # in the last close looks

    def is_due(self, seconds: float) -> bool:
        """True for the first frame of each period."""
        if seconds + 1e-3 < self._period_end:
            return False
        rate = self._settings.detections_per_second * (MOVING_RATE_FACTOR if seconds < self._moving_until else 1)
        self._period_end = (math.floor((seconds + 1e-3) * rate) + 1) / rate
        return True

    def is_still(self, frame: Frame, glance: np.ndarray, gain: float) -> bool:
        """Whether nothing has changed since the detector last looked, so that its answer still holds."""
        blurred = cv2.blur(glance, (3, 3))
        for left, top, right, bottom in (
            np.array(self._camera.ignore).reshape(-1, 4) * np.tile(glance.shape[::-1], 2)
        ).astype(int):
            blurred[top:bottom, left:right] = 0
        if self._reference and self._reference[2] == frame.size() and self._reference[1].shape == glance.shape:
            changed = np.count_nonzero(cv2.absdiff(blurred, self._reference[1]) > max(2, CHANGED_LEVEL / gain))
            if changed < CHANGED_CELLS and frame.seconds - self._reference[0] < LONGEST_STILL_SECONDS:
                return True
        self._reference = frame.seconds, blurred, frame.size()
        return False

    def scale(self, seconds: float) -> float:
        """Smaller where everyone is large. A close look every so often finds whoever is not."""
        if seconds >= self._close_look_due:
            self._close_look_due = seconds + CLOSE_LOOK_SECONDS
            return 1.0
        return next((scale for scale in SCALES if scale * min(self._smallest) >= ENOUGH_HEIGHT), 1.0)

    def learn(self, seconds: float, detections: np.ndarray, shape: tuple[int, ...], scale: float, moving: bool) -> None:
        if moving:
            self._moving_until = seconds + MOVING_SECONDS + 6 / self._settings.detections_per_second
        if scale == 1:
            sure = detections[detections[:, 4] >= SURE_SCORE]
            shrunk = math.sqrt(self._settings.detector_pixels / (shape[0] * shape[1]))
            self._smallest.append(shrunk * min(sure[:, 3] - sure[:, 1], default=0))
