"""Every feature through each of its interfaces, at a usual size and at ten times it.

CLIP is a folder with video.*, and MANIFEST a CSV for `import`: the small site has the first tenth of it.
Commands are timed whole, start-up included. Training is one pass over the crops.
"""

import argparse
import tempfile
from pathlib import Path

from passerby.core.log import open_log
from passerby.core.privacy.audit import Requester
from passerby.core.settings import Settings
from passerby.serving.client import Client
from passerby.serving.http.tokens import Tokens
from passerby.serving.search.node import Node
from passerby.serving.search.queries import PictureQuery

from benchmarks.learning.market import read, write
from benchmarks.measuring import (
    PASSERBY,
    free_port,
    measure,
    median_seconds,
    passerby,
    report,
    running,
    video_in,
    wait_until_ready,
)


def time_all(clip: Path, rows: list[dict[str, str]], size: int, scratch: Path) -> None:
    manifest, query = write(scratch / "rows.csv", rows[: size * len(rows) // 10]), Path(rows[0]["path"])
    measure("ffmpeg", "-nostdin", "-stream_loop", size - 1, "-i", clip, "-c", "copy", video := scratch / clip.name)
    settings, port = Settings(data=scratch / "site"), free_port()

    def command(name: str, *arguments: object, data: Path = settings.data) -> None:
        done = passerby(*arguments, "--data", data)
        report(size=size, command=name, seconds=done.seconds, megabytes=done.peak_megabytes)

    command("ingest", "ingest", video, data=scratch / "video")
    command("import", "import", manifest)
    command("train", "train", "--once", "--set", "passes=1")
    command("embed", "embed", manifest, "--out", scratch / "vectors.npy")
    command("search, embedding all first", "search", query)
    command("search", "search", query)
    command("refine", "refine")
    command("status", "status")
    with open_log(settings) as log, Node(log, settings) as node:
        node.catch_up()
        token, names = Tokens(log).create("benchmark", "admin"), [each.id for each in node.gallery.newest(limit=6)]
        report(
            size=size,
            clusters=node.indexed,
            python="search",
            seconds=median_seconds(lambda: node.search(PictureQuery([query]), Requester("benchmark"))),
        )
    with (
        running(*PASSERBY, "serve", "--port", port, "--data", settings.data),
        Client(f"http://127.0.0.1:{port}", token) as client,
    ):
        report(size=size, command="restart", seconds=wait_until_ready(port))
        report(size=size, http="search", seconds=median_seconds(lambda: client.search(query)))
        report(size=size, http="erase", seconds=median_seconds(lambda: client.erase(clusters=[names.pop()]), 5))
    command("erase", "erase", "--cluster", names.pop())
    command("backup", "backup", scratch / "backup")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("manifest", type=Path)
    options = parser.parse_args()
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            time_all(video_in(options.clip), read(options.manifest), times, Path(folder))
