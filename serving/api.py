"""The HTTP API and the page."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Form, HTTPException, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ..core.errors import PasserbyError
from ..core.images import MAX_IMAGE_BYTES, BadImage, decode_image
from .access import Tokens
from .node import MAX_MATCHES, Node
from .space import Match

MAX_BODY_BYTES = MAX_IMAGE_BYTES + 10_000
SAFE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class SearchAnswer:
    model: str
    matches: list[Match]


@dataclass(frozen=True)
class NodeStatus:
    model: str
    indexed: int
    caught_up: bool


def create_app(node: Node) -> FastAPI:
    app = FastAPI(title="passerby", version="1", openapi_url="/v1/openapi.json", docs_url=None, redoc_url=None)
    tokens = Tokens(node.log)

    # As middleware, so that a request is refused before its body is read.
    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            needs_token = request.scope["path"].startswith("/v1")
            refusal = await run_in_threadpool(_refusal, request, tokens) if needs_token else None
            response = refusal or await proceed(request)
        except PasserbyError as error:
            response = _problem(400 if isinstance(error, BadImage) else 503, str(error))
        response.headers.update(SAFE_HEADERS)
        return response

    @app.get("/healthz")
    async def health() -> dict[str, bool]:
        return {"ok": True}

    @app.get("/metrics", response_class=Response)
    def prometheus_metrics() -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    app.include_router(_routes(node))
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app


def _routes(node: Node) -> APIRouter:
    routes = APIRouter(prefix="/v1", dependencies=[Depends(HTTPBearer(auto_error=False))])  # tells OpenAPI of the token

    @routes.post("/search")
    def search(
        request: Request,
        image: UploadFile,
        camera: Annotated[str, Form(description="The camera that took the picture, if it is the site's")] = "",
        limit: Annotated[int, Form(ge=1, le=MAX_MATCHES)] = 10,
    ) -> SearchAnswer:
        """The clusters that look most like the one person in `image`, best first."""
        picture = decode_image(image.file.read(), "The upload")
        if not node.caught_up:
            message = f"The gallery is still loading ({node.indexed:,} clusters so far). Try again shortly."
            raise HTTPException(503, message, {"Retry-After": "2"})
        return SearchAnswer(*node.search(picture, request.state.who, camera, limit))

    @routes.get("/clusters/{cluster}/crops/{number}", response_class=Response)
    def crop(cluster: str, number: int) -> Response:
        """One of a cluster's crops as JPEG, counted from 0."""
        found = node.gallery.by_id(cluster)
        if not found or not 0 <= number < len(found.crops):
            raise HTTPException(404, "There is no such crop. It may have expired.")
        return Response(found.crops[number].jpeg, media_type="image/jpeg")

    @routes.get("/status")
    def status() -> NodeStatus:
        return NodeStatus(node.model, node.indexed, node.caught_up)

    return routes


def _refusal(request: Request, tokens: Tokens) -> Response | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    request.state.who = tokens.owner(secret.strip()) if scheme.lower() == "bearer" else None
    if not request.state.who:
        message = "This needs a valid token. Make one with `passerby tokens create NAME`; send it as a Bearer token."
        return _problem(401, message, {"WWW-Authenticate": "Bearer"})
    if "Transfer-Encoding" in request.headers:
        return _problem(411, "The upload does not state its size. Send a Content-Length header.")
    if int(request.headers.get("Content-Length", 0)) > MAX_BODY_BYTES:
        return _problem(413, f"The upload is over {MAX_IMAGE_BYTES // 10**6} MB. Crop it to the person.")
    return None


def _problem(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": detail}, status, headers)
