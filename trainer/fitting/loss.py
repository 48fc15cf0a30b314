"""The training loss: TCP with a memory bank, a centroid for each person on each camera, and only safe negatives."""

from collections import deque

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from ...core.groups import numbered, sum_by
from ...core.settings import Settings
from ..tcp import TCP
from .training_set import TrainingSet

MEMORY_MOMENTUM = 0.5  # the share of its old value that a crop's entry in the memory bank keeps; heuristic
NEVER_ALIKE = 2.0  # above any cosine


class TCPLoss(nn.Module):
    """Columns are the TCP layer's: labelled people's anchors, then the centroids. Rows are a batch's crops.

    Args:
        people: the pseudo-label of each unlabelled crop.
        vectors: each crop's unit vector as the round begins.
    """

    def __init__(self, training_set: TrainingSet, people: np.ndarray, vectors: np.ndarray, settings: Settings) -> None:
        super().__init__()
        self._training_set, self._settings = training_set, settings
        classes, unlabelled = training_set.classes, training_set.unlabelled_count
        cameras = training_set.separation.camera[training_set.cluster_of]
        if not settings.camera_aware:
            cameras = np.zeros_like(cameras)
        centroid_of = numbered(list(zip(people.tolist(), cameras.tolist())))
        firsts = np.unique(centroid_of, return_index=True)[1]
        self._column_of = np.concatenate([classes + centroid_of, training_set.labels])
        self._person = np.concatenate([-1 - np.arange(classes), people[firsts]])
        self._camera = np.concatenate([np.zeros(classes, np.int64), 1 + cameras[firsts]])  # 0 stands for the anchors
        self._cluster_columns = np.unique(np.stack([training_set.cluster_of, classes + centroid_of]), axis=1)
        self._crops_in = np.bincount(self._column_of)
        self._same_person_cosine = (
            _median_positive_cosine(vectors[:unlabelled], centroid_of) if settings.link_tracks else NEVER_ALIKE
        )
        self.conflicts: deque[bool] = deque(maxlen=1000)

        self.memory = nn.Buffer(torch.tensor(vectors))
        self.sums = nn.Buffer(torch.tensor(sum_by(self._column_of, vectors)))
        self.tcp = TCP(vectors.shape[1], classes, settings.scale, settings.leave_one_out)
        self.tcp.anchors.data = settings.scale * normalize(self.sums[:classes])

    def forward(self, vectors: Tensor, crops: np.ndarray) -> Tensor:
        """The loss for the unit `vectors` of `crops`, which are then remembered."""
        classes, columns = self._training_set.classes, self._column_of[crops]
        rows, targets = self._tensor(crops), self._tensor(columns)
        outside = self.sums.index_add(0, targets, -self.memory[rows])
        remembered = outside[classes:] if self._settings.remember_centroids else torch.zeros_like(outside[classes:])
        logits = self.tcp(vectors, targets, remembered)
        loss = self._softmax_by_camera(logits, columns, *self._positives_and_negatives(crops, columns))
        with torch.no_grad():
            self.memory[rows] = normalize(torch.lerp(vectors, self.memory[rows], MEMORY_MOMENTUM))
            self.sums = outside.index_add_(0, targets, self.memory[rows])
        return loss

    def anchor_cosine(self) -> float:
        """The TCP paper's section 2: how well the learnt anchors point at their people's centroids."""
        anchors = self.tcp.anchors.detach()
        return float((normalize(anchors) * normalize(self.sums[: len(anchors)])).sum(1).mean())

    def _positives_and_negatives(self, crops: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        training_set, rows = self._training_set, np.arange(len(crops))
        crops_in = self._crops_in
        if not self._settings.remember_centroids:
            crops_in = np.bincount(columns, minlength=len(crops_in))
        present = (crops_in > 0) | (self._camera == 0)
        same = self._person[columns, None] == self._person
        positives, negatives = same & present, ~same & present
        unlabelled = rows[crops < training_set.unlabelled_count]
        if self._settings.leave_one_out:
            positives[unlabelled, columns[unlabelled]] = crops_in[columns[unlabelled]] > 1

        if self._settings.remember_centroids:  # the batch's own clusters are separated already
            clusters, their_columns = self._cluster_columns
            near = np.nonzero(
                ~training_set.separation.may_be_negatives(training_set.cluster_of[crops[unlabelled]], clusters)
            )
            negatives[unlabelled[near[0]], their_columns[near[1]]] = False

        # Staff pass all day, so time alone does not make two people. Two labels always do.
        directions = normalize(self.sums)
        alike = (directions[self._tensor(columns)] @ directions.T > self._same_person_cosine).cpu().numpy()
        alike[np.ix_(crops >= training_set.unlabelled_count, self._camera == 0)] = False
        self.conflicts.append(bool((alike & ~same)[:, columns].any()))
        return positives, negatives & ~alike

    def _softmax_by_camera(
        self, logits: Tensor, columns: np.ndarray, positives: np.ndarray, negatives: np.ndarray
    ) -> Tensor:
        """Each crop must pick its person's centroid on a camera twice over.

        Once among that camera's negatives, where knowing the camera is no help; and once among all
        negatives, which makes scores comparable across cameras. With one camera both are the paper's.
        """
        peak = logits.detach().amax(1, keepdim=True)
        exps = (logits - peak).exp() * self._tensor(negatives)  # crops x columns
        # Crops x (the anchors, then each camera): the sum over those negatives.
        by_camera = exps.new_zeros(len(exps), self._camera.max() + 1).index_add(1, self._tensor(self._camera), exps)
        # The softmax's denominators: in column 0 over all negatives, and then over each camera's and the anchors.
        against = torch.cat([by_camera.sum(1, keepdim=True), by_camera[:, 1:] + by_camera[:, :1]], 1)

        rows, matched = np.nonzero(positives)
        own = matched == columns[rows]
        # A crop's own centroid weighs 1, and its person's centroids on other cameras weigh 1 together.
        other_cameras = np.bincount(rows, ~own, len(columns)).clip(1)
        weights = np.where(own, 1, 1 / other_cameras[rows])
        negative_mass = torch.stack([against[rows, self._camera[matched]], against[rows, 0]])
        losses = softplus((negative_mass + 1e-30).log() - (logits - peak)[rows, matched]).mean(0)
        return (losses * self._tensor(weights.astype(np.float32))).sum() / len(columns)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.memory.device)


def _median_positive_cosine(vectors: np.ndarray, centroid_of: np.ndarray) -> float:
    """The median cosine of two crops of one person on one camera. Closer centroids are likely one person."""
    order = np.argsort(centroid_of, kind="stable")
    pairs = np.flatnonzero(np.diff(centroid_of[order]) == 0)
    likeness = (vectors[order[pairs]] * vectors[order[pairs + 1]]).sum(1)
    return float(np.median(likeness)) if len(pairs) else NEVER_ALIKE
