"""Open cases, with real nodes and a real webhook."""

import hmac
import json
import subprocess
import time
from contextlib import ExitStack
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pytest
import scenes
from passerby.core.log import Topic, open_log
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.records import AuditEntry
from passerby.core.settings import Settings
from passerby.serving.cases.store import CaseStore
from passerby.serving.client import Client
from passerby.serving.http.tokens import Tokens
from running import background, command, eventually, free_port, listening
from servers import http_server

SECRET = "made-up-secret-of-some-length"
KNOWN = scenes.site(46, cameras=1)


def seen_again(person, name, track=None):
    return replace(KNOWN[person], id=name, track=track or name, start=time.time() - 2, end=time.time())


@pytest.fixture
def webhook():
    hook = SimpleNamespace(status=200, tried=0, taken=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = self.rfile.read(int(self.headers["Content-Length"])), hook.status
            signed = hmac.new(SECRET.encode(), self.headers["Passerby-Timestamp"].encode() + b"." + body, "sha256")
            if status == 200 and self.headers["Passerby-Signature"] == f"sha256={signed.hexdigest()}":
                hook.taken.append(json.loads(body))
            hook.tried += 1
            self.send_response(status)
            self.end_headers()

    with http_server(Handler) as port:
        hook.url = f"http://127.0.0.1:{port}/alerts"
        yield hook


@pytest.fixture
def start_node(webhook):
    def start(settings, token):
        port, shared = free_port(), {"kafka": settings.kafka, "topic_prefix": settings.topic_prefix}
        given = {"webhook_url": webhook.url, "webhook_secret": SECRET} | (shared if settings.kafka else {})
        options = [f"--set={name}={value}" for name, value in given.items()]
        arguments = command("serve", "--data", settings.data, "--port", port, *options)
        process = stack.enter_context(background(arguments, stderr=subprocess.DEVNULL))
        client = stack.enter_context(Client(f"http://127.0.0.1:{port}", token))
        eventually(lambda: listening(port) and client.status()["calibrated"] and client.status()["caught_up"])
        return process, client

    with ExitStack() as stack:
        yield start


def test_two_nodes_report_each_track_once_and_one_goes_on_alone(kafka, webhook, start_node, tmp_path):
    with open_log(Settings(data=tmp_path / "ingest", **kafka)) as log:
        publish_clusters(log, KNOWN)
        token = Tokens(log).create("guard", "operator")
        (first, client), (_, survivor) = (start_node(Settings(data=tmp_path / name, **kafka), token) for name in "ab")
        case = client.open_case(cluster=KNOWN[2].id)["case"]["id"]
        client.watch(case, 1, "barred from the site")
        for number in range(3):
            publish_clusters(log, [seen_again(2, f"both-{number}"), seen_again(2, f"more-{number}", f"both-{number}")])
        store = CaseStore(log)
        eventually(lambda: len(store.follow().get(case).deliveries) == 3)
        first.kill()
        publish_clusters(log, [seen_again(30, "stranger"), seen_again(2, "alone-3")])
        eventually(lambda: len(store.follow().get(case).deliveries) == 4)
        assert sorted(each["cluster"][-1] for each in webhook.taken) == list("0123")
        assert {(each["case"], each["who"], each["reason"]) for each in webhook.taken} == {
            (case, "guard", "barred from the site")
        }
        assert survivor.status()["new_sightings"] == {case: 4}
        assert [each.action for each in log.table(Topic.AUDIT, AuditEntry).values()].count("alert") == 4


def test_a_webhook_that_is_down_holds_up_nothing_and_gets_the_event_later(log, settings, webhook, start_node):
    publish_clusters(log, KNOWN)
    webhook.status, (_, client) = 503, start_node(settings, Tokens(log).create("guard", "operator"))
    case = client.open_case(cluster=KNOWN[2].id)["case"]["id"]
    client.watch(case, 1, "why")
    for number in (1, 2):
        publish_clusters(log, [seen_again(2, f"new-{number}")])
        eventually(lambda number=number: len(client.case(case)["new"]) == number and webhook.tried)
    client.stop_watching(case)
    webhook.status = 200
    publish_clusters(log, [seen_again(2, "too late")])
    eventually(lambda: len(webhook.taken) == 2 and client.status()["indexed"] == len(KNOWN) + 3)
    assert sorted(each["cluster"] for each in webhook.taken) == [each["cluster"] for each in client.case(case)["new"]]
