"""What will be read, worked out and checked before any of it is."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from ...core.errors import BadVideo, UnclearRecordings, first_line
from ...core.log import Log
from ...core.records import evenly_spaced
from ...core.timestamps import iso
from ...core.video.source import Source
from ..context import CameraSettings
from ..sources.arguments import natural_order
from .ledger import Ledger
from .listing import FolderListing
from .segments import BY_MODIFICATION, Segment, SegmentFinder, name_by_files

MEASURED_FILES = 100  # of a camera; the lengths of more are estimated from these
MAX_GAP_SECONDS = 2.0  # files that are further apart are two streams
MAX_OVERLAP_SECONDS = 10.0  # recorders repeat a few seconds before an event
LISTED_GAPS = 3
MANY_LONE_FILES = 4


@dataclass(frozen=True)
class CameraSummary:
    """What was understood of one camera's files. `--dry-run --json` prints these."""

    camera: str
    source: str
    files: int
    ingested_before: int
    start: str | None
    end: str | None
    times_from: str
    gaps: list[tuple[str, str]]

    def in_words(self) -> str:
        if self.files == self.ingested_before == 1:
            return f"{self.source} was ingested before; nothing to add (ingest --again redoes it)."
        if self.files == 1:
            return f"{self.source}: camera {self.camera}, starting at {self.start} by {self.times_from}."
        line = f"{self.source}: camera {self.camera}, {self.files:,} files"
        if self.start:
            gaps = [f"{start} to {end}" for start, end in self.gaps[:LISTED_GAPS]]
            more = f" and {len(self.gaps) - len(gaps):,} more" if len(self.gaps) > len(gaps) else ""
            line += f" from {self.start} to {self.end} by {self.times_from}. "
            line += f"Gaps: {', '.join(gaps)}{more}" if gaps else "No gaps"
        return line + (f". Ingested before: {self.ingested_before:,}." if self.ingested_before else ".")


@dataclass
class Plan:
    waiting: dict[str, list[Segment]] = field(default_factory=dict)  # each camera's, in time order
    seconds: dict[str, float] = field(default_factory=dict)  # about how much video that is
    summaries: list[CameraSummary] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unreadable: list[tuple[Segment | None, str]] = field(default_factory=list)


def plan_files(
    sources: Sequence[Source], log: Log | None, cameras: CameraSettings, start: float | None, again: bool
) -> tuple[Plan, Ledger]:
    plan, ledger = Plan(), Ledger.read(log, cameras, again)
    return complete(plan, find_segments(sources, cameras, plan), ledger, cameras, start), ledger


def find_segments(sources: Sequence[Source], cameras: CameraSettings, plan: Plan) -> list[Segment]:
    segments: list[Segment] = []
    files: dict[str, dict[str, Source]] = defaultdict(dict)
    for source in sources:
        if source.pictures:
            segments.append(Segment(source, source.location, source.camera))
        elif source.is_folder:
            listing = FolderListing(source.location)
            finder = SegmentFinder(source.location, source, cameras, source.chosen_cameras)
            segments += (found := in_folder(source, listing, finder, plan))
            plan.notes += finder.renamings(source)
            if not found and not listing.unreadable:
                plan.unreadable.append((None, nothing_found(source, finder)))
        else:
            files[source.given_name][source.location] = source
    for named in files.values():
        finder = SegmentFinder(os.path.commonpath(map(os.path.dirname, named)), next(iter(named.values())), cameras)
        segments += (found := finder.segments(named))
        for path in named.keys() - {each.path for each in found}:  # a pattern filters only folders
            segments.append(Segment(named[path], path, named[path].given_name))
    return list({(each.camera, each.path): each for each in segments}.values())


def in_folder(source: Source, listing: FolderListing, finder: SegmentFinder, plan: Plan) -> list[Segment]:
    paths = listing.new_videos()
    plan.unreadable += [(None, each) for each in listing.problems()]
    found = finder.segments(dict.fromkeys(paths, source))
    if finder.pattern and 0 < len(found) < len(paths):
        plan.notes.append(
            f"{source.label}: {len(paths) - len(found):,} videos are left out by path_pattern or by name."
        )
    return found


def nothing_found(source: Source, finder: SegmentFinder) -> str:
    if finder.cameras_seen:
        seen, wanted = ", ".join(sorted(finder.cameras_seen)[:20]), ", ".join(source.chosen_cameras)
        return f"{source.label} has the cameras {seen}, and none of {wanted}. Use those names."
    if finder.pattern:
        return f"No video in {source.label} matches path_pattern. It must match the end of each path."
    return f"{source.label} holds no video files. Name a folder of videos, or of one video's frames."


