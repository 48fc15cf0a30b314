"""When two clusters may be taken for two people."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..core.records import Cluster


def numbered(names: Sequence[object]) -> np.ndarray:
    """Equal names get equal numbers, from 0 in order of first appearance."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)


class Separation:
    """Answers for any two lists of cluster indexes, as a matrix, so that no table of all pairs is kept."""

    def __init__(self, clusters: Sequence[Cluster], gap_seconds: float) -> None:
        self._gap_seconds = gap_seconds
        self._start = np.array([cluster.start for cluster in clusters])
        self._end = np.array([cluster.end for cluster in clusters])
        self.camera = numbered([cluster.camera for cluster in clusters])
        self.track = numbered([(cluster.camera, cluster.track) for cluster in clusters])
        self._knows_company = np.array([cluster.beside is not None for cluster in clusters], bool)
        tracks = {(cluster.camera, cluster.track): number for cluster, number in zip(clusters, self.track)}
        pairs = [
            (row, tracks[cluster.camera, other])
            for row, cluster in enumerate(clusters)
            for other in cluster.beside or ()
            if (cluster.camera, other) in tracks
        ]
        rows, columns = np.array(pairs, int).reshape(-1, 2).T
        self._beside = sparse.csr_array((np.ones(len(pairs), bool), (rows, columns)), (len(clusters), len(tracks)))

    def seen_apart(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """At once on one camera, in different places: surely two people."""
        return self._seen_apart(first, second, self._gap(first, second))

    def may_be_rivals(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Seen apart, or different tracks at least T_l apart in time."""
        gap = self._gap(first, second)
        far = (gap >= self._gap_seconds) | (self._gap_seconds == 0)
        return (far & (self.track[first, None] != self.track[second])) | self._seen_apart(first, second, gap)

    def _gap(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.maximum(self._start[first, None] - self._end[second], self._start[second] - self._end[first, None])

    def _seen_apart(self, first: np.ndarray, second: np.ndarray, gap: np.ndarray) -> np.ndarray:
        rows, columns = np.nonzero(gap <= 0)
        one, other = first[rows], second[columns]
        apart = (self.camera[one] == self.camera[other]) & (self.track[one] != self.track[other])
        # Ingest records who was in the frame together. For imported tracks, overlapping times are all there is.
        if (known := apart & self._knows_company[one] & self._knows_company[other]).any():
            one, other = one[known], other[known]
            apart[known] = self._beside[one, self.track[other]] | self._beside[other, self.track[one]]
        matrix = np.zeros(gap.shape, bool)
        matrix[rows, columns] = apart
        return matrix
