"""Person-seconds from each form of one clip, as a share of base.mp4's; and the timing of MJPEG cameras.

FOLDER has base.mp4 and its other forms. A file whose run names a setting is run again with it.
"""

import argparse
import tempfile
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, islice
from pathlib import Path

import numpy as np
from passerby.core.images import encode_jpeg
from passerby.core.log import Topic, open_log
from passerby.core.records import Cluster
from passerby.core.settings import Settings
from passerby.ingest.pipeline import ingest
from passerby.ingest.sources.arguments import parse_sources
from passerby.ingest.sources.live import LiveVideo

from benchmarks.measuring import report

NAMED_SETTINGS = {"fisheye": True, "frame_rate": 10}
MJPEG_SECONDS, BITS = 20, 10


def person_seconds(video: Path, **options: object) -> tuple[float, str]:
    """With all that the run said."""
    with tempfile.TemporaryDirectory() as data, open_log(settings := Settings(data=data, **options)) as log:
        done = ingest(parse_sources([str(video)]), log, settings)
        seconds = sum(each.end - each.start for each in log.table(Topic.CLUSTERS, Cluster).values())
    return seconds, " ".join(done.failures + done.warnings)


def mjpeg_error(rate: int) -> float:
    """The worst, in seconds. Each frame shows its number in binary."""
    sent: list[float] = []

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")
            with suppress(OSError):
                for number in count():
                    bits = (255 * (number >> np.arange(BITS) & 1)).astype(np.uint8)
                    jpeg = encode_jpeg(np.tile(bits.repeat(64)[None, :, None], (360, 1, 3)))
                    sent.append(time.time())
                    self.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\n\r\n" + jpeg + b"\r\n")
                    time.sleep(1 / rate)

    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with LiveVideo(parse_sources([f"http://127.0.0.1:{server.server_port}/video"])[0]) as video:
            errors = [
                video.began + frame.seconds - sent[(frame.pixels()[0, 32::64, 0] > 127) @ 2 ** np.arange(BITS)]
                for frame in islice(video.frames(), MJPEG_SECONDS * rate)
            ]
        server.shutdown()
    return float(np.abs(errors).max())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    base = person_seconds(folder / "base.mp4")[0]
    for file in sorted(folder.iterdir()):
        seconds, said = person_seconds(file)
        report(file=file.name, share=seconds / base)
        if named := {name: value for name, value in NAMED_SETTINGS.items() if f"--set {name}=" in said}:
            report(file=file.name, **named, share=person_seconds(file, **named)[0] / base)
    for frames_per_second in (5, 10, 15):
        report(mjpeg=frames_per_second, worst_seconds=mjpeg_error(frames_per_second))
