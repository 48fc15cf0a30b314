"""Jobs that run side by side and stop together."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from . import metrics
from .errors import described

RETRY_SECONDS, LONGEST_PAUSE_SECONDS = 5.0, 120.0

Result = TypeVar("Result")

logger = logging.getLogger("passerby")


def run_together(jobs: Sequence[Callable[[], object]], stop: threading.Event) -> None:
    """Run each job on a thread until all return. If one fails, `stop` is set and its error is raised."""
    with ThreadPoolExecutor(max(1, len(jobs))) as threads:
        try:
            for job in as_completed([threads.submit(job) for job in jobs]):
                job.result()
        except BaseException:
            stop.set()
            raise


def patiently(step: Callable[[], bool], name: str, stop: threading.Event, faults: type[Exception] = Exception) -> bool:
    """One step of a stage that runs for ever. A fault is reported and waited out, and the step counts as idle."""
    try:
        return step()
    except faults as error:
        report_fault(name, error)
        stop.wait(RETRY_SECONDS)
        return False


def keep_running(
    job: Callable[[], Result], name: str, stop: threading.Event, is_fatal: Callable[[Exception], bool] = lambda _: False
) -> Result | None:
    """Start a stage again whenever it fails, until it returns or `stop` is set. Repeated faults are spaced out."""
    pause = RETRY_SECONDS
    while True:
        began = time.monotonic()
        try:
            return job()
        except Exception as error:
            if is_fatal(error):
                raise
            report_fault(name, error)
        pause = RETRY_SECONDS if time.monotonic() - began > LONGEST_PAUSE_SECONDS else pause
        if stop.wait(pause):
            return None
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


def report_fault(name: str, error: Exception) -> None:
    metrics.STAGE_FAULTS.labels(name.lower()).inc()
    logger.warning("%s will try again: %s", name, described(error))
