"""How many sightings and people each hour had. People are counted by identities, which are guesses."""

from dataclasses import dataclass

import numpy as np

from ...core.gallery.cluster_info import Filter
from ...core.gallery.index import VectorIndex
from ...core.timestamps import iso
from .identity_map import NONE, IdentityMap

HOUR = 3600


@dataclass(frozen=True)
class HourCount:
    start: str
    sightings: int
    people: int


def count_hours(index: VectorIndex, identities: IdentityMap, since: float, hours: int) -> list[HourCount]:
    """A cluster counts in the hour in which it ends."""
    numbers, ends = index.ends_within(Filter(since=since, until=since + hours * HOUR))
    places, codes, counts = (ends - since) // HOUR, identities.codes(numbers), []
    for hour in range(hours):
        own = codes[places == hour]
        known = own[own != NONE]
        # Clusters that have no identity yet are taken to hold people at the rate of those that do.
        people = len(np.unique(known)) + identities.people_among(len(own) - len(known))
        counts.append(HourCount(iso(since + hour * HOUR), len(own), max(people, min(len(own), 1))))
    return counts
