import threading
from types import SimpleNamespace

import httpx
import pytest
import scenes
from passerby.core.log.cluster_topic import publish_clusters
from passerby.serving.http.server import serve
from passerby.serving.http.tokens import Tokens
from running import eventually, free_port, listening


@pytest.fixture
def server(log, settings):
    """A real server on loopback, with a gallery of one cluster for each of six people."""
    clusters = scenes.site(6, cameras=1)
    publish_clusters(log, clusters)
    stop, port, token = threading.Event(), free_port(), Tokens(log).create("tester", "admin")
    thread = threading.Thread(target=serve, args=(log, settings.model_copy(update={"port": port}), stop))
    thread.start()
    url = f"http://127.0.0.1:{port}"
    try:
        with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60) as client:
            eventually(lambda: listening(port) and client.get("/v1/status").json()["caught_up"])
            yield SimpleNamespace(url=url, port=port, token=token, client=client, clusters=clusters)
    finally:
        stop.set()
        thread.join()
