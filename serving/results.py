"""What a node answers with."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.gallery import Sighting
from ..core.times import iso


@dataclass(frozen=True)
class Shown:
    """A cluster."""

    cluster: str
    camera: str
    start: str
    end: str
    crops: int
    identity: str | None  # None until `refine` has seen it

    @classmethod
    def of(cls, each: Sighting, identity: str | None) -> "Shown":
        return cls(each.id, each.camera, iso(each.start), iso(each.end), each.crops, identity)


@dataclass(frozen=True)
class Match(Shown):
    score: float  # cosine
    false_match_rate: float | None  # the chance that a search for someone absent scores this high
    likely: bool
    model: str


@dataclass(frozen=True)
class Person:
    """The matches of one identity, or one match that has none."""

    identity: str | None
    likely: bool
    clusters: list[str]


def by_person(matches: Sequence[Match]) -> list[Person]:
    groups: dict[str, list[Match]] = defaultdict(list)
    for match in matches:
        groups[match.identity or match.cluster].append(match)
    return [Person(group[0].identity, group[0].likely, [each.cluster for each in group]) for group in groups.values()]
