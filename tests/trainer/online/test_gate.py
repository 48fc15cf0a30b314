from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import scenes
from passerby.core.images import encode_jpeg
from passerby.core.log.cluster_topic import ClusterUpdate
from passerby.core.models.embedder import Backbone, Fold
from passerby.core.models.registry import ModelRegistry
from passerby.core.progress import SILENT
from passerby.core.records import Cluster, Crop
from passerby.core.storage.clock import Expiry
from passerby.trainer.labelled import LabelledCrops
from passerby.trainer.online.gate import Gate
from passerby.trainer.online.pool import Pool
from passerby.trainer.online.promotion import Promotion
from passerby.trainer.online.validation_split import choose_validation_tracks
from passerby.trainer.online.validation_tasks import HeldOutRetrieval, ProbeRetrieval


@pytest.fixture(scope="module")
def task():
    clusters = scenes.site(60)
    return HeldOutRetrieval(clusters[:30], clusters[30:], 120)


def with_projection(base, projection):
    return replace(base, name="candidate", head=replace(base.head, projection=projection.astype(np.float32)))


def verdict_on(task, candidate, base):
    return Gate([task]).evaluate(candidate, base, base, base).verdict


def test_an_equal_model_passes(task, base):
    verdict = verdict_on(task, replace(base, name="candidate"), base)
    assert (verdict.passed, verdict.scores) == (True, verdict.base_scores)


@pytest.mark.parametrize("fill", [0, 1, np.nan, np.inf])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_collapsed_or_non_finite_model_is_refused(task, base, fill):
    assert not verdict_on(task, with_projection(base, np.full_like(base.head.projection, fill)), base).passed


def test_knowing_the_camera_wins_nothing(task, base):
    def by_camera(_, cameras):
        return np.array([[camera == "cam0", camera == "cam1", 0.0] for camera in cameras])

    assert task.scores(replace(base, head=by_camera)).max() == 0


