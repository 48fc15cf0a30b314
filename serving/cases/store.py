"""The cases topic, as every node holds it in memory.

Each decision, alert and claim has a key of its own, so that two nodes never overwrite each other's.
"""

import logging
import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any, Self

from ...core.errors import UnreadableRecord
from ...core.log import Log, Message, Position, Topic
from ...core.records import decode, encode
from .records import Alert, Case, CaseHeader, Claim, Decision, Leads, Watch

# A key is the case's id, one of these fields of Case, and for those that hold many, a name within it.
SINGLE = {"header": CaseHeader, "leads": Leads, "watch": Watch}
MANY = {"decisions": Decision, "alerts": Alert, "claims": Claim, "deliveries": float}

logger = logging.getLogger("passerby")


class CaseStore:
    def __init__(self, log: Log) -> None:
        self._log, self._lock = log, threading.RLock()
        self._position: Position = {}
        self._cases: dict[str, Case] = {}
        self._published: dict[str, float] = {}  # by key, oldest first

    def follow(self) -> Self:
        with self._lock:
            for entries, position in self._log.follow(Topic.CASES, self._position, 4096):
                expiry = self._log.expiry()
                for entry in entries:
                    self._published.pop(entry.message.key, None)
                    if entry.message.value is not None:
                        self._published[entry.message.key] = expiry.corrected(entry.published)
                self._apply([entry.message for entry in entries])
                self._position = position
            oldest = self._log.expiry().delete_before if self._published else 0
            expired = list(takewhile(lambda key: self._published[key] < oldest, self._published))
            for key in expired:
                del self._published[key]
            self._apply([Message(key, None) for key in expired])
        return self

    def get(self, name: str) -> Case | None:
        case = self._cases.get(name)
        return case if case and case.header else None

    def all(self) -> list[Case]:
        return [each for each in self._cases.copy().values() if each.header]

    def write(self, case: str, records: Mapping[str, object | None]) -> None:
        """By their keys within the case. None deletes one."""
        messages = [Message(f"{case}/{key}", None if each is None else encode(each)) for key, each in records.items()]
        self._log.publish(Topic.CASES, messages)
        self.follow()

    def delete(self, case: Case) -> None:
        keys = [*SINGLE, *(f"{part}/{name}" for part in MANY for name in getattr(case, part))]
        self.write(case.id, dict.fromkeys(keys))

    def _apply(self, messages: list[Message]) -> None:
        changes: dict[str, dict[str, Any]] = defaultdict(dict)
        for message in messages:
            name, part, within = [*message.key.split("/", 2), "", ""][:3]
            try:
                record = None if message.value is None else decode(message.value, (SINGLE | MANY)[part])
            except (KeyError, UnreadableRecord):
                logger.warning("Passed over the message %r in the cases topic.", message.key[:100])
                continue
            if part in SINGLE:
                changes[name][part] = record
            elif part in MANY:
                if part not in changes[name]:
                    changes[name][part] = dict(getattr(self._cases.get(name, Case(name)), part))
                changes[name][part].pop(within, None)
                changes[name][part] |= {} if record is None else {within: record}
        for name, changed in changes.items():
            self._cases[name] = replace(self._cases.get(name, Case(name)), **changed)
            if self._cases[name] == Case(name):
                del self._cases[name]
