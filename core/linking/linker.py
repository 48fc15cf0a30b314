"""The one model of "same person". Training's pseudo-labels, `refine` and calibration all ask it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from ..groups import distinct_pairs, numbered, sum_by
from ..models.embedder import unit
from ..records import Answer
from ..settings import Settings
from .camera_graph import configured_routes
from .camera_overlaps import Geometry, find_geometry
from .constraints import Constraints
from .foot_paths import Paths
from .group_odds import Evidence, GroupOdds
from .linkage import Threshold, agglomerate
from .pair_model import fit_pair_model
from .separation import Seen

SURE = Threshold(0.4, 2.2)  # for training, which would learn a wrong join by heart
LIKELY = Threshold(0.2, 0.7)  # for identities
PERHAPS = Threshold(-0.5)  # for whoever must not leave part of a person out


@dataclass(frozen=True)
class Linking:
    """What is known of a set of clusters apart from their looks."""

    constraints: Constraints
    geometry: Geometry
    timed: bool
    threads: int

    @classmethod
    def of(cls, clusters: Sequence[Seen], vectors: np.ndarray, answers: Iterable[Answer], settings: Settings) -> Self:
        """The clusters' vectors serve only to find the cameras that overlap."""
        constraints = Constraints(clusters, answers, configured_routes(settings.walks))
        separation = constraints.separation
        geometry = find_geometry(separation, Paths(clusters, separation.times.start), vectors)
        return cls(constraints, geometry, settings.time_links, settings.threads)


class People:
    """One fit of the model, which can be cut at any level of doubt."""

    def __init__(self, evidence: Evidence, known: np.ndarray, track_of: np.ndarray, threads: int) -> None:
        self.model, self._group_odds = evidence.model, GroupOdds(evidence, threads)
        self._known, self._track_of, self._threads = known, track_of, threads

    def labels(self, threshold: Threshold) -> np.ndarray:
        """A person's number for each row that was linked."""
        return agglomerate(self._group_odds, self._known, threshold, self._threads)[self._track_of]


def link_people(
    linking: Linking,
    vectors: np.ndarray,
    own_likeness: np.ndarray,
    cluster_of: np.ndarray | None = None,
    parts: np.ndarray | None = None,
) -> People:
    """Fit the pair model to these rows, and link them by it.

    Args:
        vectors: unit rows, one for each cluster, or for each crop if `cluster_of` gives their clusters.
        own_likeness: cosines between the two halves of some clusters.
        parts: for each row, how many identity switches come before it in its track.
    """
    constraints, geometry, separation = linking.constraints, linking.geometry, linking.constraints.separation
    cluster_of = np.arange(len(vectors)) if cluster_of is None else cluster_of
    parts = np.zeros(len(vectors), int) if parts is None else parts
    keys = list(zip(constraints.group[cluster_of].tolist(), parts.tolist()))
    track_of = numbered(list(zip(separation.track[cluster_of].tolist(), keys)))
    known = numbered(keys)[np.unique(track_of, return_index=True)[1]]
    tracks, track_vectors = separation.times[cluster_of].joined(track_of), unit(sum_by(track_of, vectors))
    # A cluster with a switch in it has two tracks, and what rules out a join for the cluster rules it out for both.
    firsts, counts = np.unique(cluster_of, return_index=True, return_counts=True)[1:]
    ends = track_of[firsts], track_of[firsts + counts - 1]

    def of_tracks(*pairs: np.ndarray) -> np.ndarray:
        one, other = np.concatenate(pairs).T
        return distinct_pairs(np.concatenate([np.column_stack([a[one], b[other]]) for a, b in product(ends, ends)]))

    model = fit_pair_model(tracks, track_vectors, of_tracks(constraints.seen_apart), own_likeness, linking.timed)
    evidence = Evidence(
        tracks,
        track_vectors,
        model,
        forbidden=of_tracks(constraints.forbidden),
        apart=of_tracks(constraints.seen_apart, geometry.apart),
        together=distinct_pairs(ends[0][geometry.together]),
    )
    return People(evidence, known, track_of, linking.threads)
