import random
import subprocess
import sys
import threading
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest
import scenes
import torch
from passerby.core.errors import PasserbyError
from passerby.core.log import open_log
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.models.registry import ModelRegistry
from passerby.core.settings import Settings
from passerby.trainer.evaluation.ranking import RetrievalLabels, rank
from passerby.trainer.online.checkpoint import Checkpoint
from passerby.trainer.online.gate import Gate
from passerby.trainer.online.loop import train
from running import background, command, environment, eventually, free_port

BACKBONE = {"backbone_min_clusters": 0, "passes": 2}


def changed(settings, **changes):
    return Settings(data=settings.data, **changes)


def accuracy(model):
    """mAP across cameras, on people who were never trained on."""
    people, cameras = np.repeat(np.arange(500, 560), 2), np.tile([0, 1], 60)
    names = [f"cam{camera}" for camera in cameras]
    vectors = model([scenes.photo(person, 0, camera) for person, camera in zip(people, cameras)], names)
    who = RetrievalLabels.of(people, names, people)
    return rank(vectors @ vectors.T, who, who).average_precisions.mean()


def test_it_learns_a_quiet_site_without_labels_and_then_rests(log, settings, base):
    publish_clusters(log, scenes.site(60))
    report = train(log, settings, once=True)
    assert (report.clusters_read, report.published) == (120, [report.model])
    assert accuracy(ModelRegistry(log, settings).load()) > accuracy(base) + 0.1
    assert train(log, settings, once=True).published == []


@pytest.mark.parametrize("site", [{"cameras": 1}, {"crops": 1}], ids=["one camera", "one-crop tracks"])
def test_sparse_sites_are_learnt_and_not_harmed(log, settings, base, site):
    publish_clusters(log, scenes.site(80, **site))
    assert train(log, settings, once=True).published
    assert accuracy(ModelRegistry(log, settings).load()) > accuracy(base)


def test_a_small_site_learns_the_same_under_other_names_start_times_and_threads(log, settings, tmp_path):
    publish_clusters(log, clusters := scenes.site(20))
    train(log, changed(settings, threads=1), once=True)
    with open_log(other := Settings(data=tmp_path / "other", threads=2)) as other_log:
        later = [
            replace(
                each,
                id=each.id[::-1],
                track=each.id[::-1],
                start=each.start + 12_345,
                end=each.end + 12_345,
                crops=tuple(replace(crop, time=crop.time + 12_345) for crop in each.crops),
            )
            for each in clusters
        ]
        publish_clusters(other_log, later)
        train(other_log, other, once=True)
        models = ModelRegistry(log, settings).load(), ModelRegistry(other_log, other).load()
    first, second = (model([scenes.photo(person, 5) for person in range(30)]) for model in models)
    assert models[0].name != "base"
    np.testing.assert_allclose(first @ first.T, second @ second.T, atol=0.01)


def test_nothing_is_published_from_shuffled_tracks(log, settings):
    clusters = scenes.site(150)
    jpegs = [crop.jpeg for cluster in clusters for crop in cluster.crops]
    random.Random(0).shuffle(jpegs)
    publish_clusters(
        log, [replace(each, crops=tuple(replace(crop, jpeg=jpegs.pop()) for crop in each.crops)) for each in clusters]
    )
    report = train(log, changed(settings, passes=0), once=True)
    assert (report.model, report.refused) == ("base", 1)


def test_too_few_clusters_publish_nothing(log, settings):
    assert train(log, settings, once=True).model == "base"
    publish_clusters(log, scenes.site(1))
    assert train(log, settings, once=True).model == "base"


def test_a_changed_setting_is_tried_on_the_same_clusters(log, settings):
    publish_clusters(log, [scenes.cluster(person, 4 * person) for person in range(30)])
    assert train(log, settings, once=True).published == []
    assert train(log, changed(settings, cluster_gap_seconds=2), once=True).published


def test_a_model_that_could_not_be_published_is_offered_again(log, settings, monkeypatch):
    faults, publish = [PasserbyError("the broker is away")], ModelRegistry.publish
    stop = threading.Event()

    def flaky(*arguments):
        if faults:
            raise faults.pop()
        stop.set()
        return publish(*arguments)

    monkeypatch.setattr(ModelRegistry, "publish", flaky)
    monkeypatch.setattr("passerby.core.retry.RETRY_SECONDS", 0)
    publish_clusters(log, scenes.site(30))
    assert train(log, settings, deadline=time.monotonic() + 120, stop=stop).published


