"""Pseudo-labels: which crops probably show one person. They are made again each round, as the model improves."""

from dataclasses import dataclass

import numpy as np

from ...core.groups import numbered, ragged_indices, sum_by
from ...core.linking.linkage import Threshold
from ...core.linking.linker import TRAINING_THRESHOLD, Linker, fit_linker
from ...core.models.embedder import l2_normalise
from ...core.settings import Settings
from .identity_switches import split_switches
from .training_set import TrainingSet


@dataclass(frozen=True)
class PseudoLabels:
    training_set: TrainingSet
    people: np.ndarray  # the label of each unlabelled crop
    vectors: np.ndarray  # every crop's embedding, which the memory bank starts from


def make_pseudo_labels(
    training_set: TrainingSet,
    vectors: np.ndarray,
    settings: Settings,
    rng: np.random.Generator,
    threshold: Threshold = TRAINING_THRESHOLD,
) -> np.ndarray:
    """A person's number for each unlabelled crop."""
    if not training_set.unlabelled_count:
        return np.zeros(0, np.int64)
    vectors = vectors[: training_set.unlabelled_count]
    track = training_set.separation.track[training_set.cluster_of]
    parts = np.zeros(len(track), int)
    if settings.split_switches:
        parts = _switches_before(track, training_set.time_of, split_switches(training_set, vectors, rng))
    if not settings.link_tracks:
        return numbered(list(zip(track.tolist(), parts.tolist())))
    return link_crops(training_set, vectors, settings, parts).labels(threshold)


def link_crops(
    training_set: TrainingSet, vectors: np.ndarray, settings: Settings, parts: np.ndarray | None = None
) -> Linker:
    """For the unlabelled crops' vectors."""
    cluster_of, counts = training_set.cluster_of, np.bincount(training_set.cluster_of)
    is_late = ragged_indices(counts)[1] >= counts[cluster_of] // 2
    halves = l2_normalise(sum_by(2 * cluster_of + is_late, vectors)).reshape(len(counts), 2, -1)[counts > 1]
    linking = training_set.linking(l2_normalise(sum_by(cluster_of, vectors)), settings)
    return fit_linker(linking, vectors, halves.prod(1).sum(1), cluster_of, parts)


def _switches_before(track: np.ndarray, time: np.ndarray, after_switch: np.ndarray) -> np.ndarray:
    """For each crop, how many identity switches come before it in its track."""
    order = np.lexsort((np.arange(len(track)), time, track))
    switches = np.cumsum(np.diff(after_switch[order].astype(int), prepend=0) > 0)
    at_track_start = switches[np.searchsorted(track[order], track[order])]
    parts = np.zeros(len(track), int)
    parts[order] = switches - at_track_start
    return parts
