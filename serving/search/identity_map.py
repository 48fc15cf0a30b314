"""The last refinement's identities by gallery number, for a search to look up without the database."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from ...core.gallery.clusters import Gallery
from ...core.gallery.identities import Identities
from ...core.groups import numbered

NONE = -1


class IdentityMap:
    def __init__(self, pairs: Iterable[tuple[int, object]] = ()) -> None:
        """From each cluster's number and identity."""
        pairs = sorted(pairs, key=lambda pair: pair[0])
        self._numbers = np.array([number for number, _ in pairs], np.int64)
        self._codes = numbered([identity for _, identity in pairs])
        self._by_identity = self._numbers[np.argsort(self._codes, kind="stable")]
        self._starts = np.concatenate([[0], np.cumsum(np.bincount(self._codes))])

    @classmethod
    def read(cls, gallery: Gallery, identities: Identities) -> Self:
        named = identities.all()
        numbers = gallery.numbers_by_id() if named else {}
        return cls((numbers[name], identity) for name, identity in named if name in numbers)

    def people_among(self, clusters: int) -> int:
        """About how many people a gallery of this size holds."""
        return round(clusters * (len(self._starts) - 1) / len(self._numbers)) if len(self._numbers) else clusters

    def codes(self, numbers: np.ndarray) -> np.ndarray:
        """A number for each cluster's identity, or NONE."""
        if not len(self._numbers):
            return np.full(len(numbers), NONE)
        places = np.searchsorted(self._numbers, numbers).clip(max=len(self._numbers) - 1)
        return np.where(self._numbers[places] == numbers, self._codes[places], NONE)

    def members(self, code: int, most: int) -> np.ndarray:
        """An identity's clusters, or an even sample of them."""
        numbers = self._by_identity[self._starts[code] : self._starts[code + 1]]
        return numbers[:: 1 + (len(numbers) - 1) // most]
