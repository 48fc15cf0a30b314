"""The separation rules, checked against a plain restatement of them."""

from itertools import combinations

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from passerby.core.models.embedder import l2_normalise
from passerby.core.records import Cluster, Crop
from passerby.core.settings import PRESETS, Settings
from passerby.trainer import TCP
from passerby.trainer.fitting.batches import BatchSampler
from passerby.trainer.fitting.loss import TCPLoss
from passerby.trainer.fitting.pseudo_labels import make_pseudo_labels
from passerby.trainer.fitting.training_set import TrainingSet
from passerby.trainer.labelled import LabelledCrops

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
    training_set = TrainingSet(clusters, labelled or LabelledCrops(), GAP)
    vectors = l2_normalise(rng.normal(size=(len(training_set.jpegs), 8)).astype(np.float32))
    return settings, rng, training_set, vectors, make_pseudo_labels(training_set, vectors, settings, rng)


@given(pools(), st.integers(0, 99), st.booleans())
def test_no_batch_breaks_the_separation_rules(clusters, seed, link_tracks):
    settings, rng, training_set, _, people = prepared(clusters, seed, link_tracks=link_tracks, clusters_per_batch=4)
    batches = BatchSampler(training_set, people, settings, rng)
    for batch in (batches.draw() for _ in range(5)):
        assert len(set(people[batch])) <= 4
        assert len(batch) or np.bincount(people).max() == 1
        for first, second in combinations(batch, 2):
            one, other = clusters[training_set.cluster_of[first]], clusters[training_set.cluster_of[second]]
            assert people[first] == people[second] or separated(one, other)
            assert one.track != other.track or abs(training_set.time_of[first] - training_set.time_of[second]) >= 1


@given(pools(), st.integers(0, 99))
def test_no_remembered_rival_breaks_them_either(clusters, seed):
    settings, _, training_set, vectors, people = prepared(clusters, seed)
    tcp_loss, crops = TCPLoss(training_set, people, vectors, settings), np.arange(len(people))
    columns = tcp_loss._column_of
    negatives = tcp_loss._positives_and_negatives(crops, columns)[1]
    for first, second in zip(*np.nonzero(negatives[:, columns])):
        assert people[first] != people[second]
        assert separated(clusters[training_set.cluster_of[first]], clusters[training_set.cluster_of[second]])


@given(pools(), st.integers(0, 99))
def test_tracks_seen_apart_are_never_linked(clusters, seed):
    _, _, training_set, _, people = prepared(clusters, seed)
    for first, second in combinations(range(len(people)), 2):
        one, other = clusters[training_set.cluster_of[first]], clusters[training_set.cluster_of[second]]
        assert people[first] != people[second] or not seen_apart(one, other)


def track(number, start, camera="cam", crops=3):
    pictures = tuple(Crop(start + second, b"") for second in range(crops))
    return Cluster(str(number), camera, str(number), start, start + crops - 1, pictures)


def test_a_batch_is_full_where_enough_clusters_qualify():
    settings, rng, training_set, _, people = prepared(
        [track(n, 200 * n, crops=6) for n in range(40)], 0, link_tracks=False, split_switches=False
    )
    assert (
        len(BatchSampler(training_set, people, settings, rng).draw())
        == settings.clusters_per_batch * settings.crops_per_draw
    )


def test_the_paper_preset_trains_on_the_papers_loss():
    labelled = LabelledCrops([b""] * 4, ["ann", "bo", "ann", "bo"], [""] * 4)
    clusters = [track(number, 200 * number, f"cam{number % 2}") for number in range(5)]
    settings, _, training_set, vectors, people = prepared(clusters, 0, labelled, **PRESETS["paper"])
    tcp_loss, crops = TCPLoss(training_set, people, vectors, settings), np.array([0, 1, 2, 6, 7, 12, 14, 15, 16, 17])
    features = torch.from_numpy(l2_normalise(vectors[crops] + 0.3))
    layer = TCP(8, 2, settings.scale, leave_one_out=False)
    layer.anchors.data = tcp_loss.tcp.anchors.data
    expected = layer.loss(features, torch.tensor([2, 2, 2, 3, 3, 4, 4, 0, 1, 0]))
    torch.testing.assert_close(tcp_loss(features, crops), expected)


def alike(people, rng, noise):
    looks = rng.normal(size=(max(people) + 1, 32))
    return l2_normalise((looks[people] + noise * rng.normal(size=(len(people), 32))).astype(np.float32))


def test_a_switched_track_is_cut_and_both_halves_find_their_people():
    rng = np.random.default_rng(0)
    training_set = TrainingSet([track(n, 200 * n, f"cam{n % 3}", 4) for n in range(90)], LabelledCrops(), GAP)
    truth = np.repeat(np.arange(90) // 3, 4)
    truth[2:4] = 7
    people = make_pseudo_labels(training_set, alike(truth, rng, 0.3), Settings(), rng)
    assert (people[0] == people[4], people[2] == people[7 * 12], people[0] == people[2]) == (True, True, False)


def test_someone_who_passes_all_day_is_seldom_their_own_rival():
    rng = np.random.default_rng(0)
    training_set = TrainingSet([track(number, 200 * number) for number in range(100)], LabelledCrops(), GAP)
    truth = np.repeat(np.maximum(np.arange(100) - 39, 0), 3)
    vectors = alike(truth, rng, 0.5)
    tcp_loss = TCPLoss(training_set, make_pseudo_labels(training_set, vectors, Settings(), rng), vectors, Settings())
    columns = tcp_loss._column_of
    negatives = tcp_loss._positives_and_negatives(np.arange(300), columns)[1][:, columns]
    assert negatives[:120, :120].mean() < 0.02
    assert negatives[:120, 120:].mean() > 0.9
