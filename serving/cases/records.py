"""The records of the cases topic. docs/formats.md has their keys."""

from dataclasses import dataclass, field

from ..search.results import SearchVerdict


@dataclass(frozen=True)
class CaseHeader:
    who: str
    created: float
    updated: float
    reason: str = ""
    text: str = ""  # the description that it began with
    cluster: str | None = None  # or the sighting


@dataclass(frozen=True)
class Lead:
    cluster: str
    score: float
    false_match_rate: float | None
    likely: bool


@dataclass(frozen=True)
class Leads:
    """What a search by picture found. It stands in for the picture, which is never stored."""

    model: str
    verdict: SearchVerdict
    leads: tuple[Lead, ...]


@dataclass(frozen=True)
class Decision:
    """Someone's yes or no to a sighting."""

    same: bool
    who: str
    time: float
    reason: str


@dataclass(frozen=True)
class Watch:
    who: str
    reason: str
    since: float
    until: float


@dataclass(frozen=True)
class Alert:
    """A new likely sighting in a case that is being watched."""

    cluster: str
    time: float
    score: float
    false_match_rate: float | None
    who: str  # whose watch it was
    reason: str


@dataclass(frozen=True)
class Claim:
    """A node's bid to make one attempt at an alert's webhook. The first in the log wins."""

    alert: str
    attempt: int
    node: str
    time: float


@dataclass(frozen=True)
class Case:
    """All of one case's records. It is replaced, never changed, so any thread may read it."""

    id: str
    header: CaseHeader | None = None
    leads: Leads | None = None
    watch: Watch | None = None
    decisions: dict[str, Decision] = field(default_factory=dict)  # by cluster, oldest first
    alerts: dict[str, Alert] = field(default_factory=dict)  # by their id
    claims: dict[str, Claim] = field(default_factory=dict)  # in the log's order
    deliveries: dict[str, float] = field(default_factory=dict)  # when each alert's webhook was answered

    def answered(self, same: bool) -> list[str]:
        return [cluster for cluster, each in self.decisions.items() if each.same == same]

    def is_watched_at(self, time: float) -> bool:
        return self.watch is not None and time < self.watch.until
