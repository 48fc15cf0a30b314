"""The index, a node and refinement at sizes that no data set has.

STREAM and DATA are as for gate.py, with truth.csv (track,person) in STREAM.
 Made-up people are drawn from a Gaussian with the covariance of the
stream's people under DATA's model, and seven tracks of each, on average, from one with the covariance within a
person. They are written straight into a gallery, as embedded clusters on 100 cameras, with one small picture each.
"""

import argparse
import csv
import http.client
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import faiss
import httpx
import numpy as np
from passerby.core.gallery.cluster_info import EVERYTHING, Filter
from passerby.core.gallery.clusters import Gallery
from passerby.core.gallery.feature_table import FeatureRow
from passerby.core.gallery.index import VectorIndex
from passerby.core.groups import numbered, sum_by
from passerby.core.images import encode_jpeg
from passerby.core.log import open_log
from passerby.core.log.cluster_topic import ClusterUpdate
from passerby.core.models.embedder import Embedder, l2_normalise
from passerby.core.models.registry import ModelRegistry
from passerby.core.records import Cluster, Crop
from passerby.core.settings import Settings
from passerby.serving.http.tokens import Tokens

from benchmarks.learning.market import read
from benchmarks.measuring import PASSERBY, free_port, passerby, report, running, usage, wait_until_ready

PART = 10_000
QUERIES = 200


