"""The Friedman aligned-ranks test (Hodges and Lehmann, 1962), for a table of data sets by algorithms."""

import numpy as np
from scipy.stats import chi2, rankdata


def aligned_ranks(scores: np.ndarray) -> np.ndarray:
    """Each score less its data set's mean, ranked over the whole table. The best is 1."""
    return rankdata(scores.mean(1, keepdims=True) - scores).reshape(scores.shape)


def statistic(ranks: np.ndarray) -> float:
    (sets, algorithms), count = ranks.shape, ranks.size
    between = np.square(ranks.sum(0)).sum() - algorithms * sets**2 / 4 * (count + 1) ** 2
    within = count * (count + 1) * (2 * count + 1) / 6 - np.square(ranks.sum(1)).sum() / algorithms
    return float((algorithms - 1) * between / within)


def p_value(ranks: np.ndarray) -> float:
    return float(chi2.sf(statistic(ranks), ranks.shape[1] - 1))
