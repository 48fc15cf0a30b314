"""Recorders' folders and the way back to their video.

segments: FOLDER has CAMERA.mp4 and CAMERA.txt. It is run whole, and cut into 10 s segments in five layouts.
    SCORER takes DATA --footage FOLDER --start SECONDS, and prints JSON.
clips: FOLDER is as above. Every cluster's clip is fetched over HTTP, and compared with its crops.
follow: FOLDER is as above. Its first camera's segments arrive under a running `run`, in a folder of --files files.
large: FOLDER is a clip with video.*. Clips of it are fetched as H.264 and as H.265.
"""

import argparse
import io
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import av
import httpx
import numpy as np
from passerby.core.images import cut_out, decode_image, encode_jpeg, resize
from passerby.core.log import Topic, open_log
from passerby.core.records import Cluster, encode
from passerby.core.settings import Settings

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

START, SECONDS = 1_780_311_570, 10  # the footage crosses an hour
LAYOUTS = {
    "Frigate": "%Y-%m-%d/%H/{camera}/%M.%S",
    "Dahua": "NVR_{camera}_main_%Y%m%d%H%M%S_{end:%Y%m%d%H%M%S}",
    "MediaMTX": "{camera}/%Y-%m-%d_%H-%M-%S-%f",
    "Brickcom": "%Y%m%d-%H%M%S-{end:%H%M%S}_192.168.1.11-{camera}",
    "Wyze Bridge": "{camera}/{camera}_%Y-%m-%d_%H-%M-%S_UTC",
}


def cut(video: Path, scratch: Path, codec: str = "copy") -> list[Path]:
    """Copying needs a key frame every 10 s."""
    (folder := scratch / f"{video.stem}-{codec}").mkdir()
    coding = ("-c:v", codec, "-preset", "veryfast", "-crf", 18, "-force_key_frames", "expr:gte(t,n_forced*2)")
    coding = ("-c", "copy") if codec == "copy" else (*coding, "-forced-idr", 1)
    cutting = ("-f", "segment", "-segment_time", SECONDS, "-segment_time_delta", 0.02)
    measure("ffmpeg", "-nostdin", "-i", video, *coding, *cutting, "-reset_timestamps", 1, folder / "%03d.mp4")
    return sorted(folder.iterdir())


def path_of(root: Path, layout: str, camera: str, number: int) -> Path:
    start, end = (datetime.fromtimestamp(START + SECONDS * each, UTC) for each in (number, number + 1))
    (path := root / f"{start.strftime(layout.format(camera=camera, end=end))}.mp4").parent.mkdir(
        parents=True, exist_ok=True
    )
    return path


def filed(cameras: dict[str, list[Path]], root: Path, layout: str) -> Path:
    for camera, files in cameras.items():
        for number, file in enumerate(files):
            shutil.copy(file, path_of(root, layout, camera, number))
    return root


def clusters_of(data: Path) -> dict[str, Cluster]:
    with open_log(Settings(data=data)) as log:
        return log.table(Topic.CLUSTERS, Cluster)


def segments(options: argparse.Namespace, scratch: Path) -> None:
    videos = sorted(options.folder.glob("*.mp4"))
    cameras = {each.stem: cut(each, scratch) for each in videos}

    def scored(name: str, data: Path, *sources: object) -> None:
        seconds = passerby("ingest", *sources, "--data", data).seconds
        found = sorted({each.camera for each in clusters_of(data).values()})
        for derived, camera in zip(found, cameras, strict=True):  # the scorer knows them by their labels' names
            if derived != camera:
                passerby("cameras", "rename", derived, camera, "--data", data)
        passerby("run", "--once", *sources, "--data", data)
        scores = measure(*options.scorer, data, "--footage", options.folder, "--start", START).json
        clusters = clusters_of(data).values()
        report(
            layout=name,
            cameras=found,
            ingest_seconds=seconds,
            tracks=len({each.track for each in clusters}),
            first=min(each.start for each in clusters) - START,
            last=max(each.end for each in clusters) - START,
            kilobytes=np.mean([len(encode(each)) for each in clusters]) / 1000,
            scene_kilobytes=np.mean([len(each.scene.jpeg) for each in clusters if each.scene]) / 1000,
            **{name: scores[name] for name in ("identity_f1", "found", "likely_precision", "identities")},
        )

    scored("whole", scratch / "whole", *videos, "--start", START)
    again = {each.stem: cut(each, scratch, "libx264") for each in videos}
    scored("encoded again", scratch / "again-data", filed(again, scratch / "again", LAYOUTS["Frigate"]))
    for name, layout in LAYOUTS.items():
        scored(name, scratch / f"{name}-data", filed(cameras, scratch / name, layout))
    for seconds in (2.5, 4, 6):
        site = ("ingest", scratch / "Frigate", "--data", data := scratch / f"killed-{seconds}")
        with running(*PASSERBY, *site) as process:
            time.sleep(seconds)
            process.send_signal(signal.SIGKILL)
        before = len(clusters_of(data))
        passerby(*site)
        report(
            killed_after=seconds, clusters_then=before, same=clusters_of(data) == clusters_of(scratch / "Frigate-data")
        )


@contextmanager
def serving(data: Path, *command: object) -> Iterator[tuple[httpx.Client, subprocess.Popen]]:
    token, port = passerby("tokens", "create", "benchmark", "--data", data).output.strip(), free_port()
    headers = {"Authorization": f"Bearer {token}"}
    with (
        running(*PASSERBY, *command, "--data", data, "--port", port) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}/v1", headers=headers, timeout=120) as client,
    ):
        wait_until_ready(port)
        yield client, process


