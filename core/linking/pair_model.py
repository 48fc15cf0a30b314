"""The chance that two tracks show one person, from their cosine and the time between them. Fitted without labels.

Pairs of one person differ from strangers' in their timing: they are a walk apart, and never side by side. So the
timing of the pairs at each cosine tells what share of them are one person, as in Fellegi and Sunter's record linkage
(1969). Where timing is the same at every cosine, nobody has been shown to return.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from .track_times import GAP_CELLS, TrackTimes

# Chosen on sites made from Market-1501's training set, and on Terrace.
NEWEST_TRACKS, OLDER_TRACKS = 4000, 2000  # the sample that is fitted
SAMPLED_PAIRS = 300_000  # about this many of its other pairs are drawn
NEXT_IN_TIME = 32  # each track's pairs with this many after it are all kept, as they are few and tell the most
MAX_CAMERAS = 128  # quieter ones share a row of travel times
SCORE_BINS = 64  # of the histogram of cosines that the curve is fitted to
SLOPES = (1.3, 1.8, 2.5, 3.5, 5.0)  # those tried, in log odds for each standard deviation of the cosines
# The curve is fitted on wider cells, as each costs evidence: an overlap, then up to 8 s, 54 s, 6 and 36 minutes.
WIDE_CELLS = np.searchsorted([0, 4, 8, 12, 16], np.arange(GAP_CELLS))
SEEN_APART = WIDE_CELLS[-1] + 1  # one more cell
# Wide cells that are too close in time for a return, and those that are far enough.
NEAR_CELLS, FAR_CELLS = [0, 1, SEEN_APART], [3, 4, 5]
EXCLUDED_RATIO = 0.25  # of one person's pairs to strangers', in a cell that is too close in time
MIN_RETURN_EVIDENCE = 6.0  # nats by which the excluded cells must favour a curve, for it to be used
WRONGLY_APART = 0.05  # how often one person's pairs are seen apart, as a share of how often any pair is
# Nats that a curve must gain over chance. With appearance shuffled, sites of 10 cells gave 5 on average and at most 13.
MIN_EVIDENCE, EVIDENCE_PER_CELL = 9.0, 0.75
WALK_RATIO = 3  # a step that is this much likelier for one person than the site's average is part of one visit
PAIRS_FOR_A_SHARE = 100  # a cell with fewer has its share of look-alikes shrunk
MIN_PAIRS_FOR_DRIFT = 20  # pairs seen apart that it takes to estimate the effect of shared light
# Without evidence of returns, a fixed curve is used. Its midpoint lies this share of the way from strangers' cosine to
# a track's cosine with itself, and its log odds rise by this much over that way. Both depend on the number of tracks.
FALLBACK_TRACKS, FALLBACK_MIDPOINTS, FALLBACK_RISES = (30, 400), (0.72, 0.92), (1.5, 20)
STRANGER_QUANTILE = 0.4  # of all cosines, taken there as the usual cosine of strangers
CURVE_EM_STEPS = 40
PRIOR_PAIRS = 2  # pseudo-counts, spread as by chance, that smooth the timing of each kind of pair
DEFAULT_HALF_COSINE = 0.8  # stands in for the cosine between a track's halves, where no track has two crops


@dataclass(frozen=True)
class PairModel:
    """Bayes' rule for a pair: its log odds are `appearance(cosine)` plus the logit of `prior(...)`."""

    people_return: bool  # whether the site's timing shows it
    slope: float
    midpoint_cosine: float  # at which a pair is as likely one person as two, if nothing else is known
    same_share: float  # of all pairs
    return_share: float  # of one person's pairs, those from separate visits: 0 on a street, and near 1 in a home
    camera_rows: np.ndarray
    cell_shares: np.ndarray  # from camera x to camera x gap cell: the share of such pairs that are one person
    cell_drifts: np.ndarray  # other or same camera x gap cell: the part of a cosine that is due to shared light

    def appearance(self, cosines: np.ndarray) -> np.ndarray:
        """The log likelihood ratio of one person against two."""
        return self.slope * (cosines - self.midpoint_cosine) - logit(self.same_share)

    def prior(self, tracks: TrackTimes, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """For each pair, the chance of one person by its cameras and times alone."""
        origin, destination, gap = tracks.cells(one, other)
        drift = self.cell_drifts[(origin == destination).astype(int), gap]
        return self.cell_shares[self.camera_rows[origin], self.camera_rows[destination], gap] * np.exp(
            -self.slope * drift
        )


def fit_pair_model(
    tracks: TrackTimes, vectors: np.ndarray, seen_apart: np.ndarray, half_cosines: np.ndarray, timed: bool = True
) -> PairModel:
    """Fit to a sample of the tracks, whatever their number.

    Args:
        seen_apart: n x 2 tracks, the lower number first.
        half_cosines: cosines between the two halves of some clusters.
        timed: whether a pair's own timing counts for it. The site's timing sets the curve either way.
    """
    if len(tracks) < 2:
        rows = np.zeros(tracks.camera.max(initial=0) + 1, int)
        return PairModel(False, 1, 1, 0.5, 0, rows, np.full((1, 1, GAP_CELLS), 0.5), np.zeros((2, GAP_CELLS)))
    one, other, cosines, weights = _sample_pairs(tracks, vectors)
    origin, destination, gap = tracks.cells(one, other)
    same_camera = (origin == destination).astype(int)
    at_once = np.flatnonzero((gap == 0) & (origin == destination))
    keys = np.minimum(one, other)[at_once] * len(tracks) + np.maximum(one, other)[at_once]
    apart = at_once[np.isin(keys, seen_apart @ [len(tracks), 1])]

    camera_rows = np.argsort(np.argsort(-np.bincount(tracks.camera), kind="stable")).clip(max=MAX_CAMERAS - 1)
    cameras = camera_rows.max() + 1
    route_cell = (camera_rows[origin] * cameras + camera_rows[destination]) * GAP_CELLS + gap
    kind = same_camera * GAP_CELLS + gap
    drifts = _drifts(cosines, weights, kind, apart)
    cosines, cell = cosines - drifts[kind], WIDE_CELLS[gap]
    cell[apart] = SEEN_APART
    curve = _fit_curve(cosines, weights, same_camera, cell)
    if curve and _is_only_light(cosines + drifts[kind] > curve[1], weights, route_cell, apart, drifts):
        curve = None
    slope, midpoint_cosine = curve or _fallback_curve(cosines, weights, half_cosines, len(tracks))
    log_odds = slope * (cosines - midpoint_cosine)
    same_share = float((expit(log_odds) @ weights + 0.1) / (weights.sum() + 0.2))  # smoothed, so never 0 or 1

    shares, return_share = np.full((cameras, cameras, GAP_CELLS), same_share), 1.0
    if curve and timed:
        ratios = np.exp((log_odds - logit(same_share)).clip(-50, 50))
        # A route with few pairs follows the whole site.
        pooled = _fit_shares(ratios, weights, kind, np.full(2 * GAP_CELLS, same_share), strength=1, steps=15).reshape(
            2, -1
        )
        expected = pooled[np.eye(cameras, dtype=int)].ravel()
        shares = _fit_shares(ratios, weights, route_cell, expected, strength=2, steps=8).reshape(shares.shape)
        priors = shares.ravel()[route_cell]
        return_share = float(np.average(priors < WALK_RATIO * same_share, weights=weights * priors))
    return PairModel(
        curve is not None, slope, midpoint_cosine, same_share, return_share, camera_rows, shares, drifts.reshape(2, -1)
    )


def _sample_pairs(tracks: TrackTimes, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Pairs, their cosines and their weights. The most alike and the closest in time are all kept."""
    order = np.argsort(tracks.start, kind="stable")
    older = order[:-NEWEST_TRACKS]
    rows = np.concatenate([older[:: 1 + len(older) // OLDER_TRACKS], order[-NEWEST_TRACKS:]])
    sample, stride = vectors[rows], 1 + len(rows) ** 2 // (2 * SAMPLED_PAIRS)
    alike = np.quantile(sample[::7] @ sample[1::11].T, 1 - 1 / stride)  # from a subsample of the pairs
    parts = []
    for first in range(0, len(rows), 256):
        cosines = sample[first : first + 256] @ sample[first:].T
        step = np.arange(cosines.shape[1], dtype=np.int16) - np.arange(len(cosines), dtype=np.int16)[:, None]
        kept = (cosines > alike) | (step <= NEXT_IN_TIME)
        pairs = np.nonzero((step > 0) & (kept | (step % stride == 0)))
        parts.append((rows[first + pairs[0]], rows[first + pairs[1]], cosines[pairs], np.where(kept[pairs], 1, stride)))
    one, other, cosines, weights = map(np.concatenate, zip(*parts))
    return one, other, cosines, weights


def _drifts(cosines: np.ndarray, weights: np.ndarray, kind: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """Strangers seen in the same light look alike, which would pass for a return. Pairs seen apart show by how much."""
    if len(apart) < MIN_PAIRS_FOR_DRIFT:
        return np.zeros(2 * GAP_CELLS)
    excess = cosines - np.average(cosines, weights=weights)
    most = excess[apart].mean() - 2 * excess[apart].std() / np.sqrt(len(apart))
    means = np.bincount(kind, weights * excess, 2 * GAP_CELLS) / np.bincount(kind, weights, 2 * GAP_CELLS).clip(1)
    return means.clip(0, max(most, 0))


def _is_only_light(
    alike: np.ndarray, weights: np.ndarray, cell: np.ndarray, apart: np.ndarray, drifts: np.ndarray
) -> bool:
    """Where light drifts, whether strangers seen side by side are `alike` nearly as often as any cell's pairs are."""
    if not drifts.any():
        return False
    shares = np.bincount(cell, weights * alike) / (np.bincount(cell, weights) + PAIRS_FOR_A_SHARE)
    return bool(shares.max() < WALK_RATIO * (alike[apart].sum() + 1) / len(apart))


def _fit_curve(
    cosines: np.ndarray, weights: np.ndarray, same_camera: np.ndarray, cell: np.ndarray
) -> tuple[float, float] | None:
    """The slope and midpoint of P(one person | cosine); None if it explains the timing no better than chance.

    The model is p(cell | cosine) = P f_same(cell) + (1 - P) f_strangers(cell). EM finds both f for each curve on
    a grid. Pairs on one camera have their own f, so that a shared background is not taken for a shared person.
    """
    mean, spread = _mean_and_spread(cosines, weights)
    edges = np.linspace(cosines.min(), cosines.max() + 1e-6, SCORE_BINS + 1)
    level, centres = np.searchsorted(edges[1:-1], cosines), (edges[1:] + edges[:-1]) / 2
    shape = (SCORE_BINS, 2, SEEN_APART + 1)
    counts = np.bincount(np.ravel_multi_index((level, same_camera, cell), shape), weights, np.prod(shape))
    counts = counts.reshape(shape).astype(np.float32)
    totals = counts.sum(0)
    chance = _shares(totals + 1e-6)

    slopes, midpoints = (each.ravel() for each in np.meshgrid(np.array(SLOPES) / spread, edges[edges > mean]))
    same = expit(slopes[:, None] * (centres - midpoints[:, None])).astype(np.float32)[:, :, None, None]
    of_same, of_strangers = _timing_by_em(counts, same, chance)
    log_ratios = (counts * np.log((same * of_same + (1 - same) * of_strangers) / chance)).sum((1, 2, 3), np.float64)
    if log_ratios.max(initial=0) < MIN_EVIDENCE + EVIDENCE_PER_CELL * np.count_nonzero(totals):
        return None
    curve = _posterior_mean(log_ratios, slopes, midpoints)

    # Visitors' walks can outweigh regulars' returns, which show only as look-alikes who are never too close in time.
    best = log_ratios.argmax()
    by_returns = _evidence_of_returns(counts, same, of_same[best, 0], of_strangers[best, 0])
    if by_returns.max() > MIN_RETURN_EVIDENCE:
        return min(curve, _posterior_mean(by_returns, slopes, midpoints), key=lambda each: each[1])
    return curve


def _timing_by_em(counts: np.ndarray, same: np.ndarray, chance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each curve, how one person's pairs fall into the cells, and how strangers' do.

    Axes are curve x cosine bin x (other or same camera) x cell. `counts` has no first axis, and `same` is each curve's
    chance of one person in each bin.
    """
    of_same = of_strangers = chance
    totals = counts.sum(0)
    for _ in range(CURVE_EM_STEPS):
        explained = same * of_same
        same_counts = (counts * explained / (explained + (1 - same) * of_strangers)).sum(1, keepdims=True)
        of_same = _shares(same_counts + PRIOR_PAIRS * chance)
        of_strangers = _shares((totals - same_counts).clip(0) + PRIOR_PAIRS * chance)
        of_same[..., SEEN_APART] = WRONGLY_APART * chance[:, SEEN_APART]
        of_same = _shares(of_same)
    return of_same, of_strangers


def _evidence_of_returns(
    counts: np.ndarray, same: np.ndarray, of_same: np.ndarray, of_strangers: np.ndarray
) -> np.ndarray:
    """Each curve's log likelihood ratio for how rare look-alikes are in the cells that are too close in time."""
    ratios = (of_same + 1e-9) / (of_strangers + 1e-9)
    excluded = (ratios < EXCLUDED_RATIO) & np.isin(np.arange(SEEN_APART + 1), NEAR_CELLS)
    seen = counts[:, excluded].sum(1)
    by_chance = seen + counts[:, :, FAR_CELLS].sum((1, 2))
    expected = by_chance * (1 - (1 - WRONGLY_APART) * same[:, :, 0, 0])
    return (seen * (np.log(_shares(expected + 1e-9)) - np.log(_shares(by_chance + 1e-9)))).sum(1, np.float64)


def _posterior_mean(log_ratios: np.ndarray, slopes: np.ndarray, midpoints: np.ndarray) -> tuple[float, float]:
    """The posterior mean of the slope and the midpoint, from each curve's log likelihood."""
    belief = _shares(
        np.exp((log_ratios - log_ratios.max()) / 2)
    )  # halved, as pairs that share a track are not independent
    return float(belief @ slopes), float(belief @ midpoints)


def _fallback_curve(
    cosines: np.ndarray, weights: np.ndarray, half_cosines: np.ndarray, tracks: int
) -> tuple[float, float]:
    strangers = float(np.quantile(cosines, STRANGER_QUANTILE, weights=weights, method="inverted_cdf"))
    halves = max(float(np.median(half_cosines)), 0) if len(half_cosines) else DEFAULT_HALF_COSINE
    # Two whole tracks agree better than two halves, by the Spearman-Brown formula.
    span = max(2 * halves / (1 + halves) - strangers, (1 - strangers) / 2, 1e-4)
    size = np.interp(np.log(tracks), np.log(FALLBACK_TRACKS), (0, 1))
    midpoint = np.interp(size, (0, 1), FALLBACK_MIDPOINTS)
    rise = np.exp(np.interp(size, (0, 1), np.log(FALLBACK_RISES)))
    return float(rise / span), float(strangers + midpoint * span)


def _fit_shares(
    ratios: np.ndarray, weights: np.ndarray, cell: np.ndarray, expected: np.ndarray, strength: float, steps: int
) -> np.ndarray:
    """Each cell's share of one person's pairs, by EM, drawn towards `expected` by `strength` such pairs."""
    shares, totals = expected, np.bincount(cell, weights, len(expected))
    for _ in range(steps):
        prior = shares[cell]
        same = weights * prior * ratios / (prior * ratios + 1 - prior)
        shares = (np.bincount(cell, same, len(expected)) + strength) / (totals + strength / expected)
    return shares


def _mean_and_spread(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    mean = float(np.average(values, weights=weights))
    return mean, max(float(np.sqrt(np.average((values - mean) ** 2, weights=weights))), 1e-6)


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(-1, keepdims=True)
