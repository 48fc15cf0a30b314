"""Which crops of a person are worth keeping."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from ...core.images import cut_out, shrink_for_storage
from ...tracker import TrackedBox
from ...tracker.boxes import shared_area, sizes

# Heuristic values, checked on MOT16-09, PETS09-S2L1 and TUD-Stadtmitte by benchmarks/ingest/purity.py.
MIN_GAP_SECONDS = 1.0  # between a cluster's crops
CLEAR_OCCLUSION = 0.2  # share of the box that others may cover in a clear crop
MAX_OCCLUSION = 0.6  # a person who is never clear still gets one crop, if it is this good
MIN_SCORE = 0.55  # weaker boxes keep a track alive, but are often half a person or a post
OBSTACLE_SCORE = 0.3  # the least at which another box counts as an occluder
BEHIND_WEIGHT = 0.5  # someone behind hides nothing, but shows in the crop
AT_EDGE_WEIGHT = 0.4  # the frame's edge may cut the person


@dataclass(frozen=True)
class CropCandidate:
    tracked_box: TrackedBox
    pixels: np.ndarray
    occlusion: float
    quality: float


def candidate(
    tracked_box: TrackedBox, frame: np.ndarray, detections: np.ndarray, min_height: int
) -> CropCandidate | None:
    crop, occlusion = cut_out(frame, tracked_box.box), occlusion_of(tracked_box.box, detections)
    if (
        crop.shape[0] < min_height
        or crop.shape[1] < min_height / 8
        or occlusion > MAX_OCCLUSION
        or tracked_box.score < MIN_SCORE
    ):
        return None
    pixels = shrink_for_storage(crop)
    at_edge = (tracked_box.box[:2] < 2).any() or (tracked_box.box[2:] > np.array(frame.shape[1::-1]) - 2).any()
    quality = (
        tracked_box.score * (1 - occlusion) ** 2 * math.sqrt(sharpness(pixels)) * (AT_EDGE_WEIGHT if at_edge else 1)
    )
    return CropCandidate(tracked_box, pixels, occlusion, quality)


def occlusion_of(box: np.ndarray, detections: np.ndarray) -> float:
    """How much of `box` the worst other person covers. Whoever stands lower in the frame is in front."""
    others = detections[(detections[:, 4] >= OBSTACLE_SCORE) & (detections[:, :4] != box).any(1)]
    shares = shared_area(box[None], others)[0] / sizes(box).prod()
    return float((shares * np.where(others[:, 3] >= box[3], 1, BEHIND_WEIGHT)).max(initial=0))


def sharpness(crop: np.ndarray) -> float:
    """The Laplacian's spread at one fixed size, so that a small crop counts as blurred."""
    grey = cv2.cvtColor(cv2.resize(crop, (64, 128)), cv2.COLOR_BGR2GRAY)
    return float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1][0, 0])


def choose(candidates: Iterable[CropCandidate], most: int) -> list[CropCandidate]:
    """The best clear crops that are MIN_GAP_SECONDS apart, in time order."""
    best_first = sorted(candidates, key=lambda each: -each.quality)
    chosen: list[CropCandidate] = []
    for each in [each for each in best_first if each.occlusion <= CLEAR_OCCLUSION] or best_first[:1]:
        apart = all(abs(each.tracked_box.time - other.tracked_box.time) >= MIN_GAP_SECONDS for other in chosen)
        if apart and len(chosen) < most:
            chosen.append(each)
    return sorted(chosen, key=lambda each: each.tracked_box.time)
