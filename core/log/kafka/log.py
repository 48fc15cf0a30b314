"""The log on Kafka. Readers assign themselves every partition, as each needs the whole topic."""

import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Self

from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError, KafkaTimeoutError
from kafka.structs import TopicPartition

from ...errors import PasserbyError, UnreadableRecord
from ...records import decode, encode
from ...retry import report_fault
from ...settings import Settings
from ...storage.clock import EARLIEST, Clock, Expiry
from ...storage.database import Database
from ..following import read_to_end
from ..interface import Entry, Log, Message, Position, Topic
from . import topics
from .connection import ANSWER_SECONDS, CONNECT_SECONDS, Connection
from .topics import CATALOGUE

CLOCK_FILE = "clock.sqlite"
SETTINGS_REFRESH_SECONDS = 60
BROKER_TIME_SECONDS = 3600
SWEEPS_PER_SEGMENT = 6
FILLER = b"passerby-filler"  # the key of tombstones that delete nothing, which readers are not shown
LAST_SWEEP_KEY = "tidied"  # a key of Topic.SITE
LISTED_AT_ONCE = 500
TIMEOUT_MS = ANSWER_SECONDS * 1000


class _Listing(NamedTuple):
    """A message without its value, as the catalogue holds it."""

    partition: int
    offset: int
    timestamp: int
    key: str
    camera: str | None  # None for a tombstone
    published: float

    @classmethod
    def of(cls, place: Any, message: Message, published: float) -> Self:
        camera = None if message.value is None else message.camera
        return cls(place.partition, place.offset, place.timestamp, message.key, camera, published)


