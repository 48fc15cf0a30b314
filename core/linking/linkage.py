"""Agglomerative clustering of tracks into people. Each round joins many pairs of groups at once."""

from dataclasses import dataclass

import numpy as np

from ..gallery.index import neighbours
from ..groups import distinct_pairs, sum_by
from .group_odds import GroupLogOdds
from .track_times import NO_PAIRS

# Chosen on sites made from Market-1501's training set, and on Terrace.
CANDIDATES = 24  # nearest groups that each group may join
NEAR_BEST = 1.5  # log odds; a join waits while either group has one that is better by more than this
SEARCH_AGAIN_SHARE = 0.7  # candidates are found again when this share of the groups is left
SMALL_AND_LARGE = (3, 13)  # tracks in a group; `Threshold.more_when_large` phases in over this range
SETTLED_SHARE = 0.999  # it ends when a whole search leaves this share of the groups


@dataclass(frozen=True)
class Threshold:
    """The least log odds of a join. A wrong one does more harm between large groups, so those may need more."""

    log_odds: float
    more_when_large: float = 0

    def between(self, sizes: np.ndarray) -> np.ndarray:
        """For n x 2 sizes of groups."""
        harmonic_mean = 1 / (1 / sizes).mean(1)
        return self.log_odds + self.more_when_large * np.interp(np.log(harmonic_mean), np.log(SMALL_AND_LARGE), (0, 1))


def agglomerate(group_odds: GroupLogOdds, groups: np.ndarray, threshold: Threshold, threads: int) -> np.ndarray:
    """Join `groups` while the log odds are above the threshold. Returns a person's number for each track."""
    evidence, searched, pairs = group_odds.evidence, 0, NO_PAIRS
    while (count := int(groups.max()) + 1) > 1:
        means = sum_by(groups, evidence.vectors) / np.bincount(groups)[:, None].astype(np.float32)
        if not len(pairs) or count < SEARCH_AGAIN_SHARE * searched:
            if searched and count >= SETTLED_SHARE * searched:
                break
            pairs, searched = np.concatenate([_candidates(means, threads), groups[evidence.together]]), count
        pairs, log_odds = group_odds(groups, means, distinct_pairs(pairs))
        margins = log_odds - threshold.between(np.bincount(groups)[pairs])
        renamed = _match(pairs[margins > 0], margins[margins > 0], count)
        groups, has_joined = renamed[groups], renamed.max() + 1 < count
        pairs = renamed[pairs] if has_joined else NO_PAIRS
    return groups


def _candidates(means: np.ndarray, threads: int) -> np.ndarray:
    nearest = neighbours(means, min(CANDIDATES, len(means) - 1), threads)[1]
    pairs = np.column_stack([np.repeat(np.arange(len(means)), nearest.shape[1]), nearest.ravel()])
    return pairs[pairs[:, 1] >= 0]


def _match(pairs: np.ndarray, log_odds: np.ndarray, count: int) -> np.ndarray:
    """New numbers for the groups, after each has joined at most one other, best first."""
    best = np.full(count, -np.inf)
    np.maximum.at(best, pairs.ravel(), log_odds.repeat(2))
    order = np.argsort(-log_odds, kind="stable")
    joins, taken = np.arange(count), set()
    for first, second in pairs[order[(log_odds >= best[pairs].max(1) - NEAR_BEST)[order]]].tolist():
        if first not in taken and second not in taken:
            joins[second] = first
            taken |= {first, second}
    return np.unique(joins, return_inverse=True)[1]
