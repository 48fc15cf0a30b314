"""Nearest vectors by cosine: the only module that knows FAISS."""

import threading
from collections.abc import Sequence
from typing import Any

import faiss
import numpy as np


class Index:
    def __init__(self, dimension: int) -> None:
        self._index: Any = faiss.index_factory(dimension, "IDMap,Flat", faiss.METRIC_INNER_PRODUCT)
        self._lock = threading.Lock()  # FAISS crashes if it is changed during a search

    def __len__(self) -> int:
        return self._index.ntotal

    def add(self, numbers: Sequence[int], vectors: np.ndarray) -> None:
        with self._lock:
            self._index.add_with_ids(vectors, np.array(numbers, np.int64))

    def remove(self, numbers: Sequence[int]) -> None:
        if numbers:
            with self._lock:
                self._index.remove_ids(np.array(numbers, np.int64))

    def search(self, vector: np.ndarray, limit: int) -> list[tuple[int, float]]:
        with self._lock:
            scores, numbers = self._index.search(vector[None], limit)
        return [(number, score) for number, score in zip(numbers[0].tolist(), scores[0].tolist()) if number >= 0]
