"""Batches that keep the separation rules."""

import numpy as np

from ...core.groups import members
from ...core.settings import Settings
from .training_set import Material

CANDIDATES_PER_PLACE = 3


class Batches:
    """Crops of different people come from clusters that may be rivals (T_l), and crops of one track are T_o apart.

    Where few clusters qualify, a batch is smaller.
    """

    def __init__(self, material: Material, people: np.ndarray, settings: Settings, rng: np.random.Generator) -> None:
        self._material, self._settings, self._rng = material, settings, rng
        self._track_of = material.separation.track[material.cluster_of]
        self._people = [crops for crops in members(people) if len(crops) > 1]  # one crop has nothing to be matched with
        # People seen more are drawn more, up to a point: someone in view all day must not fill every batch.
        weights = np.array([min(len(crops), 32) for crops in self._people], float)
        self._chances = weights / max(weights.sum(), 1)

    def draw(self, times_larger: int = 1) -> np.ndarray:
        """Indexes of crops: unlabelled ones, then labelled ones."""
        material, settings = self._material, self._settings
        labelled = min(len(material.labels), settings.labelled_per_batch * times_larger)
        return np.concatenate(
            [
                self._unlabelled(settings.clusters_per_batch * times_larger),
                material.unlabelled + self._rng.choice(len(material.labels), labelled, replace=False),
            ]
        )

    def _unlabelled(self, wanted: int) -> np.ndarray:
        count = min(len(self._people), CANDIDATES_PER_PLACE * wanted)
        if not count:
            return np.zeros(0, np.int64)
        candidates = self._rng.choice(len(self._people), count, replace=False, p=self._chances)
        offers = [self._rng.permutation(self._people[each])[: 2 * self._settings.crops_per_draw] for each in candidates]
        offered = np.concatenate(offers)
        clusters = self._material.cluster_of[offered]
        allowed, batch = np.ones(len(offered), bool), []
        for places in np.split(np.arange(len(offered)), np.cumsum([len(offer) for offer in offers])[:-1]):
            if len(batch) < wanted and (crops := self._far_apart(offered[places[allowed[places]]].tolist())):
                batch.append(crops)
                allowed &= self._material.separation.may_be_rivals(self._material.cluster_of[crops], clusters).all(0)
        return np.concatenate(batch)

    def _far_apart(self, crops: list[int]) -> list[int]:
        time, track, gap = self._material.time_of, self._track_of, self._settings.crop_gap_seconds - 1e-6
        chosen: list[int] = []
        for crop in crops:
            if all(track[crop] != track[other] or abs(time[crop] - time[other]) >= gap for other in chosen):
                chosen.append(crop)
        return chosen[: self._settings.crops_per_draw]
