"""The routes that hand sightings over, or erase them."""

import time

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from ....core.errors import BadRequest
from ....core.gallery.cluster_info import ClusterInfo
from ....core.log.erasure_topic import all_erasures
from ....core.privacy.audit import Requester, record_audit
from ....core.privacy.erasure import ErasureTarget, erase
from ....core.timestamps import iso
from ...cases.casework import Casework
from ...footage.archive import Archive
from ...footage.report import Statement
from .. import schemas
from ..access import Admin, Operator
from ..exports import as_contact_sheet, as_csv


def add_exports_and_erasures(router: APIRouter, casework: Casework, archive: Archive) -> None:
    node = casework.node

    def not_erased(names: list[str]) -> list[ClusterInfo]:
        """One that has been erased holds up no other, but a mistyped name is an error."""
        erased = all_erasures(node.log).clusters
        return node.known([each for each in names if each not in erased] or names)

    @router.post("/exports", response_class=Response)
    def export(token: Operator, body: schemas.ExportBody) -> Response:
        """Clusters in time order, as CSV, a contact sheet or an evidence package. The header Sightings counts them."""
        if bool(body.case) == bool(body.clusters) or (body.case and body.confirmed):
            raise BadRequest("Say what to export: `clusters`, or else a `case`, whose confirmed sightings are taken.")
        if body.format != "evidence" and (body.confirmed or body.timezone):
            raise BadRequest("`confirmed` and `timezone` are for the format `evidence`. Leave them out.")
        requester, statements = Requester(token.name, body.reason), None
        if body.case:
            case = casework.get(body.case)
            requester, views = casework.requester(case, token.name, body.reason), node.views(casework.confirmed(case))
            statements = {
                name: [Statement(True, each.who, iso(each.time), each.reason or requester.reason, None)]
                for name, each in case.decisions.items()
            }
            if not views:
                raise BadRequest("Nothing has been confirmed in this case. Say yes to a sighting first.")
        else:
            views = node.views(not_erased(body.clusters))
        name = {"csv": "sightings.csv", "sheet": "sightings.html", "evidence": "evidence.zip"}[body.format]
        headers = {"Content-Disposition": f'attachment; filename="{name}"', "Sightings": str(len(views))}
        if body.format == "evidence":
            confirmed = set(body.confirmed) - (set(body.clusters) - {each.cluster for each in views})
            package = archive.evidence(views, confirmed, requester, node.model, body.timezone, statements=statements)
            return StreamingResponse(package, headers=headers, media_type="application/zip")
        record_audit(node.log, requester, "export", (each.cluster for each in views), node.model, body.format)
        if body.format == "csv":
            return Response(as_csv(views, node.model), media_type="text/csv", headers=headers)
        heading = (
            f"{len(views):,} exported by {token.name} at {iso(time.time())}, model {node.model}. {requester.reason}"
        )
        return Response(as_contact_sheet(views, node.gallery, heading), media_type="text/html", headers=headers)

    @router.post("/erasures")
    def erasure(token: Admin, body: schemas.ErasureBody) -> schemas.Erased:
        """Erase for good, from every node. The answer is a receipt."""
        since, until = (moment and moment.timestamp() for moment in (body.since, body.until))
        target = ErasureTarget(body.clusters, body.identity, body.camera, since, until)
        names = erase(target, Requester(token.name, body.reason), node.log, node.gallery, node.identities)
        return schemas.Erased(
            node.model, len(names), names[: schemas.MAX_ERASED], token.name, iso(time.time()), body.reason
        )
