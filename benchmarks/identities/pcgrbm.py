"""The pcGRBM paper's experiment, on sets that can be had. Needs the `benchmarks` extra.

FACES is ORL's folder of people. STREAM is as for market.py, with truth.csv (track,person).
Features are learnt on nine folds, with all pairs among a labelled share of them as constraints. Every point is
then clustered, and only the tenth fold is scored: alone, it holds too few points of each person to cluster.
"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from active_semi_clustering.exceptions import EmptyClustersException
from active_semi_clustering.semi_supervised.pairwise_constraints import PCKMeans
from matplotlib.figure import Figure
from passerby.core.groups import numbered, sum_by
from passerby.core.models.embedder import l2_normalise
from passerby.core.models.registry import base_model
from passerby.core.settings import Settings
from passerby.trainer import PCGRBM
from scipy.optimize import linear_sum_assignment
from sklearn import datasets
from sklearn.cluster import AffinityPropagation, KMeans, SpectralClustering
from sklearn.metrics import euclidean_distances
from sklearn.metrics.cluster import contingency_matrix
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale

from benchmarks.identities.aligned_ranks import aligned_ranks, p_value, statistic
from benchmarks.learning.market import read
from benchmarks.measuring import report

Labelled = tuple[np.ndarray, np.ndarray]
MARKET_PEOPLE = 80
MOST = 0.08


def paper_sets(faces: Path, stream: Path) -> dict[str, Labelled]:
    files = sorted(faces.glob("*/*.pgm"))
    pixels = [cv2.resize(cv2.imread(path, 0), (23, 28), interpolation=cv2.INTER_AREA).ravel() for path in files]
    with (stream / "truth.csv").open() as file:
        truth = dict(line.strip().split(",") for line in list(file)[1:])
    people = set(sorted(set(truth.values()), key=int)[-MARKET_PEOPLE:])
    rows = [row for row in read(stream / "stream.csv") if truth[row["track"]] in people]
    tracks = [row["track"] for row in rows]
    vectors = l2_normalise(sum_by(numbered(tracks), base_model(Settings())([Path(row["path"]) for row in rows])))
    return {
        "digits": datasets.load_digits(return_X_y=True),
        "faces": (np.array(pixels, float), numbered([path.parent for path in files])),
        "market": (vectors, numbered([truth[track] for track in dict.fromkeys(tracks)])),
    }


def other_sets() -> dict[str, Labelled]:
    rng = np.random.default_rng(1)
    people, cameras = rng.integers(5, size=(2, 800))
    points = rng.normal(size=(5, 48))[people] + 3 * rng.normal(size=(5, 48))[cameras] + rng.normal(size=(800, 48))
    small = {name: getattr(datasets, f"load_{name}")(return_X_y=True) for name in ("iris", "wine", "breast_cancer")}
    return small | {"nuisance": (points, people)}


def cluster(method: str, points: np.ndarray, known: np.ndarray, classes: int, seed: int) -> np.ndarray:
    """A method that starts with "constrained" is given the pairs too: spectral clustering as by Kamvar et al."""
    rows = np.flatnonzero(known >= 0) if method.startswith("constrained") else np.zeros(0, int)
    same, block = known[rows, None] == known[rows], np.ix_(rows, rows)
    if method == "k-means":
        return KMeans(classes, n_init=5, random_state=seed).fit_predict(points)
    if method == "constrained k-means":
        np.random.seed(seed)
        must, cannot = (rows[np.argwhere(np.triu(each, 1))].tolist() for each in (same, ~same))
        return PCKMeans(classes, max_iter=5).fit(points, ml=must, cl=cannot).labels_
    distances = euclidean_distances(points, squared=True)
    if method.endswith("spectral"):
        reach = np.sqrt(np.partition(distances, 7)[:, 7]) + 1e-9
        affinity = np.exp(-distances / reach / reach[:, None])
        affinity[block] = same
        return SpectralClustering(classes, affinity="precomputed", n_init=3, random_state=seed).fit_predict(affinity)
    distances[block] = np.where(same, 0, distances.max())
    return AffinityPropagation(affinity="precomputed", max_iter=60, random_state=seed).fit_predict(-distances)


def scores(truth: np.ndarray, found: np.ndarray, held: np.ndarray) -> tuple[float, float]:
    """Accuracy and purity of the held points, with clusters matched to classes on the other points."""
    found = np.unique(found, return_inverse=True)[1]
    table = (
        contingency_matrix(found, truth)
        - np.histogram2d(found[held], truth[held], [np.arange(found.max() + 2), np.arange(truth.max() + 2)])[0]
    )
    matched = np.full(len(table), -1)
    rows, columns = linear_sum_assignment(table, maximize=True)
    matched[rows] = columns
    return 100 * np.mean(matched[found[held]] == truth[held]), 100 * np.mean(
        table.argmax(1)[found[held]] == truth[held]
    )


def cross_validate(
    data: Labelled, share: float, wanted: Callable[[str], list[str]], seed: int, folds: int = 10
) -> dict[str, np.ndarray]:
    (points, truth), results, rng = data, defaultdict(list), np.random.default_rng(seed)
    for taught, held in list(KFold(10, shuffle=True, random_state=seed).split(points))[:folds]:
        known, chosen = np.full(len(truth), -1), rng.permutation(taught)[: round(share * len(taught))]
        known[chosen] = truth[chosen]
        for name in [name for name in ("raw", "RBM", "pcGRBM") if wanted(name)]:
            labels = known[taught] if name == "pcGRBM" else None
            features = (
                scale(points)
                if name == "raw"
                else PCGRBM(random_state=seed).fit(points[taught], labels).transform(points)
            )
            for method in wanted(name):
                try:
                    results[f"{method}, {name}"].append(
                        scores(truth, cluster(method, features, known, truth.max() + 1, seed), held)
                    )
                except EmptyClustersException as error:  # the library's k-means gives up when a cluster empties
                    report(gave_up=method, features=name, error=type(error).__name__)
    return {name: np.mean(each, 0) for name, each in results.items() if each}


def headline(sets: dict[str, Labelled], seeds: int) -> None:
    for name, data in sets.items():
        runs = [cross_validate(data, MOST, lambda _: ["k-means"], seed) for seed in range(seeds)]
        accuracies = {kind: [run[kind][0] for run in runs] for kind in runs[0]}
        report(set=name, **{kind: f"{np.mean(each):.1f} ± {np.std(each):.1f}" for kind, each in accuracies.items()})


def table(sets: dict[str, Labelled], folds: int) -> None:
    plain = ["k-means", "spectral", "affinity propagation"]
    methods = {"RBM": plain}.get
    runs = {
        name: cross_validate(
            data, MOST, lambda kind: methods(kind, plain + [f"constrained {each}" for each in plain]), 0, folds
        )
        for name, data in sets.items()
    }
    names = [name for name in next(iter(runs.values())) if all(name in run for run in runs.values())]
    ranks = aligned_ranks(np.array([[run[name][0] for name in names] for run in runs.values()]))
    for name, rank in zip(names, ranks.mean(0)):
        accuracy, purity = np.mean([run[name] for run in runs.values()], 0)
        report(method=name, accuracy=accuracy, purity=purity, rank=rank)
    report(T=statistic(ranks), p=p_value(ranks))


def curves(sets: dict[str, Labelled], folds: int, out: Path) -> None:
    figure, percents = Figure((10, 3), layout="constrained"), range(1, 9)
    for axes, (name, data) in zip(figure.subplots(1, len(sets)), sets.items()):
        runs = [
            cross_validate(data, percent / 100, lambda kind: ["k-means"] * (kind != "RBM"), 0, folds)
            for percent in percents
        ]
        for kind in runs[0]:
            axes.plot(percents, [run[kind][0] for run in runs], marker="o", label=kind)
        axes.set(title=name, xlabel="Labelled, %", ylabel="Accuracy, %")
    figure.axes[0].legend()
    figure.savefig(out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["headline", "others", "table", "curves"])
    parser.add_argument("faces", type=Path)
    parser.add_argument("stream", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--folds", type=int, default=10, help="how many of the ten to run, for the table and the curves"
    )
    parser.add_argument("--out", type=Path, default=Path("pcgrbm.svg"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    np.seterr("ignore")  # the constrained k-means' package makes every underflow an error
    chosen = other_sets() if options.part == "others" else paper_sets(options.faces, options.stream)
    if options.part == "table":
        table(chosen, options.folds)
    elif options.part == "curves":
        curves(chosen, options.folds, options.out)
    else:
        headline(chosen, options.seeds)
