"""The audit log: who looked at whom, and who erased what."""

import getpass
import os
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass

from ..log import Log, Topic
from ..records import AuditEntry

MAX_CLUSTERS = 10_000  # named in one line; its detail has the count
MAX_REASON_CHARACTERS = 500
DOWNLOAD_SECONDS = 600


@dataclass(frozen=True)
class Requester:
    who: str
    reason: str = ""


def command_line_user() -> str:
    try:
        return f"{getpass.getuser()} (command line)"
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()} (command line)"


def record_audit(
    log: Log,
    requester: Requester,
    action: str,
    clusters: Iterable[str],
    model: str = "",
    detail: str = "",
    key: str = "",
) -> None:
    """Call this before showing anything, so that nothing is shown if it cannot be logged.

    A `key` makes one line of what several nodes record.
    """
    named = tuple(clusters)[:MAX_CLUSTERS]
    reason = requester.reason[:MAX_REASON_CHARACTERS].encode(errors="replace").decode()
    log.put(
        Topic.AUDIT,
        key or uuid.uuid4().hex,
        AuditEntry(requester.who, time.time(), model, named, action, reason, detail),
    )


class Downloads:
    """One line stands for all of someone's downloads from a cluster in ten minutes, as a player makes many."""

    def __init__(self, log: Log, action: str) -> None:
        self._action = action
        self._log, self._recorded, self._since = log, set[tuple[Requester, str]](), time.monotonic()

    def record(self, requester: Requester, cluster: str, model: str) -> None:
        if time.monotonic() - self._since > DOWNLOAD_SECONDS:
            self._recorded, self._since = set(), time.monotonic()
        if (requester, cluster) not in self._recorded:
            record_audit(self._log, requester, self._action, [cluster], model)
            self._recorded.add((requester, cluster))
