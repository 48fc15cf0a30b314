"""Which files have been ingested, by the records of the sources topic.

Files whose paths give their times are recorded as spans, so a month of them is checked without reading any. Others
are recorded one by one, by their content.
"""

import threading
import time
import zlib
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath

from ...core.errors import BadVideo
from ...core.log import Log, Message, Topic
from ...core.records import FinishedSource, FinishedSpan, digest, encode
from ..context import CameraSettings
from .segments import Segment

RENEWED_SHARE = 0.25  # of the retention, after which a record is renewed if its files are still there
MAX_SPAN_SECONDS = 86400  # from a span's first file to its last; a stream ends long before


class Ledger:
    """With `again`, files count as finished only where reading them again would add to their clusters."""

    def __init__(self, records: dict[str, FinishedSource], cameras: CameraSettings, again: bool = False) -> None:
        self._cameras, self._again, self._lock = cameras, again, threading.Lock()
        self._records: dict[str, FinishedSource] = {}
        self._by_camera: dict[str, list[tuple[float, str]]] = defaultdict(list)  # spans' first times and keys, sorted
        self._by_first: dict[float, list[str]] = defaultdict(list)
        self._single_names: set[str] = set()  # of the cameras that single files were given, without folders
        self._met: set[str] = set()
        self.remember(records)

    @classmethod
    def read(cls, log: Log | None, cameras: CameraSettings, again: bool = False) -> "Ledger":
        return cls(log.table(Topic.SOURCES, FinishedSource) if log else {}, cameras, again)

    def without_spans(self, segments: Sequence[Segment], present: Collection[str] = ()) -> list[Segment]:
        """Of one camera's files, those that no span covers.

        A copy of another camera's files is covered too, unless that camera is among those `present`.
        """
        timed = sorted((each for each in segments if each.written is not None), key=lambda each: each.written or 0)
        times, covered, current = [each.written or 0 for each in timed], set(), self._cameras.names.current
        others = set(map(current, present))
        for key, camera, span in list(self._spans_near(timed[0].camera, times)) if timed else ():
            within = timed[bisect_left(times, span.first) : bisect_right(times, span.last)]
            within = [each for each in within if not each.is_in_repeated_hour or _is_read_as(each, span)]
            if not (within and _is_in(within[0], span) and _is_in(within[-1], span)):
                continue  # a file has grown, or these are another recorder's
            if self._again and within[0].written == span.first:
                continue
            if camera == current(timed[0].camera) or (camera not in others and self._is_copy(within[0], span)):
                covered.update(within)
                self._met.add(key)
        return [each for each in segments if each not in covered]

    def has_content(self, segment: Segment) -> bool:
        """Whether it was ingested as a file of its own. Release 0.2.0 recorded every file so."""
        names = {segment.source.given_name}
        if segment.written is not None:
            names |= {"", segment.camera}
            if not self._single_names & {segment.camera.rpartition("/")[2], PurePath(segment.path).stem}:
                return False
        keys = set() if self._again else {self._content_key(name, segment) for name in names} & self._records.keys()
        self._met |= keys
        return bool(keys)

    def name_of_span_at(self, segment: Segment) -> str | None:
        """If a stream began at this file before, what its camera was called then. The same start gives the same ids."""
        current = self._cameras.names.current
        names = [self._records[key].camera for key in self._by_first.get(segment.written or -1, ())]
        return next((name for name in names if current(name) == current(segment.camera)), None)

    def record(self, first: Segment, files: Sequence[tuple[Segment, int]], clusters: int) -> dict[str, FinishedSource]:
        """For files that were read as one stream, each with the size that it had. With none, it marks a beginning."""
        record = FinishedSource(self.name_of_span_at(first) or first.camera, clusters, renewed=time.time())
        if first.written is None:
            records = {self._content_key(each.source.given_name, each): record for each, _ in files}
        else:
            span = FinishedSpan(
                first=first.written,
                last=max([first.written, *(each.written or 0 for each, _ in files)]),
                utc_offset_seconds=first.written - first.start,
                files=tuple(_file_check(each, size) for each, size in files),
                first_sha256=first.checksum(self._cameras),
                is_named=bool(first.source.named_cameras),
            )
            key = digest(record.camera, first.written, first.is_in_repeated_hour and span.utc_offset_seconds)
            records = {key: replace(record, span=span)}
        return records

    def renew(self, log: Log) -> None:
        """Or a recorder that keeps more days than the site would have its expired people brought back."""
        due = time.time() - RENEWED_SHARE * log.retention_seconds()
        old = {key: record for key in self._met.copy() if (record := self._records[key]).renewed < due}
        renewed = [Message(key, encode(replace(each, renewed=time.time())), each.camera) for key, each in old.items()]
        log.publish(Topic.SOURCES, renewed)

    def remember(self, records: dict[str, FinishedSource]) -> None:
        with self._lock:
            for key, record in records.items():
                is_new, self._records[key] = key not in self._records, record
                if not record.span:
                    self._single_names.add(record.camera.rpartition("/")[2])
                elif is_new:
                    insort(self._by_camera[self._cameras.names.current(record.camera)], (record.span.first, key))
                    self._by_first[record.span.first].append(key)

    def _spans_near(self, camera: str, times: Sequence[float]) -> Iterator[tuple[str, str, FinishedSpan]]:
        """The camera's own that may reach these times, and any that begin at one. Each has its key and camera."""
        current = self._cameras.names.current
        with self._lock:
            own = self._by_camera[current(camera)]
            near = own[bisect_left(own, (times[0] - MAX_SPAN_SECONDS,)) : bisect_left(own, (times[-1] + 1,))]
            keys = {key for _, key in near} | {key for each in times for key in self._by_first.get(each, ())}
        for key in keys:
            if span := (record := self._records[key]).span:
                yield key, current(record.camera), span

    def _is_copy(self, first: Segment, span: FinishedSpan) -> bool:
        """Two names that the user gave are two cameras, whatever their files hold."""
        if span.is_named and first.source.named_cameras:
            return False
        with suppress(BadVideo, OSError):
            return first.checksum(self._cameras) == span.first_sha256
        return False

    def _content_key(self, name: str, segment: Segment) -> str:
        stream = self._cameras.of(segment.camera).video_stream or 1
        return digest(name, segment.checksum(self._cameras), *([stream] if stream > 1 else []))


def _file_check(segment: Segment, size: int) -> int:
    return zlib.crc32(f"{segment.written:.3f} {size}".encode())


def _is_in(segment: Segment, span: FinishedSpan) -> bool:
    """A file that has just been deleted tells nothing against it."""
    size = segment.size()
    return bool(span.files) and (not size or _file_check(segment, size) in span.files)


def _is_read_as(segment: Segment, span: FinishedSpan) -> bool:
    return abs((segment.written or 0) - segment.start - span.utc_offset_seconds) < 1
