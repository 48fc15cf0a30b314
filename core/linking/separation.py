"""TCP's separation rule: when two clusters may be taken for two people, and so be each other's negatives in training.

The paper asks that they be at least T_l apart in time. Here it is also enough that one camera saw both at once.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from scipy import sparse

from ..groups import group_indices, numbered
from .track_times import NO_PAIRS, TrackTimes


class ClusterLike(Protocol):
    """A cluster, with or without its crops."""

    @property
    def id(self) -> str: ...
    @property
    def camera(self) -> str: ...
    @property
    def track(self) -> str: ...
    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float: ...
    @property
    def beside(self) -> tuple[str, ...] | None: ...
    @property
    def path(self) -> bytes: ...
    @property
    def frame_size(self) -> tuple[int, int] | None: ...


class Separation:
    """`gap_seconds` is T_l. The rule takes two lists of clusters, so no table of all pairs is kept."""

    def __init__(
        self, clusters: Sequence[ClusterLike], gap_seconds: float, identities: Mapping[str, str] | None = None
    ) -> None:
        self._gap_seconds = gap_seconds
        self.camera_names = list(dict.fromkeys(cluster.camera for cluster in clusters))
        self.camera = numbered([cluster.camera for cluster in clusters])
        self.times = TrackTimes(
            self.camera, np.array([each.start for each in clusters]), np.array([each.end for each in clusters])
        )
        self.track = numbered([(cluster.camera, cluster.track) for cluster in clusters])
        self._identity = numbered([(identities or {}).get(cluster.id, (cluster.id,)) for cluster in clusters])
        self._has_beside = np.array([cluster.beside is not None for cluster in clusters], bool)
        tracks = {(cluster.camera, cluster.track): number for cluster, number in zip(clusters, self.track)}
        pairs = [
            (row, tracks[cluster.camera, other])
            for row, cluster in enumerate(clusters)
            for other in cluster.beside or ()
            if (cluster.camera, other) in tracks
        ]
        rows, columns = np.array(pairs, int).reshape(-1, 2).T
        self._beside = sparse.csr_array((np.ones(len(pairs), bool), (rows, columns)), (len(clusters), len(tracks)))

    def may_be_negatives(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """True for clusters seen apart, or of tracks at least T_l apart in time; unless they share an identity."""
        gap = self.times.gap(first[:, None], second)
        far = (gap >= self._gap_seconds) | (self._gap_seconds == 0)
        negatives = (far & (self.track[first, None] != self.track[second])) | self._seen_apart(first, second, gap)
        return negatives & (self._identity[first, None] != self._identity[second])

    def pairs_seen_apart(self) -> np.ndarray:
        """n x 2 clusters that were on one camera at once, in different places."""
        pairs = np.concatenate([NO_PAIRS, *(self.times.pairs_within(0, rows) for rows in group_indices(self.camera))])
        return pairs[self._apart(*pairs.T)]

    def _seen_apart(self, first: np.ndarray, second: np.ndarray, gap: np.ndarray) -> np.ndarray:
        rows, columns = np.nonzero(gap <= 0)
        matrix = np.zeros(gap.shape, bool)
        matrix[rows, columns] = self._apart(first[rows], second[columns])
        return matrix

    def _apart(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """For pairs that overlap in time."""
        apart = (self.camera[one] == self.camera[other]) & (self.track[one] != self.track[other])
        # Ingest records who was in the frame together. For imported tracks, overlapping times are all there is.
        known = apart & self._has_beside[one] & self._has_beside[other]
        if known.any():
            one, other = one[known], other[known]
            apart[known] = self._beside[one, self.track[other]] | self._beside[other, self.track[one]]
        return apart
