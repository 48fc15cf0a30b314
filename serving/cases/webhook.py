"""Sending alerts to the admin's webhook: signed, retried, and by one node only.

Before each attempt a node publishes a claim, and reads the log back. Only the first claim on that attempt counts.
"""

import hmac
import json
import logging
import secrets
import threading
import time
from collections import Counter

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
        # Retries share one pause, so that a webhook which is down costs the same however many alerts wait.
        self._backoff, self._retries_due = Backoff(*RETRY_SECONDS), 0.0

    def run(self, stop: threading.Event) -> None:
        with httpx.Client(timeout=TIMEOUT) as client:
            while not stop.wait(POLL_SECONDS):
                retry_step(lambda: self._send_due(client, stop), "Watching", stop)

    def _send_due(self, client: httpx.Client, stop: threading.Event) -> None:
        """Those with the fewest attempts go first, and a new one never waits, so none holds up the others."""
        recent, waiting = time.time() - GIVE_UP_SECONDS, []
        for case in self._store.all():
            attempts = _attempts(case)
            waiting += [
                (attempts[name], alert.time, case.id, name)
                for name, alert in case.alerts.items()
                if name not in case.deliveries and alert.time > recent
            ]
        metrics.WEBHOOK_WAITING.set(len(waiting))
        for made, _, case_id, name in sorted(waiting):
            if stop.is_set() or (made and time.monotonic() < self._retries_due):
                return
            if not self._attempt(client, case_id, name):
                self._retries_due = time.monotonic() + self._backoff.next_seconds()
        if not waiting:
            self._backoff.reset()

    def _attempt(self, client: httpx.Client, case_id: str, name: str) -> bool:
        """False if this node posted it, and that failed."""
        case = self._store.follow().get(case_id)
        if not case or name in case.deliveries or not (alert := case.alerts.get(name)):
            return True
        attempt = _attempts(case)[name] + 1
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


def _attempts(case: Case) -> Counter[str]:
    """How many have been claimed, for each alert."""
    return Counter({each.alert: each.attempt for each in sorted(case.claims.values(), key=lambda each: each.attempt)})


def _winner(case: Case, alert: str, attempt: int) -> Claim | None:
    return next((each for each in case.claims.values() if (each.alert, each.attempt) == (alert, attempt)), None)
