"""The records that stages exchange, and their encoding. docs/formats.md describes both."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Literal, TypeVar

import msgspec

from .errors import PasserbyError, UnreadableRecord

FORMAT = 1
MAX_CAMERA_CHARACTERS = 200
PATH_ROW_BYTES, BOX_ROW_BYTES = 16, 20
CLIP_MARGIN_SECONDS = 2.0  # before and after a cluster
LAST_SECOND = 253_402_214_400  # the end of year 9999, past which no date can be shown

Record = TypeVar("Record")
Role = Literal["viewer", "operator", "admin"]  # each may do all that those before it may


def digest(*parts: object) -> str:
    """A short, stable id that follows from its parts."""
    return hashlib.sha256(msgspec.msgpack.encode(parts)).hexdigest()[:24]


def evenly_spaced(items: Sequence[Record], most: int) -> list[Record]:
    """At most `most` items, evenly spaced, from the first to the last."""
    count = min(len(items), most)
    return [items[round(place * (len(items) - 1) / max(count - 1, 1))] for place in range(count)]


@dataclass(frozen=True)
class Crop:
    time: float  # UTC seconds
    jpeg: bytes = field(repr=False)
    box: tuple[float, float, float, float] | None = None  # left, top, right, bottom, in the frame's pixels


@dataclass(frozen=True)
class View:
    """How a camera's picture is made upright. Boxes are in the pixels of the result."""

    rotate: Literal[0, 90, 180, 270] = 0  # clockwise, after any rotation in the file's metadata
    fisheye: bool = False


@dataclass(frozen=True)
class RecordedFile:
    name: str  # relative to the recording's source; empty if that is the file itself
    start: float  # the time that ingest gave its first frame
    fingerprint: str  # a digest of its first packet, which tells it from a later file of the same name
    origin: float | None  # its first frame's timestamp; None if its timestamps are no good for seeking


@dataclass(frozen=True)
class Recording:
    """Where a cluster's video is. A node does not trust this: see serving/footage/locating.py."""

    source: str  # the absolute path of the file or folder that ingest was given
    files: tuple[RecordedFile, ...]
    frame_rate: float | None = None  # as ingest was told it
    video_stream: int | None = None

    def place_of(self, time: float) -> tuple[str, float]:
        """The path of the file that holds a moment, and the seconds into it."""
        file = next((each for each in reversed(self.files) if each.start <= time + 1e-3), self.files[0])
        return str(PurePosixPath(self.source, file.name)), max(0.0, round(time - file.start, 3))


@dataclass(frozen=True)
class Cluster:
    """One track, or one piece of a long track, on one camera."""

    id: str
    camera: str
    track: str  # shared by the pieces of one track
    start: float
    end: float
    crops: tuple[Crop, ...]
    beside: tuple[str, ...] | None = None  # tracks seen in the same frame, apart; None where that is not known
    imported_as: str = ""  # what another tracker called the track
    path: bytes = field(default=b"", repr=False)  # float32 rows: seconds after `start`, the feet's x and y, height
    frame_size: tuple[int, int] | None = None  # width, height
    may_be_thing: bool = False  # a possible static object: it has never moved, or has no texture
    boxes: bytes = field(default=b"", repr=False)  # float32 rows: seconds after `start`, left, top, right, bottom
    scene: Crop | None = None  # the whole frame, small, with the person marked and everyone else blurred
    view: View = View()
    recording: Recording | None = None

    def __post_init__(self) -> None:
        if not (self.id and self.crops and 0 < len(self.camera) <= MAX_CAMERA_CHARACTERS):
            raise ValueError(f"a cluster needs an id, a crop and a camera of 1 to {MAX_CAMERA_CHARACTERS} characters")
        if not (0 <= self.start <= self.end < LAST_SECOND and all(math.isfinite(crop.time) for crop in self.crops)):
            raise ValueError("a cluster's times must be UTC seconds since 1970, with start <= end")
        if len(self.path) % PATH_ROW_BYTES or (self.path and min(self.frame_size or (0,)) <= 0):
            raise ValueError("a cluster's path needs rows of four float32 numbers, and a frame_size")
        if len(self.boxes) % BOX_ROW_BYTES:
            raise ValueError("a cluster's boxes need rows of five float32 numbers")
        files = self.recording.files if self.recording else None
        if files is not None and not (files and all(abs(each.start) < LAST_SECOND for each in files)):
            raise ValueError("a cluster's recording needs files, each with its start in UTC seconds")


@dataclass(frozen=True)
class FinishedSpan:
    """Files that follow one another. Their times are as their paths give them, read as if they were UTC."""

    first: float
    last: float  # when the last file begins
    utc_offset_seconds: float  # by which the first was read
    files: tuple[int, ...]  # for each, a CRC-32 of its time and size; none while the stream is being read
    first_sha256: str
    is_named: bool  # its camera's name was given, and not taken from the paths


@dataclass(frozen=True)
class FinishedSource:
    """A file that was ingested to its end, or a span of files whose paths give their times."""

    camera: str
    clusters: int
    span: FinishedSpan | None = None
    renewed: float = 0  # when the files were last found to be there still