class Crowd:
    def __init__(self, stream: Path, data: Path, count: int) -> None:
        with open_log(settings := Settings(data=data)) as log:
            self.model: Embedder = ModelRegistry(log, settings).load()
        self.rows, self.count, self._rng = read(stream / "stream.csv"), count, np.random.default_rng(0)
        if not (cache := data / f"stream-{self.model.name}.npy").exists():
            np.save(cache, self.model([Path(row["path"]) for row in self.rows], [row["camera"] for row in self.rows]))
        truth, names = (
            dict(csv.reader((stream / "truth.csv").read_text().splitlines())),
            [row["track"] for row in self.rows],
        )
        tracks, people = (
            l2_normalise(sum_by(numbered(names), np.load(cache))),
            numbered([truth[each] for each in dict.fromkeys(names)]),
        )
        centres = sum_by(people, tracks) / np.bincount(people)[:, None]
        between, self._within = (
            np.linalg.cholesky(np.cov(each.T) + 1e-9 * np.eye(each.shape[1])).T.astype("f4")
            for each in (centres, tracks - centres[people])
        )
        self._people = self._rng.standard_normal((count // 7, len(between)), np.float32) @ between

    def noise(self, count: int) -> np.ndarray:
        return self._rng.standard_normal((count, len(self._within)), np.float32) @ self._within

    def draw(self, count: int) -> np.ndarray:
        return l2_normalise(self._people[self._rng.integers(len(self._people), size=count)] + self.noise(count))

    def build(self, site: Path) -> None:
        head, jpeg = self.model.head, encode_jpeg(np.zeros((16, 8, 3), np.uint8))
        to_features = np.linalg.pinv(head.projection) * head.spreads[-1]
        with open_log(settings := Settings(data=site)) as log, Gallery(site) as gallery:
            ModelRegistry(log, settings).publish(self.model, 0, 0, {})
            for first in range(gallery.count(), self.count, PART):
                numbers = range(first + 1, first + PART + 1)
                clusters = [
                    Cluster(f"c{n}", f"cam{n // 2 % 100}", f"t{n}", n, n + 5, (Crop(n, jpeg),)) for n in numbers
                ]
                gallery.store([ClusterUpdate(each.id, each, time.time()) for each in clusters], {}, {})
                means = (self.draw(PART) @ to_features + head.means[-1]).astype("<f4")
                half_differences = (
                    (0.5 * self.noise(PART) @ to_features).astype("<f2") if self.count <= 200_000 else [None] * PART
                )
                rows = map(FeatureRow, numbers, [each.camera for each in clusters], means, half_differences)
                gallery.features.put(self.model.backbone.sha256, rows)


def index(crowd: Crowd, _: Path) -> None:
    ours, exact = VectorIndex(dimension := crowd.draw(1).shape[1]), faiss.IndexFlatIP(dimension)
    for first in range(0, crowd.count, PART):
        rows, vectors = np.arange(first, first + PART), crowd.draw(PART)
        ours.add(rows, vectors, [f"cam{row % 100}" for row in rows], rows, rows)
        exact.add(vectors)
    began, queries, rows = time.perf_counter(), crowd.draw(QUERIES), np.arange(crowd.count)
    ours.rebuild_if_due()
    report(build_seconds=time.perf_counter() - began)
    for name, cluster_filter, kept in [
        ("none", EVERYTHING, None),
        ("one camera of 100", Filter(("cam7",)), rows % 100 == 7),
        (
            "1% of the time",
            Filter(since=0.5 * crowd.count, until=0.51 * crowd.count - 1),
            rows * 100 // crowd.count == 50,
        ),
        ("ten cameras", Filter(tuple(f"cam{n}" for n in range(10))), rows % 100 < 10),
    ]:
        selector = None if kept is None else faiss.IDSelectorBitmap(np.packbits(kept, bitorder="little"))
        parameters, began = faiss.SearchParameters(sel=selector), time.perf_counter()
        found = [[number for number, _ in ours.search(query, 10, cluster_filter)[0]] for query in queries]
        ours_ms, began = 1000 * (time.perf_counter() - began) / QUERIES, time.perf_counter()
        truth = [exact.search(query[None], 10, params=parameters)[1][0] for query in queries]
        exact_ms = 1000 * (time.perf_counter() - began) / QUERIES
        report(
            filter=name, ms=ours_ms, exact_ms=exact_ms, recall=np.mean([np.isin(*pair) for pair in zip(truth, found)])
        )


def refine(crowd: Crowd, site: Path) -> None:
    crowd.build(site)
    done = passerby("refine", "--data", site, "--json")
    report(**done.json | {"seconds": done.seconds, "megabytes": done.peak_megabytes})


def node(crowd: Crowd, site: Path) -> None:
    crowd.build(site)
    port, settings = free_port(), Settings(data=site)
    with open_log(settings) as log:
        headers = {"Authorization": f"Bearer {Tokens(log).create('benchmark', replace=True)}"}
        uploads = [
            httpx.Request("POST", "http://127.0.0.1", files={"image": Path(row["path"]).read_bytes()})
            for row in crowd.rows[::40]
        ]

        def client(seconds: float) -> list[tuple[int, float]]:
            answers, connection, end = [], http.client.HTTPConnection("127.0.0.1", port), time.perf_counter() + seconds
            while (began := time.perf_counter()) < end:
                upload = uploads[len(answers) % len(uploads)]
                connection.request(
                    "POST", "/v1/search", upload.read(), headers | {"Content-Type": upload.headers["Content-Type"]}
                )
                (response := connection.getresponse()).read()
                answers.append((response.status, 1000 * (time.perf_counter() - began)))
                time.sleep(0.2 * (response.status != 200))
            return answers

        with running(*PASSERBY, "serve", "--data", site, "--port", port) as server:
            report(first_start_seconds=wait_until_ready(port), **usage(server))
        with running(*PASSERBY, "serve", "--data", site, "--port", port) as server:
            report(restart_seconds=wait_until_ready(port), **usage(server))
            for clients in (1, 4, 100):
                with ThreadPoolExecutor(clients) as threads:
                    answers = [each for part in threads.map(client, [10] * clients) for each in part]
                for status, count in Counter(status for status, _ in answers).items():
                    p95 = np.quantile([ms for each, ms in answers if each == status], 0.95)
                    report(clients=clients, status=status, per_second=count / 10, p95_ms=p95, **usage(server))
            head, began = replace(crowd.model.head, projection=-crowd.model.head.projection), time.perf_counter()
            name = ModelRegistry(log, settings).publish(replace(crowd.model, head=head), 0, 0, {}).name
            while httpx.get(f"http://127.0.0.1:{port}/v1/status", headers=headers, timeout=60).json()["model"] != name:
                time.sleep(0.5)
            report(new_head_seconds=time.perf_counter() - began, **usage(server))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=["index", "node", "refine"])
    parser.add_argument("stream", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--clusters", type=int, default=1_000_000, help=f"a multiple of {PART:,}")
    parser.add_argument(
        "--site", type=Path, default=Path("passerby-scale"), help="a scratch folder: 8 GB for a million"
    )
    options = parser.parse_args()
    globals()[options.experiment](Crowd(options.stream, options.data, options.clusters), options.site)
