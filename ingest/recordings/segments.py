"""Each file's camera and time."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from pathlib import Path, PurePath

from ...core.storage.files import sha256_of
from ...core.video.decoder import FrameSource, Video
from ...core.video.source import Source
from ..context import CameraSettings
from ..sources.arguments import printable
from ..sources.opening import open_source
from ..sources.picture_folder import PictureFolder
from .path_reader import PathFacts, PathReader
from .zones import check_zone, utc_offset

MAX_FOLDERS_IN_NAME = 8
# The number in seg001.mp4; or an event's in 2026-06-01/4501/4501-video.mp4, with its folders.
NUMBERED = re.compile(r"\d{3,}(?=\.\w+$)|(?:(?<=/)\d{4}-\d\d-\d\d/)?(?<![^/])(\d+)/\1(?=\D[^/]*$)")
MIN_NUMBERED_FILES = 3


@dataclass(slots=True, eq=False)
class Segment:
    """One file of a camera. Where its path gives no time, `start` is set by `look_up_start`."""

    source: Source  # what the user named: this file, or a folder above it
    path: str  # absolute
    camera: str
    written: float | None = None  # the time in its path, read as if it were UTC
    start: float = 0
    known_from: str = ""
    precision_seconds: int = 1
    is_in_repeated_hour: bool = False
    _length: float | None = None
    _checksum: str = ""

    @property
    def name(self) -> str:
        """Within its source."""
        return os.path.relpath(self.path, self.source.location) if self.source.is_folder else ""

    @property
    def label(self) -> str:
        return printable(os.path.join(self.source.label, self.name), 4096) if self.name else self.source.label

    def open(self, cameras: CameraSettings) -> FrameSource:
        file = replace(self.source, location=self.path, label=self.label, camera=self.camera, is_folder=False)
        return open_source(file.with_options(cameras.of(self.camera)), cameras.settings)

    def length(self, cameras: CameraSettings) -> float:
        if self._length is None:
            with self.open(cameras) as video:
                self._length = video.measure() if isinstance(video, Video) else video.duration or 0
        return self._length

    def checksum(self, cameras: CameraSettings) -> str:
        if not self._checksum:
            with self.open(cameras) as video:
                is_pictures = isinstance(video, PictureFolder)
                self._checksum = video.checksum() if is_pictures else sha256_of(Path(self.path))
        return self._checksum

    def size(self) -> int:
        """0 for a file that has gone."""
        try:
            return os.stat(self.path).st_size
        except OSError:
            return 0

    def forget_contents(self) -> None:
        self._length, self._checksum = None, ""

    def look_up_start(self, cameras: CameraSettings) -> None:
        if self.source.pictures:
            self.start, self.known_from = (
                self.source.pictures[0].stat().st_mtime,
                "the first picture's modification time",
            )
            return
        with self.open(cameras) as video:
            zone = cameras.of(self.camera).path_timezone or cameras.settings.timezone
            created = video.created(zone) if isinstance(video, Video) else None
        if created is None:  # a recorder last writes to a file as it ends
            self.start, self.known_from = max(0, os.stat(self.path).st_mtime - self.length(cameras)), BY_MODIFICATION
        else:
            self.start, self.known_from = created, "the metadata"


BY_MODIFICATION = "the modification time, taken as the end"


class SegmentFinder:
    """For one folder, or for files that were named one by one. It remembers what it has worked out about them."""

    def __init__(self, root: str, source: Source, cameras: CameraSettings, chosen: Sequence[str] = ()) -> None:
        """With `chosen`, only those of the folder's cameras are wanted."""
        self._cameras, self._given, self._chosen = cameras, source.given_name, chosen
        self.pattern = cameras.of(source.given_name or next(iter(chosen), source.camera)).path_pattern
        self._reader = PathReader(root, self.pattern, cameras.settings.date_order, source.is_folder)
        self._renamed: set[str] = set()
        self._told: set[str] = set()
        self._checked: set[str] = set()
        self.cameras_seen: set[str] = set()

    def segments(self, files: dict[str, Source]) -> list[Segment]:
        found = self._reader.read(list(files))
        self.cameras_seen |= {each.camera for each in found if each.camera}
        by_camera: dict[str, list[PathFacts]] = defaultdict(list)
        for facts in found:
            by_camera[facts.camera].append(facts)
        segments = []
        for derived, own in by_camera.items():
            if (camera := self._wanted_as(derived)) is not None:
                segments += self._timed([each for each in own if each.written is not None], camera, files)
                segments += [Segment(files[each.path], each.path, camera) for each in own if each.written is None]
        return segments

    def _wanted_as(self, derived: str) -> str | None:
        """A name that one of the folder's own cameras has, whole or as one of its folders, picks that camera out."""
        current = self._cameras.names.current
        wanted = {current(name): name for name in self._chosen or filter(None, [self._given])}

        def picked(camera: str) -> str | None:
            return next((wanted[each] for each in map(current, [camera, *camera.split("/")]) if each in wanted), None)

        if self._chosen or any(map(picked, self.cameras_seen)):
            return picked(derived)
        if self._given and derived:
            self._renamed.add(derived)
        return self._given or derived

    def renamings(self, source: Source) -> list[str]:
        """What the user should know of names in paths that a given name has replaced, each time there are more."""
        if self._renamed == self._told:
            return []
        self._told, names = set(self._renamed), ", ".join(sorted(self._renamed)[:5])
        doubt = " If those are several cameras, use one of their names." if len(self._renamed) > 1 else ""
        return [f"{source.label}: files whose paths say {names} are read as camera {self._given}.{doubt}"]

    def _timed(self, found: list[PathFacts], camera: str, files: dict[str, Source]) -> Iterable[Segment]:
        if not found:
            return
        told = self._cameras.of(camera).path_timezone
        zone: tzinfo = told or (UTC if found[0].is_utc_by_custom else self._cameras.settings.timezone)
        if not told and camera not in self._checked:
            unzoned = [each for each in found if each.utc_offset is None]
            check_zone(unzoned, zone, lambda path: Segment(files[path], path, camera).length(self._cameras))
        self._checked.add(camera)
        in_zone = f"the path, read in {zone}"
        for path, _, written, offset, precision, _ in found:
            assert written is not None
            known_from = in_zone if offset is None else "the path, which gives its zone"
            offset, is_repeated = utc_offset(path, written, zone) if offset is None else (offset, False)
            yield Segment(files[path], path, camera, written, written - offset, known_from, precision, is_repeated)


