"""Search by description, on the CUHK-PEDES captions of Market-1501's training people.

MARKET is the data set's folder, and each of CAPTIONS a JSON list of file_path and captions. Each captioned picture is a
cluster, and each caption a query over HTTP. With --crops, a cluster also gets that person's next pictures from the same
camera, and identities come from `refine`, under the model of the site in --learnt.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from passerby.core.gallery.clusters import Gallery
from passerby.core.log import open_log
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.models.registry import ModelRegistry
from passerby.core.records import Cluster, Crop
from passerby.core.settings import Settings
from passerby.serving.client import Client
from passerby.serving.http.tokens import Tokens
from passerby.serving.search.descriptions import SECOND_PASS

from benchmarks.measuring import PASSERBY, free_port, passerby, report, running, wait_until_ready


def clusters_of(names: list[str], pictures: dict[str, Path], crops: int) -> list[Cluster]:
    """A name begins with its person and camera. The times are made up, and say nothing about either."""
    clusters = []
    for number, name in enumerate(np.random.default_rng(0).permutation(names).tolist()):
        own = [name, *(each for each in pictures if each[:7] == name[:7] and each not in names)][:crops]
        start = 1.78e9 + 3600 * number
        held = tuple(Crop(start + place, pictures[each].read_bytes()) for place, each in enumerate(own))
        clusters.append(Cluster(name, name[5:7], name, start, start + crops, held))
    return clusters


def score(client: Client, captions: dict[str, list[tuple[str, str]]], **about: object) -> None:
    for name, rows in captions.items():
        right = np.array(
            [[each["cluster"][:4] == key[:4] for each in client.search(text=text)["matches"]] for key, text in rows]
        )
        report(**about, captions=name, count=len(rows), first=right[:, 0].mean(), first_ten=right.any(1).mean())


def main(options: argparse.Namespace, data: Path) -> None:
    people = {each.name[:4] for each in (options.market / "bounding_box_train").glob("*.jpg")}
    pictures = {each.name.split(".")[0]: each for each in sorted((options.market / "gt_bbox").glob("*.jpg"))}
    captions = {
        path.stem: [
            (key, row["captions"])
            for row in json.loads(path.read_text())
            if row["file_path"].startswith("Market/") and (key := Path(row["file_path"]).stem)[:4] in people
        ]
        for path in options.captions
    }
    clusters = clusters_of(sorted({key for rows in captions.values() for key, _ in rows}), pictures, options.crops)
    with open_log(settings := Settings(data=data)) as log:
        publish_clusters(log, clusters)
        client = Client(f"http://127.0.0.1:{(port := free_port())}", Tokens(log).create("benchmark"))
        if options.learnt:
            with open_log(other := Settings(data=options.learnt)) as other_log:
                ModelRegistry(log, settings).publish(ModelRegistry(other_log, other).load(), 0, 0, {})
            passerby("refine", "--data", data)
    with running(*PASSERBY, "serve", "--data", data, "--port", port, "--set", "describe=true"):
        wait_until_ready(port)
        began = time.perf_counter()
        with Gallery(data) as gallery:
            while gallery.descriptions.count_with(SECOND_PASS) < len(clusters):
                time.sleep(1)
        report(clusters=len(clusters), describing_seconds=time.perf_counter() - began)
        score(client, captions, crops=options.crops, identities=bool(options.learnt))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("market", type=Path)
    parser.add_argument("captions", type=Path, nargs="+")
    parser.add_argument("--crops", type=int, default=1)
    parser.add_argument("--learnt", type=Path)
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
