"""Reading a URL or a device, and opening it again whenever it is lost."""

import time
from itertools import chain

from ..core import metrics
from ..core.errors import BadVideo, PasserbyError, PasswordInDoubt, PasswordRefused
from ..core.records import digest
from ..core.retry import Backoff
from ..core.timestamps import iso
from ..core.video.source import Source
from .context import CameraRun, IngestContext
from .sources.live import LiveVideo

RECONNECT_SECONDS = (1.0, 4.0)  # the first pause, and the longest
# Common cameras lock an account after five wrong passwords. One quick try allows for a camera that is still starting.
REFUSED_SECONDS = (60.0, 1800.0)


def follow_camera(source: Source, context: IngestContext, start: float | None) -> None:
    """`start` is for a URL that turns out to be a recording."""
    backoff, last_problem, camera, stop = Backoff(*RECONNECT_SECONDS), None, source.camera, context.stop
    for metric in metrics.BY_CAMERA:
        metric.labels(camera)  # so that a camera that never answers shows too
    context.watched.add(camera)
    refusals, has_opened = 0, False
    while not stop.is_set():
        wait = None
        try:
            with LiveVideo(source) as video:
                context.check_source(video)
                if not video.is_live:
                    return _read_download(video, context, start)
                context.progress.say(f"{source.label}: live as camera {camera}.")
                last_problem, refusals, has_opened = None, 0, True
                backoff.reset()
                _read_live(video, context)
            problem = f"{source.label} stopped sending."
        except PasswordRefused as error:
            problem = str(error)
            if not (has_opened and isinstance(error, PasswordInDoubt)):  # a password that has worked is trusted
                wait, refusals = REFUSED_SECONDS[min(refusals, 1)], refusals + 1
        except BadVideo as error:
            problem = str(error)
        except Exception as error:  # whatever one camera's pictures cause, the others go on
            problem = f"{source.label} failed: {error if isinstance(error, PasserbyError) else type(error).__name__}."
        if not stop.is_set():
            metrics.RECONNECTS.labels(camera).inc()
            context.outbox.health[camera] = (context.outbox.health.get(camera, (None,))[0], problem)
            if problem != last_problem:
                how = "seldom, so as not to lock the account" if wait else "until it answers"
                context.progress.say(f"{problem} Trying again {how}.")
            pause, last_problem = backoff.next_seconds(), problem
            stop.wait(wait or pause)


def _read_live(video: LiveVideo, context: IngestContext) -> None:
    frames, camera = video.frames(), video.source.camera
    if (first := next(frames, None)) is None:
        return
    run = CameraRun(context, camera, video.began, digest(camera, video.began), is_behind=video.is_behind)
    try:
        for seconds in run.read(chain([first], frames)):
            metrics.LAST_FRAME.labels(camera).set_to_current_time()
            context.outbox.health[camera] = (video.began + seconds, "")
            context.progress.update(camera, seconds, None)
    finally:
        run.finish()


def _read_download(video: LiveVideo, context: IngestContext, start: float | None) -> None:
    source, created = video.source, video.created(context.cameras.settings.timezone)
    known = ((start, "--start"), (created, "the metadata"), (time.time(), "the clock"))
    origin, known_from = next((origin, known_from) for origin, known_from in known if origin is not None)
    context.progress.say(f"{source.label}: camera {source.camera}, starting at {iso(origin)} by {known_from}.")
    run = CameraRun(context, source.camera, origin, source.given_name)
    for seconds in run.read(video.frames()):
        context.progress.update(source.camera, seconds, video.duration)
    if not context.stop.is_set():
        count = run.finish()
        try:
            video.require_whole(f"The {count} clusters that could be read are kept")
        except BadVideo as error:
            context.fail(str(error))
