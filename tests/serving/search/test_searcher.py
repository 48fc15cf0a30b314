"""Verdicts, the lift from identities, and answers."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import scenes
from passerby.core.gallery.cluster_info import EVERYTHING, Filter
from passerby.core.gallery.index import VectorIndex
from passerby.core.images import encode_jpeg
from passerby.core.log import Topic, open_log
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.models.embedder import l2_normalise
from passerby.core.models.registry import ModelRegistry
from passerby.core.privacy.audit import Requester
from passerby.core.records import Answer, Cluster
from passerby.core.settings import Settings
from passerby.serving.client import ApiError, Client
from passerby.serving.search.calibration import Calibration, _fit_impostor_scores, _lone_share
from passerby.serving.search.calibration_trials import TrialScores
from passerby.serving.search.identity_map import IdentityMap
from passerby.serving.search.node import Node
from passerby.serving.search.queries import PictureQuery
from passerby.serving.search.ranking import find_candidates
from passerby.trainer.online.loop import train
from passerby.trainer.refine.job import refine
from running import answer, passerby

REQUESTER = Requester("test")
NOTHING = np.zeros(0, np.int64)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The settings of a learnt site of 12 regulars, and each one's clusters."""
    settings = Settings(data=tmp_path_factory.mktemp("home"))
    people = [
        [
            scenes.cluster(person, 3000 * visit + 200 * person + 30 * camera, camera)
            for visit in range(4)
            for camera in (0, 1)
        ]
        for person in range(12)
    ]
    with open_log(settings) as log:
        publish_clusters(log, [cluster for clusters in people for cluster in clusters])
        train(log, settings, once=True)
        refine(log, settings)
    return settings, [[cluster.id for cluster in clusters] for clusters in people]


@pytest.fixture
def node(home):
    with open_log(home[0]) as log, Node(log, home[0]) as node:
        node.catch_up()
        yield node
        for each in node.answers.newest_first():
            node.answers.withdraw(each.first, each.second, REQUESTER)


def likely(node, person, **options):
    return {
        each.cluster
        for each in node.search(PictureQuery([scenes.photo(person, 77_777)]), REQUESTER, limit=99, **options).matches
        if each.likely
    }


def test_people_who_are_there_are_likely_and_strangers_seldom_are(node, home):
    found = {person: matches for person in range(12) if (matches := likely(node, person))}
    assert len(found) >= 10
    assert found == {person: set(home[1][person]) for person in found}
    verdicts = [
        node.search(PictureQuery([scenes.photo(person, 1, person % 2)]), REQUESTER).verdict
        for person in range(100, 200)
    ]
    assert verdicts.count("likely") <= 15
    assert (verdicts.count("none") >= 25, "possible" in verdicts) == (True, True)


def test_someone_is_still_likely_before_their_sightings_have_an_identity(node):
    found = [bool(likely(node, person)) for person in range(12)]
    node._identity_map = IdentityMap()
    assert [bool(likely(node, person)) for person in range(12)] == found


def test_a_filter_never_turns_someone_who_is_there_into_nobody(node):
    result = node.search(
        PictureQuery([scenes.photo(11, 77_777)]), REQUESTER, cluster_filter=Filter(until=scenes.START + 500)
    )
    assert (result.verdict, len(result.matches)) == ("possible", 6)


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_picture_matches_nobody(node, level):
    assert node.search(PictureQuery([np.full((128, 64, 3), level, np.uint8)]), REQUESTER).verdict == "none"


def test_a_small_site_or_a_model_that_knows_everyone_cannot_tell(log, settings, base):
    theirs = [crop.jpeg for crop in scenes.site(2, cameras=1)[1].crops]

    def verdicts():
        with Node(log, settings) as node:
            node.catch_up()
            return {
                node.search(PictureQuery(picture), REQUESTER).verdict for picture in (theirs, [scenes.photo(500, 9)])
            }

    publish_clusters(log, scenes.site(3, cameras=1))
    assert verdicts() == {"possible"}
    publish_clusters(log, scenes.site(20, cameras=1))
    ModelRegistry(log, settings).publish(base, 0, 0, {})
    assert verdicts() == {"possible"}
    publish_clusters(log, scenes.site(20, cameras=1, first=20))  # people who came after it was made
    assert "likely" in verdicts()


