"""Which tracks show the same person. Training's pseudo-labels, `refine` and calibration all ask this module.

It gathers the constraints and camera geometry, fits the site's pair model, and clusters the tracks by linkage.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from ..groups import distinct_pairs, numbered, sum_by
from ..models.embedder import l2_normalise
from ..records import Answer
from ..settings import Settings
from .camera_graph import configured_routes
from .camera_overlaps import GeometricEvidence, find_geometry
from .constraints import Constraints
from .foot_paths import FootPaths
from .group_odds import GroupLogOdds, LinkEvidence
from .linkage import Threshold, agglomerate
from .pair_model import fit_pair_model
from .separation import ClusterLike

# The log odds that a join needs. Chosen on sites made from Market-1501's training set, and on Terrace.
TRAINING_THRESHOLD = Threshold(0.4, 2.2)  # strict, as training would memorise a wrong join
IDENTITY_THRESHOLD = Threshold(0.2, 0.7)
LOOSE_THRESHOLD = Threshold(-0.5)  # for validation and calibration, where part of a person must not pass for a stranger


@dataclass(frozen=True)
class LinkingContext:
    """What is known of a set of clusters apart from their appearance."""

    constraints: Constraints
    geometry: GeometricEvidence
    timed: bool
    threads: int

    @classmethod
    def of(
        cls, clusters: Sequence[ClusterLike], vectors: np.ndarray, answers: Iterable[Answer], settings: Settings
    ) -> Self:
        """The clusters' vectors serve only to find the cameras that overlap."""
        constraints = Constraints(clusters, answers, configured_routes(settings.walks))
        separation = constraints.separation
        geometry = find_geometry(separation, FootPaths(clusters, separation.times.start), vectors)
        return cls(constraints, geometry, settings.time_links, settings.threads)


class Linker:
    """One fit of the model, which can cluster the tracks at any threshold."""

    def __init__(
        self, evidence: LinkEvidence, must_link_groups: np.ndarray, track_of: np.ndarray, threads: int
    ) -> None:
        self.model, self._group_odds = evidence.model, GroupLogOdds(evidence, threads)
        self._must_link_groups, self._track_of, self._threads = must_link_groups, track_of, threads

    def labels(self, threshold: Threshold) -> np.ndarray:
        """A person's number for each row that was linked."""
        return agglomerate(self._group_odds, self._must_link_groups, threshold, self._threads)[self._track_of]


def fit_linker(
    linking: LinkingContext,
    vectors: np.ndarray,
    half_cosines: np.ndarray,
    cluster_of: np.ndarray | None = None,
    parts: np.ndarray | None = None,
) -> Linker:
    """Fit the pair model to these rows, and link them by it.

    Args:
        vectors: unit rows, one for each cluster, or for each crop if `cluster_of` gives their clusters.
        half_cosines: cosines between the two halves of some clusters.
        parts: for each row, how many identity switches come before it in its track.
    """
    constraints, geometry, separation = linking.constraints, linking.geometry, linking.constraints.separation
    cluster_of = np.arange(len(vectors)) if cluster_of is None else cluster_of
    parts = np.zeros(len(vectors), int) if parts is None else parts
    # The rows of one track, up to each switch, become one node. Nodes that must link start in one group.
    keys = list(zip(constraints.group[cluster_of].tolist(), parts.tolist()))
    track_of = numbered(list(zip(separation.track[cluster_of].tolist(), keys)))
    must_link_groups = numbered(keys)[np.unique(track_of, return_index=True)[1]]
    tracks, track_vectors = separation.times[cluster_of].joined(track_of), l2_normalise(sum_by(track_of, vectors))
    # A cluster with a switch in it has two tracks, and what rules out a join for the cluster rules it out for both.
    firsts, counts = np.unique(cluster_of, return_index=True, return_counts=True)[1:]
    ends = track_of[firsts], track_of[firsts + counts - 1]

    def of_tracks(*pairs: np.ndarray) -> np.ndarray:
        one, other = np.concatenate(pairs).T
        return distinct_pairs(np.concatenate([np.column_stack([a[one], b[other]]) for a, b in product(ends, ends)]))

    model = fit_pair_model(tracks, track_vectors, of_tracks(constraints.seen_apart), half_cosines, linking.timed)
    evidence = LinkEvidence(
        tracks,
        track_vectors,
        model,
        forbidden=of_tracks(constraints.forbidden),
        apart=of_tracks(constraints.seen_apart, geometry.apart),
        together=distinct_pairs(ends[0][geometry.together]),
    )
    return Linker(evidence, must_link_groups, track_of, linking.threads)
