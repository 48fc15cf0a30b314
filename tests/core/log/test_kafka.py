"""What only Kafka does, against a real broker."""

import os
import time
from contextlib import suppress
from pathlib import Path

import pytest
import scenes
from kafka import KafkaAdminClient, KafkaProducer
from kafka.admin import ConfigResource
from passerby.core.log import Message, Topic, open_log
from passerby.core.log.cluster_topic import publish_clusters, read_clusters
from passerby.core.log.kafka import log as module
from passerby.core.records import encode
from running import eventually, missing


@pytest.fixture
def settings(settings, kafka):
    return settings.model_copy(update=kafka)


@pytest.fixture
def admin(settings):
    yield (admin := KafkaAdminClient(bootstrap_servers=settings.kafka))
    admin.close()


def send_as_another_program(settings, cluster, **options):
    producer = KafkaProducer(bootstrap_servers=settings.kafka, **options)
    headers = [("camera", cluster.camera.encode())]
    producer.send(f"{settings.topic_prefix}.clusters", encode(cluster), cluster.id.encode(), headers).get(30)
    producer.close()


def make(admin, name, configs=None):
    admin.create_topics({name: {"num_partitions": 1, "replication_factor": 1, "configs": configs or {}}})
    admin.wait_for_topics([name])


def test_compressed_batches_are_read(log, settings):
    clusters = [scenes.cluster(person, 0) for person in range(4)]
    for cluster, codec in zip(clusters, ("gzip", "lz4", "snappy", "zstd")):
        send_as_another_program(settings, cluster, compression_type=codec)
    assert {entry.message.key for entry in log.scan(Topic.CLUSTERS)} == {each.id for each in clusters}


@pytest.mark.parametrize("configs", [None, {"retention.ms": "-1"}])
def test_topics_that_were_made_beforehand_are_mended(settings, admin, configs):
    names = [f"{settings.topic_prefix}.{topic}" for topic in (Topic.TOKENS, Topic.CLUSTERS)]
    for name in names:
        make(admin, name, configs)
    with open_log(settings) as log:
        assert log.retention_seconds() == 30 * 86400
    tokens, clusters = (
        admin.describe_configs([ConfigResource("topic", name)], config_filter="all")["topic"][name] for name in names
    )
    assert (tokens["cleanup.policy"]["value"], clusters["retention.ms"]["value"]) == ("compact", str(30 * 86_400_000))


def test_a_topic_that_was_made_anew_is_read_from_its_start_and_keeps_the_retention(settings, admin):
    make(admin, name := f"{settings.topic_prefix}.clusters")
    with open_log(settings) as log:
        log.set_retention(90 * 86400)
        publish_clusters(log, scenes.site(1))
        position = read_clusters(log, {}, "test")[1]
    admin.delete_topics([name])

    def made_again():
        with suppress(Exception):
            return make(admin, name) or True

    eventually(made_again)
    with open_log(settings) as log:
        send_as_another_program(settings, foreign := scenes.cluster(9, 0, camera=7))
        publish_clusters(log, later := scenes.site(2, first=5))
        assert [each.cluster for each in read_clusters(log, position, "test")[0]] == [foreign, *later]
        assert log.count_by_camera(Topic.CLUSTERS) == {"cam0": 2, "cam1": 2, "cam7": 1}
        assert log.retention_seconds() == 90 * 86400


def test_counting_downloads_no_picture_that_passerby_published(settings, monkeypatch):
    with open_log(settings) as log:
        publish_clusters(log, clusters := scenes.site(10))
        log.delete(Topic.CLUSTERS, [clusters[0].id])
    downloaded, poll = [], module._poll
    monkeypatch.setattr(module, "_poll", lambda *given: downloaded.extend((found := poll(*given))[0]) or found)
    with open_log(settings) as log:
        assert log.count_by_camera(Topic.CLUSTERS) == {"cam0": 9, "cam1": 10}
    assert not [record for record in downloaded if record.topic.endswith(".clusters")]


def test_the_broker_stamps_messages_whatever_the_producers_clock_says(log, monkeypatch):
    log.publish(Topic.CLUSTERS, [Message("warm", b"x")])
    with monkeypatch.context() as patch:
        real = time.time
        patch.setattr(time, "time", lambda: real() + 3650 * 86400)
        log.publish(Topic.CLUSTERS, [Message("ahead", b"x")])
    assert max(entry.published for entry in log.scan(Topic.CLUSTERS)) < time.time() + 60


def test_an_expired_picture_leaves_the_brokers_disk_though_its_segment_has_newer_ones(settings):
    if not (folder := os.environ.get("KAFKA_DATA")):
        missing("KAFKA_DATA does not name the broker's folder")
    old, new = scenes.cluster(1, 0), [scenes.cluster(person, 0, crops=1) for person in range(2, 30)]

    def is_on_disk(cluster):
        with suppress(FileNotFoundError):  # it is being compacted
            segments = Path(folder).glob(f"logs/{settings.topic_prefix}.clusters-*/*.log")
            return any(cluster.crops[0].jpeg in segment.read_bytes() for segment in segments)
        return True

    with open_log(settings.model_copy(update={"retention_days": 60 / 86400})) as log:
        log.expire()
        log.publish(Topic.CLUSTERS, [Message(old.id, encode(old), old.camera, time.time() - 60)])
        publish_clusters(log, new)
        assert is_on_disk(old)
        eventually(lambda: log.expire() and not is_on_disk(old))
        assert all(map(is_on_disk, new))
