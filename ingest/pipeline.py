"""Sources into clusters in the log."""

import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, takewhile
from pathlib import Path

from ..core import metrics
from ..core.clusters import publish_clusters
from ..core.errors import PasserbyError, first_line
from ..core.log import Log, Topic
from ..core.progress import SILENT, Progress
from ..core.records import Cluster, FinishedSource, digest
from ..core.settings import Settings
from ..core.times import iso
from ..core.weights import sha256_of
from ..core.workers import run_together
from .clustering import ClusterBuilder
from .sources import Source
from .video import BadVideo, Frame, Video
from .watching import Watcher

MAX_RECONNECT_SECONDS = 5.0
SPARSE_SECONDS = 1.1
MAX_CLOCK_DRIFT_SECONDS = 30.0


@dataclass
class IngestReport:
    frames: int = 0
    clusters: int = 0
    skipped_files: int = 0  # ingested before
    failures: list[str] = field(default_factory=list)


def ingest(
    sources: Sequence[Source],
    log: Log,
    settings: Settings,
    *,
    start: float | None = None,
    again: bool = False,
    stop: threading.Event | None = None,
    progress: Progress = SILENT,
    live_allowed: bool = True,
) -> IngestReport:
    """Read the files one after another, and every live source at once until `stop` is set.

    A source that fails is named in the report, and the others go on. With `again`, finished files are not skipped.
    """
    files = [source for source in sources if source.is_file]
    streams = [source for source in sources if not source.is_file]
    if start is not None and len(files) > len({source.camera for source in files}):
        raise PasserbyError("--start would put several files of one camera at the same time. Ingest them one by one.")
    if streams and not live_allowed:
        raise PasserbyError(f"{streams[0].label} is not a file, so it may never end. Leave out --once.")
    if len(streams) > len({source.camera for source in streams}):
        raise PasserbyError("Two live sources have the same camera name. Name each one: NAME=URL.")
    stop = stop or threading.Event()
    log.expire()
    with Watcher(settings) as watcher:
        run = _Run(log, settings, watcher, start, stop, progress)
        run_together(
            [partial(run.read_files, files, again), *(partial(run.follow, source) for source in streams)], stop
        )
    return run.report


@dataclass
class _Run:
    log: Log
    settings: Settings
    watcher: Watcher
    start: float | None
    stop: threading.Event
    progress: Progress
    report: IngestReport = field(default_factory=IngestReport)

    def read_files(self, sources: Sequence[Source], again: bool) -> None:
        finished = set() if again else set(self.log.table(Topic.SOURCES, FinishedSource))
        for source in takewhile(lambda _: not self.stop.is_set(), sources):
            try:
                self._read_file(source, finished)
            except BadVideo as error:
                self._fail(str(error))
            except OSError as error:
                self._fail(f"Cannot read {source.label}: {first_line(error)}. Check the file and its disk.")

    def _read_file(self, source: Source, finished: set[str]) -> None:
        with Video(source, self.settings.threads) as video:
            key = digest(source.given_name, sha256_of(Path(source.location)))
            if key in finished:
                self.report.skipped_files += 1
                self.progress.say(f"{source.label} was ingested before; nothing to add (ingest --again redoes it).")
                return
            count = self._read_recording(video)
        if not self.stop.is_set():
            self.log.put(Topic.SOURCES, key, FinishedSource(source.camera, count))
            finished.add(key)

    def _read_recording(self, video: Video) -> int:
        source = video.source
        origin, known_from = (
            (self.start, "--start") if self.start is not None else video.recorded_at() or (time.time(), "the clock")
        )
        self.progress.say(f"{source.label}: camera {source.camera}, starting at {iso(origin)} by {known_from}.")
        builder = ClusterBuilder(source.camera, origin, source.given_name, self.settings)
        count, looks, seconds = 0, 0, 0.0
        for look in self.watcher.watch(self._frames(video), source.camera):
            looks, seconds = looks + 1, look.seconds
            count += self._publish(builder.add(look))
            self.progress.update(source.camera, look.seconds, video.duration)
        if seconds > looks * SPARSE_SECONDS:
            self.progress.say(f"{source.label} averages under one frame a second, too few to follow people well.")
        # Tracks cut by an interruption stay unpublished: the next run gives them whole.
        if not self.stop.is_set():
            count += self._publish(builder.finish())
            video.require_whole(f"The {count} clusters that could be read are kept")
            self.progress.update(source.camera, 1, 1)
        return count

    def follow(self, source: Source) -> None:
        """Read a URL or device, and open it again whenever it is lost."""
        pause, complaint = 0.5, None
        while not self.stop.is_set():
            try:
                with Video(source, 1) as video:
                    if not video.is_live:
                        self._read_download(video)
                        return
                    self.progress.say(f"{source.label}: live as camera {source.camera}.")
                    pause, complaint = 0.5, None
                    self._read_live(video)
                problem = f"{source.label} stopped sending, or its clock jumped."
            except BadVideo as error:
                problem = str(error)
            if not self.stop.is_set():
                metrics.RECONNECTS.labels(source.camera).inc()
                if problem != complaint:
                    self.progress.say(f"{problem} Trying again until it answers.")
                pause, complaint = min(2 * pause, MAX_RECONNECT_SECONDS), problem
                self.stop.wait(pause)

    def _read_download(self, video: Video) -> None:
        try:
            self._read_recording(video)
        except BadVideo as error:
            self._fail(str(error))

    def _read_live(self, video: Video) -> None:
        frames, camera = self._frames(video), video.source.camera
        if (first := next(frames, None)) is None:
            return
        origin = time.time()
        on_time = takewhile(
            lambda frame: abs(origin + frame.seconds - time.time()) < MAX_CLOCK_DRIFT_SECONDS, chain([first], frames)
        )
        builder = ClusterBuilder(camera, origin, digest(camera, origin), self.settings)
        for look in self.watcher.watch(on_time, camera, live=True):
            self._publish(builder.add(look))
            self.progress.update(camera, look.seconds, None)
        self._publish(builder.finish())

    def _frames(self, video: Video) -> Iterator[Frame]:
        for frame in takewhile(lambda _: not self.stop.is_set(), video.frames()):
            self.report.frames += 1
            yield frame

    def _publish(self, clusters: list[Cluster]) -> int:
        if clusters:
            self.log.expire()
        publish_clusters(self.log, clusters)
        self.report.clusters += len(clusters)
        return len(clusters)

    def _fail(self, message: str) -> None:
        self.report.failures.append(message)
        self.progress.say(message)