def check_clips(name: str, data: Path) -> None:
    """For each crop, how far from its time the clip's most similar frame is."""
    errors, first_bytes, whole, clusters = [], [], [], clusters_of(data)
    with serving(data, "serve") as (client, _):
        for cluster in clusters.values():
            began = time.perf_counter()
            with client.stream("GET", f"/clusters/{cluster.id}/clip") as response:
                chunks = [(chunk, time.perf_counter() - began) for chunk in response.raise_for_status().iter_bytes()]
            first_bytes.append(chunks[min(1, len(chunks) - 1)][1])  # the first may be the header alone
            whole.append(chunks[-1][1])
            start = datetime.fromisoformat(response.headers["Clip-Start"]).timestamp()
            errors += frame_errors(b"".join(chunk for chunk, _ in chunks), start, cluster)
        began = time.perf_counter()
        package = client.post("/exports", json={"clusters": list(clusters)[:10], "format": "evidence"}).content
        export_seconds = time.perf_counter() - began
    longest = max(clusters.values(), key=lambda each: each.end - each.start)
    report(
        clips=name,
        clusters=len(clusters),
        crops=len(errors),
        worst_frames=max(errors),
        worst_first_seconds=max(first_bytes),
        median_first_seconds=float(np.median(first_bytes)),
        worst_whole_seconds=max(whole),
        command_seconds=passerby("clip", longest.id, "--out", data / "clip.mp4", "--data", data).seconds,
        export_of_ten_seconds=export_seconds,
        export_megabytes=len(package) / 1e6,
    )


def frame_errors(clip: bytes, start: float, cluster: Cluster) -> list[int]:
    assert cluster.frame_size
    near: list[list[tuple[float, float]]] = [[] for _ in cluster.crops]
    with av.open(io.BytesIO(clip)) as video:
        for frame in video.decode(video=0):
            for crop, found in zip(cluster.crops, near):
                if abs(offset := start + frame.time - crop.time) < 0.3:
                    pixels = frame.to_ndarray(width=cluster.frame_size[0], height=cluster.frame_size[1], format="bgr24")
                    shown, stored = cut_out(pixels, np.array(crop.box)), decode_image(crop.jpeg, "")
                    found.append((np.abs(resize(shown, *stored.shape[1::-1]) - stored.astype(int)).mean(), offset))
    return [round(abs(min(each)[1]) / np.median(np.diff([offset for _, offset in each]))) for each in near]


def clips(options: argparse.Namespace, scratch: Path) -> None:
    videos = sorted(options.folder.glob("*.mp4"))
    root = filed({each.stem: cut(each, scratch) for each in videos}, scratch / "recorder", LAYOUTS["Frigate"])
    for name, sources in (("whole", videos), ("segments", [root])):
        passerby("ingest", *sources, "--data", scratch / name)
        check_clips(name, scratch / name)


def large(options: argparse.Namespace, scratch: Path) -> None:
    for codec in ("libx264", "libx265"):
        root = filed({"door": cut(video_in(options.folder), scratch, codec)}, scratch / codec, LAYOUTS["Frigate"])
        passerby("ingest", root, "--data", data := scratch / f"{codec}-data")
        check_clips(codec, data)


def is_searchable(client: httpx.Client, since: float) -> bool:
    form = {"box": "whole", "since": datetime.fromtimestamp(since, UTC).isoformat()}
    picture = encode_jpeg(np.random.default_rng(0).integers(0, 255, (128, 64, 3), np.uint8))
    return bool(client.post("/search", data=form, files={"image": picture}).raise_for_status().json()["matches"])


def follow(options: argparse.Namespace, scratch: Path) -> None:
    """The earlier files are links to one empty scene, and are still being read as the new ones come."""
    files, layout = cut(min(options.folder.glob("*.mp4")), scratch), LAYOUTS[options.layout]
    root, data = scratch / "recorder", scratch / "data"
    root.mkdir()
    for number in range(options.files):
        if number % 50_000 == 0:  # a file can have only so many links
            empty = scratch / f"empty-{number}.mp4"
            measure("ffmpeg", "-nostdin", "-f", "lavfi", "-i", f"color=gray:s=360x288:r=25:d={SECONDS}", empty)
        os.link(empty, path_of(root, layout, "door", -1 - number))
    if options.files:
        planned = passerby("ingest", root, "--dry-run", "--data", data)
        report(files=options.files, dry_run_seconds=planned.seconds, megabytes=planned.peak_megabytes)
    with serving(data, "run", root) as (client, process):
        while options.files and not client.get("/site").json()["cameras"]:
            time.sleep(0.2)
        delays = []
        for number, file in enumerate(files[: options.arrivals]):
            shutil.copy(file, path_of(root, layout, "door", number))
            began, wanted = time.perf_counter(), START + SECONDS * (number + 1) - 1
            while not is_searchable(client, since=wanted):
                time.sleep(0.1)
            delays.append(round(time.perf_counter() - began, 1))
            time.sleep(max(0, SECONDS - delays[-1]))
        report(earlier_files=options.files, layout=options.layout, seconds_until_searchable=delays, **usage(process))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiment", choices=["segments", "clips", "follow", "large"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scorer", type=shlex.split)
    parser.add_argument("--files", type=int, default=0)
    parser.add_argument("--arrivals", type=int, default=6)
    parser.add_argument("--layout", choices=LAYOUTS, default="Frigate")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        globals()[given.experiment](given, Path(folder))
