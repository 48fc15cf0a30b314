"""Who looked at whom, and who erased what."""

import getpass
import os
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass

from ..log import Log, Topic
from ..records import Search

MOST_CLUSTERS = 10_000  # named in one line; its detail has the count
MAX_REASON_CHARACTERS = 500
DOWNLOAD_SECONDS = 600


@dataclass(frozen=True)
class Asker:
    who: str
    reason: str = ""


def command_line_user() -> str:
    try:
        return f"{getpass.getuser()} (command line)"
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()} (command line)"


def note(log: Log, asker: Asker, action: str, clusters: Iterable[str], model: str = "", detail: str = "") -> None:
    """Call this before showing anything, so that nothing is shown if it cannot be logged."""
    named, reason = (
        tuple(clusters)[:MOST_CLUSTERS],
        asker.reason[:MAX_REASON_CHARACTERS].encode(errors="replace").decode(),
    )
    log.put(Topic.SEARCHES, uuid.uuid4().hex, Search(asker.who, time.time(), model, named, action, reason, detail))


class CropDownloads:
    """One line stands for all of someone's downloads from a cluster in ten minutes, as a page fetches many."""

    def __init__(self, log: Log) -> None:
        self._log, self._noted, self._since = log, set[tuple[Asker, str]](), time.monotonic()

    def note(self, asker: Asker, cluster: str, model: str) -> None:
        if time.monotonic() - self._since > DOWNLOAD_SECONDS:
            self._noted, self._since = set(), time.monotonic()
        if (asker, cluster) not in self._noted:
            note(self._log, asker, "crops", [cluster], model)
            self._noted.add((asker, cluster))
