"""NumPy helpers for rows that are labelled with group numbers."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components


def numbered(names: Sequence[object]) -> np.ndarray:
    """Equal names get equal numbers, from 0 in order of first appearance."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)


def group_indices(groups: np.ndarray) -> list[np.ndarray]:
    """The indexes of each group, for groups numbered from 0."""
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1]) if len(groups) else []


def sum_by(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    count = len(groups)
    shape = (groups.max(initial=-1) + 1, count)
    return sparse.csr_array((np.ones(count, values.dtype), (groups, np.arange(count))), shape) @ values


def ragged_indices(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rows with these numbers of items: each item's row, and its place in that row."""
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)


def row_dots(vectors: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The dot product of each pair of rows, a part at a time to bound memory."""
    parts = (slice(start, start + 4096) for start in range(0, max(len(one), 1), 4096))
    return np.concatenate([np.einsum("ij,ij->i", vectors[one[part]], vectors[other[part]]) for part in parts])


def distinct_pairs(pairs: np.ndarray) -> np.ndarray:
    """n x 2, each once with the lower number first, and none of a number with itself."""
    low, high, size = pairs.min(1), pairs.max(1), pairs.max(initial=0) + 1
    keys = np.sort((low * size + high)[low != high])
    return np.column_stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], size))


def connected(links: np.ndarray, count: int) -> np.ndarray:
    """A group's number for each of `count` rows, by the transitive closure of n x 2 links."""
    graph = sparse.coo_array((np.ones(len(links)), tuple(links.T)), (count, count))
    return connected_components(graph, directed=False)[1]


def effective_count(groups: np.ndarray) -> float:
    """The perplexity of the groups' sizes: how many groups there are, with small ones counting for little."""
    shares = np.unique(groups, return_counts=True)[1] / len(groups)
    return float(np.exp(-shares @ np.log(shares)))
