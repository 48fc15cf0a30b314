"""The slow half of learning: the backbone itself, with an averaged teacher that is served in its place."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from timm.utils.model_ema import ModelEmaV3
from torch import Tensor, nn
from torch.nn.functional import batch_norm, dropout, normalize

from ...core.models.embedder import Backbone, fit_to, network_input
from ...core.models.network import Network
from ...core.settings import Settings
from .augment import augment
from .head import LEARNING_RATE as HEAD_LEARNING_RATE
from .loss_step import Exercise, Lesson
from .process_group import Team

WEIGHT_DECAY = 0.01
TEACHER_WARMUP = (
    3  # the momentum is at most step / (step + 3), so early on the teacher averages the last third of all steps
)
MIN_BATCH = 4  # batch statistics of fewer crops are noise
GPU_CROPS_PER_RUN = 256

Pace = Callable[[int], float | None]  # from the crops trained on so far, a share of the learning rate; None stops


class Tuner:
    def __init__(self, settings: Settings, team: Team, projection_shape: tuple[int, ...]) -> None:
        self._settings, self._team = settings, team
        network: Any = Network(settings)
        self._student = _Model(network.to(team.device, memory_format=torch.channels_last), projection_shape)
        self._student.to(team.device)
        self._average = ModelEmaV3(
            self._student, settings.teacher_momentum, use_warmup=True, warmup_gamma=TEACHER_WARMUP, warmup_power=1
        )
        self._teacher: Any = self._average.module.requires_grad_(False)
        groups = [{"params": [each for each in network.parameters() if each.requires_grad]}]
        self._optimiser = torch.optim.AdamW(
            [*groups, {"params": [self._student.projection]}], weight_decay=WEIGHT_DECAY, fused=True
        )
        self.steps = 0

    def train(self, lesson: Lesson, projection: np.ndarray, pace: Pace) -> tuple[np.ndarray, int]:
        """Returns the teacher's projection, and the number of crops trained on."""
        self._team.from_leader((lesson, projection, self.state() if self._team.size > 1 else None))
        return self._train(lesson, projection, pace)

    @classmethod
    def follow(cls, settings: Settings, team: Team) -> None:
        """Share the leader's rounds until it sends None."""
        tuner = None
        while work := team.from_leader(None):
            lesson, projection, state = work
            tuner = tuner or cls(settings, team, projection.shape)
            tuner.restore(state)
            tuner._train(lesson, projection, lambda _: None)

    def backbone(self) -> Backbone:
        backbone = Backbone(self._teacher.network.to_onnx(), self._settings.threads)
        if self._team.device.type == "cuda":
            backbone.run, backbone.crops_per_run = self._on_device(), GPU_CROPS_PER_RUN
        return backbone

    def state(self) -> dict[str, Tensor]:
        tensors = {"steps": torch.tensor(self.steps)} | self._pair().state_dict()
        for name, parameter in self._student.named_parameters():
            tensors |= {
                f"optimiser.{name}.{key}": each for key, each in self._optimiser.state.get(parameter, {}).items()
            }
        return {name: tensor.cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.steps = int(tensors["steps"])
        self._pair().load_state_dict({name: tensors[name] for name in self._pair().state_dict()})
        self._optimiser.state.clear()
        for name, parameter in self._student.named_parameters():
            if (step := tensors.get(f"optimiser.{name}.step")) is not None:
                # The fused optimiser needs its averages laid out in memory as the parameter is.
                self._optimiser.state[parameter] = {"step": step.to(parameter.device, copy=True)} | {
                    key: torch.empty_like(parameter).copy_(tensors[f"optimiser.{name}.{key}"])
                    for key in ("exp_avg", "exp_avg_sq")
                }

    def _train(self, lesson: Lesson, projection: np.ndarray, pace: Pace) -> tuple[np.ndarray, int]:
        settings, team = self._settings, self._team
        rng = np.random.default_rng([settings.seed, self.steps, team.rank])
        exercise = Exercise(lesson, settings, rng, team.device)
        for model in (self._student, self._teacher):
            model.projection.data.copy_(torch.from_numpy(projection))
        student = team.data_parallel(self._student.train())
        trained = 0
        while (share := team.from_leader(pace(trained))) is not None:
            self.steps += 1
            share *= min(1, self.steps / max(settings.warmup_steps, 1))
            for group, rate in zip(self._optimiser.param_groups, (settings.learning_rate, HEAD_LEARNING_RATE)):
                group["lr"] = rate * share
            self._optimiser.zero_grad()
            crops = exercise.batches.draw()
            if len(crops) >= MIN_BATCH:
                pictures = [fit_to(lesson.material.jpegs[crop], *self._student.network.size) for crop in crops]
                pixels = self._to_device(network_input(np.stack([augment(picture, rng) for picture in pictures])))
                exercise.backward(student(pixels, settings.dropout), crops, "backbone")
            elif team.size > 1:
                self._send_zero_gradient(student)
            self._optimiser.step()
            trained += max(len(crops), MIN_BATCH) * team.size
            self._average.update(self._student, self.steps + 1)  # timm counts from one step later
        return self._teacher.projection.detach().cpu().numpy().copy(), trained

    def _send_zero_gradient(self, student: nn.Module) -> None:
        """The other processes wait for a gradient from this one, even when it has no batch."""
        blank = self._to_device(np.zeros((2, 3, *self._student.network.size), np.float32))
        self._student.eval()  # so that the running statistics do not take in the blank
        (0 * student(blank, 0).sum()).backward()
        self._student.train()

    def _pair(self) -> nn.Module:
        return nn.ModuleDict({"student": self._student, "teacher": self._teacher})

    def _to_device(self, pixels: np.ndarray) -> Tensor:
        return torch.from_numpy(pixels).to(self._team.device, memory_format=torch.channels_last)

    def _on_device(self) -> Callable[[np.ndarray], np.ndarray]:
        network = copy.deepcopy(self._teacher.network)
        return lambda pixels: network(self._to_device(pixels)).cpu().numpy()


class _Model(nn.Module):
    def __init__(self, network: Network, projection_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.network = network
        self.projection = nn.Parameter(torch.zeros(projection_shape))

    def forward(self, pixels: Tensor, dropout_share: float) -> Tensor:
        mixed = pixels.is_cuda and torch.cuda.is_bf16_supported(including_emulation=False)
        with torch.autocast(pixels.device.type, torch.bfloat16, enabled=mixed):
            features = self.network(pixels)
        # The batch's statistics stand in for the head's, which go stale as the backbone moves.
        standard = batch_norm(features.float(), None, None, training=True)
        return normalize(dropout(standard, dropout_share) @ self.projection)