def test_a_model_that_has_read_only_part_of_the_log_is_still_calibrated(home, log, settings):
    with open_log(home[0]) as learnt:
        model, clusters = ModelRegistry(learnt, home[0]).load(), list(learnt.table(Topic.CLUSTERS, Cluster).values())
    unread = [
        replace(each, id=f"{each.id}{day}", track=f"{each.id}{day}", start=each.start + later, end=each.end + later)
        for day, later in enumerate((86_400, 172_800))
        for each in clusters
    ]
    publish_clusters(log, [*clusters, *unread])
    ModelRegistry(log, settings).publish(model, 0, 0, {})
    with Node(log, settings) as node:
        node.catch_up()
        assert node.search(PictureQuery([scenes.photo(3, 77_777)]), REQUESTER).matches[0].false_match_rate is not None


def test_a_false_match_rate_falls_with_the_score_and_rises_with_the_people_searched():
    calibration, evidence = Calibration(1000, 100, {}, (0.2, 0.05)), np.linspace(-1, 1, 41)
    rates = calibration.rates(evidence, 1000, 100)
    assert (np.diff(rates) <= 0).all()
    assert calibration.rates(np.array([0.2]), 1000, 100) == pytest.approx(1 - np.exp(-1))
    assert 1 - calibration.rates(evidence, 4000, 400) == pytest.approx((1 - rates) ** 4)
    assert 1 - calibration.rates(evidence, 4000, 100) == pytest.approx((1 - rates) ** 2)


def test_an_identity_lifts_its_poor_sightings_but_one_lucky_hit_lifts_nobody():
    rng = np.random.default_rng(0)
    query, other = np.eye(64, dtype="f4")[:2]
    theirs = [query + noise * rng.normal(size=64) for noise in (0.05, 0.2, 0.2, 0.2, 0.5)]
    another_mans = [query + 0.05 * rng.normal(size=64), *(other + 0.1 * query + 0.05 * rng.normal(size=(8, 64)))]
    index = VectorIndex(64)
    index.add(np.arange(14), l2_normalise(np.array([*theirs, *another_mans], "f4")))
    identities = IdentityMap((number, number < 5) for number in range(14))
    found = find_candidates(index, identities, query, 14, EVERYTHING, NOTHING, NOTHING, NOTHING)
    own = found.cosines > 0.8
    assert np.flatnonzero(own[found.with_their_identities(own)]).tolist() == [0, 1, 2, 3, 4, 5]
    assert set(np.argsort(-found.scores)[:5]) == {0, 1, 2, 3, 4}


def test_neighbours_lift_a_sighting_that_has_no_identity_yet():
    vectors = l2_normalise(np.array([[1, 0.6, 0], [1, 0.7, 0], [0.45, 1, 0], [0.5, 0, 1]], "f4"))
    index = VectorIndex(3)
    index.add(np.arange(4), vectors)
    found = find_candidates(index, IdentityMap(), np.eye(3, dtype="f4")[0], 4, EVERYTHING, NOTHING, NOTHING, NOTHING)
    assert (found.cosines[2] < found.cosines[3], found.scores[2] > found.scores[3]) == (True, True)


def test_confirmed_and_rejected_sightings_rank_again_at_once(node, home):
    theirs, stranger = home[1][3], [scenes.photo(150, 1)]
    result = node.search(PictureQuery(stranger), REQUESTER, confirmed=theirs[:2], rejected=theirs[2:3], limit=99)
    assert {each.cluster for each in result.matches[:7]} == {*theirs[:2], *theirs[3:]}
    assert [each.confirmed for each in result.matches[:3]] == [True, True, None]
    last = result.matches[-1]
    assert (result.verdict, last.cluster, last.confirmed, last.likely) == ("likely", theirs[2], False, False)


def test_stored_answers_hold_in_every_later_search_until_they_are_withdrawn(node, home):
    theirs, in_other_clothes = home[1][3], home[1][7][0]
    node.answers.give(Answer(theirs[0], in_other_clothes, True))
    assert likely(node, 3) == {*theirs, in_other_clothes}
    assert not any(each.confirmed for each in node.search(PictureQuery([scenes.photo(3, 77_777)]), REQUESTER).matches)
    best = next(
        each.cluster
        for each in node.search(PictureQuery([scenes.photo(3, 77_777)]), REQUESTER).matches
        if each.cluster in theirs[2:]
    )
    node.answers.give(Answer(theirs[0], best, False))
    node.answers.give(Answer(best, theirs[1], False))
    assert likely(node, 3) == {*theirs, in_other_clothes} - {best}
    assert likely(node, 3, confirmed=theirs[:1]) & {in_other_clothes, best} == {in_other_clothes}
    for each in node.answers.newest_first():
        node.answers.withdraw(each.second, each.first, REQUESTER)
    assert likely(node, 3) == set(theirs)


