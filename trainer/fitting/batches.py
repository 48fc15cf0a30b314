"""Sampling TCP's batches.

The rule that keeps a batch's clusters apart is `Separation.may_be_negatives`, in core/linking/separation.py.
"""

import numpy as np

from ...core.groups import group_indices
from ...core.settings import Settings
from .training_set import TrainingSet

# Heuristic values.
CANDIDATES_PER_PLACE = 3  # people drawn for each place in a batch, as the rule turns some away
MAX_WEIGHT_CROPS = 32  # people are drawn in proportion to their crops, up to this many


class BatchSampler:
    """Different people's crops come from clusters that keep the separation rule (T_l). One track's are T_o apart.

    Where few clusters qualify, a batch is smaller.
    """

    def __init__(
        self, training_set: TrainingSet, people: np.ndarray, settings: Settings, rng: np.random.Generator
    ) -> None:
        self._training_set, self._settings, self._rng = training_set, settings, rng
        self._track_of = training_set.separation.track[training_set.cluster_of]
        self._people = [
            crops for crops in group_indices(people) if len(crops) > 1
        ]  # one crop has nothing to be matched with
        # Someone in view all day must not fill every batch.
        weights = np.array([min(len(crops), MAX_WEIGHT_CROPS) for crops in self._people], float)
        self._chances = weights / max(weights.sum(), 1)

    def draw(self, times_larger: int = 1) -> np.ndarray:
        """Indexes of crops: unlabelled ones, then labelled ones."""
        training_set, settings = self._training_set, self._settings
        labelled = min(len(training_set.labels), settings.labelled_per_batch * times_larger)
        return np.concatenate(
            [
                self._unlabelled(settings.clusters_per_batch * times_larger),
                training_set.unlabelled_count + self._rng.choice(len(training_set.labels), labelled, replace=False),
            ]
        )

    def _unlabelled(self, wanted: int) -> np.ndarray:
        count = min(len(self._people), CANDIDATES_PER_PLACE * wanted)
        if not count:
            return np.zeros(0, np.int64)
        candidates = self._rng.choice(len(self._people), count, replace=False, p=self._chances)
        offers = [self._rng.permutation(self._people[each])[: 2 * self._settings.crops_per_draw] for each in candidates]
        offered = np.concatenate(offers)
        clusters = self._training_set.cluster_of[offered]
        allowed, batch = np.ones(len(offered), bool), []
        for places in np.split(np.arange(len(offered)), np.cumsum([len(offer) for offer in offers])[:-1]):
            if len(batch) == wanted:
                break
            still_allowed = offered[places[allowed[places]]]
            if crops := self._far_apart(still_allowed.tolist()):
                batch.append(crops)
                allowed &= self._training_set.separation.may_be_negatives(
                    self._training_set.cluster_of[crops], clusters
                ).all(0)
        return np.concatenate(batch)

    def _far_apart(self, crops: list[int]) -> list[int]:
        time, track, gap = self._training_set.time_of, self._track_of, self._settings.crop_gap_seconds - 1e-6
        chosen: list[int] = []
        for crop in crops:
            if all(track[crop] != track[other] or abs(time[crop] - time[other]) >= gap for other in chosen):
                chosen.append(crop)
        return chosen[: self._settings.crops_per_draw]
