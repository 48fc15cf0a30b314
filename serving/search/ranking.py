"""A search's candidates in order, with help from their identities, their neighbours and the operator's answers."""

from dataclasses import dataclass

import numpy as np

from ...core.gallery.cluster_info import EVERYTHING, Filter
from ...core.gallery.index import VectorIndex
from ...core.groups import sum_by
from ...core.models.embedder import l2_normalise
from .identity_map import NONE, IdentityMap

# Chosen on sites made from Market-1501's training set, and on Terrace.
NEAREST = 256  # clusters that decide which identities and neighbours take part
EXPANDED_IDENTITIES = 48  # the nearest identities, whose other members become candidates too
WHOLE_IDENTITIES = 4  # the best ones, whose members are all ranked
MAX_MEMBERS, SAMPLED_MEMBERS = 10_000, 64  # taken from each of those, and from each of the rest
CENTROID_WEIGHT = 0.7  # of a score; the rest is the cluster's own cosine
NEIGHBOURS = 10  # that stand in for the identity of a cluster which has none yet
# An identity is likely as a whole only if, without its best hit, it still scores this share of that hit...
SUPPORT = 0.35
OWN_SHARE = 0.1  # ...and then only those members that score this share themselves
FEEDBACK_WEIGHT = (
    0.1  # added to the score of an identity that is all confirmed, and taken from one that is all rejected
)
REJECTED_WEIGHT = 1.0  # of the margin by which a cluster is nearer a rejected one than any confirmed one


@dataclass(frozen=True)
class Candidates:
    """Row-aligned, by rising gallery number."""

    numbers: np.ndarray
    identities: np.ndarray  # numbered from 0; a cluster with none has its own
    cosines: np.ndarray
    scores: np.ndarray
    allowed: np.ndarray  # by the filter
    support: np.ndarray  # the cosine of the cluster's identity without its best hit

    def with_their_identities(self, likely: np.ndarray) -> np.ndarray:
        """For each row, the likely row that makes it likely too, or else itself."""
        leaders = np.arange(len(likely))
        for identity in np.unique(self.identities[likely]):
            rows = np.flatnonzero(self.identities == identity)
            best = rows[np.where(likely[rows], self.cosines[rows], -np.inf).argmax()]
            if self.support[best] >= SUPPORT * self.cosines[best]:
                leaders[rows[~likely[rows] & (self.cosines[rows] >= OWN_SHARE * self.cosines[best])]] = best
        return leaders


def find_candidates(
    index: VectorIndex,
    identities: IdentityMap,
    query: np.ndarray,
    wanted: int,
    cluster_filter: Filter,
    confirmed: np.ndarray,
    rejected: np.ndarray,
    also: np.ndarray,
) -> Candidates:
    """At least the `wanted` best that the filter keeps, and `also`. No score depends on those, so pages fit."""
    near = _numbers(index.search(query, NEAREST)[0])
    listed = near
    if cluster_filter != EVERYTHING or 2 * wanted > NEAREST:
        listed = _numbers(index.search(query, wanted + NEAREST, cluster_filter)[0])
    expanded = [
        code for code in dict.fromkeys(identities.codes(np.concatenate([confirmed, near])).tolist()) if code != NONE
    ]
    members = [
        identities.members(code, MAX_MEMBERS if place < WHOLE_IDENTITIES else SAMPLED_MEMBERS)
        for place, code in enumerate(expanded[:EXPANDED_IDENTITIES])
    ]
    core = np.concatenate([near, confirmed, rejected, *members])
    numbers, vectors, allowed = index.rows_of(np.concatenate([core, listed, also]), cluster_filter)
    codes, cosines = identities.codes(numbers), vectors @ query
    keys = np.where(np.isin(codes, expanded[:EXPANDED_IDENTITIES]), codes, -1 - numbers)  # other clusters stand alone
    groups = np.unique(keys, return_inverse=True)[1]
    is_confirmed, is_rejected, is_core = (np.isin(numbers, each) for each in (confirmed, rejected, core))

    counted = (is_core & ~is_rejected) | (np.bincount(groups)[groups] == 1)
    centroid_cosines, support = _identity_cosines(query, vectors, cosines, groups, counted)
    is_near = np.isin(numbers, near) & ~is_rejected
    unrefined = is_near & (codes == NONE)
    if unrefined.any():
        centroid_cosines[unrefined] = _with_neighbours(vectors[unrefined], vectors[is_near]) @ query
    scores = CENTROID_WEIGHT * centroid_cosines + (1 - CENTROID_WEIGHT) * cosines
    if is_confirmed.any() or is_rejected.any():
        scores, cosines = _with_feedback(scores, cosines, vectors, groups, is_confirmed, is_rejected)
    return Candidates(numbers, groups, cosines, scores.clip(-1, 1), allowed, support)


def _identity_cosines(
    query: np.ndarray, vectors: np.ndarray, cosines: np.ndarray, groups: np.ndarray, counted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the query's cosine with the centroid of its group's counted rows; and that without the best row."""
    sums = sum_by(groups, vectors * counted[:, None])
    by_group_best_first = np.lexsort((-np.where(counted, cosines, -np.inf), groups))
    best = by_group_best_first[np.unique(np.sort(groups), return_index=True)[1]]
    return (l2_normalise(sums) @ query)[groups], (l2_normalise(sums - vectors[best]) @ query)[groups]


def _with_feedback(
    scores: np.ndarray,
    cosines: np.ndarray,
    vectors: np.ndarray,
    groups: np.ndarray,
    is_confirmed: np.ndarray,
    is_rejected: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Scores and cosines after relevance feedback."""
    yes, no = (np.bincount(groups, each)[groups] for each in (is_confirmed, is_rejected))
    scores += FEEDBACK_WEIGHT * (yes - no) / np.maximum(yes + no, 1)
    like_yes, like_no = ((vectors @ vectors[each].T).max(1, initial=-1) for each in (is_confirmed, is_rejected))
    penalty = (like_no - np.maximum(like_yes, cosines)).clip(0)
    scores -= REJECTED_WEIGHT * penalty
    return scores, np.where((penalty > 0) & (no > 0), cosines - penalty, cosines)


def _with_neighbours(vectors: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Each vector averaged with itself and its nearest, weighted by the cube of their cosines."""
    cosines = vectors @ among.T
    nearest = cosines >= np.sort(cosines, 1)[:, -min(NEIGHBOURS + 1, len(among)), None]
    return l2_normalise((nearest * cosines.clip(0) ** 3) @ among)


def _numbers(found: list[tuple[int, float]]) -> np.ndarray:
    return np.array([number for number, _ in found], np.int64)
