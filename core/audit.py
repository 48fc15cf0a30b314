"""Who looked at whom, and who erased what."""

import getpass
import os
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass

from .log import Log, Topic
from .records import Search

MOST_CLUSTERS = 10_000  # named in one line; its detail has the count
MAX_REASON_CHARACTERS = 500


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
