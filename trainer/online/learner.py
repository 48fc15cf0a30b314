"""The model being learnt, with the pool's features cached for its current backbone."""

import time
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...core.linking.linker import IDENTITY_THRESHOLD, LOOSE_THRESHOLD
from ...core.models.embedder import Embedder
from ...core.records import Answer, Cluster
from ...core.settings import Settings
from ..fitting.head import fit_head, quick_embeddings
from ..fitting.process_group import ProcessGroup
from ..fitting.pseudo_labels import PseudoLabels, link_crops
from ..fitting.training_set import TrainingSet
from ..labelled import LabelledCrops
from .checkpoint import TrainedWeights

if TYPE_CHECKING:
    from ..fitting.backbone import BackboneTrainer, LearningRateSchedule

MAX_FEATURE = 1e8  # beyond this, squares overflow in float32


class Learner:
    def __init__(
        self, settings: Settings, processes: ProcessGroup, base: Embedder, weights: TrainedWeights | None
    ) -> None:
        self._settings, self._processes, self._base = settings, processes, base
        self._rng = np.random.default_rng(settings.seed)
        self._seconds_per_crop = 0.0
        self._good = weights
        self.revert()

    @property
    def steps(self) -> int:
        return self._backbone_trainer.steps if self._backbone_trainer else 0

    def revert(self) -> None:
        """Go back to the last weights that the gate did not find significantly worse."""
        self._backbone_trainer: BackboneTrainer | None = None
        self._backbone, self._projection = self._base.backbone, self._base.head.projection
        if self._good:
            self._projection = self._good.projection
            backbone_trainer = self._start_backbone_trainer()
            backbone_trainer.restore(self._good.backbone_trainer)
            self._backbone = backbone_trainer.backbone()
        self._forget_features()
        self.needs_validation = self.has_unvalidated_weights = False

    def mark_good(self) -> None:
        self._good = (
            TrainedWeights(self._projection, self._backbone_trainer.state()) if self._backbone_trainer else None
        )
        self.has_unvalidated_weights = False

    def weights(self) -> TrainedWeights | None:
        """What a restart resumes from: the last weights that were not significantly worse."""
        return self._good

    def embed(self, clusters: Sequence[Cluster], again: bool = False) -> None:
        missing = [cluster for cluster in clusters if again or _key(cluster) not in self._features]
        began = time.monotonic()
        features = self._backbone([crop.jpeg for cluster in missing for crop in cluster.crops])
        if len(features) > 100:
            self._seconds_per_crop = (time.monotonic() - began) / len(features)
        ends = np.cumsum([len(cluster.crops) for cluster in missing])
        self._features |= {_key(cluster): rows.copy() for cluster, rows in zip(missing, np.split(features, ends))}
        self._embedded_now = 0 if again else self._embedded_now + len(features)

    def keep_only(self, names: Collection[str]) -> None:
        self._features = {key: features for key, features in self._features.items() if key[0] in names}

    def seconds_saved_by_cache(self) -> float:
        """The time that the last `fit_head` was spared by cached features, and a new backbone will not be."""
        return max(sum(map(len, self._features.values())) - self._embedded_now, 0) * self._seconds_per_crop

    def find_people(
        self, clusters: Sequence[Cluster], answers: Sequence[Answer]
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Each cluster's person by the loose threshold, and by the identities'. None if the backbone has diverged."""
        if not clusters:
            return np.zeros(0, np.int64), np.zeros(0, np.int64)
        if not self._is_sound(features := self.features(clusters)):
            return None
        pool = TrainingSet(clusters, LabelledCrops(), self._settings.cluster_gap_seconds, None, answers)
        vectors = quick_embeddings(pool, features, self._projection if self._backbone_trainer else None, self._settings)
        people, firsts = link_crops(pool, vectors, self._settings), np.unique(pool.cluster_of, return_index=True)[1]
        return people.labels(LOOSE_THRESHOLD)[firsts], people.labels(IDENTITY_THRESHOLD)[firsts]

    def features(self, clusters: Sequence[Cluster]) -> np.ndarray:
        """A row for each crop."""
        self.embed(clusters)
        nothing = np.zeros((0, self._backbone.features), np.float32)
        return np.concatenate([nothing, *(self._features[_key(cluster)] for cluster in clusters)])

    def fit_head(
        self, clusters: Sequence[Cluster], training_set: TrainingSet, in_time: Callable[[], bool]
    ) -> tuple[Embedder, PseudoLabels] | None:
        """A candidate, and the pseudo-labels for the backbone's next round. None if the backbone has diverged."""
        if self._labelled_features is None or len(self._labelled_features) != len(training_set.labels):
            self._labelled_features = self._backbone(training_set.jpegs[training_set.unlabelled_count :])
        features = np.concatenate([self.features(clusters), self._labelled_features])
        if not self._is_sound(features):
            return None
        # Until the backbone has been trained with it, a projection is best fitted afresh to all that the pool holds.
        start = self._projection if self._backbone_trainer else None
        head, pseudo_labels = fit_head(training_set, features, start, self._settings, self._rng, in_time)
        self._projection = head.projection if start is None else start
        return Embedder("candidate", self._backbone, head), pseudo_labels

    def train_backbone(self, pseudo_labels: PseudoLabels, learning_rate: "LearningRateSchedule") -> int:
        backbone_trainer = self._backbone_trainer or self._start_backbone_trainer()
        self._projection, trained = backbone_trainer.train(pseudo_labels, self._projection, learning_rate)
        self._backbone = backbone_trainer.backbone()
        self._forget_features()
        self.needs_validation = self.has_unvalidated_weights = True
        return trained

    def _is_sound(self, features: np.ndarray) -> bool:
        return bool(np.abs(features).max(initial=0) < MAX_FEATURE and np.isfinite(self._projection).all())

    def _start_backbone_trainer(self) -> "BackboneTrainer":
        from ..fitting.backbone import BackboneTrainer  # timm takes seconds to load, and a small site never needs it

        self._backbone_trainer = BackboneTrainer(self._settings, self._processes, self._projection.shape)
        return self._backbone_trainer

    def _forget_features(self) -> None:
        self._features: dict[tuple[str, int], np.ndarray] = {}
        self._labelled_features: np.ndarray | None = None
        self._embedded_now = 0


def _key(cluster: Cluster) -> tuple[str, int]:
    """A cluster with a second view added is cached beside the plain one."""
    return cluster.id, len(cluster.crops)
