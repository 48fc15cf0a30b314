"""Pseudo-labels: which crops are probably one person. A guess for training, made again as the model improves."""

import numpy as np

from ...core.groups import numbered, ragged, sum_by
from ...core.linking.linkage import Threshold
from ...core.linking.linker import SURE, People, link_people
from ...core.models.embedder import unit
from ...core.settings import Settings
from .identity_switches import split_switches
from .training_set import Material


def guess_people(
    material: Material, vectors: np.ndarray, settings: Settings, rng: np.random.Generator, threshold: Threshold = SURE
) -> np.ndarray:
    """A person's number for each unlabelled crop."""
    if not material.unlabelled:
        return np.zeros(0, np.int64)
    vectors = vectors[: material.unlabelled]
    after_switch = split_switches(material, vectors, rng) if settings.split_switches else np.zeros(len(vectors), bool)
    # The pieces of a track are one node, up to each switch.
    track = material.separation.track[material.cluster_of]
    order = np.lexsort((np.arange(len(track)), material.time_of, track))
    switches = np.cumsum(np.diff(after_switch[order].astype(int), prepend=0) > 0)
    parts = np.zeros(len(track), int)
    parts[order] = switches - switches[np.searchsorted(track[order], track[order])]
    if not settings.link_tracks:
        return numbered(list(zip(track.tolist(), parts.tolist())))
    return link_crops(material, vectors, settings, parts).labels(threshold)


def link_crops(material: Material, vectors: np.ndarray, settings: Settings, parts: np.ndarray | None = None) -> People:
    """For the unlabelled crops' vectors."""
    cluster_of, counts = material.cluster_of, np.bincount(material.cluster_of)
    is_late = ragged(counts)[1] >= counts[cluster_of] // 2
    halves = unit(sum_by(2 * cluster_of + is_late, vectors)).reshape(len(counts), 2, -1)[counts > 1]
    linking = material.linking(unit(sum_by(cluster_of, vectors)), settings)
    return link_people(linking, vectors, halves.prod(1).sum(1), cluster_of, parts)
