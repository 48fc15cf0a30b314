"""Nearest neighbours by cosine. Only this module and scan_index.py import FAISS."""

import json
import math
import threading
from collections.abc import Mapping, Sequence
from typing import Any, Self

import faiss
import numpy as np

from ..models import devices
from .cluster_info import EVERYTHING, Filter

# The sizes were chosen for speed and recall on the made-up gallery of benchmarks/serving/scale.py.
EXACT_UP_TO = 20_000  # rows; an exact search of this many takes about as long as an approximate one
CANDIDATES = 500  # found by their PQ codes, then re-ranked exactly
WANTED_RECALL = 0.992  # recall@10 against exact search, from which `nprobe` is chosen
TRIAL_QUERIES = 200  # that the recall is measured with
TRAINING_ROWS_PER_LIST = 40  # FAISS asks for at least 39
REBUILD_GROWTH = 3  # the quantisers are trained again when the index has grown this many times
REBUILD_WASTE = 0.25  # or when this share of its rows has been removed
GPU_MAX_RESULTS = 2048  # FAISS's limit on k
ALL_ROWS = slice(None)
COLUMNS = {
    "numbers": np.int64,
    "cameras": np.int32,
    "starts": np.float64,
    "ends": np.float64,
    "alive": np.bool_,
    "shown": np.bool_,
}


def gpus() -> int:
    return 0 if devices.cuda_index() is None else faiss.get_num_gpus()


