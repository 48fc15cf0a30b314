"""Where and when tracks were seen, and the cells of camera and time gap that their pairs fall in."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..groups import ragged_indices

# Cell 0 is an overlap in time. The last edge is about seven hours.
GAP_EDGES_SECONDS = np.concatenate([[0], 2 * 1.6 ** np.arange(21)])
GAP_CELLS = len(GAP_EDGES_SECONDS) + 1
PAIRS_PER_TRACK = 32  # on average, in a list of pairs that are close in time
FEW_PAIRS = 200_000  # a list this short is never cut
NO_PAIRS = np.zeros((0, 2), np.int64)


@dataclass(frozen=True)
class TrackTimes:
    """Row-aligned arrays. Cameras are numbered from 0."""

    camera: np.ndarray
    start: np.ndarray
    end: np.ndarray

    def __len__(self) -> int:
        return len(self.camera)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.camera[rows], self.start[rows], self.end[rows])

    def joined(self, groups: np.ndarray) -> Self:
        """One row for each group of rows, which must share a camera."""
        count = groups.max(initial=-1) + 1
        camera, start, end = np.zeros(count, np.int64), np.full(count, np.inf), np.full(count, -np.inf)
        camera[groups] = self.camera
        np.minimum.at(start, groups, self.start)
        np.maximum.at(end, groups, self.end)
        return type(self)(camera, start, end)

    def gap(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Seconds between tracks, pair by pair; 0 or less if they overlap."""
        return np.maximum(self.start[one] - self.end[other], self.start[other] - self.end[one])

    def cells(self, one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each pair: the earlier track's camera, the later one's, and the cell of their gap."""
        in_order = self.start[one] <= self.start[other]
        earlier, later = np.where(in_order, one, other), np.where(in_order, other, one)
        gap = self.start[later] - self.end[earlier]
        return self.camera[earlier], self.camera[later], np.searchsorted(GAP_EDGES_SECONDS, gap)

    def pairs_within(self, seconds: float, rows: np.ndarray) -> np.ndarray:
        """n x 2 of `rows`, at most `seconds` apart, the earlier first.

        In a dense crowd the list is kept linear in size: each track keeps those that begin soonest after it.
        """
        order = rows[np.argsort(self.start[rows], kind="stable")]
        counts = np.searchsorted(self.start[order], self.end[order] + seconds, "right") - np.arange(len(order)) - 1
        while counts.sum() > max(FEW_PAIRS, PAIRS_PER_TRACK * len(order)):
            counts = counts.clip(max=counts.max() * 3 // 4)
        earlier, step = ragged_indices(counts)
        return np.column_stack([order[earlier], order[earlier + 1 + step]])
