"""Score calibration: how high the best match is when the person sought is absent (an impostor), and when present.

The first gives each match's false match rate, and the second the level below which the verdict is `none`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...core.gallery.cluster_info import ClusterInfo, without_static_objects
from ...core.gallery.clusters import Gallery
from ...core.gallery.features import FeatureCache
from ...core.gallery.index import VectorIndex
from ...core.models.embedder import Embedder
from ...core.records import Answer, evenly_spaced
from ...core.settings import Settings
from .calibration_trials import TrialGallery, TrialScores, cohort_offset, run_trials

# Chosen on sites made from Market-1501's training set, and on Terrace.
SAMPLE = 5000  # the newest clusters, which trial searches run among
FOLD_CLUSTERS = 500  # of each fold, besides: a trainer that is behind has not seen the newest
COHORT = 2048  # of those, which every query is also compared with
MIN_PEOPLE, MIN_TRIALS = 4, 12  # with fewer people or searches, nothing is calibrated
MIN_GENUINE_TRIALS = 40  # with fewer, no level is set for `none`
MISS_RATE = 0.05  # of searches for someone who is there, that may be told `none`
# Someone who was seen once is far harder to find than a regular. Linking cannot count such people, as it joins many to
# look-alikes, but they show as lone sightings. Over this range of those, `none` comes to allow for them.
LONE_SHARES, SAME_VISIT_SECONDS = (0.12, 0.25), 60
# An impostor's best score is Gumbel distributed. Quartiles are fitted, as a few mistaken tracks can fill the top tenth.
QUARTILES = (0.25, 0.5, 0.75)
GUMBEL_QUARTILES = -np.log(-np.log(QUARTILES))
# The prior. A few people show poorly how close a look-alike can come, but well how close the second most alike person
# comes. So its mode is that runner-up's score plus a gap. Sizes are shares of the vectors' total standard deviation.
PRIOR_GAP = 0.06  # the gap
PRIOR_SCALE = 0.062
GAP_PER_INTERQUARTILE = 0.45  # the gap is at least this share of all cosines' interquartile range
CROWD_GAP = 0.04  # the gap among many people, whose best look-alikes lie close together
CROWD_PEOPLE = (60, 200)  # the range over which a site becomes such a crowd
PRIOR_PEOPLE = 25  # the prior counts as much as this many trial people
# Someone whose crops are often nearer another identity than their own is probably split between the two, and so is no
# stranger to the rest. Their trials lose their weight as the share of such crops rises through this range.
SPLIT_SHARES, MIN_TRUST = (0.1, 0.3), 0.02


@dataclass(frozen=True)
class Calibration:
    """Levels are of normalised scores: a cosine less its query's cohort `offset`. Field names are stored."""

    clusters: int = 0  # that the trial searches ran among
    people: int = 0
    cohort: dict[int, int] = field(default_factory=dict)  # gallery numbers, each with its person
    strangers: tuple[float, float] | None = None  # the mode and scale of their best; None if there were too few
    none_below: float | None = None  # a present person's best is rarely lower

    @cached_property
    def _cohort(self) -> np.ndarray:
        return np.array(sorted(self.cohort.items()), np.int64).reshape(-1, 2).T

    def offset(self, query: np.ndarray, index: VectorIndex) -> float:
        """Cohort normalisation: what to subtract from a query's cosines."""
        numbers, vectors, _ = index.rows_of(self._cohort[0])
        cosines, people = vectors @ query, self._cohort[1][np.searchsorted(self._cohort[0], numbers)]
        return cohort_offset(cosines[people != people[cosines.argmax()]], self.people) if len(numbers) else 0

    def rates(self, normalised: np.ndarray, clusters: int, people: int) -> np.ndarray:
        """How often an absent person's best is this high, in a gallery of this size. NaN if that is not known."""
        if self.strangers is None:
            return np.full(len(normalised), np.nan)
        # More people are more chances of a look-alike. More clusters of the same people add fewer, so this
        # takes the geometric mean of the two growths.
        growth = max(clusters / self.clusters, 1)
        chances = np.sqrt(growth * np.clip(people / self.people, 1, growth))
        mode, scale = self.strangers
        return -np.expm1(-chances * np.exp(((mode - normalised.astype(float)) / scale).clip(max=50)))


