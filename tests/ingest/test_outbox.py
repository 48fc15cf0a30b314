import threading
from contextlib import closing
from dataclasses import replace

import msgspec
import pytest
import scenes
from kafka import KafkaAdminClient, KafkaProducer
from kafka.admin import ConfigResource
from passerby.core.errors import BrokerUnavailable, PasserbyError
from passerby.core.log import Topic, open_log
from passerby.core.records import Cluster, Crop, DeadLetter, FinishedSource
from passerby.ingest.outbox import Outbox
from passerby.serving.search.node import Node
from prometheus_client import REGISTRY


def lost(cause):
    return REGISTRY.get_sample_value("passerby_clusters_lost_total", {"cause": cause})


def ids(log):
    return set(log.table(Topic.CLUSTERS, Cluster))


def test_a_full_spool_is_said_and_counted_and_what_it_holds_arrives_later(settings, kafka, monkeypatch, caplog):
    settings, stop, before = (
        settings.model_copy(update=kafka | {"spool_megabytes": 0.1}),
        threading.Event(),
        lost("no_space"),
    )
    monkeypatch.setattr("passerby.ingest.outbox.SHUTDOWN_SECONDS", 0.1)

    def away(*_):
        raise BrokerUnavailable("Kafka is away.")

    with open_log(settings) as log:
        with monkeypatch.context() as patch, Outbox(log, settings, stop) as outbox:
            patch.setattr(log, "_publish", away)
            for cluster in (clusters := scenes.site(10)):
                outbox.send([cluster], live=True)
            stop.set()
            assert not outbox.drain()
        dropped = int(lost("no_space") - before)
        assert (0 < dropped < 20, "The spool is full" in caplog.text, ids(log)) == (True, True, set())
        with Outbox(log, settings, threading.Event()) as outbox:
            assert outbox.drain()
        assert ids(log) == {each.id for each in clusters[:-dropped]}


def test_a_full_disk_stops_a_file_and_not_a_camera_and_damages_nothing(log, settings):
    clusters, before, database = scenes.site(2), lost("no_space"), log._database
    with Outbox(log, settings, threading.Event()) as outbox:
        outbox.send(clusters[:1], live=False)
        database.rows("PRAGMA max_page_count=1")  # SQLite then fails as it does on a full disk
        with pytest.raises(PasserbyError, match="disk is full"):
            outbox.send(clusters[1:2], live=False)
        outbox.send(clusters[2:3], live=True)
        database.rows("PRAGMA max_page_count=100000")
        outbox.send(clusters[3:], live=True)
    assert (ids(log), lost("no_space") - before) == ({clusters[0].id, clusters[3].id}, 1)
    assert database.value("PRAGMA integrity_check") == "ok"


@pytest.mark.parametrize("size", [200_000, 2_000_000])
def test_an_oversized_cluster_holds_up_no_other(settings, kafka, size):
    settings, clusters, before = settings.model_copy(update=kafka), scenes.site(2), lost("oversized")
    with open_log(settings) as log, Outbox(log, settings, threading.Event()) as outbox:
        with closing(KafkaAdminClient(bootstrap_servers=settings.kafka)) as admin:
            name = f"{settings.topic_prefix}.clusters"
            admin.alter_configs([ConfigResource("topic", name, {"max.message.bytes": "100000"})])
        outbox.send([replace(clusters[0], crops=(Crop(0, bytes(size)),)), *clusters[1:]], live=False)
        for name in ("the file that lost it", "the next file"):
            outbox.finish(name, FinishedSource("cam0", 1))
        assert outbox.drain()
        assert list(log.table(Topic.SOURCES, FinishedSource)) == ["the next file"]
        assert (ids(log), lost("oversized") - before) == ({each.id for each in clusters[1:]}, 1)
        assert "being lost" in outbox.lost[0]


def test_another_pipeline_can_publish_by_the_docs_and_its_bad_messages_become_dead_letters(settings, kafka):
    settings, jpeg = settings.model_copy(update=kafka), scenes.cluster(1, 0).crops[0].jpeg
    record = {"id": "theirs", "camera": "gate", "track": "7", "start": 1780000000, "end": 1780000002.5}
    good = msgspec.msgpack.encode({"format": 1, "record": record | {"crops": [{"time": 1780000001, "jpeg": jpeg}]}})
    with open_log(settings) as log, Node(log, settings) as node:
        producer = KafkaProducer(bootstrap_servers=kafka["kafka"])
        for key, value in ((b"junk", b"\xc1 not MessagePack"), (b"theirs", good)):
            producer.send(f"{kafka['topic_prefix']}.clusters", value, key, [("camera", b"gate")]).get(30)
        producer.close()
        node.catch_up()
        assert [each.id for each in node.gallery.newest()] == ["theirs"]
        assert log.table(Topic.DEAD_LETTERS, DeadLetter)["junk"].value == b"\xc1 not MessagePack"
