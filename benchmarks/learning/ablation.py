"""The paper's ablation, and the worth of each addition, at an equal short budget.

Every variant trains the head alone on the frozen backbone's features, for the same number of steps.
STREAM is as for market.py, with truth.csv (track,person) too; the truth reaches only the variants
that are said to use labels, and the count of conflicts.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from passerby.core.groups import numbered, sum_by
from passerby.core.log import Topic, open_log
from passerby.core.models.embedder import Embedder, Head, l2_normalise
from passerby.core.models.registry import base_model
from passerby.core.records import Cluster
from passerby.core.settings import Settings
from passerby.ingest.importing import import_manifest
from passerby.trainer import TCP
from passerby.trainer.evaluation.ranking import rank
from passerby.trainer.fitting.backbone import BackboneTrainer
from passerby.trainer.fitting.batches import BatchSampler
from passerby.trainer.fitting.head import BATCH_FACTOR, DESCENT_PHASES, MAX_DROPOUT, STEPS_PER_PHASE, fit_head
from passerby.trainer.fitting.process_group import ProcessGroup
from passerby.trainer.fitting.training_set import TrainingSet
from passerby.trainer.labelled import LabelledCrops
from sklearn.cluster import DBSCAN
from torch import Tensor
from torch.nn.functional import cross_entropy, dropout, normalize, softplus

from benchmarks.learning.market import identified, read
from benchmarks.measuring import report

SEEDS = (0, 1, 2)
STEPS = DESCENT_PHASES * STEPS_PER_PHASE
BASELINE_LEARNING_RATE = 3e-3
PARTS = ("baselines", "ours", "teacher", "conflicts")
ADDITIONS = (
    "whiten",
    "camera_aware",
    "link_tracks",
    "time_links",
    "remember_centroids",
    "leave_one_out",
    "split_switches",
)


class Study:
    def __init__(self, stream: Path) -> None:
        with tempfile.TemporaryDirectory() as data, open_log(settings := Settings(data=Path(data))) as log:
            import_manifest(stream / "stream.csv", log, settings)
            self.clusters = list(log.table(Topic.CLUSTERS, Cluster).values())
        person_of = dict(line.split(",") for line in (stream / "truth.csv").read_text().split()[1:])
        by_picture = {Path(row["path"]).read_bytes(): person_of[row["track"]] for row in read(stream / "stream.csv")}
        self.training_set = TrainingSet(self.clusters, LabelledCrops(), settings.cluster_gap_seconds)
        self.truth = numbered([by_picture[jpeg] for jpeg in self.training_set.jpegs])
        self.tracks = self.training_set.cluster_of
        backbone = base_model(settings).backbone
        self.features = backbone(self.training_set.jpegs)
        self.tests = [
            (rows, backbone([Path(row["path"]) for row in rows]))
            for rows in (read(stream / "query.csv"), read(stream / "gallery.csv"))
        ]
        self.plain = Head((), self.features.mean(0)[None], self.features.std(0)[None] + 1e-3, np.zeros(0))
        self.standardised = torch.from_numpy(self.plain.standardise(self.features, self.training_set.cameras))

    def score(self, name: str, learn: Callable[[int], Head]) -> None:
        scores = []
        for seed in SEEDS:
            torch.manual_seed(seed)
            head = learn(seed)
            queries, gallery = (head(features, [row["camera"] for row in rows]) for rows, features in self.tests)
            ranking = rank(queries @ gallery.T, *(identified(rows) for rows, _ in self.tests))
            scores.append((100 * ranking.average_precisions.mean(), 100 * ranking.cmc(1)))
        (mean_ap, rank1), spread = np.mean(scores, 0).tolist(), float(np.std(scores, 0, ddof=1)[0])
        report(variant=name, mAP=mean_ap, spread=spread, rank1=rank1)

    def quarter(self, seed: int) -> np.ndarray:
        """Labels for a quarter of the people, and -1 for the rest."""
        people = self.truth.max() + 1
        labels = np.random.default_rng(seed).permutation(people)[self.truth]
        return np.where(labels < people // 4, labels, -1)

    def ours(self, seed: int, labels: np.ndarray | None = None, **changes: object) -> Head:
        settings, features = Settings(**changes), self.features
        # A training set remembers the settings that it was first linked with, so each variant makes its own.
        training_set = TrainingSet(self.clusters, LabelledCrops(), settings.cluster_gap_seconds)
        if labels is not None:
            known = np.flatnonzero(labels >= 0)
            labelled = LabelledCrops(
                [b""] * len(known), list(map(str, labels[known])), [training_set.cameras[crop] for crop in known]
            )
            rest = [self.clusters[index] for index in np.unique(self.tracks[labels < 0])]
            training_set, features = (
                TrainingSet(rest, labelled, settings.cluster_gap_seconds),
                np.concatenate([features[labels < 0], features[known]]),
            )
        return fit_head(training_set, features, None, settings, np.random.default_rng(seed), lambda: True)[0]

    def baseline(
        self, seed: int, labels: np.ndarray | None, loss: str | None, start: Head | None = None, steps: int = STEPS
    ) -> Head:
        """Softmax on the crops that have `labels`, and `loss` on separated batches of the others."""
        labels = np.full(len(self.tracks), -1) if labels is None else labels
        rng, known, classes = np.random.default_rng(seed), np.flatnonzero(labels >= 0), labels.max() + 1
        random = torch.randn(self.standardised.shape[1], 256) * 0.6 / self.standardised.shape[1] ** 0.5
        projection = (torch.tensor(start.projection) if start else random).requires_grad_()
        layer = TCP(256, classes, Settings().scale, leave_one_out=False)
        if classes:
            centres = sum_by(labels[known], normalize(self.standardised[known] @ projection.detach()).numpy())
            layer.anchors.data = Settings().scale * torch.from_numpy(l2_normalise(centres))
        # A labelled crop stands alone here, so that no unlabelled batch draws it.
        groups = numbered(np.where(labels < 0, self.tracks, -1 - np.arange(len(labels))).tolist())
        batches = BatchSampler(self.training_set, groups, Settings(), rng)
        optimiser = torch.optim.Adam(
            [{"params": [projection]}, {"params": layer.anchors, "lr": 3e-2}], BASELINE_LEARNING_RATE
        )
        for _ in range(steps):
            unlabelled = batches.draw(BATCH_FACTOR) if loss else np.zeros(0, int)
            labelled = rng.choice(known, min(len(known), 64 if loss else 128), replace=False)
            targets = torch.from_numpy(
                np.concatenate([labels[labelled], classes + numbered(groups[unlabelled].tolist())])
            )
            vectors = normalize(
                dropout(self.standardised[np.concatenate([labelled, unlabelled])], MAX_DROPOUT) @ projection
            )
            optimiser.zero_grad()
            (
                _triplet_loss(vectors, targets)
                if loss == "triplet"
                else cross_entropy(layer(vectors, targets), targets)
            ).backward()
            optimiser.step()
        return replace(self.plain, projection=projection.detach().numpy())

    def self_training(self, seed: int) -> Head:
        """Half of the steps on the labelled quarter; then its clusters of all the tracks stand in for labels."""
        first = self.baseline(seed, self.quarter(seed), None, steps=STEPS // 2)
        tracks = l2_normalise(sum_by(self.tracks, first(self.features, self.training_set.cameras)))
        distances = (1 - tracks @ tracks.T).clip(0)
        radius = float(np.median(np.partition(distances, 1)[:, 1]))
        found = DBSCAN(radius, min_samples=1, metric="precomputed").fit_predict(distances)
        return self.baseline(seed, found[self.tracks], None, first, STEPS // 2)

    def teacher(self, steps: int = 150) -> None:
        """This addition needs the backbone: one run's averaged and trained weights, on a quarter of the test."""
        tests = [[row for row in rows if int(row["person"]) % 4 == 1] for rows, _ in self.tests]
        scores: dict[str, list[float]] = {"teacher": [], "student": []}
        for seed in SEEDS:
            torch.manual_seed(seed)
            settings, paces = Settings(seed=seed), iter([1.0] * steps)
            head, pseudo_labels = fit_head(
                self.training_set, self.features, None, settings, np.random.default_rng(seed), lambda: True
            )
            backbone_trainer = BackboneTrainer(settings, ProcessGroup(settings), head.projection.shape)
            backbone_trainer.train(pseudo_labels, head.projection, lambda _, paces=paces: next(paces, None))
            state = backbone_trainer.state()
            for role, results in scores.items():
                backbone_trainer.restore({name: state[name.replace("teacher.", f"{role}.")] for name in state})
                backbone = backbone_trainer.backbone()
                sample = backbone(self.training_set.jpegs[::10])
                head = Head((), sample.mean(0)[None], sample.std(0)[None], state[f"{role}.projection"].numpy())
                queries, gallery = (
                    Embedder(role, backbone, head)([Path(row["path"]) for row in rows]) for rows in tests
                )
                results.append(100 * rank(queries @ gallery.T, *map(identified, tests)).average_precisions.mean())
        for role, results in scores.items():
            report(weights=role, steps=steps, mAP=float(np.mean(results)), spread=float(np.std(results, ddof=1)))

    def conflicts(self, gap_seconds: float, batches: int = 1000) -> None:
        """How many batches of 48 tracks, the paper's size, hold one person twice."""
        settings = Settings(cluster_gap_seconds=gap_seconds, clusters_per_batch=48)
        training_set = TrainingSet(self.clusters, LabelledCrops(), gap_seconds)
        source = BatchSampler(training_set, self.tracks, settings, np.random.default_rng(0))
        drawn = [source.draw() for _ in range(batches)]
        counts = np.array([(len(set(self.tracks[crops])), len(set(self.truth[crops]))) for crops in drawn])
        tracks, people = counts.T
        report(
            T_l=gap_seconds,
            tracks_per_batch=float(tracks.mean()),
            batches_in_conflict=float((people < tracks).mean()),
            repeats_per_100_tracks=float(100 * (tracks - people).sum() / tracks.sum()),
        )


