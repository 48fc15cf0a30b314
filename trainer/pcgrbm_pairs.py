"""PCGRBM's constraints, given as labels or as pairs, checked and ready to draw from."""

from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from ..core.groups import connected, numbered

UNKNOWN = (-1, "-1")


class Pairs:
    """Must-links are closed transitively. No list of all the pairs that labels imply is ever made."""

    def __init__(self, rows: int, labels: Any, must_link: Any, cannot_link: Any) -> None:
        must, self._cannot = _checked(must_link, rows, "must_link"), _checked(cannot_link, rows, "cannot_link")
        names = [-1] * rows if labels is None else column_or_1d(labels).tolist()
        if len(names) != rows or any(name != name for name in names):
            raise ValueError(f"y must have a label for each of X's {rows} rows, with -1, not NaN, for an unknown one.")
        self._labelled = np.flatnonzero([name not in UNKNOWN for name in names])
        self._labels = numbered([names[row] for row in self._labelled])
        firsts = self._labelled[np.unique(self._labels, return_index=True)[1]]
        links = np.concatenate([must, np.column_stack([self._labelled, firsts[self._labels]])])
        self._group = connected(links, rows)

        by_group = firsts[np.argsort(self._group[firsts], kind="stable")]
        opposed = np.concatenate([self._cannot, np.column_stack([by_group[:-1], by_group[1:]])])
        if len(broken := opposed[self._group[opposed[:, 0]] == self._group[opposed[:, 1]]]):
            raise ValueError(f"These rows cannot link, yet must-links join them: {broken[:10].tolist()}. Drop a link.")

        self._order, self._sizes = np.argsort(self._group, kind="stable"), np.bincount(self._group)
        self._place = np.argsort(self._order)
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._linked = np.flatnonzero(self._sizes[self._group] > 1)
        self.must_count = int((self._sizes * (self._sizes - 1) // 2).sum())

    def __bool__(self) -> bool:
        return self.must_count > 0

    def draw(self, musts: int, cannots: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """With no cannot-links at all, random pairs stand in, or everything would be drawn to one point."""
        anchors = rng.choice(self._linked, musts)
        cannot = [np.zeros((0, 2), np.int64)]
        if len(self._cannot):
            given = self._cannot[rng.integers(len(self._cannot), size=cannots)]
            cannot.append(self._mates(given, 0, rng))
        if self._labels.any():
            drawn = rng.integers(len(self._labels), size=(cannots, 2))
            cannot.append(self._labelled[drawn[self._labels[drawn[:, 0]] != self._labels[drawn[:, 1]]]])
        apart = np.concatenate(cannot)
        must = np.column_stack([anchors, self._mates(anchors, 1, rng)])
        return must, apart if len(apart) else rng.integers(len(self._group), size=(cannots, 2))

    def _mates(self, rows: np.ndarray, least_step: int, rng: np.random.Generator) -> np.ndarray:
        """For each row, one of its must-link group; another than itself, with a least step of 1."""
        start, size = self._starts[self._group[rows]], self._sizes[self._group[rows]]
        return self._order[start + (self._place[rows] - start + rng.integers(least_step, size)) % size]


def _checked(pairs: Any, rows: int, name: str) -> np.ndarray:
    if pairs is None or not len(pairs):
        return np.zeros((0, 2), np.int64)
    array = np.asarray(pairs)
    if array.ndim != 2 or array.shape[1] != 2 or array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= rows:
        raise ValueError(f"{name} must be pairs of row numbers from 0 to {rows - 1}.")
    return array.astype(np.int64)
