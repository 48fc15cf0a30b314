"""From the end of a track on a live camera to its alert at a webhook, with two nodes on Kafka and then with one.

CLIP is a folder with video.*. It is learnt as a file, and then looped as a camera, as for benchmarks/ingest/live.py.
"""

import argparse
import json
import secrets
import tempfile
import threading
import time
from contextlib import ExitStack
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import cycle, islice
from pathlib import Path

from passerby.serving.client import Client

from benchmarks.ingest.live import cameras
from benchmarks.measuring import PASSERBY, free_port, passerby, report, running, video_in, wait_until_ready

received: list[tuple[str, float]] = []


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        received.append((event["id"], time.time() - datetime.fromisoformat(event["end"]).timestamp()))
        self.send_response_only(200)
        self.end_headers()


def main(options: argparse.Namespace, scratch: Path, stack: ExitStack) -> None:
    site = ["--kafka", options.kafka, f"--set=topic_prefix=watching-{secrets.token_hex(4)}"]
    site += [f"--set=model_store={scratch / 'models'}"]
    first = [*site, "--data", scratch / "first"]
    passerby("run", video_in(options.clip), "--once", "--start", int(time.time()) - 3600, *first)
    token = passerby("tokens", "create", "benchmark", *first).output.strip()
    hook = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=hook.serve_forever, daemon=True).start()
    site += [f"--set=webhook_url=http://127.0.0.1:{hook.server_port}", f"--set=webhook_secret={secrets.token_hex()}"]
    nodes = []
    for port in (free_port(), free_port()):
        nodes.append(
            stack.enter_context(running(*PASSERBY, "serve", *site, "--data", scratch / str(port), "--port", port))
        )
        wait_until_ready(port)
    client = Client(f"http://127.0.0.1:{port}", token)
    people = {each["identity"]: each["cluster"] for each in client.recent(limit=1000) if each["crops"] > 3}
    for cluster in islice(cycle(people.values()), options.cases):
        client.watch(client.open_case(cluster=cluster)["case"]["id"], 1, "a benchmark")
    (url,), _ = cameras([options.clip], scratch, stack)
    stack.enter_context(running(*PASSERBY, "ingest", f"live={url}", *first))
    for alive in (2, 1):
        before = len(received)
        time.sleep(options.seconds)
        delays = sorted(delay for _, delay in received[before:])
        twice = len(received) - len(dict(received))
        report(nodes=alive, alerts=len(delays), twice=twice, median=delays[len(delays) // 2], worst=delays[-1])
        nodes[0].kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("kafka", help="HOST:PORT")
    parser.add_argument("--seconds", type=float, default=80, help="with two nodes, and again with one")
    parser.add_argument("--cases", type=int, default=10)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as started:
        main(parser.parse_args(), Path(folder), started)
