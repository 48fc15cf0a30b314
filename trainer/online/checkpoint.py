"""What a restarted trainer resumes from, as it is saved in the trainer's store."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from ...core.log import Position
from ...core.records import GateVerdict, decode, encode
from ...core.storage.trainer_store import TrainerStore
from .pool import Pool, PoolEntry

STATE_KEY, WEIGHTS_KEY = "standing", "weights"


@dataclass
class TrainerState:
    """Its field names are part of the stored format."""

    architecture: str
    lineage: int  # how many `models reset` came before this training began
    position: Position = field(default_factory=dict)
    clusters_read: int = 0
    judged: int = 0  # candidates that the gate has evaluated
    unlearnt_crops: int = 0  # arrived since the head was last fitted
    owed_crops: float = 0  # the backbone's training budget: each new crop adds `passes` to it
    held_back: list[str] = field(default_factory=list)  # the validation set's tracks
    untrained: list[str] = field(default_factory=list)  # tracks that began since the last round
    unpublished: bool = False  # the weights passed the gate, and their run has not ended
    recipe: str = ""  # a digest of the settings and labels; when it changes, the pool is worth learning again


@dataclass(frozen=True)
class TrainedWeights:
    projection: np.ndarray
    backbone_trainer: dict[str, torch.Tensor]


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self._store = TrainerStore(folder)

    def state(self) -> TrainerState | None:
        record = self._store.blob(STATE_KEY)
        return decode(record, TrainerState) if record else None

    def pool(self, capacity: int) -> Pool:
        return Pool(capacity, (PoolEntry(*each) for each in self._store.pool()))

    def weights(self) -> TrainedWeights | None:
        """None until the backbone has been trained: a head alone is quicker to fit again than to keep."""
        if not (data := self._store.blob(WEIGHTS_KEY)):
            return None
        tensors = safetensors.torch.load(data)
        return TrainedWeights(tensors.pop("projection").numpy(), tensors)

    def save(
        self, state: TrainerState, pool: Pool, weights: TrainedWeights | None, verdict: GateVerdict | None = None
    ) -> None:
        blobs = {STATE_KEY: encode(state), WEIGHTS_KEY: b""}
        if weights:
            blobs[WEIGHTS_KEY] = safetensors.torch.save(
                weights.backbone_trainer | {"projection": torch.tensor(weights.projection)}
            )
        written = [(each.cluster, each.published) for name, each in pool.members.items() if name in pool.changed]
        self._store.save(blobs, pool.changed - pool.members.keys(), written, verdict)
        pool.changed.clear()

    def close(self) -> None:
        self._store.close()
