"""The log odds that two groups of tracks are one person.

A group is held as the mean of its vectors, and two groups' timing is sampled, so nothing grows with the square of a
group's size.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import logit

from ..groups import ragged_indices, row_dots
from ..models.embedder import l2_normalise
from .pair_model import WALK_RATIO, PairModel
from .shared_neighbours import shared_neighbours
from .track_times import TrackTimes

# Chosen on sites made from Market-1501's training set, and on Terrace.
TIMED_PAIRS = 64  # pairs of tracks whose timing is sampled from two large groups
NEXT_IN_TIME = 16  # tracks that are checked for being too close in time to each
TRACKS_PER_MISTAKE = 10  # one cannot-link is outvoted for this many tracks, as identity switches cause a few
FEW_PAIRS = 200  # added to the number of all pairs, so that a handful of tracks tolerates no cannot-link
LARGE_GROUPS = (20, 60)  # tracks; a group counts as large more and more over this range
TOLERATED = 0.3  # the share of the cannot-links expected between strangers that a join may break

# The site's pair model speaks of two tracks, and these weights carry it over to two groups. Each is given for a site
# where everyone passes once and for one where everyone returns, and a real site's lies between. They began as a
# logistic regression on the data named above and on PETS 2009, and were then rounded and adjusted on that data.
WEIGHTS = {
    "constant": (0.5, 3.3),
    "appearance": (0.2, 0.38),
    "averaging": (1.06, 0.55),  # a mean of many cosines is surer than one
    "tightness": (-1.3, -0.38),  # groups that are very alike within should be as alike between
    "large_groups": (0.0, 1.5),  # two strangers who are seen this often would have shown it by their timing
    "timing": (0.62, 0.77),
    "exclusions": (-2.7, -2.55),  # tracks too close in time to be one person's
    "returns": (2.0, 0.6),  # where few come back, a finished visit is seldom joined to another
    "same_cameras": (-2.5, -2.65),  # a camera lends strangers its light and background
    "rank": (-0.26, -0.88),  # how many better joins either group has
    "shared_neighbours": (5.3, 0.5),
    "together": (2.5, 2.5),  # in one spot on two cameras
}
# Where nobody is known to return, the pair model's fallback curve decides alone.
FALLBACK_WEIGHTS = {"appearance": 1.0, "timing": 1.0, "together": 10.0}


@dataclass(frozen=True)
class LinkEvidence:
    """Pairs are n x 2 tracks."""

    tracks: TrackTimes
    vectors: np.ndarray
    model: PairModel
    forbidden: np.ndarray
    apart: np.ndarray
    together: np.ndarray


class GroupLogOdds:
    def __init__(self, evidence: LinkEvidence, threads: int) -> None:
        self.evidence, self._tracks, self._model = evidence, evidence.tracks, evidence.model
        count, order = len(evidence.tracks), np.argsort(evidence.tracks.start, kind="stable")
        self._all_pairs = count * (count - 1) / 2 + FEW_PAIRS
        if self._model.people_return:
            earlier, step = ragged_indices((count - 1 - np.arange(count)).clip(max=NEXT_IN_TIME))
            close = np.column_stack([order[earlier], order[earlier + 1 + step]])
            surprise = -1 - np.log(self._timing_ratio(*close.T))  # nats against one person, past the first
            self._excluded, self._surprise = close[surprise > 0], surprise[surprise > 0]
            self._shared = shared_neighbours(evidence.tracks, evidence.vectors, self._model, threads)

    def __call__(self, groups: np.ndarray, means: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of `pairs` of groups that could be joined, and their log odds. Each pair has its lower group first."""
        pairs, terms = self.terms(groups, means, pairs)
        weights = FALLBACK_WEIGHTS
        if self._model.people_return:
            weights = {name: np.interp(self._model.return_share, (0, 1), ends) for name, ends in WEIGHTS.items()}
        return pairs, np.sum([weight * terms[name] for name, weight in weights.items()], 0)

    def terms(
        self, groups: np.ndarray, means: np.ndarray, pairs: np.ndarray
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        evidence, model, sizes = self.evidence, self._model, np.bincount(groups)

        def between(links: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
            weights = np.ones(len(links)) if weights is None else weights
            totals = sparse.csr_array((weights, tuple(np.sort(groups[links], 1).T)), (len(sizes), len(sizes)))
            return totals[tuple(pairs.T)] if len(pairs) else np.zeros(0)

        def tolerated(total: float) -> np.ndarray:
            return TOLERATED * total * sizes[pairs].prod(1) / self._all_pairs

        appearance, together = model.appearance(row_dots(means, *pairs.T)), between(evidence.together)
        possible = (between(evidence.forbidden) == 0) & ((appearance > 0) | (together > 0))
        outvoted = tolerated(len(evidence.apart)) + TOLERATED * together + sizes[pairs].min(1) // TRACKS_PER_MISTAKE
        possible &= between(evidence.apart) <= outvoted
        pairs, appearance, together = pairs[possible], appearance[possible], together[possible]

        order = np.lexsort((self._tracks.start, groups))
        timing = logit(self._mean_prior(order, sizes, pairs))
        terms = {"appearance": appearance, "timing": timing, "together": np.sqrt(together)}
        if not model.people_return:
            return pairs, terms
        # The mean cosine within each group, past the pair model's midpoint and shrunk for a small group.
        within = np.square(means).sum(1) - 1 / sizes - model.midpoint_cosine * (1 - 1 / sizes)
        # Someone at one desk all day is a large group that is tight by repetition, whatever their other views.
        is_large = np.interp(np.log(sizes[pairs]).mean(1), np.log(LARGE_GROUPS), (0, 1))
        return pairs, terms | {
            "constant": np.ones(len(pairs)),
            "averaging": appearance * (1 - (1 / sizes[pairs]).mean(1)),
            "tightness": model.slope * within[pairs].mean(1) * (1 - is_large),
            "large_groups": is_large,
            "exclusions": np.sqrt((between(self._excluded, self._surprise) - tolerated(self._surprise.sum())).clip(0)),
            "returns": np.log(self._visits(groups, order) / sizes)[pairs].sum(1),
            "same_cameras": self._same_cameras(groups, pairs),
            "rank": np.log1p(_ranks(pairs, appearance + timing).max(1, initial=0)),
            "shared_neighbours": np.sqrt(between(*self._shared) / sizes[pairs].prod(1)),
        }

    def _mean_prior(self, order: np.ndarray, sizes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Over the pairs of tracks between each two groups, or over an even sample of them."""
        firsts, priors = np.cumsum(sizes) - sizes, [np.zeros(0)]
        for start in range(0, len(pairs), 20_000):
            one, other = pairs[start : start + 20_000].T
            count = sizes[one] * sizes[other]
            pair, place = ragged_indices(taken := count.clip(max=TIMED_PAIRS))
            sampled = (place * (np.sqrt(5) - 1) / 2 % 1 * count[pair]).astype(int)  # a low-discrepancy sequence
            theirs, ours = np.divmod(np.where(count[pair] > TIMED_PAIRS, sampled, place), sizes[one][pair])
            tracks = order[firsts[one][pair] + ours], order[firsts[other][pair] + theirs]
            priors.append(np.bincount(pair, self._model.prior(self._tracks, *tracks)) / taken)
        return np.concatenate(priors)

    def _visits(self, groups: np.ndarray, order: np.ndarray) -> np.ndarray:
        """For each group, how many of its tracks do not follow from the one before by a walk."""
        walked = (np.diff(groups[order]) == 0) & (self._timing_ratio(order[:-1], order[1:]) > WALK_RATIO)
        return np.bincount(groups[order], np.concatenate([[True], ~walked]))

    def _same_cameras(self, groups: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """The cosine of two groups' counts by camera, past that of any two."""
        camera = self._model.camera_rows[self._tracks.camera]
        counts = sparse.coo_array((np.ones(len(groups), np.float32), (groups, camera))).toarray()
        profiles = l2_normalise(counts)
        return row_dots(profiles, *pairs.T) - np.square(profiles.mean(0)).sum()

    def _timing_ratio(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return self._model.prior(self._tracks, one, other) / self._model.same_share


def _ranks(pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each side of each pair, how many of that group's pairs score higher."""
    sides = pairs.ravel()
    order, ranks = np.lexsort((-scores.repeat(2), sides)), np.empty(len(sides))
    ranks[order] = np.arange(len(sides)) - np.searchsorted(sides[order], sides[order])
    return ranks.reshape(-1, 2)