def _triplet_loss(vectors: Tensor, targets: Tensor) -> Tensor:
    """Batch-hard, with a soft margin (Hermans et al., 2017)."""
    cosines, same = vectors @ vectors.T, targets[:, None] == targets
    return softplus(
        Settings().scale * (cosines.masked_fill(same, -1).amax(1) - cosines.masked_fill(~same, 1).amin(1))
    ).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stream", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    study = Study(options.stream)
    if "baselines" in options.parts:
        study.score("labelled quarter only", lambda seed: study.baseline(seed, study.quarter(seed), None))
        study.score("softmax on cluster ids", lambda seed: study.baseline(seed, study.tracks, None))
        study.score("self-training from the labelled quarter", study.self_training)
        study.score("triplet loss", lambda seed: study.baseline(seed, None, "triplet"))
        study.score("TCP unsupervised", lambda seed: study.baseline(seed, None, "tcp"))
        study.score("TCP with the labelled quarter", lambda seed: study.baseline(seed, study.quarter(seed), "tcp"))
        study.score("softmax on true labels", lambda seed: study.baseline(seed, study.truth, None))
    if "ours" in options.parts:
        study.score("passerby unsupervised", study.ours)
        study.score("passerby with the labelled quarter", lambda seed: study.ours(seed, study.quarter(seed)))
        for addition in ADDITIONS:
            study.score(
                f"passerby without {addition}", lambda seed, addition=addition: study.ours(seed, **{addition: False})
            )
    if "teacher" in options.parts:
        study.teacher()
    if "conflicts" in options.parts:
        for gap in (120, 0):
            study.conflicts(gap)
