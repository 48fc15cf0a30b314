"""The position of each cluster's feet in its frame, interpolated to any moment."""

from collections.abc import Sequence

import numpy as np

from ..groups import ragged_indices
from .separation import ClusterLike

EDGE_SHARE = 0.01  # of the frame; a box that ends here has its feet out of view
LARGEST = 1e6  # seconds or pixels
POINTS_PER_PAIR = 12


class FootPaths:
    """All paths end to end on one axis, so that one interpolation serves any list of clusters and times."""

    def __init__(self, clusters: Sequence[ClusterLike], starts: np.ndarray) -> None:
        paths = [_visible(each) for each in clusters]
        lengths = np.array([len(each) for each in paths], int)
        self._points = np.concatenate([np.zeros((0, 4)), *paths])
        self.rows = np.flatnonzero(lengths > 1)  # the clusters that have a path
        self._starts, self._first, self._last = starts, np.zeros(len(paths)), np.zeros(len(paths))
        ends = np.cumsum(lengths)[self.rows]
        self._first[self.rows] = self._points[ends - lengths[self.rows], 0]
        self._last[self.rows] = self._points[ends - 1, 0]
        self._span = np.ptp(self._points[:, 0]) + 1 if len(self._points) else 1
        self._axis = ragged_indices(lengths)[0] * self._span + self._points[:, 0]

    def at_once(
        self, pairs: np.ndarray, offset_seconds: float, least_seconds: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which pairs were in view together for long enough, with the second's clock ahead by the offset.

        Then for each side, pairs x moments x (x, y, height).
        """
        one, other = pairs.T
        shift = self._starts[one] + offset_seconds - self._starts[other]
        since = np.maximum(self._first[one], self._first[other] - shift)
        until = np.minimum(self._last[one], self._last[other] - shift)
        kept = np.flatnonzero(until - since >= least_seconds)
        moments = np.linspace(since[kept], until[kept], POINTS_PER_PAIR, axis=1)
        return kept, self._at(one[kept], moments), self._at(other[kept], moments + shift[kept, None])

    def _at(self, rows: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        places = rows[:, None] * self._span + seconds
        after = np.searchsorted(self._axis, places).clip(1, len(self._axis) - 1)
        share = ((places - self._axis[after - 1]) / (self._axis[after] - self._axis[after - 1] + 1e-9)).clip(0, 1)
        before = self._points[after - 1, 1:]
        return before + share[..., None] * (self._points[after, 1:] - before)


def _visible(cluster: ClusterLike) -> np.ndarray:
    """Any program may publish a path, so rows that make no sense are passed over."""
    path = np.frombuffer(cluster.path, "<f4").reshape(-1, 4)
    if not len(path) or not cluster.frame_size:
        return path[:0]
    path = path[
        (np.abs(path) < LARGEST).all(1) & (path[:, 3] >= 1) & (path[:, 2] < (1 - EDGE_SHARE) * cluster.frame_size[1])
    ]
    return path[np.unique(path[:, 0].round(2), return_index=True)[1]]
