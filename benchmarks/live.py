"""Live cameras from mediamtx, which must be on PATH with ffmpeg. Each CLIP is looped as one stream."""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
from measuring import PASSERBY, free_port, measure, report, running, usage, video_in, wait_until_ready
from passerby.core.log import open_log
from passerby.core.settings import Settings
from passerby.serving.access import Tokens
from passerby.serving.client import Client
from prometheus_client.parser import text_string_to_metric_families


def cameras(clips: list[Path], scratch: Path, stack: ExitStack) -> list[str]:
    config, port = scratch / "mediamtx.yml", free_port()
    others = "".join(f"{name}: no\n" for name in ("rtmp", "hls", "webrtc", "srt"))
    config.write_text(f"rtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\n{others}paths: {{all_others: }}")
    stack.enter_context(running("mediamtx", config))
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
    return urls


def samples(port: int, name: str) -> list:
    families = text_string_to_metric_families(httpx.get(f"http://127.0.0.1:{port}/metrics", timeout=60).text)
    return [each for family in families for each in family.samples if each.name == f"passerby_{name}"]


def total(port: int, name: str) -> float:
    return sum(each.value for each in samples(port, name))


def soak(urls: list[str], data: Path, minutes: float, stack: ExitStack) -> None:
    """`run`, with a search every two seconds."""
    with open_log(Settings(data=data)) as log:
        client = Client(f"http://127.0.0.1:{(port := free_port())}", Tokens(log).create("benchmark"))
    site = stack.enter_context(running(*PASSERBY, "run", *urls, "--data", data, "--port", port))
    wait_until_ready(port)
    began = time.monotonic()
    for part in range(1, 11):
        while time.monotonic() - began < part * minutes * 6:
            for each in client.recent(limit=1):
                client.search(client.crop(each["cluster"]), box="whole")
            time.sleep(2)
        delays = {each.labels["le"]: each.value for each in samples(port, "searchable_delay_seconds_bucket")}
        counts = {name: total(port, name) for name in ("gallery_clusters", "model_swaps_total", "frames_dropped_total")}
        within = {f"within_{bound}": delays[f"{bound}.0"] / max(delays["+Inf"], 1) for bound in (3, 5)}
        report(minutes=part * minutes / 10, **usage(site), **counts, **within)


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=["soak", "capacity"])
    parser.add_argument("clips", type=Path, nargs="+", help="folders with video.*")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--cameras", type=int, nargs="+", default=[4, 6, 8])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as started:
        streams = cameras(options.clips, Path(folder), started)
        if options.experiment == "soak":
            soak(streams, Path(folder, "data"), options.minutes, started)
        else:
            capacity(streams, Path(folder, "data"), options.cameras)
