"""Sources into clusters in the log."""

import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, takewhile

from ..core import metrics
from ..core.errors import BadVideo, PasserbyError, PasswordInDoubt, PasswordRefused, described, first_line
from ..core.log import Log, Topic
from ..core.progress import SILENT, Progress
from ..core.records import Cluster, FinishedSource, digest
from ..core.retry import Backoff, retry_until_done
from ..core.settings import Settings
from ..core.timestamps import iso
from ..core.workers import run_together
from .outbox import Outbox
from .people.cluster_builder import ClusterBuilder
from .people.detect_and_track import DetectAndTrack
from .sources.arguments import Source
from .sources.frames import Frame
from .sources.live import LiveVideo
from .sources.opening import open_source
from .sources.video import FrameSource

RECONNECT_SECONDS = (1.0, 4.0)  # the first pause, and the longest
# Common cameras lock an account after five wrong passwords. One quick try allows for a camera that is still starting.
REFUSED_SECONDS = (60.0, 1800.0)
SPARSE_SECONDS = 1.1  # between frames, on average, past which the user is warned


@dataclass
class IngestReport:
    frames: int = 0
    clusters: int = 0
    clusters_erased: int = 0  # found, and not published, as an erasure covers them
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
    long_running: bool = False,
) -> IngestReport:
    """Read the files one after another, and every live source at once until `stop` is set.

    A source that fails is named in the report, and the others go on. With `again`, finished files are not skipped.
    Beside live cameras, or in a `long_running` process, files wait for a broker that is down at the start.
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

    def finished_files() -> set[str]:
        return set() if again or not files else set(log.table(Topic.SOURCES, FinishedSource))

    def read_files() -> None:
        finished = retry_until_done(finished_files, "Ingest", stop, lambda _: not (streams or long_running))
        run.read_files(files, finished or set())

    with DetectAndTrack(settings) as detect_and_track, Outbox(log, settings, stop) as outbox:
        run = _Run(outbox, settings, detect_and_track, start, stop, progress)
        run_together([read_files, *(partial(run.follow, each) for each in streams)], stop)
        if not outbox.drain():
            progress.say(f"Kafka is still away. The rest is safe in {settings.data}, and the next ingest sends it.")
        run.report.failures += outbox.lost
        run.report.clusters_erased = min(outbox.erased, run.report.clusters)  # the spool may hold an earlier run's
        run.report.clusters -= run.report.clusters_erased
    return run.report


@dataclass
class _Run:
    outbox: Outbox
    settings: Settings
    detect_and_track: DetectAndTrack
    start: float | None
    stop: threading.Event
    progress: Progress
    report: IngestReport = field(default_factory=IngestReport)

    def read_files(self, sources: Sequence[Source], finished: set[str]) -> None:
        for source in takewhile(lambda _: not self.stop.is_set(), sources):
            try:
                self._read_file(source, finished)
            except BadVideo as error:
                self._fail(str(error))
            except OSError as error:
                self._fail(f"Cannot read {source.label}: {first_line(error)}. Check the file and its disk.")
            except Exception as error:  # such as a full disk; live cameras and the other stages go on
                metrics.STAGE_FAULTS.labels("ingest").inc()
                self._fail(f"{source.label} was not finished. {described(error)}")

    def _read_file(self, source: Source, finished: set[str]) -> None:
        with open_source(source, self.settings) as video:
            key = digest(source.given_name, video.checksum())
            if key in finished:
                self.report.skipped_files += 1
                self.progress.say(f"{source.label} was ingested before; nothing to add (ingest --again redoes it).")
                return
            count = self._read_recording(video)
        if not self.stop.is_set():
            self.outbox.finish(key, FinishedSource(source.camera, count))
            finished.add(key)

    def _read_recording(self, video: FrameSource) -> int:
        source = video.source
        origin, known_from = self.start, "--start"
        if origin is None:
            origin, known_from = video.recorded_at() or (time.time(), "the clock")
        self.progress.say(f"{source.label}: camera {source.camera}, starting at {iso(origin)} by {known_from}.")
        builder = ClusterBuilder(source.camera, origin, source.given_name, self.settings)
        count, detected_frames, seconds = 0, 0, 0.0
        for tracked in self.detect_and_track.track(self._frames(video), source.camera):
            detected_frames, seconds = detected_frames + 1, tracked.seconds
            count += self._publish(builder.add(tracked))
            self.progress.update(source.camera, tracked.seconds, video.duration)
        if seconds > detected_frames * SPARSE_SECONDS:
            self.progress.say(f"{source.label} averages under one frame a second, too few to follow people well.")
        # Tracks cut by an interruption stay unpublished: the next run gives them whole.
        if not self.stop.is_set():
            count += self._publish(builder.finish())
            video.require_whole(f"The {count} clusters that could be read are kept")
            self.progress.update(source.camera, 1, 1)
        return count

    def follow(self, source: Source) -> None:
        """Read a URL or device, and open it again whenever it is lost."""
        backoff, last_problem, camera = Backoff(*RECONNECT_SECONDS), None, source.camera
        for metric in (
            metrics.RECONNECTS,
            metrics.FRAMES,
            metrics.FRAMES_DROPPED,
            metrics.LAST_FRAME,
            metrics.CLUSTERS_PUBLISHED,
        ):
            metric.labels(camera)  # so that a camera that never answers shows too
        refusals, has_opened = 0, False
        while not self.stop.is_set():
            wait = None
            try:
                with LiveVideo(source) as video:
                    if not video.is_live:
                        self._read_download(video)
                        return
                    self.progress.say(f"{source.label}: live as camera {source.camera}.")
                    last_problem, refusals, has_opened = None, 0, True
                    backoff.reset()
                    self._read_live(video)
                problem = f"{source.label} stopped sending."
            except PasswordRefused as error:
                problem = str(error)
                if not (has_opened and isinstance(error, PasswordInDoubt)):  # a password that has worked is trusted
                    wait, refusals = REFUSED_SECONDS[min(refusals, 1)], refusals + 1
            except BadVideo as error:
                problem = str(error)
            except Exception as error:  # whatever one camera's pictures cause, the others go on
                problem = (
                    f"{source.label} failed: {error if isinstance(error, PasserbyError) else type(error).__name__}."
                )
            if not self.stop.is_set():
                metrics.RECONNECTS.labels(camera).inc()
                self.outbox.health[camera] = (self.outbox.health.get(camera, (None,))[0], problem)
                if problem != last_problem:
                    how = "seldom, so as not to lock the account" if wait else "until it answers"
                    self.progress.say(f"{problem} Trying again {how}.")
                pause, last_problem = backoff.next_seconds(), problem
                self.stop.wait(wait or pause)

    def _read_download(self, video: FrameSource) -> None:
        try:
            self._read_recording(video)
        except BadVideo as error:
            self._fail(str(error))

    def _read_live(self, video: LiveVideo) -> None:
        frames, camera = self._frames(video), video.source.camera
        if (first := next(frames, None)) is None:
            return
        builder = ClusterBuilder(camera, video.began, digest(camera, video.began), self.settings)
        try:
            for tracked in self.detect_and_track.track(chain([first], frames), camera, video.is_behind):
                metrics.LAST_FRAME.labels(camera).set_to_current_time()
                self.outbox.health[camera] = (video.began + tracked.seconds, "")
                self._publish(builder.add(tracked), live=True)
                self.progress.update(camera, tracked.seconds, None)
        finally:
            self._publish(builder.finish(), live=True)

    def _frames(self, video: FrameSource) -> Iterator[Frame]:
        for frame in takewhile(lambda _: not self.stop.is_set(), video.frames()):
            self.report.frames += 1
            yield frame

    def _publish(self, clusters: list[Cluster], live: bool = False) -> int:
        self.outbox.send(clusters, live)
        self.report.clusters += len(clusters)
        return len(clusters)

    def _fail(self, message: str) -> None:
        self.report.failures.append(message)
        self.progress.say(message)
