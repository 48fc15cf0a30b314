import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from passerby.trainer import PCGRBM
from passerby.trainer.pcgrbm import CANNOT_LINK_POWER, DISTANCE_FLOOR, constraint_loss
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.identities.aligned_ranks import aligned_ranks, statistic

# Chu and others, Table V: twelve data sets by nine algorithms.
TABLE_V = """63 88 31 74 70 45 48 37 34; 38 68 75 53 47 49 55 42 59; 101 99 94 7 96 25 12 4 60;
62 102 79 20 89 90 46 1 66; 83 92 84 21 98 64 10 13 41; 44 86 87 40 95 65 15 3 76; 51 106 43 26 103 61 9 35 23;
82 91 54 50 93 29 22 56 18; 77 104 30 32 105 6 19 100 5; 24 72 80 67 81 52 57 16 69; 27 108 14 11 107 39 28 2 36;
78 97 73 33 85 71 17 8 58"""


def nuisance(rows=400):
    """Four people, and four cameras that differ three times as much."""
    rng = np.random.default_rng(0)
    people, cameras = rng.integers(4, size=(2, rows))
    return rng.normal(size=(4, 32))[people] + 3 * rng.normal(size=(4, 32))[cameras] + rng.normal(
        size=(rows, 32)
    ), people


def test_the_constraint_loss_is_the_log_ratio_of_a_mean_and_a_power_mean():
    torch.manual_seed(0)
    hidden, must, cannot = torch.rand(12, 5, dtype=torch.float64), *torch.randint(12, (20, 2)).split([7, 13])
    near, far = ((hidden[pairs[:, 0]] - hidden[pairs[:, 1]]).square().sum(1) for pairs in (must, cannot))
    power_mean = ((far + DISTANCE_FLOOR * far.mean()) ** -CANNOT_LINK_POWER).mean() ** (-1 / CANNOT_LINK_POWER)
    torch.testing.assert_close(constraint_loss(hidden, must, cannot), (near.mean() / power_mean).log())


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_fits_where_the_caller_has_turned_gradients_off(mode):
    machine, (points, people) = PCGRBM(8, n_steps=5, random_state=0), nuisance(50)
    expected = machine.fit_transform(points, people)
    with mode():
        assert np.array_equal(machine.fit_transform(points, people), expected)


@pytest.mark.parametrize("bad", [{"n_components": 0}, {"n_steps": 1.5}, {"constraint_share": 2}, {"learning_rate": 0}])
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        PCGRBM(**bad).fit(np.eye(3))


@parametrize_with_checks([PCGRBM(8, n_steps=3, batch_size=16)])
def test_it_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


def test_the_aligned_ranks_statistic_is_the_papers():
    ranks = np.array([row.split() for row in TABLE_V.split(";")], float)
    assert statistic(ranks) == pytest.approx(52.5741, abs=5e-5)
    assert aligned_ranks(np.array([[0.9, 0.5], [0.1, 0.2]])).tolist() == [[1, 4], [3, 2]]


@pytest.mark.parametrize("given", ["labels", "pairs", "nothing"])
def test_constraints_see_past_a_nuisance(given):
    points, people = nuisance()
    pairs = np.transpose(np.triu_indices(40, 1))
    same = people[pairs[:, 0]] == people[pairs[:, 1]]
    known = {
        "labels": {"y": np.where(np.arange(400) < 40, people, -1)},
        "pairs": {"must_link": pairs[same], "cannot_link": pairs[~same]},
        "nothing": {},
    }[given]
    hidden = PCGRBM(64, random_state=0).fit_transform(points, **known)[40:]
    agreement = adjusted_rand_score(people[40:], KMeans(4, n_init=3, random_state=0).fit_predict(hidden))
    assert agreement < 0.1 if given == "nothing" else agreement > 0.9


def test_it_is_repeatable_and_saves_without_pickle(tmp_path):
    points, people = nuisance(50)
    points[:, 0] = 7
    first, again, other = (PCGRBM(8, n_steps=5, random_state=seed).fit(points, people) for seed in (1, 1, 2))
    again.save(tmp_path / "machine")
    assert np.array_equal(first.transform(points), PCGRBM.load(tmp_path / "machine").transform(points))
    assert not np.allclose(first.transform(points), other.transform(points))
    assert np.isfinite(PCGRBM(4, n_steps=5).fit_transform(np.ones((5, 3)), [0, 0, 1, 1, -1])).all()


def test_faults_name_their_cause():
    points, _ = nuisance(20)
    with pytest.raises(FloatingPointError, match="learning_rate"):
        PCGRBM(learning_rate=1e4).fit(points)
    with pytest.raises(ValueError, match=r"\[\[0, 2\]\]"):
        PCGRBM().fit(points, must_link=[(0, 1), (1, 2)], cannot_link=[(0, 2)])
    with pytest.raises(ValueError, match="0 to 19"):
        PCGRBM().fit(points, must_link=[(0, 20)])
    with pytest.raises(ValueError, match="NaN"):
        PCGRBM().fit(points * np.nan)
