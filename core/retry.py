"""How a long-running stage survives a fault: it reports it, waits, and tries again."""

import logging
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from . import metrics
from .errors import described

RETRY_SECONDS, MAX_RETRY_SECONDS = 5.0, 120.0

Result = TypeVar("Result")
logger = logging.getLogger("passerby")


class Backoff:
    """Pauses that double, up to a limit."""

    def __init__(self, first_seconds: float, max_seconds: float) -> None:
        self._first = self._next = first_seconds
        self._max = max_seconds

    def next_seconds(self) -> float:
        pause, self._next = self._next, min(2 * self._next, self._max)
        return pause

    def reset(self) -> None:
        self._next = self._first


def report_fault(stage: str, error: Exception) -> None:
    metrics.STAGE_FAULTS.labels(stage.lower()).inc()
    logger.warning("%s will try again: %s", stage, described(error))


def retry_step(
    step: Callable[[], Result],
    stage: str,
    stop: threading.Event,
    is_fatal: Callable[[Exception], bool] = lambda _: False,
    pause_seconds: Callable[[], float] = lambda: RETRY_SECONDS,
    report: Callable[[str, Exception], None] = report_fault,
) -> Result | None:
    """Run one step of the caller's loop. After a fault, report it, pause, and return None for the loop to go on."""
    try:
        return step()
    except Exception as error:
        if is_fatal(error):
            raise
        if not stop.is_set():  # stopping may be what ended it
            report(stage, error)
    stop.wait(pause_seconds())
    return None


def retry_until_done(
    job: Callable[[], Result],
    stage: str,
    stop: threading.Event,
    is_fatal: Callable[[Exception], bool] = lambda _: False,
) -> Result | None:
    """Start a job again whenever it fails, until it returns or `stop` is set. Repeated faults are spaced out."""
    backoff, began = Backoff(RETRY_SECONDS, MAX_RETRY_SECONDS), 0.0

    def pause_seconds() -> float:
        if time.monotonic() - began > MAX_RETRY_SECONDS:  # it ran well for a while, so this is a new fault
            backoff.reset()
        return backoff.next_seconds()

    while True:
        began = time.monotonic()
        if finished := retry_step(lambda: [job()], stage, stop, is_fatal, pause_seconds):  # a job may return None
            return finished[0]
        if stop.is_set():
            return None
