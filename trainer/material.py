"""Everything that one round learns from, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..core.records import Cluster
from .separation import Separation, numbered


@dataclass(frozen=True)
class LabelledCrops:
    jpegs: Sequence[bytes] = ()
    people: Sequence[str] = ()
    cameras: Sequence[str] = ()


class Material:
    """Crops are numbered cluster by cluster, in time order within each; labelled crops come after them all."""

    def __init__(self, clusters: Sequence[Cluster], labelled: LabelledCrops, gap_seconds: float) -> None:
        self.separation = Separation(clusters, gap_seconds)
        self.clusters = len(clusters)
        crops = [crop for cluster in clusters for crop in cluster.crops]
        self.unlabelled = len(crops)
        self.cluster_of = np.repeat(np.arange(len(clusters)), [len(cluster.crops) for cluster in clusters])
        self.time_of = np.array([crop.time for crop in crops])
        self.labels = numbered(labelled.people)
        self.classes = len(set(labelled.people))
        self.jpegs = [*(crop.jpeg for crop in crops), *labelled.jpegs]
        self.cameras = [*(clusters[index].camera for index in self.cluster_of.tolist()), *labelled.cameras]


def members(groups: np.ndarray) -> list[np.ndarray]:
    """The indexes of each group, for groups numbered from 0."""
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1]) if len(groups) else []


def sum_by(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    count = len(groups)
    shape = (groups.max(initial=-1) + 1, count)
    return sparse.csr_array((np.ones(count, values.dtype), (groups, np.arange(count))), shape) @ values
