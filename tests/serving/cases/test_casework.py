import io
import time
import zipfile
from dataclasses import replace

import pytest
import scenes
from hypothesis import given
from hypothesis import strategies as st
from passerby.core.linking.answers import Answers
from passerby.core.log import Message, Topic, open_log
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.privacy.audit import Requester
from passerby.core.records import Answer, AuditEntry, encode
from passerby.core.settings import Settings
from passerby.serving.cases.casework import Casework
from passerby.serving.cases.store import CaseStore
from passerby.serving.client import ApiError, Client
from passerby.serving.http.tokens import Tokens
from passerby.serving.search.node import Node
from running import eventually, passerby


@pytest.fixture
def client(server):
    with Client(server.url, server.token) as client:
        yield client


def test_decisions_become_answers_that_outlast_the_first_confirmed_sighting(client, server, log):
    first, second, third, other = (each.id for each in server.clusters[:4])
    case = client.open_case(cluster=first, reason="why")["case"]["id"]
    client.decide(case, [second, third], True)
    client.decide(case, [other], False)
    assert len(client.search(case=case)["matches"]) == 2
    client.decide(case, [first], None)
    assert set(log.table(Topic.CONSTRAINTS, Answer).values()) == {
        Answer(second, third, True, "tester", "why"),
        Answer(second, other, False, "tester", "why"),
    }
    client.withdraw(second, other)
    assert [each["cluster"] for each in client.case(case)["decisions"]] == [second, third]


def test_a_query_picture_is_stored_nowhere_and_its_leads_are(client, server, settings):
    picture = server.clusters[2].crops[0].jpeg[:-2] + b"a mark of this upload\xff\xd9"
    case = client.open_case()["case"]["id"]
    found, again = client.search(picture, case=case), client.search(case=case)
    assert (found["by"], again["by"], again["matches"]) == ("picture", "leads", found["matches"])
    assert not any(b"a mark of" in each.read_bytes() for each in settings.data.rglob("*") if each.is_file())


def test_a_case_is_listed_for_its_owner_and_admins_and_opens_by_its_link(client, server, log):
    tokens = [Tokens(log).create(name, "viewer") for name in ("owner", "other")]
    with Client(server.url, tokens[0]) as owner, Client(server.url, tokens[1]) as other:
        eventually(lambda: server.client.get("/v1/status", headers={"Authorization": f"Bearer {tokens[1]}"}).is_success)
        case = owner.open_case(cluster=server.clusters[0].id)["case"]
        assert (case["confirmed"], owner.cases(), client.cases(), other.cases()) == (0, [case], [case], [])
        assert other.case(case["id"])["case"] == case
        headers = {"Authorization": f"Bearer {tokens[1]}"}
        assert server.client.delete(f"/v1/cases/{case['id']}", headers=headers).status_code == 403
        client.decide(case["id"], [server.clusters[0].id], True)
        headers = {"Authorization": f"Bearer {tokens[0]}"}
        assert server.client.delete(f"/v1/cases/{case['id']}", headers=headers).status_code == 403
    assert ("other", "case") in [(each.who, each.action) for each in log.table(Topic.AUDIT, AuditEntry).values()]


def test_a_case_goes_with_its_sightings(client, server, log, settings):
    first, second = (each.id for each in server.clusters[:2])
    case = client.open_case(cluster=first, reason="a rare reason")["case"]["id"]
    client.decide(case, [second], True)
    client.erase(clusters=[first])
    assert client.case(case)["case"]["confirmed"] == 1
    client.erase(clusters=[second])
    with pytest.raises(ApiError, match="no such case"):
        client.case(case)
    with Node(log, settings) as node:
        Casework(node).sweep()
    assert CaseStore(log).follow().all() == []


@pytest.mark.parametrize("settings", [{"retention_days": 2 / 86400}], indirect=True)
def test_a_case_expires(log, settings):
    log.expire()  # an empty site takes its retention from the setting
    with Node(log, settings) as node:
        node.catch_up()
        casework, began = Casework(node), time.time()
        casework.open(Requester("tester"), None, None, True)
        assert casework.store.all()
        eventually(lambda: log.expire() and not casework.store.follow().all())
    assert time.time() - began >= 2


def test_a_watch_needs_a_reason_and_a_sighting_and_cannot_be_stretched_past_a_day(client, server):
    empty, case = (client.open_case(cluster=each)["case"]["id"] for each in (None, server.clusters[0].id))
    for refused, words in (((case, 1, " "), "reason"), ((empty, 1, "why"), "Confirm"), ((case, 25, "why"), "24")):
        with pytest.raises(ApiError, match=words):
            client.watch(*refused)
    first = client.watch(case, 24, "why")["case"]["watch"]
    assert client.watch(case, 24, "why")["case"]["watch"] == first
    assert client.stop_watching(case)["case"]["watch"] is None


@pytest.mark.parametrize("doubt", ["a clock that has leapt", "a node that is behind"])
def test_no_case_is_deleted_for_sightings_that_are_only_out_of_sight(log, settings, monkeypatch, doubt):
    publish_clusters(log, [cluster := scenes.cluster(1, 0)])
    with Node(log, settings) as node:
        node.catch_up()
        case = Casework(node).open(Requester("tester"), None, cluster.id, True)
    monkeypatch.setattr("passerby.serving.cases.casework.ARRIVAL_SECONDS", 0)
    if doubt == "a node that is behind":
        settings = settings.model_copy(update={"data": settings.data / "other"})
    with Node(log, settings) as node:
        node.gallery.hide(replace(log.expiry(), hide_before=time.time() + 1))
        assert not node.gallery.by_ids([cluster.id])
        Casework(node).sweep()
    assert CaseStore(log).follow().all() == [case]


def test_other_peoples_answers_reach_a_case(client, server, settings):
    first, second, third = (each.id for each in server.clusters[:3])
    case = client.open_case(cluster=first)["case"]["id"]
    client.decide(case, [second, third], True)
    client.answer(second, third, False)
    with zipfile.ZipFile(io.BytesIO(client.export(format="evidence", case=case))) as package:
        assert package.read("sightings.csv").decode().count("disputed") == 2
    passerby("answers", "withdraw", first, second, "--data", settings.data)
    assert [each["cluster"] for each in client.case(case)["decisions"]] == [first, third]


@given(st.lists(st.tuples(st.sampled_from("xyz"), st.permutations("abc"), st.none() | st.booleans()), max_size=8))
def test_answers_read_one_by_one_imply_what_they_do_read_at_once(tmp_path_factory, messages):
    with open_log(Settings(data=tmp_path_factory.mktemp("answers"))) as log:
        stepwise = Answers(log)
        for key, (first, second, _), same in messages:
            log.publish(
                Topic.CONSTRAINTS, [Message(key, None if same is None else encode(Answer(first, second, same)))]
            )
            stepwise.follow()
        whole = Answers(log).follow()
    for name in "abc":
        one, other = ((name in each, each.implied([name], []), each.rejected_for(name)) for each in (stepwise, whole))
        assert one == other
