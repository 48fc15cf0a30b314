"""Following a folder that a recorder writes to."""

import os
import queue
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ...core.errors import BadVideo, UnclearRecordings
from ...core.retry import retry_step, retry_until_done
from ...core.video.decoder import Video
from ...core.video.source import Source
from ..context import IngestContext
from .ledger import RENEWED_SHARE, Ledger
from .listing import FolderListing
from .planning import Plan, complete, fault_in_words, in_folder, nothing_found, plan_files
from .reading import announce, read_plan
from .segments import Segment, SegmentFinder, name_by_files
from .streams import CameraReader

POLL_SECONDS, MAX_POLL_SECONDS = 0.5, 5.0
LISTING_SHARE = 0.1  # of the time, that listing a large folder may take
QUIET_SECONDS = 2.0  # a file is looked at once it has not changed for this long
PATIENCE_SECONDS = 120.0  # after which a file that is not whole is given up, and an idle stream is ended
HOLD_SECONDS = 8.0  # that later files wait for an earlier one that is not whole
RETRY_SECONDS = 20.0
MAX_BACKLOG_SECONDS = 300.0  # more video than this is read beside the new files, and not before them


@dataclass
class _Arrival:
    segment: Segment
    state: tuple[int, int] | None = None  # its size and modification time
    changed_at: float = 0
    is_whole: bool | None = None  # None until this state has been looked at
    is_reported: bool = False


def _may_be_open(segment: Segment) -> bool:
    """Whether the recorder may still be writing it."""
    with suppress(OSError):
        return time.time() - os.stat(segment.path).st_mtime < PATIENCE_SECONDS
    return False


