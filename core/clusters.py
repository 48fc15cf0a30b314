"""Clusters into and out of the log."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

from . import metrics
from .images import BadImage, decode_image
from .log import Log, Message, Position, Topic
from .records import Cluster, UnreadableRecord, decode, encode

logger = logging.getLogger("passerby")


@dataclass(frozen=True)
class Arrival:
    id: str
    cluster: Cluster | None  # None where the cluster was deleted
    published: float


def publish_clusters(log: Log, clusters: Iterable[Cluster]) -> None:
    messages = [Message(cluster.id, encode(cluster), cluster.camera) for cluster in clusters]
    log.publish(Topic.CLUSTERS, messages)
    for message in messages:
        metrics.CLUSTERS_PUBLISHED.labels(message.camera).inc()


def read_clusters(log: Log, position: Position, stage: str, limit: int = 256) -> tuple[list[Arrival], Position]:
    """The next clusters, each with crops that decode. None means caught up; a bad message is reported and passed."""
    arrivals: list[Arrival] = []
    entries = None
    while not arrivals and entries != []:
        entries, position = log.read(Topic.CLUSTERS, position, limit)
        for entry in entries:
            try:
                arrivals.append(Arrival(entry.message.key, _cluster(entry.message), entry.published))
            except (UnreadableRecord, BadImage) as error:
                metrics.UNREADABLE_MESSAGES.labels(stage).inc()
                logger.warning("Skipped message %r. %s", entry.message.key, error)
    metrics.LOG_LAG.labels(stage).set(log.lag(Topic.CLUSTERS, position) if arrivals else 0)
    return arrivals, position


def _cluster(message: Message) -> Cluster | None:
    if message.value is None:
        return None
    cluster = decode(message.value, Cluster)
    if cluster.id != message.key:
        raise UnreadableRecord("Its key is not its cluster's id. See docs/formats.md.")
    for crop in cluster.crops:
        decode_image(crop.jpeg, "A crop")
    return cluster
