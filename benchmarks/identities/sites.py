"""Right answers on sites of several kinds, as an operator meets them.

SITE is a folder with stream.csv (path,camera,time,track), truth.csv (track,person) and query.csv (path,camera,person),
in which some queries are of people who are not in the stream. `train` leaves a finished site in DATA, and the other
experiments read that. They change a copy.
"""

import argparse
import csv
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from passerby.core.gallery.clusters import Gallery
from passerby.core.log import open_log
from passerby.core.privacy.audit import Requester
from passerby.core.settings import Settings
from passerby.serving.search.node import Node
from passerby.serving.search.queries import PictureQuery

from benchmarks.learning.market import Rows, read, write
from benchmarks.measuring import passerby, report

REQUESTER = Requester("benchmark")
ANSWERS_IN_A_SEARCH = 10
STORED_ANSWERS = 200
QUERIES = 60


def truth_of(site: Path, data: Path) -> dict[str, str]:
    """Each cluster's person."""
    people = dict(csv.reader((site / "truth.csv").read_text().splitlines()))
    with Gallery(data) as gallery:
        return {each.id: people[each.imported_as] for each in gallery.newest()}


def queries_of(site: Path, truth: dict[str, str]) -> Rows:
    present = [row for row in read(site / "query.csv") if row["person"] in truth.values()]
    return present[:: 1 + len(present) // QUERIES]


def refined(data: Path, truth: dict[str, str], *options: object) -> dict[str, object]:
    """Pairwise scores of one `refine`."""
    done = passerby("refine", "--data", data, "--out", data / "identities.csv", "--json", *options)
    rows = list(csv.DictReader((data / "identities.csv").read_text().splitlines()))
    found, real = [row["identity"] for row in rows], [truth[row["cluster"]] for row in rows]

    def pairs(groups: Iterable[object]) -> int:
        return sum(count * (count - 1) for count in Counter(groups).values())

    both, guessed = pairs(zip(found, real)), pairs(found)
    scores = {"F1": 2 * both / max(guessed + pairs(real), 1), "precision": both / guessed if guessed else 1.0}
    return scores | {name: done.json[name] for name in ("features", "identities")} | {"seconds": done.seconds}


def train(site: Path, data: Path) -> None:
    passerby("import", site / "stream.csv", "--data", data)
    done = passerby("train", "--once", "--minutes", 4, "--data", data, "--json")
    report(seconds=done.seconds, steps=done.json["backbone_steps"], model=done.json["model"])
    done = passerby("refine", "--data", data)
    report(refine_seconds=done.seconds, refine_megabytes=done.peak_megabytes)


def feedback(site: Path, data: Path) -> None:
    """R-precision, before and after the operator says yes or no to the best match that has no answer, ten times."""
    truth, before, after = truth_of(site, data), [], []
    with open_log(settings := Settings(data=data)) as log, Node(log, settings) as node:
        node.catch_up()
        for row in queries_of(site, truth):
            wanted, scores = Counter(truth.values())[row["person"]], []
            answers: dict[str, list[str]] = {"confirmed": [], "rejected": []}
            for _ in range(ANSWERS_IN_A_SEARCH + 1):
                matches = node.search(
                    PictureQuery([Path(row["path"])]), REQUESTER, limit=wanted + ANSWERS_IN_A_SEARCH, **answers
                ).matches
                scores.append(np.mean([truth[each.cluster] == row["person"] for each in matches[:wanted]]))
                asked = next(each.cluster for each in matches if each.confirmed is None)
                answers["confirmed" if truth[asked] == row["person"] else "rejected"].append(asked)
            before.append(scores[0])
            after.append(scores[-1])
    report(queries=len(before), before=float(np.mean(before)), after=float(np.mean(after)))


def features(site: Path, data: Path) -> None:
    """Identities with and without pcGRBM; then again with answers, each on one of a cluster's ten best matches."""
    truth = truth_of(site, data)
    rng, answers = np.random.default_rng(0), []
    with open_log(settings := Settings(data=data)) as log, Node(log, settings) as node:
        node.catch_up()
        for first in rng.choice(sorted(truth), STORED_ANSWERS):
            matches = node.search(node.query_of(first, None), REQUESTER, limit=11).matches
            second = rng.choice([each.cluster for each in matches if each.cluster != first])
            answers.append({"first": first, "second": second, "answer": str(truth[first] == truth[second])})
    for options in ((), ("--answers", write(data / "answers.csv", answers))):
        for choice in ("plain", "pcgrbm", "auto"):
            scores = refined(data, truth, "--set", f"refine_features={choice}", *options)
            report(choice=choice, answers=bool(options), **scores)


def speed(site: Path, data: Path) -> None:
    """The median search in Python."""
    with open_log(settings := Settings(data=data)) as log, Node(log, settings) as node:
        node.catch_up()
        seconds = []
        for row in read(site / "query.csv")[:QUERIES]:
            began = time.perf_counter()
            node.search(PictureQuery([Path(row["path"])]), REQUESTER)
            seconds.append(time.perf_counter() - began)
    report(milliseconds=1000 * float(np.median(seconds)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=["train", "feedback", "features", "speed"])
    parser.add_argument("site", type=Path)
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data = options.data if options.experiment == "train" else shutil.copytree(options.data, Path(folder, "site"))
        globals()[options.experiment](options.site, data)
