"""The test that a candidate must pass before it is served. It needs no labels."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...core import metrics
from ...core.linking.separation import Separation
from ...core.models.embedder import Embedder, Head, Picture, fit_to
from ...core.models.versions import BASE
from ...core.records import Cluster, Verdict, spread
from ..evaluation.ranking import Identified, rank
from ..fitting.augment import relight, shift
from ..fitting.training_set import LabelledCrops
from .pool import lottery, picture_hash

MOST_QUESTIONS = 400
HELD_BACK_PEOPLE = 50
MIN_QUESTIONS = 3
QUESTIONS_FOR_PROOF = 50
NEAR_CHANCE = 0.45  # a random order scores about 0.2
MAX_STRANGERS = 1000
STANDARD_ERRORS = 1.64  # a difference is proven when it holds with 95% confidence
TIE = 1e-5
BACKGROUND_SHARE = 0.16  # of the width, on each side


class Exam(Protocol):
    name: str

    def marks(self, model: Embedder) -> np.ndarray:
        """From 0 to 1 for each question; NaN if the model's vectors are not finite."""
        ...


def hold_back_labelled(labelled: LabelledCrops) -> tuple[LabelledCrops, LabelledCrops]:
    """Labelled people to learn from, and to judge by: for when there are neither tracks nor a probe set."""
    repeated = sorted((person for person, count in Counter(labelled.people).items() if count > 1), key=lottery)
    count = min(max(MIN_QUESTIONS, len(repeated) // 10), HELD_BACK_PEOPLE)
    held = set(repeated[:count]) if len(repeated) >= 2 * count else set()
    rows = list(zip(labelled.jpegs, labelled.people, labelled.cameras))
    # Without cameras every other picture of a person is a match, even of someone seen on one camera only.
    judged = [(jpeg, person, "") for jpeg, person, _ in rows if person in held]
    return LabelledCrops(*zip(*(row for row in rows if row[1] not in held))), LabelledCrops(*zip(*judged))


class HeldBackExam:
    """From one end of a held-back track, tell its other end from strangers on the same camera, in two ways.

    Directly, with the query mirrored, shifted, relit and given a stranger's background. And by way of
    the query's nearest track on another camera, which works only if people look alike across cameras.
    The camera is no clue, as all the answers share it. A mark falls with the logarithm of the right
    answer's rank, from 1 for first to 0 for last.
    """

    name = "held_back"

    def __init__(
        self,
        held: Sequence[Cluster],
        others: Sequence[Cluster],
        gap_seconds: float,
        people: Mapping[str, str] | None = None,
    ) -> None:
        """`people` names each cluster's person, whose other tracks are no strangers."""
        held = spread(sorted({cluster.track: cluster for cluster in held}.values(), key=picture_hash), MOST_QUESTIONS)
        everyone = [*held, *sorted(others, key=picture_hash)[:MAX_STRANGERS]]
        separation, columns = Separation(everyone, gap_seconds, people), np.arange(len(everyone))
        rivals = separation.may_be_rivals(columns[: len(held)], columns)
        rivals &= separation.camera[: len(held), None] == separation.camera
        asked = np.flatnonzero(rivals.any(1))
        self.questions, self._people = len(asked), people or {}
        self._asked_people = [self._people.get(held[index].id, held[index].id) for index in asked]
        self._rivals = np.repeat(rivals[asked], 2, axis=0)
        self._strangers: list[Picture] = [cluster.crops[len(cluster.crops) // 2].jpeg for cluster in everyone]
        self._answers: list[Picture] = [held[index].crops[end].jpeg for index in asked for end in (-1, 0)]
        self._queries: list[Picture] = []
        for index in asked:
            rng = np.random.default_rng(picture_hash(held[index]))
            for end in (0, -1):
                stranger = self._strangers[rng.choice(np.flatnonzero(rivals[index]))]
                self._queries.append(_disguised(held[index].crops[end].jpeg, stranger, rng))
        self._has_two_ends = np.repeat([len(held[index].crops) > 1 for index in asked], 2)
        self._stranger_cameras = [cluster.camera for cluster in everyone]
        self._cameras = [held[index].camera for index in asked for _ in range(2)]

    def marks(self, model: Embedder) -> np.ndarray:
        """Each question goes to the head of the model's that never saw its person, if it has one."""
        features = [model.backbone(pictures) for pictures in (self._queries, self._answers, self._strangers)]
        marks, most = self._marks(model.head, *features), np.zeros(self.questions)
        for fold in [fold for fold in model.folds if fold.head]:
            counts = Counter(self._people.get(name, name) for name in fold.clusters)
            held = np.array([counts[person] for person in self._asked_people])
            marks, most = (
                np.where(held > most, self._marks(fold.head or model.head, *features), marks),
                np.maximum(held, most),
            )
        return marks

    def _marks(self, head: Head, *features: np.ndarray) -> np.ndarray:
        queries, answers, strangers = map(head, features, (self._cameras, self._cameras, self._stranger_cameras))
        standings = [self._standing(queries, answers, strangers)]
        elsewhere = np.array(self._cameras)[:, None] != np.array(self._stranger_cameras)
        if elsewhere.any():
            undisguised = answers[np.arange(len(answers)) ^ 1]  # each end is the other's answer
            go_betweens = strangers[np.where(elsewhere, undisguised @ strangers.T, -2).argmax(1)]
            # A lone crop would pick the go-between that is then asked to find it, which proves nothing.
            standings.append(
                np.where(self._has_two_ends, self._standing(go_betweens, answers, strangers), standings[0])
            )
        return np.mean(standings, 0).reshape(-1, 2).mean(1)

    def _standing(self, queries: np.ndarray, answers: np.ndarray, strangers: np.ndarray) -> np.ndarray:
        margins = queries @ strangers.T - (queries * answers).sum(1, keepdims=True)
        # Ties count against the model, or one that gives everyone the same vector would be perfect.
        ahead = ((margins >= -TIE) & self._rivals).sum(1)
        standings = 1 - np.log1p(ahead) / np.log1p(self._rivals.sum(1))
        return np.where(np.isfinite(margins).all(1), standings, np.nan)


def _disguised(crop: Picture, stranger: Picture, rng: np.random.Generator) -> np.ndarray:
    query, background = shift(fit_to(crop, 128, 64), rng, mirror=True), fit_to(stranger, 128, 64)
    side = round(64 * BACKGROUND_SHARE)
    query[:, :side], query[:, -side:] = background[:, :side], background[:, -side:]
    return relight(query, rng)


class ProbeExam:
    """Each of the user's labelled pictures against all the others. A mark is its average precision."""

    name = "probe"

    def __init__(self, probe: LabelledCrops) -> None:
        self._probe = probe

    def marks(self, model: Embedder) -> np.ndarray:
        vectors = model(self._probe.jpegs, self._probe.cameras)
        who = Identified.of(self._probe.people, self._probe.cameras, range(len(vectors)))
        precisions = rank(vectors @ vectors.T, who, who).average_precisions
        return np.where(np.isfinite(vectors).all(), precisions, np.nan)


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    is_proven: bool = False  # better than the champion, and so the next one
    is_worse: bool = False  # provably, so training has gone astray


class Gate:
    def __init__(self, exams: Sequence[Exam]) -> None:
        self._exams = exams
        self._marks: dict[str, list[np.ndarray]] = {}

    def judge(self, candidate: Embedder, champion: Embedder, newest: Embedder, base: Embedder) -> Judgement:
        """Pass a candidate that scores no lower than any of the three, on any exam.

        The champion moves only for a proven gain, so lucky draws cannot add up to a decline. A new backbone makes
        every node embed its gallery again, so it needs a proven gain over the newest version too.
        """
        marks = self._marks[candidate.name] = [exam.marks(candidate) for exam in self._exams]
        if not all(np.isfinite(each).all() for each in marks):
            return Judgement(self._verdict(False, "its vectors are not finite", {}, {}), is_worse=True)
        scores, base_scores = self._scores(candidate), self._scores(base)
        rivals = {each.name: each for each in (champion, newest, base)}
        gains = {name: self._gains(marks, self._marks_of(rival)) for name, rival in rivals.items()}

        def refused(reason: str) -> Judgement:
            is_worse = any(gain < -doubt for each in gains.values() for gain, doubt in each)
            return Judgement(self._verdict(False, reason, scores, base_scores), is_worse=is_worse)

        def proven_over(rival: Embedder) -> bool:
            return any(gain > doubt for gain, doubt in gains[rival.name])

        for name, rival in rivals.items():
            for exam, theirs, (gain, doubt) in zip(self._exams, self._marks_of(rival), gains[name]):
                # On worthless tracks every model scores alike, so leaving the base takes proof if it can be had.
                provable = len(theirs) >= QUESTIONS_FOR_PROOF and theirs.mean() < NEAR_CHANCE
                # A fold's head knows fewer people than the one that would be served, so it is given the benefit of
                # the doubt against the base. The base never moves, so that cannot add up.
                allowed = max(doubt, TIE) if name == BASE and any(fold.head for fold in candidate.folds) else TIE
                if gain < -allowed or (name == BASE and isinstance(exam, HeldBackExam) and provable and gain <= doubt):
                    return refused(
                        f"it scores {scores[exam.name]:.3f} on {exam.name}, where {name} has {theirs.mean():.3f}"
                    )
        if candidate.backbone.sha256 != newest.backbone.sha256 and not proven_over(newest):
            return refused(f"its new backbone has not yet proved better than {newest.name}")
        is_proven = proven_over(champion)
        reason = f"it is better than {champion.name}" if is_proven else "it is no worse"
        return Judgement(self._verdict(True, reason, scores, base_scores), is_proven)

    def is_worse(self, candidate: Embedder, rival: Embedder) -> bool:
        """Provably, on any exam."""
        return any(gain < -doubt for gain, doubt in self._gains(self._marks_of(candidate), self._marks_of(rival)))

    def rename(self, candidate: Embedder, name: str) -> None:
        """Keep a published candidate's marks, as the next one will be set against it."""
        if candidate.name in self._marks:
            self._marks[name] = self._marks.pop(candidate.name)

    def _marks_of(self, model: Embedder) -> list[np.ndarray]:
        if model.name not in self._marks:
            self._marks[model.name] = [exam.marks(model) for exam in self._exams]
        return self._marks[model.name]

    def _scores(self, model: Embedder) -> dict[str, float]:
        return {exam.name: round(float(each.mean()), 4) for exam, each in zip(self._exams, self._marks_of(model))}

    @staticmethod
    def _gains(ours: list[np.ndarray], theirs: list[np.ndarray]) -> list[tuple[float, float]]:
        """For each exam, the mean paired difference and the margin that would prove it."""
        differences = [mine - other for mine, other in zip(ours, theirs)]
        return [(each.mean(), STANDARD_ERRORS * each.std() / np.sqrt(len(each))) for each in differences]

    @staticmethod
    def _verdict(passed: bool, reason: str, scores: dict[str, float], base_scores: dict[str, float]) -> Verdict:
        metrics.GATE_RESULTS.labels("passed" if passed else "refused").inc()
        metrics.GATE_SCORE.set(scores.get(HeldBackExam.name, 0))
        return Verdict(time.time(), passed, reason, scores, base_scores)
