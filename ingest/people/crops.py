"""Which crops of a person are worth keeping."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from ...core.images import cut_out, shrink_for_storage
from ...tracker import Sighting
from ...tracker.boxes import shared_area, sizes

MIN_GAP_SECONDS = 1.0
CLEAR_COVER = 0.2  # share of the box that others may cover in a clear crop
WORST_COVER = 0.6  # a person who is never clear still gets one crop, if it is this good
MIN_SCORE = 0.55  # weaker boxes keep a track alive, but are often half a person or a post
OBSTACLE_SCORE = 0.3
BEHIND_WEIGHT = 0.5  # someone behind hides nothing, but shows in the crop
AT_EDGE_WEIGHT = 0.4  # the frame's edge may cut the person


@dataclass(frozen=True)
class Candidate:
    sighting: Sighting
    pixels: np.ndarray
    cover: float
    quality: float


def candidate(sighting: Sighting, frame: np.ndarray, detections: np.ndarray, min_height: int) -> Candidate | None:
    crop, cover = cut_out(frame, sighting.box), covered_share(sighting.box, detections)
    if (
        crop.shape[0] < min_height
        or crop.shape[1] < min_height / 8
        or cover > WORST_COVER
        or sighting.score < MIN_SCORE
    ):
        return None
    pixels = shrink_for_storage(crop)
    at_edge = (sighting.box[:2] < 2).any() or (sighting.box[2:] > np.array(frame.shape[1::-1]) - 2).any()
    quality = sighting.score * (1 - cover) ** 2 * math.sqrt(sharpness(pixels)) * (AT_EDGE_WEIGHT if at_edge else 1)
    return Candidate(sighting, pixels, cover, quality)


def covered_share(box: np.ndarray, detections: np.ndarray) -> float:
    """How much of `box` the worst other person covers. Whoever stands lower in the frame is in front."""
    others = detections[(detections[:, 4] >= OBSTACLE_SCORE) & (detections[:, :4] != box).any(1)]
    shares = shared_area(box[None], others)[0] / sizes(box).prod()
    return float((shares * np.where(others[:, 3] >= box[3], 1, BEHIND_WEIGHT)).max(initial=0))


def sharpness(crop: np.ndarray) -> float:
    """The Laplacian's spread at one fixed size, so that a small crop counts as blurred."""
    grey = cv2.cvtColor(cv2.resize(crop, (64, 128)), cv2.COLOR_BGR2GRAY)
    return float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1][0, 0])


def choose(candidates: Iterable[Candidate], most: int) -> list[Candidate]:
    """The best clear crops that are MIN_GAP_SECONDS apart, in time order."""
    best_first = sorted(candidates, key=lambda each: -each.quality)
    chosen: list[Candidate] = []
    for each in [each for each in best_first if each.cover <= CLEAR_COVER] or best_first[:1]:
        apart = all(abs(each.sighting.time - other.sighting.time) >= MIN_GAP_SECONDS for other in chosen)
        if apart and len(chosen) < most:
            chosen.append(each)
    return sorted(chosen, key=lambda each: each.sighting.time)
