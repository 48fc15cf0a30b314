"""The gallery's cache of backbone features. It goes with its cluster, on expiry and on erasure.

A cluster's vector is the head's output for the mean of its crops' features, so a new head on the same
backbone costs one matrix product.
"""

from collections.abc import Sequence

import numpy as np

from ..models.embedder import Embedder
from ..storage.database import as_json
from .clusters import Gallery, Sighting

LARGEST_HALF = float(np.finfo(np.float16).max)


class Features:
    def __init__(self, gallery: Gallery, model: Embedder) -> None:
        self._gallery, self._database, self._model = gallery, gallery.database, model
        self._backbone = model.backbone.sha256

    def missing(self, sightings: Sequence[Sighting]) -> list[Sighting]:
        cached = {number for (number,) in self._cached("", sightings)}
        return [each for each in sightings if each.number not in cached]

    def embed(self, sightings: Sequence[Sighting]) -> None:
        """Store each cluster's mean, and its swing: how far its first and second halves lie either side of that."""
        clusters = {each.number: cluster for each in sightings if (cluster := self._gallery.by_number(each.number))}
        features = self._model.backbone([crop.jpeg for cluster in clusters.values() for crop in cluster.crops])
        parts = np.split(features, np.cumsum([len(cluster.crops) for cluster in clusters.values()]))
        with self._database.transaction():
            for (number, cluster), part in zip(clusters.items(), parts):
                half = len(part) // 2
                swing = (part[:half].mean(0) - part[half:].mean(0)) / 2 if half else None
                self._database.rows(
                    "INSERT OR IGNORE INTO features SELECT number, ?, ?, ?, ? FROM sightings WHERE number = ?",
                    [
                        self._backbone,
                        cluster.camera,
                        part.mean(0).astype("<f4").tobytes(),
                        None if swing is None else swing.clip(-LARGEST_HALF, LARGEST_HALF).astype("<f2").tobytes(),
                        number,
                    ],
                )

    def vectors(self, sightings: Sequence[Sighting]) -> tuple[list[Sighting], np.ndarray]:
        """Those of `sightings` that are cached, and a unit row for each."""
        means = dict(self._cached(", mean", sightings))
        found = [each for each in sightings if each.number in means]
        features = self._rows([means[each.number] for each in found], "<f4")
        return found, self._model.head(features, [each.camera for each in found])

    def halves(self, sightings: Sequence[Sighting]) -> tuple[list[Sighting], np.ndarray]:
        """Those that are cached and have two crops or more, and n x 2 unit vectors: of their early and late crops."""
        cached = {number: (mean, swing) for number, mean, swing in self._cached(", mean, swing", sightings) if swing}
        found, head = [each for each in sightings if each.number in cached], self._model.head
        means, swings = (
            self._rows([cached[each.number][part] for each in found], kind) for part, kind in enumerate(("<f4", "<f2"))
        )
        cameras = [each.camera for each in found]
        return found, np.stack([head(means + sign * swings, cameras) for sign in (1, -1)], 1)

    def drop_others(self, *also_kept: str) -> None:
        """Forget the features of every other backbone."""
        for (backbone,) in self._database.rows("SELECT DISTINCT backbone FROM features"):
            # In small parts, as searches wait for each.
            while backbone not in (self._backbone, *also_kept) and self._database.rows(
                "DELETE FROM features WHERE rowid IN (SELECT rowid FROM features WHERE backbone = ? LIMIT 1000)"
                " RETURNING 1",
                [backbone],
            ):
                pass

    def _cached(self, columns: str, sightings: Sequence[Sighting]) -> list[tuple]:
        return self._database.rows(
            f"SELECT number{columns} FROM json_each(?) CROSS JOIN features ON number = value AND backbone = ?",
            [as_json(each.number for each in sightings), self._backbone],
        )

    def _rows(self, blobs: list[bytes], kind: str) -> np.ndarray:
        return np.frombuffer(b"".join(blobs), kind).reshape(len(blobs), self._model.backbone.features)
