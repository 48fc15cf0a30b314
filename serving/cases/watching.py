"""Looking out for the people of open cases among new clusters. Every node does, and their alerts coincide."""

import math
import threading
import time
from contextlib import suppress

from ...core import metrics
from ...core.errors import NotFound
from ...core.models.embedder import Embedder
from ...core.models.versions import APPEARANCE
from ...core.privacy.audit import Requester, record_audit
from ...core.records import digest
from ...core.retry import retry_step
from ..search.node import Node
from ..search.queries import QueryEmbedding
from .casework import Casework
from .records import Alert, Case

POLL_SECONDS, SWEEP_SECONDS = 0.5, 60.0
COMPARED_AT_ONCE = 500
MAX_ALERTS = 2000  # in one case


class _CaseQuery:
    """A case's confirmed sightings, embedded once for each model."""

    space = APPEARANCE

    def __init__(self, node: Node, clusters: list[str]) -> None:
        self._node, self.clusters = node, clusters
        self._embedded: dict[str, QueryEmbedding] = {}

    def embed(self, model: Embedder) -> QueryEmbedding:
        if model.name not in self._embedded:
            self._embedded = {model.name: self._node.query_of_clusters(self.clusters).embed(model)}
        return self._embedded[model.name]


class Watcher:
    def __init__(self, casework: Casework) -> None:
        self._casework, self._node = casework, casework.node
        self._reached: dict[tuple[str, float], int] = {}  # for each watch, the last cluster that has been compared
        self._queries: dict[str, _CaseQuery] = {}
        self._sweep_due = -math.inf

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(POLL_SECONDS):
            retry_step(self.step, "Watching", stop)

    def step(self) -> None:
        if not self._node.caught_up:
            return
        watched = [each for each in self._casework.store.follow().all() if each.is_watched_at(time.time())]
        metrics.OPEN_CASES.set(len(watched))
        keys = [(each.id, each.watch.since) for each in watched if each.watch]
        self._reached = {key: self._reached.get(key, 0) for key in keys}
        self._queries = {name: self._queries[name] for name, _ in keys if name in self._queries}
        for key in keys:
            with suppress(NotFound):  # its sightings have gone
                self._compare_new(*key)
        if time.monotonic() > self._sweep_due:
            self._sweep_due = time.monotonic() + SWEEP_SECONDS
            self._casework.sweep()

    def _compare_new(self, name: str, since: float) -> None:
        up_to, gallery = self._node.indexed_up_to, self._node.gallery
        while numbers := gallery.published_since(since, self._reached[name, since], up_to, COMPARED_AT_ONCE):
            self._alert(self._casework.get(name), numbers)
            self._reached[name, since] = numbers[-1]
        self._reached[name, since] = up_to

    def _alert(self, case: Case, numbers: list[int]) -> None:
        node, confirmed, watch = self._node, case.answered(True), case.watch
        if not (confirmed and watch):
            return
        query, rejected = self._queries.get(case.id), case.answered(False)
        if not query or query.clusters != confirmed:
            query = self._queries[case.id] = _CaseQuery(node, confirmed)
        model, hits, _ = node.find(
            query, limit=len(numbers), confirmed=confirmed, rejected=rejected, undecided_only=True, among=numbers
        )
        # A track is one alert, however many pieces it has, and one that the operator has answered on is no news.
        known = {
            *case.alerts,
            *(digest(case.id, each.camera, each.track) for each in node.gallery.by_ids(case.decisions)),
        }
        for hit in hits:
            if (
                hit.likely
                and (name := digest(case.id, hit.info.camera, hit.info.track)) not in known
                and len(known) < MAX_ALERTS
            ):
                known.add(name)
                requester = Requester(watch.who, watch.reason)
                record_audit(node.log, requester, "alert", [hit.info.id], model, f"case {case.id}", key=name)
                alert = Alert(hit.info.id, time.time(), hit.score, hit.false_match_rate, watch.who, watch.reason)
                self._casework.store.write(case.id, {f"alerts/{name}": alert})
