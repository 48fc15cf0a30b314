"""The routes under /v1/cases."""

import time
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query

from ....core.errors import NotFound
from ....core.privacy.audit import Requester, record_audit
from ....core.records import Token
from ....core.timestamps import iso
from ...cases.casework import Casework
from ...cases.records import Case
from .. import case_schemas as schemas
from ..access import Operator, Viewer
from ..schemas import ModelResponse, Reason
from ..tokens import may


def add_cases(router: APIRouter, casework: Casework) -> None:
    node = casework.node

    def shown(case: Case, token: Token, is_audited: bool = False) -> schemas.CaseResponse:
        """`is_audited` where the request has its own line in the audit log."""
        new = {each.cluster: each for each in case.alerts.values() if each.cluster not in case.decisions}
        views = node.views(node.gallery.by_ids([*case.decisions, *new]))
        if not is_audited:
            names, requester = (each.cluster for each in views), casework.requester(case, token.name)
            record_audit(node.log, requester, "case", names, node.model, f"viewed, case {case.id}")
        decided = [
            schemas.DecidedSighting(**vars(view), same=each.same, who=each.who, time=iso(each.time), reason=each.reason)
            for view in views
            if (each := case.decisions.get(view.cluster))
        ]
        return schemas.CaseResponse(
            node.model, _summary(case), decided, [each for each in views if each.cluster in new]
        )

    def require_owner(name: str, token: Token) -> None:
        header = casework.get(name).header
        if not (may(token, "operator") or (header and header.who == token.name)):
            raise HTTPException(403, "Only an operator can change someone else's case.")

    @router.post("/cases")
    def open_case(token: Viewer, body: schemas.CaseBody) -> schemas.CaseResponse:
        """From a description or a sighting. For a picture give neither, and search with `case` and `image`."""
        node.require_caught_up()
        case = casework.open(Requester(token.name, body.reason), body.text, body.cluster, may(token, "operator"))
        return shown(case, token, is_audited=True)

    @router.get("/cases")
    def cases(token: Viewer, listing: Annotated[schemas.CaseListing, Query()]) -> schemas.Cases:
        """Your own, or everyone's for an admin. Those being watched come first, then the last to change."""
        listed, now = [], time.time()
        own = cases_of(casework.store.follow().all(), token)
        for each in sorted(
            own, key=lambda each: (not each.is_watched_at(now), -each.header.updated if each.header else 0)
        ):
            if len(listed) > listing.offset + listing.limit:
                break
            with suppress(NotFound):
                listed.append(_summary(casework.held_part(each)))
        wanted = listing.offset + listing.limit
        return schemas.Cases(node.model, listed[listing.offset : wanted], len(listed) > wanted)

    @router.get("/cases/{case}")
    def one_case(token: Viewer, case: str) -> schemas.CaseResponse:
        return shown(casework.get(case), token)

    @router.put("/cases/{case}/reason")
    def reason(token: Viewer, case: str, body: schemas.ReasonBody) -> schemas.CaseResponse:
        """It goes into the audit log now, and with all that is done in the case from now on."""
        require_owner(case, token)
        return shown(casework.give_reason(case, Requester(token.name, body.reason)), token, is_audited=True)

    @router.delete("/cases/{case}")
    def close_case(token: Viewer, case: str, reason: Annotated[Reason, Query()] = "") -> ModelResponse:
        require_owner(case, token)
        if ((held := casework.get(case)).watch or held.decisions) and not may(token, "operator"):
            raise HTTPException(403, "An operator has worked on this case, so only an operator can delete it.")
        casework.close(case, Requester(token.name, reason))
        return ModelResponse(node.model)

    @router.post("/cases/{case}/decisions")
    def decide(token: Operator, case: str, body: schemas.DecisionBody) -> schemas.CaseResponse:
        """Say whether these sightings show the person, or with null take that back."""
        decided = casework.decide(case, body.clusters, body.same, Requester(token.name, body.reason))
        return shown(decided, token, is_audited=True)

    @router.put("/cases/{case}/watch")
    def watch(token: Operator, case: str, body: schemas.WatchBody) -> schemas.CaseResponse:
        """Keep looking for this person among new sightings."""
        return shown(casework.watch(case, body.hours, Requester(token.name, body.reason)), token, is_audited=True)

    @router.delete("/cases/{case}/watch")
    def stop_watching(token: Operator, case: str, reason: Annotated[Reason, Query()] = "") -> schemas.CaseResponse:
        return shown(casework.stop_watching(case, Requester(token.name, reason)), token, is_audited=True)


def cases_of(cases: list[Case], token: Token) -> list[Case]:
    def is_theirs(case: Case) -> bool:
        return any(each and each.who == token.name for each in (case.header, case.watch))

    return cases if may(token, "admin") else list(filter(is_theirs, cases))


def new_sightings(case: Case) -> int:
    return sum(each.cluster not in case.decisions for each in case.alerts.values())


def _summary(case: Case) -> schemas.CaseSummary:
    header, watch = case.header, case.watch if case.is_watched_at(time.time()) else None
    assert header
    return schemas.CaseSummary(
        id=case.id,
        who=header.who,
        reason=header.reason,
        text=header.text,
        created=iso(header.created),
        updated=iso(header.updated),
        confirmed=len(case.answered(True)),
        rejected=len(case.answered(False)),
        new=new_sightings(case),
        cover=next(iter(case.answered(True)), header.cluster),
        watch=watch and schemas.WatchView(watch.who, watch.reason, iso(watch.since), iso(watch.until)),
    )
