"""What a node answers with."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ...core.gallery.cluster_info import ClusterInfo
from ...core.gallery.identities import Identities
from ...core.timestamps import iso

SearchVerdict = Literal["likely", "possible", "none"]
SearchedBy = Literal["picture", "sightings", "text", "leads"]  # the last is what a case's picture found before


@dataclass(frozen=True)
class ClusterView:
    """A cluster as the API and the command show it."""

    cluster: str
    camera: str
    start: str
    end: str
    crops: int
    identity: str | None  # None until `refine` has seen it
    scene: bool  # whether it has one
    file: str | None  # the recording that it begins in, as ingest saw it
    offset_seconds: float | None

    @classmethod
    def of(cls, each: ClusterInfo, identity: str | None) -> "ClusterView":
        return cls(
            each.id,
            each.camera,
            iso(each.start),
            iso(each.end),
            each.crops,
            identity,
            each.has_scene,
            each.file,
            each.offset_seconds,
        )


def views_of(infos: Sequence[ClusterInfo], identities: Identities) -> list[ClusterView]:
    found = identities.of(each.id for each in infos)
    return [ClusterView.of(each, found.get(each.id)) for each in infos]


@dataclass(frozen=True)
class Match(ClusterView):
    score: float  # a blend of the cluster's cosine and its identity's
    false_match_rate: float | None  # the chance that a search for someone absent scores this high
    likely: bool
    confirmed: bool | None  # by someone's answer; False if it was rejected
    model: str


@dataclass(frozen=True)
class Coverage:
    """Of the clusters that the filter keeps, how many had been described, and so were compared with a text."""

    described: int
    clusters: int


class Result(NamedTuple):
    model: str
    matches: list[Match]
    verdict: SearchVerdict
    coverage: Coverage | None = None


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
