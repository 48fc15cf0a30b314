"""The model of "same person", on made-up sites whose truth is known."""

import tracemalloc
from collections import Counter

import hypothesis
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from passerby.core.gallery.cluster_info import ClusterInfo
from passerby.core.linking.camera_graph import camera_graph
from passerby.core.linking.linker import IDENTITY_THRESHOLD, LinkingContext, fit_linker
from passerby.core.linking.track_times import TrackTimes
from passerby.core.models.embedder import l2_normalise
from passerby.core.settings import Settings, Walk


def seen(number, camera, start, seconds=3, track=None, path=b""):
    name = f"c{number}"
    return ClusterInfo(number, name, str(camera), track or name, start, start + seconds, 2, "", None, path, (640, 480))


def site(visits, stops=3, noise=1.0, seed=0):
    """`visits` has each person's number of walks past `stops` cameras. People share outfits, so some look alike."""
    rng, clusters, truth = np.random.default_rng(seed), [], []
    slots = max(max(visits) + 1, sum(visits) * stops // 25)
    for person, count in enumerate(visits):
        phase = rng.uniform(0, 130)
        for slot in rng.choice(slots, count, replace=False):
            time = phase + 130 * slot
            for camera in rng.choice(4, stops, replace=False):
                clusters.append(seen(len(clusters), camera, time))
                truth.append(person)
                time += 3 + rng.uniform(10, 40)
    looks = 0.5 * rng.normal(size=(6, 64))[np.arange(len(visits)) % 6] + rng.normal(size=(len(visits), 64))
    halves = l2_normalise(
        looks[truth, None] + noise * (rng.normal(size=(len(truth), 1, 64)) + 0.4 * rng.normal(size=(len(truth), 2, 64)))
    )
    return clusters, halves.astype("f4"), np.array(truth)


def link(clusters, halves, answers=(), **settings):
    vectors = l2_normalise(halves.mean(1))
    linking = LinkingContext.of(clusters, vectors, answers, Settings(**settings))
    people = fit_linker(linking, vectors, halves.prod(1).sum(1))
    return people.labels(IDENTITY_THRESHOLD), people.model, linking


def precision_and_recall(found, truth):
    both, guessed, true = (
        sum(n * (n - 1) for n in Counter(keys).values()) for keys in (zip(found, truth), found, truth)
    )
    return both / max(guessed, 1), both / true


@pytest.mark.parametrize(
    ("visits", "returns"),
    [([12] * 10, (0.8, 1)), ([10] * 10 + [1] * 100, (0.5, 1)), ([1] * 300, (0, 0.3))],
    ids=["home", "shop", "street"],
)
def test_one_set_of_defaults_suits_sites_where_people_return_often_or_never(visits, returns):
    clusters, halves, truth = site(visits)
    people, model, _ = link(clusters, halves)
    assert min(precision_and_recall(people, truth)) > 0.85
    assert returns[0] <= model.return_share <= returns[1]


@pytest.mark.parametrize("seed", range(3))
def test_nobody_is_joined_where_nobody_is_seen_twice(seed):
    clusters, halves, _ = site([1] * 400, stops=1, seed=seed)
    people, model, _ = link(clusters, halves)
    assert (model.people_return, len(set(people))) == (False, 400)


def test_strangers_who_share_the_light_of_their_hour_are_not_taken_for_returns():
    clusters, halves, _ = site([1] * 900, stops=1)
    light = np.random.default_rng(1).normal(size=(40, 64))[[int(each.start // 400) for each in clusters]]
    people, _, _ = link(clusters, l2_normalise(halves + 0.06 * light[:, None]).astype("f4"))
    assert len(set(people)) > 880


def test_memory_does_not_grow_with_the_square_of_an_identity():
    def peak(visits):
        clusters, halves, truth = site([visits] * 3, noise=0.6)
        tracemalloc.start()
        people = link(clusters, halves)[0]
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert min(precision_and_recall(people, truth)) > 0.95
        return most

    assert peak(800) < 4 * peak(200)


def test_the_graph_has_learnt_travel_times_and_configured_walks():
    clusters, halves, _ = site([1] * 300)
    people, _, linking = link(
        clusters, halves, walks=[Walk(between=("0", "1"), seconds=5), Walk(between=("0", "x"), seconds=9)]
    )
    routes = {(each.origin, each.destination): each for each in camera_graph(linking.constraints, (), people).routes}
    assert (routes["1", "0"].least_seconds, routes["x", "0"].trips, routes["2", "3"].least_seconds) == (5, 0, None)
    assert all(18 < each.seconds[1] < 32 for ends, each in routes.items() if "x" not in ends)


TO_SECOND = np.array([[-0.9, 0.2, 600], [0.05, -0.7, 460], [0, 0.0004, 1]])
AFTER_A_KNOCK = np.array([[1, 0, 90], [0, 1, -40], [0, 0, 1]]) @ TO_SECOND


def two_views(count, clock=0.0, moved_at=np.inf, related=True):
    """People in near uniform cross one floor, several at a time, and two cameras track each."""
    rng, clusters = np.random.default_rng(0), []
    for start in np.sort(rng.uniform(10, 10 + 1.5 * count, count)):
        for camera in (0, 1):
            if not (camera and related):
                feet = np.linspace(*rng.uniform((60, 120), (580, 440), (2, 2)), 16)
            points = np.column_stack([feet, np.ones(16)])
            points = points @ (AFTER_A_KNOCK if start > moved_at else TO_SECOND).T if camera else points
            points = points[:, :2] / points[:, 2:] + rng.normal(0, 2, (16, 2))
            path = np.column_stack([np.linspace(0, 4, 16), points, np.full(16, 100)]).astype("<f4").tobytes()
            clusters.append(seen(len(clusters), camera, start + camera * clock, 4, path=path))
    truth = np.arange(2 * count) // 2
    return (
        clusters,
        l2_normalise(rng.normal(size=(count, 64))[truth, None] + 1.5 * rng.normal(size=(2 * count, 1, 64)))
        .repeat(2, 1)
        .astype("f4"),
        truth,
    )


@pytest.mark.parametrize("clock", [0, 1.7, -2])
def test_overlapping_cameras_are_found_with_their_clocks(clock):
    clusters, halves, truth = two_views(80, clock)
    people, _, linking = link(clusters, halves)
    (overlap,), geometry = linking.geometry.overlaps, linking.geometry
    assert overlap.clock_offset_seconds == pytest.approx(clock, abs=0.15)
    mapped, expected = (each @ [300, 300, 1] for each in (np.reshape(overlap.homography, (3, 3)), TO_SECOND))
    assert mapped[:2] / mapped[2] == pytest.approx(expected[:2] / expected[2], abs=5)
    assert np.equal(*truth[geometry.together].T).sum() > 75
    assert (len(geometry.apart) > 100, np.equal(*truth[geometry.apart].T).any()) == (True, False)
    without_paths = link([each._replace(path=b"") for each in clusters], halves)[0]
    assert precision_and_recall(people, truth)[1] > max(0.95, precision_and_recall(without_paths, truth)[1])


def test_a_camera_that_is_moved_is_fitted_again_and_parts_nobody():
    clusters, halves, truth = two_views(400, moved_at=270)
    geometry = link(clusters, halves)[2].geometry
    assert geometry.overlaps[0].since > 250
    assert np.equal(*truth[geometry.together].T).sum() > 280
    assert np.equal(*truth[geometry.apart].T).sum() <= 4


def test_cameras_that_see_different_floors_do_not_overlap():
    clusters, halves, _ = two_views(200, related=False)
    geometry = link(clusters, halves)[2].geometry
    assert (geometry.overlaps, len(geometry.together), len(geometry.apart)) == ((), 0, 0)


@hypothesis.settings(max_examples=20)
@given(st.lists(st.lists(st.floats(width=32), min_size=4, max_size=4), max_size=6))
def test_another_programs_path_cannot_break_linking(rows):
    clusters, halves, _ = two_views(12)
    clusters[3] = clusters[3]._replace(path=np.array(rows, "<f4").tobytes())
    assert len(link(clusters, halves)[0]) == 24


def test_one_pair_seen_apart_does_not_part_two_large_groups_for_ever():
    clusters, halves, truth = site([60] * 6, noise=0.6)
    twin = clusters[0]._replace(number=len(clusters), id="twin", track="twin")  # one person in two boxes
    people = link([*clusters, twin], np.concatenate([halves, halves[1:2]]))[0]
    assert min(precision_and_recall(people, [*truth, truth[0]])) > 0.95


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 20)), max_size=20), st.integers(0, 5))
def test_every_pair_that_is_close_in_time_is_listed_once(spans, seconds):
    start, length = np.array(spans, float).reshape(-1, 2).T
    tracks = TrackTimes(np.zeros(len(spans), int), start, start + length)
    one, other = np.triu_indices(len(spans), 1)
    expected = np.column_stack([one, other])[tracks.gap(one, other) <= seconds]
    assert sorted(np.sort(tracks.pairs_within(seconds, np.arange(len(spans)))).tolist()) == expected.tolist()


def test_walks_show_through_drifting_light_and_clocks_that_disagree():
    clusters, halves, truth = site([1] * 900)
    light = np.random.default_rng(1).normal(size=(40, 64))[[int(each.start // 400) for each in clusters]]
    ahead = {"0": 0, "1": 700, "2": 2500, "3": 6000}
    clusters = [
        each._replace(start=each.start + ahead[each.camera], end=each.end + ahead[each.camera]) for each in clusters
    ]
    people, model, _ = link(clusters, l2_normalise(halves + 0.03 * light[:, None]).astype("f4"))
    assert (model.people_return, precision_and_recall(people, truth)[1] > 0.6) == (True, True)
