"""Accuracy on labelled pictures: retrieval, and verification of pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.groups import numbered, sum_by
from ...core.models.embedder import Embedder, l2_normalise
from ...core.progress import SILENT, Progress
from ..labelled import LabelledPicture
from .ranking import RetrievalLabels, pair_kinds, rank
from .reranking import reranked

MAX_RANK = 50
FALSE_POSITIVE_RATES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)
SCORE_BINS = 20_000  # pairs are counted in bins of score, so memory does not grow with them
ROC_POINTS = 200


@dataclass(frozen=True)
class Evaluation:
    """Shares are percentages, except in `roc`."""

    model: str
    queries: int  # that have a match in the gallery
    gallery: int
    mAP: float
    cmc: list[float]  # from rank 1
    tpr_at_fpr: dict[str, float]  # only the rates that there are enough pairs to measure
    roc: list[tuple[float, float]]  # false and true positive rates


def evaluate_model(
    model: Embedder,
    queries: Sequence[LabelledPicture],
    gallery: Sequence[LabelledPicture],
    *,
    tracks: bool = False,
    rerank: bool = False,
    progress: Progress = SILENT,
) -> Evaluation:
    query_vectors, query_who = _embedded(model, queries, tracks, progress)
    vectors, who = (query_vectors, query_who) if gallery == queries else _embedded(model, gallery, tracks, progress)
    ranking = rank(reranked(query_vectors, vectors) if rerank else _cosines(query_vectors, vectors), query_who, who)
    false_rates, true_rates, negatives = verification_curve(_cosines(query_vectors, vectors), query_who, who)

    def point(rate: float) -> tuple[float, float]:
        place = np.searchsorted(false_rates, rate, side="right") - 1
        return float(false_rates[place]), float(true_rates[place])

    return Evaluation(
        model.name,
        len(ranking.average_precisions),
        len(vectors),
        100 * float(ranking.average_precisions.mean()),
        [100 * ranking.cmc(place) for place in range(1, MAX_RANK + 1)],
        {f"{rate:g}": 100 * point(rate)[1] for rate in FALSE_POSITIVE_RATES if rate * negatives >= 1},
        sorted({point(rate) for rate in np.geomspace(1 / max(negatives, 1), 1, ROC_POINTS)}),
    )


def verification_curve(
    similarities: Iterator[np.ndarray], query: RetrievalLabels, gallery: RetrievalLabels
) -> tuple[np.ndarray, np.ndarray, int]:
    """False and true positive rates as the threshold falls, and the number of pairs of different people."""
    counts = np.zeros((2, SCORE_BINS + 1), np.int64)
    for row, scores in enumerate(similarities):
        bins = 1 + ((1 - scores) / 2 * SCORE_BINS).astype(int).clip(0, SCORE_BINS - 1)
        for count, kind in zip(counts, pair_kinds(query, row, gallery)):
            count += np.bincount(bins[kind], minlength=len(count))
    true_rates, false_rates = counts.cumsum(1) / counts.sum(1, keepdims=True).clip(1)
    return false_rates, true_rates, int(counts[1].sum())


def _cosines(queries: np.ndarray, gallery: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(queries), 256):
        yield from queries[start : start + 256] @ gallery.T


def _embedded(
    model: Embedder, pictures: Sequence[LabelledPicture], tracks: bool, progress: Progress
) -> tuple[np.ndarray, RetrievalLabels]:
    """With `tracks`, one row for each track; without a track column, for each person on each camera."""
    vectors = model([each.path for each in pictures], [each.camera for each in pictures], progress)
    names: list[object] = [each.path.resolve() for each in pictures]
    if tracks:
        groups = numbered([(each.person, each.camera, each.track) for each in pictures])
        vectors, firsts = l2_normalise(sum_by(groups, vectors)), np.unique(groups, return_index=True)[1]
        pictures, names = [pictures[first] for first in firsts], [names[first] for first in firsts]
    return vectors, RetrievalLabels.of((each.person for each in pictures), (each.camera for each in pictures), names)
