"""Real servers that a test starts for itself, on loopback."""

import os
import shutil
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from http.server import ThreadingHTTPServer

import httpx
from running import background, eventually, free_port, listening, missing

PASSWORD = "made-up-password"
MEDIAMTX = """
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
rtmp: no
hls: no
webrtc: no
srt: no
readTimeout: 600s
authInternalUsers: [{{user: cam, pass: {password}, permissions: [{{action: publish}}, {{action: read}}]}}]
paths: {{all_others: }}
"""


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            missing(f"{program} is not on PATH")


class Camera:
    """mediamtx, fed by ffmpeg."""

    def __init__(self, folder):
        require("mediamtx", "ffmpeg")
        self._port, self._folder, self._running = free_port(), folder, ExitStack()
        self.url = f"rtsp://cam:{PASSWORD}@127.0.0.1:{self._port}/door"

    def switch_on(self, video):
        (config := self._folder / f"mediamtx-{self._port}.yml").write_text(
            MEDIAMTX.format(port=self._port, password=PASSWORD)
        )
        self.server = self._running.enter_context(
            background(["mediamtx", config], stdout=subprocess.DEVNULL, cwd=self._folder)
        )
        eventually(lambda: listening(self._port))
        feed = [
            "-re",
            "-stream_loop",
            "-1",
            "-i",
            video,
            "-c",
            "copy",
            "-f",
            "rtsp",
            "-rtsp_transport",
            "tcp",
            self.url,
        ]
        self.feed = self._running.enter_context(background(["ffmpeg", "-nostdin", "-v", "quiet", *feed]))
        self._running.callback(self.feed.kill)
        self._running.callback(self.server.kill)

    def close(self):
        self._running.close()


class Broker:
    """A Kafka of its own, to kill. TEST_KAFKA_CONTROL is a command that takes start, kill9 and stop."""

    def __init__(self, folder):
        if not (control := os.environ.get("TEST_KAFKA_CONTROL")):
            missing("no broker to kill: set TEST_KAFKA_CONTROL")
        self.port, self.keeper_port, self._control = free_port(), free_port(), control
        self.address = f"127.0.0.1:{self.port}"
        self._variables = {"KAFKA_DATA": str(folder), "KAFKA_PORT": str(self.port), "ZK_PORT": str(self.keeper_port)}
        self("start")

    def __call__(self, action):
        subprocess.run([self._control, action], env=os.environ | self._variables, check=True)

    def close(self):
        self("stop")


@contextmanager
def prometheus(folder, jobs):
    """Gives a function from a query to its series."""
    require("prometheus")
    port, config = free_port(), folder / "prometheus.yml"
    scrapes = [f"{{job_name: {job}, static_configs: [targets: ['127.0.0.1:{each}']]}}" for job, each in jobs.items()]
    config.write_text(f"global: {{scrape_interval: 1s}}\nscrape_configs: [{', '.join(scrapes)}]")
    flags = [f"--config.file={config}", f"--web.listen-address=127.0.0.1:{port}", f"--storage.tsdb.path={folder}/db"]

    def ask(query):
        response = httpx.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": query}, timeout=60)
        assert response.status_code in (200, 503), response.text
        return response.json()["data"]["result"] if response.is_success else []

    with background(["prometheus", "--log.level=error", *flags]):
        eventually(lambda: listening(port))
        yield ask


@contextmanager
def http_server(handler, context=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True) if context else server.socket
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
