"""The contract that both logs keep."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Generic, Self

from ..errors import PasserbyError
from ..records import Record, decode, encode

DEFAULT_RETENTION_SECONDS = 30 * 86400
MESSAGES_AT_ONCE = 5000
MAX_MESSAGE_BYTES = 960_000  # inside the default limit of every Kafka broker

# The next offset to read in each partition. The names include the log's identity, so a position
# from one log reads another from its start.
Position = dict[str, int]


class BrokerAway(PasserbyError):
    """Kafka did not do what was asked. Trying again later may work."""


class TooLarge(PasserbyError):
    """A message that the log will never take."""


class Topic(StrEnum):
    CLUSTERS = "clusters"
    SOURCES = "sources"
    MODELS = "models"
    CHOICE = "choice"
    TOKENS = "tokens"
    SEARCHES = "searches"
    VERDICTS = "verdicts"
    CONSTRAINTS = "constraints"
    IDENTITIES = "identities"
    REFINEMENTS = "refinements"
    CAMERAS = "cameras"
    DEAD_LETTERS = "dead-letters"
    ERASURES = "erasures"
    CAMERA_GRAPH = "camera-graph"

    @property
    def expires(self) -> bool:
        return self in (
            Topic.CLUSTERS,
            Topic.SOURCES,
            Topic.CONSTRAINTS,
            Topic.IDENTITIES,
            Topic.CAMERAS,
            Topic.DEAD_LETTERS,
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
    def count_by_camera(self, topic: Topic) -> dict[str, int]:
        """Distinct keys that have a value."""

    @abstractmethod
    def set_retention(self, seconds: float) -> None: ...

    @abstractmethod
    def retention_seconds(self) -> float: ...

    def expire(self) -> float:
        """Drop what is past the retention. Returns the time of publication before which readers must drop it too."""
        return time.time() - self.retention_seconds()

    def scrub(self) -> None:  # noqa: B027
        """Drop the bytes of deleted messages now, where that is in our hands."""

    @abstractmethod
    def close(self) -> None: ...

    def put(self, topic: Topic, key: str, record: object | None) -> None:
        self.publish(topic, [Message(key, None if record is None else encode(record))])

    def scan(self, topic: Topic) -> Iterator[Entry]:
        entries, position = self.read(topic, {})
        while entries:
            yield from entries
            entries, position = self.read(topic, position)

    def table(self, topic: Topic, kind: type[Record]) -> dict[str, Record]:
        """The latest record of each key, oldest first."""
        return Table(self, topic, kind).records()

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

    def records(self) -> dict[str, Record]:
        with self._lock:
            while (read := self._log.read(self._topic, self._position))[0]:
                for message in (entry.message for entry in read[0]):
                    self._records.pop(message.key, None)
                    if message.value is not None:
                        self._records[message.key] = decode(message.value, self._kind)
                self._position = read[1]
            return dict(self._records)
