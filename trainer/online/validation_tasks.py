"""The retrieval tasks that the gate scores a model on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from ...core.linking.separation import Separation
from ...core.models.embedder import Embedder, Head, Picture, resize_crop
from ...core.records import Cluster, evenly_spaced
from ..evaluation.ranking import RetrievalLabels, rank
from ..fitting.augment import jitter_colour, shift
from ..fitting.hashing import picture_hash
from ..labelled import LabelledCrops

# Heuristic values. benchmarks/learning/gate.py checks that the score follows true mAP.
MIN_QUERIES, MAX_QUERIES = 3, 400  # held-out tracks that are searched for
MAX_DISTRACTORS = 1000  # training tracks that are added as distractors
BACKGROUND_SHARE = 0.16  # of a query's width, on each side, is replaced by a distractor's
TIE = 1e-5  # scores this close are equal


class ValidationTask(Protocol):
    name: str

    def scores(self, model: Embedder) -> np.ndarray:
        """From 0 to 1 for each query; NaN if the model's vectors are not finite."""
        ...


class HeldOutRetrieval:
    """Retrieval without labels: given one end of a held-out track, rank its other end among distractors.

    The distractors come from the same camera, so the camera is no clue. Each end is asked in two ways: directly, with
    the query mirrored, shifted, relit and given a distractor's background; and through the query's nearest track on
    another camera, which works only if people look alike across cameras. With n distractors, of which k rank above
    the right answer, the score is 1 - log(1 + k) / log(1 + n).
    """

    name = "held_back"

    def __init__(
        self,
        held: Sequence[Cluster],
        others: Sequence[Cluster],
        gap_seconds: float,
        people: Mapping[str, str] | None = None,
    ) -> None:
        """`people` names each cluster's person, whose other tracks are no distractors."""
        held = evenly_spaced(
            sorted({cluster.track: cluster for cluster in held}.values(), key=picture_hash), MAX_QUERIES
        )
        everyone = [*held, *sorted(others, key=picture_hash)[:MAX_DISTRACTORS]]
        separation, columns = Separation(everyone, gap_seconds, people), np.arange(len(everyone))
        negatives = separation.may_be_negatives(columns[: len(held)], columns)
        negatives &= separation.camera[: len(held), None] == separation.camera
        asked = np.flatnonzero(negatives.any(1))
        self.track_count, self._people = len(asked), people or {}
        self._asked_people = [self._people.get(held[index].id, held[index].id) for index in asked]
        self._negatives = np.repeat(negatives[asked], 2, axis=0)
        self._distractors: list[Picture] = [cluster.crops[len(cluster.crops) // 2].jpeg for cluster in everyone]
        self._targets: list[Picture] = [held[index].crops[end].jpeg for index in asked for end in (-1, 0)]
        self._queries: list[Picture] = []
        for index in asked:
            rng = np.random.default_rng(picture_hash(held[index]))
            for end in (0, -1):
                distractor = self._distractors[rng.choice(np.flatnonzero(negatives[index]))]
                self._queries.append(_augmented(held[index].crops[end].jpeg, distractor, rng))
        self._has_two_ends = np.repeat([len(held[index].crops) > 1 for index in asked], 2)
        self._distractor_cameras = [cluster.camera for cluster in everyone]
        self._cameras = [held[index].camera for index in asked for _ in range(2)]

    def scores(self, model: Embedder) -> np.ndarray:
        """Each query is scored by the fold's head that never saw its person, if the model has one."""
        features = [model.backbone(pictures) for pictures in (self._queries, self._targets, self._distractors)]
        scores, most = self._scores(model.head, *features), np.zeros(self.track_count)
        for fold in [fold for fold in model.folds if fold.head]:
            counts = Counter(self._people.get(name, name) for name in fold.clusters)
            held = np.array([counts[person] for person in self._asked_people])
            scores = np.where(held > most, self._scores(fold.head or model.head, *features), scores)
            most = np.maximum(held, most)
        return scores

    def _scores(self, head: Head, *features: np.ndarray) -> np.ndarray:
        queries, targets, distractors = map(head, features, (self._cameras, self._cameras, self._distractor_cameras))
        rank_scores = [self._rank_score(queries, targets, distractors)]
        elsewhere = np.array(self._cameras)[:, None] != np.array(self._distractor_cameras)
        if elsewhere.any():
            unaugmented = targets[np.arange(len(targets)) ^ 1]  # each end is the other's answer
            cross_camera_neighbours = distractors[np.where(elsewhere, unaugmented @ distractors.T, -2).argmax(1)]
            # A lone crop would pick the cross-camera neighbour that is then asked to find it, which proves nothing.
            rank_scores.append(
                np.where(
                    self._has_two_ends, self._rank_score(cross_camera_neighbours, targets, distractors), rank_scores[0]
                )
            )
        return np.mean(rank_scores, 0).reshape(-1, 2).mean(1)

    def _rank_score(self, queries: np.ndarray, targets: np.ndarray, distractors: np.ndarray) -> np.ndarray:
        margins = queries @ distractors.T - (queries * targets).sum(1, keepdims=True)
        # Ties count against the model, or one that gives everyone the same vector would be perfect.
        ahead = ((margins >= -TIE) & self._negatives).sum(1)
        rank_scores = 1 - np.log1p(ahead) / np.log1p(self._negatives.sum(1))
        return np.where(np.isfinite(margins).all(1), rank_scores, np.nan)


def _augmented(crop: Picture, distractor: Picture, rng: np.random.Generator) -> np.ndarray:
    query, background = shift(resize_crop(crop, 128, 64), rng, mirror=True), resize_crop(distractor, 128, 64)
    side = round(64 * BACKGROUND_SHARE)
    query[:, :side], query[:, -side:] = background[:, :side], background[:, -side:]
    return jitter_colour(query, rng)


class ProbeRetrieval:
    """Each of the user's labelled pictures against all the others. A score is its average precision."""

    name = "probe"

    def __init__(self, probe: LabelledCrops) -> None:
        self._probe = probe

    def scores(self, model: Embedder) -> np.ndarray:
        vectors = model(self._probe.jpegs, self._probe.cameras)
        who = RetrievalLabels.of(self._probe.people, self._probe.cameras, range(len(vectors)))
        precisions = rank(vectors @ vectors.T, who, who).average_precisions
        return np.where(np.isfinite(vectors).all(), precisions, np.nan)
