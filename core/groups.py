"""Rows in numbered groups."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse


def numbered(names: Sequence[object]) -> np.ndarray:
    """Equal names get equal numbers, from 0 in order of first appearance."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)


def members(groups: np.ndarray) -> list[np.ndarray]:
    """The indexes of each group, for groups numbered from 0."""
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1]) if len(groups) else []


def sum_by(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    count = len(groups)
    shape = (groups.max(initial=-1) + 1, count)
    return sparse.csr_array((np.ones(count, values.dtype), (groups, np.arange(count))), shape) @ values
