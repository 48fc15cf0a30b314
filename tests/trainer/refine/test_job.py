import csv
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import scenes
from hypothesis import given
from hypothesis import strategies as st
from passerby.core.errors import PasserbyError
from passerby.core.gallery.cluster_info import ClusterInfo, Filter
from passerby.core.gallery.identities import Identities
from passerby.core.linking.constraints import Constraints
from passerby.core.linking.separation import Separation
from passerby.core.log import Topic, open_log
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.models.embedder import l2_normalise
from passerby.core.records import Answer
from passerby.core.settings import Settings, Walk
from passerby.trainer.refine.grouping import HalfEmbeddings, group
from passerby.trainer.refine.job import refine
from running import answer, passerby

NO_HALVES = HalfEmbeddings(np.zeros(0, int), np.zeros((0, 2, 8), np.float32))


def seen(number, camera="a", start=0, track=None):
    return ClusterInfo(number, f"c{number}", camera, str(track or f"t{number}"), start, start + 5, 1, "", None)


def visits(people=6, times=3):
    """Each person's visits show the same pictures, so that even the base model is sure of them."""
    firsts = [scenes.cluster(person, 300 * person) for person in range(people)]
    return [
        replace(each, id=f"{each.id}{visit}", track=f"{each.id}{visit}", start=each.start + later, end=each.end + later)
        for visit, later in enumerate(range(0, 300 * people * times, 300 * people))
        for each in firsts
    ]


def published(log, settings, clusters):
    with Identities(settings.data / "another reader") as identities:
        identities.follow(log)
        return identities.of(each.id for each in clusters)


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 60), st.integers(1, 12)), min_size=2, max_size=16),
    st.lists(st.tuples(st.integers(0, 15), st.integers(0, 15), st.booleans()), max_size=10),
    st.integers(0, 99),
)
def test_no_identity_breaks_a_cannot_link_or_an_answer(tracks, said, seed):
    clusters, count = [seen(number, *each) for number, each in enumerate(tracks)], len(tracks)
    pairs = {tuple(sorted((a % count, b % count))): same for a, b, same in said if a % count != b % count}
    answers, walks = (
        [Answer(f"c{a}", f"c{b}", same) for (a, b), same in pairs.items()],
        [Walk(between=("a", "b"), seconds=9)],
    )
    rng = np.random.default_rng(seed)
    vectors = l2_normalise(rng.normal(size=(2, 8))[rng.integers(2, size=count)] + 0.05 * rng.normal(size=(count, 8)))
    grouping = group(clusters, vectors.astype("f4"), NO_HALVES, answers, Settings(walks=walks))
    people = grouping.people

    joined = {pair: people[pair[0]] == people[pair[1]] for pair in pairs}
    assert not any(joined[pair] for pair, same in pairs.items() if not same)
    for a, b in [pair for pair, same in pairs.items() if same and not joined[pair]]:
        assert any(f"c{a} = c{b} is set aside" in line for line in grouping.contradictions)
    known_same = Constraints([each._replace(track=each.id) for each in clusters], answers).group
    for one, other in combinations(clusters, 2):
        gap = max(one.start - other.end, other.start - one.end)
        two_people = gap < 9 if one.camera != other.camera else gap <= 0 and one.track != other.track
        if two_people and known_same[one.number] != known_same[other.number]:
            assert people[one.number] != people[other.number]


def test_a_contradiction_names_its_chain():
    answers = [Answer("c0", "c2", False), Answer("c0", "c1", True), Answer("c1", "c2", True)]
    (line,) = Constraints([seen(number, start=100 * number) for number in range(3)], answers).contradictions
    assert "c1 = c2 is set aside" in line
    assert "c0 = c1 = c2" in line or "c2 = c1 = c0" in line


def test_someone_who_passes_all_day_is_one_identity_and_strangers_stay_apart():
    rng = np.random.default_rng(0)
    truth = np.concatenate([np.arange(300) % 5, np.arange(5, 25)])
    faces = rng.normal(size=(25, 64))
    halves = l2_normalise(faces[truth, None] + 0.4 * rng.normal(size=(320, 2, 64))).astype("f4")
    clusters = [seen(number, "ab"[number % 2], 100 * start) for number, start in enumerate(rng.permutation(320))]
    people = group(
        clusters, l2_normalise(halves.mean(1)), HalfEmbeddings(np.arange(320), halves), [], Settings()
    ).people
    joined, same = people[:, None] == people, truth[:, None] == truth
    assert (joined[~same].any(), joined[same].mean() > 0.9) == (False, True)


