import re
import time
from pathlib import Path

import pytest
import scenes
from passerby.core.log import Message, Topic, open_log
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.log.spool import Spool
from passerby.core.privacy.retention import expire_site
from passerby.core.records import encode
from passerby.core.site.stores import STORES, stores_in
from passerby.core.storage.clock import DAY
from passerby.core.storage.trainer_store import TrainerStore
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
