"""One guess at who is who, ready to train on."""

import time
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...core import metrics
from ...core.settings import Settings
from .batches import Batches
from .loss import Objective
from .training_set import Material

ANCHOR_LEARNING_RATE = 1e-2


@dataclass(frozen=True)
class Lesson:
    material: Material
    people: np.ndarray  # guessed, for each unlabelled crop
    vectors: np.ndarray  # for every crop


class Exercise:
    """A lesson's batches and loss, for the head or the backbone."""

    def __init__(self, lesson: Lesson, settings: Settings, rng: np.random.Generator, device: torch.device) -> None:
        self.batches = Batches(lesson.material, lesson.people, settings, rng)
        self.objective = Objective(lesson.material, lesson.people, lesson.vectors, settings).to(device)
        self._anchor_optimiser = torch.optim.Adam(self.objective.parameters(), ANCHOR_LEARNING_RATE)
        self._last_step = time.perf_counter()

    def backward(self, vectors: Tensor, crops: np.ndarray, part: str) -> None:
        """Leave the loss's gradient on whatever made `vectors`, and move the anchors."""
        loss = self.objective(vectors, crops)
        self._anchor_optimiser.zero_grad()
        loss.backward()
        self._anchor_optimiser.step()
        began, self._last_step = self._last_step, time.perf_counter()
        metrics.TRAINING_STEP_SECONDS.labels(part).observe(self._last_step - began)
        metrics.TRAINING_LOSS.labels(part).set(loss.item())
        metrics.CONFLICT_RATE.set(float(np.mean(self.objective.conflicts)))
        if len(self.objective.tcp.anchors):
            metrics.ANCHOR_COSINE.set(self.objective.anchor_cosine())