class FolderFollower:
    def __init__(self, source: Source, context: IngestContext) -> None:
        self._source, self._context = source, context
        self._listing = FolderListing(source.location)
        self._finder = SegmentFinder(source.location, source, context.cameras, source.chosen_cameras)
        self._arrivals: dict[str, _Arrival] = {}
        self._queues: dict[str, queue.SimpleQueue[Segment]] = {}
        self._handing_over = threading.Lock()
        self._threads: list[threading.Thread] = []
        self._problems: set[str] = set()

    def run(self) -> None:
        """Until the context is stopped. It returns at once if the files that are there cannot be understood."""
        context = self._context
        if not (ledger := retry_until_done(self._read_ledger, "Ingest", context.stop)):
            return
        try:
            self._begin(ledger)
        except UnclearRecordings as error:
            self._report([str(error)])
            return context.fail(str(error), is_said=True)
        context.progress.say(f"{self._source.label}: following it for new files.")
        pause = POLL_SECONDS
        while not context.stop.wait(pause):
            began = time.monotonic()
            retry_step(lambda: self._poll(ledger), "Ingest", context.stop)
            pause = min(max(POLL_SECONDS, (time.monotonic() - began) / LISTING_SHARE), MAX_POLL_SECONDS)
        for thread in self._threads:
            thread.join()

    def _read_ledger(self) -> Ledger:
        return Ledger.read(self._context.log, self._context.cameras)

    def _begin(self, ledger: Ledger) -> None:
        context, plan = self._context, Plan()
        found = in_folder(self._source, self._listing, self._finder, plan)
        plan.notes += self._finder.renamings(self._source)
        announce(complete(plan, found, ledger, context.cameras, None), context)
        if not found and (self._finder.cameras_seen or self._finder.pattern):
            context.progress.say(nothing_found(self._source, self._finder))
        fresh = [segment for segment, _ in plan.unreadable if segment]
        for camera, waiting in list(plan.waiting.items()):
            if plan.seconds[camera] <= MAX_BACKLOG_SECONDS:
                fresh += plan.waiting.pop(camera)
            elif _may_be_open(waiting[-1]):
                fresh.append(waiting.pop())
        plan.waiting = {camera: waiting for camera, waiting in plan.waiting.items() if waiting}
        self._arrivals = {each.path: _Arrival(each) for each in fresh}
        for camera in {*(each.camera for each in found), *self._source.named_cameras}:
            self._watch(camera)
        self._start(lambda: self._keep_up(plan, ledger))

    def _keep_up(self, backlog: Plan, ledger: Ledger) -> None:
        """Read the backlog. Then keep the records of files that are still there from expiring."""
        context = self._context

        def renew(ledger: Ledger | None = None) -> float:
            (ledger or plan_files([self._source], context.log, context.cameras, None, again=False)[1]).renew(
                context.log
            )
            return context.log.retention_seconds()

        retention = retry_until_done(lambda: renew(ledger), "Ingest", context.stop)
        while dropped := read_plan(backlog, ledger, context, is_followed=True):
            context.stop.wait(RETRY_SECONDS)
            backlog = complete(Plan(), dropped, ledger, context.cameras, None)
        backlog.waiting.clear()
        while retention and not context.stop.wait(min(RENEWED_SHARE * retention, 86400)):
            retention = retry_step(renew, "Ingest", context.stop) or retention

    def _poll(self, ledger: Ledger) -> None:
        context, by_camera = self._context, defaultdict(list)
        new = self._segments(self._listing.new_videos())
        self._report(self._listing.problems())
        for note in self._finder.renamings(self._source):
            context.progress.say(note)
        name_by_files([each for each in new if not each.camera], arrive_singly=True)
        for each in new:
            by_camera[each.camera].append(each)
        for camera, own in by_camera.items():
            if not context.cameras.names.is_retired(camera):
                present = {*context.watched, *by_camera}
                self._arrivals |= {each.path: _Arrival(each) for each in ledger.without_spans(own, present)}
        held: set[str] = set()  # cameras whose later files wait for an earlier one
        for arrival in sorted(self._arrivals.values(), key=lambda each: (each.segment.written or 0, each.segment.path)):
            segment = arrival.segment
            if self._look_at(arrival):
                if segment.camera not in held:
                    del self._arrivals[segment.path]
                    self._hand_over(segment, ledger)
            elif segment.path in self._arrivals and time.monotonic() - arrival.changed_at < HOLD_SECONDS:
                held.add(segment.camera)

    def _segments(self, paths: list[str]) -> list[Segment]:
        """A path that cannot be understood is reported, and holds up no other."""
        try:
            return self._finder.segments(dict.fromkeys(paths, self._source))
        except UnclearRecordings as error:
            if len(paths) > 1:
                return [each for path in paths for each in self._segments([path])]
            self._context.fail(str(error))
            return []

    def _look_at(self, arrival: _Arrival) -> bool:
        """Whether it is whole. A format with no index always seems so, and is read further if it grows."""
        segment = arrival.segment
        try:
            about = os.stat(segment.path)
        except FileNotFoundError:
            if not self._listing.unreadable:
                del self._arrivals[segment.path]
            return False
        if (state := (about.st_size, about.st_mtime_ns)) != arrival.state:
            arrival.state, arrival.changed_at, arrival.is_whole = state, time.monotonic(), None
            segment.forget_contents()
        quiet = time.monotonic() - arrival.changed_at
        is_overdue = quiet > PATIENCE_SECONDS and not arrival.is_reported
        if quiet >= QUIET_SECONDS and (arrival.is_whole is None or is_overdue):
            try:
                with segment.open(self._context.cameras) as video:
                    arrival.is_whole = is_overdue or not (isinstance(video, Video) and video.is_cut_short())
                if segment.written is None:
                    segment.look_up_start(self._context.cameras)
            except (BadVideo, OSError) as error:
                arrival.is_whole, arrival.is_reported = False, is_overdue
                if is_overdue:
                    self._context.fail(fault_in_words(segment, error))
        return bool(arrival.is_whole)

    def _hand_over(self, segment: Segment, ledger: Ledger) -> None:
        """Each camera has a thread, for as long as its files keep coming."""
        camera = segment.camera
        with self._handing_over:
            if camera not in self._queues:
                self._queues[camera] = queue.SimpleQueue()
                self._watch(camera)
                self._start(lambda: self._read_camera(camera, ledger))
            self._queues[camera].put(segment)

    def _read_camera(self, camera: str, ledger: Ledger) -> None:
        context, waiting, read_at = self._context, self._queues[camera], time.monotonic()
        reader = CameraReader(context, ledger, None, is_followed=True)
        while not context.stop.is_set():
            segments = []
            with suppress(queue.Empty):
                segments.append(waiting.get(timeout=POLL_SECONDS))
            # A file may have been listed twice, if its folder went away for a while.
            segments = [each for each in ledger.without_spans(segments, context.watched) if not reader.holds(each)]
            if (last := reader.last_file) and last.segment.size() > last.size:
                last.segment.forget_contents()
                segments.insert(0, last.segment)
            if segments:
                self._read_files(segments, reader)
                if waiting.empty():  # people who are still in view must be searchable before the next file comes
                    retry_step(reader.publish_open_clusters, "Ingest", context.stop)
                read_at = time.monotonic()
            elif time.monotonic() - read_at > PATIENCE_SECONDS + (last.seconds if last else 0):
                reader.close()
                self._read_files([], reader)
                with self._handing_over:
                    if waiting.empty() and not reader.last_file:
                        del self._queues[camera]
                        return
        reader.close()

    def _read_files(self, segments: list[Segment], reader: CameraReader) -> None:
        """After a fault such as a full disk, the stream is read again from its start."""
        context, health, waiting = self._context, self._context.outbox.health, deque(segments)
        while (waiting or reader.dropped) and not context.stop.is_set():
            if dropped := reader.dropped:
                camera, reader.dropped = dropped[0].camera, []
                health[camera] = (health.get(camera, (None,))[0], context.report.failures[-1])
                waiting.extendleft(reversed(dropped))
                context.stop.wait(RETRY_SECONDS)
                continue
            reader.read(segment := waiting.popleft())
            if last := reader.last_file:
                health[segment.camera] = (last.segment.start + last.seconds, "")

    def _watch(self, camera: str) -> None:
        if not self._context.cameras.names.is_retired(camera):
            self._context.watched.add(camera)
            self._context.outbox.health.setdefault(camera, (None, ""))

    def _report(self, problems: list[str]) -> None:
        """A folder that cannot be read, such as a share that is away, marks its cameras as down."""
        if set(problems) == self._problems:
            return
        for problem in set(problems) - self._problems:
            self._context.progress.say(problem)
        self._problems, health = set(problems), self._context.outbox.health
        for camera in self._context.watched | {*self._source.named_cameras}:
            self._context.watched.add(camera)
            health[camera] = (health.get(camera, (None,))[0], problems[0] if problems else "")

    def _start(self, job: Callable[[], None]) -> None:
        self._threads = [*filter(threading.Thread.is_alive, self._threads), threading.Thread(target=job, daemon=True)]
        self._threads[-1].start()
