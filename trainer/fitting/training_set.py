"""Everything that one round learns from, as flat arrays."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...core.groups import numbered
from ...core.linking.linker import LinkingContext
from ...core.linking.separation import Separation
from ...core.records import Answer, Cluster
from ...core.settings import Settings
from ..labelled import LabelledCrops


class TrainingSet:
    """Crops are numbered cluster by cluster, in time order within each; labelled crops come after them all."""

    def __init__(
        self,
        clusters: Sequence[Cluster],
        labelled: LabelledCrops,
        gap_seconds: float,
        identities: Mapping[str, str] | None = None,
        answers: Sequence[Answer] = (),
    ) -> None:
        self._clusters, self._answers = clusters, answers
        self._linking: LinkingContext | None = None
        self.separation = Separation(clusters, gap_seconds, identities)

        crops = [crop for cluster in clusters for crop in cluster.crops]
        self.unlabelled_count = len(crops)
        self.cluster_of = np.repeat(np.arange(len(clusters)), [len(cluster.crops) for cluster in clusters])
        self.time_of = np.array([crop.time for crop in crops])
        self.labels = numbered(labelled.people)
        self.classes = len(set(labelled.people))
        self.jpegs = [*(crop.jpeg for crop in crops), *labelled.jpegs]
        self.cameras = [*(clusters[index].camera for index in self.cluster_of.tolist()), *labelled.cameras]

    def linking(self, cluster_vectors: np.ndarray, settings: Settings) -> LinkingContext:
        """Made once, as constraints and geometry hardly depend on the vectors."""
        self._linking = self._linking or LinkingContext.of(self._clusters, cluster_vectors, self._answers, settings)
        return self._linking
