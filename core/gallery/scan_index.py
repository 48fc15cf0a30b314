"""An exhaustive index of 8-bit codes, which takes clusters in any order.

IVF does not suit it, as its queries are texts and lie far from all of its rows.
"""

import threading
from collections.abc import Sequence
from typing import Any

import faiss
import numpy as np

from .cluster_info import Filter
from .index import kept_by

MAX_COMPONENT = 0.25  # of a unit vector; larger ones are clipped
COLUMNS = {"numbers": np.int64, "cameras": np.int32, "starts": np.float64, "ends": np.float64, "shown": np.bool_}
NO_ROW = -1


class ScanIndex:
    """One thread may add and remove while any number search. Adding a cluster again replaces it."""

    def __init__(self, dimension: int) -> None:
        kind = faiss.ScalarQuantizer.QT_8bit_uniform
        self._codes: Any = faiss.IndexScalarQuantizer(dimension, kind, faiss.METRIC_INNER_PRODUCT)
        self._codes.train(np.full((2, dimension), MAX_COMPONENT, np.float32) * np.array([[-1], [1]], np.float32))
        self._columns = {name: np.zeros(0, each) for name, each in COLUMNS.items()}
        self._cameras: dict[str, int] = {}
        self._rows: dict[int, int] = {}  # by cluster number
        self._free: list[int] = []
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._rows)

    def add(
        self,
        numbers: Sequence[int],
        vectors: np.ndarray,
        cameras: Sequence[str],
        starts: Sequence[float],
        ends: Sequence[float],
    ) -> None:
        codes = self._codes.sa_encode(np.ascontiguousarray(vectors, np.float32))
        with self._lock:
            new = [number for number in dict.fromkeys(numbers) if number not in self._rows]
            if len(new) > len(self._free):
                self._grow(len(new) + self._codes.ntotal // 16)
            self._rows |= {number: self._free.pop() for number in new}
            rows = [self._rows[number] for number in numbers]
            places = [self._cameras.setdefault(camera, len(self._cameras)) for camera in cameras]
            for name, values in zip(COLUMNS, (numbers, places, starts, ends, True)):
                self._columns[name][rows] = values
            self._stored()[rows] = codes

    def remove(self, numbers: Sequence[int]) -> None:
        if not self._rows.keys() & numbers:  # without the lock, which a search may be holding
            return
        with self._lock:
            rows = [self._rows.pop(number) for number in numbers if number in self._rows]
            self._stored()[rows], self._columns["shown"][rows] = 0, False
            self._free += rows

    def search(
        self, vector: np.ndarray, limit: int, cluster_filter: Filter, hidden: Sequence[int] = ()
    ) -> tuple[np.ndarray, int]:
        """The best clusters' numbers, and how many the filter kept."""
        faiss.omp_set_num_threads(1)
        with self._lock:
            allowed = kept_by(cluster_filter, self._columns, self._cameras) & ~np.isin(self._columns["numbers"], hidden)
            if not (count := int(np.count_nonzero(allowed))):
                return np.zeros(0, np.int64), 0
            bits, parameters = np.packbits(allowed, bitorder="little"), faiss.SearchParameters()
            parameters.sel = selector = faiss.IDSelectorBitmap(bits)  # pyright: ignore[reportCallIssue]
            rows = self._codes.search(np.array([vector], np.float32), min(limit, count), params=parameters)[1][0]
            del selector  # FAISS does not hold on to it
            return self._columns["numbers"][rows[rows != NO_ROW]], count

    def rows_of(self, numbers: np.ndarray, cluster_filter: Filter) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those of `numbers` that are held, their vectors, and whether the filter keeps each."""
        with self._lock:
            rows = np.array([self._rows[each] for each in np.unique(numbers).tolist() if each in self._rows], int)
            allowed = kept_by(cluster_filter, self._columns, self._cameras, rows)
            return self._columns["numbers"][rows], self._codes.sa_decode(self._stored()[rows]), allowed

    def _stored(self) -> np.ndarray:
        """FAISS's own array."""
        if not self._codes.ntotal:
            return np.zeros((0, self._codes.code_size), np.uint8)
        flat = faiss.rev_swig_ptr(self._codes.codes.data(), self._codes.codes.size())
        return flat.reshape(self._codes.ntotal, self._codes.code_size)

    def _grow(self, rows: int) -> None:
        before = self._codes.ntotal
        self._codes.add_sa_codes(np.zeros((rows, self._codes.code_size), np.uint8))
        self._columns = {name: np.pad(column, (0, rows)) for name, column in self._columns.items()}
        self._free += reversed(range(before, before + rows))
