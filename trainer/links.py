"""Which tracks are probably one person. A guess for training, made again as the model improves."""

import heapq
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import sparse

from ..core.embedder import unit
from ..core.settings import Settings
from .material import Material, members, sum_by
from .separation import numbered
from .switches import split_switches

NEIGHBOURS = 12
NEIGHBOURS_PER_CAMERA = 2
CANDIDATES = 64
MIN_OVERLAP = 0.3
ROWS_AT_ONCE = 1024

Apart = Callable[[np.ndarray, np.ndarray], np.ndarray]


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
    overlaps = _neighbourhood_overlaps(unit(sum_by(node_of, vectors)), cameras)
    return _agglomerate(overlaps, clusters_of, material.separation.seen_apart)[node_of]


def _neighbourhood_overlaps(vectors: np.ndarray, cameras: np.ndarray) -> Any:
    """How far each two tracks have the same mutual neighbours, from 0 to 1 (after Zhong et al., 2017).

    Only the nearest few on each camera count, so that a track's own camera cannot crowd out the others.
    """
    count = len(vectors)
    similarities, nearest = _nearest(vectors, min(CANDIDATES, count - 1))
    same_camera = cameras[nearest][:, :, None] == cameras[nearest][:, None, :]
    rank_on_camera = (same_camera & np.tri(nearest.shape[1], k=-1, dtype=bool)).sum(2)

    def graph(weights: np.ndarray) -> Any:
        rows, places = np.nonzero(weights)
        return sparse.csr_array((weights[rows, places], (rows, nearest[rows, places])), (count, count))

    best = graph(np.exp(similarities - 1) * (rank_on_camera < NEIGHBOURS_PER_CAMERA))
    close = graph(np.broadcast_to(np.arange(nearest.shape[1]) < NEIGHBOURS, nearest.shape))
    weights = best.multiply(best.T).multiply(close + close.T) + sparse.eye_array(count)
    shares = (sparse.diags_array(1 / weights.sum(1)) @ weights).sqrt()
    return sparse.triu(shares @ shares.T, 1).tocoo()


def _nearest(vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    everyone, found = torch.from_numpy(vectors), []
    for start in range(0, len(vectors), ROWS_AT_ONCE):
        similarities = everyone[start : start + ROWS_AT_ONCE] @ everyone.T
        similarities.diagonal(start).fill_(-2)
        found.append(similarities.topk(count))
    return torch.cat([each.values for each in found]).numpy(), torch.cat([each.indices for each in found]).numpy()


def _agglomerate(overlaps: Any, clusters_of: list[np.ndarray], seen_apart: Apart) -> np.ndarray:
    """Average linkage on a sparse graph, which never joins two tracks that were seen apart."""
    groups = {node: [node] for node in range(len(clusters_of))}
    clusters = dict(enumerate(clusters_of))
    totals: dict[int, dict[int, float]] = {node: {} for node in groups}
    queue = []
    for first, second, overlap in zip(overlaps.row.tolist(), overlaps.col.tolist(), overlaps.data.tolist()):
        totals[first][second] = totals[second][first] = overlap
        queue.append((-overlap, first, second))
    heapq.heapify(queue)
    joined = len(groups)
    while queue and -queue[0][0] >= MIN_OVERLAP:
        _, first, second = heapq.heappop(queue)
        if first not in groups or second not in groups or seen_apart(clusters[first], clusters[second]).any():
            continue
        groups[joined] = groups.pop(first) + groups.pop(second)
        clusters[joined] = np.concatenate([clusters.pop(first), clusters.pop(second)])
        one, other = totals.pop(first), totals.pop(second)
        totals[joined] = {node: one.get(node, 0) + other.get(node, 0) for node in one | other if node in groups}
        for node, total in totals[joined].items():
            totals[node][joined] = total
            heapq.heappush(queue, (-total / (len(groups[joined]) * len(groups[node])), node, joined))
        joined += 1
    people = np.zeros(len(clusters_of), np.int64)
    for person, nodes in enumerate(groups.values()):
        people[nodes] = person
    return people
