"""A cheap colour descriptor of someone's clothes, which tells neighbours apart for far less than an embedding."""

import cv2
import numpy as np

from ...core.images import cut_out

# Heuristic values, checked on MOT16-09, PETS09-S2L1 and TUD-Stadtmitte for HOTA.
STRIPES = 6
INNER_BOX = np.array([0.3, 0.15, 0.7, 0.85])  # of the box: what is most surely the person
WEIGHTS = np.array([1, 2.5, 2.5]) / 255  # lightness varies with shade, and hue does not


def colour_descriptors(frame: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """For each box, the mean colour of horizontal stripes. NaN for a box outside the frame."""
    rows = np.full((len(boxes), STRIPES, 3), np.nan)
    for row, box in zip(rows, boxes):
        trunk = cut_out(frame, np.tile(box[:2], 2) + INNER_BOX * np.tile(box[2:4] - box[:2], 2))
        if trunk.size:
            stripes = cv2.resize(cv2.resize(trunk, (8, 8 * STRIPES)), (1, STRIPES), interpolation=cv2.INTER_AREA)
            row[:] = cv2.cvtColor(stripes, cv2.COLOR_BGR2Lab)[:, 0] * WEIGHTS
    return rows.reshape(len(boxes), 3 * STRIPES)
