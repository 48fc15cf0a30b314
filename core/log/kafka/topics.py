"""Topics and their settings. Missing ones are made, and existing ones get the settings that passerby needs."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kafka.admin import ConfigResource
from kafka.errors import KafkaError, TopicAlreadyExistsError

from ...storage.clock import DAY
from ..interface import DEFAULT_RETENTION_SECONDS, Topic
from .connection import Connection

CATALOGUE = "catalogue"
TOPICS: tuple[str, ...] = (*Topic, CATALOGUE)
CLUSTER_PARTITIONS = 6
DESCRIBING_ATTEMPTS = 3


def compaction_seconds(retention_seconds: float) -> float:
    """How long a segment stays open. A deleted message's bytes go soon after its tombstone's segment is closed."""
    return min(max(retention_seconds / 10, 1), DAY / 2)


def prepare(connection: Connection, retention_seconds: float | None = None) -> tuple[str, float]:
    """Returns the log's identity and its retention, which is changed only if one is given."""
    with connection.admin() as admin:
        cluster, existing = admin.describe_cluster(), set(admin.list_topics())
        found = _describe(connection, admin, [topic for topic in TOPICS if connection.name(topic) in existing])
        retention = retention_seconds or _retention(found)
        if missing := [topic for topic in TOPICS if topic not in found]:
            _create(connection, admin, missing, retention, min(3, len(cluster["brokers"])))
        _reconcile(connection, admin, found, retention)
    return f"{cluster['cluster_id']}/{connection.prefix}", retention


def _needed(topic: str, retention_seconds: float) -> dict[str, str]:
    """Without these, the broker would drop what must be kept, or keep what must go."""
    if topic != CATALOGUE and not Topic(topic).expires:
        return {"cleanup.policy": "compact"}
    if topic == CATALOGUE:  # it must outlast what it lists
        retention_seconds = 2 * retention_seconds + DAY
    return {
        "cleanup.policy": "delete" if topic == CATALOGUE else "compact,delete",
        "retention.ms": str(math.ceil(retention_seconds * 1000)) if retention_seconds < math.inf else "-1",
        "retention.bytes": "-1",
    }


def _wanted(retention_seconds: float) -> dict[str, str]:
    lag = str(round(compaction_seconds(retention_seconds) * 1000))
    # With the broker's own timestamps, a producer's wrong clock can neither expire a message nor keep it.
    return {"segment.ms": lag, "max.compaction.lag.ms": lag, "message.timestamp.type": "LogAppendTime"}


def _retention(found: Mapping[str, Mapping[str, Any]]) -> float:
    """Each expiring topic holds the site's, so it outlives any one being made anew. A broker's default is not it."""
    is_in_use, chosen = Topic.ERASURES in found, []
    for topic in [topic for topic in Topic if topic.expires and topic in found]:  # the clusters come first
        milliseconds, policy = found[topic]["retention.ms"], found[topic]["cleanup.policy"]["value"]
        seconds = int(milliseconds["value"]) / 1000 if int(milliseconds["value"]) >= 0 else math.inf
        is_set_up = set(policy.split(",")) == {"compact", "delete"} and (is_in_use or seconds < math.inf)
        is_from_0_2 = is_in_use and Topic.SITE not in found  # which went by the clusters topic, whoever made it
        if milliseconds["config_source"] == "DYNAMIC_TOPIC_CONFIG" and (is_set_up or is_from_0_2):
            chosen.append(seconds)
    return chosen[0] if chosen else DEFAULT_RETENTION_SECONDS


def _describe(connection: Connection, admin: Any, topics: list[str]) -> dict[str, dict[str, Any]]:
    resources = [_resource(connection.name(topic), None) for topic in topics]
    for _ in range(DESCRIBING_ATTEMPTS):
        answer = admin.describe_configs(resources, config_filter="all").get("topic", {}) if topics else {}
        found = {topic: answer.get(connection.name(topic)) or {} for topic in topics}
        # The client drops the broker's error, which is a refusal unless another stage is making the topic just now.
        if all(found.values()):
            return found
        admin.wait_for_topics([connection.name(topic) for topic in topics])
    raise connection.denied("read the topics' settings (DescribeConfigs)")


def _create(connection: Connection, admin: Any, topics: list[str], retention_seconds: float, replicas: int) -> None:
    for topic in topics:
        configs = _needed(topic, retention_seconds) | _wanted(retention_seconds)
        options = {
            "num_partitions": CLUSTER_PARTITIONS if topic == Topic.CLUSTERS else 1,
            "replication_factor": replicas,
            "configs": configs | {"min.insync.replicas": str(max(1, replicas - 1))},
        }
        with suppress(TopicAlreadyExistsError):  # another stage started at the same moment
            admin.create_topics({connection.name(topic): options})
    admin.wait_for_topics([connection.name(topic) for topic in topics])


def _reconcile(
    connection: Connection, admin: Any, found: Mapping[str, Mapping[str, Any]], retention_seconds: float
) -> None:
    def differing(topic: str, configs: dict[str, str]) -> dict[str, str]:
        held = {name: ",".join(sorted(str(each["value"]).split(","))) for name, each in found[topic].items()}
        return {name: value for name, value in configs.items() if held.get(name, value) != value}

    needed = {topic: differing(topic, _needed(topic, retention_seconds)) for topic in found}
    changes = {topic: needed[topic] | differing(topic, _wanted(retention_seconds)) for topic in found}
    if not (resources := [_resource(connection.name(topic), each) for topic, each in changes.items() if each]):
        return
    outcomes = admin.alter_configs(resources, raise_on_unknown=False)["topic"]
    for topic, configs in needed.items():
        if configs and (outcome := outcomes[connection.name(topic)]) != "OK":
            listed = ", ".join(f"{name}={value}" for name, value in configs.items())
            what = f"set {listed} on {connection.name(topic)}"
            raise connection.denied(f"{what} (AlterConfigs)") if "Authoriz" in outcome else KafkaError(outcome)


def _resource(name: str, configs: dict[str, str] | None) -> ConfigResource:
    return ConfigResource("topic", name, configs)  # pyright: ignore[reportArgumentType]
