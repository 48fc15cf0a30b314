import threading
import time
from dataclasses import replace

import numpy as np
import pytest
import scenes
from hypothesis import given
from hypothesis import strategies as st
from passerby.core.errors import BadRequest
from passerby.core.gallery.cluster_info import EVERYTHING, Filter
from passerby.core.gallery.clusters import TURN_LOCK
from passerby.core.gallery.scan_index import ScanIndex
from passerby.core.images import encode_jpeg
from passerby.core.log import Topic
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.privacy.audit import Requester
from passerby.core.records import AuditEntry, Crop
from passerby.core.storage.files import file_lock
from passerby.serving.client import ApiError, Client
from passerby.serving.search.descriptions import checked_text
from passerby.serving.search.node import Node
from passerby.serving.search.results import Coverage
from running import answer, eventually, passerby

describing = pytest.mark.parametrize("settings", [{"describe": True}], indirect=True)


@describing
def test_a_description_is_filtered_paged_audited_and_never_likely(stand_in_siglip, server, log):
    publish_clusters(log, [again := scenes.cluster(4, 9000, camera=1), *scenes.site(10, cameras=1, first=6)])
    with Client(server.url, server.token) as client:
        eventually(lambda: client.status()["described"] == 17)

        def found(**fields):
            return [each["cluster"] for each in client.search(text="person 4", **fields)["matches"]]

        result = client.search(text="person 4", reason="why")
        assert (result["verdict"], result["coverage"]) == ("possible", {"described": 17, "clusters": 17})
        assert not any(each["likely"] for each in result["matches"])
        logged = list(log.table(Topic.AUDIT, AuditEntry).values())[-1]
        assert (logged.reason, logged.detail, list(logged.clusters)) == ("why", "by text: person 4", found())
        assert found()[0] in (again.id, server.clusters[4].id)
        assert found(cameras=["cam1"]) == [again.id]
        assert set(found(limit=3) + found(offset=3, limit=20)) == set(found(limit=20))
        assert again.id not in found(rejected=[again.id])


@describing
def test_an_erased_cluster_leaves_the_answers_and_the_disk(stand_in_siglip, server, log, settings):
    with Client(server.url, server.token) as client, Node(log, settings) as reader:
        (gone,) = reader.gallery.by_ids([server.clusters[4].id])
        eventually(lambda: reader.gallery.descriptions.count_with(2) == 6)
        vector = reader.gallery.descriptions.newest_with(2, 6)[gone.number]

        def is_on_disk():
            return any(vector[:64] in each.read_bytes() for each in settings.data.rglob("*") if each.is_file())

        assert is_on_disk()
        client.erase(clusters=[gone.id])
        assert gone.id not in [each["cluster"] for each in client.search(text="person 4")["matches"]]
        eventually(lambda: client.status()["described"] == 5 and not is_on_disk())


@describing
def test_the_newest_are_described_first_and_a_picture_search_does_not_wait(monkeypatch, log, settings, request):
    class Held(scenes.ColourEncoder):
        def __call__(self, items):
            while isinstance(items[0], bytes) and not allowed.acquire(timeout=0.05) and not done.is_set():
                pass
            return super().__call__(items)

    allowed, done = threading.Semaphore(1), threading.Event()
    monkeypatch.setattr("passerby.serving.search.descriptions.Encoder", Held)
    publish_clusters(log, clusters := scenes.site(4 * settings.threads, cameras=1, first=6))
    server = request.getfixturevalue("server")
    request.addfinalizer(done.set)
    with Client(server.url, server.token) as client:
        count = eventually(lambda: client.status()["described"])
        result = client.search(text="person 1", limit=1000)
        assert result["coverage"] == {"described": count, "clusters": len(clusters) + 6}
        assert {each["cluster"] for each in result["matches"]} == {each.id for each in clusters[-count:]}
        assert client.search(clusters[0].crops[0].jpeg)["matches"][0]["cluster"] == clusters[0].id


def test_with_the_setting_off_the_answer_names_it(server, settings):
    with Client(server.url, server.token) as client, pytest.raises(ApiError, match="describe = true"):
        client.search(text="a red coat")
    assert "describe = true" in passerby("search", "--text", "a red coat", "--data", settings.data, code=1).stderr


@given(st.text(max_size=600))
def test_any_text_is_taken_as_it_is_or_refused_in_words(text):
    try:
        assert checked_text(text) == text.strip()
    except BadRequest as error:
        assert "no words" in str(error) or len(text) > 500


@given(st.lists(st.tuples(st.booleans(), st.lists(st.integers(1, 30), unique=True)), max_size=8))
def test_the_scan_index_agrees_with_a_plain_search(steps):
    vectors = np.random.default_rng(0).uniform(-0.2, 0.2, (31, 64))
    index, held = ScanIndex(64), set()
    for is_added, numbers in filter(lambda step: step[1], steps):
        if is_added:
            index.add(numbers, vectors[numbers], [f"cam{each % 2}" for each in numbers], numbers, numbers)
        else:
            index.remove(numbers)
        held = held | set(numbers) if is_added else held - set(numbers)
    for kept, cluster_filter in ((held, EVERYTHING), ({each for each in held if each % 2}, Filter(("cam1",)))):
        found, count = index.search(vectors[0], 30, cluster_filter)
        assert (set(found), count) == (kept, len(kept))
        assert (np.diff(vectors[found] @ vectors[0]) < 0.005).all()


def test_the_command_catches_up_and_finds_colours_with_the_real_model(log, settings):
    colours = {"red": (30, 30, 220), "green": (40, 170, 30), "blue": (220, 60, 20), "yellow": (30, 230, 240)}
    clusters = []
    for number, colour in enumerate(2 * list(colours.values())):
        crop = np.full((128, 64, 3), 150, np.uint8)
        crop[4:22, 24:40], crop[22:70, 12:52], crop[70:124, 18:46] = (140, 170, 215), colour, 30 + 10 * number
        cluster = scenes.cluster(number, 100 * number, crops=1)
        clusters.append(replace(cluster, crops=(Crop(cluster.start, encode_jpeg(crop)),)))
    publish_clusters(log, clusters)
    found = answer("search", "--text", "A person in a <b>green</b> shirt", "--data", settings.data, "--set=describe=1")
    assert ({each["cluster"] for each in found[:2]}, len(found)) == ({clusters[1].id, clusters[5].id}, 8)
    with Node(log, settings.model_copy(update={"describe": True})) as node:
        assert node.gallery.descriptions.count_with(1) == 8
        with pytest.raises(BadRequest, match="no words"):
            node.search_text("<>", Requester("tester"))


@describing
def test_a_command_that_is_describing_keeps_no_other_waiting_and_skips_what_has_expired(monkeypatch, log, settings):
    class Checking(scenes.ColourEncoder):
        def __call__(self, items):
            with file_lock(settings.data / TURN_LOCK).acquire(blocking=False):
                return super().__call__(items)

    monkeypatch.setattr("passerby.serving.search.descriptions.Encoder", Checking)
    publish_clusters(log, scenes.site(3, cameras=1))
    time.sleep(0.01)
    expiry = replace(log.expiry(), hide_before=time.time())
    time.sleep(0.01)
    publish_clusters(log, scenes.site(2, cameras=1, first=3))
    with Node(log, settings) as node:
        node.catch_up()
        node.gallery.hide(expiry)
        node.catch_up_descriptions()
        result = node.search_text("person 1", Requester("tester"))
        assert (len(result.matches), result.coverage, node.descriptions.count) == (2, Coverage(2, 2), 2)
