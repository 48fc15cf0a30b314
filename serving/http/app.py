"""The HTTP API and the page."""

from dataclasses import asdict
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.formparsers import MultiPartParser

from ...core.errors import AmbiguousPicture, BadImage, BadRequest, NoFootage, NotFound, NotReady, PasserbyError
from ..cases.casework import Casework
from .middleware import MAX_UPLOAD_BYTES, AccessMiddleware, error_response
from .readiness import LogProbe
from .routes import routes
from .tokens import Tokens

STATUS_OF = {BadImage: 400, NotFound: 404, NoFootage: 404, BadRequest: 422}


MultiPartParser.spool_max_size = MAX_UPLOAD_BYTES  # or a query picture of over 1 MB would be written to /tmp


def create_app(casework: Casework, probe: LogProbe) -> FastAPI:
    node = casework.node
    app = FastAPI(title="passerby", version="1", openapi_url="/v1/openapi.json", docs_url=None, redoc_url=None)
    app.add_middleware(AccessMiddleware, Tokens(node.log))

    @app.exception_handler(PasserbyError)
    async def explain(_: Request, error: PasserbyError) -> Response:
        if isinstance(error, AmbiguousPicture):
            return error_response(422, str(error), image=error.image, people=[asdict(each) for each in error.people])
        if isinstance(error, NotReady):
            return error_response(503, str(error), {"Retry-After": "2"})
        if type(error) not in STATUS_OF:
            probe.suspect()
        return error_response(STATUS_OF.get(type(error), 503), str(error))

    @app.exception_handler(RequestValidationError)
    async def explain_fields(_: Request, error: RequestValidationError) -> Response:
        fields = [(" ".join(map(str, each["loc"][1:])), each["msg"]) for each in error.errors()]
        faults = [f"{field or 'The body'}: {message}." for field, message in fields]
        return error_response(422, " ".join(faults[:5]))

    @app.get("/healthz")
    async def health() -> dict[str, bool]:
        return {"ok": True}

    @app.get("/readyz")
    async def ready(response: Response) -> dict[str, bool]:
        """503 until the node has caught up with the log, and whenever the log would make searches fail."""
        is_ready = node.caught_up and probe.is_healthy
        response.status_code = 200 if is_ready else 503
        return {"ready": is_ready}

    @app.get("/metrics", response_class=Response)
    def prometheus_metrics() -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    app.include_router(routes(casework))
    app.mount("/", StaticFiles(directory=Path(__file__).parents[1] / "page", html=True))
    return app