def test_a_person_is_asked_of_the_head_that_never_saw_them(base):
    clusters = scenes.site(20)
    task = HeldOutRetrieval(clusters, [], 120, {each.id: str(row // 2) for row, each in enumerate(clusters)})
    blind = with_projection(base, np.zeros_like(base.head.projection)).head
    scores = task.scores(replace(base, folds=(Fold(tuple(each.id for each in clusters[:10:2]), blind),)))
    assert ((scores == 0).sum(), (task.scores(base) == 0).sum()) == (10, 0)


class Skill:
    """An exam of 200 new questions, on which a model's mean is the skill that is written in its head, plus luck."""

    name = "skill"

    def __init__(self, seed):
        self._seed = seed

    def scores(self, model):
        skill = float(model.head.means[0, 0]) or 0.5
        return skill + 0.1 * np.random.default_rng([self._seed, round(skill * 1e6)]).normal(size=200)


def skilled(base, skill):
    return replace(base, name="candidate", head=replace(base.head, means=np.full_like(base.head.means, skill)))


@pytest.mark.parametrize("new_questions", [False, True])
def test_a_run_of_slightly_worse_models_never_takes_the_served_one_below_the_champion(
    log, settings, base, new_questions
):
    models = ModelRegistry(log, settings.model_copy(update={"kept_versions": 2}))
    for step in range(40):
        task, promotion = Skill(step * new_questions), Promotion(models, base, SILENT)
        promotion.evaluate(Gate([task]), skilled(base, 0.8 - 0.003 * step))
        if promotion.publish(0, 0):
            assert task.scores(models.load()).mean() >= task.scores(models.load(models.versions().champion)).mean()
    assert models.load(models.versions().champion).head.means[0, 0] > 0.79
    assert models.load().head.means[0, 0] > 0.78


def test_a_run_that_publishes_at_its_end_does_not_slide_from_its_best(log, settings, base):
    models, gate = ModelRegistry(log, settings), Gate([Skill(0)])
    promotion = Promotion(models, base, SILENT)
    for step in range(20):
        promotion.evaluate(gate, skilled(base, 0.8 - 0.01 * step))
    assert models.load(promotion.publish(0, 0)).head.means[0, 0] > 0.765


def test_a_new_backbone_is_published_only_for_a_proven_gain(base):
    served, retrained = replace(skilled(base, 0.8), name="v1"), SimpleNamespace(sha256="another")
    level = Skill(0).scores(served).mean()
    slightly = next(
        each
        for each in np.arange(0.8, 0.82, 1e-4)
        if 0.002 < Skill(0).scores(skilled(base, each)).mean() - level < 0.01
    )

    def judged(skill, backbone):
        return Gate([Skill(0)]).evaluate(replace(skilled(base, skill), backbone=backbone), served, served, base)

    assert judged(slightly, base.backbone).verdict.passed
    assert (judged(slightly, retrained).verdict.passed, judged(slightly, retrained).is_worse) == (False, False)
    assert (judged(0.9, retrained).verdict.passed, judged(0.9, retrained).is_significant_gain) == (True, True)


def test_a_probe_set_refuses_too(base):
    pictures = [(person, camera) for person in range(12) for camera in range(2)]
    probe = LabelledCrops(
        [encode_jpeg(scenes.photo(person, 0, camera)) for person, camera in pictures],
        *([str(each) for each in column] for column in zip(*pictures)),
    )
    verdict = verdict_on(ProbeRetrieval(probe), with_projection(base, base.head.projection[:, :1]), base)
    assert (verdict.passed, "on probe" in verdict.reason) == (False, True)


def bare(number, camera="busy"):
    return Cluster(str(number), camera, str(number), 60.0 * number, 60.0 * number, (Crop(0, b""),))


def test_whole_people_are_held_back_and_never_one_who_was_learnt_from():
    clusters = [replace(bare(number), crops=(Crop(0, str(number).encode()),)) for number in range(1200)]
    people, everyone = np.arange(1200) // 20, {each.track for each in clusters}
    held = choose_validation_tracks(clusters[:800], people[:800], (), everyone)
    assert set(Counter(int(track) // 20 for track in held).values()) == {20}
    assert len(held) == 120
    renamed = [replace(each, id=f"x{each.id}", track=f"x{each.track}", start=0) for each in clusters[:800]]
    assert choose_validation_tracks(renamed, people[:800], (), {each.track for each in renamed}) == {
        f"x{track}" for track in held
    }

    new = {each.track for each in clusters[800:]}
    assert choose_validation_tracks(clusters, people, (), new) <= new
    people[-1] = people[int(min(held))]
    assert choose_validation_tracks(clusters, people, held, new) == held | {"1199"}
    # A wrong join lets nobody go, and a site whose people are all known still has tracks to judge by.
    assert choose_validation_tracks(clusters, people * 0, held, ()) == held
    assert len(choose_validation_tracks(clusters, people % 5, (), new) & new) == 100


def test_the_pool_is_bounded_and_keeps_the_newest_the_past_and_quiet_cameras():
    pool = Pool(400)
    for start in range(0, 5000, 100):
        clusters = [bare(number, "quiet" if number < 10 else "busy") for number in range(start, start + 100)]
        pool.add(ClusterUpdate(cluster.id, cluster, float(cluster.id)) for cluster in clusters)
        pool.trim(Expiry(5000, 0, 0))
        assert len(pool.members) <= 400
    kept = set(map(int, pool.members))
    assert kept >= {*range(10), *range(4900, 5000)}
    assert len([number for number in kept if 10 <= number < 2500]) >= 10
    assert pool.add([ClusterUpdate("4999", bare(4999), 0), ClusterUpdate("4998", None, 0)]) == []
    pool.trim(Expiry(5000, 4997, 4997))
    assert list(pool.members) == ["4997", "4999"]


def test_the_same_weights_exported_again_are_no_new_backbone(task, base, log, settings):
    models = ModelRegistry(log, settings)
    models.publish(base, 0, 0, {})
    again = Backbone(base.backbone.onnx + b"\x32\x01x", 1)  # the same graph with a doc string
    promotion = Promotion(models, base, SILENT)
    assert promotion.evaluate(Gate([task]), replace(base, name="candidate", backbone=again)).verdict.passed
    assert models.load(promotion.publish(0, 0)).backbone.sha256 == base.backbone.sha256 != again.sha256
