"""One model version and the gallery as it sees it. A search uses one space throughout."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from ..core.embedder import Embedder
from ..core.times import iso
from .gallery import Gallery
from .index import Index

CACHED_PER_STEP = 4096
EMBEDDED_PER_STEP = 256


@dataclass(frozen=True)
class Match:
    cluster: str
    camera: str
    start: str
    end: str
    score: float  # cosine
    crops: int
    model: str


class Space:
    """A cluster's vector is the head's output for the mean of its crops' features.

    Those means are stored, so a new head on the same backbone costs one matrix product.
    """

    def __init__(self, model: Embedder, gallery: Gallery) -> None:
        self.model, self._gallery = model, gallery
        self.index = Index(model.head.projection.shape[1])
        self.up_to = 0

    def advance(self, may_embed: bool = True) -> bool:
        """Index some more of the gallery. Returns whether there was any."""
        backbone = self.model.backbone.sha256
        rows = self._gallery.features_after(self.up_to, backbone, CACHED_PER_STEP)
        missing = [number for number, _, mean in rows if mean is None]
        fresh = self._embed(missing[:EMBEDDED_PER_STEP]) if may_embed and missing else {}
        ready = [
            (number, *fresh.get(number, (camera or "", mean or b"")))
            for number, camera, mean in takewhile(lambda row: row[2] or row[0] in fresh, rows)
        ]
        if ready:
            numbers, cameras, means = zip(*ready)
            features = np.frombuffer(b"".join(means), "<f4").reshape(len(ready), -1)
            self.index.add(numbers, self.model.head(features, cameras))
            self.up_to = numbers[-1]
        return bool(ready)

    def search(self, picture: np.ndarray, camera: str, limit: int) -> list[Match]:
        found = self.index.search(self.model([picture], [camera])[0], limit)
        return [
            Match(
                each.id, each.camera, iso(each.start), iso(each.end), round(score, 4), len(each.crops), self.model.name
            )
            for number, score in found
            if (each := self._gallery.by_number(number))
        ]

    def _embed(self, numbers: list[int]) -> dict[int, tuple[str, bytes]]:
        clusters = {number: cluster for number in numbers if (cluster := self._gallery.by_number(number))}
        features = self.model.backbone([crop.jpeg for cluster in clusters.values() for crop in cluster.crops])
        parts = np.split(features, np.cumsum([len(cluster.crops) for cluster in clusters.values()]))
        fresh = {
            number: (cluster.camera, part.mean(0).astype("<f4").tobytes())
            for (number, cluster), part in zip(clusters.items(), parts)
        }
        self._gallery.store_features(self.model.backbone.sha256, fresh)
        return fresh
