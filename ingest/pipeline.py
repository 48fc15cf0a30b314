"""Sources into clusters in the log."""

import threading
from collections.abc import Callable, Sequence
from functools import partial

from ..core.errors import PasserbyError
from ..core.log import Log
from ..core.log.camera_names import CameraNames
from ..core.progress import SILENT, Progress
from ..core.retry import retry_until_done
from ..core.settings import Settings
from ..core.video.source import Source
from ..core.workers import run_together
from .context import CameraSettings, IngestContext, IngestReport
from .fleet import Fleet
from .live_cameras import follow_camera
from .outbox import Outbox
from .people.detect_and_track import DetectAndTrack
from .recordings.following import FolderFollower
from .recordings.planning import Plan, plan_files
from .recordings.reading import announce, read_plan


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
    follow_folders: bool = False,
    sources_of: Callable[[Settings], Sequence[Source]] | None = None,
) -> IngestReport:
    """Read the files, and every live source at once until `stop` is set.

    A source that fails is named in the report, and the others go on.

    Args:
        again: finished files are not skipped.
        follow_folders: folders are watched for new files until `stop` is set, unless `start` or `again` is given.
        sources_of: gives the sources again when the config file changes.
    """

    def is_followed(source: Source) -> bool:
        return not source.is_file or (source.is_folder and follow_folders and start is None and not again)

    def checked_followed(sources: Sequence[Source]) -> list[Source]:
        streams = [source for source in sources if not source.is_file]
        if streams and not live_allowed:
            raise PasserbyError(f"{streams[0].label} is not a file, so it may never end. Leave out --once.")
        if len(streams) > len({source.camera for source in streams}):
            raise PasserbyError("Two live sources have the same camera name. Name each one: NAME=URL.")
        return list(filter(is_followed, sources))

    def follow(source: Source, context: IngestContext) -> None:
        FolderFollower(source, context).run() if source.is_folder else follow_camera(source, context, start)

    followed, files = checked_followed(sources), [each for each in sources if not is_followed(each)]
    stop = stop or threading.Event()
    with DetectAndTrack(settings) as detect_and_track, Outbox(log, settings, stop) as outbox:
        context = IngestContext(log, outbox, detect_and_track, CameraSettings(settings), stop, progress)
        # Beside live cameras, or in a process that runs on, files wait for a broker that is down at the start.
        jobs = [partial(_read_files, files, context, start, again, bool(followed or follow_folders))] if files else []
        if sources_of and followed:
            jobs.append(partial(Fleet(lambda new: checked_followed(sources_of(new)), follow, context).run, followed))
        else:
            jobs += [partial(follow, each, context) for each in followed]
        run_together(jobs, stop)
        if not outbox.drain():
            progress.say(f"Kafka is still away. The rest is safe in {settings.data}, and the next ingest sends it.")
        report = context.report
        report.failures += outbox.lost
        report.clusters_erased = min(outbox.erased, report.clusters)  # the spool may hold an earlier run's
        report.clusters -= report.clusters_erased
    return report


def dry_run(sources: Sequence[Source], log: Log | None, settings: Settings, start: float | None, again: bool) -> Plan:
    """What `ingest` would read. With no log, nothing counts as ingested before."""
    return plan_files(
        sources, log, CameraSettings(settings, CameraNames.read(log) if log else CameraNames()), start, again
    )[0]


def _read_files(
    sources: Sequence[Source], context: IngestContext, start: float | None, again: bool, waits_for_log: bool
) -> None:
    log, settings = context.log, context.cameras.settings
    names = retry_until_done(lambda: CameraNames.read(log), "Ingest", context.stop, lambda _: not waits_for_log)
    if names is None:
        return
    context.cameras = CameraSettings(settings, names)
    plan, ledger = plan_files(sources, log, context.cameras, start, again)
    announce(plan, context)
    for _, problem in plan.unreadable:
        context.fail(problem)
    ledger.renew(log)
    read_plan(plan, ledger, context)
    if not context.stop.is_set():
        context.warn_of_nobody_found()
