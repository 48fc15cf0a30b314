"""The test that a candidate must pass before it is served. It needs no labels."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ..core import metrics
from ..core.embedder import Embedder, Picture, fit_to
from ..core.records import Cluster, Verdict
from ..core.separation import Separation
from ..core.versions import BASE
from .augment import relight, shift
from .material import LabelledCrops
from .pool import lottery
from .ranking import Identified, rank

HELD_BACK_TRACKS = (100, 200)  # a twentieth of the pool, within these
HELD_BACK_PEOPLE = 50
MIN_QUESTIONS = 3
QUESTIONS_FOR_PROOF = 50
NEAR_PERFECT = 0.95
MAX_STRANGERS = 1000
STANDARD_ERRORS = 1.64  # a candidate is refused when it is worse with 95% confidence
TIE = 1e-5
BACKGROUND_SHARE = 0.16  # of the width, on each side


class Exam(Protocol):
    name: str

    def marks(self, model: Embedder) -> np.ndarray:
        """From 0 to 1 for each question; NaN if the model's vectors are not finite."""
        ...


def hold_back(clusters: Sequence[Cluster], below: float) -> tuple[list[Cluster], list[Cluster], float]:
    """Clusters to learn from, clusters to judge by, and the lot that parts them.

    That lot only ever falls, so a track that was learnt from is never held back later.
    """
    lots = {cluster.track: lottery(cluster.track) for cluster in clusters}
    if len(lots) > (most := int(np.clip(len(lots) // 20, *HELD_BACK_TRACKS))):
        below = min(below, sorted(lots.values())[most])
    learnt = [cluster for cluster in clusters if lots[cluster.track] >= below]
    return learnt, [cluster for cluster in clusters if lots[cluster.track] < below], below


def hold_back_people(labelled: LabelledCrops) -> tuple[LabelledCrops, LabelledCrops]:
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

    def __init__(self, held: Sequence[Cluster], others: Sequence[Cluster], gap_seconds: float) -> None:
        held = list({cluster.track: cluster for cluster in held}.values())
        everyone = [*held, *sorted(others, key=lambda cluster: lottery(cluster.id))[:MAX_STRANGERS]]
        separation, columns = Separation(everyone, gap_seconds), np.arange(len(everyone))
        rivals = separation.may_be_rivals(columns[: len(held)], columns)
        rivals &= separation.camera[: len(held), None] == separation.camera
        asked = np.flatnonzero(rivals.any(1))
        self.questions = len(asked)
        self._rivals = np.repeat(rivals[asked], 2, axis=0)
        self._strangers: list[Picture] = [cluster.crops[len(cluster.crops) // 2].jpeg for cluster in everyone]
        self._answers: list[Picture] = [held[index].crops[end].jpeg for index in asked for end in (-1, 0)]
        self._queries: list[Picture] = []
        for index in asked:
            rng = np.random.default_rng(int(lottery(held[index].id) * 2**32))
            for end in (0, -1):
                stranger = self._strangers[rng.choice(np.flatnonzero(rivals[index]))]
                self._queries.append(_disguised(held[index].crops[end].jpeg, stranger, rng))
        self._has_two_ends = np.repeat([len(held[index].crops) > 1 for index in asked], 2)
        self._stranger_cameras = [cluster.camera for cluster in everyone]
        self._cameras = [held[index].camera for index in asked for _ in range(2)]

    def marks(self, model: Embedder) -> np.ndarray:
        queries, answers = model(self._queries, self._cameras), model(self._answers, self._cameras)
        strangers = model(self._strangers, self._stranger_cameras)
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


class Gate:
    def __init__(self, exams: Sequence[Exam]) -> None:
        self._exams = exams
        self._marks: dict[str, list[np.ndarray]] = {}

    def judge(self, candidate: Embedder, rivals: Sequence[Embedder]) -> Verdict:
        """Pass a candidate that is no worse than any of `rivals`, on any exam."""
        marks = self._marks[candidate.name] = [exam.marks(candidate) for exam in self._exams]
        if not all(np.isfinite(each).all() for each in marks):
            return self._verdict(False, "its vectors are not finite", {})
        scores = {exam.name: round(float(each.mean()), 4) for exam, each in zip(self._exams, marks)}
        for rival in rivals:
            if rival.name not in self._marks:
                self._marks[rival.name] = [exam.marks(rival) for exam in self._exams]
            for exam, ours, theirs in zip(self._exams, marks, self._marks[rival.name]):
                gain = ours - theirs
                doubt = STANDARD_ERRORS * gain.std() / np.sqrt(len(gain))
                # On worthless tracks every model scores alike, so leaving the base takes proof if it can be had.
                provable = (
                    isinstance(exam, HeldBackExam) and len(gain) >= QUESTIONS_FOR_PROOF and theirs.mean() < NEAR_PERFECT
                )
                if gain.mean() < -doubt or (rival.name == BASE and provable and gain.mean() <= doubt):
                    reason = f"it scores {ours.mean():.3f} on {exam.name}, where {rival.name} has {theirs.mean():.3f}"
                    return self._verdict(False, reason, scores)
        return self._verdict(True, "it is no worse", scores)

    def rename(self, candidate: Embedder, name: str) -> None:
        """Keep a published candidate's marks, as the next one will be set against it."""
        self._marks[name] = self._marks.pop(candidate.name)

    @staticmethod
    def _verdict(passed: bool, reason: str, scores: dict[str, float]) -> Verdict:
        metrics.GATE_RESULTS.labels("passed" if passed else "refused").inc()
        metrics.GATE_SCORE.set(scores.get(HeldBackExam.name, 0))
        return Verdict(time.time(), passed, reason, scores)
