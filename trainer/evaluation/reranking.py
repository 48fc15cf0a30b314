"""k-reciprocal re-ranking (Zhong et al., 2017), on sparse matrices."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ...core.gallery.index import neighbours

NEIGHBOURS = 20  # the paper's k1
SMOOTHING_NEIGHBOURS = 6  # its k2
ORIGINAL_WEIGHT = 0.3  # its lambda


def reranked(queries: np.ndarray, gallery: np.ndarray) -> Iterator[np.ndarray]:
    """A row of similarities to the gallery for each query. Each depends on all the other pictures."""
    everyone = np.concatenate([queries, gallery])
    others = neighbours(everyone, min(NEIGHBOURS, len(everyone) - 1), exact=True)[1]
    nearest = np.column_stack([np.arange(len(everyone)), others])  # the paper counts a picture as its own neighbour
    mutual, half = _mutual(nearest), _mutual(nearest[:, : NEIGHBOURS // 2 + 1])
    # A neighbour brings its own close neighbours along, if two thirds of them are in the set already.
    shared = (mutual @ half.T).multiply(mutual).multiply(1 / half.sum(1).clip(1)[None]).tocsr()
    expanded = (mutual + (shared > 2 / 3) @ half).tocsr()
    for row, span in enumerate(map(slice, expanded.indptr[:-1], expanded.indptr[1:])):
        weights = np.exp(everyone[expanded.indices[span]] @ everyone[row] - 1)
        expanded.data[span] = weights / weights.sum()
    smoothing = nearest[:, :SMOOTHING_NEIGHBOURS]
    codes = (_graph(smoothing) @ expanded / smoothing.shape[1]).tocsr()
    by_neighbour = codes[len(queries) :].tocsc()
    for row, query in enumerate(queries):
        code = codes[[row]]
        others = by_neighbour[:, code.indices].tocoo()
        overlap = np.bincount(others.row, np.minimum(others.data, code.data[others.col]), len(gallery))
        yield (1 - ORIGINAL_WEIGHT) * overlap / (2 - overlap) + ORIGINAL_WEIGHT * (gallery @ query)


def _graph(nearest: np.ndarray) -> Any:
    rows, count = nearest.shape
    return sparse.csr_array((np.ones(nearest.size), nearest.flatten(), np.arange(rows + 1) * count), (rows, rows))


def _mutual(nearest: np.ndarray) -> Any:
    return _graph(nearest).multiply(_graph(nearest).T).tocsr()
