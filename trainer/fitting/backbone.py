"""Fine-tuning the backbone. An exponential moving average of its weights, the teacher, is what gets served."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from timm.utils.model_ema import ModelEmaV3
from torch import Tensor, nn
from torch.nn.functional import batch_norm, dropout, normalize

from ...core.models.embedder import Backbone, network_input, resize_crop
from ...core.models.network import Network
from ...core.settings import Settings
from .augment import augment
from .head import LEARNING_RATE as HEAD_LEARNING_RATE
from .loss_step import LossStep
from .process_group import ProcessGroup
from .pseudo_labels import PseudoLabels

WEIGHT_DECAY = 0.01  # AdamW's default
TEACHER_WARMUP = (
    3  # the momentum is at most step / (step + 3), so early on the teacher averages the last third of all steps
)
MIN_BATCH = 4  # batch statistics of fewer crops are noise
GPU_CROPS_PER_RUN = 256  # the batch size for embedding

LearningRateSchedule = Callable[
    [int], float | None
]  # from the crops trained on so far, a share of the learning rate; None stops


class BackboneTrainer:
    def __init__(self, settings: Settings, processes: ProcessGroup, projection_shape: tuple[int, ...]) -> None:
        self._settings, self._processes = settings, processes
        network: Any = Network(settings)
        self._student = _Model(network.to(processes.device, memory_format=torch.channels_last), projection_shape)
        self._student.to(processes.device)
        self._average = ModelEmaV3(
            self._student, settings.teacher_momentum, use_warmup=True, warmup_gamma=TEACHER_WARMUP, warmup_power=1
        )
        self._teacher: Any = self._average.module.requires_grad_(False)
        groups = [{"params": [each for each in network.parameters() if each.requires_grad]}]
        self._optimiser = torch.optim.AdamW(
            [*groups, {"params": [self._student.projection]}], weight_decay=WEIGHT_DECAY, fused=True
        )
        self.steps = 0

    def train(
        self, pseudo_labels: PseudoLabels, projection: np.ndarray, learning_rate: LearningRateSchedule
    ) -> tuple[np.ndarray, int]:
        """Returns the teacher's projection, and the number of crops trained on."""
        self._processes.broadcast((pseudo_labels, projection, self.state() if self._processes.size > 1 else None))
        return self._train(pseudo_labels, projection, learning_rate)

    @classmethod
    def follow(cls, settings: Settings, processes: ProcessGroup) -> None:
        """Share the leader's rounds until it sends None."""
        backbone_trainer = None
        while work := processes.broadcast(None):
            pseudo_labels, projection, state = work
            backbone_trainer = backbone_trainer or cls(settings, processes, projection.shape)
            backbone_trainer.restore(state)
            backbone_trainer._train(pseudo_labels, projection, lambda _: None)

    def backbone(self) -> Backbone:
        backbone = Backbone(self._teacher.network.to_onnx(), self._settings.threads)
        if self._processes.device.type == "cuda":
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

    def _train(
        self, pseudo_labels: PseudoLabels, projection: np.ndarray, learning_rate: LearningRateSchedule
    ) -> tuple[np.ndarray, int]:
        settings, processes = self._settings, self._processes
        rng = np.random.default_rng([settings.seed, self.steps, processes.rank])
        loss_step = LossStep(pseudo_labels, settings, rng, processes.device)
        for model in (self._student, self._teacher):
            model.projection.data.copy_(torch.from_numpy(projection))
        student = processes.data_parallel(self._student.train())
        trained = 0
        while (share := processes.broadcast(learning_rate(trained))) is not None:
            self.steps += 1
            share *= min(1, self.steps / max(settings.warmup_steps, 1))
            for group, rate in zip(self._optimiser.param_groups, (settings.learning_rate, HEAD_LEARNING_RATE)):
                group["lr"] = rate * share
            self._optimiser.zero_grad()
            crops = loss_step.batches.draw()
            if len(crops) >= MIN_BATCH:
                pictures = [
                    resize_crop(pseudo_labels.training_set.jpegs[crop], *self._student.network.size) for crop in crops
                ]
                pixels = self._to_device(network_input(np.stack([augment(picture, rng) for picture in pictures])))
                loss_step.backward(student(pixels, settings.dropout), crops, "backbone")
            elif processes.size > 1:
                self._send_zero_gradient(student)
            self._optimiser.step()
            trained += max(len(crops), MIN_BATCH) * processes.size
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
        return torch.from_numpy(pixels).to(self._processes.device, memory_format=torch.channels_last)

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
