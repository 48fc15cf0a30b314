"""What can be done with a case. Everything here is audited."""

import secrets
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ...core.errors import BadRequest, NotFound
from ...core.gallery.cluster_info import ClusterInfo, Filter
from ...core.linking.answers import Answers
from ...core.log import Message, Topic
from ...core.log.erasure_topic import all_erasures
from ...core.privacy.audit import Requester, record_audit
from ...core.records import Answer, encode
from ..search.descriptions import checked_text
from ..search.node import Node
from ..search.queries import PictureQuery
from ..search.results import Result, SearchedBy
from ..search.searcher import Hit
from .records import Case, CaseHeader, Decision, Lead, Leads, Watch
from .store import CaseStore

MAX_DECISIONS = 1000  # of each kind, in one case
KEPT_LEADS = 100
MAX_WATCH_HOURS, MAX_WATCHES = 24, 100
ARRIVAL_SECONDS = 3600  # a sighting that a case names may take this long to reach a node that is behind
ANSWER_PREFIX = "case"


class Casework:
    def __init__(self, node: Node) -> None:
        self.node, self.store = node, CaseStore(node.log)
        self._deciding = threading.Lock()

    def open(self, requester: Requester, text: str | None, cluster: str | None, may_confirm: bool) -> Case:
        """From a description, a sighting, or neither for a picture."""
        if text is not None:
            self.node.require_descriptions()
        self.node.known([cluster] if cluster else [])
        name, now = secrets.token_hex(8), time.time()
        header = CaseHeader(
            requester.who, now, now, requester.reason, "" if text is None else checked_text(text), cluster
        )
        self._audit(name, requester, "opened", [cluster] if cluster else [])
        self.store.write(name, {"header": header})
        return self.decide(name, [cluster], True, requester) if cluster and may_confirm else self.get(name)

    def get(self, name: str) -> Case:
        self.node.require_caught_up()  # or what has not been loaded yet would pass for gone
        return self.held_part(self.store.follow().get(name))

    def held_part(self, case: Case | None) -> Case:
        """Without what has been erased or has expired. A case goes with the last of the sightings that it rests on."""
        held = self._held(case) if case else set()
        if not case or (_rests_on(case) and not held & _rests_on(case)):
            raise NotFound("There is no such case. It may have been closed, or its sightings erased or expired.")
        decisions = {cluster: each for cluster, each in case.decisions.items() if cluster in held}
        alerts = {name: each for name, each in case.alerts.items() if each.cluster in held}
        return replace(case, decisions=decisions, alerts=alerts)

    def requester(self, case: Case, who: str, reason: str = "") -> Requester:
        assert case.header
        return Requester(who, reason or case.header.reason)

    def give_reason(self, name: str, requester: Requester) -> Case:
        case = self.get(name)
        assert case.header
        found = [each.cluster for each in case.leads.leads] if case.leads else []
        self._audit(name, requester, "reason given", [*case.decisions, *found])
        self.store.write(name, {"header": replace(case.header, reason=requester.reason, updated=time.time())})
        return self.get(name)

    def decide(self, name: str, clusters: Sequence[str], same: bool | None, requester: Requester) -> Case:
        """None withdraws the decisions on these clusters."""
        with self._deciding:
            case, now = self.get(name), time.time()
            assert case.header
            requester = self.requester(case, requester.who, requester.reason)
            if same is not None:
                self.node.known(clusters)
                if len({*case.answered(same), *clusters}) > MAX_DECISIONS:
                    raise BadRequest(f"A case holds up to {MAX_DECISIONS:,} answers of each kind. Start another case.")
            words = {True: "same", False: "different", None: "withdrawn"}[same]
            record_audit(self.node.log, requester, "answer", clusters, self.node.model, f"{words}, case {name}")
            decision = None if same is None else Decision(same, requester.who, now, requester.reason)
            records = {f"decisions/{each}": decision for each in clusters}
            self.store.write(name, {**records, "header": replace(case.header, updated=now)})
            self._publish_answers(name, (case := self.get(name)).decisions)
            has_nobody_to_look_for = case.is_watched_at(now) and not case.answered(True)
            return self.stop_watching(name, requester) if has_nobody_to_look_for else case

    def close(self, name: str, requester: Requester) -> None:
        """Its answers stay in force."""
        self._audit((case := self.get(name)).id, requester, "closed", case.decisions)
        self.store.delete(self.store.get(name) or case)

    def search(
        self,
        name: str,
        picture: PictureQuery | None,
        requester: Requester,
        cluster_filter: Filter,
        limit: int,
        offset: int,
    ) -> tuple[Result, SearchedBy]:
        """The matches that have no decision yet, and what they were found by: the best of what the case has."""
        case, node = self.get(name), self.node
        assert case.header
        requester, confirmed = self.requester(case, requester.who, requester.reason), case.answered(True)
        options = {"cluster_filter": cluster_filter, "limit": limit, "offset": offset}
        feedback = {"confirmed": confirmed, "rejected": case.answered(False), "undecided_only": True}
        if picture:
            result = node.search(picture, requester, **options, **feedback, detail=f"by picture, case {name}")
            if not (case.leads or case.decisions):
                self._keep_leads(name, picture)
            return result, "picture"
        if origins := confirmed or [each.id for each in node.gallery.by_ids(filter(None, [case.header.cluster]))]:
            query = node.query_of_clusters(origins)
            return node.search(
                query, requester, **options, **feedback, detail=f"by its sightings, case {name}"
            ), "sightings"
        if case.header.text:
            text, decided = case.header.text, list(case.decisions)
            return node.search_text(text, requester, cluster_filter, limit, offset, decided, f"case {name}"), "text"
        return self._leads(case, requester, cluster_filter, limit, offset), "leads"

    def confirmed(self, case: Case) -> list[ClusterInfo]:
        """In time order."""
        return self.node.gallery.by_ids(case.answered(True))

    def watch(self, name: str, hours: float, requester: Requester) -> Case:
        case, now = self.get(name), time.time()
        if not requester.reason.strip():
            raise BadRequest("Give a reason for keeping this case open.")
        if not case.answered(True):
            raise BadRequest(
                "Confirm a sighting first. The picture is not kept, so that is what new ones are compared with."
            )
        if sum(each.is_watched_at(now) for each in self.store.all() if each.id != name) >= MAX_WATCHES:
            raise BadRequest(f"{MAX_WATCHES} cases are open already, which is the limit. Stop one of them first.")
        record_audit(
            self.node.log, requester, "watch", case.answered(True), self.node.model, f"{hours:g} hours, case {name}"
        )
        since = case.watch.since if case.watch and case.is_watched_at(now) else now
        if (until := min(now + 3600 * hours, since + 3600 * MAX_WATCH_HOURS)) > now:
            self.store.write(name, {"watch": Watch(requester.who, requester.reason, since, until)})
        return self.get(name)

    def stop_watching(self, name: str, requester: Requester) -> Case:
        case = self.get(name)
        record_audit(
            self.node.log,
            self.requester(case, requester.who, requester.reason),
            "watch",
            (),
            detail=f"stopped, case {name}",
        )
        self.store.write(name, {"watch": None})
        return self.get(name)

    def sweep(self) -> None:
        """Delete what has gone from the gallery for good. What a wrong clock only hides is kept."""
        log, now = self.node.log, time.time()
        erased, is_behind = all_erasures(log).clusters, log.lag(Topic.CLUSTERS, self.node.gallery.position()) > 0
        for case in self.store.follow().all():
            assert case.header
            gone = _named_in(case) - self._held(case, hidden_too=True)
            if is_behind or now - case.header.updated < ARRIVAL_SECONDS:
                gone &= erased
            if _rests_on(case) and _rests_on(case) <= gone:
                self.store.delete(case)
            elif gone:
                keys = [f"decisions/{each}" for each in gone & case.decisions.keys()]
                keys += [
                    f"alerts/{name}"
                    for name, each in case.alerts.items()
                    if each.cluster in gone and (each.cluster in erased or now - each.time > ARRIVAL_SECONDS)
                ]
                self.store.write(case.id, dict.fromkeys(keys))
                self._publish_answers(case.id, {key: each for key, each in case.decisions.items() if key not in gone})

    def _held(self, case: Case, hidden_too: bool = False) -> set[str]:
        return (
            {each.id for each in self.node.gallery.by_ids(names, hidden_too)} if (names := _named_in(case)) else set()
        )

    def _publish_answers(self, name: str, decisions: dict[str, Decision]) -> None:
        """Stored answers are about pairs, so the first sighting that was confirmed stands for the person."""
        first, prefix = next((key for key, each in decisions.items() if each.same), None), f"{ANSWER_PREFIX}/{name}/"
        wanted = {
            prefix + cluster: Answer(first, cluster, each.same, each.who, each.reason)
            for cluster, each in decisions.items()
            if first and cluster != first
        }
        stored = self.node.answers.follow().with_keys_from(prefix)
        messages = [Message(key, None) for key in stored.keys() - wanted.keys()]
        messages += [Message(key, encode(answer)) for key, answer in wanted.items() if stored.get(key) != answer]
        self.node.log.publish(Topic.CONSTRAINTS, messages)
        self.node.answers.follow()

    def _keep_leads(self, name: str, picture: PictureQuery) -> None:
        model, hits, verdict = self.node.find(picture, limit=KEPT_LEADS)
        leads = tuple(Lead(each.info.id, each.score, each.false_match_rate, each.likely) for each in hits)
        self.store.write(name, {"leads": Leads(model, verdict, leads)})

    def _leads(self, case: Case, requester: Requester, cluster_filter: Filter, limit: int, offset: int) -> Result:
        node, kept = self.node, case.leads or Leads(self.node.model, "possible", ())
        node.require_cameras(cluster_filter.cameras)
        held = node.gallery.by_ids(each.cluster for each in kept.leads if each.cluster not in case.decisions)
        infos = {each.id: each for each in held if cluster_filter.keeps(each.camera, each.start, each.end)}
        leads = [each for each in kept.leads if each.cluster in infos][offset : offset + limit]
        hits = [Hit(infos[each.cluster], each.score, each.false_match_rate, each.likely, None) for each in leads]
        matches = node.audited_matches(hits, kept.model, requester, f"as found before, case {case.id}")
        is_likely = any(each.likely for each in matches)
        return Result(kept.model, matches, "likely" if is_likely else "none" if kept.verdict == "none" else "possible")

    def _audit(self, name: str, requester: Requester, what: str, clusters: Iterable[str]) -> None:
        record_audit(self.node.log, requester, "case", clusters, self.node.model, f"{what}, case {name}")


def withdraw_answer(answers: Answers, store: CaseStore, first: str, second: str, requester: Requester) -> None:
    """A stored answer, with the decision that it came from if a case made it."""
    for key in answers.withdraw(first, second, requester):
        prefix, name, cluster = [*key.split("/", 2), "", ""][:3]
        if prefix == ANSWER_PREFIX and cluster:
            store.write(name, {f"decisions/{cluster}": None})


def _named_in(case: Case) -> set[str]:
    return {*case.decisions, *(each.cluster for each in case.alerts.values()), *_rests_on(case)}


def _rests_on(case: Case) -> set[str]:
    """The confirmed sightings, or else the one that it began with."""
    return set(case.answered(True) or filter(None, [case.header and case.header.cluster]))
