"""What each interface costs on a site that has clusters. Commands are timed whole, start-up included."""

import argparse
import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import httpx
from measuring import PASSERBY, passerby, report
from passerby.core.images import read_image
from passerby.core.log import open_log
from passerby.core.settings import Settings
from passerby.serving.access import Tokens
from passerby.serving.node import Node


def median_milliseconds(work: Callable[[], object], times: int = 100) -> float:
    taken = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        taken.append(time.perf_counter() - began)
    return 1000 * statistics.median(taken)


def is_ready(client: httpx.Client) -> bool:
    with suppress(httpx.ConnectError):
        return client.get("/status").json()["caught_up"]
    return False


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("query", type=Path)
    parser.add_argument("--port", type=int, default=8499)
    options = parser.parse_args()
    site, search = ("--data", options.data), ("search", options.query)
    for name, arguments in {
        "help": ["--help"],
        "status": ["status", *site],
        "index and search": [*search, *site],
        "search": [*search, *site],
    }.items():
        done = passerby(*arguments)
        report(command=name, seconds=done.seconds, megabytes=done.peak_megabytes)
    with open_log(settings := Settings(data=options.data)) as log, Node(log, settings) as node:
        node.catch_up()
        picture, token = read_image(options.query), Tokens(log).create("benchmark", replace=True)
        report(clusters=node.indexed, python_search_ms=median_milliseconds(lambda: node.search(picture, "benchmark")))
    client = httpx.Client(base_url=f"http://127.0.0.1:{options.port}/v1", headers={"Authorization": f"Bearer {token}"})
    began, upload = time.perf_counter(), {"image": options.query.read_bytes()}
    with subprocess.Popen(
        [*PASSERBY, "serve", "--port", str(options.port), *site], stderr=subprocess.DEVNULL
    ) as server:
        try:
            while server.poll() is None and not is_ready(client):
                time.sleep(0.05)
            report(
                restart_seconds=time.perf_counter() - began,
                http_search_ms=median_milliseconds(lambda: client.post("/search", files=upload).raise_for_status()),
            )
        finally:
            server.terminate()
