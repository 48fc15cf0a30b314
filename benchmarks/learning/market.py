"""Learning on a stream of anonymous tracks, scored on a labelled test set.

STREAM is a folder with stream.csv (path,camera,time,track), query.csv and gallery.csv
(path,camera,person). Everything goes through the commands, with default settings unless stated.
"""

import argparse
import csv
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from passerby.core.log import Topic, open_log
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.records import Cluster
from passerby.core.settings import Settings
from passerby.trainer.evaluation.ranking import RetrievalLabels, rank
from prometheus_client import REGISTRY
from sklearn.metrics import average_precision_score

from benchmarks.measuring import PASSERBY, passerby, report

Rows = list[dict[str, str]]
KEEP_EVERY_VERSION = ("--set", "kept_versions=1000")


def read(path: Path) -> Rows:
    with path.open() as file:
        return [row | {"path": str((path.parent / row["path"]).resolve())} for row in csv.DictReader(file)]


def write(path: Path, rows: Iterable[dict[str, str]]) -> Path:
    rows = list(rows)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def identified(rows: Rows) -> RetrievalLabels:
    return RetrievalLabels.of((row["person"] for row in rows), (row["camera"] for row in rows), range(len(rows)))


class Experiment:
    def __init__(self, stream: Path, data: Path, minutes: float) -> None:
        self.stream, self.queries, self.gallery = (
            read(stream / f"{name}.csv") for name in ("stream", "query", "gallery")
        )
        self.data, self.minutes = data, minutes
        self.tracks = list(dict.fromkeys(row["track"] for row in self.stream))
        self.third = ("--set", f"pool_clusters={len(self.tracks) // 3}")

    def budget(self) -> None:
        """One `train --once --minutes N`; also with the query's camera withheld, and scored by scikit-learn."""
        self._import(self.stream)
        self._train(*KEEP_EVERY_VERSION)
        queries, gallery = self._embed(self.queries), self._embed(self.gallery)
        report(scored_by="passerby", **self._scores(queries @ gallery.T))
        report(scored_by="scikit-learn", **self._independent_scores(queries @ gallery.T))
        report(
            camera="withheld", **self._scores(self._embed([{"path": row["path"]} for row in self.queries]) @ gallery.T)
        )

    def curve(self) -> None:
        """mAP along a run of a trainer that follows the log for --minutes, drawn as curve.svg in --data."""
        from benchmarks.learning.curve import draw

        self._import(self.stream)
        began, points = time.time(), []
        passerby("train", "--minutes", self.minutes, "--data", self.data, *KEEP_EVERY_VERSION)
        versions = passerby("models", "--json", "--data", self.data).json["versions"]
        for index in np.unique(np.geomspace(1, len(versions), 5).round().astype(int) - 1):
            minutes, scores = (versions[index]["created"] - began) / 60, self._test("--model", versions[index]["name"])
            report(minutes=minutes, **scores)
            points.append((minutes, scores["mAP"]))
        report(minutes=0, **(base := self._test("--base")))
        draw([(0, base["mAP"]), *points], self.data / "curve.svg")

    def instalments(self) -> None:
        """Ten instalments to a running trainer, whose pool holds a third of the stream."""
        self.data.mkdir(parents=True, exist_ok=True)
        train = [
            *PASSERBY,
            "train",
            "--minutes",
            str(self.minutes),
            "--data",
            self.data,
            *self.third,
            *KEEP_EVERY_VERSION,
        ]
        began, served = time.monotonic(), {}
        with subprocess.Popen(train, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            for number, tracks in enumerate(map(set, np.array_split(self.tracks, 10)), 1):
                self._import(row for row in self.stream if row["track"] in tracks)
                time.sleep(max(0, began + number * self.minutes * 6 - time.monotonic()))
                served[number] = passerby("status", "--json", "--data", self.data).json["model"]
        for number in (1, 4, 10):
            report(instalments=number, **self._test("--model", served[number]))

    def forgetting(self) -> None:
        """Half of the cameras, then only the others; scored on the first half. The pool holds a third of the stream."""
        cameras = sorted({row["camera"] for row in self.stream})
        first = cameras[: len(cameras) // 2]
        self.queries, self.gallery = (
            [row for row in rows if row["camera"] in first] for rows in (self.queries, self.gallery)
        )
        for early in (True, False):
            self._import(row for row in self.stream if (row["camera"] in first) == early)
            self._train(*self.third)
            report(after="the first cameras" if early else "the others", **self._test())

    def replay(self) -> None:
        """The stream ten times under new ids, through one trainer in this process, whose pool holds a third of it."""
        from passerby.trainer.online.loop import train

        self._import(self.stream)
        settings, stop = (
            Settings(data=self.data, pool_clusters=len(self.tracks) // 3, kept_versions=2),
            threading.Event(),
        )
        with open_log(settings) as log:
            clusters = list(log.table(Topic.CLUSTERS, Cluster).values())
            (trainer := threading.Thread(target=train, args=(log, settings), kwargs={"stop": stop})).start()
            for number in range(1, 11):
                steps, seconds = _backbone_steps()
                while _backbone_steps()[0] == steps or REGISTRY.get_sample_value(
                    "passerby_log_lag_messages", {"stage": "trainer"}
                ):
                    time.sleep(0.2)
                now_steps, now_seconds = _backbone_steps()
                report(
                    replay=number,
                    resident_megabytes=int(REGISTRY.get_sample_value("process_resident_memory_bytes") or 0) >> 20,
                    model_megabytes=sum(path.stat().st_size for path in (self.data / "models").iterdir()) >> 20,
                    checkpoint_megabytes=(self.data / "trainer.sqlite").stat().st_size >> 20,
                    seconds_per_step=(now_seconds - seconds) / (now_steps - steps),
                )
                publish_clusters(log, (_replayed(cluster, number) for cluster in clusters))
                time.sleep(self.minutes * 6)
            stop.set()
            trainer.join()

    def _import(self, rows: Iterable[dict[str, str]]) -> None:
        self.data.mkdir(parents=True, exist_ok=True)
        passerby("import", write(self.data / "rows.csv", rows), "--data", self.data)

    def _train(self, *options: str) -> None:
        done = passerby("train", "--once", "--minutes", self.minutes, "--data", self.data, "--json", *options)
        report(
            seconds=done.seconds,
            megabytes=done.peak_megabytes,
            **done.json | {"published": len(done.json["published"])},
        )

    def _embed(self, rows: Rows, *options: str) -> np.ndarray:
        unlabelled = ({name: row[name] for name in row if name != "person"} for row in rows)
        out = self.data / "vectors.npy"
        passerby("embed", write(self.data / "rows.csv", unlabelled), "--out", out, "--data", self.data, *options)
        return np.load(out)

    def _test(self, *options: str) -> dict[str, float]:
        return self._scores(self._embed(self.queries, *options) @ self._embed(self.gallery, *options).T)

    def _scores(self, similarities: np.ndarray) -> dict[str, float]:
        ranking = rank(similarities, identified(self.queries), identified(self.gallery))
        return {"mAP": 100 * float(ranking.average_precisions.mean())} | {
            f"rank{k}": 100 * ranking.cmc(k) for k in (1, 5, 10)
        }

    def _independent_scores(self, similarities: np.ndarray) -> dict[str, float]:
        people, cameras = (np.array([row[name] for row in self.gallery]) for name in ("person", "camera"))
        precisions, firsts = [], []
        for query, scores in zip(self.queries, similarities):
            counted = (people != query["person"]) | (cameras != query["camera"])
            if (truth := people[counted] == query["person"]).any():
                precisions.append(average_precision_score(truth, scores[counted]))
                firsts.append(truth[np.argsort(-scores[counted])].argmax())
        return {"mAP": 100 * float(np.mean(precisions))} | {
            f"rank{k}": 100 * float(np.mean(np.array(firsts) < k)) for k in (1, 5, 10)
        }


def _backbone_steps() -> tuple[float, float]:
    count, total = (
        REGISTRY.get_sample_value(f"passerby_training_step_seconds_{part}", {"part": "backbone"})
        for part in ("count", "sum")
    )
    return count or 0, total or 0


def _replayed(cluster: Cluster, days: int) -> Cluster:
    later, name = days * 86400, f"{cluster.id}-{days}"
    crops = tuple(replace(crop, time=crop.time + later) for crop in cluster.crops)
    return replace(cluster, id=name, track=name, start=cluster.start + later, end=cluster.end + later, crops=crops)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=["budget", "curve", "instalments", "forgetting", "replay"])
    parser.add_argument("stream", type=Path)
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--data", type=Path, help="keep the site here, not in a temporary folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        getattr(Experiment(options.stream, options.data or Path(scratch), options.minutes), options.experiment)()