def name_by_files(segments: Sequence[Segment], arrive_singly: bool = False) -> set[str]:
    """Give cameras to files whose paths hold no time. Returns those that stand for a folder's numbered files."""
    numbered: dict[str, list[Segment]] = defaultdict(list)
    for each in segments:
        if each.source.is_folder and NUMBERED.search(each.name):
            numbered[NUMBERED.sub("", each.path)].append(each)
    series = {
        each for files in numbered.values() if arrive_singly or len(files) >= MIN_NUMBERED_FILES for each in files
    }
    names = {each: PurePath(each.path).with_suffix("").parts for each in segments}
    depths = {
        names[each]: len(PurePath(each.name).parts) if arrive_singly else 1 for each in segments if each not in series
    }
    for each in series:
        within = NUMBERED.sub("", "/" + each.name).removesuffix(PurePath(each.path).suffix)
        parts = tuple(filter(None, (part.strip("-_. ") for part in within.split("/"))))
        names[each] = (*PurePath(each.source.location).parts, *parts)
        depths[names[each]] = max(1, len(parts))
    # Two cameras' files called video.mp4 must not pass for one camera: folders are added until the names differ.
    for _ in range(MAX_FOLDERS_IN_NAME):
        uses = Counter(parts[-depth:] for parts, depth in depths.items())
        depths = {parts: depth + (uses[parts[-depth:]] > 1) for parts, depth in depths.items()}
    for each, parts in names.items():
        each.camera = printable("/".join(parts[-depths[parts] :]))
    return {each.camera for each in series}
