"""What the readers of one ingest share, and the way from one camera's frames to published clusters."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from ..core.log import Log
from ..core.log.camera_names import CameraNames
from ..core.progress import Progress
from ..core.records import CameraSnapshot, Cluster
from ..core.settings import Camera, Settings
from ..core.storage.named_sources import NamedSources
from ..core.video.decoder import FrameSource, Video
from ..core.video.frames import Frame
from ..core.video.source import Source
from ..core.video.views import looks_like_fisheye
from .outbox import Outbox
from .people.cluster_builder import ClusterBuilder, RecordingLookup
from .people.detect_and_track import DetectAndTrack, TrackedFrame

SPARSE_SECONDS = 1.1  # between frames, past which the user is warned
SNAPSHOT_SECONDS, FIRST_SNAPSHOT_SECONDS = 300, 6  # the first waits until there is a background to tell people from
NAMING_SECONDS = 3600  # between two notes that a source is still being read
# Detections on a moving scene that find nobody, before the user is told: at the end of the files, and while running.
FRUITLESS_AT_END, FRUITLESS_WHILE_RUNNING = 10, 1000


@dataclass
class IngestReport:
    frames: int = 0
    clusters: int = 0
    clusters_erased: int = 0  # found, and not published, as an erasure covers them
    skipped_files: int = 0  # ingested before
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CameraSettings:
    settings: Settings
    names: CameraNames = field(default_factory=CameraNames)

    def of(self, name: str) -> Camera:
        known_as = next(iter(self.names.configured(name, self.settings)), self.settings.camera(name))
        return known_as.model_copy(update={"name": name})


@dataclass
class IngestContext:
    """Copies for single sources have their own `stop`, `cameras` and `watched`, and share the rest."""

    log: Log
    outbox: Outbox
    detect_and_track: DetectAndTrack
    cameras: CameraSettings
    stop: threading.Event
    progress: Progress
    watched: set[str] = field(default_factory=set)  # cameras whose health is being reported
    report: IngestReport = field(default_factory=IngestReport)
    snapshot_times: dict[str, float] = field(default_factory=dict)  # when each camera's last was taken
    _fruitless: Counter[str] = field(default_factory=Counter)
    _fruitful: set[str] = field(default_factory=set)
    _warned: set[tuple[str, str]] = field(default_factory=set)
    _named_at: dict[str, float] = field(default_factory=dict)

    def fail(self, message: str, is_said: bool = False) -> None:
        self.report.failures[:] = [*self.report.failures[-999:], message]
        if not is_said:
            self.progress.say(message)

    def warn_once(self, camera: str, kind: str, message: str) -> None:
        if (camera, kind) not in self._warned:
            self._warned.add((camera, kind))
            self.report.warnings.append(message)
            self.progress.say(message)

    def name_source(self, source: Source) -> None:
        """Let this data folder's node cut clips from it."""
        if time.monotonic() - self._named_at.get(source.location, -math.inf) > NAMING_SECONDS:
            with NamedSources(self.cameras.settings.data) as named:
                named.add(source.location)
            self._named_at[source.location] = time.monotonic()

    def check_source(self, video: FrameSource) -> None:
        camera, label = video.source.camera, video.source.label
        if video.frame_seconds > SPARSE_SECONDS:
            self.warn_once(camera, "sparse", f"{label} has under one frame a second, too few to follow people well.")
        if isinstance(video, Video) and video.other_streams and not video.source.video_stream:
            self.warn_once(
                camera,
                "streams",
                f"{label} has another video stream, which is not read. If it shows another view, ingest the source "
                f"again under another NAME=, with --set video_stream={video.other_streams[0]}.",
            )

    def count_detection(self, camera: str, is_moving: bool, has_clusters: bool) -> None:
        if has_clusters:
            self._fruitful.add(camera)
        elif is_moving and camera not in self._fruitful:
            self._fruitless[camera] += 1
            if self._fruitless[camera] == FRUITLESS_WHILE_RUNNING:
                self.warn_of_nobody_found(FRUITLESS_WHILE_RUNNING)

    def warn_of_nobody_found(self, least: int = FRUITLESS_AT_END) -> None:
        for camera, count in self._fruitless.copy().items():
            if count >= least and camera not in self._fruitful:
                self.warn_once(
                    camera,
                    "nobody",
                    f"Much moves on camera {camera}, but nobody has been found. See what the detector sees with "
                    "`passerby cameras snapshot`. The camera may need rotate, fisheye or a lower min_person_pixels.",
                )


class CameraRun:
    """One unbroken stretch of a camera's frames. A live one gives `is_behind`."""

    def __init__(
        self,
        context: IngestContext,
        name: str,
        origin: float,
        salt: str,
        recording: RecordingLookup = lambda start, end: None,
        is_behind: Callable[[], bool] | None = None,
    ) -> None:
        self._context, self.camera, self._is_live = context, context.cameras.of(name), is_behind is not None
        self._tracker = context.detect_and_track.for_camera(self.camera, is_behind)
        self._builder = ClusterBuilder(self.camera, origin, salt, context.cameras.settings, recording)
        self._origin, self._count, self._is_checked = origin, 0, self.camera.fisheye

    def read(self, frames: Iterable[Frame]) -> Iterator[float]:
        """Gives the seconds reached, now and then. It may be called again with the frames that follow."""
        for tracked in self._tracker.track(self._counted(frames)):
            self._add(tracked)
            yield tracked.seconds

    def publish_open_clusters(self) -> None:
        """As they stand. Each is replaced when it is complete."""
        self._context.outbox.send(self._builder.open_clusters(), self._is_live, self._context.stop)

    def finish(self) -> int:
        """Returns the number of clusters."""
        try:
            for tracked in self._tracker.finish():
                self._add(tracked)
        finally:
            self._publish(self._builder.finish())
        return self._count

    def _add(self, tracked: TrackedFrame) -> None:
        context, name = self._context, self.camera.name
        self._publish(self._builder.add(tracked))
        if self._is_live:
            context.outbox.send(self._builder.grown_still_clusters(), live=True)
        is_due = time.monotonic() - context.snapshot_times.get(name, -math.inf) > SNAPSHOT_SECONDS
        if tracked.seconds >= FIRST_SNAPSHOT_SECONDS and is_due:
            context.snapshot_times[name] = time.monotonic()
            jpeg = self._builder.view_without_people(tracked)
            context.outbox.snapshots[name] = CameraSnapshot(
                self._origin + tracked.seconds, time.time(), jpeg, self.camera.ignore
            )
        context.count_detection(name, tracked.is_moving, has_clusters=False)
        if tracked.view.rotate and self.camera.rotate is None:
            turn = tracked.view.rotate
            context.warn_once(name, "turned", f"Camera {name} shows people turned, so it is read with rotate = {turn}.")
        if not self._is_checked and looks_like_fisheye(tracked.thumbnail):
            advice = "If it looks down from a ceiling, add --set fisheye=true, or most people will be missed."
            context.warn_once(name, "fisheye", f"Camera {name} seems to have a fisheye lens. {advice}")
        self._is_checked = True

    def _publish(self, clusters: list[Cluster]) -> None:
        self._context.outbox.send(clusters, self._is_live, self._context.stop)
        self._context.report.clusters += len(clusters)
        self._count += len(clusters)
        self._context.count_detection(self.camera.name, False, any(not each.may_be_thing for each in clusters))

    def _counted(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        for frame in takewhile(lambda _: not self._context.stop.is_set(), frames):
            self._context.report.frames += 1
            yield frame
