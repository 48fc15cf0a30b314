import json
import subprocess
import threading
from dataclasses import replace

import pytest
import scenes
from passerby.core.errors import PasserbyError
from passerby.core.log import Message, Topic, open_log
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.models.registry import ModelRegistry
from passerby.core.privacy.audit import Requester
from passerby.core.records import Erasure, encode
from passerby.core.site import backups
from passerby.serving.http.tokens import Tokens
from passerby.serving.search.node import Node
from passerby.serving.search.queries import PictureQuery
from passerby.trainer.refine.job import refine
from running import answer, free_port, passerby


def results(log, settings):
    with Node(log, settings) as node:
        node.catch_up()
        matches = node.search(PictureQuery([scenes.photo(2, 7)]), Requester("test"), limit=1000)[1]
    return [(each.cluster, each.score, each.identity, each.model) for each in matches if each.camera != "cam5"]


@pytest.mark.parametrize("on_kafka", [False, True])
def test_a_backup_taken_under_load_restores_to_the_same_results(settings, base, tmp_path, request, on_kafka):
    place = request.getfixturevalue("kafka") if on_kafka else {}
    old = settings.model_copy(update=place)
    new = old.model_copy(update={"data": tmp_path / "new", "topic_prefix": old.topic_prefix + "-new"})
    flags = [
        ["--data", each.data, "--set", f"topic_prefix={each.topic_prefix}", *["--kafka", each.kafka] * on_kafka]
        for each in (old, new)
    ]
    with open_log(old.model_copy(update={"retention_days": 90})) as log, Node(log, old, is_server=True) as node:
        publish_clusters(log, scenes.site(6))
        ModelRegistry(log, old).publish(
            replace(base, head=replace(base.head, projection=base.head.projection[:, :64])), 0, 0, {}
        )
        Tokens(log).create("alice")
        refine(log, old)
        node.catch_up()
        before, stop = results(log, old), threading.Event()

        def load():
            for number in range(10**6):
                if stop.wait(0.02):
                    return
                publish_clusters(log, [scenes.cluster(100 + number, 9000 + number, camera=5, crops=1)])
                node.catch_up()

        (writer := threading.Thread(target=load)).start()
        try:
            count = answer("backup", tmp_path / "backup", *flags[0])["clusters"]
        finally:
            stop.set()
            writer.join()
        age, kept = min(entry.published for entry in log.scan(Topic.CLUSTERS)), log.expire().delete_before
    assert "not empty" in passerby("restore", tmp_path / "backup", *flags[0], code=1).stderr
    assert answer("restore", tmp_path / "backup", *flags[1])["clusters"] == count > 12
    with open_log(new) as log:
        assert results(log, new) == before
        assert list(Tokens(log).all()) == ["alice"]
        assert min(entry.published for entry in log.scan(Topic.CLUSTERS)) == pytest.approx(age, abs=0.002)
        assert log.expire().delete_before == pytest.approx(kept, abs=600)


def test_doctor_names_each_fault(tmp_path):
    faults = ["--kafka", f"127.0.0.1:{free_port()}", "--detector", "gone.onnx", "--set", "device=cuda:99"]
    findings = json.loads(
        passerby("doctor", tmp_path / "gone.mp4", "--data", tmp_path, *faults, "--json", code=1).stdout
    )
    assert [each["part"] for each in findings if not each["ok"]] == ["log", "detector", "device", "camera gone"]
    assert "device=cpu" in findings[4]["found"]


def test_restoring_an_old_backup_leaves_it_whole(log, settings, tmp_path):
    old = scenes.cluster(1, 0)
    log.publish(Topic.CLUSTERS, [Message(old.id, encode(old), old.camera, published=1e9)])
    answer("backup", tmp_path / "backup", "--data", settings.data)
    assert [answer("restore", tmp_path / "backup", "--data", tmp_path / name)["clusters"] for name in "ab"] == [1, 1]


@pytest.mark.parametrize("on_kafka", [False, True])
def test_a_restore_that_is_cut_short_opens_for_nothing_but_being_finished(
    log, settings, tmp_path, request, monkeypatch, on_kafka
):
    publish_clusters(log, clusters := scenes.site(3))
    log.put(Topic.ERASURES, "one", Erasure(clusters[0].id))
    log.put(Topic.CLUSTERS, clusters[0].id, None)
    backups.back_up(settings, tmp_path / "backup")
    new = settings.model_copy(
        update={"data": tmp_path / "new"} | (request.getfixturevalue("kafka") if on_kafka else {})
    )
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        copy = backups._copy_topic
        patch.setattr(
            backups, "_copy_topic", lambda topic, *logs: 1 / 0 if topic is Topic.TOKENS else copy(topic, *logs)
        )
        backups.restore(tmp_path / "backup", new)
    with pytest.raises(PasserbyError, match="only partly restored"):
        open_log(new)
    assert backups.restore(tmp_path / "backup", new) == 5
    with open_log(new) as restored:
        assert publish_clusters(restored, clusters) == 5


def test_a_backup_is_restored_from_a_read_only_mount(log, settings, small_disk, tmp_path):
    publish_clusters(log, scenes.site(3))
    before = results(log, settings)
    backups.back_up(settings, small_disk / "backup")
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    new = settings.model_copy(update={"data": tmp_path / "new"})
    assert backups.restore(small_disk / "backup", new) == 6
    with open_log(new) as restored:
        assert results(restored, new) == before


def test_the_demo_keeps_out_of_a_real_site(log, settings, tmp_path, monkeypatch):
    publish_clusters(log, scenes.site(1))
    assert "in use" in passerby("demo", "--data", settings.data, code=1).stderr
    for name, value in {"DATA": settings.data, "KAFKA": f"127.0.0.1:{free_port()}", "MODELS": tmp_path}.items():
        monkeypatch.setenv(f"PASSERBY_{name}", str(value))
    (tmp_path / "vtest.avi").write_text("so that it stops once it has chosen its site")
    assert "vtest.avi" in passerby("demo", cwd=tmp_path, code=1).stderr
    assert (tmp_path / "passerby-demo/log.sqlite").exists()
    assert not (settings.data / "campus.avi").exists()
