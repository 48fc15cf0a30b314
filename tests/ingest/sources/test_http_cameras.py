"""Cameras behind a password or a certificate, on a server of the test's own."""

import ssl
import subprocess
import threading
import time
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler
from itertools import count, islice

import numpy as np
import pytest
import scenes
from passerby.core.errors import BadVideo
from passerby.core.images import encode_jpeg
from passerby.core.settings import Camera
from passerby.ingest.pipeline import ingest
from passerby.ingest.sources.arguments import configured_source, parse_sources
from passerby.ingest.sources.live import LiveVideo
from running import background, eventually, free_port, listening
from servers import MEDIAMTX, PASSWORD, http_server, require


class AfterHalfAnHour(threading.Event):
    """A stop that counts the pauses instead of waiting them out."""

    waited = 0

    def wait(self, seconds=None):
        self.waited += seconds
        return self.waited >= 1800 and self.set()


def test_a_wrong_password_is_tried_too_seldom_to_lock_the_account(log, settings):
    attempts = []

    class Refusing(SimpleHTTPRequestHandler):
        def do_GET(self):
            attempts.extend([self.path] * ("Authorization" in self.headers))
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()

    with http_server(Refusing) as port:
        ingest(parse_sources([f"http://me:wrong@127.0.0.1:{port}/video"]), log, settings, stop=AfterHalfAnHour())
    assert 0 < len(attempts) < 5


def test_so_is_one_that_an_rtmp_server_refuses(log, settings, tmp_path):
    require("mediamtx")
    port, config, said = free_port(), tmp_path / "mediamtx.yml", tmp_path / "said"
    config.write_text(
        MEDIAMTX.format(port=free_port(), password=PASSWORD).replace("rtmp: no", f"rtmpAddress: 127.0.0.1:{port}")
    )
    with said.open("w") as output, background(["mediamtx", config], stdout=output, cwd=tmp_path):
        eventually(lambda: listening(port))
        camera = parse_sources([f"rtmp://127.0.0.1:{port}/door?user=cam&pass=wrong"])
        ingest(camera, log, settings, stop=AfterHalfAnHour())
    assert 0 < said.read_text().count("closed: authentication failed") < 5


def test_a_certificate_is_checked_unless_the_camera_says_otherwise(tmp_path):
    require("openssl")
    line = (
        "req -x509 -newkey rsa:2048 -nodes -keyout key -out ca -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(["openssl", *line.split()], cwd=tmp_path, check=True, capture_output=True)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "ca", tmp_path / "key")
    scenes.write_video(tmp_path / "door.ts", scenes.crowd(1), codec="libx264")
    with http_server(partial(SimpleHTTPRequestHandler, directory=tmp_path), context) as port:

        def opened(**options):
            return LiveVideo(configured_source(Camera(name="door", url=f"https://127.0.0.1:{port}/door.ts", **options)))

        with pytest.raises(BadVideo, match="tls_ca_file"):
            opened()
        for options in ({"tls_ca_file": tmp_path / "ca"}, {"tls_verify": False}):
            with opened(**options) as video:
                assert next(video.frames()).pixels().shape == (360, 320, 3)


@pytest.mark.parametrize("rate", [5, 15])
def test_mjpeg_is_timed_by_when_its_frames_arrive(rate):
    sent = []

    class Mjpeg(SimpleHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(OSError):
                for number in count():
                    bits = np.array([255 * (number >> bit & 1) for bit in range(10)], np.uint8)
                    jpeg = encode_jpeg(np.tile(bits.repeat(16)[None, :, None], (64, 1, 3)))
                    sent.append(time.time())
                    head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                    self.wfile.write(head.encode() + jpeg + b"\r\n")
                    time.sleep(1 / rate)

    with http_server(Mjpeg) as port, LiveVideo(parse_sources([f"http://127.0.0.1:{port}/video"])[0]) as video:
        for frame in islice(video.frames(), 4 * rate):
            number = (frame.pixels()[32, 8::16, 0] > 127) @ 2 ** np.arange(10)
            assert abs(video.began + frame.seconds - sent[number]) < 1
        assert frame.seconds > 3.5
