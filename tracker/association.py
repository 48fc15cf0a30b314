"""Which box continues which track."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from .boxes import iou, sizes
from .motion import BoxFilter

MAX_MARGIN_HEIGHTS = 0.25


def affinity(filters: Sequence[BoxFilter], boxes: np.ndarray) -> np.ndarray:
    """From 0 to 1 for every track and box: their overlap, discounted where their heights differ.

    Between sparse detections a walker can leave their own box. So each pair is widened by how
    unsure the track is of its place, as in buffered IoU (Yang et al., 2023).
    """
    rows = []
    for each in filters:
        margin = np.minimum(np.sqrt(each.covariance.diagonal()[:2]), MAX_MARGIN_HEIGHTS * each.height)
        widen = np.concatenate([-margin, margin])
        ratio = sizes(boxes)[:, 1] / each.height
        rows.append(iou(each.box[None] + widen, boxes[:, :4] + widen)[0] * np.minimum(ratio, 1 / ratio))
    return np.array(rows).reshape(len(filters), len(boxes))


def assign(affinities: np.ndarray, at_least: float) -> dict[int, int]:
    """Row to column, for the pairing with the most affinity in all."""
    gain = (affinities - at_least).clip(0)
    rows, columns = linear_sum_assignment(gain, maximize=True)
    return {int(row): int(column) for row, column in zip(rows, columns) if gain[row, column] > 0}
