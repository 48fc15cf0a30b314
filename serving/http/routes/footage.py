"""The routes from a cluster to its scene and its video."""

from typing import Annotated
from urllib.parse import quote, urlencode

import numpy as np
from fastapi import APIRouter, Header, Query, Response
from fastapi.responses import FileResponse, StreamingResponse

from ....core.errors import NoFootage, no_scene
from ....core.privacy.audit import Downloads, Requester, record_audit
from ....core.timestamps import iso
from ...footage.archive import Archive
from ...footage.clip_cache import Clip, ClipCache
from ...search.node import Node
from .. import schemas
from ..access import Viewer
from ..tokens import signature

PATIENCE_SECONDS = 0.5  # a clip that takes longer is sent as it is made
Reason = Annotated[schemas.Reason, Query()]


class _ClipResponse(FileResponse):
    def __init__(self, clip: Clip, headers: dict[str, str]) -> None:
        super().__init__(clip.path, headers=headers, media_type="video/mp4")
        self._clip = clip  # so that it outlives the cache


def add_footage(router: APIRouter, node: Node, archive: Archive) -> None:
    scenes, clips = Downloads(node.log, "scene"), Downloads(node.log, "clip")
    cache = ClipCache(archive.write)

    @router.get("/clusters/{cluster:path}/scene", response_class=Response)
    def scene(token: Viewer, cluster: str, reason: Reason = "") -> Response:
        """A small JPEG of the whole frame, with the person marked and everyone else blurred."""
        if not (found := archive.cluster(cluster).scene):
            raise no_scene()
        scenes.record(Requester(token.name, reason), cluster, node.model)
        return Response(found.jpeg, media_type="image/jpeg")

    @router.get("/clusters/{cluster:path}/footage")
    def footage(token: Viewer, cluster: str, reason: Reason = "") -> schemas.Footage:
        """The person's boxes, and a link by which a player gets the clip without a token."""
        found = archive.cluster(cluster)
        record_audit(node.log, Requester(token.name, reason), "browse", [cluster], node.model, "footage")
        boxes = np.nan_to_num(np.frombuffer(found.boxes, "<f4").reshape(-1, 5).astype(float)).round(3).tolist()
        try:
            plan = archive.plan(found)
        except NoFootage as error:
            return schemas.Footage(node.model, found.frame_size, boxes, None, str(error))
        query = urlencode({"reason": reason, "signature": signature(token, f"/v1/clusters/{cluster}/clip", reason)})
        link = schemas.ClipLink(f"v1/clusters/{quote(cluster, '')}/clip?{query}", iso(plan.start), plan.is_whole)
        return schemas.Footage(node.model, found.frame_size, boxes, link, "")

    @router.get("/clusters/{cluster:path}/clip", response_class=Response)
    def clip(
        token: Viewer,
        cluster: str,
        reason: Reason = "",
        signature: Annotated[str, Query(description="From the link that `footage` gives")] = "",
        range: Annotated[str, Header()] = "bytes=0-",
    ) -> Response:
        """The sighting as MP4, with a margin. The header Clip-Start has the time of its first frame."""
        plan = archive.plan(archive.cluster(cluster))
        clips.record(Requester(token.name, reason), cluster, node.model)
        made, headers = cache.get(plan), {"Clip-Start": iso(plan.start), "Clip-Whole": str(plan.is_whole).lower()}
        if made.wait(PATIENCE_SECONDS if range == "bytes=0-" else None):
            return _ClipResponse(made, headers)
        return StreamingResponse(made.as_it_grows(), headers=headers, media_type="video/mp4")
