import threading

import numpy as np
import pytest
from passerby.core import index as module
from passerby.core.embedder import unit
from passerby.core.gallery import Filter
from passerby.core.index import Index, neighbours

COUNT = 6000
RNG = np.random.default_rng(0)
VECTORS = unit(RNG.normal(size=(600, 32))[RNG.integers(600, size=COUNT)] + 0.4 * RNG.normal(size=(COUNT, 32))).astype(
    "f4"
)
NUMBERS, TIMES = 10 + 3 * np.arange(COUNT), np.arange(COUNT, dtype=float)


@pytest.fixture
def index(monkeypatch):
    monkeypatch.setattr(module, "EXACT_UP_TO", 2000)
    index = Index(32)
    index.add(NUMBERS, VECTORS, [f"cam{row % 100}" for row in range(COUNT)], TIMES, TIMES + 1)
    index.tidy()
    assert len(index.arrays()["codes"])
    return index


def recall(index, kept, only=module.EVERYTHING):
    hits = []
    for query in VECTORS[::97]:
        found, searched = index.search(query, 10, only)
        rows = (np.array([number for number, _ in found]) - 10) // 3
        assert (searched, kept[rows].all()) == (kept.sum(), True)
        np.testing.assert_allclose([score for _, score in found], VECTORS[rows] @ query, atol=1e-5)
        hits.append(np.isin(np.argsort(-np.where(kept, VECTORS @ query, -2))[:10], rows))
    return np.mean(hits)


def test_filters_apply_inside_the_search(index):
    assert recall(index, TIMES >= 0) > 0.98
    assert recall(index, TIMES % 100 == 7, Filter(("cam7",))) == 1
    assert recall(index, (TIMES >= 999) & (TIMES <= 4000), Filter(since=1000, until=4000)) > 0.98
    assert index.search(VECTORS[0], 10, Filter(("elsewhere",))) == ([], 0)


def test_removed_rows_are_gone_from_answers_snapshots_and_after_a_rebuild(index):
    index.remove([*NUMBERS[::2], 11, 10**9])
    arrays = {name: array.copy() for name, array in index.arrays().items()}
    assert VECTORS[0].tobytes() not in arrays["vectors"].tobytes()
    assert recall(index, TIMES % 2 == 1) > 0.98
    assert recall(Index.from_arrays(arrays), TIMES % 2 == 1) > 0.98
    index.tidy()
    assert (len(index.arrays()["vectors"]), recall(index, TIMES % 2 == 1) > 0.98) == (COUNT // 2, True)


def test_it_can_change_during_searches(index):
    def churn():
        for turn in range(1, 9):
            index.add(10**6 * turn + np.arange(2000), -VECTORS[:2000])
            index.remove(10**6 * turn + np.arange(2000))
            index.tidy()

    (writer := threading.Thread(target=churn)).start()
    while writer.is_alive():
        assert index.search(VECTORS[5], 1)[0][0][0] == NUMBERS[5]
    assert len(index) == COUNT


@pytest.mark.parametrize("exact_up_to", [2000, 20_000])
def test_neighbours_leave_each_row_out(monkeypatch, exact_up_to):
    monkeypatch.setattr(module, "EXACT_UP_TO", exact_up_to)
    scores = VECTORS[:200] @ VECTORS.T
    np.fill_diagonal(scores, -2)
    assert (neighbours(VECTORS, 20)[1][:200, 0] == scores.argmax(1)).mean() > 0.98
