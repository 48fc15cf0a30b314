"""False matches against their stated rate, in a gallery of people whom the model has never seen.

STREAM is as for market.py, and DATA is the site that `market.py budget --data DATA` left.
"""

import argparse
import re
import tempfile
from pathlib import Path

import numpy as np
from passerby.core.log import open_log
from passerby.core.models.registry import ModelRegistry
from passerby.core.privacy.audit import Requester
from passerby.core.settings import Settings
from passerby.serving.search.node import Node
from passerby.serving.search.queries import PictureQuery

from benchmarks.learning.market import read, write
from benchmarks.measuring import passerby, report


def false_matches(stream: Path, data: Path, scratch: Path) -> None:
    """The test gallery as tracks, by its file names' frame numbers, without half of the query people."""
    queries, gallery = read(stream / "query.csv"), read(stream / "gallery.csv")
    people = sorted({row["person"] for row in queries})
    absent, tracks, last = set(np.random.default_rng(0).permutation(people)[: len(people) // 2]), [], None
    for row in sorted((row for row in gallery if row["person"] not in absent), key=lambda row: Path(row["path"]).name):
        sequence, frame = map(int, re.findall(r"s(\d)_(\d+)", Path(row["path"]).name)[0])
        time = 1_780_000_000 + (sequence - 1) * (5700 if row["camera"] in ("c2", "c3", "c5") else 2850) + frame / 25
        goes_on = (
            last and last[:2] == (row["person"], row["camera"]) and 0 <= time - last[2] <= 10 and row["person"] != "0"
        )
        last = row["person"], row["camera"], time, last[3] if goes_on else f"{row['person']}-{len(tracks)}"
        tracks.append({"path": row["path"], "camera": row["camera"], "time": f"{time:.2f}", "track": last[3]})
    trained, settings = Settings(data=data), Settings(data=scratch / "site")
    with open_log(trained) as source, open_log(settings) as log:
        ModelRegistry(log, settings).publish(ModelRegistry(source, trained).load(), 0, 0, {})
        passerby("import", write(scratch / "gallery.csv", tracks), "--data", settings.data)
        passerby("refine", "--data", settings.data)
        with Node(log, settings) as node:
            node.catch_up()
            person, outcomes = {each.id: each.imported_as.split("-")[0] for each in node.gallery.newest()}, []
            for row in queries:
                matches = node.search(
                    PictureQuery([Path(row["path"])], [row["camera"]]), Requester("benchmark"), limit=20
                )[1]
                right = [each for each in matches if person[each.cluster] == row["person"]]
                elsewhere = [each for each in right if each.camera != row["camera"]]
                outcomes.append(
                    [min((each.false_match_rate for each in some), default=1) for some in (matches, right, elsewhere)]
                )
    rates, gone = np.array(outcomes), np.array([row["person"] in absent for row in queries])
    for stated in (0.02, settings.false_match_rate, 0.3):
        found, elsewhere = (rates[~gone, 1:] <= stated).mean(0)
        report(
            clusters=len(person),
            stated=stated,
            absent_matched=(rates[gone, 0] <= stated).mean(),
            found=found,
            on_another_camera=elsewhere,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stream", type=Path)
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        false_matches(options.stream, options.data, Path(folder))
