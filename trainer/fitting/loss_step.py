"""One step of the loss, shared by the training of the head and of the backbone."""

import time

import numpy as np
import torch
from torch import Tensor

from ...core import metrics
from ...core.settings import Settings
from .batches import BatchSampler
from .loss import TCPLoss
from .pseudo_labels import PseudoLabels

ANCHOR_LEARNING_RATE = 1e-2  # Adam's, for the labelled classes' weights; heuristic


class LossStep:
    """The batch sampler and the loss for one set of pseudo-labels."""

    def __init__(
        self, pseudo_labels: PseudoLabels, settings: Settings, rng: np.random.Generator, device: torch.device
    ) -> None:
        self.batches = BatchSampler(pseudo_labels.training_set, pseudo_labels.people, settings, rng)
        self.tcp_loss = TCPLoss(pseudo_labels.training_set, pseudo_labels.people, pseudo_labels.vectors, settings).to(
            device
        )
        self._anchor_optimiser = torch.optim.Adam(self.tcp_loss.parameters(), ANCHOR_LEARNING_RATE)
        self._last_step = time.perf_counter()

    def backward(self, vectors: Tensor, crops: np.ndarray, part: str) -> None:
        """Leave the loss's gradient on whatever made `vectors`, and move the anchors."""
        loss = self.tcp_loss(vectors, crops)
        self._anchor_optimiser.zero_grad()
        loss.backward()
        self._anchor_optimiser.step()
        began, self._last_step = self._last_step, time.perf_counter()
        metrics.TRAINING_STEP_SECONDS.labels(part).observe(self._last_step - began)
        metrics.TRAINING_LOSS.labels(part).set(loss.item())
        metrics.CONFLICT_RATE.set(float(np.mean(self.tcp_loss.conflicts)))
        if len(self.tcp_loss.tcp.anchors):
            metrics.ANCHOR_COSINE.set(self.tcp_loss.anchor_cosine())
