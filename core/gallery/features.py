"""Clusters' embeddings under one model, from a cache of their backbone features.

A cluster's vector is the head's output for the mean of its crops' features, so a new head on the same
backbone costs one matrix product.
"""

from collections.abc import Sequence

import numpy as np

from ..models.embedder import Embedder
from ..models.versions import key_in_space
from .cluster_info import ClusterInfo
from .clusters import Gallery
from .feature_table import FeatureRow

FLOAT16_MAX = float(np.finfo(np.float16).max)


class FeatureCache:
    def __init__(self, gallery: Gallery, model: Embedder) -> None:
        self._gallery, self._table, self._model = gallery, gallery.features, model
        self._key = key_in_space(model.backbone.sha256, model.space)

    def missing(self, infos: Sequence[ClusterInfo]) -> list[ClusterInfo]:
        cached = self._table.held(self._key, (each.number for each in infos))
        return [each for each in infos if each.number not in cached]

    def embed(self, infos: Sequence[ClusterInfo]) -> None:
        """Run the backbone on these clusters' crops, and cache the result."""
        stored = {each.number: self._gallery.get_by_number(each.number) for each in infos}
        clusters = {number: cluster for number, cluster in stored.items() if cluster}
        features = self._model.backbone([crop.jpeg for cluster in clusters.values() for crop in cluster.crops])
        parts = np.split(features, np.cumsum([len(cluster.crops) for cluster in clusters.values()]))
        rows = [
            FeatureRow(number, cluster.camera, part.mean(0).astype("<f4").tobytes(), _half_difference(part))
            for (number, cluster), part in zip(clusters.items(), parts)
        ]
        self._table.put(self._key, rows)

    def vectors(self, infos: Sequence[ClusterInfo]) -> tuple[list[ClusterInfo], np.ndarray]:
        """Those of `infos` that are cached, and a unit row for each."""
        means = self._table.means(self._key, (each.number for each in infos))
        found = [each for each in infos if each.number in means]
        features = self._rows([means[each.number] for each in found], "<f4")
        return found, self._model.head(features, [each.camera for each in found])

    def halves(self, infos: Sequence[ClusterInfo]) -> tuple[list[ClusterInfo], np.ndarray]:
        """Those that are cached and have two crops or more, and n x 2 unit vectors: of their early and late crops."""
        cached = self._table.halves(self._key, (each.number for each in infos))
        found = [each for each in infos if each.number in cached]
        means = self._rows([cached[each.number][0] for each in found], "<f4")
        differences = self._rows([cached[each.number][1] for each in found], "<f2")
        cameras = [each.camera for each in found]
        return found, np.stack([self._model.head(means + sign * differences, cameras) for sign in (1, -1)], 1)

    def drop_other_versions(self, *kept_backbones: str) -> None:
        """Forget the features of this space's other backbones. Other spaces keep theirs."""
        space, keys = self._model.space, self._table.keys()
        for key in keys:
            backbone = key.rpartition(":")[2]
            if key == key_in_space(backbone, space) and key != self._key and backbone not in kept_backbones:
                self._table.drop(key)

    def _rows(self, blobs: list[bytes], kind: str) -> np.ndarray:
        return np.frombuffer(b"".join(blobs), kind).reshape(len(blobs), self._model.backbone.features)


def _half_difference(features: np.ndarray) -> bytes | None:
    """Half the difference between the means of the early and the late crops. None for a single crop."""
    middle = len(features) // 2
    if not middle:
        return None
    difference = (features[:middle].mean(0) - features[middle:].mean(0)) / 2
    return difference.clip(-FLOAT16_MAX, FLOAT16_MAX).astype("<f2").tobytes()