def test_answers_are_listed_and_withdrawn_over_http_and_by_the_command(server, settings):
    first, second, third = (each.id for each in server.clusters[:3])
    with Client(server.url, server.token) as client:
        client.answer(first, second, True)
        client.answer(second, third, False)
        matches = client.search(cluster=first)["matches"]
        assert [(each["cluster"], each["likely"]) for each in (*matches[1:2], matches[-1])] == [
            (second, True),
            (third, False),
        ]
        assert [(each["second"], each["same"], each["who"]) for each in client.answers(cluster=first)] == [
            (second, True, "tester")
        ]
        client.withdraw(second, first)
        assert client.search(cluster=first)["matches"][1]["confirmed"] is None
        for fields, complaint in [({"rejected": ["nobody"]}, "no cluster 'nobody'"), ({"rejected": [first]}, "both")]:
            with pytest.raises(ApiError, match=complaint):
                client.search(cluster=first, **fields)
        with pytest.raises(ApiError, match="no answer"):
            client.withdraw(first, second)
        assert answer("answers", "--data", settings.data) == client.answers()
        passerby("answers", "withdraw", second, third, "--data", settings.data)
        assert client.answers() == []


def test_the_command_words_each_verdict_and_names_the_filter(home, tmp_path):
    site = ("--data", home[0].data)
    cv2.imwrite(there := tmp_path / "there.png", scenes.photo(3, 77_777))
    cv2.imwrite(blank := tmp_path / "blank.png", np.zeros((128, 64, 3), np.uint8))
    assert (
        "This person was likely seen within the filter (on 'cam1')."
        in passerby("search", there, "--on", "cam1", *site).stdout
    )
    assert "Nobody like this was seen." in passerby("search", blank, *site).stdout
    assert (
        "No match is sure within the filter (until 2026-"
        in passerby("search", there, "--until", scenes.START + 100, *site).stdout
    )
    best = answer("search", blank, "--confirmed", home[1][5][0], *site)[0]
    assert (best["cluster"], best["verdict"], best["confirmed"]) == (home[1][5][0], "likely", True)


def test_a_thing_is_in_no_identity_and_is_listed_only_when_it_is_what_was_asked_for(log, settings):
    people = scenes.site(12, cameras=1)
    asleep = replace(scenes.cluster(40, 9000), may_be_thing=True)
    beside_them = replace(scenes.cluster(3, 9900), may_be_thing=True)
    publish_clusters(log, [*people, asleep, beside_them])
    assert set(refine(log, settings).identities) == {each.id for each in people}
    with Node(log, settings) as node:
        node.catch_up()
        assert len(node.search(PictureQuery([scenes.photo(7, 1)]), REQUESTER, limit=99).matches) == 12
        assert (
            node.search(PictureQuery([encode_jpeg(scenes.photo(40, 9001))]), REQUESTER).matches[0].cluster == asleep.id
        )


def test_someone_who_lay_still_is_found_on_a_site_that_is_too_small_to_tell(log, settings):
    publish_clusters(log, [*scenes.site(2, cameras=1), asleep := replace(scenes.cluster(40, 9000), may_be_thing=True)])
    with Node(log, settings) as node:
        node.catch_up()
        assert node.search(PictureQuery([scenes.photo(40, 9001)]), REQUESTER).matches[0].cluster == asleep.id
        assert len(node.search(PictureQuery([scenes.photo(1, 1)]), REQUESTER).matches) == 2


def test_someone_who_is_split_in_two_does_not_raise_the_bar_for_everyone():
    rng = np.random.default_rng(0)

    def trials(absent):
        noise = rng.gumbel(0, 0.05, (3, 40))
        return TrialScores(absent + noise[0], noise[1], 0.5 + noise[2], 0.3 + noise[2], 40)

    def bar(people):
        mode, scale = _fit_impostor_scores(
            people, np.ones(len(people)), l2_normalise(rng.normal(size=(200, 64))), len(people)
        )
        return mode + 2.25 * scale

    whole = [trials(0.08) for _ in range(6)]
    assert bar([*whole, *(trials(0.5) for _ in range(4))]) == pytest.approx(bar(whole), abs=0.02)


def test_sightings_with_none_of_their_persons_close_in_time_are_lone():
    sample = [SimpleNamespace(start=start, end=start + 5) for start in (0, 30, 31, 500)]
    assert _lone_share(sample, np.array([0, 0, 1, 0])) == 0.5