@dataclass(frozen=True)
class ModelFile:
    name: str
    sha256: str


@dataclass(frozen=True)
class ModelVersion:
    name: str
    created: float
    backbone: ModelFile
    head: ModelFile
    lineage: int  # how many resets came before its training began
    clusters: int  # in the pool that it learnt from
    scores: dict[str, float]
    base_scores: dict[str, float] = field(default_factory=dict)  # the starting model's, on the same validation set
    champion: str = ""  # the last version with a significant gain, if that is not this one
    folds: ModelFile | None = None

    @property
    def files(self) -> list[ModelFile]:
        return [file for file in (self.backbone, self.head, self.folds) if file]


@dataclass(frozen=True)
class ModelChoice:
    """What the operator asked for with `passerby models`."""

    pinned: str | None = None
    resets: int = 0


@dataclass(frozen=True)
class Token:
    name: str
    sha256: str
    created: float
    role: Role


@dataclass(frozen=True)
class AuditEntry:
    """One line of the audit log."""

    who: str
    time: float
    model: str
    clusters: tuple[str, ...]  # what it showed or erased; a query picture is not kept
    action: str = "search"
    reason: str = ""
    detail: str = ""


@dataclass(frozen=True)
class GateVerdict:
    """What the gate said of a candidate model."""

    time: float
    passed: bool
    reason: str
    scores: dict[str, float]
    base_scores: dict[str, float] = field(default_factory=dict)  # the starting model's, on the same validation set


@dataclass(frozen=True)
class Answer:
    """An operator's answer on whether two clusters show one person: a must-link or a cannot-link."""

    first: str
    second: str
    same: bool
    who: str = ""
    reason: str = ""

    @property
    def key(self) -> str:
        return digest(*sorted((self.first, self.second)))


@dataclass(frozen=True)
class Membership:
    """A cluster's identity. Until refinement number `run` is published whole, `before` holds."""

    identity: str
    before: str | None
    run: int


@dataclass(frozen=True)
class Refinement:
    """A finished run of `refine`."""

    run: int
    time: float
    seconds: float
    inputs: str  # a digest of all that decides the outcome
    model: str
    clusters: int
    identities: int
    embedded: int
    embedding_seconds: float
    features: Literal["pcgrbm", "plain"]
    held_back_scores: dict[str, float]
    contradictions: tuple[str, ...]


@dataclass(frozen=True)
class Overlap:
    """Two cameras that see the same floor."""

    first: str
    second: str
    homography: tuple[float, ...]  # 3 x 3 by rows, from feet in the first's pixels to the second's
    clock_offset_seconds: float  # how far the second's clock is ahead
    since: float  # the span of time in which it was seen to hold
    until: float
    tracks: int  # pairs that agree with it


@dataclass(frozen=True)
class Route:
    """The way from one camera to another."""

    origin: str
    destination: str
    trips: int = 0
    seconds: tuple[float, float, float] | None = None  # the trips' 10th, 50th and 90th percentiles
    least_seconds: float | None = None  # from the setting `walks`


@dataclass(frozen=True)
class CameraGraph:
    overlaps: tuple[Overlap, ...] = ()
    routes: tuple[Route, ...] = ()


@dataclass(frozen=True)
class Erasure:
    """One cluster; or all that overlap a span of time, on one camera or on all."""

    cluster: str | None = None
    camera: str | None = None
    start: float = 0
    end: float = 0
    path: bytes = field(default=b"", repr=False)  # a few points of one cluster's, to know it by under another id


@dataclass(frozen=True)
class CameraHealth:
    time: float
    last_frame: float | None
    problem: str  # empty while frames come


@dataclass(frozen=True)
class CameraSnapshot:
    """A camera's view, small, with everyone blurred."""

    time: float  # of the frame
    published: float
    jpeg: bytes = field(repr=False)
    ignore: tuple[tuple[float, float, float, float], ...] = ()


@dataclass(frozen=True)
class CameraChange:
    """What `passerby cameras` did to a name."""

    renamed_to: str | None = None
    retired: bool = False


@dataclass(frozen=True)
class DeadLetter:
    reason: str
    value: bytes = field(repr=False)


@dataclass(frozen=True)
class _Envelope:
    format: int
    record: msgspec.Raw


def encode(record: object) -> bytes:
    return msgspec.msgpack.encode({"format": FORMAT, "record": record})


def decode(data: bytes, kind: type[Record]) -> Record:
    try:
        envelope = msgspec.msgpack.decode(data, type=_Envelope)
        if envelope.format > FORMAT:
            # Not an UnreadableRecord: skipping it would lose good data.
            raise PasserbyError(
                f"A record has format {envelope.format}; this release reads {FORMAT}. Upgrade passerby."
            )
        return msgspec.msgpack.decode(envelope.record, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UnreadableRecord(f"A message is not a {kind.__name__} record: {error}. See docs/formats.md.") from None
