"""Does the gate refuse bad training, and does its score follow true accuracy?

STREAM is as for market.py, and DATA is the site that `market.py budget --data DATA` left. To be quick,
mAP is measured on a fixed quarter of the test people.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from passerby.core.images import encode_jpeg
from passerby.core.log import open_log
from passerby.core.models.embedder import Embedder
from passerby.core.models.registry import ModelRegistry
from passerby.core.records import Cluster
from passerby.core.settings import Settings
from passerby.trainer.evaluation.ranking import rank
from passerby.trainer.fitting.process_group import ProcessGroup
from passerby.trainer.fitting.training_set import TrainingSet
from passerby.trainer.labelled import LabelledCrops
from passerby.trainer.online.checkpoint import Checkpoint
from passerby.trainer.online.gate import Gate
from passerby.trainer.online.learner import Learner
from passerby.trainer.online.validation_tasks import HeldOutRetrieval
from scipy.stats import spearmanr

from benchmarks.learning.market import identified, read
from benchmarks.measuring import report

BAD_TRAINING_CROPS = 3000
BAD_TRAINING_CLUSTERS = 1000


def with_pictures(clusters: list[Cluster], jpegs: list[bytes]) -> list[Cluster]:
    supply = iter(jpegs)
    return [replace(each, crops=tuple(replace(crop, jpeg=next(supply)) for crop in each.crops)) for each in clusters]


def trained_on(clusters: list[Cluster], settings: Settings, base: Embedder) -> Embedder | None:
    """The candidate after one short round of the trainer's own steps; None if they diverged."""
    learner = Learner(settings, ProcessGroup(settings), base, None)
    training_set = TrainingSet(clusters, LabelledCrops(), settings.cluster_gap_seconds)
    if first := learner.fit_head(clusters, training_set, lambda: True):
        learner.train_backbone(first[1], lambda trained: 1 if trained < BAD_TRAINING_CROPS else None)
    fitted = learner.fit_head(clusters, training_set, lambda: True)
    return fitted and fitted[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stream", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--versions", type=int, default=10, help="how many of the run's versions to score")
    options = parser.parse_args()
    tests = [
        [row for row in read(options.stream / name) if int(row["person"]) % 4 == 1]
        for name in ("query.csv", "gallery.csv")
    ]

    def true_map(model: Embedder) -> float:
        queries, gallery = (
            model([Path(row["path"]) for row in rows], [row["camera"] for row in rows]) for rows in tests
        )
        return 100 * float(rank(queries @ gallery.T, *map(identified, tests)).average_precisions.mean())

    settings, rng = Settings(data=options.data), np.random.default_rng(0)
    checkpoint = Checkpoint(options.data)
    clusters, tracks = checkpoint.pool(settings.pool_clusters).clusters, set(checkpoint.state().held_back)
    learnt, held = ([each for each in clusters if (each.track in tracks) == wanted] for wanted in (False, True))
    task = HeldOutRetrieval(held, learnt, settings.cluster_gap_seconds)
    with open_log(settings) as log:
        models = ModelRegistry(log, settings)
        kept = list(models.versions().kept)
        chosen = np.unique(np.linspace(0, len(kept) - 1, options.versions).round().astype(int))
        run = [models.load(name) for name in ("base", *(kept[index] for index in chosen))]
    scores = [(float(task.scores(model).mean()), true_map(model)) for model in run]
    for model, (score, accuracy) in zip(run, scores):
        report(model=model.name, gate_score=score, mAP=accuracy)
    report(rank_correlation=float(spearmanr(scores).statistic))

    some = learnt[:BAD_TRAINING_CLUSTERS]
    jpegs = [crop.jpeg for cluster in some for crop in cluster.crops]
    noise = [encode_jpeg(rng.integers(0, 256, (128, 64, 3), np.uint8)) for _ in jpegs]
    for name, clusters, changes in [
        ("sound, for comparison", some, {}),
        ("shuffled tracks", with_pictures(some, [jpegs[index] for index in rng.permutation(len(jpegs))]), {}),
        ("noise", with_pictures(some, noise), {}),
        ("learning rate x 100", some, {"learning_rate": 100 * settings.learning_rate}),
    ]:
        if not (candidate := trained_on(clusters, settings.model_copy(update=changes), run[0])):
            report(training=name, diverged=True)
            continue
        gate = Gate([task])
        verdicts = {
            f"passes_against_{model.name}": gate.evaluate(candidate, model, model, run[0]).verdict for model in run[:2]
        }
        passed = {against: verdict.passed for against, verdict in verdicts.items()}
        report(training=name, **next(iter(verdicts.values())).scores, mAP=true_map(candidate), **passed)
