"""Which files have been ingested, by the records of the sources topic.

Files whose paths give their times are recorded as spans, so a month of them is checked without reading any. Others
are recorded one by one, by their content.
"""

import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ...core.errors import BadVideo
from ...core.log import Log, Message, Topic
from ...core.records import FinishedSource, FinishedSpan, digest, encode
from ..context import CameraSettings
from .segments import Segment

RENEWED_SHARE = 0.25  # of the retention, after which a record is renewed if its files are still there


class Ledger:
    def __init__(self, records: dict[str, FinishedSource], cameras: CameraSettings, again: bool = False) -> None:
        self._records, self._cameras, self._again = records, cameras, again
        self._spans: dict[str, dict[str, FinishedSpan]] = defaultdict(dict)
        for key, record in records.items():
            if record.span:
                self._spans[cameras.names.current(record.camera)][key] = record.span
        self._has_single_files = any(not record.span for record in records.values())
        self._firsts = {(camera, span.first) for camera, spans in self._spans.items() for span in spans.values()}
        self._met: set[str] = set()

    def unfinished(self, segments: Sequence[Segment], other_cameras: set[str]) -> list[Segment]:
        """Of one camera's files, those that no span covers. A copy under another name is covered too."""
        timed = sorted((each for each in segments if each.written is not None), key=lambda each: each.written or 0)
        if self._again or not timed:
            return list(segments)
        times, covered = [each.written or 0 for each in timed], set()
        own, others = self._cameras.names.current(timed[0].camera), set(map(self._cameras.names.current, other_cameras))
        for camera in self._spans.keys() - (others - {own}):
            for key, span in self._spans[camera].items():
                within = timed[bisect_left(times, span.first) : bisect_right(times, span.last)]
                within = [each for each in within if not each.is_in_repeated_hour or _is_read_as(each, span)]
                if within and self._still_holds(span, within, is_own=camera == own):
                    covered.update(within)
                    self._met.add(key)
        return [each for each in segments if each not in covered]

    def has_content(self, segment: Segment) -> bool:
        """Whether it was ingested as a file of its own, under any name that it could have had."""
        if self._again or (segment.written is not None and not self._has_single_files):
            return False
        names = {segment.source.given_name} | ({"", segment.camera} if segment.written is not None else set())
        keys = {self._content_key(name, segment) for name in names} & self._records.keys()
        self._met |= keys
        return bool(keys)

    def began_a_span(self, segment: Segment) -> bool:
        """Reading files again gives the same clusters only if their streams begin at the same files."""
        return (self._cameras.names.current(segment.camera), segment.written) in self._firsts

    def records_of(self, files: Sequence[tuple[Segment, int]], clusters: int) -> dict[str, FinishedSource]:
        """For files that were read as one stream, each with the size that it had."""
        (first, first_bytes), (last, last_bytes) = files[0], files[-1]
        record = FinishedSource(first.camera, clusters, renewed=time.time())
        if first.written is None or last.written is None:
            records = {self._content_key(each.source.given_name, each): record for each, _ in files}
            self._records |= records
            return records
        offset = first.written - first.start
        span = FinishedSpan(
            first.written,
            last.written,
            offset,
            first_bytes,
            last_bytes,
            first.checksum(self._cameras),
            bool(first.source.named_cameras),
        )
        key = digest(first.camera, first.written, first.is_in_repeated_hour and offset)
        return {key: replace(record, span=span)}

    def renew(self, log: Log) -> None:
        """Or a recorder that keeps more days than the site would have its expired people brought back."""
        due = time.time() - RENEWED_SHARE * log.retention_seconds()
        old = {key: record for key in self._met if (record := self._records[key]).renewed < due}
        renewed = [Message(key, encode(replace(each, renewed=time.time())), each.camera) for key, each in old.items()]
        log.publish(Topic.SOURCES, renewed)

    def _still_holds(self, span: FinishedSpan, within: Sequence[Segment], is_own: bool) -> bool:
        """A file that has grown, or another recorder's of the same time, voids the span. Deleted files do not."""
        first, last = within[0], within[-1]
        ends = ((first, span.first, span.first_bytes), (last, span.last, span.last_bytes))
        if any(each.written == written and each.size() not in (0, size) for each, written, size in ends):
            return False
        if is_own or (span.is_named and first.source.named_cameras):
            return is_own
        with suppress(BadVideo, OSError):
            return first.written == span.first and first.checksum(self._cameras) == span.first_sha256
        return False

    def _content_key(self, name: str, segment: Segment) -> str:
        stream = self._cameras.of(segment.camera).video_stream or 1
        return digest(name, segment.checksum(self._cameras), *([stream] if stream > 1 else []))


def _is_read_as(segment: Segment, span: FinishedSpan) -> bool:
    return abs((segment.written or 0) - segment.start - span.utc_offset_seconds) < 1
