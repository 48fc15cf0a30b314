"""Boxes and labels on pictures, at a size that suits the picture."""

import cv2
import numpy as np

Colour = tuple[int, int, int]  # BGR
FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_box(picture: np.ndarray, box: np.ndarray, colour: Colour, label: str, text_size: float = 1) -> None:
    left, top, right, bottom = box[:4].round().astype(int).tolist()
    cv2.rectangle(picture, (left, top), (right, bottom), colour, max(1, round(2 * _scale(picture))))
    draw_text(picture, label, (left, top), colour, text_size, is_above=True)


def draw_text(
    picture: np.ndarray, text: str, corner: tuple[int, int], colour: Colour, size: float = 1, is_above: bool = False
) -> None:
    """Black on `colour`, below and to the right of the corner unless `is_above`."""
    scale = 0.6 * size * _scale(picture)
    thickness = max(1, round(1.6 * scale))
    (width, height), base = cv2.getTextSize(text, FONT, scale, thickness)
    left, top = max(0, corner[0]), max(0, corner[1] - is_above * (height + base))
    cv2.rectangle(picture, (left, top), (left + width + 2, top + height + base), colour, cv2.FILLED)
    cv2.putText(picture, text, (left + 1, top + height + base // 2), FONT, scale, (0, 0, 0), thickness, cv2.LINE_AA)


def _scale(picture: np.ndarray) -> float:
    return max(0.6, max(picture.shape[:2]) / 1200)
