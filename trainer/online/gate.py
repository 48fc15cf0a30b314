"""The gate: the validation that a candidate model must pass before it is served. It needs no labels."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core import metrics
from ...core.models.embedder import Embedder
from ...core.models.versions import BASE
from ...core.records import GateVerdict
from .validation_tasks import TIE, HeldOutRetrieval, ValidationTask

QUERIES_FOR_SIGNIFICANCE = 50  # with this many queries, leaving a base that is near chance takes a significant gain
NEAR_CHANCE = 0.45  # a mean score under this; a random order gives about 0.2. Both are heuristic.
STANDARD_ERRORS = 1.64  # a paired difference is significant from here: one-sided, at 95% confidence


@dataclass(frozen=True)
class GateDecision:
    verdict: GateVerdict
    is_significant_gain: bool = False  # significantly better than the champion, and so the next one
    is_worse: bool = False  # significantly, so training has gone wrong


class Gate:
    def __init__(self, tasks: Sequence[ValidationTask]) -> None:
        self._tasks = tasks
        self._query_scores: dict[str, list[np.ndarray]] = {}

    def evaluate(self, candidate: Embedder, champion: Embedder, newest: Embedder, base: Embedder) -> GateDecision:
        """Pass a candidate that scores at least as well as each of the three, on every task. Two exceptions are below.

        The champion moves only for a significant gain, so noise cannot add up to a decline. A new backbone makes
        every node embed its gallery again, so it needs a significant gain over the newest version too.
        """
        query_scores = self._query_scores[candidate.name] = [task.scores(candidate) for task in self._tasks]
        if not all(np.isfinite(each).all() for each in query_scores):
            return GateDecision(self._verdict(False, "its vectors are not finite", {}, {}), is_worse=True)
        scores, base_scores = self._mean_scores(candidate), self._mean_scores(base)
        baselines = {each.name: each for each in (champion, newest, base)}
        gains = {
            name: self._gains(query_scores, self._query_scores_of(baseline)) for name, baseline in baselines.items()
        }

        def refused(reason: str) -> GateDecision:
            is_worse = any(gain < -margin for each in gains.values() for gain, margin in each)
            return GateDecision(self._verdict(False, reason, scores, base_scores), is_worse=is_worse)

        def significantly_beats(baseline: Embedder) -> bool:
            return any(gain > margin for gain, margin in gains[baseline.name])

        for name, baseline in baselines.items():
            for task, theirs, (gain, margin) in zip(self._tasks, self._query_scores_of(baseline), gains[name]):
                # On worthless tracks all models score alike, so leaving the base then takes a significant gain.
                is_near_chance = len(theirs) >= QUERIES_FOR_SIGNIFICANCE and theirs.mean() < NEAR_CHANCE
                must_gain = name == BASE and isinstance(task, HeldOutRetrieval) and is_near_chance
                # A fold's head knows fewer people than the one that would be served, so it is given the benefit of
                # the doubt against the base. The base never moves, so that cannot add up.
                allowed = max(margin, TIE) if name == BASE and any(fold.head for fold in candidate.folds) else TIE
                if gain < -allowed or (must_gain and gain <= margin):
                    return refused(
                        f"it scores {scores[task.name]:.3f} on {task.name}, where {name} has {theirs.mean():.3f}"
                    )
        if candidate.backbone.sha256 != newest.backbone.sha256 and not significantly_beats(newest):
            return refused(f"its new backbone has not yet proved better than {newest.name}")
        is_significant_gain = significantly_beats(champion)
        reason = f"it is better than {champion.name}" if is_significant_gain else "it is no worse"
        return GateDecision(self._verdict(True, reason, scores, base_scores), is_significant_gain)

    def is_worse(self, candidate: Embedder, baseline: Embedder) -> bool:
        """Significantly, on any task."""
        return any(
            gain < -margin
            for gain, margin in self._gains(self._query_scores_of(candidate), self._query_scores_of(baseline))
        )

    def rename(self, candidate: Embedder, name: str) -> None:
        """Keep a published candidate's scores, as the next one will be compared with it."""
        if candidate.name in self._query_scores:
            self._query_scores[name] = self._query_scores.pop(candidate.name)

    def _query_scores_of(self, model: Embedder) -> list[np.ndarray]:
        if model.name not in self._query_scores:
            self._query_scores[model.name] = [task.scores(model) for task in self._tasks]
        return self._query_scores[model.name]

    def _mean_scores(self, model: Embedder) -> dict[str, float]:
        return {
            task.name: round(float(each.mean()), 4) for task, each in zip(self._tasks, self._query_scores_of(model))
        }

    @staticmethod
    def _gains(ours: list[np.ndarray], theirs: list[np.ndarray]) -> list[tuple[float, float]]:
        """For each task, the mean paired difference, and the margin at which it would be significant."""
        differences = [mine - other for mine, other in zip(ours, theirs)]
        return [(each.mean(), STANDARD_ERRORS * each.std() / np.sqrt(len(each))) for each in differences]

    @staticmethod
    def _verdict(passed: bool, reason: str, scores: dict[str, float], base_scores: dict[str, float]) -> GateVerdict:
        metrics.GATE_RESULTS.labels("passed" if passed else "refused").inc()
        metrics.GATE_SCORE.set(scores.get(HeldOutRetrieval.name, 0))
        return GateVerdict(time.time(), passed, reason, scores, base_scores)
