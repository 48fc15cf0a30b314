"""The separation rules, checked against a plain restatement of them."""

from itertools import combinations

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from passerby.core.models.embedder import unit
from passerby.core.records import Cluster, Crop
from passerby.core.settings import PRESETS, Settings
from passerby.trainer import TCP
from passerby.trainer.fitting.batches import Batches
from passerby.trainer.fitting.loss import Objective
from passerby.trainer.fitting.pseudo_labels import guess_people
from passerby.trainer.fitting.training_set import LabelledCrops, Material

TRACKS = [f"t{number}" for number in range(12)]
GAP = 120


@st.composite
def pools(draw):
    clusters = []
    for number in range(draw(st.integers(1, 16))):
        start, track = draw(st.sampled_from([0, 2, 60, 121, 124, 300, 900])), draw(st.sampled_from(TRACKS))
        offsets = sorted(draw(st.lists(st.sampled_from([0, 0.4, 1, 1.5, 3]), min_size=1, max_size=5)))
        beside = draw(st.none() | st.lists(st.sampled_from(TRACKS)).map(tuple))
        crops = tuple(Crop(start + offset, b"") for offset in offsets)
        camera = f"cam{TRACKS.index(track) % 2}"
        clusters.append(Cluster(str(number), camera, track, crops[0].time, crops[-1].time, crops, beside))
    return clusters


def seen_apart(one, other):
    at_once = one.camera == other.camera and one.start <= other.end and other.start <= one.end
    unknown = one.beside is None or other.beside is None
    return at_once and one.track != other.track and (unknown or one.track in other.beside or other.track in one.beside)


def separated(one, other):
    far = max(one.start - other.end, other.start - one.end) >= GAP
    return (far and one.track != other.track) or seen_apart(one, other)


def prepared(clusters, seed, labelled=None, **changes):
    settings, rng = Settings(**changes), np.random.default_rng(seed)
    material = Material(clusters, labelled or LabelledCrops(), GAP)
    vectors = unit(rng.normal(size=(len(material.jpegs), 8)).astype(np.float32))
    return settings, rng, material, vectors, guess_people(material, vectors, settings, rng)


@given(pools(), st.integers(0, 99), st.booleans())
def test_no_batch_breaks_the_separation_rules(clusters, seed, link_tracks):
    settings, rng, material, _, people = prepared(clusters, seed, link_tracks=link_tracks, clusters_per_batch=4)
    batches = Batches(material, people, settings, rng)
    for batch in (batches.draw() for _ in range(5)):
        assert len(set(people[batch])) <= 4
        assert len(batch) or np.bincount(people).max() == 1
        for first, second in combinations(batch, 2):
            one, other = clusters[material.cluster_of[first]], clusters[material.cluster_of[second]]
            assert people[first] == people[second] or separated(one, other)
            assert one.track != other.track or abs(material.time_of[first] - material.time_of[second]) >= 1


@given(pools(), st.integers(0, 99))
def test_no_remembered_rival_breaks_them_either(clusters, seed):
    settings, _, material, vectors, people = prepared(clusters, seed)
    objective, crops = Objective(material, people, vectors, settings), np.arange(len(people))
    columns = objective._column_of
    rivals = objective._matches_and_rivals(crops, columns)[1]
    for first, second in zip(*np.nonzero(rivals[:, columns])):
        assert people[first] != people[second]
        assert separated(clusters[material.cluster_of[first]], clusters[material.cluster_of[second]])


@given(pools(), st.integers(0, 99))
def test_tracks_seen_apart_are_never_linked(clusters, seed):
    _, _, material, _, people = prepared(clusters, seed)
    for first, second in combinations(range(len(people)), 2):
        one, other = clusters[material.cluster_of[first]], clusters[material.cluster_of[second]]
        assert people[first] != people[second] or not seen_apart(one, other)


def track(number, start, camera="cam", crops=3):
    pictures = tuple(Crop(start + second, b"") for second in range(crops))
    return Cluster(str(number), camera, str(number), start, start + crops - 1, pictures)


def test_a_batch_is_full_where_enough_clusters_qualify():
    settings, rng, material, _, people = prepared(
        [track(n, 200 * n, crops=6) for n in range(40)], 0, link_tracks=False, split_switches=False
    )
    assert len(Batches(material, people, settings, rng).draw()) == settings.clusters_per_batch * settings.crops_per_draw


def test_the_paper_preset_trains_on_the_papers_loss():
    labelled = LabelledCrops([b""] * 4, ["ann", "bo", "ann", "bo"], [""] * 4)
    clusters = [track(number, 200 * number, f"cam{number % 2}") for number in range(5)]
    settings, _, material, vectors, people = prepared(clusters, 0, labelled, **PRESETS["paper"])
    objective, crops = Objective(material, people, vectors, settings), np.array([0, 1, 2, 6, 7, 12, 14, 15, 16, 17])
    features = torch.from_numpy(unit(vectors[crops] + 0.3))
    layer = TCP(8, 2, settings.scale, leave_one_out=False)
    layer.anchors.data = objective.tcp.anchors.data
    expected = layer.loss(features, torch.tensor([2, 2, 2, 3, 3, 4, 4, 0, 1, 0]))
    torch.testing.assert_close(objective(features, crops), expected)


def alike(people, rng, noise):
    looks = rng.normal(size=(max(people) + 1, 32))
    return unit((looks[people] + noise * rng.normal(size=(len(people), 32))).astype(np.float32))


def test_a_switched_track_is_cut_and_both_halves_find_their_people():
    rng = np.random.default_rng(0)
    material = Material([track(n, 200 * n, f"cam{n % 3}", 4) for n in range(90)], LabelledCrops(), GAP)
    truth = np.repeat(np.arange(90) // 3, 4)
    truth[2:4] = 7
    people = guess_people(material, alike(truth, rng, 0.3), Settings(), rng)
    assert (people[0] == people[4], people[2] == people[7 * 12], people[0] == people[2]) == (True, True, False)


def test_someone_who_passes_all_day_is_seldom_their_own_rival():
    rng = np.random.default_rng(0)
    material = Material([track(number, 200 * number) for number in range(100)], LabelledCrops(), GAP)
    truth = np.repeat(np.maximum(np.arange(100) - 39, 0), 3)
    vectors = alike(truth, rng, 0.5)
    objective = Objective(material, guess_people(material, vectors, Settings(), rng), vectors, Settings())
    columns = objective._column_of
    rivals = objective._matches_and_rivals(np.arange(300), columns)[1][:, columns]
    assert rivals[:120, :120].mean() < 0.02
    assert rivals[:120, 120:].mean() > 0.9
