"""Everything under /v1."""

import threading
import time
from itertools import count, repeat
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, HTTPException, Query, Request, Response, UploadFile
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer

from ...core.errors import AmbiguousPicture, BadRequest, NotFound
from ...core.gallery.cluster_info import ClusterInfo
from ...core.gallery.faiss_build import faiss_build
from ...core.gallery.identities import LATEST
from ...core.images import decode_image, shrink_for_storage
from ...core.log import Table, Topic
from ...core.log.camera_names import CameraNames
from ...core.privacy.audit import Downloads, Requester, record_audit
from ...core.privacy.erasure import ErasureTarget, erase
from ...core.records import Answer, CameraGraph, CameraHealth, GateVerdict, ModelVersion
from ...core.site.cameras import state_of
from ...core.timestamps import iso
from ..footage.archive import Archive
from ..search.node import Node
from ..search.person_cropper import AUTO, PersonCropper
from ..search.queries import PictureQuery
from ..search.results import by_person
from . import schemas
from .access import Admin, Operator, Viewer
from .exports import as_contact_sheet, as_csv
from .footage_routes import add_footage

WORKING_AT_ONCE = 2  # pictures being decoded; each may take 200 MB


async def _refuse_unknown_parameters(request: Request) -> None:
    """A misspelt filter must not pass for one that keeps everything."""
    if request.query_params:
        operation = request.app.openapi()["paths"][request.scope["route"].path_format][request.method.lower()]
        known = [each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"]
        if unknown := set(request.query_params) - set(known):
            fix = f"Choose from {', '.join(known)}" if known else "This route takes none in its address"
            raise BadRequest(f"There is no parameter {min(unknown)[:100]!r}. {fix}.")


def routes(node: Node) -> APIRouter:
    bearer = HTTPBearer(auto_error=False)  # tells OpenAPI of the token
    router = APIRouter(prefix="/v1", dependencies=[Depends(bearer), Depends(_refuse_unknown_parameters)])
    archive = Archive(node.log, node.gallery, node.settings)
    add_footage(router, node, archive)  # first, as a cluster's id may hold slashes
    _add_finding(router, node)
    _add_acting(router, node, archive)
    _add_state(router, node)
    return router


def _add_finding(router: APIRouter, node: Node) -> None:
    cropper, decoding = PersonCropper(node.settings), threading.Semaphore(WORKING_AT_ONCE)
    downloads = Downloads(node.log, "crops")

    def person_in(place: int, upload: UploadFile, box: str) -> Any:
        try:
            with decoding:
                person = cropper.person_in(decode_image(upload.file.read(), "The upload"), box, "The upload")
                return shrink_for_storage(person)
        except AmbiguousPicture as error:
            error.image = place
            raise

    @router.post("/search")
    def search(
        token: Viewer, form: Annotated[schemas.SearchForm, Form(media_type="multipart/form-data")]
    ) -> schemas.SearchResponse:
        """The clusters that look most like one person, best first. A whole frame gets 422, with the `people` in it."""
        if sum(map(bool, (form.image, form.cluster, form.identity))) != 1 or len(form.box) not in (0, len(form.image)):
            raise BadRequest("Give `image` (with a `box` for each, or none), or `cluster`, or `identity`.")
        _require_ready(node)
        if form.image:
            pictures = [person_in(*each) for each in zip(count(), form.image, form.box or repeat(AUTO))]
            query, detail = PictureQuery(pictures, [form.camera] * len(pictures)), "by picture"
        else:
            query = node.query_of(form.cluster, form.identity)
            detail = f"by {form.cluster or form.identity}"
        requester = Requester(token.name, form.reason)
        model, matches, verdict = node.search(
            query,
            requester,
            cluster_filter=form.cluster_filter,
            limit=form.limit,
            offset=form.offset,
            confirmed=[form.cluster, *form.confirmed] if form.cluster else form.confirmed,
            rejected=form.rejected,
            detail=detail,
        )
        return schemas.SearchResponse(model, verdict, matches, by_person(matches), node.settings.false_match_rate)

    @router.post("/people")
    def people(_: Viewer, form: Annotated[schemas.FrameForm, Form(media_type="multipart/form-data")]) -> schemas.People:
        """The people in a frame, from left to right, each with the `box` to search by."""
        with decoding:
            return schemas.People(node.model, cropper.people_in(decode_image(form.image.file.read(), "The upload")))

    @router.get("/clusters")
    def recent(token: Viewer, listing: Annotated[schemas.Listing, Query()]) -> schemas.Clusters:
        """Clusters, newest first."""
        _require_ready(node)
        node.require_cameras(listing.cameras)
        return _audited_views(
            node,
            node.gallery.newest(listing.cluster_filter, listing.limit, listing.offset),
            Requester(token.name, listing.reason),
            "browse",
        )

    @router.get("/clusters/{cluster:path}/crops/{number}", response_class=Response)
    def crop(token: Viewer, cluster: str, number: int, reason: Annotated[schemas.Reason, Query()] = "") -> Response:
        """One of a cluster's crops as JPEG, counted from 0."""
        found = node.gallery.get_by_id(cluster)
        if not found or not 0 <= number < len(found.crops):
            raise NotFound("There is no such crop. It may have been erased, or have expired.")
        downloads.record(Requester(token.name, reason), cluster, node.model)
        return Response(found.crops[number].jpeg, media_type="image/jpeg")

    @router.get("/clusters/{cluster:path}")
    def one(token: Viewer, cluster: str, reason: Annotated[schemas.Reason, Query()] = "") -> schemas.Clusters:
        return _audited_views(node, node.known([cluster]), Requester(token.name, reason), "browse")

    @router.get("/identities/{identity}")
    def timeline(token: Viewer, identity: str, reason: Annotated[schemas.Reason, Query()] = "") -> schemas.Clusters:
        """All of an identity's clusters, in time order."""
        _require_ready(node)
        return _audited_views(node, node.timeline(identity), Requester(token.name, reason), "timeline", identity)


def _add_acting(router: APIRouter, node: Node, archive: Archive) -> None:
    @router.post("/answers")
    def answer(token: Operator, body: schemas.AnswerBody) -> schemas.ModelResponse:
        """Say whether two clusters show one person. Searches keep to it at once, and so does the next refinement."""
        if len(node.known([body.first, body.second])) < 2:
            raise BadRequest("`first` and `second` are one cluster. Name two.")
        given, requester = (
            Answer(body.first, body.second, body.same, token.name, body.reason),
            Requester(token.name, body.reason),
        )
        record_audit(
            node.log, requester, "answer", (body.first, body.second), node.model, "same" if body.same else "different"
        )
        node.answers.give(given)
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
        node.answers.withdraw(pair.first, pair.second, Requester(token.name, pair.reason))
        return schemas.ModelResponse(node.model)

    @router.post("/exports", response_class=Response)
    def export(token: Operator, body: schemas.ExportBody) -> Response:
        """These clusters in time order, as CSV, as a contact sheet in HTML, or as an evidence package in a zip."""
        if body.format == "evidence":
            views, requester = node.views(node.known(body.clusters)), Requester(token.name, body.reason)
            package = archive.evidence(views, body.confirmed, requester, node.model, body.timezone)
            return StreamingResponse(package, headers=_attachment("evidence.zip"), media_type="application/zip")
        if body.confirmed or body.timezone:
            raise BadRequest("`confirmed` and `timezone` are for the format `evidence`. Leave them out.")
        found = _audited_views(
            node, node.known(body.clusters), Requester(token.name, body.reason), "export", body.format
        )
        if body.format == "csv":
            text, kind = as_csv(found.clusters, found.model), "csv"
        else:
            heading = f"Exported by {token.name} at {iso(time.time())}, model {found.model}. {body.reason}"
            text, kind = as_contact_sheet(found.clusters, node.gallery, heading), "html"
        return Response(text, media_type=f"text/{kind}", headers=_attachment(f"sightings.{kind}"))

    @router.post("/erasures")
    def erasure(token: Admin, body: schemas.ErasureBody) -> schemas.Erased:
        """Erase for good, from every node."""
        since, until = (time and time.timestamp() for time in (body.since, body.until))
        target = ErasureTarget(body.clusters, body.identity, body.camera, since, until)
        return schemas.Erased(
            node.model, len(erase(target, Requester(token.name, body.reason), node.log, node.gallery, node.identities))
        )


def _add_state(router: APIRouter, node: Node) -> None:
    verdicts = Table(node.log, Topic.VERDICTS, GateVerdict)
    versions, graphs = Table(node.log, Topic.MODELS, ModelVersion), Table(node.log, Topic.CAMERA_GRAPH, CameraGraph)

    @router.get("/status")
    def status(token: Viewer) -> schemas.NodeStatus:
        return schemas.NodeStatus(node.model, node.indexed, node.caught_up, faiss_build(), token.role)

    @router.get("/site")
    def site(_: Viewer) -> schemas.Site:
        """Each camera's health, the gate's last verdicts, the last refinement and its camera graph."""
        seen, reports = node.gallery.last_seen(), node.camera_health.records()
        names = CameraNames.read(node.log)
        cameras = [
            _camera(name, reports.get(name), seen.get(name), names) for name in sorted(seen.keys() | reports.keys())
        ]
        model, learning = node.model, list(verdicts.records().values())
        scores = (served.scores, served.base_scores) if (served := versions.records().get(model)) else ({}, {})
        graph = graphs.records().get(LATEST, CameraGraph())
        return schemas.Site(model, cameras, learning, node.refinement, *scores, graph)


def _camera(name: str, report: CameraHealth | None, seen: float | None, names: CameraNames) -> schemas.CameraState:
    last_frame = iso(report.last_frame) if report and report.last_frame else None
    return schemas.CameraState(name, *state_of(name, report, names), last_frame, None if seen is None else iso(seen))


def _attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def _require_ready(node: Node) -> None:
    if not node.caught_up:
        message = f"The gallery is still loading ({node.indexed:,} clusters so far). Try again shortly."
        raise HTTPException(503, message, {"Retry-After": "2"})


def _audited_views(
    node: Node, found: list[ClusterInfo], requester: Requester, action: str, detail: str = ""
) -> schemas.Clusters:
    record_audit(node.log, requester, action, (each.id for each in found), node.model, detail)
    return schemas.Clusters(node.model, node.views(found))
