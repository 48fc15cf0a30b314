from dataclasses import replace

import numpy as np
import pytest
import scenes
from passerby.core.errors import PasserbyError
from passerby.core.gallery.clusters import Gallery
from passerby.core.log import Topic
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.models.embedder import Backbone
from passerby.core.models.registry import ModelRegistry
from passerby.core.models.versions import Versions
from passerby.core.privacy.audit import Requester
from passerby.core.privacy.erasure import ErasureTarget, erase, store_clusters_and_apply_erasures
from passerby.core.records import ModelChoice
from passerby.core.storage.database import Database
from passerby.serving.search.node import Node
from passerby.serving.search.queries import PictureQuery, QueryEmbedding


def found(log, settings):
    with Node(log, settings) as node:
        node.catch_up()
        return node.search(PictureQuery([scenes.photo(2, 400)]), Requester("test"), limit=100)[1]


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
    version = ModelRegistry(log, settings).publish(narrow, 0, 0, {})
    embedded, embed = [], Backbone.__call__
    monkeypatch.setattr(Backbone, "__call__", lambda self, crops: embedded.extend(crops) or embed(self, crops))
    assert {match.model for match in found(log, settings)} == {version.name}
    assert len(embedded) == 2  # the query's two views


def test_every_answer_during_a_swap_is_whole_and_from_one_model(log, settings, base, monkeypatch):
    monkeypatch.setattr("passerby.serving.search.versioned_index.CACHED_PER_STEP", 3)
    publish_clusters(log, scenes.site(5))
    query, answers = scenes.photo(2, 999), []
    with Node(log, settings, is_server=True) as node:
        node.catch_up()
        before = node.search(PictureQuery([query]), Requester("test"))
        turned = replace(base.head, projection=np.roll(base.head.projection, 1, axis=0))
        ModelRegistry(log, settings).publish(replace(base, head=turned), 0, 0, {})
        while node._step():
            answers.append(node.search(PictureQuery([query]), Requester("test")))
    assert len(answers) > 3
    assert answers[:-1] == [before] * (len(answers) - 1)
    assert (answers[-1][0] != "base", len(answers[-1][1])) == (True, 10)


def test_a_search_beside_a_server_reads_its_gallery_and_a_second_server_is_refused(server, log, settings):
    assert found(log, settings)[0].cluster == server.clusters[2].id
    with pytest.raises(PasserbyError, match="Another server"):
        Node(log, settings, is_server=True)


def test_a_search_with_another_model_than_the_servers_is_refused(server, log, settings):
    with pytest.raises(PasserbyError, match="another model"):
        found(log, settings.model_copy(update={"crop_height": 96}))


def test_a_server_starts_after_its_damaged_model_is_rolled_back(log, settings, base):
    version = ModelRegistry(log, settings).publish(base, 0, 0, {})
    found(log, settings)
    (settings.data / "models" / version.head.name).write_bytes(b"damaged")
    ModelRegistry(log, settings).roll_back()
    with Node(log, settings, is_server=True) as node:
        assert node.model == "base"


def test_a_restart_loads_the_snapshot_and_a_damaged_one_is_rebuilt(log, settings, caplog):
    publish_clusters(log, clusters := scenes.site(5))
    before = found(log, settings)
    with Node(log, settings, is_server=True) as node:
        assert (node.indexed, node.caught_up) == (10, False)
    data = bytearray((snapshot := settings.data / "index.npz").read_bytes())
    data[len(data) // 2] ^= 1
    snapshot.write_bytes(data)
    assert found(log, settings) == before
    assert "damaged" in caplog.text
    log.put(Topic.CLUSTERS, clusters[0].id, None)
    with Gallery(settings.data) as gallery:
        store_clusters_and_apply_erasures(log, gallery)
        gallery.take_removed()
    with Node(log, settings, is_server=True) as node:
        assert node.indexed == 9


def test_short_reads_are_not_taken_for_having_caught_up(log, settings, monkeypatch):
    publish_clusters(log, scenes.site(5))
    read = log.read
    monkeypatch.setattr(log, "read", lambda topic, position, _=0: read(topic, position, 3))
    with Node(log, settings) as node:
        while not node.caught_up:
            node._step()
        assert node.indexed == 10


class Mirror:
    """A second embedding space: the base model, with its dimensions in reverse order."""

    def __init__(self, base):
        head = replace(base.head, projection=base.head.projection[:, ::-1].copy())
        self.model = replace(base, head=head, space="mirror")

    def versions(self):
        return Versions(ModelChoice(), {})

    def load(self, name=None, reuse=None):
        return self.model


class VectorQuery:
    space = "mirror"

    def __init__(self, vector):
        self.vector = vector

    def embed(self, model):
        return QueryEmbedding(self.vector)


def test_a_second_space_is_searched_by_any_query_and_outlives_a_swap_in_the_first(log, settings, base):
    publish_clusters(log, clusters := scenes.site(5, cameras=1))
    mirror = Mirror(base)
    query = VectorQuery(mirror.model([clusters[3].crops[0].jpeg])[0])
    with Node(log, settings, other_spaces={"mirror": mirror}) as node:
        node.catch_up()
        assert node.search(query, Requester("test")).matches[0].cluster == clusters[3].id
        retrained = Backbone(base.backbone.onnx + b"\x32\x01x", 1)  # the same graph with a doc string
        version = ModelRegistry(log, settings).publish(replace(base, backbone=retrained), 0, 0, {})
        node.catch_up()
        assert (node.model, node.search(query, Requester("test")).model) == (version.name, "base")
        assert set(node.gallery.features.keys()) == {retrained.sha256, f"mirror:{base.backbone.sha256}"}
        assert len(list(settings.data.glob("index.*"))) == 2

        erase(ErasureTarget([clusters[3].id]), Requester("test"), log, node.gallery, node.identities)
        assert not list(settings.data.glob("index.*"))
        node.catch_up()
        assert [len(space.current.index) for space in node.spaces.values()] == [4, 4]


def test_a_gallery_of_an_unreleased_format_is_refused_with_the_fix(log, settings):
    Database(settings.data / "gallery.sqlite", "SELECT 1").close()
    with pytest.raises(PasserbyError, match=r"format 1.*Delete it"):
        found(log, settings)
