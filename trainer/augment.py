"""Changes to a crop that leave the person the same."""

import math

import cv2
import numpy as np

SHIFT = 0.05  # of the height
ERASE_CHANCE = 0.5
ERASED_SHARE = (0.02, 0.3)
MEAN_COLOUR = (104, 116, 124)  # BGR; zero once standardised


def shift(crop: np.ndarray, rng: np.random.Generator, mirror: bool) -> np.ndarray:
    height, width = crop.shape[:2]
    right, down = (rng.uniform(-SHIFT, SHIFT, 2) * height).round()
    matrix = np.array([[-1, 0, width - 1 + right] if mirror else [1, 0, right], [0, 1, down]])
    return cv2.warpAffine(crop, matrix, (width, height), flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)


def relight(crop: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """As another camera's exposure and white balance would."""
    gains = np.exp(strength * (rng.normal() + rng.normal(size=3) / 4))
    return cv2.transform(crop, np.diag(gains))


def augment(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Mirror, shift, and random erasing (Zhong et al., 2020)."""
    crop = shift(crop, rng, mirror=rng.random() < 0.5)
    if rng.random() < ERASE_CHANCE:
        area, shape = rng.uniform(*ERASED_SHARE) * crop.shape[0] * crop.shape[1], math.exp(rng.uniform(-1.2, 1.2))
        height, width = np.minimum([math.sqrt(area * shape), math.sqrt(area / shape)], crop.shape[:2]).astype(int)
        top, left = rng.integers(crop.shape[0] - height + 1), rng.integers(crop.shape[1] - width + 1)
        crop[top : top + height, left : left + width] = MEAN_COLOUR
    return crop
