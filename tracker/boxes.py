"""Geometry of boxes, given as rows of left, top, right, bottom."""

import numpy as np


def sizes(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2:4] - boxes[..., :2]


def to_centre_form(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([(boxes[..., :2] + boxes[..., 2:4]) / 2, sizes(boxes)], axis=-1)


def from_centre_form(states: np.ndarray) -> np.ndarray:
    half = np.maximum(states[..., 2:4], 1) / 2
    return np.concatenate([states[..., :2] - half, states[..., :2] + half], axis=-1)


def shared_area(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For every pair: (n, 4) and (m, 4) give (n, m)."""
    sides = np.minimum(first[:, None, 2:4], second[:, 2:4]) - np.maximum(first[:, None, :2], second[:, :2])
    return sides.clip(0).prod(2)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = shared_area(first, second)
    return shared / (sizes(first).prod(1)[:, None] + sizes(second).prod(1) - shared)
