"""A node behind a port."""

import secrets
import socket
import threading
from functools import partial

import uvicorn

from ...core import metrics
from ...core.errors import PasserbyError, first_line
from ...core.log import Log
from ...core.progress import SILENT, Progress
from ...core.settings import Settings
from ...core.workers import run_together
from ..cases.casework import Casework
from ..cases.watching import Watcher
from ..cases.webhook import Webhook
from ..search.node import Node
from .app import create_app
from .readiness import LogProbe
from .tokens import Tokens

MAX_CONNECTIONS = 1024


def page_address(settings: Settings, token: str | None = None) -> str:
    """A token after # signs the browser in, and is never sent in a request line."""
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    return f"http://{host}:{settings.port}/" + (f"#token={token}" if token else "")


def serve(log: Log, settings: Settings, stop: threading.Event, progress: Progress = SILENT) -> None:
    """Answer searches and follow the log until `stop` is set."""
    with _listen(settings) as listener, Node(log, settings, is_server=True) as node:
        metrics.expose(settings.data, settings.host, None)
        tokens, probe, casework = Tokens(log), LogProbe(log), Casework(node)
        if tokens.all():
            progress.say(f"Search at {page_address(settings)} (for a token: passerby tokens create NAME)")
        else:
            token = tokens.create(f"first-{secrets.token_hex(2)}", "admin")  # two nodes may start together
            progress.say(f"Sign in at this address, which is shown once: {page_address(settings, token)}")
        server = uvicorn.Server(
            uvicorn.Config(
                create_app(casework, probe),
                log_config=None,
                log_level="warning",
                limit_concurrency=MAX_CONNECTIONS,
                timeout_graceful_shutdown=5,
            )
        )

        def follow() -> None:
            try:
                node.follow(stop)
            finally:
                server.should_exit = True
                if node.descriptions:
                    node.descriptions.interrupt()

        threading.Thread(target=probe.run, args=(stop,), daemon=True).start()
        jobs = [follow, partial(server.run, [listener]), partial(Watcher(casework).run, stop)]
        if node.descriptions:
            jobs.append(partial(node.descriptions.follow, stop))
        if settings.webhook_url:
            url, secret = (each.get_secret_value() for each in (settings.webhook_url, settings.webhook_secret))
            jobs.append(partial(Webhook(casework, url, secret).run, stop))
        run_together(jobs, stop)


def _listen(settings: Settings) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise PasserbyError(
            f"Cannot listen on {settings.host}:{settings.port}: {first_line(error)}. Choose another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or small answers wait 40 ms for an acknowledgement
    return listener
