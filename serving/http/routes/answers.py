"""The routes for answers on whether two clusters show one person."""

from typing import Annotated

from fastapi import APIRouter, Query

from ....core.errors import BadRequest
from ....core.privacy.audit import Requester, record_audit
from ....core.records import Answer
from ...cases.casework import Casework, withdraw_answer
from .. import schemas
from ..access import Operator, Viewer

MAX_CONTRADICTIONS = 10


def add_answers(router: APIRouter, casework: Casework) -> None:
    node = casework.node

    @router.post("/answers")
    def answer(token: Operator, body: schemas.AnswerBody) -> schemas.ModelResponse:
        """Say whether two clusters show one person. Searches keep to it at once, and so does the next refinement."""
        if len(node.known([body.first, body.second])) < 2:
            raise BadRequest("`first` and `second` are one cluster. Name two.")
        requester, words = Requester(token.name, body.reason), "same" if body.same else "different"
        record_audit(node.log, requester, "answer", (body.first, body.second), node.model, words)
        node.answers.give(Answer(body.first, body.second, body.same, token.name, body.reason))
        return schemas.ModelResponse(node.model)

    @router.get("/answers")
    def answers(token: Viewer, listing: Annotated[schemas.AnswerListing, Query()]) -> schemas.Answers:
        """Stored answers, newest first: all of them, or those about one cluster."""
        listed = node.answers.follow().listed(node.gallery, listing.cluster)[listing.offset :][: listing.limit]
        names = (name for each in listed for name in (each.first, each.second))
        record_audit(node.log, Requester(token.name, listing.reason), "browse", names, node.model, "answers")
        return schemas.Answers(node.model, listed)

    @router.delete("/answers")
    def withdraw(token: Operator, pair: Annotated[schemas.Pair, Query()]) -> schemas.ModelResponse:
        """Take back the answer on two clusters."""
        withdraw_answer(node.answers, casework.store, pair.first, pair.second, Requester(token.name, pair.reason))
        return schemas.ModelResponse(node.model)

    @router.get("/contradictions")
    def contradictions(token: Viewer) -> schemas.Contradictions:
        """Sets of answers that cannot all be right: a "different", and the "same" ones that join its two ends."""
        chains = node.answers.follow().contradictions(node.gallery, MAX_CONTRADICTIONS)
        names = {name for chain in chains for each in chain for name in (each.first, each.second)}
        if names:
            record_audit(node.log, Requester(token.name), "browse", sorted(names), node.model, "contradictions")
        return schemas.Contradictions(node.model, chains, node.views(node.gallery.by_ids(names)))
