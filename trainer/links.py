"""Which tracks are probably one person. A guess for training, made again as the model improves."""

import numpy as np

from ..core.embedder import unit
from ..core.groups import members, numbered, sum_by
from ..core.linkage import agglomerate, neighbourhood_overlaps
from ..core.settings import Settings
from .material import Material
from .switches import split_switches

MIN_OVERLAP = 0.4


def guess_people(material: Material, vectors: np.ndarray, settings: Settings, rng: np.random.Generator) -> np.ndarray:
    """A person's number for each unlabelled crop."""
    if not material.unlabelled:
        return np.zeros(0, np.int64)
    vectors, cluster_of = vectors[: material.unlabelled], material.cluster_of
    after_switch = split_switches(material, vectors, rng) if settings.split_switches else np.zeros(len(vectors), bool)
    # The pieces of a track are one node, up to each switch.
    track = material.separation.track[cluster_of]
    order = np.lexsort((np.arange(len(track)), material.time_of, track))
    switches = np.zeros(len(track), int)
    switches[order] = np.cumsum(np.diff(after_switch[order].astype(int), prepend=0) > 0)
    node_of = numbered(list(zip(track.tolist(), switches.tolist())))
    # Links teach what differs between cameras. With one camera they gain nothing, and false ones do harm.
    if not settings.link_tracks or not material.separation.camera.any():
        return node_of

    clusters_of = [np.unique(cluster_of[crops]) for crops in members(node_of)]
    cameras = material.separation.camera[[clusters[0] for clusters in clusters_of]]
    times = np.bincount(node_of, material.time_of) / np.bincount(node_of) if settings.time_links else None
    overlaps = neighbourhood_overlaps(unit(sum_by(node_of, vectors)), cameras, times, settings.threads)
    return agglomerate(overlaps, clusters_of, material.separation.seen_apart, MIN_OVERLAP)[node_of]