class KafkaLog(Log):
    """The broker is first reached when it is needed."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.data, settings.retention_days)
        self._settings, self._connection = settings, Connection(settings)
        self._producer: KafkaProducer | None = None
        self._consumers: dict[str, KafkaConsumer] = {}
        self._producing, self._preparing, self._opening = threading.Lock(), threading.Lock(), threading.Lock()
        self._consuming = {topic: threading.Lock() for topic in topics.TOPICS}  # a consumer serves one thread at a time
        self._identity, self._retention_seconds, self._prepared_at = "", 0.0, -math.inf
        self._clock_file: Database | None = None
        self._broker_time: tuple[float, float] | None = None  # with the monotonic time at which it was read
        self._drift = 0.0
        self._tombstoning: threading.Thread | None = None

    def _prepare(self, older_than: float = math.inf, retention_seconds: float | None = None) -> None:
        if self._identity and time.monotonic() - self._prepared_at < older_than:
            return
        with self._preparing:
            if not self._identity or time.monotonic() - self._prepared_at >= older_than:
                self._identity, self._retention_seconds = topics.prepare(self._connection, retention_seconds)
                self._prepared_at = time.monotonic()

    def _publish(self, topic: Topic, messages: Sequence[Message]) -> None:
        with self._sending() as producer:
            name = self._connection.name(topic)
            deliveries = [producer.send(name, each.value, each.key.encode(), _headers(each)) for each in messages]
            # The producer has no back-pressure and reports a failure nowhere else.
            stored = [delivery.get(timeout=ANSWER_SECONDS + 5) for delivery in deliveries]
        if topic is Topic.CLUSTERS:
            self._list(
                [_Listing.of(at, each, each.published or at.timestamp / 1000) for at, each in zip(stored, messages)]
            )

    def _list(self, listings: Sequence[_Listing]) -> None:
        """Not waited for, as a gap in the catalogue only costs a download."""
        with suppress(PasserbyError), self._sending() as producer:
            for start in range(0, len(listings), LISTED_AT_ONCE):
                producer.send(self._connection.name(CATALOGUE), encode(listings[start : start + LISTED_AT_ONCE]))

    @contextmanager
    def _sending(self) -> Iterator[Any]:
        self._prepare()
        with self._connection.explained():
            with self._producing:
                producer = self._producer = self._producer or KafkaProducer(
                    **self._connection.options,
                    max_block_ms=TIMEOUT_MS,
                    request_timeout_ms=TIMEOUT_MS // 2,
                    delivery_timeout_ms=TIMEOUT_MS,
                    batch_size=256_000,
                    allow_auto_create_topics=False,
                )
            try:
                yield producer
            except KafkaError:
                # What it still holds would be batched with the next messages, and fail them too.
                with self._producing:
                    self._producer = None if self._producer is producer else self._producer
                producer.close(timeout=0)
                raise

    def read(self, topic: Topic, position: Position, limit: int = 256) -> tuple[list[Entry], Position]:
        while True:
            records, position = self._read(topic, position, limit)
            if (entries := [_entry(record) for record in records if record.key != FILLER]) or not records:
                return entries, position

    def _read(self, topic: str, position: Position, limit: int) -> tuple[list[Any], Position]:
        with self._consumer(topic) as consumer:
            unread = self._unread(consumer, position)
            records, reached = _poll(consumer, unread, limit)
        moved = {self._label(partition): offset for partition, offset in reached.items()}
        for record in records:
            label = f"{self._label(record)}/time"
            moved[label] = max(record.timestamp, moved.get(label, position.get(label, 0)))
        return records, position | moved

    def lag(self, topic: Topic, position: Position) -> int:
        with self._consumer(topic) as consumer:
            return sum(map(len, self._unread(consumer, position).values()))

    def held(self, topic: Topic) -> dict[str, tuple[str, float]]:
        return self._held(topic)

    def _held(self, topic: Topic, correcting: Expiry | None = None) -> dict[str, tuple[str, float]]:
        """Only messages that the catalogue lacks are downloaded. With `correcting`, they are then added to it."""
        listed, latest = self._catalogue() if topic is Topic.CLUSTERS else {}, {}
        with self._consumer(topic) as consumer:
            partitions = self._unread(consumer, {})
            firsts = consumer.offsets_for_times(dict.fromkeys(partitions, 0), TIMEOUT_MS)
            for partition, offsets in partitions.items():
                first = firsts[partition]
                # What is older than the first message was listed for a topic that has since been made anew.
                since = min(first.timestamp, self.now() * 1000) if first else 0
                known = {
                    each.offset: each
                    for each in listed.pop(partition.partition, [])
                    if each.timestamp >= since or each.timestamp < EARLIEST * 1000
                }
                offset = offsets.start
                while offset < offsets.stop:
                    if each := known.get(offset):
                        latest[each.key], offset = each, offset + 1
                        continue
                    records, reached = _poll(consumer, {partition: range(offset, offsets.stop)}, LISTED_AT_ONCE)
                    found = [_listing(record, correcting) for record in records if record.offset not in known]
                    for each in sorted([*found, *(known[each.offset] for each in records if each.offset in known)]):
                        latest[each.key] = each
                    if correcting and topic is Topic.CLUSTERS:
                        self._list(found)
                    offset = reached[partition]
        return {key: (each.camera, each.published) for key, each in latest.items() if each.camera is not None}

    def _catalogue(self) -> dict[int, list[_Listing]]:
        listed: dict[int, list[_Listing]] = {}
        for records, _ in read_to_end(lambda position: self._read(CATALOGUE, position, 5000), {}):
            for record in records:
                with suppress(UnreadableRecord):
                    for each in decode(record.value or b"", list[_Listing]):
                        listed.setdefault(each.partition, []).append(each)
        return listed

    def set_retention(self, seconds: float) -> None:
        self._prepare(0, seconds)

    def retention_seconds(self) -> float:
        self._prepare(SETTINGS_REFRESH_SECONDS)
        return self._retention_seconds

    @property
    def clock(self) -> Clock:
        with self._opening:
            self._clock_file = self._clock_file or Database(self.folder / CLOCK_FILE, "SELECT 1")
        return Clock(self._clock_file)

    def now(self) -> float:
        """The broker's time, once a stage has asked for it, since the broker stamps the messages."""
        return self._broker_time[0] + time.monotonic() - self._broker_time[1] if self._broker_time else time.time()

    def last_trusted_time(self) -> float:
        return self._fill(CATALOGUE, 0)

    def sync_clock(self) -> None:
        # A step of this machine's clock may be a suspend, which the monotonic clock does not count.
        drift = time.time() - time.monotonic()
        is_fresh = self._broker_time and time.monotonic() - self._broker_time[1] < BROKER_TIME_SECONDS
        if not is_fresh or abs(drift - self._drift) > SETTINGS_REFRESH_SECONDS:
            self._broker_time, self._drift = (self.last_trusted_time(), time.monotonic()), drift

    def _fill(self, topic: str, partition: int) -> float:
        """Returns the time that the broker gave the filler."""
        with self._sending() as producer:
            delivery = producer.send(self._connection.name(topic), None, FILLER, partition=partition)
            return delivery.get(timeout=ANSWER_SECONDS + 5).timestamp / 1000

    def _sweep(self, expiry: Expiry) -> None:
        """Whichever stage finds it due writes the tombstones, on a thread, as that takes long on a large site."""
        pause = topics.compaction_seconds(self.retention_seconds()) / SWEEPS_PER_SEGMENT
        last = float(self.table(Topic.SITE, str).get(LAST_SWEEP_KEY, 0))
        if abs(expiry.now - last) >= pause and not (self._tombstoning and self._tombstoning.is_alive()):
            self._tombstoning = threading.Thread(
                target=_write_tombstones, args=(self._settings, expiry, pause), daemon=True
            )
            self._tombstoning.start()

    def write_tombstones(self, expiry: Expiry, quiet_seconds: float) -> None:
        """Give what has expired a tombstone.

        The broker drops a segment by its newest message, and compaction merges old segments with new ones, so by
        itself it could keep a picture for weeks more.
        """
        for topic in [topic for topic in Topic if topic.expires]:
            ages = {key: expiry.corrected(published) for key, (_, published) in self._held(topic, expiry).items()}
            self.delete(topic, [key for key, published in ages.items() if published < expiry.delete_before])
            # Only a later message closes a segment, so that it can be compacted.
            with self._consumer(topic) as consumer:
                used = [partition for partition, offsets in self._unread(consumer, {}).items() if offsets]
                lately = dict.fromkeys(used, round((expiry.now - quiet_seconds) * 1000))
                recent = consumer.offsets_for_times(lately, TIMEOUT_MS) if used else {}
            for partition in [partition for partition in used if not recent[partition]]:
                self._fill(topic, partition.partition)
        self.put(Topic.SITE, LAST_SWEEP_KEY, str(expiry.now))

    def close(self) -> None:
        if self._tombstoning:
            self._tombstoning.join(CONNECT_SECONDS)
        if self._producer:
            self._producer.close(timeout=CONNECT_SECONDS)
        for consumer in self._consumers.values():
            consumer.close()
        if self._clock_file:
            self._clock_file.close()

    def _unread(self, consumer: Any, position: Position) -> dict[TopicPartition, range]:
        partitions = list(consumer.assignment())
        first = consumer.beginning_offsets(partitions, TIMEOUT_MS)
        last = consumer.end_offsets(partitions, TIMEOUT_MS)
        starts = {each: position.get(self._label(each), 0) for each in partitions}
        # An offset outside the partition means expiry, or a topic that was made anew.
        starts = {each: start if first[each] <= start <= last[each] else first[each] for each, start in starts.items()}
        # So does a message before the offset that is newer than all that have been read.
        newest = {each: position.get(f"{self._label(each)}/time") for each in partitions if first[each] < starts[each]}
        if times := {each: stamp + 1 for each, stamp in newest.items() if stamp}:
            for partition, later in consumer.offsets_for_times(times, TIMEOUT_MS).items():
                if later and later.offset < starts[partition]:
                    starts[partition] = later.offset
        return {each: range(starts[each], last[each]) for each in partitions}

    @contextmanager
    def _consumer(self, topic: str) -> Iterator[Any]:
        self._prepare()
        with self._consuming[topic], self._connection.explained():
            if topic not in self._consumers:
                self._consumers[topic] = KafkaConsumer(
                    **self._connection.options,
                    enable_auto_commit=False,
                    auto_offset_reset="earliest",
                    allow_auto_create_topics=False,
                    fetch_max_wait_ms=10,  # a waiting fetch holds up the offset requests behind it
                )
            consumer, name = self._consumers[topic], self._connection.name(topic)
            partitions = {TopicPartition(name, number) for number in consumer.partitions_for_topic(name)}
            if not partitions:
                raise KafkaError(f"topic {name} is missing")
            if partitions != consumer.assignment():
                consumer.assign(list(partitions))
            yield consumer

    def _label(self, place: Any) -> str:
        return f"{self._identity}/{place.partition}"


