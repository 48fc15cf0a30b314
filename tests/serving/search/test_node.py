import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import scenes
from passerby.core.errors import PasserbyError
from passerby.core.gallery.clusters import SCHEMA, Gallery, _add_sightings
from passerby.core.log import Topic
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.models.embedder import Backbone
from passerby.core.models.registry import Models
from passerby.core.privacy.audit import Asker
from passerby.core.records import encode
from passerby.core.storage.database import Database
from passerby.serving.http.tokens import Tokens
from passerby.serving.search.node import Node


def found(log, settings):
    with Node(log, settings) as node:
        node.catch_up()
        return node.search([scenes.photo(2, 400)], Asker("test"), limit=100)[1]


def test_changes_in_the_log_reach_the_gallery_once(log, settings):
    clusters = scenes.site(5, cameras=1)
    publish_clusters(log, clusters)
    matches = found(log, settings)
    assert (matches[0].cluster, len(matches)) == (clusters[2].id, 5)
    assert [match.score for match in matches] == sorted((match.score for match in matches), reverse=True)
    publish_clusters(log, [*clusters, replace(clusters[0], camera="renamed")])
    log.put(Topic.CLUSTERS, clusters[2].id, None)
    assert sorted(match.camera for match in found(log, settings)) == ["cam0"] * 3 + ["renamed"]


def test_a_new_head_needs_no_crop_embedded_again(log, settings, base, monkeypatch):
    publish_clusters(log, scenes.site(5))
    found(log, settings)
    narrow = replace(base, head=replace(base.head, projection=base.head.projection[:, :64]))
    version = Models(log, settings).publish(narrow, 0, 0, {})
    embedded, embed = [], Backbone.__call__
    monkeypatch.setattr(Backbone, "__call__", lambda self, crops: embedded.extend(crops) or embed(self, crops))
    assert {match.model for match in found(log, settings)} == {version.name}
    assert len(embedded) == 2  # the query's two views


def test_every_answer_during_a_swap_is_whole_and_from_one_model(log, settings, base, monkeypatch):
    monkeypatch.setattr("passerby.serving.search.versioned_index.CACHED_PER_STEP", 3)
    publish_clusters(log, scenes.site(5))
    query, answers = scenes.photo(2, 999), []
    with Node(log, settings, lasting=True) as node:
        node.catch_up()
        before = node.search([query], Asker("test"))
        turned = replace(base.head, projection=np.roll(base.head.projection, 1, axis=0))
        Models(log, settings).publish(replace(base, head=turned), 0, 0, {})
        while node._step():
            answers.append(node.search([query], Asker("test")))
    assert len(answers) > 3
    assert answers[:-1] == [before] * (len(answers) - 1)
    assert (answers[-1][0] != "base", len(answers[-1][1])) == (True, 10)


def test_a_search_beside_a_server_reads_its_gallery_and_a_second_server_is_refused(server, log, settings):
    assert found(log, settings)[0].cluster == server.clusters[2].id
    with pytest.raises(PasserbyError, match="Another server"):
        Node(log, settings, lasting=True)


def test_a_search_with_another_model_than_the_servers_is_refused(server, log, settings):
    with pytest.raises(PasserbyError, match="another model"):
        found(log, settings.model_copy(update={"crop_height": 96}))


def test_a_server_starts_after_its_damaged_model_is_rolled_back(log, settings, base):
    version = Models(log, settings).publish(base, 0, 0, {})
    found(log, settings)
    (settings.data / "models" / version.head.name).write_bytes(b"damaged")
    Models(log, settings).roll_back()
    with Node(log, settings, lasting=True) as node:
        assert node.model == "base"


def test_a_restart_loads_the_snapshot_and_a_damaged_one_is_rebuilt(log, settings, caplog):
    publish_clusters(log, clusters := scenes.site(5))
    before = found(log, settings)
    with Node(log, settings, lasting=True) as node:
        assert (node.indexed, node.caught_up) == (10, False)
    data = bytearray((snapshot := settings.data / "index.npz").read_bytes())
    data[len(data) // 2] ^= 1
    snapshot.write_bytes(data)
    assert found(log, settings) == before
    assert "damaged" in caplog.text
    log.put(Topic.CLUSTERS, clusters[0].id, None)
    with closing(Gallery(settings.data)) as gallery:
        gallery.follow(log)
        gallery.take_removed()
    with Node(log, settings, lasting=True) as node:
        assert node.indexed == 9


def test_a_format_1_gallery_opens_whole(log, settings, base):
    clusters = scenes.site(3)
    with closing(Database(settings.data / "gallery.sqlite", SCHEMA)) as old:
        for number, cluster in enumerate(clusters, 1):
            record = {name: value for name, value in vars(cluster).items() if name != "imported_as"}
            mean = base.backbone([crop.jpeg for crop in cluster.crops]).mean(0).tobytes()
            old.rows("INSERT INTO clusters VALUES (?, ?, ?, ?)", [number, cluster.id, time.time(), encode(record)])
            old.rows("INSERT INTO features VALUES (?, ?, ?, ?)", [number, base.backbone.sha256, cluster.camera, mean])
    log.put(Topic.TOKENS, "old", {"name": "old", "sha256": "", "created": 0})
    matches = found(log, settings)
    assert {(each.cluster, each.camera) for each in matches} == {(each.id, each.camera) for each in clusters}
    assert (matches[0].cluster, Tokens(log).all()["old"].role) == (clusters[4].id, "operator")


def test_a_format_2_gallery_and_model_open_whole(log, settings, base):
    clusters, newer = scenes.site(3), {"path", "frame_size", "may_be_thing"}
    with closing(Database(settings.data / "gallery.sqlite", SCHEMA)) as old:
        for number, cluster in enumerate(clusters, 1):
            record = {name: value for name, value in vars(cluster).items() if name not in newer}
            old.rows("INSERT INTO clusters VALUES (?, ?, ?, ?)", [number, cluster.id, time.time(), encode(record)])
    with closing(Database(settings.data / "gallery.sqlite", SCHEMA, [_add_sightings])) as old:
        old.put("calibration", encode(("label", 6, {"clusters": 6, "best_strangers": [0.5]})))
    version = Models(log, settings).publish(base, 0, 0, {"held_back": 0.5})
    log.put(Topic.MODELS, version.name, dict(list(vars(version).items())[:7]))
    assert {(each.cluster, each.model) for each in found(log, settings)} == {
        (each.id, version.name) for each in clusters
    }
    assert Models(log, settings).versions().champion == version.name


def test_short_reads_are_not_taken_for_having_caught_up(log, settings, monkeypatch):
    publish_clusters(log, scenes.site(5))
    read = log.read
    monkeypatch.setattr(log, "read", lambda topic, position, _=0: read(topic, position, 3))
    with Node(log, settings) as node:
        while not node.caught_up:
            node._step()
        assert node.indexed == 10
