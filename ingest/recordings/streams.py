"""One camera's files, read as streams so that tracks run on from one file to the next."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...core import metrics
from ...core.errors import BadVideo, described
from ...core.records import CLIP_MARGIN_SECONDS, RecordedFile, Recording, digest
from ...core.video.decoder import DAMAGED, FrameSource, Video
from ...core.video.frames import Frame
from ..context import CameraRun, IngestContext
from .ledger import Ledger
from .listing import is_away
from .planning import MAX_GAP_SECONDS, fault_in_words, is_overlap
from .segments import Segment

# A stream begins afresh at the first file after this long. A crash then costs no more than this, and reading from
# the same file again gives the same clusters.
STREAM_SECONDS = 900


@dataclass
class _File:
    segment: Segment
    offset: float  # of its first frame, in the stream's seconds
    size: int = 0  # when it was read
    seconds: float = 0  # that have been read
    fingerprint: str = ""
    origin: float | None = None


class _Stream:
    def __init__(self, first: Segment, name: str, context: IngestContext) -> None:
        self._context, self.start = context, first.start
        self.files: list[_File] = []
        # Ids must not depend on the time zone, so that --again can correct it.
        salt = first.source.given_name if first.written is None else digest(name, first.written)
        self.run = CameraRun(context, first.camera, first.start, salt, self._recording)

    @property
    def seconds(self) -> float:
        return self.files[-1].offset + self.files[-1].seconds

    def gap_before(self, segment: Segment) -> float:
        return segment.start - self.start - self.seconds

    def is_continued_by(self, segment: Segment) -> bool:
        last = self.files[-1].segment
        return (
            self.seconds < STREAM_SECONDS
            and self.gap_before(segment) <= MAX_GAP_SECONDS
            and segment.start > last.start
            and (segment.source == last.source or not (segment.source.is_folder or last.source.is_folder))
            and _kind_of_time(segment) == _kind_of_time(last)
        )

    def append(self, segment: Segment) -> float:
        """Returns how many of its seconds the file before has shown already."""
        gap = self.gap_before(segment) if self.files else 0
        # Paths give whole seconds, so a file that is about on time is taken to follow on without a break.
        gap = 0 if -segment.precision_seconds - 0.5 <= gap <= 1 else gap
        self.files.append(_File(segment, (self.seconds if self.files else 0) + gap))
        return max(0, -gap)

    def frames(self, video: FrameSource, since: float) -> Iterator[Frame]:
        """Of the last file, timed as the stream's."""
        file = self.files[-1]
        file.seconds = max(file.seconds, since)
        for frame in video.frames(since, file.origin) if isinstance(video, Video) else video.frames():
            if isinstance(video, Video):
                file.fingerprint, file.origin = video.fingerprint, video.clock.origin
            file.seconds = frame.seconds + video.frame_seconds
            frame.seconds += file.offset
            yield frame

    def _recording(self, start: float, end: float) -> Recording | None:
        shown = [
            each
            for each in self.files
            if each.fingerprint
            and each.offset <= end + 1e-6
            and each.offset + each.seconds > start - CLIP_MARGIN_SECONDS
        ]
        if not shown:
            return None
        camera, source = self.run.camera, shown[0].segment.source
        root = source.location if source.is_folder or len(shown) == 1 else "/"
        files = [
            RecordedFile(
                each.segment.name if root != "/" else each.segment.path[1:],
                self.start + each.offset,
                each.fingerprint,
                each.origin,
            )
            for each in shown
        ]
        return Recording(root, tuple(files), camera.frame_rate, camera.video_stream)


def _kind_of_time(segment: Segment) -> float | None:
    return None if segment.written is None else round(segment.written - segment.start)


