"""The API's requests and answers."""

from dataclasses import dataclass
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from fastapi import UploadFile
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from ...core.gallery.cluster_info import EVERYTHING, Filter
from ...core.linking.answers import GivenAnswer
from ...core.privacy.audit import MAX_REASON_CHARACTERS
from ...core.records import CameraGraph, GateVerdict, Refinement, Role
from ...core.site.cameras import State
from ..search.activity import HourCount
from ..search.node import MAX_MATCHES, MAX_OFFSET
from ..search.person_cropper import DetectedPerson
from ..search.results import ClusterView, Coverage, Match, Person, SearchedBy, SearchVerdict

MAX_PICTURES = 16
MAX_FEEDBACK = 400
MAX_ERASED = 10_000
CHOOSE = "choose"

Name = Annotated[str, Field(min_length=1, max_length=200)]
Reason = Annotated[str, Field(max_length=MAX_REASON_CHARACTERS, description="Kept in the audit log")]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt field must not widen a search or an erasure
    reason: Reason = ""


class Filtering(Strict):
    cameras: list[Name] = Field([], max_length=1000, description="Only clusters from these")
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None

    @property
    def cluster_filter(self) -> Filter:
        since = self.since.timestamp() if self.since else EVERYTHING.since
        return Filter(tuple(self.cameras), since, self.until.timestamp() if self.until else EVERYTHING.until)


class Listing(Filtering):
    limit: int = Field(10, ge=1, le=MAX_MATCHES)
    offset: int = Field(0, ge=0, le=MAX_OFFSET)


class RecentListing(Listing):
    after: str | None = Field(
        None, pattern=r"^[0-9]{1,12}(\.[0-9]+)?(e-[0-9]{1,3})?/", max_length=300, description="An answer's `next`"
    )


class TimelineListing(Filtering):
    limit: int | None = Field(None, ge=1)
    offset: int = Field(0, ge=0)


class SearchForm(Listing):
    """Give pictures of one person, or a cluster, an identity, a description or a case."""

    image: list[UploadFile] = Field([], max_length=MAX_PICTURES)
    box: list[str] = Field(
        [], max_length=MAX_PICTURES, description="For each image: left,top,right,bottom, whole or auto"
    )
    camera: str = Field("", max_length=200, description="The camera that took the pictures, if it is the site's")
    cluster: Name | None = None
    identity: Name | None = None
    text: str | None = Field(None, description="What the person wears or carries")
    case: Name | None = None
    confirmed: list[Name] = Field([], max_length=MAX_FEEDBACK, description="Clusters that are this person")
    rejected: list[Name] = Field([], max_length=MAX_FEEDBACK, description="Clusters that are someone else")


class FrameForm(Strict):
    image: UploadFile


class CropForm(FrameForm):
    box: str = Field("", max_length=200, description=f"left,top,right,bottom, whole or auto; or {CHOOSE} to be asked")


class SnapshotQuery(Strict):
    camera: Name


class Pair(Strict):
    first: Name
    second: Name


class AnswerBody(Pair):
    same: bool


class AnswerListing(Strict):
    cluster: Name | None = None
    limit: int = Field(100, ge=1, le=MAX_MATCHES)
    offset: int = Field(0, ge=0)


class ExportBody(Strict):
    clusters: list[Name] = Field([], max_length=MAX_MATCHES)
    case: Name | None = None
    format: Literal["csv", "sheet", "evidence"] = "csv"
    confirmed: list[Name] = Field([], max_length=MAX_MATCHES, description="Those that the exporter vouches for")
    timezone: ZoneInfo | None = Field(None, description="Of the report's times; by default the site's")


class ErasureBody(Strict):
    """Clusters or an identity; or else a camera, a time range or both."""

    clusters: list[Name] = Field([], max_length=MAX_ERASED)
    identity: Name | None = None
    camera: Name | None = None
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None


@dataclass(frozen=True)
class ModelResponse:
    model: str


@dataclass(frozen=True)
class SearchResponse(ModelResponse):
    verdict: SearchVerdict
    matches: list[Match]
    people: list[Person]
    false_match_rate: float  # up to which a match is likely
    by: SearchedBy
    coverage: Coverage | None  # of a search by text


@dataclass(frozen=True)
class Clusters(ModelResponse):
    clusters: list[ClusterView]


@dataclass(frozen=True)
class RecentClusters(Clusters):
    next: str | None  # give it as `after` for the older ones


@dataclass(frozen=True)
class Timeline(Clusters):
    kept: int  # by the filter
    total: int


@dataclass(frozen=True)
class Cropped(ModelResponse):
    is_person: bool
    picture: str  # a data: URL, of the person or else of the whole picture
    size: tuple[int, int]  # the upload's width and height
    people: list[DetectedPerson]


@dataclass(frozen=True)
class Contradictions(ModelResponse):
    contradictions: list[list[GivenAnswer]]
    clusters: list[ClusterView]


@dataclass(frozen=True)
class Activity(ModelResponse):
    hours: list[HourCount]


@dataclass(frozen=True)
class Snapshot(ModelResponse):
    picture: str  # a data: URL
    time: str
    ignore: tuple[tuple[float, float, float, float], ...]


@dataclass(frozen=True)
class Answers(ModelResponse):
    answers: list[GivenAnswer]


@dataclass(frozen=True)
class People(ModelResponse):
    people: list[DetectedPerson]


@dataclass(frozen=True)
class ClipLink:
    url: str  # relative to the node's address; it works for a quarter of an hour, while its token does
    start: str  # the time of the clip's first frame
    whole: bool  # False if some of the recording has gone


@dataclass(frozen=True)
class Footage(ModelResponse):
    frame_size: tuple[int, int] | None
    boxes: list[list[float]]  # seconds after the cluster's start, left, top, right, bottom
    clip: ClipLink | None
    problem: str  # why there is no clip


@dataclass(frozen=True)
class Erased(ModelResponse):
    erased: int
    clusters: list[str]
    who: str
    time: str
    reason: str


@dataclass(frozen=True)
class NodeStatus(ModelResponse):
    indexed: int
    caught_up: bool
    faiss: str
    role: Role
    who: str
    described: int | None  # clusters that a search by text covers; None where `describe` is off
    calibrated: bool  # whether a match can be called likely
    new_sightings: dict[str, int]  # for each of this user's cases that has some
    case_updated: str | None  # of the case that was asked about


@dataclass(frozen=True)
class CameraState:
    camera: str
    state: State
    problem: str
    last_frame: str | None
    last_sighting: str | None


@dataclass(frozen=True)
class Site(ModelResponse):
    cameras: list[CameraState]
    learning: list[GateVerdict]
    refinement: Refinement | None
    scores: dict[str, float]  # the served model's, at the gate
    base_scores: dict[str, float]  # the starting model's, on the same validation set
    graph: CameraGraph
