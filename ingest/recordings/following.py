"""Following a folder that a recorder writes to."""

import os
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ...core.errors import BadVideo, UnclearRecordings
from ...core.log import Topic
from ...core.records import FinishedSource
from ...core.retry import retry_step, retry_until_done
from ...core.video.decoder import Video
from ...core.video.source import Source
from ..context import IngestContext
from .ledger import RENEWED_SHARE, Ledger
from .listing import FolderListing
from .planning import Plan, complete, fault_in_words, find_segments, in_folder, nothing_found
from .reading import announce, read_plan
from .segments import Segment, SegmentFinder, name_by_files
from .streams import CameraReader

POLL_SECONDS, MAX_POLL_SECONDS = 0.5, 5.0
LISTING_SHARE = 0.1  # of the time, that listing a large folder may take
QUIET_SECONDS = 2.0  # a file is looked at once it has not changed for this long
PATIENCE_SECONDS = 120.0  # after which a file that is not whole is given up, and an idle stream is ended
HOLD_SECONDS = 8.0  # that later files wait for an earlier one that is not whole
MAX_BACKLOG_SECONDS = 300.0  # more video than this is read beside the new files, and not before them


@dataclass
class _Arrival:
    segment: Segment
    state: tuple[int, int] | None = None  # its size and modification time
    changed_at: float = 0
    is_whole: bool | None = None  # None until this state has been looked at
    is_reported: bool = False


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
        return Ledger(self._context.log.table(Topic.SOURCES, FinishedSource), self._context.cameras)

    def _begin(self, ledger: Ledger) -> None:
        context, plan = self._context, Plan()
        found = in_folder(self._source, self._listing, self._finder, plan)
        complete(plan, found, ledger, context.cameras, None)
        announce(plan, context)
        if not found and (self._finder.cameras_seen or self._finder.pattern):
            context.progress.say(nothing_found(self._source, self._finder))
        fresh = [segment for segment, _ in plan.unreadable if segment]
        for camera, waiting in list(plan.waiting.items()):
            fresh.append(waiting.pop())  # the recorder may be writing it
            if plan.seconds[camera] <= MAX_BACKLOG_SECONDS or not waiting:
                fresh += plan.waiting.pop(camera)
        self._arrivals = {each.path: _Arrival(each) for each in fresh}
        for camera in {each.camera for each in found} | {*filter(None, self._source.named_cameras)}:
            self._watch(camera)
        self._start(lambda: self._keep_up(plan, ledger))

    def _keep_up(self, backlog: Plan, ledger: Ledger) -> None:
        """Read the backlog. Then keep the records of files that are still there from expiring."""
        context = self._context

        def renew() -> float:
            ledger = self._read_ledger()
            complete(Plan(), find_segments([self._source], context.cameras, Plan()), ledger, context.cameras, None)
            ledger.renew(context.log)
            return context.log.retention_seconds()

        retention = retry_until_done(
            lambda: ledger.renew(context.log) or context.log.retention_seconds(), "Ingest", context.stop
        )
        read_plan(backlog, ledger, context, may_vanish=True)
        backlog.waiting.clear()
        while retention and not context.stop.wait(min(RENEWED_SHARE * retention, 86400)):
            retention = retry_step(renew, "Ingest", context.stop) or retention

    def _poll(self, ledger: Ledger) -> None:
        plan, cameras = Plan(), self._context.cameras
        try:
            new = in_folder(self._source, self._listing, self._finder, plan)
        except UnclearRecordings as error:
            return self._context.fail(str(error))
        self._report([problem for _, problem in plan.unreadable])
        name_by_files([each for each in new if not each.camera], min_numbered=1)
        for camera in {each.camera for each in new if not cameras.names.is_retired(each.camera)}:
            own = [each for each in new if each.camera == camera]
            self._arrivals |= {each.path: _Arrival(each) for each in ledger.unfinished(own, self._context.watched)}
        held: set[str] = set()
        for arrival in sorted(self._arrivals.values(), key=lambda each: (each.segment.written or 0, each.segment.path)):
            segment = arrival.segment
            if not self._look_at(arrival):
                is_awaited = not arrival.is_reported and time.monotonic() - arrival.changed_at < HOLD_SECONDS
                held |= {segment.camera} if is_awaited and segment.path in self._arrivals else set()
            elif segment.camera not in held:
                del self._arrivals[segment.path]
                self._hand_over(segment, ledger)

    def _look_at(self, arrival: _Arrival) -> bool:
        """Whether it is whole. A format with no index always seems so, and is read further if it grows."""
        segment = arrival.segment
        try:
            about = os.stat(segment.path)
        except FileNotFoundError:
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
                self._start(lambda: self._read_camera(camera, CameraReader(self._context, ledger, None)))
            self._queues[camera].put(segment)

    def _read_camera(self, camera: str, reader: CameraReader) -> None:
        context, waiting, read_at = self._context, self._queues[camera], time.monotonic()
        while not context.stop.is_set():
            last, segment = reader.last_file, None
            if last and last.segment.size() > last.size:
                segment = last.segment
                segment.forget_contents()
            else:
                with suppress(queue.Empty):
                    segment = waiting.get(timeout=POLL_SECONDS)
                if segment and last and last.segment.size() > last.size:
                    reader.read(last.segment, may_vanish=True)
            if segment:
                reader.read(segment, may_vanish=True)
                if waiting.empty():  # people who are still in view must be searchable before the next file comes
                    retry_step(reader.publish_open_clusters, "Ingest", context.stop)
                read_at = time.monotonic()
                context.outbox.health[camera] = (
                    segment.start + (reader.last_file.seconds if reader.last_file else 0),
                    "",
                )
            elif time.monotonic() - read_at > PATIENCE_SECONDS + (last.seconds if last else 0):
                with self._handing_over:
                    if waiting.empty():
                        del self._queues[camera]
                        break
        reader.close()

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
        for camera in self._context.watched | {*filter(None, self._source.named_cameras)}:
            self._context.watched.add(camera)
            health[camera] = (health.get(camera, (None,))[0], problems[0] if problems else "")

    def _start(self, job: Callable[[], None]) -> None:
        self._threads = [*filter(threading.Thread.is_alive, self._threads), threading.Thread(target=job, daemon=True)]
        self._threads[-1].start()
