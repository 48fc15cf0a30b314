import re
import threading
import time
from pathlib import Path

import pytest
import scenes
from passerby.core.errors import PasserbyError
from passerby.core.gallery.clusters import Gallery
from passerby.core.log import Message, Topic, open_log
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.log.spool import Spool
from passerby.core.privacy.audit import Requester
from passerby.core.privacy.retention import apply_retention, expire_site, plan_retention
from passerby.core.records import FinishedSource, encode
from passerby.core.site.stores import STORES, stores_in
from passerby.core.storage.clock import DAY
from passerby.core.storage.named_sources import NamedSources
from passerby.core.storage.trainer_store import TrainerStore
from passerby.ingest.outbox import Outbox
from passerby.serving.search.node import Node
from passerby.trainer.online.loop import train
from passerby.trainer.refine.job import refine

ROOT = Path(__file__).parents[3]


def test_every_database_in_the_source_is_a_listed_store_or_the_logs():
    folders = ("cli", "core", "ingest", "serving", "trainer")
    source = "".join(path.read_text() for folder in folders for path in (ROOT / folder).rglob("*.py"))
    named = set(re.findall(r'"(\w+\.sqlite)"', source))
    assert named == {store.FILE_NAME for store in STORES} | {"log.sqlite", "clock.sqlite"}


@pytest.mark.parametrize("by", ["another stage", "a server"])
def test_pictures_expire_from_stores_whose_own_stage_is_not_running(log, settings, monkeypatch, by):
    publish_clusters(log, clusters := scenes.site(8))
    train(log, settings, once=True)
    refine(log, settings)
    with Spool(settings.data) as spool:
        spool.add(Topic.CLUSTERS, [Message("waiting", encode(clusters[0]))])
    NamedSources(settings.data).close()
    assert stores_in(settings.data) == list(STORES)
    now = time.time()
    for day in range(2, 34, 2):
        with TrainerStore(settings.data) as pool, Spool(settings.data) as spool:
            assert day > 30 or (len(pool.pool()), len(spool.oldest(9))) == (16, 1)
        monkeypatch.setattr(time, "time", lambda day=day: now + day * DAY)
        with open_log(settings) as later:
            if by == "a server":
                with Node(later, settings, is_server=True) as node:
                    node.catch_up()
            else:
                expire_site(later)
    with TrainerStore(settings.data) as pool, Spool(settings.data) as spool:
        assert (pool.pool(), spool.oldest(9)) == ([], [])


def test_one_damaged_store_does_not_stop_the_stages(log, settings, caplog):
    (settings.data / TrainerStore.FILE_NAME).write_bytes(b"damaged" * 1000)
    expire_site(log)
    assert "trainer.sqlite" in caplog.text


def test_an_admins_expiry_reaches_every_sound_store_and_then_names_the_damaged_one(log, settings, monkeypatch):
    expire_site(log)
    publish_clusters(log, clusters := scenes.site(2))
    refine(log, settings)
    with Spool(settings.data) as spool:
        spool.add(Topic.CLUSTERS, [Message("waiting", encode(clusters[0]))])
    (settings.data / TrainerStore.FILE_NAME).write_bytes(b"damaged" * 1000)
    later = time.time() + 40 * DAY
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(PasserbyError, match=r"trainer\.sqlite"):
        apply_retention(log, plan_retention(log, None, believe_clock=True), Requester("test"))
    with Gallery(settings.data) as gallery, Spool(settings.data) as spool:
        assert (gallery.count(), spool.oldest(9)) == (0, [])


def test_a_file_is_not_marked_finished_when_another_stage_expired_its_spooled_clusters(log, settings, monkeypatch):
    now, cluster = time.time(), scenes.cluster(1, 0)
    log.set_retention(DAY)
    with Spool(settings.data, settings.topic_prefix) as spool:
        monkeypatch.setattr(time, "time", lambda: now - 1.01 * DAY)
        spool.add(Topic.CLUSTERS, [Message(cluster.id, encode(cluster), cluster.camera)])
        monkeypatch.setattr(time, "time", lambda: now - 0.05 * DAY)
        spool.add(Topic.SOURCES, [Message("file", encode(FinishedSource(cluster.camera, 1)), cluster.camera)])
    monkeypatch.setattr(time, "time", lambda: now)
    expire_site(log)
    with Outbox(log, settings.model_copy(update={"kafka": "unused:1"}), threading.Event()) as outbox:
        assert outbox.drain()
    assert (log.held(Topic.CLUSTERS), log.held(Topic.SOURCES), len(outbox.lost)) == ({}, {}, 1)
