"""One frame of any source. Converting it is costly, so that waits until it is looked at."""

from abc import ABC, abstractmethod

import cv2
import numpy as np

THUMBNAIL_PIXELS = 192 * 108


class Frame(ABC):
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds  # since the source's first frame
        self._pixels: np.ndarray | None = None

    def pixels(self) -> np.ndarray:
        """BGR, as a player would show it."""
        if self._pixels is None:
            self._pixels = self._convert()
        return self._pixels

    def thumbnail(self, pixels: int = THUMBNAIL_PIXELS) -> np.ndarray:
        """A small grey copy."""
        return cv2.cvtColor(downsample(self.pixels(), pixels), cv2.COLOR_BGR2GRAY)

    def size(self) -> tuple[int, int]:
        """The height and width of `pixels`."""
        height, width = self.pixels().shape[:2]
        return height, width

    @abstractmethod
    def _convert(self) -> np.ndarray: ...


def downsample(picture: np.ndarray, pixels: int, stretch: float = 1) -> np.ndarray:
    """Sampled, then averaged: nearly as clean as averaging every pixel, at a fraction of the cost."""
    sides = np.array([picture.shape[1] * stretch, picture.shape[0]])
    size = np.maximum(1, sides * np.sqrt(pixels / sides.prod())).astype(int)
    sampled = cv2.resize(picture, (2 * size).tolist(), interpolation=cv2.INTER_NEAREST)
    return cv2.resize(sampled, size.tolist(), interpolation=cv2.INTER_AREA)