def complete(
    plan: Plan, segments: Sequence[Segment], ledger: Ledger, cameras: CameraSettings, start: float | None
) -> Plan:
    """Raises UnclearRecordings where one camera's files overlap."""
    numbered = name_by_files([each for each in segments if not each.camera])
    by_camera: dict[str, list[Segment]] = defaultdict(list)
    for each in segments:
        by_camera[each.camera].append(each)
    for camera, own in by_camera.items():
        if cameras.names.is_retired(camera):
            plan.notes.append(f"The camera {camera} is retired, so its files are left out.")
            continue
        waiting, finished = _sort_out(own, ledger.without_spans(own, by_camera), ledger, cameras, plan)
        if start is not None:
            _begin_at(start, own, cameras)
        waiting.sort(key=lambda each: each.start)
        timed = sorted({*waiting, *(each for each in own if each.written is not None)}, key=lambda each: each.start)
        lengths = _lengths(waiting or timed, cameras)
        for earlier, later in pairwise(waiting):
            if is_overlap(earlier.start + lengths.get(earlier, 0) - later.start, lengths.get(earlier, 0), later) or (
                earlier.start == later.start and earlier.size() and later.size()
            ):
                raise UnclearRecordings(_overlap_message(earlier, later, camera in numbered))
        if waiting:
            plan.waiting[camera], plan.seconds[camera] = waiting, len(waiting) * median(lengths.values() or [0])
        if waiting or finished:
            plan.summaries.append(_summary(own, timed, finished, lengths, cameras))
    lone = [camera for camera, own in by_camera.items() if len(own) == 1 and own[0].written is not None]
    if len(lone) >= MANY_LONE_FILES:
        plan.notes.append(
            f"{len(lone):,} cameras have one file each. If their names differ by something that is no camera, "
            "such as an event's number, set path_pattern."
        )
    return plan


def is_overlap(shared_seconds: float, length: float, later: Segment) -> bool:
    """More than rounded times and a recorder's repeats explain."""
    return shared_seconds > max(later.precision_seconds + 0.5, min(MAX_OVERLAP_SECONDS, length / 2))


def _sort_out(
    own: Sequence[Segment], unfinished: Iterable[Segment], ledger: Ledger, cameras: CameraSettings, plan: Plan
) -> tuple[list[Segment], int]:
    """The files to read, and how many were ingested before."""
    waiting, unreadable = [], 0
    for each in unfinished:
        try:
            if ledger.has_content(each):
                continue
            if each.written is None:
                each.look_up_start(cameras)
            waiting.append(each)
        except (BadVideo, OSError) as error:
            plan.unreadable.append((each, fault_in_words(each, error)))
            unreadable += 1
    return waiting, len(own) - len(waiting) - unreadable


def fault_in_words(segment: Segment, error: BadVideo | OSError) -> str:
    if isinstance(error, BadVideo):
        return str(error)
    return f"Cannot read {segment.label}: {first_line(error)}. Check the file and its disk."


def _begin_at(start: float, own: Sequence[Segment], cameras: CameraSettings) -> None:
    """Times in paths keep their spacing. Other files follow one another, in the order of their names."""
    first = min((each.start for each in own if each.written is not None), default=0)
    reached = start
    for each in sorted(own, key=lambda each: natural_order(each.path)):
        each.known_from = "--start"
        if each.written is None:
            each.start = reached
            with suppress(BadVideo, OSError):
                reached += each.length(cameras)
        else:
            each.start += start - first


def _lengths(segments: Sequence[Segment], cameras: CameraSettings) -> dict[Segment, float]:
    """A file that cannot be opened is reported when its turn comes."""
    lengths = {}
    for each in evenly_spaced(segments, MEASURED_FILES):
        with suppress(BadVideo, OSError):
            lengths[each] = each.length(cameras)
    return lengths


def _overlap_message(earlier: Segment, later: Segment, is_numbered: bool) -> str:
    problem = f"{earlier.label} and {later.label} would both be camera {later.camera} at {iso(later.start)}"
    if BY_MODIFICATION in (earlier.known_from, later.known_from):
        apart = "name each as NAME=FILE" if is_numbered else "give them different names"
        return (
            f"{problem}, as only their modification times tell when they were recorded.\nIf they follow one another, "
            f"add --start TIME. If their paths hold times, set path_pattern. If they are several cameras, {apart}."
        )
    if earlier.is_in_repeated_hour:
        return f"{problem}, an hour that the clocks repeated.\nIngest each pass of that hour apart, with --start TIME."
    return (
        f"{problem}.\nIf they are two cameras, say what tells them apart with --set path_pattern, such as "
        "'{camera}/%Y%m%d_%H%M%S'. If they are two copies, name a folder that has one."
    )


def _summary(
    own: Sequence[Segment],
    timed: Sequence[Segment],
    finished: int,
    lengths: dict[Segment, float],
    cameras: CameraSettings,
) -> CameraSummary:
    camera, label = cameras.names.current(own[0].camera), own[0].label if len(own) == 1 else own[0].source.label
    if not timed:
        return CameraSummary(camera, label, len(own), finished, None, None, "", [])
    longest = max(lengths.values(), default=0)
    ends = [each.start + lengths.get(each, longest) for each in timed]
    gaps = [
        (iso(end), iso(later.start))
        for end, later in zip(ends, timed[1:])
        if later.start - end > MAX_GAP_SECONDS + later.precision_seconds - 1
    ]
    known_from = " or ".join(sorted({each.known_from for each in timed}))
    return CameraSummary(camera, label, len(own), finished, iso(timed[0].start), iso(ends[-1]), known_from, gaps)
