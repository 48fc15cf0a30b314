"""Live cameras from mediamtx, which must be on PATH with ffmpeg. Each CLIP is looped as one stream."""

import argparse
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
from passerby.core.log import open_log
from passerby.core.settings import Settings
from passerby.serving.client import Client
from passerby.serving.http.tokens import Tokens
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.measuring import (
    PASSERBY,
    free_port,
    measure,
    passerby,
    report,
    running,
    usage,
    video_in,
    wait_until_ready,
)

SOAK_POOL = 400


def cameras(clips: list[Path], scratch: Path, stack: ExitStack) -> tuple[list[str], subprocess.Popen]:
    config, port = scratch / "mediamtx.yml", free_port()
    others = "".join(f"{name}: no\n" for name in ("rtmp", "hls", "webrtc", "srt")) + "readTimeout: 600s\n"
    config.write_text(f"rtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\n{others}paths: {{all_others: }}")
    server = stack.enter_context(running("mediamtx", config))
    urls = [f"rtsp://127.0.0.1:{port}/{number}" for number in range(len(clips))]
    for url, clip in zip(urls, map(video_in, clips)):
        if clip.suffix != ".mp4":
            measure(
                "ffmpeg",
                "-nostdin",
                "-y",
                "-i",
                clip,
                "-preset",
                "ultrafast",
                "-g",
                20,
                clip := scratch / f"{clip.parent.name}.mp4",
            )
        time.sleep(1)
        feed = ("-re", "-stream_loop", -1, "-i", clip, "-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", url)
        stack.enter_context(running("ffmpeg", "-nostdin", *feed))
    return urls, server


def samples(port: int, name: str) -> list:
    families = text_string_to_metric_families(httpx.get(f"http://127.0.0.1:{port}/metrics", timeout=60).text)
    return [each for family in families for each in family.samples if each.name == f"passerby_{name}"]


def total(port: int, name: str) -> float:
    return sum(each.value for each in samples(port, name))


def soak(urls: list[str], data: Path, minutes: float, stack: ExitStack) -> None:
    """`run`, with a search every two seconds. The gallery turns over six times, and the pool more often."""
    with open_log(Settings(data=data)) as log:
        client = Client(f"http://127.0.0.1:{(port := free_port())}", Tokens(log).create("benchmark"))
    small = (f"--set=retention_days={minutes / 6 / 1440}", f"--set=pool_clusters={SOAK_POOL}")
    site = stack.enter_context(running(*PASSERBY, "run", *urls, "--data", data, "--port", port, *small))
    wait_until_ready(port)
    began = time.monotonic()
    for part in range(1, 13):
        found = []
        while time.monotonic() - began < part * minutes * 5:
            newest = client.recent(limit=1)
            time.sleep(2)
            for each in newest:
                matches = client.search(client.crop(each["cluster"]), box="whole", limit=1000)["matches"]
                found.append(each["cluster"] in [match["cluster"] for match in matches])
        delays = {each.labels["le"]: each.value for each in samples(port, "searchable_delay_seconds_bucket")}
        names = ("gallery_clusters", "pool_clusters", "model_swaps_total", "frames_dropped_total", "stage_faults_total")
        report(
            minutes=part * minutes / 12,
            **usage(site),
            disk_megabytes=sum(path.stat().st_size for path in data.rglob("*")) // 10**6,
            newest_found=sum(found) / max(len(found), 1),
            within_5_seconds=delays["5.0"] / max(delays["+Inf"], 1),
            **{name: total(port, name) for name in names},
        )


def frozen(urls: list[str], data: Path, server: subprocess.Popen) -> None:
    """The seconds from the thaw of a camera's server to the next frame, after freezes of several lengths."""
    with running(*PASSERBY, "ingest", urls[0], "--data", data, "--metrics-port", port := free_port()):
        wait_until_ready(port, "metrics")
        for seconds in (8, 13, 21, 30):
            time.sleep(5)
            server.send_signal(signal.SIGSTOP)
            time.sleep(seconds)
            server.send_signal(signal.SIGCONT)
            thawed = time.time()
            while total(port, "last_frame_timestamp_seconds") < thawed:
                time.sleep(0.1)
            report(frozen_seconds=seconds, back_after_seconds=time.time() - thawed)


def capacity(urls: list[str], data: Path, counts: list[int]) -> None:
    """`ingest` on so many copies of the first stream, for half a minute after ten seconds to settle."""
    for count in counts:
        sources, port = [f"cam{number}={urls[0]}" for number in range(count)], free_port()
        with running(*PASSERBY, "ingest", *sources, "--data", data, "--metrics-port", port) as ingest:
            tallies = []
            for seconds in (10, 30):
                time.sleep(seconds)
                tallies.append([total(port, name) for name in ("frames_total", "frames_dropped_total")])
            frames, dropped = (after - before for before, after in zip(*tallies))
            report(cameras=count, frames_per_second=frames / 30 / count, dropped=dropped, **usage(ingest))


def describing(urls: list[str], data: Path, manifest: Path, minutes: float) -> None:
    """`run` with `describe` on four copies of the first stream, over a backlog of imported clusters."""
    passerby("import", manifest, "--data", data)
    sources, port = [f"live{number}={urls[0]}" for number in range(4)], free_port()
    with running(*PASSERBY, "run", *sources, "--data", data, "--port", port, "--set", "describe=true"):
        wait_until_ready(port)
        while not total(port, "described_clusters"):  # the models are loading
            time.sleep(1)
        for part in range(int(minutes) + 1):
            time.sleep(60 * bool(part))
            names = ("frames_total", "frames_dropped_total", "gallery_clusters", "described_clusters")
            frames, dropped, clusters, described = (total(port, name) for name in names)
            report(minutes=part, frames=frames, dropped=dropped, clusters=clusters, backlog=clusters - described)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=["soak", "frozen", "capacity", "describing"])
    parser.add_argument("clips", type=Path, nargs="+", help="folders with video.*")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--cameras", type=int, nargs="+", default=[4, 6, 8])
    parser.add_argument("--backlog", type=Path, help="a manifest, for `describing`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as started:
        streams, mediamtx = cameras(options.clips, Path(folder), started)
        if options.experiment == "soak":
            soak(streams, Path(folder, "data"), options.minutes, started)
        elif options.experiment == "frozen":
            frozen(streams, Path(folder, "data"), mediamtx)
        elif options.experiment == "describing":
            describing(streams, Path(folder, "data"), options.backlog, options.minutes)
        else:
            capacity(streams, Path(folder, "data"), options.cameras)
