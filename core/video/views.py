"""A camera's picture made upright: turned, or unwrapped from a ceiling fisheye."""

import math
from functools import lru_cache

import cv2
import numpy as np

from ..records import View
from .frames import THUMBNAIL_PIXELS, Frame

RIM_DEGREES = 95  # from straight down to the rim of the image circle, as common lenses have it
INNER_DEGREES = 12  # nearer to straight down than this, only the tops of heads show
TRUE_SCALE_DEGREES = 60  # where the panorama has as many pixels as the picture
CORNER_SHARE, FLAT_LEVELS = 0.08, 12  # outside a fisheye's image circle, all four corners are of one grey
MAX_FISHEYE_SHAPE = 1.4  # width over height


def in_view(frame: Frame, view: View) -> Frame:
    return frame if view == View() else _Viewed(frame, view)


def looks_like_fisheye(thumbnail: np.ndarray) -> bool:
    height, width = thumbnail.shape
    side = max(1, round(CORNER_SHARE * height))
    corners = np.roll(thumbnail, (side, side), (0, 1))[: 2 * side, : 2 * side]
    is_round = np.ptp(np.quantile(corners, [0.1, 0.9])) < FLAT_LEVELS < thumbnail.std()
    return bool(is_round and 1 <= width / height <= MAX_FISHEYE_SHAPE)


class _Viewed(Frame):
    def __init__(self, frame: Frame, view: View) -> None:
        super().__init__(frame.seconds)
        self._frame, self._view = frame, view

    def thumbnail(self, pixels: int = THUMBNAIL_PIXELS) -> np.ndarray:
        return self._applied(self._frame.thumbnail(pixels))

    def size(self) -> tuple[int, int]:
        if self._view.fisheye:
            height, width = _panorama_maps(*self._frame.size())[0].shape[:2]
        else:
            height, width = self._frame.size()
        return (width, height) if self._view.rotate % 180 else (height, width)

    def _convert(self) -> np.ndarray:
        return self._applied(self._frame.pixels())

    def _applied(self, picture: np.ndarray) -> np.ndarray:
        if self._view.fisheye:
            picture = cv2.remap(picture, *_panorama_maps(*picture.shape[:2]), cv2.INTER_LINEAR)
        return turned(picture, self._view.rotate)


def turned(picture: np.ndarray, degrees: int) -> np.ndarray:
    """Clockwise."""
    turns = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}
    return cv2.rotate(picture, turns[degrees]) if degrees else picture


@lru_cache(maxsize=16)
def _panorama_maps(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The Mercator projection of an equidistant fisheye. It keeps shapes, so people keep their proportions."""
    rim, inner, true_scale = np.radians([RIM_DEGREES, INNER_DEGREES, TRUE_SCALE_DEGREES])
    radius_per_radian = min(height, width) / 2 / rim
    per_radian = radius_per_radian * true_scale
    top, bottom = np.log(np.tan([rim / 2, inner / 2]))
    rows, columns = (2 * max(1, round(span * per_radian / 2)) for span in (top - bottom, math.tau))
    radius = radius_per_radian * 2 * np.arctan(np.exp(np.linspace(top, bottom, rows)))[:, None]
    bearing = np.linspace(0, math.tau, columns, endpoint=False)
    x, y = (width - 1) / 2 + radius * np.cos(bearing), (height - 1) / 2 + radius * np.sin(bearing)
    return cv2.convertMaps(x.astype(np.float32), y.astype(np.float32), cv2.CV_16SC2)