class CameraReader:
    """Takes one camera's files in time order. A file that fails is reported, and the others go on."""

    def __init__(self, context: IngestContext, ledger: Ledger, total_seconds: float | None, is_followed: bool) -> None:
        """A recorder may delete the files of a followed folder at any time."""
        self._is_followed = is_followed
        self.dropped: list[Segment] = []  # whose reading was lost to a fault that may pass, such as a full disk
        self._context, self._ledger, self._total_seconds = context, ledger, total_seconds
        self._stream: _Stream | None = None
        self._earlier_seconds = 0.0
        self._damage: str | None = None  # of the last file; it is not reported while that may yet grow
        self._cut_short: str | None = None  # what is wrong with the end of the last file, until that is reported

    @property
    def last_file(self) -> _File | None:
        return self._stream.files[-1] if self._stream else None

    def continues_with(self, segment: Segment) -> bool:
        if not self._stream or self._cut_short or self._ledger.name_of_span_at(segment):
            return False
        return self._stream.is_continued_by(segment)

    def holds(self, segment: Segment) -> bool:
        return bool(self._stream) and any(each.segment.path == segment.path for each in self._stream.files)

    def read(self, segment: Segment) -> None:
        """Given the last file again, it reads what has been added to that."""
        while self._is_followed and not segment.size() and is_away(segment.source.location):
            if self._context.stop.wait(1):
                return
        try:
            self._read(segment)
        except (BadVideo, OSError) as error:
            if not self._is_followed or Path(segment.path).exists():
                self._context.fail(fault_in_words(segment, error))
            if self.last_file and self.last_file.segment is segment:
                self._stream = None
        except Exception as error:  # such as a full disk; live cameras and the other stages go on
            self._drop(self._stream, segment, error)
            self._stream = None
        if self._context.stop.is_set():  # tracks that were cut stay unpublished: the next run gives them whole
            self._stream = None

    def publish_open_clusters(self) -> None:
        if self._stream:
            self._stream.run.publish_open_clusters()

    def close(self) -> None:
        """End the tracks, and record the files as finished."""
        self._report_damage()
        stream, self._stream, unfinished, self._cut_short = self._stream, None, self._cut_short, None
        if not stream:
            return
        last = stream.files[-1].segment
        try:
            count = stream.run.finish()
            if unfinished:
                self._context.fail(unfinished)
            # A file that is cut short is read again, and so is its stream if that is to give the same clusters.
            whole = [] if unfinished and last.written is None else stream.files
            if whole:
                self._record(whole[0].segment, [(each.segment, each.size) for each in whole], count)
        except Exception as error:
            self._drop(stream, last, error)
        self._earlier_seconds += stream.seconds

    def _record(self, first: Segment, files: list[tuple[Segment, int]], clusters: int) -> None:
        records = self._ledger.record(first, files, clusters)
        for key, record in records.items():
            self._context.outbox.finish(key, record)
        self._ledger.remember(records)

    def _drop(self, stream: _Stream | None, segment: Segment, error: Exception) -> None:
        metrics.STAGE_FAULTS.labels("ingest").inc()
        self._context.fail(f"{segment.label} was not finished. {described(error)}")
        self.dropped = list(
            dict.fromkeys([*self.dropped, *(each.segment for each in (stream.files if stream else ())), segment])
        )

    def _report_damage(self) -> None:
        if self._damage and not self._context.stop.is_set():
            self._context.fail(self._damage)
        self._damage = None

    def _read(self, segment: Segment) -> None:
        context, size = self._context, segment.size()
        resumed = self.last_file if self.last_file and self.last_file.segment is segment else None
        if not resumed:
            self._report_damage()
        if not resumed and self._ledger.has_content(segment):  # such as a copy of a file that was just read
            context.report.skipped_files += 1
            return context.progress.say(f"{segment.label} was ingested before; nothing to add.")
        with segment.open(context.cameras) as video:
            if segment.written is None or not self.continues_with(segment):
                segment.checksum(context.cameras)  # now, as a recorder may delete it before the stream ends
            since = resumed.seconds - video.frame_seconds / 2 if resumed else self._begin(segment)
            stream = self._stream
            assert stream
            stream.files[-1].size = size
            context.name_source(segment.source)
            context.check_source(video)
            for seconds in stream.run.read(stream.frames(video, since)):
                context.progress.update(segment.camera, self._earlier_seconds + seconds, self._total_seconds)
            self._cut_short = self._damage = None
            try:
                video.require_whole("The clusters that could be read are kept")
            except BadVideo as error:
                if video.damage == DAMAGED and segment.written is not None:  # lost packets are common, and final
                    self._damage = str(error)
                elif not context.stop.is_set():
                    self._cut_short = str(error)

    def _begin(self, segment: Segment) -> float:
        stream, last = self._stream, self.last_file
        follows = stream and last and segment.start >= last.segment.start and not self._cut_short
        if stream and last and follows and is_overlap(-stream.gap_before(segment), last.seconds, segment):
            raise BadVideo(
                f"{segment.label} was left out, as {last.segment.label} shows camera {segment.camera} at the same "
                "time. If they are two cameras, set path_pattern."
            )
        if not self.continues_with(segment):
            self.close()
        if not self._stream:
            name = self._ledger.name_of_span_at(segment)
            if self._is_followed and not name and segment.written is not None:  # a restart must begin here too
                self._record(segment, [], 0)
            self._stream = _Stream(segment, name or segment.camera, self._context)
        return self._stream.append(segment)
