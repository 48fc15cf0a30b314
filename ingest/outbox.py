"""Clusters on their way to the log. On Kafka they wait in a spool on disk, so that the broker can be away."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Self

from ..core import metrics
from ..core.errors import BrokerUnavailable, PasserbyError, TooLarge
from ..core.log import Log, Message, Topic
from ..core.log.camera_names import CameraNames
from ..core.log.cluster_topic import publish_clusters
from ..core.log.erasure_topic import all_erasures
from ..core.log.spool import Spool
from ..core.privacy.retention import expire_site
from ..core.records import CameraHealth, CameraSnapshot, Cluster, FinishedSource, decode, encode
from ..core.retry import retry_step
from ..core.settings import Settings

SENT_AT_ONCE = 64
RETRY_SECONDS = 1.0
WARNING_SECONDS = 60.0  # between two warnings of one kind
HEALTH_SECONDS = 10.0  # between reports on the live cameras
SHUTDOWN_SECONDS = 10.0  # that a stopping ingest waits for the spool to empty

logger = logging.getLogger("passerby")


class Outbox:
    """A file waits for room, and stops at a fault. A live camera cannot wait: its losses are counted and said."""

    def __init__(self, log: Log, settings: Settings, stop: threading.Event) -> None:
        self._log, self._stop, self._limit = log, stop, settings.spool_megabytes * 1e6
        self._spool = Spool(settings.data, settings.topic_prefix) if settings.kafka else None
        self._retention_seconds: float | None = None  # until the broker has told it
        self.erased = 0  # clusters that were sent, and not published as an erasure covers them
        self._incomplete: set[str] = set()  # cameras that lost a cluster since their last file ended
        if not self._spool:
            expire_site(log)
        self.health: dict[str, tuple[float | None, str]] = {}  # each live camera's last frame and problem
        self.snapshots: dict[str, CameraSnapshot] = {}  # by camera, until they are sent
        self._forgotten: set[str] = set()
        self.lost: list[str] = []  # the last warnings of lost clusters
        self._warned_at: dict[str, float] = {}
        self._wake, self._closing = threading.Event(), threading.Event()
        self._sender = threading.Thread(target=self._send_until_closed, name="outbox", daemon=True)
        metrics.SPOOL_LIMIT.set(self._limit if self._spool else 0)

    def send(self, clusters: Sequence[Cluster], live: bool, stop: threading.Event | None = None) -> None:
        """`stop` is the source's own, where it has one."""
        if not clusters:
            return
        try:
            if self._spool is None:
                self._publish(clusters)
            else:
                self._wait_for_room(self._spool, live, stop or self._stop)
                self._spooled(Topic.CLUSTERS, [Message(each.id, encode(each), each.camera) for each in clusters])
        except PasserbyError as error:
            if not live:
                raise
            self._lose(len(clusters), "no_space", str(error))

    def finish(self, key: str, source: FinishedSource) -> None:
        """Mark a file as done, behind its clusters."""
        if self._spool is None:
            self._mark_finished(Message(key, encode(source), source.camera))
        else:
            self._spooled(Topic.SOURCES, [Message(key, encode(source), source.camera)])

    def forget_camera(self, name: str) -> None:
        """It is no longer read on purpose, so it must not show as down."""
        self.health.pop(name, None)
        self._forgotten.add(name)

    def _mark_finished(self, message: Message) -> None:
        """Unless the file lost a cluster, which makes it worth reading again."""
        if message.camera not in self._incomplete:
            self._log.publish(Topic.SOURCES, [message])
        self._incomplete.discard(message.camera)

    def drain(self) -> bool:
        """Wait for the broker to take everything; only briefly, once asked to stop. Returns whether it did."""
        deadline = None
        while self._spool and self._spool.oldest(1):
            deadline = deadline or (time.monotonic() + SHUTDOWN_SECONDS if self._stop.is_set() else None)
            if not self._sender.is_alive() or (deadline and time.monotonic() > deadline):
                return False
            time.sleep(0.02)
        if not self._stop.is_set():
            with suppress(PasserbyError):
                self._send_snapshots()
        return True

    def _spooled(self, topic: Topic, messages: list[Message]) -> None:
        assert self._spool
        self._spool.add(topic, messages)
        metrics.SPOOL_BYTES.set(self._spool.bytes_used())
        self._wake.set()

    def _wait_for_room(self, spool: Spool, live: bool, stop: threading.Event) -> None:
        while spool.bytes_used() >= self._limit and spool.oldest(1):
            full = "The spool is full, as Kafka is away. Bring it back, or raise spool_megabytes."
            if live or stop.is_set():
                raise PasserbyError(full)
            self._warn("full", f"{full} The file waits meanwhile.")
            stop.wait(0.2)

    def _publish(self, clusters: Sequence[Cluster]) -> None:
        try:
            self.erased += len(clusters) - publish_clusters(self._log, clusters)
        except TooLarge as error:
            if len(clusters) == 1:
                self._incomplete.add(clusters[0].camera)
                return self._lose(1, "oversized", str(error))
            for cluster in clusters:
                self._publish([cluster])

    def _send_until_closed(self) -> None:
        reported = 0.0
        while not self._closing.is_set():
            self._wake.clear()
            busy = self._retry_step(self._send_some)
            self._retry_step(self._send_snapshots)
            if time.monotonic() - reported > HEALTH_SECONDS:
                reported = time.monotonic()
                self._retry_step(self._report_health)
            if not busy:
                self._wake.wait(RETRY_SECONDS)

    def _retry_step(self, step: Callable[[], bool]) -> bool:
        """No fault may end the sender's thread, or nothing more would be sent."""
        return bool(retry_step(step, "Ingest", self._closing, pause_seconds=lambda: RETRY_SECONDS, report=self._report))

    def _report(self, stage: str, error: Exception) -> None:
        metrics.STAGE_FAULTS.labels(stage.lower()).inc()
        kept = " Clusters wait in the spool meanwhile." if isinstance(error, BrokerUnavailable) else ""
        self._warn("fault", f"{error}{kept}")

    def _send_some(self) -> bool:
        if self._spool is None:
            return False
        self._spool.drop_expired(self._retention_seconds)
        self._report_losses(self._spool)
        if self._retention_seconds is None:
            self._expire()
        waiting = self._spool.oldest(SENT_AT_ONCE)
        self._report_losses(self._spool)  # again, so that no file is marked finished behind clusters that just expired
        for topic, run in groupby(waiting, lambda each: each[1]):
            numbers, _, messages = zip(*run)
            if topic is Topic.CLUSTERS:
                self._publish([decode(message.value, Cluster) for message in messages])
            else:
                for message in messages:
                    self._mark_finished(message)
            self._spool.remove(numbers)
        metrics.SPOOL_BYTES.set(self._spool.bytes_used() if waiting else 0)
        return bool(waiting)

    def _send_snapshots(self) -> bool:
        for name, snapshot in self.snapshots.copy().items():
            names, erased = CameraNames.read(self._log), all_erasures(self._log).spans
            cameras = [None, *names.all_of(name)]
            if not any(each.camera in cameras and each.start <= snapshot.time <= each.end for each in erased):
                self._log.put(Topic.SNAPSHOTS, names.current(name), snapshot)
            self.snapshots.pop(name, None)
        return False

    def _report_losses(self, spool: Spool) -> None:
        if losses := spool.take_losses():
            self._incomplete.update(losses)
            self._lose(losses.total(), "expired", "They waited in the spool for longer than retention_days.")

    def _expire(self) -> None:
        expire_site(self._log)
        self._retention_seconds = self._log.retention_seconds()

    def _report_health(self) -> bool:
        self._expire()
        names, forgotten = CameraNames.read(self._log), self._forgotten.copy()
        reports: dict[str, bytes | None] = dict.fromkeys(map(names.current, forgotten))
        for name, state in self.health.copy().items():
            reports[names.current(name)] = encode(CameraHealth(time.time(), *state))
        self._log.publish(Topic.CAMERAS, [Message(*each) for each in reports.items()])
        self._forgotten -= forgotten
        return False

    def _lose(self, count: int, cause: str, why: str) -> None:
        metrics.CLUSTERS_LOST.labels(cause).inc(count)
        line = f"Clusters are being lost. {why}"
        if self._warn(cause, line) and line not in self.lost:
            self.lost = [*self.lost[-99:], line]

    def _warn(self, kind: str, line: str) -> bool:
        due = time.monotonic() - self._warned_at.get(kind, -WARNING_SECONDS) >= WARNING_SECONDS
        if due:
            self._warned_at[kind] = time.monotonic()
            logger.warning("%s", line)
        return due

    def __enter__(self) -> Self:
        self._sender.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._wake.set()
        self._sender.join(1)  # it may be waiting on the broker, and all it holds is in the spool
        if self._spool and not self._sender.is_alive():
            self._spool.close()
