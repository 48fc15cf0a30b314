"""Commands about a whole site: run and status."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from ..core.errors import PasserbyError
from .learning import training_deadline
from .options import Json, Minutes, Sources, Start, parse_moment, require_site, with_settings
from .terminal import print_json, reload_on_signal, showing_progress, stop_on_signal
from .video import INTERRUPTED

if TYPE_CHECKING:
    from ..core.log import Log
    from ..core.progress import Progress
    from ..core.settings import Settings

TRAINER_NICENESS = 10


@with_settings("detector", "backbone", "labelled", "port", "host")
def run(
    settings: "Settings",
    sources: Sources = None,
    once: Annotated[bool, Option("--once", help="Finish the files, train, index, refine and exit.")] = False,
    minutes: Minutes = None,
    start: Start = None,
    json: Json = False,
) -> None:
    """Run every stage on this machine: ingest, train, refine and serve."""
    from ..core.errors import BrokerUnavailable, is_permanent
    from ..core.log import Topic, open_log
    from ..core.retry import retry_until_done
    from ..core.site.status import site_status
    from ..core.workers import run_together
    from ..ingest.pipeline import ingest
    from ..ingest.sources.arguments import site_sources

    parsed, origin = site_sources(sources, settings), parse_moment(start, "--start", settings)
    stop, failures = stop_on_signal(), []
    if (minutes or json) and not once:
        raise PasserbyError("--minutes and --json are for a run that ends. Add --once.")
    if not once:
        reload_on_signal()
    with open_log(settings, may_be_unavailable=not once) as log, showing_progress() as progress:

        def watch() -> None:
            report = ingest(
                parsed,
                log,
                settings,
                start=origin,
                stop=stop,
                progress=progress,
                live_allowed=not once,
                follow_folders=not once,
                sources_of=partial(site_sources, sources, may_be_none=True),
            )
            failures.extend(report.failures)
            with suppress(BrokerUnavailable):
                if (
                    len(failures) >= len(parsed)
                    and not (report.frames or stop.is_set())
                    and (once or log.is_empty(Topic.CLUSTERS))
                ):
                    raise Exit(1)

        if once:
            watch()
            if not stop.is_set():
                learn_and_index(log, settings, minutes, stop, progress)
        else:
            from ..serving.http.server import serve
            from ..trainer.online.loop import train
            from ..trainer.refine.job import refine_regularly

            run_together(
                [
                    watch,
                    lambda: retry_until_done(
                        lambda: serve(log, settings, stop, progress), "Serving", stop, is_permanent
                    ),
                    lambda: _run_at_low_priority(train, "Training", log, settings, stop, progress),
                    lambda: _run_at_low_priority(refine_regularly, "Refining", log, settings, stop, progress),
                ],
                stop,
            )
        state = None
        with nullcontext() if once else suppress(BrokerUnavailable):  # a site that was asked to stop has not failed
            state = site_status(log, settings)
    if state:
        _print_status(state, json)
    if failures or (once and stop.is_set()):
        raise Exit(1 if failures else INTERRUPTED)


def learn_and_index(
    log: "Log", settings: "Settings", minutes: float | None, stop: threading.Event, progress: "Progress"
) -> None:
    from ..serving.search.node import Node
    from ..trainer.online.loop import train
    from ..trainer.refine.job import refine

    train(
        log,
        settings,
        once=True,
        deadline=training_deadline(time.monotonic(), minutes, True),
        stop=stop,
        progress=progress,
    )
    if not stop.is_set():
        with Node(log, settings) as node:
            node.catch_up(progress)
        if settings.refine_minutes:
            refine(log, settings, stop=stop, progress=progress)


def _run_at_low_priority(
    job: Callable[..., object], name: str, log: "Log", settings: "Settings", stop: threading.Event, progress: "Progress"
) -> None:
    """Cameras and searches cannot wait, and learning can: it gets half the threads, at a low priority."""
    from ..core.retry import retry_until_done

    os.nice(TRAINER_NICENESS)  # on Linux, this thread's alone
    settings = settings.model_copy(update={"threads": max(1, settings.threads // 2)})
    retry_until_done(lambda: job(log, settings, stop=stop, progress=progress), name, stop)


@with_settings()
def status(settings: "Settings", json: Json = False) -> None:
    """Show the clusters in the log, how many are searchable, the model and the cameras."""
    from ..core.log import open_log
    from ..core.site.status import site_status

    require_site(settings.data, settings.kafka)
    with open_log(settings) as log:
        _print_status(site_status(log, settings), json)


def _print_status(state: dict[str, Any], json: bool) -> None:
    if json:
        return print_json(state)
    behind = (
        f" (the gallery has {state['indexed_with']})" if state["indexed_with"] not in (None, state["model"]) else ""
    )
    print(f"Log       {state['log']}\nClusters  {state['clusters']:,}\nIndexed   {state['indexed']:,}")
    print(f"Model     {state['model']}{behind}")
    print(f"People    {state['identities']:,}, at the last refinement\nFAISS     {state['faiss']}")
    print("Cameras  ", ", ".join(f"{name!r} ({count:,})" for name, count in state["cameras"].items()) or "none")