@pytest.mark.parametrize("hidden", [False, True], ids=["clean", "under a nuisance"])
def test_pcgrbm_is_chosen_only_where_it_makes_better_identities(hidden):
    rng, truth = np.random.default_rng(0), np.arange(600) // 4
    looks = rng.normal(size=(150, 32))[truth] + 0.15 * rng.normal(size=(600, 32))
    light = np.pad(rng.normal(size=(600, 1, 4)) + rng.normal(size=(600, 2, 4)), ((0, 0), (0, 0), (0, 28)))
    halves = l2_normalise(looks[:, None] + 0.15 * rng.normal(size=(600, 2, 32)) + 2.5 * hidden * light).astype("f4")
    clusters = [seen(number, "ab"[number % 2], 100 * start) for number, start in enumerate(rng.permutation(600))]
    answers = [Answer(f"c{4 * n}", f"c{4 * n + (1 if n < 100 else 5)}", n < 100) for n in range(149)]

    def recall(features):
        grouping = group(
            clusters,
            l2_normalise(halves.mean(1)),
            HalfEmbeddings(np.arange(600), halves),
            answers,
            Settings(refine_features=features),
        )
        return grouping.features, (grouping.people[2::4] == grouping.people[3::4]).mean()

    (chosen, ours), (_, plain) = recall("auto"), recall("plain")
    assert (chosen, ours > plain + 0.1) == (("pcgrbm", True) if hidden else ("plain", False))


def test_ids_hold_from_run_to_run_and_only_what_is_new_is_embedded(log, settings):
    assert refine(log, settings).report.clusters == 0
    clusters = visits()
    publish_clusters(log, clusters[:1])
    alone = refine(log, settings)
    publish_clusters(log, clusters[:12])
    first, again = refine(log, settings), refine(log, settings.model_copy(update={"seed": 1}))
    publish_clusters(log, clusters)
    grown = refine(log, settings)
    assert [each.report.embedded for each in (alone, first, again, grown)] == [1, 11, 0, 6]
    assert alone.identities.items() <= first.identities.items() == again.identities.items() <= grown.identities.items()
    assert [grown.identities[each.id] for each in clusters] == [grown.identities[each.id] for each in clusters[:6]] * 3
    assert (grown.report.identities, published(log, settings, clusters)) == (6, grown.identities)
    assert not refine(log, settings).is_new


def test_an_answer_about_a_cluster_outside_the_window_holds(log, settings):
    publish_clusters(log, clusters := visits())
    refine(log, settings)
    log.put(Topic.CONSTRAINTS, "by another program", Answer(clusters[0].id, clusters[12].id, False))
    refine(log, settings, Filter(since=clusters[12].start))
    identities = published(log, settings, clusters)
    assert identities[clusters[0].id] != identities[clusters[12].id]


@pytest.mark.parametrize("on_kafka", [False, True])
def test_a_failed_run_leaves_the_last_identities(settings, monkeypatch, request, on_kafka):
    settings = settings.model_copy(update=request.getfixturevalue("kafka") if on_kafka else {})
    with open_log(settings) as log:
        publish_clusters(log, clusters := visits())
        before, joined = refine(log, settings).identities, Answer(clusters[0].id, clusters[1].id, True)
        log.put(Topic.CONSTRAINTS, joined.key, joined)
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(log, "put", lambda *_: 1 / 0)
            refine(log, settings)
        assert published(log, settings, clusters) == before
        log.put(Topic.CONSTRAINTS, joined.key, replace(joined, same=False))
        refine(log, settings)
        assert published(log, settings, clusters) == before


def test_answers_from_a_file_outrank_looks_and_bad_ones_change_nothing(log, settings, tmp_path):
    publish_clusters(log, clusters := visits())
    a, b, twin = (clusters[index].id for index in (0, 1, 6))
    for rows, complaint in [
        (f"{a},{b},same\n{a},nobody,same", "line 3: There is no cluster 'nobody'"),
        (f"{a},{b},same\n{b},{a},different", "line 3 contradicts line 2"),
        (f"{a},{b},perhaps", "is no answer"),
    ]:
        (path := tmp_path / "answers.csv").write_text(f"first,second,answer\n{rows}")
        with pytest.raises(PasserbyError, match=complaint):
            refine(log, settings, answers_file=path)
    assert log.table(Topic.CONSTRAINTS, Answer) == {}
    path.write_text(f"My answers\nFirst;Second;Answer\n{a.upper()};{b};Same person\n\n{a};{twin};NO\n")
    assert answer("refine", "--data", settings.data, "--answers", path, "--out", tmp_path / "out.csv")["changed"]
    identities = {
        row["cluster"]: row["identity"] for row in csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    }
    assert identities[b] == identities[a] != identities[twin]
    assert "Nothing has changed" in passerby("refine", "--data", settings.data).stdout


def test_one_identitys_tracks_are_never_rivals():
    clusters, rows = [seen(number, start=1000 * number) for number in range(3)], np.arange(3)
    negatives = Separation(clusters, 120, {"c0": "p", "c2": "p"}).may_be_negatives(rows[:1], rows)
    assert negatives.tolist() == [[False, True, False]]
