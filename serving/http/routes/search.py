"""The routes that search the gallery, and those that browse it."""

import threading
from collections.abc import Sequence
from itertools import count, repeat
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Form, Query, Response, UploadFile

from ....core.errors import AmbiguousPicture, BadRequest, NotFound
from ....core.gallery.cluster_info import ClusterInfo
from ....core.images import decode_image, encode_jpeg, shrink_for_storage, shrunk_to
from ....core.privacy.audit import Downloads, Requester, record_audit
from ...cases.casework import Casework
from ...search.node import Node
from ...search.person_cropper import AUTO, PersonCropper, data_url
from ...search.queries import PictureQuery
from ...search.results import Result, by_person
from .. import schemas
from ..access import Viewer

WORKING_AT_ONCE = 2  # pictures being decoded; each may take 200 MB
PREVIEW_SIDE = 1280
Reason = Annotated[schemas.Reason, Query()]


def add_searching(router: APIRouter, casework: Casework) -> None:
    node = casework.node
    cropper, decoding = PersonCropper(node.settings), threading.Semaphore(WORKING_AT_ONCE)

    def person_in(place: int, upload: UploadFile, box: str) -> np.ndarray:
        try:
            with decoding:
                person = cropper.person_in(decode_image(upload.file.read(), "The upload"), box, "The upload")
                return shrink_for_storage(person)
        except AmbiguousPicture as error:
            error.image = place
            raise

    def found(form: schemas.SearchForm, requester: Requester) -> tuple[Result, schemas.SearchedBy]:
        pictures = [person_in(*each) for each in zip(count(), form.image, form.box or repeat(AUTO))]
        query = PictureQuery(pictures, [form.camera] * len(pictures)) if pictures else None
        page = form.cluster_filter, form.limit, form.offset
        if form.case:
            return casework.search(form.case, query, requester, *page)
        if form.text is not None:
            return node.search_text(form.text, requester, *page, left_out=form.rejected), "text"
        result = node.search(
            query or node.query_of(form.cluster, form.identity),
            requester,
            cluster_filter=form.cluster_filter,
            limit=form.limit,
            offset=form.offset,
            confirmed=[form.cluster, *form.confirmed] if form.cluster else form.confirmed,
            rejected=form.rejected,
            detail=f"by {form.cluster or form.identity or 'picture'}",
        )
        return result, "picture" if query else "sightings"

    @router.post("/search")
    def search(
        token: Viewer, form: Annotated[schemas.SearchForm, Form(media_type="multipart/form-data")]
    ) -> schemas.SearchResponse:
        """The clusters that look most like one person, best first. A whole frame gets 422, with the `people` in it."""
        _require_one_query(form)
        node.require_caught_up()
        result, by = found(form, Requester(token.name, form.reason))
        people, rate = by_person(result.matches), node.settings.false_match_rate
        return schemas.SearchResponse(result.model, result.verdict, result.matches, people, rate, by, result.coverage)

    @router.post("/people")
    def people(_: Viewer, form: Annotated[schemas.FrameForm, Form(media_type="multipart/form-data")]) -> schemas.People:
        """The people in a frame, from left to right, each with the `box` to search by."""
        with decoding:
            return schemas.People(node.model, cropper.people_in(decode_image(form.image.file.read(), "The upload")))

    @router.post("/crops")
    def crop(_: Viewer, form: Annotated[schemas.CropForm, Form(media_type="multipart/form-data")]) -> schemas.Cropped:
        """The person in a picture, as a search would cut them out. If that is unclear, what it takes to choose."""
        with decoding:
            picture = decode_image(form.image.file.read(), name := (form.image.filename or "That file")[:100])
            try:
                person = None if form.box == schemas.CHOOSE else cropper.person_in(picture, form.box, name)
                people = cropper.people_or_none(picture) if person is None else []
            except AmbiguousPicture as error:
                person, people = None, list(error.people)
            shown = shrunk_to(picture, PREVIEW_SIDE) if person is None else shrink_for_storage(person)
            size = picture.shape[1], picture.shape[0]
            return schemas.Cropped(node.model, person is not None, data_url(encode_jpeg(shown)), size, people)


def _require_one_query(form: schemas.SearchForm) -> None:
    others = [form.cluster, form.identity, form.text]
    if form.case:
        if any(each is not None for each in others) or form.confirmed or form.rejected:
            raise BadRequest("A `case` has its own answers, and takes only `image` beside it. Leave the rest out.")
    elif bool(form.image) + sum(each is not None for each in others) != 1:
        raise BadRequest("Give one of these: `image`, `cluster`, `identity`, `case`, or a description as `text`.")
    if len(form.box) not in (0, len(form.image)):
        raise BadRequest("Give a `box` for each `image`, or none.")
    if form.text is not None and form.confirmed:
        raise BadRequest("A search by `text` takes no `confirmed`. Go on from that sighting, with `cluster`.")


def add_browsing(router: APIRouter, node: Node) -> None:
    downloads = Downloads(node.log, "crops")

    def audited(found: Sequence[ClusterInfo], requester: Requester, action: str, detail: str = "") -> list:
        record_audit(node.log, requester, action, (each.id for each in found), node.model, detail)
        return node.views(found)

    @router.get("/clusters")
    def recent(token: Viewer, listing: Annotated[schemas.RecentListing, Query()]) -> schemas.RecentClusters:
        """Clusters, newest first."""
        node.require_caught_up()
        node.require_cameras(listing.cameras)
        end, _, name = (listing.after or "").partition("/")
        after = (float(end), name) if listing.after else None
        found = node.gallery.newest(listing.cluster_filter, listing.limit + 1, listing.offset, after=after)
        found, has_more = found[: listing.limit], len(found) > listing.limit
        views = audited(found, Requester(token.name, listing.reason), "browse")
        return schemas.RecentClusters(node.model, views, f"{found[-1].end!r}/{found[-1].id}" if has_more else None)

    @router.get("/clusters/{cluster:path}/crops/{number}", response_class=Response)
    def crop(token: Viewer, cluster: str, number: int, reason: Reason = "") -> Response:
        """One of a cluster's crops as JPEG, counted from 0."""
        found = node.gallery.get_by_id(cluster)
        if not found or not 0 <= number < len(found.crops):
            raise NotFound("There is no such crop. It may have been erased, or have expired.")
        downloads.record(Requester(token.name, reason), cluster, node.model)
        return Response(found.crops[number].jpeg, media_type="image/jpeg")

    @router.get("/clusters/{cluster:path}")
    def one(token: Viewer, cluster: str, reason: Reason = "") -> schemas.Clusters:
        return schemas.Clusters(node.model, audited(node.known([cluster]), Requester(token.name, reason), "browse"))

    @router.get("/identities/{identity}")
    def timeline(
        token: Viewer, identity: str, listing: Annotated[schemas.TimelineListing, Query()]
    ) -> schemas.Timeline:
        """An identity's clusters, in time order."""
        node.require_caught_up()
        node.require_cameras(listing.cameras)
        whole, cluster_filter = node.timeline(identity), listing.cluster_filter
        kept = [each for each in whole if cluster_filter.keeps(each.camera, each.start, each.end)]
        page = kept[listing.offset :][: listing.limit]
        views = audited(page, Requester(token.name, listing.reason), "timeline", identity)
        return schemas.Timeline(node.model, views, len(kept), len(whole))