def calibrate(
    gallery: Gallery, model: Embedder, up_to: int, answers: Sequence[Answer], settings: Settings
) -> Calibration:
    # This loads much of SciPy, which a search with a stored calibration should not wait for.
    from ...core.linking.linker import LOOSE_THRESHOLD, LinkingContext, fit_linker

    features = FeatureCache(gallery, model)
    held = [name for fold in model.folds for name in evenly_spaced(fold.clusters, FOLD_CLUSTERS)]
    sample = {each.number: each for each in [*gallery.newest(limit=SAMPLE), *gallery.by_ids(held)]}
    sample, vectors = features.vectors(
        without_static_objects([each for each in sample.values() if each.number <= up_to])
    )
    if len(sample) < MIN_PEOPLE:
        return Calibration()
    linking = LinkingContext.of(sample, vectors, answers, settings)
    people = fit_linker(linking, vectors, features.halves(sample)[1].prod(1).sum(1)).labels(LOOSE_THRESHOLD)
    trials = list(
        run_trials(gallery, model, TrialGallery(sample, vectors, people, linking.constraints.separation.track))
    )
    if len(trials) < MIN_PEOPLE or sum(len(each.impostor) for each in trials) < MIN_TRIALS:
        return Calibration()

    weights = _weights(trials)
    mode, scale = _fit_impostor_scores(trials, weights, vectors, int(people.max()) + 1)
    genuine, none_below = [each.genuine for each in trials], None
    if np.isfinite(np.concatenate(genuine)).sum() >= MIN_GENUINE_TRIALS:
        levels = [_quantiles(each, weights, MISS_RATE) for each in (genuine, [each.genuine_once for each in trials])]
        level = np.interp(_lone_share(sample, people), LONE_SHARES, levels)
        # Linked tracks are a person's easier ones, so the score must also be below most strangers'.
        none_below = float(min(level, mode + scale * GUMBEL_QUARTILES[1]))
    # Where only some of the people could be tried, `likely` takes one standard error more, by the finite population.
    mode += scale * np.sqrt(max(1 / len(trials) - 1 / (people.max() + 1), 0)).item()
    cohort = dict(evenly_spaced([(each.number, person) for each, person in zip(sample, people.tolist())], COHORT))
    return Calibration(len(sample), int(people.max()) + 1, cohort, (mode, max(scale, 1e-6)), none_below)


def _lone_share(sample: Sequence[ClusterInfo], people: np.ndarray) -> float:
    """Of the clusters, those with no other of their person's close in time."""
    starts, ends = np.array([(each.start, each.end) for each in sample]).T
    order = np.lexsort((starts, people))
    follows = (np.diff(people[order]) == 0) & (starts[order[1:]] - ends[order[:-1]] < SAME_VISIT_SECONDS)
    return 1 - float((np.append(follows, False) | np.append(False, follows)).mean())


def _weights(trials: Sequence[TrialScores]) -> np.ndarray:
    """Someone seen all day counts for no more than most do, and a stray cluster for less than a person."""
    crops = np.array([each.crops for each in trials])
    return np.minimum(crops, crops.mean())


def _fit_impostor_scores(
    trials: Sequence[TrialScores], weights: np.ndarray, vectors: np.ndarray, people: int
) -> tuple[float, float]:
    """The Gumbel distribution's mode and scale: fitted to the trials, and shrunk towards the prior."""
    trust = np.interp([np.mean(each.impostor > each.genuine) for each in trials], SPLIT_SHARES, (1, MIN_TRUST))
    quartiles = _quantiles([each.impostor for each in trials], weights * trust, QUARTILES)
    scale = np.ptp(quartiles) / np.ptp(GUMBEL_QUARTILES)
    fitted = [quartiles[1] - scale * GUMBEL_QUARTILES[1], scale]

    total_std, some = np.sqrt(vectors.var(0).sum()), vectors[:: 1 + len(vectors) // 300]
    gap = max(PRIOR_GAP * total_std, GAP_PER_INTERQUARTILE * np.ptp(np.quantile(some @ some.T, QUARTILES)))
    gap = np.interp(people, CROWD_PEOPLE, (gap, CROWD_GAP * total_std))
    prior = [_quantiles([each.runner_up for each in trials], weights * trust, 0.5) + gap, PRIOR_SCALE * total_std]
    mode, scale = np.average([fitted, prior], 0, [trust.sum(), PRIOR_PEOPLE]).tolist()
    return mode, scale


def _quantiles(values: Sequence[np.ndarray], weights: np.ndarray, shares: Any) -> Any:
    """Over each person's values, which share that person's weight. NaN is left out."""
    counts, joined = np.array([len(each) for each in values]), np.concatenate(values)
    known = ~np.isnan(joined)
    return np.quantile(joined[known], shares, weights=np.repeat(weights / counts, counts)[known], method="inverted_cdf")
