"""Everything under /v1, a module for each subject."""

from fastapi import APIRouter, Depends, Request
from fastapi.security import HTTPBearer

from ....core.errors import BadRequest
from ...cases.casework import Casework
from ...footage.archive import Archive
from .answers import add_answers
from .cases import add_cases
from .exports import add_exports_and_erasures
from .footage import add_footage
from .search import add_browsing, add_searching
from .site import add_site


async def _refuse_unknown_parameters(request: Request) -> None:
    """A misspelt filter must not pass for one that keeps everything."""
    if request.query_params:
        operation = request.app.openapi()["paths"][request.scope["route"].path_format][request.method.lower()]
        known = [each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"]
        if unknown := set(request.query_params) - set(known):
            fix = f"Choose from {', '.join(known)}" if known else "This route takes none in its address"
            raise BadRequest(f"There is no parameter {min(unknown)[:100]!r}. {fix}.")


def routes(casework: Casework) -> APIRouter:
    bearer = HTTPBearer(auto_error=False)  # tells OpenAPI of the token
    router = APIRouter(prefix="/v1", dependencies=[Depends(bearer), Depends(_refuse_unknown_parameters)])
    node = casework.node
    archive = Archive(node.log, node.gallery, node.settings)
    add_footage(router, node, archive)  # first, as a cluster's id may hold slashes
    add_searching(router, casework)
    add_browsing(router, node)
    add_cases(router, casework)
    add_answers(router, casework)
    add_exports_and_erasures(router, casework, archive)
    add_site(router, casework)
    return router
