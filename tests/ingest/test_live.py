"""A real RTSP camera: mediamtx, fed by ffmpeg."""

import shutil
import subprocess
import time
from contextlib import contextmanager

import httpx
import pytest
import scenes
from passerby.core.log import Topic
from passerby.core.records import Cluster
from running import background, command, eventually, free_port, listening, missing

PASSWORD = "made-up-password"
CONFIG = """
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
rtmp: no
hls: no
webrtc: no
srt: no
authInternalUsers: [{{user: cam, pass: {password}, permissions: [{{action: publish}}, {{action: read}}]}}]
paths: {{all_others: }}
"""


@pytest.fixture
def camera(tmp_path):
    if not (shutil.which("mediamtx") and shutil.which("ffmpeg")):
        missing("mediamtx and ffmpeg are not both on PATH")
    port, video = free_port(), scenes.write_video(tmp_path / "loop.mp4", scenes.crowd(3), codec="libx264")
    (config := tmp_path / "mediamtx.yml").write_text(CONFIG.format(port=port, password=PASSWORD))
    url = f"rtsp://cam:{PASSWORD}@127.0.0.1:{port}/door"

    @contextmanager
    def switched_on():
        with background(["mediamtx", config], stdout=subprocess.DEVNULL, cwd=tmp_path):
            eventually(lambda: listening(port))
            feed = ["-re", "-stream_loop", "-1", "-i", video, "-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", url]
            with background(["ffmpeg", "-nostdin", "-v", "quiet", *feed]):
                yield

    return url, switched_on


def test_a_camera_is_followed_through_a_restart_and_its_password_is_never_shown(camera, log, settings, tmp_path):
    (url, switched_on), port, began = camera, free_port(), time.time()
    sources = [url, "locked=" + url.replace(PASSWORD, PASSWORD + "2")]
    arguments = command(
        "ingest", *sources, "--data", settings.data, "--detector", scenes.DETECTOR, "--metrics-port", port
    )

    def clusters():
        return log.table(Topic.CLUSTERS, Cluster).values()

    with (tmp_path / "said").open("w") as said, background(arguments, stdout=said, stderr=said) as process:
        with switched_on():
            eventually(clusters)
        restarted = time.time()
        with switched_on():
            eventually(lambda: any(cluster.start > restarted for cluster in clusters()))
        metrics = httpx.get(f"http://127.0.0.1:{port}/metrics").text
    output = (tmp_path / "said").read_text()
    assert process.returncode == 0
    assert "refused the user name or password" in output
    assert 'passerby_reconnects_total{camera="locked"}' in metrics
    assert PASSWORD not in output + metrics + repr(clusters())
    assert all(cluster.start > began for cluster in clusters())
