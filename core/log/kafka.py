"""The log on Kafka. Readers assign themselves every partition, as each needs the whole topic."""

import logging
import math
import ssl
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.admin import ConfigResource
from kafka.errors import KafkaError, KafkaTimeoutError, MessageSizeTooLargeError, TopicAlreadyExistsError
from kafka.structs import TopicPartition

from ..errors import PasserbyError, first_line
from ..settings import Settings
from .interface import DEFAULT_RETENTION_SECONDS, BrokerAway, Entry, Log, Message, Position, TooLarge, Topic

CLUSTER_PARTITIONS = 6
CONNECT_SECONDS = 5
ANSWER_SECONDS = 30
RETENTION_REFRESH_SECONDS = 60
PROMPT_COMPACTION = {"segment.ms": "86400000", "max.compaction.lag.ms": "86400000"}  # erased bytes go in about a day

logging.getLogger("kafka").setLevel(logging.CRITICAL)  # it logs each retry; we report the outcome


class KafkaLog(Log):
    def __init__(self, settings: Settings) -> None:
        self._servers, self._prefix = str(settings.kafka), settings.topic_prefix
        self._client: dict[str, Any] = _security(settings) | {
            "bootstrap_servers": self._servers.split(","),
            "client_id": "passerby",
            "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
            "reconnect_backoff_max_ms": 2000,
        }
        self._producer: KafkaProducer | None = None
        self._consumers: dict[Topic, KafkaConsumer] = {}
        self._producing = threading.Lock()
        self._consuming = {topic: threading.Lock() for topic in Topic}  # a consumer serves one thread at a time
        self._retention_seconds, self._retention_read_at = 0.0, -math.inf
        self._identity = self._prepare_topics()

    def _prepare_topics(self) -> str:
        expiring = {"cleanup.policy": "compact,delete", "retention.ms": str(DEFAULT_RETENTION_SECONDS * 1000)}
        with self._admin() as admin:
            cluster, existing = admin.describe_cluster(), set(admin.list_topics())
            replicas = min(3, len(cluster["brokers"]))
            common = PROMPT_COMPACTION | {"min.insync.replicas": str(max(1, replicas - 1))}
            missing = [topic for topic in Topic if self._name(topic) not in existing]
            if Topic.ERASURES in missing and Topic.CLUSTERS not in missing:  # a site from before there were erasures
                admin.alter_configs([self._resource(Topic.CLUSTERS, PROMPT_COMPACTION)])
                expiring["retention.ms"] = self._retention_milliseconds(admin)
            for topic in missing:
                options = {
                    "num_partitions": CLUSTER_PARTITIONS if topic is Topic.CLUSTERS else 1,
                    "replication_factor": replicas,
                    "configs": common | (expiring if topic.expires else {"cleanup.policy": "compact"}),
                }
                with suppress(TopicAlreadyExistsError):  # another stage started at the same moment
                    admin.create_topics({self._name(topic): options})
            admin.wait_for_topics([self._name(topic) for topic in Topic])
        return f"{cluster['cluster_id']}/{self._prefix}"

    def _publish(self, topic: Topic, messages: Sequence[Message]) -> None:
        with self._explained(), self._sending() as producer:
            deliveries = [
                producer.send(
                    self._name(topic),
                    each.value,
                    each.key.encode(),
                    [("camera", each.camera.encode())],
                    timestamp_ms=round(each.published * 1000) if each.published else None,
                )
                for each in messages
            ]
            # The producer has no back-pressure and reports a failure nowhere else.
            for delivery in deliveries:
                delivery.get(timeout=ANSWER_SECONDS + 5)

    @contextmanager
    def _sending(self) -> Iterator[KafkaProducer]:
        with self._producing:
            producer = self._producer = self._producer or KafkaProducer(
                **self._client,
                max_block_ms=ANSWER_SECONDS * 1000,
                request_timeout_ms=ANSWER_SECONDS * 500,
                delivery_timeout_ms=ANSWER_SECONDS * 1000,
                batch_size=256_000,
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
        with self._consumer(topic) as consumer:
            unread = self._unread(consumer, position)
            for partition, offsets in unread.items():
                if consumer.position(partition, ANSWER_SECONDS * 1000) != offsets.start:
                    consumer.seek(partition, offsets.start)
            records: list[Any] = []
            reached = {partition: offsets.start for partition, offsets in unread.items()}
            deadline = time.monotonic() + ANSWER_SECONDS
            while not records and any(reached[partition] < offsets.stop for partition, offsets in unread.items()):
                if time.monotonic() > deadline:
                    raise KafkaTimeoutError("no messages came")
                records = [record for batch in consumer.poll(500, limit).values() for record in batch]
                reached = {partition: consumer.position(partition) or 0 for partition in unread}
        entries = [_entry(record) for record in sorted(records, key=lambda record: (record.partition, record.offset))]
        return entries, position | {self._label(partition): offset for partition, offset in reached.items()}

    def lag(self, topic: Topic, position: Position) -> int:
        with self._consumer(topic) as consumer:
            return sum(map(len, self._unread(consumer, position).values()))

    def count_by_camera(self, topic: Topic) -> dict[str, int]:
        messages = (entry.message for entry in self.scan(topic))
        cameras = {message.key: None if message.value is None else message.camera for message in messages}
        return dict(Counter(camera for camera in cameras.values() if camera is not None))

    def set_retention(self, seconds: float) -> None:
        change = {"retention.ms": str(math.ceil(seconds * 1000))}
        with self._admin() as admin:
            outcomes = admin.alter_configs([self._resource(topic, change) for topic in Topic if topic.expires])
            if refusals := [outcome for outcome in outcomes["topic"].values() if outcome != "OK"]:
                raise KafkaError(refusals[0])
        self._retention_seconds, self._retention_read_at = seconds, time.monotonic()

    def retention_seconds(self) -> float:
        """The broker does the dropping."""
        if time.monotonic() - self._retention_read_at > RETENTION_REFRESH_SECONDS:
            with self._admin() as admin:
                milliseconds = int(self._retention_milliseconds(admin))
            self._retention_seconds = milliseconds / 1000 if milliseconds >= 0 else math.inf
            self._retention_read_at = time.monotonic()
        return self._retention_seconds

    def close(self) -> None:
        if self._producer:
            self._producer.close(timeout=CONNECT_SECONDS)
        for consumer in self._consumers.values():
            consumer.close()

    def _retention_milliseconds(self, admin: Any) -> str:
        configs = admin.describe_configs([self._resource(Topic.CLUSTERS, None)], config_filter="all")
        return configs["topic"][self._name(Topic.CLUSTERS)]["retention.ms"]["value"]

    def _unread(self, consumer: Any, position: Position) -> dict[TopicPartition, range]:
        partitions = list(consumer.assignment())
        first = consumer.beginning_offsets(partitions, ANSWER_SECONDS * 1000)
        last = consumer.end_offsets(partitions, ANSWER_SECONDS * 1000)
        unread = {}
        for partition in partitions:
            offset = position.get(self._label(partition), 0)
            # An offset outside the partition means expiry, or a topic that was made anew.
            kept = first[partition] <= offset <= last[partition]
            unread[partition] = range(offset if kept else first[partition], last[partition])
        return unread

    @contextmanager
    def _consumer(self, topic: Topic) -> Iterator[KafkaConsumer]:
        with self._consuming[topic], self._explained():
            if topic not in self._consumers:
                self._consumers[topic] = KafkaConsumer(
                    **self._client,
                    enable_auto_commit=False,
                    auto_offset_reset="earliest",
                    fetch_max_wait_ms=10,  # a waiting fetch holds up the offset requests behind it
                )
            consumer, name = self._consumers[topic], self._name(topic)
            partitions = {TopicPartition(name, number) for number in consumer.partitions_for_topic(name)}
            if not partitions:
                raise KafkaError(f"topic {name} is missing")
            if partitions != consumer.assignment():
                consumer.assign(list(partitions))
            yield consumer

    @contextmanager
    def _admin(self) -> Iterator[Any]:
        with self._explained(), closing(KafkaAdminClient(**self._client)) as admin:
            yield admin

    def _resource(self, topic: Topic, configs: dict[str, str] | None) -> ConfigResource:
        return ConfigResource("topic", self._name(topic), configs)  # pyright: ignore[reportArgumentType]

    def _name(self, topic: Topic) -> str:
        return f"{self._prefix}.{topic}"

    def _label(self, partition: TopicPartition) -> str:
        return f"{self._identity}/{partition.partition}"

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except MessageSizeTooLargeError:
            raise TooLarge(
                f"Kafka at {self._servers} refused a message as too large. Raise its message.max.bytes to 1000000."
            ) from None
        except KafkaError as error:
            raise BrokerAway(
                f"Kafka at {self._servers} is unreachable or refused ({first_line(error)}). Check the address, "
                "the kafka_* settings and that the broker runs, or leave out --kafka to use the embedded log."
            ) from error


def _security(settings: Settings) -> dict[str, Any]:
    options: dict[str, Any] = {"security_protocol": "SSL" if settings.kafka_tls else "PLAINTEXT"}
    if settings.kafka_tls:
        try:
            context = options["ssl_context"] = ssl.create_default_context(cafile=settings.kafka_ca_file)
            if settings.kafka_certificate_file:
                context.load_cert_chain(settings.kafka_certificate_file, settings.kafka_key_file)
        except OSError as error:
            raise PasserbyError(
                f"Cannot load the kafka_*_file settings: {first_line(error)}. Name PEM files that exist."
            ) from None
    if settings.kafka_user:
        options |= {
            "security_protocol": f"SASL_{options['security_protocol']}",
            "sasl_mechanism": settings.kafka_sasl,
            "sasl_plain_username": settings.kafka_user,
            "sasl_plain_password": settings.kafka_password.get_secret_value(),
        }
    return options


def _entry(record: Any) -> Entry:
    key, camera = record.key or b"", dict(record.headers).get("camera") or b""
    message = Message(key.decode(errors="replace"), record.value, camera.decode(errors="replace"))
    return Entry(message, record.timestamp / 1000)
