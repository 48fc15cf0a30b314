"""The interface that the embedded log and the Kafka log both implement."""

import logging
import math
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Generic, Self

from .. import metrics
from ..errors import PasserbyError, TooLarge, is_permanent
from ..records import AuditEntry, Record, decode, encode
from ..storage.clock import DAY, Clock, Expiry
from ..storage.disk import keep_reserve
from ..timestamps import iso
from .following import Position, read_to_end

DEFAULT_RETENTION_SECONDS = 30 * DAY
TOMBSTONE_SECONDS = DAY  # how long a deletion is kept for readers, as on Kafka
SWEEPS_PER_RETENTION, MAX_SWEEP_SECONDS = 100, 60
MESSAGES_AT_ONCE = 5000
MAX_MESSAGE_BYTES = 960_000  # inside the default limit of every Kafka broker


logger = logging.getLogger("passerby")


class Topic(StrEnum):
    CLUSTERS = "clusters"
    SOURCES = "sources"
    MODELS = "models"
    CHOICE = "choice"
    TOKENS = "tokens"
    AUDIT = "searches"
    VERDICTS = "verdicts"
    CONSTRAINTS = "constraints"
    IDENTITIES = "identities"
    REFINEMENTS = "refinements"
    CAMERAS = "cameras"
    DEAD_LETTERS = "dead-letters"
    ERASURES = "erasures"
    CAMERA_GRAPH = "camera-graph"
    CAMERA_NAMES = "camera-names"
    SNAPSHOTS = "snapshots"
    CASES = "cases"
    SITE = "site"

    @property
    def expires(self) -> bool:
        return self in (
            Topic.CLUSTERS,
            Topic.SOURCES,
            Topic.CONSTRAINTS,
            Topic.IDENTITIES,
            Topic.CAMERAS,
            Topic.DEAD_LETTERS,
            Topic.SNAPSHOTS,
            Topic.CASES,
        )


@dataclass(frozen=True)
class Message:
    key: str
    value: bytes | None  # None deletes the key
    camera: str = ""
    published: float | None = field(default=None, compare=False)  # set to keep a message's age when it is copied


@dataclass(frozen=True)
class Entry:
    message: Message
    published: float  # UTC seconds


