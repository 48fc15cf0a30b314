"""Tracks into people, by their shared neighbours. Training, refinement and calibration all use this."""

import heapq
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from .embedder import unit
from .groups import members, sum_by
from .index import neighbours
from .separation import Separation
from .timing import timing_evidence

NEIGHBOURS = 12
NEIGHBOURS_PER_CAMERA = 2
CANDIDATES = 64
TIMING_WEIGHT = 0.3  # of the usual fall in cosine over a track's first NEIGHBOURS
ONE_CROP_LIKENESS = 0.8  # stands in for a track's likeness to itself, where no track has two crops

Apart = Callable[[np.ndarray, np.ndarray], np.ndarray]  # for two lists of clusters, which pairs are surely two people


def link_people(
    vectors: np.ndarray,
    known: np.ndarray,
    separation: Separation,
    apart: Apart,
    own_likeness: np.ndarray,
    *,
    min_overlap: float,
    min_likeness: float,
    timed: bool,
    threads: int,
) -> np.ndarray:
    """A person's number for each cluster.

    Args:
        known: numbers for the clusters that are known to be one person.
        own_likeness: cosines between the two halves of some clusters.
        min_likeness: the least cosine of a link, as a share of the way from strangers' to a track's own.
    """
    nodes, centres = members(known), unit(sum_by(known, vectors))
    if len(nodes) < 2:
        return known
    firsts = np.array([rows[0] for rows in nodes])
    overlaps = neighbourhood_overlaps(
        centres, separation.camera[firsts], separation.middle[firsts] if timed else None, threads
    )
    # Neighbours are only relatively close: among a few strangers, some are still each other's nearest.
    one, other = np.random.default_rng(0).integers(len(nodes), size=(2, 10_000))
    strangers = np.quantile(_cosines(centres, one, other), 0.4)
    # Two whole tracks agree better than two halves, by the Spearman-Brown formula.
    halves = max(float(np.median(own_likeness)), 0) if len(own_likeness) else ONE_CROP_LIKENESS
    usual = max(2 * halves / (1 + halves), (1 + strangers) / 2)
    least = strangers + min_likeness * (usual - strangers)
    overlaps.data *= _cosines(centres, overlaps.row, overlaps.col) >= least
    people = agglomerate(overlaps, nodes, apart, min_overlap)[known]

    # Someone who passes all day has more tracks than a neighbourhood holds, so their groups are joined by likeness.
    sure = usual + (1 - usual) / 4 - 1e-4
    while (count := int(people.max()) + 1) > 1:
        scores, nearest = neighbours(unit(sum_by(people, vectors)), min(4, count - 1), threads)
        rows, places = np.nonzero(scores >= sure)
        pairs = sparse.coo_array((scores[rows, places], (rows, nearest[rows, places])), (count, count))
        people = agglomerate(sparse.triu(pairs.maximum(pairs.T), 1).tocoo(), members(people), apart, sure)[people]
        if people.max() + 1 > 0.98 * count:
            break
    return people


def _cosines(vectors: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    parts = (slice(start, start + 10_000) for start in range(0, max(len(one), 1), 10_000))
    return np.concatenate([np.einsum("ij,ij->i", vectors[one[part]], vectors[other[part]]) for part in parts])


def neighbourhood_overlaps(vectors: np.ndarray, cameras: np.ndarray, times: np.ndarray | None, threads: int) -> Any:
    """How far each two tracks have the same mutual neighbours, from 0 to 1 (after Zhong et al., 2017).

    Only the nearest few on each camera count, so that a track's own camera cannot crowd out the others.
    """
    count = len(vectors)
    similarities, nearest = neighbours(vectors, min(CANDIDATES, count - 1), threads)
    if times is not None and nearest.shape[1] > NEIGHBOURS:
        fall = np.median(similarities[:, 0] - similarities[:, NEIGHBOURS])
        similarities = similarities + TIMING_WEIGHT * fall * timing_evidence(nearest, cameras, times)
        order = np.argsort(-similarities, 1)
        similarities, nearest = np.take_along_axis(similarities, order, 1), np.take_along_axis(nearest, order, 1)
    seen_on = cameras[nearest]
    rank_on_camera = np.zeros(nearest.shape, int)
    for place in range(nearest.shape[1]):
        rank_on_camera[:, place] = (seen_on[:, :place] == seen_on[:, place, None]).sum(1)

    def graph(weights: np.ndarray) -> Any:
        rows, places = np.nonzero(weights * (nearest >= 0))
        return sparse.csr_array((weights[rows, places], (rows, nearest[rows, places])), (count, count))

    best = graph(np.exp(similarities - 1) * (rank_on_camera < NEIGHBOURS_PER_CAMERA))
    close = graph(np.broadcast_to(np.arange(nearest.shape[1]) < NEIGHBOURS, nearest.shape))
    weights = best.multiply(best.T).multiply(close + close.T) + sparse.eye_array(count)
    shares = (sparse.diags_array(1 / weights.sum(1)) @ weights).sqrt()
    return sparse.triu(shares @ shares.T, 1).tocoo()


def agglomerate(overlaps: Any, clusters_of: list[np.ndarray], apart: Apart, min_overlap: float) -> np.ndarray:
    """Average linkage on a sparse graph, which never joins groups with a pair that is `apart`."""
    groups = {node: [node] for node in range(len(clusters_of))}
    clusters = dict(enumerate(clusters_of))
    totals: dict[int, dict[int, float]] = {node: {} for node in groups}
    queue = []
    for first, second, overlap in zip(overlaps.row.tolist(), overlaps.col.tolist(), overlaps.data.tolist()):
        totals[first][second] = totals[second][first] = overlap
        queue.append((-overlap, first, second))
    heapq.heapify(queue)
    joined = len(groups)
    while queue and -queue[0][0] >= min_overlap:
        _, first, second = heapq.heappop(queue)
        if first not in groups or second not in groups or apart(clusters[first], clusters[second]).any():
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
