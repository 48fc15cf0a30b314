from dataclasses import replace

import numpy as np
import pytest
import scenes
from passerby.core.clusters import publish_clusters
from passerby.core.embedder import Backbone
from passerby.core.errors import PasserbyError
from passerby.core.log import Topic, open_log
from passerby.core.models import Models
from passerby.serving.node import Node


def found(log, settings):
    with Node(log, settings) as node:
        node.catch_up()
        return node.search(scenes.photo(2, 400), "test", limit=100)[1]


def test_changes_in_the_log_reach_the_gallery_once(log, settings):
    clusters = scenes.site(5, cameras=1)
    publish_clusters(log, clusters)
    matches = found(log, settings)
    assert (matches[0].cluster, len(matches)) == (clusters[2].id, 5)
    assert [match.score for match in matches] == sorted((match.score for match in matches), reverse=True)
    publish_clusters(log, [*clusters, replace(clusters[0], camera="renamed")])
    log.put(Topic.CLUSTERS, clusters[2].id, None)
    assert sorted(match.camera for match in found(log, settings)) == ["cam0"] * 3 + ["renamed"]


def test_pictures_expire(log, settings):
    publish_clusters(log, scenes.site(2))
    assert len(found(log, settings)) == 4
    with open_log(brief := settings.model_copy(update={"retention_days": 1e-9})) as later:
        assert found(later, brief) == []
    assert log.count_by_camera(Topic.CLUSTERS) == {}


def test_a_new_head_needs_no_crop_embedded_again(log, settings, base, monkeypatch):
    publish_clusters(log, scenes.site(5))
    found(log, settings)
    narrow = replace(base, head=replace(base.head, projection=base.head.projection[:, :64]))
    version = Models(log, settings).publish(narrow, 0, 0, {})
    embedded, embed = [], Backbone.__call__
    monkeypatch.setattr(Backbone, "__call__", lambda self, crops: embedded.extend(crops) or embed(self, crops))
    assert {match.model for match in found(log, settings)} == {version.name}
    assert len(embedded) == 1


def test_every_answer_during_a_swap_is_whole_and_from_one_model(log, settings, base, monkeypatch):
    monkeypatch.setattr("passerby.serving.space.CACHED_PER_STEP", 3)
    publish_clusters(log, scenes.site(5))
    query, answers = scenes.photo(2, 999), []
    with Node(log, settings, lasting=True) as node:
        node.catch_up()
        before = node.search(query, "test")
        turned = replace(base.head, projection=np.roll(base.head.projection, 1, axis=0))
        Models(log, settings).publish(replace(base, head=turned), 0, 0, {})
        while node._step():
            answers.append(node.search(query, "test"))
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