class Log(ABC):
    """Keyed topics in which the latest value of a key counts.

    A reader may meet a key more than once, so it must be idempotent. It keeps its own position,
    and stores it in the same transaction as what it made of the messages.
    """

    def __init__(self, folder: Path, retention_days: float | None) -> None:
        """`retention_days` is what the settings ask for. Only `expire` acts on it."""
        self.folder, self._asked_retention = folder, retention_days and retention_days * DAY
        self._tables: dict[Topic, Table] = {}
        self._sweeping, self._swept_at, self._leapt_at = threading.Lock(), -math.inf, None

    def publish(self, topic: Topic, messages: Sequence[Message]) -> None:
        """Return once every message is durable, or raise."""
        for message in messages:
            if len(message.value or b"") > MAX_MESSAGE_BYTES:
                raise TooLarge(f"Message {message.key} is over {MAX_MESSAGE_BYTES:,} bytes. Use fewer crops.")
        for start in range(0, len(messages), MESSAGES_AT_ONCE):
            self._publish(topic, messages[start : start + MESSAGES_AT_ONCE])

    @abstractmethod
    def _publish(self, topic: Topic, messages: Sequence[Message]) -> None: ...

    @abstractmethod
    def read(self, topic: Topic, position: Position, limit: int = 256) -> tuple[list[Entry], Position]:
        """Up to `limit` entries after `position`, and the position after them. No entries means caught up."""

    @abstractmethod
    def lag(self, topic: Topic, position: Position) -> int:
        """How many offsets lie after `position`."""

    @abstractmethod
    def held(self, topic: Topic) -> dict[str, tuple[str, float]]:
        """For each key that has a value, its camera and when it was published."""

    def count_by_camera(self, topic: Topic) -> dict[str, int]:
        return dict(Counter(camera for camera, _ in self.held(topic).values()))

    @abstractmethod
    def set_retention(self, seconds: float) -> None: ...

    @abstractmethod
    def retention_seconds(self) -> float: ...

    @property
    @abstractmethod
    def clock(self) -> Clock: ...

    def now(self) -> float:
        return time.time()

    def last_trusted_time(self) -> float:
        """The present, or else the last time for which there is more than this process's clock to go by."""
        return self.clock.last_trusted_time(time.time())

    def expiry(self) -> Expiry:
        """What is past the retention. This changes nothing."""
        return self.clock.expiry(self.now(), self.retention_seconds())

    def expire(self, believe_clock: bool = False) -> Expiry:
        """Drop what is past the retention, as the caller must from its own stores. Only for stages and admins."""
        with self._sweeping:
            if self._asked_retention:
                self._adopt_retention(self._asked_retention)
                self._asked_retention = None
            retention = self.retention_seconds()
            pause = min(retention / SWEEPS_PER_RETENTION, MAX_SWEEP_SECONDS)
            is_due = believe_clock or time.monotonic() - self._swept_at >= pause
            if is_due:
                self.sync_clock()
            expiry = self.clock.advance(self.now(), retention, believe_clock)
            self._report_leap(expiry)
            if is_due:
                self._sweep(expiry)
                keep_reserve(self.folder)
                self._swept_at = time.monotonic()
            return expiry

    def _adopt_retention(self, seconds: float) -> None:
        if math.isclose(seconds, kept := self.retention_seconds(), abs_tol=0.001):
            return
        is_new, days = self.is_empty(Topic.CLUSTERS), (kept / DAY, seconds / DAY)
        if seconds < kept and not is_new:
            return logger.warning(
                "This site keeps pictures for %g days, not the %g of retention_days. To shorten that, run "
                "`passerby retention %g`.",
                *days,
                days[1],
            )
        try:
            self.set_retention(seconds)
        except PasserbyError as error:
            if not is_permanent(error):
                raise
            return logger.warning("retention_days is not applied. %s", error)  # it must not hold up the clusters
        if not is_new:
            detail = "from {:g} to {:g} days".format(*days)
            self.put(
                Topic.AUDIT,
                uuid.uuid4().hex,
                AuditEntry("retention_days", time.time(), "", (), "retention", "", detail),
            )
            logger.warning("The setting retention_days has lengthened this site's retention %s.", detail)

    def _report_leap(self, expiry: Expiry) -> None:
        metrics.CLOCK_IN_DOUBT.set(expiry.leapt_at is not None)
        if expiry.leapt_at not in (None, self._leapt_at):
            logger.warning(
                "The clock says %s, long %s this site last ran, so expiry waits. "
                "Correct it; or if it is right, wait or run `passerby retention --expire`.",
                iso(expiry.now),
                "before" if expiry.delete_before == expiry.hide_before else "after",
            )
        self._leapt_at = expiry.leapt_at

    def sync_clock(self) -> None:  # noqa: B027
        """Synchronise `now` with the clock that stamps the messages."""

    @abstractmethod
    def _sweep(self, expiry: Expiry) -> None: ...

    def delete(self, topic: Topic, keys: Sequence[str]) -> None:
        self.publish(topic, [Message(key, None) for key in keys])

    def purge_deleted(self) -> None:  # noqa: B027
        """Drop the bytes of deleted messages now, where that is in our hands."""

    @abstractmethod
    def close(self) -> None: ...

    def put(self, topic: Topic, key: str, record: object | None) -> None:
        self.publish(topic, [Message(key, None if record is None else encode(record))])

    def follow(self, topic: Topic, position: Position, limit: int = 256) -> Iterator[tuple[list[Entry], Position]]:
        """Batches of all the entries after `position`, each with the position after it."""
        return read_to_end(lambda at: self.read(topic, at, limit), position)

    def scan(self, topic: Topic) -> Iterator[Entry]:
        return (entry for entries, _ in self.follow(topic, {}) for entry in entries)

    def is_empty(self, topic: Topic) -> bool:
        return not self.read(topic, {}, 1)[0]

    def table(self, topic: Topic, kind: type[Record]) -> dict[str, Record]:
        """The latest record of each key, oldest first."""
        table = Table(self, topic, kind)
        return (table if topic.expires else self._tables.setdefault(topic, table)).records()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Table(Generic[Record]):
    """A topic's latest records, for asking again and again: each call reads only what is new."""

    def __init__(self, log: Log, topic: Topic, kind: type[Record]) -> None:
        self._log, self._topic, self._kind, self._lock = log, topic, kind, threading.Lock()
        self._records: dict[str, Record] = {}
        self._position: Position = {}
        self._read_at = time.time()

    def records(self) -> dict[str, Record]:
        with self._lock:
            if abs(time.time() - self._read_at) > TOMBSTONE_SECONDS / 2:  # or a revoked token could be missed
                self._records, self._position = {}, {}
            for entries, position in self._log.follow(self._topic, self._position):
                for message in (entry.message for entry in entries):
                    self._records.pop(message.key, None)
                    if message.value is not None:
                        self._records[message.key] = decode(message.value, self._kind)
                self._position = position
            self._read_at = time.time()
            return dict(self._records)
