"""Whether the log would take a search's audit line, as no search is answered without one."""

import threading
import time
import uuid

from ...core.log import Log, Topic

PROBE_SECONDS = 2.0
SILENT_SECONDS = 10.0  # without an answer from the log, after which the node is not ready


class LogProbe:
    """It runs on a thread of its own, since a node's steps may take minutes, and a broker's silence 30 s."""

    def __init__(self, log: Log) -> None:
        self._log, self._answered_at, self._is_suspect = log, time.monotonic(), False

    @property
    def is_healthy(self) -> bool:
        return not self._is_suspect and time.monotonic() - self._answered_at < SILENT_SECONDS

    def suspect(self) -> None:
        """After a request has failed. Only a write then shows that the log is well again."""
        self._is_suspect = True

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(PROBE_SECONDS):
            try:
                if self._is_suspect:
                    self._log.put(Topic.AUDIT, uuid.uuid4().hex, None)
                    self._is_suspect = False
                self._log.lag(Topic.SITE, {})
                self._answered_at = time.monotonic()
            except Exception:  # the node's own steps report it
                self._is_suspect = True
