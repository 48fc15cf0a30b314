"""Live cameras and followed folders, kept in step with the config file and with `passerby cameras`."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ..core import metrics
from ..core.config_watch import ConfigWatch, report_not_applied
from ..core.errors import PasserbyError, described
from ..core.log.camera_names import CameraNames
from ..core.settings import Settings
from ..core.video.source import Source
from .context import CameraSettings, IngestContext

CHECK_SECONDS = 0.5
NAMES_SECONDS = 2.0  # between readings of the cameras' names, and the most that the start waits for the first


@dataclass(frozen=True)
class _Worker:
    context: IngestContext
    thread: threading.Thread


class Fleet:
    """A source is started again only if something about it has changed, so the others lose no frame."""

    def __init__(
        self,
        sources_of: Callable[[Settings], Sequence[Source]],
        follow: Callable[[Source, IngestContext], None],
        context: IngestContext,
    ) -> None:
        self._sources_of, self._follow, self._context = sources_of, follow, context
        self._config, self._names = ConfigWatch(context.cameras.settings), CameraNames()
        self._workers: dict[tuple[Source, object], _Worker] = {}

    def run(self, sources: Sequence[Source]) -> None:
        """Until it is stopped, or every source has ended by itself."""
        stop, has_names, applied = self._context.stop, threading.Event(), None
        threading.Thread(target=self._read_names, args=(has_names,), daemon=True).start()
        has_names.wait(NAMES_SECONDS)
        try:
            while not stop.is_set():
                cameras = CameraSettings(self._config.current(), self._names)
                if (state := (self._config.reloads, cameras.names)) != applied:
                    try:
                        sources = self._sources_of(cameras.settings) if applied else sources
                    except PasserbyError as error:
                        report_not_applied(error)
                    else:
                        self._apply(sources, cameras, is_first=applied is None)
                    applied = state
                if self._workers and not any(each.thread.is_alive() for each in self._workers.values()):
                    return
                stop.wait(CHECK_SECONDS)
        finally:
            self._end(list(self._workers))

    def _apply(self, sources: Sequence[Source], cameras: CameraSettings, is_first: bool) -> None:
        retired = [each for each in sources if not each.is_folder and cameras.names.is_retired(each.camera)]
        wanted = {(each, _options(each, cameras)): each for each in sources if each not in retired}
        ended = self._end([key for key in self._workers if key not in wanted])
        for camera in ended:
            self._context.outbox.forget_camera(camera)
            for metric in metrics.BY_CAMERA:
                with suppress(KeyError):
                    metric.remove(camera)
        started = {key: source for key, source in wanted.items() if key not in self._workers}
        for source in retired if is_first else ():
            self._context.progress.say(f"The camera {source.camera} is retired, so it is not read.")
        if not is_first:
            self._context.progress.say(f"Cameras read again: {len(ended)} stopped, {len(started)} started.")
        for key, source in started.items():
            context = replace(self._context, stop=threading.Event(), cameras=cameras, watched=set(), snapshot_times={})
            self._workers[key] = _Worker(context, threading.Thread(target=self._work, args=(source, context)))
            self._workers[key].thread.start()

    def _work(self, source: Source, context: IngestContext) -> None:
        try:
            self._follow(source, context)
        except Exception as error:
            metrics.STAGE_FAULTS.labels("ingest").inc()
            context.fail(f"{source.label} is no longer read. {described(error)}")

    def _end(self, keys: Sequence[tuple[Source, object]]) -> set[str]:
        """Returns their cameras."""
        workers = [self._workers.pop(key) for key in keys]
        for each in workers:
            each.context.stop.set()
        for each in workers:
            each.thread.join()
        return {camera for each in workers for camera in each.context.watched}

    def _read_names(self, has_names: threading.Event) -> None:
        """On a thread, as the broker may be away. The outbox reports that."""
        while True:
            with suppress(Exception):
                self._names = CameraNames.read(self._context.log)
            has_names.set()
            if self._context.stop.wait(NAMES_SECONDS):
                return


def _options(source: Source, cameras: CameraSettings) -> object:
    """All that decides how a source is read. A folder may hold any camera."""
    if not source.is_folder:
        return cameras.of(source.camera)
    names = source.named_cameras or (source.camera, *(each.name for each in cameras.settings.cameras if not each.url))
    retired = filter(cameras.names.is_retired, source.named_cameras or sorted(cameras.names.changes))
    return tuple(map(cameras.of, names)), tuple(retired)
