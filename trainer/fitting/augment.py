"""Data augmentation: changes to a crop that leave the person the same."""

import math
from dataclasses import replace

import cv2
import numpy as np

from ...core.images import decode_image, encode_jpeg
from ...core.records import Cluster, Crop
from .hashing import picture_hash

# Heuristic values, checked on Market-1501's training set and Terrace.
SHIFT = 0.05  # the largest, as a share of the height
# The means and standard deviations of a jittered box's width and height.
BOX_JITTER_LOG_SCALE = ((0.1, 0.03), (0.15, 0.06))
BOX_JITTER_SHIFT = (0.07, 0.03)  # the standard deviations of its centre, as shares of the width and height
COLOUR_JITTER = 0.15  # the standard deviation of the log gain
GREY_TOLERANCE = 4  # of 255; a crop whose channels never differ by more has no colour
MIN_SHARE_WITH_PAIRS = 0.2  # of the clusters; if fewer have two crops, second views are made
ERASE_CHANCE = 0.5  # as in the random erasing paper
ERASED_SHARE = (0.02, 0.3)  # of the area
MEAN_COLOUR = (104, 116, 124)  # BGR; zero once standardised


def shift(crop: np.ndarray, rng: np.random.Generator, mirror: bool) -> np.ndarray:
    height, width = crop.shape[:2]
    right, down = (rng.uniform(-SHIFT, SHIFT, 2) * height).round()
    matrix = np.array([[-1, 0, width - 1 + right] if mirror else [1, 0, right], [0, 1, down]])
    return cv2.warpAffine(crop, matrix, (width, height), flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)


def jitter_box(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As another detector or a user would draw the box: looser or tighter, off centre, and perhaps mirrored."""
    size = np.array(crop.shape[1::-1])
    scale = np.exp(rng.normal(*BOX_JITTER_LOG_SCALE)) * [rng.choice([-1, 1]), 1]
    matrix = np.column_stack([np.diag(scale), size * ((1 - scale) / 2 + rng.normal(0, BOX_JITTER_SHIFT))])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(crop, matrix, size.tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def jitter_colour(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As another camera's exposure and white balance would."""
    has_colour = np.ptp(crop, axis=2).max() > GREY_TOLERANCE  # a night camera's picture stays grey
    gains = np.exp(COLOUR_JITTER * (rng.normal() + has_colour * rng.normal(size=3) / 4))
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


def with_augmented_views(clusters: list[Cluster], gap_seconds: float) -> list[Cluster]:
    """Where nearly every track is one crop, nothing shows how a person varies. Altered copies then stand in."""
    if sum(len(cluster.crops) > 1 for cluster in clusters) >= MIN_SHARE_WITH_PAIRS * len(clusters):
        return clusters
    return [_with_second_view(cluster, gap_seconds) if len(cluster.crops) == 1 else cluster for cluster in clusters]


def _with_second_view(cluster: Cluster, gap_seconds: float) -> Cluster:
    (crop,), rng = cluster.crops, np.random.default_rng(picture_hash(cluster))
    view = jitter_colour(shift(decode_image(crop.jpeg, "A crop"), rng, mirror=True), rng)
    return replace(cluster, crops=(crop, Crop(crop.time + gap_seconds, encode_jpeg(view))))