def _write_tombstones(settings: Settings, expiry: Expiry, quiet_seconds: float) -> None:
    try:
        with KafkaLog(settings) as log:  # with consumers of its own
            log.write_tombstones(expiry, quiet_seconds)
    except Exception as error:
        report_fault("Expiry", error)


def _listing(record: Any, correcting: Expiry | None) -> _Listing:
    entry = _entry(record)
    return _Listing.of(record, entry.message, correcting.corrected(entry.published) if correcting else entry.published)


def _poll(consumer: Any, unread: dict[TopicPartition, range], limit: int) -> tuple[list[Any], dict[Any, int]]:
    """Some of these offsets' records, in order, and the offset after them in each partition."""
    consumer.pause(*consumer.assignment() - unread.keys())
    consumer.resume(*unread)
    for partition, offsets in unread.items():
        if consumer.position(partition, TIMEOUT_MS) != offsets.start:
            consumer.seek(partition, offsets.start)
    records: list[Any] = []
    reached = {partition: offsets.start for partition, offsets in unread.items()}
    deadline = time.monotonic() + ANSWER_SECONDS
    while not records and any(reached[partition] < offsets.stop for partition, offsets in unread.items()):
        if time.monotonic() > deadline:
            raise KafkaTimeoutError("no messages came")
        records = [record for batch in consumer.poll(500, limit).values() for record in batch]
        reached = {partition: consumer.position(partition) or 0 for partition in unread}
    return sorted(records, key=lambda record: (record.partition, record.offset)), reached


def _headers(message: Message) -> list[tuple[str, bytes]]:
    age = [("published", b"%d" % round(message.published * 1000))] if message.published else []
    return [("camera", message.camera.encode()), *age]


def _entry(record: Any) -> Entry:
    headers = dict(record.headers)
    key, camera, published = record.key or b"", headers.get("camera") or b"", headers.get("published") or b""
    message = Message(key.decode(errors="replace"), record.value, camera.decode(errors="replace"))
    return Entry(message, (int(published) if published.isdigit() and len(published) < 16 else record.timestamp) / 1000)
