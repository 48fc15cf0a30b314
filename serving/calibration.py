"""How often a search for someone who is not there would still find a score this high."""

from dataclasses import dataclass

import numpy as np

from ..core.features import Features
from ..core.gallery import Gallery
from ..core.linkage import link_people
from ..core.separation import Separation

SAMPLE = 5000  # of the newest clusters
TRIALS = 2000
MIN_TRIALS = 5
DOUBT = 20  # clusters
# Looser than for identities: a person's own track left in would pass for a stranger.
MIN_OVERLAP, MIN_LIKENESS = 0.15, 0.4
TAIL = 0.1  # rates below this are extrapolated
SHARES = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Calibration:
    clusters: int  # that the trial searches ran among
    best_strangers: tuple[float, ...]  # percentiles of their best score; empty if there were too few

    def rates(self, scores: np.ndarray, clusters: int) -> list[float | None]:
        """For a search among this many clusters."""
        if not self.best_strangers:
            return [None] * len(scores)
        levels, scores = _stretched(np.array(self.best_strangers)), _stretched(scores)
        middle, high = np.interp([0.5, 1 - TAIL], SHARES, levels)
        decay = max(high - middle, 0.02) / np.log(0.5 / TAIL)
        beyond = TAIL * np.exp(-(scores - high).clip(0) / decay)
        in_sample = np.where(scores > high, beyond, 1 - np.interp(scores, levels, SHARES))
        # A small sample misses its rare look-alikes, so it is credited with fewer clusters than it has.
        searches = clusters * (self.clusters + DOUBT) / self.clusters**2
        rates = -np.expm1(np.log1p(-in_sample.clip(max=1 - 1e-12)) * searches)
        return [float(f"{rate:.2g}") for rate in rates]


def calibrate(gallery: Gallery, features: Features, up_to: int, timed: bool) -> Calibration:
    """Search for gallery people with all of their own clusters taken out.

    Clusters seen at once are surely different people, and always stay in. Those pairs alone are too few,
    and too alike in their light, to show the rare look-alike, so whoever is not linked to the person stays in too.
    """
    sample, vectors = features.vectors([each for each in gallery.newest(limit=SAMPLE) if each.number <= up_to])
    if len(sample) < MIN_TRIALS:
        return Calibration(len(sample), ())
    halved, halves = features.halves(sample)
    separation, queries = Separation(sample, 0), vectors.copy()
    queries[np.isin([each.number for each in sample], [each.number for each in halved])] = halves[:, 0]
    people = link_people(
        vectors,
        separation.track,
        separation,
        separation.seen_apart,
        halves.prod(1).sum(1),
        min_overlap=MIN_OVERLAP,
        min_likeness=MIN_LIKENESS,
        timed=timed,
        threads=1,
    )
    asked = np.random.default_rng(0).permutation(len(sample))[:TRIALS]
    scores = queries[asked] @ vectors.T
    scores[people[asked, None] == people] = -2
    best = scores.max(1)
    best = best[best > -2]
    return Calibration(
        len(sample), tuple(np.quantile(best, SHARES, method="weibull").tolist()) if len(best) >= MIN_TRIALS else ()
    )


def _stretched(cosines: np.ndarray) -> np.ndarray:
    """Fisher's transform, under which the tail falls off about exponentially."""
    return np.arctanh(cosines.clip(-0.9999, 0.9999))
