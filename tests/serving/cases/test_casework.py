import time

import pytest
import scenes
from passerby.core.log import Topic
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.privacy.audit import Requester
from passerby.core.records import Answer, AuditEntry
from passerby.serving.cases.casework import Casework
from passerby.serving.cases.store import CaseStore
from passerby.serving.client import ApiError, Client
from passerby.serving.http.tokens import Tokens
from passerby.serving.search.node import Node
from running import eventually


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
