"""What every request passes before its body is read: the token, its size, and the node's load."""

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...core import metrics
from ...core.errors import PasserbyError
from ...core.images import MAX_IMAGE_BYTES
from .tokens import Tokens

MAX_UPLOAD_BYTES = MAX_IMAGE_BYTES + 10_000
MAX_OTHER_BYTES = 1_000_000
MAX_AT_ONCE = {"POST": 32, "GET": 128}  # working or waiting; a page asks for many small pictures
SAFE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class AccessMiddleware:
    def __init__(self, app: ASGIApp, tokens: Tokens) -> None:
        self._app, self._tokens = app, tokens
        self._busy = dict.fromkeys(MAX_AT_ONCE, 0)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        guarded, kind = scope["path"].startswith("/v1"), "GET" if scope["method"] == "GET" else "POST"

        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SAFE_HEADERS)
                if guarded:
                    metrics.RESPONSES.labels(message["status"]).inc()
            await send(message)

        if not guarded:
            return await self._app(scope, receive, send_safely)
        if self._busy[kind] >= MAX_AT_ONCE[kind]:
            busy = error_response(
                429, "This node has all the requests it can take. Try again shortly.", {"Retry-After": "1"}
            )
            return await busy(scope, receive, send_safely)
        self._busy[kind] += 1
        try:
            handler = await self._refusal(Request(scope)) or self._app
            await handler(scope, receive, send_safely)
        except Exception:
            metrics.RESPONSES.labels(500).inc()
            raise
        finally:
            self._busy[kind] -= 1

    async def _refusal(self, request: Request) -> Response | None:
        try:
            if self._tokens.is_stale:
                await run_in_threadpool(self._tokens.refresh)
        except PasserbyError as error:
            return error_response(503, str(error))
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        request.state.token = self._tokens.owner(secret.strip()) if scheme.lower() == "bearer" else None
        if not scheme and request.method == "GET" and (query := request.query_params).get("signature"):
            request.state.token = self._tokens.signer(
                query["signature"], request.scope["path"], query.get("reason", "")
            )
        if not request.state.token:
            message = (
                "This needs a valid token. Make one with `passerby tokens create NAME`; send it as a Bearer token."
            )
            return error_response(401, message, {"WWW-Authenticate": "Bearer"})
        if "Transfer-Encoding" in request.headers:
            return error_response(411, "The upload does not state its size. Send a Content-Length header.")
        is_upload = request.headers.get("Content-Type", "").startswith("multipart/")
        most = MAX_UPLOAD_BYTES if is_upload else MAX_OTHER_BYTES
        if int(request.headers.get("Content-Length", 0)) > most:
            return error_response(413, f"The upload is over {most // 10**6} MB. Send less, or crop it to the person.")
        return None


def error_response(status: int, detail: str, headers: dict[str, str] | None = None, **more: object) -> Response:
    return JSONResponse({"detail": detail.encode(errors="replace").decode(), **more}, status, headers)