def test_the_backbone_trains_resumes_and_is_reset(log, settings, base):
    settings = changed(settings, **BACKBONE)
    publish_clusters(log, scenes.site(40))
    first = train(log, settings, once=True)
    assert ModelRegistry(log, settings).load().backbone.sha256 != base.backbone.sha256
    publish_clusters(log, scenes.site(40, first=40))
    second = train(log, changed(settings, passes=0), once=True)
    assert (second.backbone_steps, second.clusters_read) == (first.backbone_steps, 160)
    with pytest.raises(PasserbyError, match="models reset"):
        train(log, changed(settings, dimension=64), once=True)
    ModelRegistry(log, settings).reset()
    third = train(log, changed(settings, dimension=64), once=True)
    assert (third.backbone_steps, ModelRegistry(log, settings).load().head.projection.shape[1]) == (0, 64)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_runaway_learning_rate_never_reaches_serving(log, settings, base):
    publish_clusters(log, scenes.site(40))
    train(log, changed(settings, learning_rate=1e4, **BACKBONE), once=True)
    served = ModelRegistry(log, settings).load()
    assert served.backbone.sha256 == base.backbone.sha256
    assert accuracy(served) > accuracy(base)


def test_after_a_kill_it_skips_no_cluster(log, settings):
    clusters = scenes.site(90)
    publish_clusters(log, clusters[:60])
    with background(command("train", "--data", settings.data), stderr=subprocess.DEVNULL) as process:
        eventually(lambda: ModelRegistry(log, settings).versions().kept)
        with pytest.raises(PasserbyError, match="Another trainer"):
            train(log, settings, once=True)
        publish_clusters(log, clusters[60:])
        process.kill()
    assert train(log, settings, once=True).clusters_read == 180
    assert Checkpoint(settings.data).pool(1000).clusters == clusters


@pytest.fixture
def labelled(tmp_path):
    for person in range(100, 140):
        (folder := tmp_path / "people" / f"person {person}").mkdir(parents=True)
        for number in range(4):
            cv2.imwrite(folder / f"{number}.png", scenes.photo(person, number, number % 2))
    return tmp_path / "people"


@pytest.mark.parametrize("unlabelled", [0, 30], ids=["supervised", "semi-supervised"])
def test_it_learns_from_labelled_people(log, settings, base, labelled, unlabelled):
    publish_clusters(log, scenes.site(unlabelled))
    assert train(log, changed(settings, labelled=labelled), once=True).published
    assert accuracy(ModelRegistry(log, settings).load()) > accuracy(base) + 0.1


@pytest.mark.filterwarnings("ignore")
def test_a_head_is_learnt_on_a_users_own_frozen_model(log, settings, tmp_path):
    own = torch.nn.Sequential(torch.nn.AvgPool2d(8), torch.nn.Flatten())
    torch.onnx.export(own, (torch.zeros(1, 3, 64, 32),), path := tmp_path / "own.onnx", external_data=False)
    settings = changed(settings, backbone=str(path), **BACKBONE)
    before = ModelRegistry(log, settings).load()
    publish_clusters(log, scenes.site(60))
    train(log, settings, once=True)
    after = ModelRegistry(log, settings).load()
    assert after.backbone.sha256 == before.backbone.sha256
    assert accuracy(after) > accuracy(before)


def test_the_paper_preset_trains_a_resnet(log, settings, monkeypatch):
    candidates, judge = [], Gate.evaluate
    monkeypatch.setattr(Gate, "evaluate", lambda gate, *models: candidates.append(models[0]) or judge(gate, *models))
    small = {
        "backbone": "resnet50.a1_in1k",
        "crop_height": 64,
        "crop_width": 32,
        "backbone_min_clusters": 0,
        "backbone_min_people": 0,
        "passes": 1,
    }
    publish_clusters(log, [replace(cluster, camera="one") for cluster in scenes.site(20)])
    report = train(log, changed(settings, preset="paper", **small), once=True)
    assert report.backbone_steps > 0
    assert candidates[-1].backbone.sha256 != candidates[0].backbone.sha256
    assert candidates[-1]([scenes.photo(1, 1)]).shape == (1, 128)


def test_two_processes_share_the_backbone_under_torchrun(log, settings, base):
    publish_clusters(log, scenes.site(40))
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    options = ["--once", "--data", settings.data, "--set", "backbone_min_clusters=0", "--set", "passes=4"]
    arguments = [*launcher, "--master-port", free_port(), *command("train", *options)[1:]]
    subprocess.run(list(map(str, arguments)), env=environment() | {"GLOO_SOCKET_IFNAME": "lo"}, check=True, timeout=300)
    served = ModelRegistry(log, settings).load()
    assert served.backbone.sha256 != base.backbone.sha256
    assert accuracy(served) > accuracy(base)
