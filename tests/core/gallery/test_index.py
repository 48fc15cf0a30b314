import threading

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from passerby.core.gallery import index as module
from passerby.core.gallery.cluster_info import Filter
from passerby.core.gallery.index import VectorIndex, neighbours
from passerby.core.models.embedder import l2_normalise

COUNT = 6000
RNG = np.random.default_rng(0)
VECTORS = l2_normalise(
    RNG.normal(size=(600, 32))[RNG.integers(600, size=COUNT)] + 0.4 * RNG.normal(size=(COUNT, 32))
).astype("f4")
NUMBERS, TIMES = 10 + 3 * np.arange(COUNT), np.arange(COUNT, dtype=float)


@pytest.fixture
def index(monkeypatch):
    monkeypatch.setattr(module, "EXACT_UP_TO", 2000)
    index = VectorIndex(32)
    index.add(NUMBERS, VECTORS, [f"cam{row % 100}" for row in range(COUNT)], TIMES, TIMES + 1)
    index.rebuild_if_due()
    assert len(index.arrays()["codes"])
    return index


def recall(index, kept, cluster_filter=module.EVERYTHING):
    hits = []
    for query in VECTORS[::97]:
        found, searched = index.search(query, 10, cluster_filter)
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
    assert recall(VectorIndex.from_arrays(arrays), TIMES % 2 == 1) > 0.98
    index.rebuild_if_due()
    assert (len(index.arrays()["vectors"]), recall(index, TIMES % 2 == 1) > 0.98) == (COUNT // 2, True)


def test_it_can_change_during_searches(index):
    def churn():
        for turn in range(1, 9):
            index.add(10**6 * turn + np.arange(2000), -VECTORS[:2000])
            index.remove(10**6 * turn + np.arange(2000))
            index.rebuild_if_due()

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


class Turnover(RuleBasedStateMachine):
    """Against exact search. Few candidates are scored, so a row whose code is wrong is missed."""

    def __init__(self):
        super().__init__()
        self.index, self.held, self.rng = VectorIndex(32), {}, np.random.default_rng(0)
        self.added = 0
        self.add(2500)
        self.index.rebuild_if_due()

    @rule(count=st.integers(1, 400))
    def add(self, count):
        numbers, self.added = self.added + np.arange(count), self.added + count
        vectors = l2_normalise(self.rng.normal(size=(count, 32))).astype("f4")
        self.index.add(numbers, vectors)
        self.held |= dict(zip(numbers.tolist(), vectors))

    @precondition(lambda self: len(self.held) > 2400)
    @rule(count=st.integers(1, 400), oldest=st.booleans())
    def remove(self, count, oldest):
        numbers = list(self.held)[:count] if oldest else self.rng.choice(list(self.held), count, False).tolist()
        self.index.remove(numbers)
        for number in numbers:
            del self.held[number]

    @rule()
    def rebuild_if_due(self):
        self.index.rebuild_if_due()

    @rule()
    def save_and_load(self):
        self.index = VectorIndex.from_arrays({name: array.copy() for name, array in self.index.arrays().items()})

    @invariant()
    def each_is_found_by_its_own_vector(self):
        assert self.index.numbers.tolist() == list(self.held)
        for number in [*list(self.held)[-40:], *list(self.held)[::100]]:
            found = [each for each, _ in self.index.search(self.held[number], 3)[0]]
            assert (found[0], set(found) <= self.held.keys()) == (number, True)


def test_any_turnover_keeps_every_row_findable(monkeypatch):
    monkeypatch.setattr(module, "EXACT_UP_TO", 1900)
    monkeypatch.setattr(module, "CANDIDATES", 12)
    run_state_machine_as_test(Turnover, settings=settings(max_examples=6, stateful_step_count=12))


def test_a_removed_rows_code_is_not_saved(index):
    """Whatever a row held, the same bytes are saved once it is gone."""
    saved = []
    for vector in (VECTORS[7], l2_normalise(VECTORS[7] + 0.1 * RNG.normal(size=32))):
        copy = VectorIndex.from_arrays({name: array.copy() for name, array in index.arrays().items()})
        copy.add([10**6], vector[None])
        copy.remove([10**6])
        saved.append(copy.arrays()["codes"].tobytes())
    assert saved[0] == saved[1]


@pytest.mark.parametrize(("device", "used"), [("auto", [[0]]), ("cuda:1", [[1]]), ("cpu", [])])
def test_neighbours_on_a_stand_in_for_a_gpu(monkeypatch, device, used):
    asked = []
    monkeypatch.setattr(module, "EXACT_UP_TO", 2000)
    monkeypatch.setattr("passerby.core.models.devices._device", device)
    monkeypatch.setattr(module.faiss, "get_num_gpus", lambda: 2)
    monkeypatch.setattr(module.faiss, "index_cpu_to_gpus_list", lambda flat, gpus: asked.append(gpus) or flat)
    assert (neighbours(VECTORS[:2500], 5)[1][:, 0] != np.arange(2500)).all()
    assert asked == used
