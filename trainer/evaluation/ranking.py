"""Retrieval scores by the standard re-identification protocol (Zheng et al., 2015)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...core.errors import PasserbyError


@dataclass(frozen=True)
class RetrievalLabels:
    """Who each row shows, and its view. Matches within one view are too easy, and do not count."""

    people: np.ndarray
    views: np.ndarray

    @classmethod
    def of(cls, people: Iterable[str], cameras: Iterable[str], pictures: Iterable[object]) -> Self:
        """The view is the camera; where that is not known, the picture itself."""
        views = [f"camera {camera}" if camera else f"picture {picture}" for camera, picture in zip(cameras, pictures)]
        return cls(np.array(list(people)), np.array(views))


@dataclass(frozen=True)
class Ranking:
    """One entry for each query that has a match in the gallery."""

    average_precisions: np.ndarray
    first_match_ranks: np.ndarray  # from 1

    def cmc(self, rank: int) -> float:
        return float((self.first_match_ranks <= rank).mean())


def pair_kinds(query: RetrievalLabels, row: int, gallery: RetrievalLabels) -> tuple[np.ndarray, np.ndarray]:
    """Which gallery rows are matches for one query, and which are other people."""
    same = gallery.people == query.people[row]
    return same & (gallery.views != query.views[row]), ~same


def rank(similarities: Iterable[np.ndarray], query: RetrievalLabels, gallery: RetrievalLabels) -> Ranking:
    """`similarities` gives a row for each query. Ties are settled against the model."""
    precisions, firsts = [], []
    for row, scores in enumerate(similarities):
        matches, strangers = pair_kinds(query, row, gallery)
        if matches.any():
            found = np.arange(1, matches.sum() + 1)
            ranks = found + np.searchsorted(np.sort(-scores[strangers]), np.sort(-scores[matches]), side="right")
            precisions.append((found / ranks).mean())
            firsts.append(ranks[0])
    if not precisions:
        raise PasserbyError(
            "No query's person is in the gallery on another camera. Check the person and camera columns."
        )
    return Ranking(np.array(precisions), np.array(firsts))
