"""The requests and answers of the routes under /v1/cases."""

from dataclasses import dataclass

from pydantic import Field

from ..cases.casework import MAX_DECISIONS, MAX_WATCH_HOURS
from ..search.results import ClusterView
from .schemas import ModelResponse, Name, Strict


class CaseBody(Strict):
    text: str | None = Field(None, description="What the person wears or carries")
    cluster: Name | None = None


class CaseListing(Strict):
    limit: int = Field(50, ge=1, le=500)
    offset: int = Field(0, ge=0)


class ReasonBody(Strict):
    pass


class DecisionBody(Strict):
    clusters: list[Name] = Field(min_length=1, max_length=MAX_DECISIONS)
    same: bool | None


class WatchBody(Strict):
    hours: float = Field(gt=0, le=MAX_WATCH_HOURS)


@dataclass(frozen=True)
class WatchView:
    who: str
    reason: str
    since: str
    until: str


@dataclass(frozen=True)
class CaseSummary:
    id: str
    who: str
    reason: str
    text: str
    created: str
    updated: str
    confirmed: int
    rejected: int
    new: int  # sightings that its watch has found, and that have no decision yet
    cover: str | None  # the first cluster that was confirmed, or else the one that it began with
    watch: WatchView | None


@dataclass(frozen=True)
class DecidedSighting(ClusterView):
    same: bool
    who: str
    time: str
    reason: str


@dataclass(frozen=True)
class CaseResponse(ModelResponse):
    case: CaseSummary
    decisions: list[DecidedSighting]  # in the order in which they were seen
    new: list[ClusterView]


@dataclass(frozen=True)
class Cases(ModelResponse):
    cases: list[CaseSummary]
    more: bool
