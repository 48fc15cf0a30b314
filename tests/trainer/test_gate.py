from dataclasses import replace

import numpy as np
import pytest
import scenes
from passerby.core.clusters import Arrival
from passerby.core.images import encode_jpeg
from passerby.core.records import Cluster, Crop
from passerby.trainer.gate import Gate, HeldBackExam, ProbeExam, hold_back
from passerby.trainer.material import LabelledCrops
from passerby.trainer.pool import Pool


@pytest.fixture(scope="module")
def exam():
    learnt, held, _ = hold_back(scenes.site(60), 0.25)
    return HeldBackExam(held, learnt, 120)


def with_projection(base, projection):
    return replace(base, name="candidate", head=replace(base.head, projection=projection.astype(np.float32)))


def test_an_equal_model_passes(exam, base):
    assert Gate([exam]).judge(replace(base, name="candidate"), [base]).passed


@pytest.mark.parametrize("fill", [0, 1, np.nan, np.inf])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_collapsed_or_non_finite_model_is_refused(exam, base, fill):
    assert not Gate([exam]).judge(with_projection(base, np.full_like(base.head.projection, fill)), [base]).passed


class Cheat:
    name = "cheat"

    def __init__(self, clue):
        self.clue = clue

    def __call__(self, pictures, cameras):
        return np.array([self.clue(camera) for camera in cameras])


def test_knowing_the_camera_wins_nothing(exam):
    assert exam.marks(Cheat(lambda camera: [camera == "cam0", camera == "cam1", 0.0])).max() == 0


def test_a_probe_set_refuses_too(base):
    pictures = [(person, camera) for person in range(12) for camera in range(2)]
    probe = LabelledCrops(
        [encode_jpeg(scenes.photo(person, 0, camera)) for person, camera in pictures],
        *([str(each) for each in column] for column in zip(*pictures)),
    )
    verdict = Gate([ProbeExam(probe)]).judge(with_projection(base, base.head.projection[:, :1]), [base])
    assert (verdict.passed, "on probe" in verdict.reason) == (False, True)


def bare(number, camera="busy"):
    return Cluster(str(number), camera, str(number), 60.0 * number, 60.0 * number, (Crop(0, b""),))


def test_a_track_that_was_learnt_from_is_never_held_back_later():
    learnt, held, below = hold_back([bare(number) for number in range(2000)], 0.25)
    assert len(held) == 100
    assert hold_back(learnt[:300], below)[1] == []


def test_the_pool_is_bounded_and_keeps_the_newest_the_past_and_quiet_cameras():
    pool = Pool(400)
    for start in range(0, 5000, 100):
        clusters = [bare(number, "quiet" if number < 10 else "busy") for number in range(start, start + 100)]
        pool.add(Arrival(cluster.id, cluster, float(cluster.id)) for cluster in clusters)
        pool.trim(0)
        assert len(pool.members) <= 400
    kept = set(map(int, pool.members))
    assert kept >= {*range(10), *range(4900, 5000)}
    assert len([number for number in kept if 10 <= number < 2500]) >= 10
    assert pool.add([Arrival("4999", bare(4999), 0), Arrival("4998", None, 0)]) == []
    pool.trim(oldest_published=4997)
    assert list(pool.members) == ["4997", "4999"]