class VectorIndex:
    """Exact search while it is small; IVF-PQ with exact re-ranking once it is large. Every score is exact.

    One thread may add, remove and rebuild while any number search. Clusters must be added by rising number.
    """

    def __init__(self, dimension: int) -> None:
        self._vectors = np.zeros((0, dimension), np.float32)
        self._columns = {name: np.zeros(0, kind) for name, kind in COLUMNS.items()}
        self._cameras: dict[str, int] = {}
        self._rows = self._removed = self._rows_when_built = self._probes = 0
        self._codes: Any = None  # its ids are rows
        self._on_gpu = False
        self._lock = threading.Lock()  # FAISS crashes if it is changed during a search

    def __len__(self) -> int:
        return self._rows - self._removed

    @property
    def numbers(self) -> np.ndarray:
        return self._column("numbers")[self._column("alive")]

    def add(
        self,
        numbers: Sequence[int] | np.ndarray,
        vectors: np.ndarray,
        cameras: Sequence[str] = ("",),
        starts: Sequence[float] | np.ndarray = (0,),
        ends: Sequence[float] | np.ndarray = (0,),
    ) -> None:
        with self._lock:
            span = slice(self._rows, self._rows + len(numbers))
            if span.stop > len(self._vectors):
                self._resize(span.stop + span.stop // 16)
            codes = [self._cameras.setdefault(camera, len(self._cameras)) for camera in cameras]
            for name, values in zip(COLUMNS, (numbers, codes, starts, ends, True, True)):
                self._columns[name][span] = values
            self._vectors[span], self._rows = vectors, span.stop
            if self._on_gpu:
                self._codes.add(self._vectors[span])
            elif self._codes:
                self._codes.add_with_ids(self._vectors[span], np.arange(span.start, span.stop))

    def remove(self, numbers: Sequence[int] | np.ndarray) -> None:
        if not (len(numbers) and self._rows):
            return
        with self._lock:
            rows = self._held(np.asarray(numbers))
            self._removed += len(rows)
            self._vectors[rows] = 0
            for name in COLUMNS.keys() - {"numbers"}:
                self._columns[name][rows] = 0
            if self._codes and len(rows) and not self._on_gpu:  # a GPU index cannot remove; its hits are filtered
                _remove_codes(self._codes, rows)

    def hide(self, numbers: Sequence[int] | np.ndarray) -> None:
        """Leave these out of searches, and show all others."""
        with self._lock:
            self._column("shown")[:] = self._column("alive")
            self._column("shown")[self._held(np.asarray(numbers))] = False

    def rebuild_if_due(self) -> None:
        """Drop removed rows and train the quantisers again, if enough has changed. Searches go on meanwhile."""
        grown = len(self) > max(EXACT_UP_TO, REBUILD_GROWTH * self._rows_when_built)
        if not (grown or self._removed > REBUILD_WASTE * self._rows):
            return
        kept = np.flatnonzero(self._column("alive"))
        codes = self._build_faiss_index(kept) if len(kept) > EXACT_UP_TO else None
        with self._lock:
            for array in (self._vectors, *self._columns.values()) if self._removed else ():
                for start in range(0, len(kept), 10_000):  # in place, as a copy would double the memory
                    part = kept[start : start + 10_000]
                    array[start : start + len(part)] = array[part]
            self._rows, self._removed, self._rows_when_built = len(kept), 0, len(kept) if codes else 0
            self._resize(self._rows)
            self._codes, self._on_gpu = codes, bool(codes and gpus())
            self._probes = 0 if self._on_gpu or not codes else _lists(codes)
        if self._probes:
            self._probes = self._tune_nprobe()

    def search(
        self, vector: np.ndarray, limit: int, cluster_filter: Filter = EVERYTHING
    ) -> tuple[list[tuple[int, float]], int]:
        """Numbers and cosines, best first; and how many rows the filter kept."""
        faiss.omp_set_num_threads(1)  # for this thread: one query is too small to share out
        vector = np.ascontiguousarray(vector, np.float32)
        with self._lock:
            allowed = self._allowed(cluster_filter)
            count = int(np.count_nonzero(allowed))
            rows = np.zeros(0, np.int64)
            if self._codes and count > EXACT_UP_TO:
                rows = self._candidates(vector, max(CANDIDATES, 4 * limit), allowed, count, self._probes)
            if len(rows) < min(limit, count):
                rows = np.flatnonzero(allowed)
            rows, scores = self._best(vector, rows, limit)
            return list(zip(self._columns["numbers"][rows].tolist(), scores.tolist())), count

    def rows_of(
        self, numbers: np.ndarray, cluster_filter: Filter = EVERYTHING
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those of `numbers` that are held, their vectors, and whether the filter keeps each."""
        with self._lock:
            rows = self._held(numbers)
            return self._columns["numbers"][rows], self._vectors[rows], self._allowed(cluster_filter, rows)

    def ends_within(self, cluster_filter: Filter) -> tuple[np.ndarray, np.ndarray]:
        """The numbers and ends of all that the filter keeps."""
        with self._lock:
            allowed = self._allowed(cluster_filter)
            return self._column("numbers")[allowed], self._column("ends")[allowed]

    def arrays(self) -> dict[str, np.ndarray]:
        """All that `from_arrays` needs, without copies. For the thread that writes."""
        on_cpu = self._codes and not self._on_gpu
        return {name: self._column(name) for name in COLUMNS} | {
            "vectors": self._vectors[: self._rows],
            "camera_names": np.array(json.dumps(list(self._cameras))),
            "tuning": np.array([self._rows_when_built if on_cpu else 0, self._probes]),
            "codes": faiss.serialize_index(self._codes) if on_cpu else np.zeros(0, np.uint8),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        index = cls(0)
        index._vectors = np.require(arrays["vectors"], requirements="O")
        index._columns = {name: arrays[name].copy() for name in COLUMNS}
        index._cameras = {name: code for code, name in enumerate(json.loads(str(arrays["camera_names"])))}
        index._rows = len(index._vectors)
        index._removed = index._rows - int(index._column("alive").sum())
        index._rows_when_built, index._probes = arrays["tuning"].tolist()
        codes = arrays["codes"]
        index._codes = faiss.deserialize_index(codes) if len(codes) else None
        return index

    def _column(self, name: str) -> np.ndarray:
        return self._columns[name][: self._rows]

    def _resize(self, rows: int) -> None:
        """The allocator moves a large block's pages, and copies nothing."""
        for array in (self._vectors, *self._columns.values()):
            array.resize((rows, *array.shape[1:]), refcheck=False)

    def _held(self, numbers: np.ndarray) -> np.ndarray:
        """The rows, rising, of those of `numbers` that are held."""
        if not self._rows:
            return np.zeros(0, np.int64)
        rows = np.searchsorted(self._column("numbers"), numbers).clip(max=self._rows - 1)
        return np.unique(rows[(self._column("numbers")[rows] == numbers) & self._column("alive")[rows]])

    def _allowed(self, cluster_filter: Filter, rows: np.ndarray | slice = ALL_ROWS) -> np.ndarray:
        return kept_by(cluster_filter, self._columns, self._cameras, slice(self._rows) if rows is ALL_ROWS else rows)

    def _candidates(self, vector: np.ndarray, wanted: int, allowed: np.ndarray, count: int, probes: int) -> np.ndarray:
        if self._on_gpu:  # exact, but it ignores selectors
            rows = self._codes.search(vector[None], GPU_MAX_RESULTS)[1][0]
        else:
            bits = np.packbits(allowed, bitorder="little") if count < len(self) else None
            # The fewer that a filter keeps, the further away its best matches lie.
            parameters = faiss.SearchParametersIVF()
            parameters.nprobe = min(_lists(self._codes), math.ceil(probes * (len(self) / count) ** 0.25))
            selector = None if bits is None else faiss.IDSelectorBitmap(bits)  # pyright: ignore[reportCallIssue]
            parameters.sel = selector
            rows = self._codes.search(vector[None], wanted, params=parameters)[1][0]
        return np.sort(rows[(rows >= 0) & allowed[rows]])

    def _best(self, vector: np.ndarray, rows: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
        scores, pointer = np.empty(len(rows), np.float32), faiss.swig_ptr
        if len(rows):
            faiss.fvec_inner_products_by_idx(  # pyright: ignore[reportAttributeAccessIssue]
                pointer(scores), pointer(vector), pointer(self._vectors), pointer(rows), len(vector), 1, len(rows)
            )
        close = slice(None)
        if len(rows) > limit:  # only the best need sorting
            close = np.flatnonzero(scores >= np.partition(scores, -limit)[-limit])
        order = np.argsort(-scores[close], kind="stable")[:limit]
        return rows[close][order], scores[close][order]

    def _build_faiss_index(self, rows: np.ndarray) -> Any:
        dimension = self._vectors.shape[1]
        if gpus():
            codes: Any = faiss.index_cpu_to_gpus_list(faiss.IndexFlatIP(dimension), gpus=[devices.cuda_index() or 0])
        else:
            lists = round(math.sqrt(len(rows)))
            parts = dimension // next(width for width in (4, 2, 1) if dimension % width == 0)
            sample = self._vectors[np.random.default_rng(0).choice(rows, TRAINING_ROWS_PER_LIST * lists, replace=False)]
            inner: Any = faiss.index_factory(dimension, f"IVF{lists},PQ{parts}x4fs", faiss.METRIC_INNER_PRODUCT)
            inner.cp.niter = 8
            codes = faiss.IndexPreTransform(_opq_rotation(sample, parts), inner)
            codes.train(sample)
        for start in range(0, len(rows), 10_000):
            codes.add(self._vectors[rows[start : start + 10_000]])
        return codes

    def _tune_nprobe(self) -> int:
        """The smallest `nprobe` that reaches WANTED_RECALL. Rows serve as queries, and their own hits do not count."""
        queries = self._vectors[np.random.default_rng(1).choice(self._rows, TRIAL_QUERIES)]
        truth = faiss.knn(queries, self._vectors[: self._rows], 11, faiss.METRIC_INNER_PRODUCT)[1][:, 1:]
        probes, alive = 8, self._column("alive")
        while probes < _lists(self._codes):
            found = (self._candidates(query, CANDIDATES, alive, len(self), probes) for query in queries)
            if np.mean([np.isin(best, rows) for best, rows in zip(truth, found)]) >= WANTED_RECALL:
                break
            probes = probes * 3 // 2
        return min(probes * 5 // 4, _lists(self._codes))  # with a margin for sampling error, and for growth


def kept_by(
    cluster_filter: Filter,
    columns: Mapping[str, np.ndarray],
    cameras: Mapping[str, int],
    rows: np.ndarray | slice = ALL_ROWS,
) -> np.ndarray:
    """Which of an index's rows are shown, and pass the filter. `cameras` has each name's code in that column."""
    allowed = columns["shown"][rows]
    if cluster_filter.cameras:
        codes = [cameras[camera] for camera in cluster_filter.cameras if camera in cameras]
        allowed = allowed & _among(columns["cameras"][rows], codes)
    if cluster_filter.since > -math.inf:
        allowed = allowed & (columns["ends"][rows] >= cluster_filter.since)
    if cluster_filter.until < math.inf:
        allowed = allowed & (columns["starts"][rows] <= cluster_filter.until)
    return allowed


def neighbours(vectors: np.ndarray, count: int, threads: int = 1, exact: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """For each unit row, the cosines and rows of its `count` nearest others, best first.

    Many rows are searched approximately, unless `exact` is set.
    """
    vectors = np.ascontiguousarray(vectors, np.float32)
    faiss.omp_set_num_threads(threads)
    if exact or len(vectors) <= EXACT_UP_TO:
        scores, rows = faiss.knn(vectors, vectors, count + 1, faiss.METRIC_INNER_PRODUCT)
    else:
        index = VectorIndex(vectors.shape[1])
        index.add(np.arange(len(vectors)), vectors)
        index.rebuild_if_due()
        scored: Any = index._codes  # on a GPU this is exact already
        if not index._on_gpu:
            scored = faiss.IndexRefine(index._codes, _flat(vectors))
            scored.k_factor, faiss.extract_index_ivf(index._codes).nprobe = 3, index._probes
        parts = [scored.search(vectors[start : start + 2000], count + 1) for start in range(0, len(vectors), 2000)]
        scores, rows = map(np.concatenate, zip(*parts))
    # Among duplicates, a row need not be its own first hit.
    others = np.argsort(rows == np.arange(len(rows))[:, None], axis=1, kind="stable")[:, :count]
    return np.take_along_axis(scores, others, 1), np.take_along_axis(rows, others, 1)


def _remove_codes(codes: Any, rows: np.ndarray) -> None:
    """FastScan leaves a code in each slot that it frees, and ORs the next one into it. So those slots are zeroed."""
    inner: Any = faiss.extract_index_ivf(codes)
    lists: Any = faiss.downcast_InvertedLists(inner.invlists)
    sizes, zeros = [lists.list_size(number) for number in range(lists.nlist)], np.zeros(lists.packer.code_size, "u1")
    pack = getattr(lists.packer, "pack_1_c", lists.packer.pack_1)  # newer releases wrap the one that takes pointers
    codes.remove_ids(rows)
    for number, before in enumerate(sizes):
        after = lists.list_size(number)
        for slot in range(after, min(before, after + -after % lists.n_per_block)):  # later blocks are dropped whole
            pack(faiss.swig_ptr(zeros), slot, lists.get_codes(number))


def _opq_rotation(sample: np.ndarray, parts: int) -> Any:
    """Parametric OPQ (Ge et al., 2013): principal directions are dealt out evenly among the sub-quantisers.

    FAISS has only the iterative OPQ, which makes a build 1.5 to 3 times as long, for searches that are no faster.
    """
    directions = np.linalg.eigh(np.cov(sample.T))[1].T.reshape(-1, parts, sample.shape[1])
    directions[1::2] = directions[1::2, ::-1].copy()
    rotation: Any = faiss.LinearTransform(sample.shape[1], sample.shape[1])
    faiss.copy_array_to_vector(directions.swapaxes(0, 1).astype(np.float32).ravel(), rotation.A)
    rotation.is_trained = True
    return rotation


def _among(values: np.ndarray, wanted: list[int]) -> np.ndarray:
    return np.isin(values, wanted, kind="sort" if len(wanted) < 12 else "table")  # comparing is quicker for a few


def _lists(codes: Any) -> int:
    return faiss.extract_index_ivf(codes).nlist


def _flat(vectors: np.ndarray) -> Any:
    flat: Any = faiss.IndexFlatIP(vectors.shape[1])
    flat.add(vectors)
    return flat
