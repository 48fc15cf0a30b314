"""Sending alerts to the admin's webhook: signed, retried, and by one node only.

Before each attempt a node publishes a claim, and reads the log back. Only the first claim on that attempt counts.
"""

import hmac
import json
import logging
import secrets
import threading
import time

import httpx

from ...core import metrics
from ...core.retry import Backoff, retry_step
from ...core.timestamps import iso
from .casework import Casework
from .records import Alert, Case, Claim

POLL_SECONDS = 0.25
TIMEOUT = httpx.Timeout(8, connect=4)
LEASE_SECONDS = 20.0  # after a claim, before another node may take the attempt for lost
RETRY_SECONDS = (2.0, 60.0)  # the first pause, and the longest
GIVE_UP_SECONDS = 86400

logger = logging.getLogger("passerby")


def signature(secret: str, timestamp: str, body: bytes) -> str:
    return hmac.digest(secret.encode(), timestamp.encode() + b"." + body, "sha256").hex()


class Webhook:
    def __init__(self, casework: Casework, url: str, secret: str) -> None:
        self._casework, self._store, self._url, self._secret = casework, casework.store, url, secret
        self._node = secrets.token_hex(8)
        self._problem = ""

    def run(self, stop: threading.Event) -> None:
        backoff, pause = Backoff(*RETRY_SECONDS), POLL_SECONDS
        with httpx.Client(timeout=TIMEOUT) as client:
            while not stop.wait(pause):
                if retry_step(lambda: self._send_due(client, stop), "Watching", stop):
                    backoff.reset()
                    pause = POLL_SECONDS
                else:
                    pause = backoff.next_seconds()

    def _send_due(self, client: httpx.Client, stop: threading.Event) -> bool:
        """False at the first that fails. Those with the fewest attempts go first, so none holds up the others."""
        recent = time.time() - GIVE_UP_SECONDS
        waiting = [
            (_next_attempt(case, name), alert.time, case.id, name)
            for case in self._store.all()
            for name, alert in case.alerts.items()
            if name not in case.deliveries and alert.time > recent
        ]
        metrics.WEBHOOK_WAITING.set(len(waiting))
        return all(stop.is_set() or self._attempt(client, case, name) for *_, case, name in sorted(waiting))

    def _attempt(self, client: httpx.Client, case_id: str, name: str) -> bool:
        case = self._store.follow().get(case_id)
        if not case or name in case.deliveries or not (alert := case.alerts.get(name)):
            return True
        attempt = _next_attempt(case, name)
        last = _winner(case, name, attempt - 1)
        if last and last.node != self._node and time.time() - last.time < LEASE_SECONDS:
            return True
        if not (body := self._body(case, name, alert)):  # this node is behind, or the sighting has been erased
            return True
        self._store.write(
            case_id, {f"claims/{name}-{attempt}-{self._node}": Claim(name, attempt, self._node, time.time())}
        )
        case = self._store.get(case_id)
        if not case or name in case.deliveries or not (won := _winner(case, name, attempt)) or won.node != self._node:
            return True
        if not self._post(client, name, body):
            return False
        claims = [f"claims/{key}" for key, each in case.claims.items() if each.alert == name]
        self._store.write(case_id, {f"deliveries/{name}": time.time(), **dict.fromkeys(claims)})
        return True

    def _body(self, case: Case, name: str, alert: Alert) -> bytes | None:
        for info in self._casework.node.gallery.by_ids([alert.cluster]):
            event = {"id": name, "type": "sighting", "case": case.id, "who": alert.who, "reason": alert.reason}
            seen = {"cluster": info.id, "camera": info.camera, "start": iso(info.start), "end": iso(info.end)}
            match = {"score": alert.score, "false_match_rate": alert.false_match_rate, "page": f"#/case/{case.id}"}
            return json.dumps(event | seen | match).encode()
        return None

    def _post(self, client: httpx.Client, name: str, body: bytes) -> bool:
        timestamp = str(int(time.time()))
        headers = {
            "Content-Type": "application/json",
            "Passerby-Event": name,
            "Passerby-Timestamp": timestamp,
            "Passerby-Signature": f"sha256={signature(self._secret, timestamp, body)}",
        }
        try:
            with client.stream("POST", self._url, content=body, headers=headers) as response:
                problem = "" if response.is_success else f"it answered {response.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            problem = type(error).__name__  # its text may quote the URL, which can be a secret
        if problem and problem != self._problem:
            logger.warning("The webhook did not take an alert (%s). It will be sent again.", problem)
        self._problem = problem
        return not problem


def _next_attempt(case: Case, alert: str) -> int:
    return 1 + max((each.attempt for each in case.claims.values() if each.alert == alert), default=0)


def _winner(case: Case, alert: str, attempt: int) -> Claim | None:
    return next((each for each in case.claims.values() if (each.alert, each.attempt) == (alert, attempt)), None)
