"""Jobs that run side by side and stop together."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

# Python handles signals on the main thread, and one that the kernel gives to another does not end a wait there.
WAKE_SECONDS = 0.2


def run_together(jobs: Sequence[Callable[[], object]], stop: threading.Event) -> None:
    """Run each job on a thread until all return. If one fails, `stop` is set and its error is raised."""
    with ThreadPoolExecutor(max(1, len(jobs))) as threads:
        try:
            running = {threads.submit(job) for job in jobs}
            while running:
                done, running = wait(running, WAKE_SECONDS, FIRST_EXCEPTION)
                for job in done:
                    job.result()
        except BaseException:
            stop.set()
            raise
