"""Publishing clusters to the log, and reading them from it."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace

from .. import metrics
from ..errors import BadImage, UnreadableRecord
from ..images import decode_image
from ..records import Cluster, DeadLetter, decode, encode
from . import Entry, Log, Message, Position, Topic
from .camera_names import CameraNames
from .erasure_topic import all_erasures
from .interface import MAX_MESSAGE_BYTES

DEAD_LETTER_BYTES = MAX_MESSAGE_BYTES - 10_000

logger = logging.getLogger("passerby")


@dataclass(frozen=True)
class ClusterUpdate:
    id: str
    cluster: Cluster | None  # None where the cluster was deleted
    published: float


def publish_clusters(log: Log, clusters: Iterable[Cluster]) -> int:
    """Under their cameras' current names. Returns how many were published: the others have been erased."""
    erased, names = all_erasures(log), CameraNames.read(log)

    def is_erased(cluster: Cluster) -> bool:
        named = [replace(cluster, camera=name) for name in names.all_of(cluster.camera)]
        return any(erased.covers(each) or erased.has_same_person(each) for each in named)

    kept = [replace(each, camera=names.current(each.camera)) for each in clusters if not is_erased(each)]
    messages = [Message(each.id, encode(each), each.camera) for each in kept]
    log.publish(Topic.CLUSTERS, messages)
    for message in messages:
        metrics.CLUSTERS_PUBLISHED.labels(message.camera).inc()
    return len(messages)


def read_clusters(log: Log, position: Position, stage: str, limit: int = 256) -> tuple[list[ClusterUpdate], Position]:
    """The next clusters, whose crops all decode. An empty list means caught up. Bad messages become dead letters."""
    arrivals: list[ClusterUpdate] = []
    entries = None
    while not arrivals and entries != []:
        entries, position = log.read(Topic.CLUSTERS, position, limit)
        for entry in entries:
            try:
                arrivals.append(ClusterUpdate(entry.message.key, _cluster(entry.message), entry.published))
            except (UnreadableRecord, BadImage) as error:
                _send_to_dead_letters(log, entry, str(error), stage)
    metrics.LOG_LAG.labels(stage).set(log.lag(Topic.CLUSTERS, position) if arrivals else 0)
    return (_without_erased(log, arrivals) if arrivals else []), position


def _without_erased(log: Log, arrivals: list[ClusterUpdate]) -> list[ClusterUpdate]:
    """Another pipeline may publish an erased cluster again. Whoever meets it deletes it from the log."""
    erased = all_erasures(log)
    gone = {each.id for each in arrivals if each.cluster and erased.covers(each.cluster)}
    if gone:
        log.delete(Topic.CLUSTERS, sorted(gone))
        log.purge_deleted()
    return [ClusterUpdate(each.id, None, each.published) if each.id in gone else each for each in arrivals]


def _send_to_dead_letters(log: Log, entry: Entry, reason: str, stage: str) -> None:
    message, reason = entry.message, reason[:1000]
    letter = encode(DeadLetter(reason, (message.value or b"")[:DEAD_LETTER_BYTES]))
    log.publish(Topic.DEAD_LETTERS, [Message(message.key, letter, message.camera, entry.published)])
    metrics.UNREADABLE_MESSAGES.labels(stage).inc()
    logger.warning("Message %r went to the dead-letters topic. %s", message.key[:100], reason)


def _cluster(message: Message) -> Cluster | None:
    if message.value is None:
        return None
    cluster = decode(message.value, Cluster)
    if cluster.id != message.key:
        raise UnreadableRecord("Its key is not its cluster's id. See docs/formats.md.")
    for crop in cluster.crops:
        decode_image(crop.jpeg, "A crop")
    return cluster
