"""Jobs that run side by side and stop together."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from . import metrics
from .errors import PasserbyError

RETRY_SECONDS = 5.0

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


def patiently(step: Callable[[], bool], name: str, stop: threading.Event) -> bool:
    """One step of a stage that runs for ever. A fault that can be mended meanwhile, such as a broker that is away,
    is reported and waited out, and the step counts as idle."""
    try:
        return step()
    except PasserbyError as error:
        metrics.STAGE_FAULTS.labels(name.lower()).inc()
        logger.warning("%s will try again: %s", name, error)
        stop.wait(RETRY_SECONDS)
        return False
