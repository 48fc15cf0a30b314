"""A finished track's box at any time within it."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import solveh_banded

from .boxes import from_centre_form, to_centre_form
from .motion import noise_scale
from .tracker import TrackedBox

# The penalty on acceleration. Chosen by HOTA on MOT17-half, MOT16-09, PETS09-S2L1 and TUD-Stadtmitte.
STIFFNESS = np.array([2e-3, 2e-3, 0.1, 0.1])  # seconds cubed, for centre x and y, width and height


def smooth(tracked_boxes: Sequence[TrackedBox], times: np.ndarray) -> np.ndarray:
    """Boxes at `times`: the path that stays near the detections with the least acceleration.

    This is what a Kalman smoother finds, as one banded system for each side.
    """
    seen = np.array([tracked_box.time for tracked_box in tracked_boxes])
    path = to_centre_form(np.array([tracked_box.box for tracked_box in tracked_boxes]))
    if len(seen) > 2:
        trust = noise_scale(np.array([tracked_box.score for tracked_box in tracked_boxes])) ** -2
        steps = np.maximum(np.diff(seen), 1e-3)
        before, after = 1 / steps[:-1], 1 / steps[1:]
        taps = np.array([before, -before - after, after]) / np.sqrt((steps[:-1] + steps[1:]) / 2)
        bending = np.zeros((3, len(seen)))
        for first, second in combinations_with_replacement(range(3), 2):
            bending[second - first, first : first + len(before)] += taps[first] * taps[second]
        for side, stiffness in enumerate(STIFFNESS):
            system = stiffness * bending
            system[0] += trust
            path[:, side] = solveh_banded(system, trust * path[:, side], lower=True)
    return from_centre_form(np.column_stack([np.interp(times, seen, values) for values in path.T]))
