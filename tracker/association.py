"""Which box continues which track."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from .boxes import from_centre_form, to_centre_form

# Chosen by HOTA on MOT17-half, MOT16-09, PETS09-S2L1 and TUD-Stadtmitte.
MAX_MARGIN_HEIGHTS = 0.25  # the most that a box is widened by on each side, in its heights
MARGIN_HEIGHTS_PER_SECOND = 0.6  # or by this much, where detections are far apart
COLOUR_TOLERANCE = 0.05  # one person's colours differ by this much from frame to frame
COLOUR_FALL = 0.12  # each further difference of this much divides the affinity by e


def affinity(states: np.ndarray, spreads: np.ndarray, boxes: np.ndarray, step_seconds: float) -> np.ndarray:
    """From 0 to 1 for every track and box: their overlap, discounted where their heights differ.

    Between sparse detections a walker can leave their own box. So each pair is widened by how
    unsure the track is of its place, as in buffered IoU (Yang et al., 2023).
    """
    tracked, seen = from_centre_form(states)[:, None], boxes[None, :, :4]
    tracked_sizes, seen_sizes = tracked[..., 2:] - tracked[..., :2], to_centre_form(boxes)[None, :, 2:]
    most = max(MAX_MARGIN_HEIGHTS, MARGIN_HEIGHTS_PER_SECOND * step_seconds)
    widening = 2 * np.minimum(spreads[:, None], most * tracked_sizes[..., 1:])
    sides = np.minimum(tracked[..., 2:], seen[..., 2:]) - np.maximum(tracked[..., :2], seen[..., :2])
    shared = (sides + widening).clip(0).prod(2)
    overlap = shared / ((tracked_sizes + widening).prod(2) + (seen_sizes + widening).prod(2) - shared)
    ratio = seen_sizes[..., 1] / tracked_sizes[..., 1]
    return overlap * np.minimum(ratio, 1 / ratio)


def colour_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(first - second).mean(-1))


def colour_agreement(tracked: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """From 0 to 1 for every track and box, and 1 where a colour is unknown."""
    excess = np.nan_to_num(colour_distance(tracked[:, None], seen) - COLOUR_TOLERANCE).clip(0)
    return np.exp(-excess / COLOUR_FALL)


def assign(affinities: np.ndarray, at_least: float) -> dict[int, int]:
    """Row to column, for the pairing with the most affinity in all."""
    gain = (affinities - at_least).clip(0)
    rows, columns = linear_sum_assignment(gain, maximize=True)
    return {int(row): int(column) for row, column in zip(rows, columns) if gain[row, column] > 0}
