"""The routes for the state of the node, the cameras and the learning."""

import time
from typing import Annotated

from fastapi import APIRouter, Query

from ....core.errors import NotFound
from ....core.gallery.faiss_build import faiss_build
from ....core.gallery.identities import LATEST
from ....core.log import Table, Topic
from ....core.log.camera_names import CameraNames
from ....core.privacy.audit import Requester, record_audit
from ....core.records import CameraGraph, CameraHealth, CameraSnapshot, GateVerdict, ModelVersion
from ....core.site.cameras import state_of
from ....core.timestamps import iso
from ...cases.casework import Casework
from ...search.activity import HOUR
from ...search.person_cropper import data_url
from .. import schemas
from ..access import Viewer
from .cases import cases_of, new_sightings

HOURS_COUNTED = 24


def add_site(router: APIRouter, casework: Casework) -> None:
    node = casework.node
    verdicts, snapshots = Table(node.log, Topic.VERDICTS, GateVerdict), Table(node.log, Topic.SNAPSHOTS, CameraSnapshot)
    versions, graphs = Table(node.log, Topic.MODELS, ModelVersion), Table(node.log, Topic.CAMERA_GRAPH, CameraGraph)

    @router.get("/status")
    def status(token: Viewer, case: Annotated[str, Query(description="For `case_updated`")] = "") -> schemas.NodeStatus:
        """It shows no sighting, so it is not audited, and a page may ask it often."""
        watched = [each for each in cases_of(casework.store.all(), token) if each.watch or each.alerts]
        news = {each.id: count for each in watched if (count := new_sightings(each))}
        described = node.descriptions.count if node.descriptions else None
        about = node.model, node.indexed, node.caught_up, faiss_build(), token.role, token.name
        header = (found := casework.store.get(case)) and found.header
        return schemas.NodeStatus(*about, described, node.is_calibrated, news, iso(header.updated) if header else None)

    @router.get("/site")
    def site(_: Viewer) -> schemas.Site:
        """Each camera's health, the gate's last verdicts, the last refinement and its camera graph."""
        seen, reports, names = node.gallery.last_seen(), node.camera_health.records(), CameraNames.read(node.log)
        cameras = [
            _camera(name, reports.get(name), seen.get(name), names) for name in sorted(seen.keys() | reports.keys())
        ]
        model, learning = node.model, list(verdicts.records().values())
        scores = (served.scores, served.base_scores) if (served := versions.records().get(model)) else ({}, {})
        graph = graphs.records().get(LATEST, CameraGraph())
        return schemas.Site(model, cameras, learning, node.refinement, *scores, graph)

    @router.get("/activity")
    def activity(_: Viewer) -> schemas.Activity:
        """Sightings and an estimate of people, for each of the 24 hours up to the newest sighting."""
        newest = max(node.gallery.last_seen().values(), default=time.time())
        since = max(0, (newest // HOUR + 1 - HOURS_COUNTED) * HOUR)
        return schemas.Activity(node.model, node.count_hours(since, HOURS_COUNTED))

    @router.get("/snapshot")
    def snapshot(token: Viewer, asked: Annotated[schemas.SnapshotQuery, Query()]) -> schemas.Snapshot:
        """A camera's view as ingest last sent it, with everyone blurred."""
        found = snapshots.records().get(asked.camera)
        if not found or found.published < node.log.expiry().hide_before:
            raise NotFound("There is no picture from this camera yet. Ingest sends one every few minutes.")
        record_audit(node.log, Requester(token.name, asked.reason), "camera", (), detail=f"snapshot {asked.camera}")
        return schemas.Snapshot(node.model, data_url(found.jpeg), iso(found.time), found.ignore)


def _camera(name: str, report: CameraHealth | None, seen: float | None, names: CameraNames) -> schemas.CameraState:
    last_frame = iso(report.last_frame) if report and report.last_frame else None
    return schemas.CameraState(name, *state_of(name, report, names), last_frame, None if seen is None else iso(seen))
