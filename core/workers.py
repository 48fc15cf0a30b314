"""Jobs that run side by side and stop together."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed


def run_together(jobs: Sequence[Callable[[], object]], stop: threading.Event) -> None:
    """Run each job on a thread until all return. If one fails, `stop` is set and its error is raised."""
    with ThreadPoolExecutor(max(1, len(jobs))) as threads:
        try:
            for job in as_completed([threads.submit(job) for job in jobs]):
                job.result()
        except BaseException:
            stop.set()
            raise
