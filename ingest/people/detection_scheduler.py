"""Where the detector's time goes: which frames it runs on, at what scale, and when a still scene spares it."""

import math
from collections import deque

import cv2
import numpy as np

from ...core.settings import Camera, Settings
from ...core.video.frames import Frame

# Heuristic values, checked on MOT16-09, PETS09-S2L1 and TUD-Stadtmitte for HOTA and speed.
CHANGED_LEVEL = 7  # of 255; a pixel of the blurred thumbnail has changed if it differs by more
MIN_CHANGED_PIXELS = 10  # changed pixels that end a still scene; the smallest person covers more, a clock's digit fewer
MAX_STILL_SECONDS = 30.0  # the detector runs at least this often
DARK_LEVEL = 110  # of 255; a frame whose 99th percentile is lower is brightened
MAX_GAIN = 6.0  # by at most this factor
MOVING_RATE_FACTOR = 3  # the detector runs this many times as often while the camera moves
MOVING_SECONDS = 2.0  # and for this long afterwards
FULL_SCALE_SECONDS = 2.0  # between detections at full scale
SURE_SCORE = 0.45  # boxes from this score up decide how far frames can be shrunk
ENOUGH_HEIGHT = 34  # pixels that the smallest person must keep at the detector's input
SCALES = (0.7, 0.85, 1.0)  # of that input's sides
BRIGHTENED_LEVEL = 1.6 * DARK_LEVEL  # what a dark frame's 99th percentile is raised to
# Frames that may wait for the detector. It is fixed, so that a file's clusters do not depend on the machine.
FILE_BACKLOG = 6


def gain_for(thumbnail: np.ndarray) -> float:
    """By how much to brighten night footage. A few lamps do not make a picture bright."""
    brightest = np.searchsorted(cv2.calcHist([thumbnail], [0], None, [256], [0, 256]).cumsum(), 0.99 * thumbnail.size)
    return float(np.clip(BRIGHTENED_LEVEL / max(brightest, 1), 1, MAX_GAIN)) if brightest < DARK_LEVEL else 1.0


def ignored(detections: np.ndarray, shape: tuple[int, ...], camera: Camera) -> np.ndarray:
    """Which boxes have their centre in a region to ignore."""
    centres = (detections[:, None, :2] + detections[:, None, 2:4]) / 2 / shape[1::-1]
    regions = np.array(camera.ignore).reshape(-1, 4)
    return np.any(np.all((centres >= regions[:, :2]) & (centres <= regions[:, 2:]), axis=2), axis=1)


class DetectionScheduler:
    """For one camera. Detection runs on other threads, so `observe` is told of each result a few frames late."""

    def __init__(self, settings: Settings, camera: Camera) -> None:
        self._settings, self._camera = settings, camera
        self._period_end = self._moving_until = self._full_scale_due = -math.inf
        self._reference: tuple[float, np.ndarray, tuple[int, ...]] | None = None
        self._smallest: deque[float] = deque([0.0], maxlen=3)  # person heights, in the last detections at full scale

    def is_due(self, seconds: float) -> bool:
        """True for the first frame of each period."""
        if seconds + 1e-3 < self._period_end:
            return False
        rate = self._settings.detections_per_second * (MOVING_RATE_FACTOR if seconds < self._moving_until else 1)
        self._period_end = (math.floor((seconds + 1e-3) * rate) + 1) / rate
        return True

    def is_still(self, frame: Frame, thumbnail: np.ndarray, gain: float) -> bool:
        """Whether nothing has changed since the detector last ran, so that its boxes still hold."""
        blurred = cv2.blur(thumbnail, (3, 3))
        regions = np.array(self._camera.ignore).reshape(-1, 4) * np.tile(thumbnail.shape[::-1], 2)
        for left, top, right, bottom in regions.astype(int):
            blurred[top:bottom, left:right] = 0
        if self._reference and self._reference[2] == frame.size() and self._reference[1].shape == thumbnail.shape:
            changed = np.count_nonzero(cv2.absdiff(blurred, self._reference[1]) > max(2, CHANGED_LEVEL / gain))
            if changed < MIN_CHANGED_PIXELS and frame.seconds - self._reference[0] < MAX_STILL_SECONDS:
                return True
        self._reference = frame.seconds, blurred, frame.size()
        return False

    def scale(self, seconds: float) -> float:
        """Below 1 where everyone is large. A regular detection at full scale finds whoever is not."""
        if seconds >= self._full_scale_due:
            self._full_scale_due = seconds + FULL_SCALE_SECONDS
            return 1.0
        return next((scale for scale in SCALES if scale * min(self._smallest) >= ENOUGH_HEIGHT), 1.0)

    def observe(
        self, seconds: float, detections: np.ndarray, shape: tuple[int, ...], scale: float, moving: bool
    ) -> None:
        if moving:
            self._moving_until = seconds + MOVING_SECONDS + FILE_BACKLOG / self._settings.detections_per_second
        if scale == 1:
            sure = detections[detections[:, 4] >= SURE_SCORE]
            shrunk = math.sqrt(self._settings.detector_pixels / (shape[0] * shape[1]))
            self._smallest.append(shrunk * min(sure[:, 3] - sure[:, 1], default=0))
