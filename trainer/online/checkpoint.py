"""The trainer's whole state in one SQLite file, so that the pool, the log position and the weights always agree."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from ...core.log import Position
from ...core.records import Cluster, Verdict, decode, encode
from ...core.storage.database import Database
from ...core.storage.trainer_store import FILE_NAME, SCHEMA
from .pool import Member, Pool

VERDICTS_KEPT = 10_000


@dataclass
class Standing:
    architecture: str
    lineage: int
    position: Position = field(default_factory=dict)
    clusters_read: int = 0
    judged: int = 0
    unlearnt_crops: int = 0  # arrived since the head was last fitted
    owed_crops: float = 0  # backbone training that the arrivals have earned
    held_back: list[str] = field(default_factory=list)  # tracks of people who are never trained on
    untrained: list[str] = field(default_factory=list)  # tracks that began since the last round
    unpublished: bool = False  # the weights passed the gate, and their run has not ended
    recipe: str = ""  # a digest of the settings and labels; when it changes, the pool is worth learning again


@dataclass(frozen=True)
class Weights:
    projection: np.ndarray
    tuner: dict[str, torch.Tensor]


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / FILE_NAME, SCHEMA)

    def standing(self) -> Standing | None:
        return decode(record, Standing) if (record := self._database.get("standing")) else None

    def pool(self, capacity: int) -> Pool:
        rows = self._database.rows("SELECT record, published FROM pool ORDER BY arrival")
        return Pool(capacity, (Member(decode(record, Cluster), published) for record, published in rows))

    def weights(self) -> Weights | None:
        """None until the backbone has been trained: a head alone is quicker to fit again than to keep."""
        if not (data := self._database.get("weights")):
            return None
        tensors = safetensors.torch.load(data)
        return Weights(tensors.pop("projection").numpy(), tensors)

    def save(self, standing: Standing, pool: Pool, weights: Weights | None, verdict: Verdict | None = None) -> None:
        database = self._database
        tensors = weights and weights.tuner | {"projection": torch.tensor(weights.projection)}
        with database.transaction():
            database.put("standing", encode(standing))
            database.put("weights", safetensors.torch.save(tensors) if tensors else b"")
            for name in pool.changed:
                database.rows("DELETE FROM pool WHERE id = ?", [name])
            for name, member in pool.members.items():
                if name in pool.changed:
                    database.rows(
                        "INSERT INTO pool VALUES (NULL, ?, ?, ?)", [name, member.published, encode(member.cluster)]
                    )
            if verdict:
                database.rows("INSERT INTO verdicts VALUES (NULL, ?)", [encode(verdict)])
                database.rows("DELETE FROM verdicts WHERE number <= last_insert_rowid() - ?", [VERDICTS_KEPT])
        if not pool.changed <= pool.members.keys():
            database.scrub()
        pool.changed.clear()

    def close(self) -> None:
        self._database.close()
