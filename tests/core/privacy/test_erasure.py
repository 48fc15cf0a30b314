import shutil
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import scenes
from passerby.core.gallery.clusters import Gallery
from passerby.core.gallery.identities import Identities
from passerby.core.images import encode_jpeg
from passerby.core.log import Message, Topic, open_log
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.log.spool import Spool
from passerby.core.models.versions import APPEARANCE
from passerby.core.privacy.audit import Requester
from passerby.core.privacy.erasure import ErasureTarget, erase, store_clusters_and_apply_erasures
from passerby.core.records import Cluster, Crop, encode
from passerby.serving.search.node import Node
from passerby.serving.search.queries import PictureQuery
from passerby.trainer.online.loop import train
from passerby.trainer.refine.job import refine
from running import answer, eventually, passerby


def holders(folder, *secrets):
    """The files that hold any 24 bytes from the body of one of these."""
    fragments = [secret[start : start + 24] for secret in secrets for start in range(700, len(secret) - 24, 100)]
    contents = {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    return {name.split(".")[0] for name, data in contents.items() if any(each in data for each in fragments)}


def found(log, settings):
    with Node(log, settings) as node:
        node.catch_up()
        return {
            match.cluster for match in node.search(PictureQuery([scenes.photo(2, 1)]), Requester("test"), limit=100)[1]
        }


def test_nothing_of_an_erased_cluster_is_left_or_comes_back(log, settings):
    publish_clusters(log, clusters := scenes.site(8))
    gone, others = clusters[4], {each.id for each in clusters} - {clusters[4].id}
    train(log, settings, once=True)
    refine(log, settings)
    with Node(log, settings) as node, Spool(settings.data) as spool:
        node.catch_up()
        spool.add(Topic.CLUSTERS, [Message(gone.id, encode(gone))])
        vector = node.spaces[APPEARANCE].current.index.arrays()["vectors"][4].tobytes()
    crops = [crop.jpeg for crop in gone.crops]
    assert holders(settings.data, *crops) == {"log", "gallery", "trainer", "spool"}
    assert found(log, settings) == others | {gone.id}
    assert holders(settings.data, vector) == {"index"}

    assert answer("erase", "--cluster", gone.id, "--reason", "asked to", "--data", settings.data) == {"erased": 1}
    assert holders(settings.data, *crops, vector) == set()
    assert publish_clusters(log, clusters) == len(others)
    log.put(Topic.CLUSTERS, gone.id, gone)
    for path in settings.data.glob("gallery.sqlite*"):
        path.unlink()
    assert found(log, settings) == others
    assert holders(settings.data, *crops) == set()
    erasure = next(each for each in answer("audit", "--data", settings.data) if each["action"] == "erase")
    assert (erasure["reason"], erasure["clusters"]) == ("asked to", [gone.id])


def test_a_running_server_erases_an_identity_from_its_files(server, log, settings):
    identity = refine(log, settings).identities[server.clusters[3].id]
    eventually(lambda: server.client.get(f"/v1/identities/{identity}").is_success)
    crop = server.clusters[3].crops[0].jpeg
    assert holders(settings.data, crop) == {"log", "gallery"}
    assert server.client.post("/v1/erasures", json={"identity": identity}).json()["erased"] == 1
    assert holders(settings.data, crop) == set()
    assert len(server.client.post("/v1/search", files={"image": crop}).json()["matches"]) == 5
    for body in (
        {},
        {"until": "0001-01-01T00:00:00+10:00"},
        {"camera": "cam0", "snice": "2026-01-01T00:00:00Z"},
        {"camera": "cam0", "identity": identity},
    ):
        assert server.client.post("/v1/erasures", json=body).status_code == 422


def test_a_camera_or_a_time_range_is_erased_only_when_confirmed_and_only_so_far(log, settings):
    publish_clusters(log, clusters := scenes.site(3))
    site = ("--data", settings.data)
    assert "erases 3 clusters" in passerby("erase", "--camera", "cam1", *site, code=1, input="").stderr
    assert "No cluster" in passerby("erase", "--camera", "Cam1", "--yes", *site, code=1).stderr
    assert answer("erase", "--camera", "cam1", "--yes", *site) == {"erased": 3}
    assert answer("erase", "--until", int(scenes.START + 10), "--yes", *site) == {"erased": 1}
    assert answer("erase", "--camera", "cam1", "--yes", *site) == {"erased": 0}  # as after a kill
    later = replace(clusters[1], id="later", start=time.time(), end=time.time())
    publish_clusters(log, [*clusters, replace(clusters[1], id="renamed"), later])
    assert set(log.table(Topic.CLUSTERS, Cluster)) == {clusters[2].id, clusters[4].id, "later"}


@pytest.mark.parametrize("tombstones", [True, False])
def test_two_nodes_on_kafka_agree_and_one_that_was_away_catches_up(settings, kafka, tmp_path, monkeypatch, tombstones):
    one, other = (settings.model_copy(update=kafka | {"data": tmp_path / name}) for name in "ab")
    with open_log(one) as log:
        publish_clusters(log, clusters := scenes.site(4))
        assert found(log, one) == found(log, other) == {each.id for each in clusters}
        with (
            Gallery(one.data) as gallery,
            Identities(one.data) as identities,
            monkeypatch.context() as patch,
        ):
            if not tombstones:  # as when the broker has since dropped them
                publish = log.publish
                patch.setattr(
                    log, "publish", lambda topic, messages: topic is Topic.CLUSTERS or publish(topic, messages)
                )
            erase(ErasureTarget(camera="cam0"), Requester("test"), log, gallery, identities)
        shutil.rmtree(one.data)
        assert found(log, other) == found(log, one) == {each.id for each in clusters[1::2]}


def test_an_erasure_that_fails_halfway_is_finished_by_the_next_reader(log, settings, monkeypatch):
    publish_clusters(log, clusters := scenes.site(2))
    with Node(log, settings) as node, monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        node.catch_up()
        publish = log.publish
        patch.setattr(
            log, "publish", lambda topic, messages: 1 / 0 if topic is Topic.CLUSTERS else publish(topic, messages)
        )
        erase(ErasureTarget([clusters[0].id]), Requester("test"), log, node.gallery, node.identities)
    assert len(found(log, settings)) == 3
    assert holders(settings.data, clusters[0].crops[0].jpeg) == set()


def test_a_time_range_takes_unreadable_messages_too(log, settings):
    good = scenes.cluster(1, 0)
    publish_clusters(log, [replace(good, crops=(*good.crops, replace(good.crops[0], jpeg=b"no picture")))])
    assert (found(log, settings), holders(settings.data, good.crops[0].jpeg)) == (set(), {"log"})
    answer("erase", "--since", int(scenes.START), "--yes", "--data", settings.data)
    assert holders(settings.data, good.crops[0].jpeg) == set()


def test_an_identity_is_shown_before_it_is_erased(log, settings):
    publish_clusters(log, clusters := scenes.site(3))
    identity, site = refine(log, settings).identities[clusters[0].id], ("--data", settings.data)
    said = passerby("erase", "--identity", identity, *site, code=1, input="").stderr
    assert (clusters[0].id in said, "--yes" in said, len(log.held(Topic.CLUSTERS))) == (True, True, 6)
    assert answer("erase", "--identity", identity, "--yes", *site)["erased"] > 0
    assert answer("erase", "--identity", identity, "--yes", *site)["erased"] == 0


@pytest.mark.parametrize("on_kafka", [False, True])
def test_a_fast_clock_erases_no_footage_that_is_yet_to_come(settings, request, monkeypatch, on_kafka):
    settings = settings.model_copy(update=request.getfixturevalue("kafka") if on_kafka else {})
    with open_log(settings) as log, Gallery(settings.data) as gallery, monkeypatch.context() as patch:
        now = time.time()
        patch.setattr(time, "time", lambda: now + 3600)
        log.expire()
        publish_clusters(log, clusters := scenes.site(2))
        assert len(erase(ErasureTarget(camera="cam0"), Requester("test"), log, gallery, Identities(settings.data))) == 2
        assert publish_clusters(log, [clusters[0], replace(clusters[0], id="next", start=now + 60, end=now + 61)]) == 1


def test_erasing_frees_space_on_a_full_disk(settings, small_disk):
    settings, rng = settings.model_copy(update={"data": small_disk / "site"}), np.random.default_rng(0)
    crop = Crop(0, encode_jpeg(rng.integers(0, 255, (256, 256, 3), np.uint8)))
    clusters = [Cluster(str(number), f"cam{number % 2}", "", number, number, (crop,)) for number in range(200)]
    with open_log(settings) as log, Gallery(settings.data) as gallery:
        log.expire()
        publish_clusters(log, clusters[:80])
        store_clusters_and_apply_erasures(log, gallery)
        publish_clusters(log, clusters[80:])
    with suppress(OSError):
        (small_disk / "other").write_bytes(bytes(40_000_000 + 2**21))
    assert shutil.disk_usage(small_disk).free == 0
    assert answer("erase", "--camera", "cam1", "--yes", "--data", settings.data) == {"erased": 100}
    assert shutil.disk_usage(small_disk).free > 100 * len(crop.jpeg)


def test_downloading_crops_is_audited_once_for_each_cluster(server, settings):
    for number in range(3):
        server.client.get(f"/v1/clusters/{server.clusters[0].id}/crops/{number}").raise_for_status()
    (line,) = answer("audit", "--data", settings.data)
    assert (line["who"], line["action"], line["clusters"]) == ("tester", "crops", [server.clusters[0].id])
