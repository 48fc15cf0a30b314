"""How far two tracks have the same mutual nearest neighbours (after k-reciprocal re-ranking, Zhong et al., 2017)."""

from typing import Any

import numpy as np
from scipy import sparse

from ..gallery.index import neighbours
from .pair_model import PairModel
from .track_times import TrackTimes

# Chosen on Market-1501's training set, and on sites made from it.
CANDIDATES = 48  # nearest tracks by cosine, which are then re-ranked with their timing
NEIGHBOURS = 12  # k: one of two mutual neighbours must be among the other's k nearest
NEIGHBOURS_PER_CAMERA = 2  # so that a track's own camera cannot crowd out the others
TIMING_WEIGHT = 0.5  # of the timing's log likelihood ratio in that re-ranking


def shared_neighbours(
    tracks: TrackTimes, vectors: np.ndarray, model: PairModel, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """n x 2 tracks that share any neighbour, and their overlap from 0 to 1: a Bhattacharyya coefficient."""
    count = len(vectors)
    cosines, nearest = neighbours(vectors, min(CANDIDATES, count - 1), threads)
    priors = model.prior(tracks, np.arange(count)[:, None], nearest)
    cosines = cosines + TIMING_WEIGHT * np.log(priors / model.same_share) / model.slope
    order = np.argsort(-cosines, 1)
    cosines, nearest = np.take_along_axis(cosines, order, 1), np.take_along_axis(nearest, order, 1)
    seen_on, rank_on_camera = tracks.camera[nearest], np.zeros(nearest.shape, int)
    for place in range(nearest.shape[1]):
        rank_on_camera[:, place] = (seen_on[:, :place] == seen_on[:, place, None]).sum(1)

    def graph(weights: np.ndarray) -> Any:
        rows, places = np.nonzero(weights * (nearest >= 0))
        return sparse.csr_array((weights[rows, places], (rows, nearest[rows, places])), (count, count))

    best = graph(np.exp(cosines.clip(-1, 1) - 1) * (rank_on_camera < NEIGHBOURS_PER_CAMERA))
    close = graph(np.broadcast_to(np.arange(nearest.shape[1]) < NEIGHBOURS, nearest.shape))
    weights = best.multiply(best.T).multiply(close + close.T) + sparse.eye_array(count)
    shares = (sparse.diags_array(1 / weights.sum(1)) @ weights).sqrt()
    overlaps = sparse.triu(shares @ shares.T, 1).tocoo()
    return np.column_stack([overlaps.row, overlaps.col]), overlaps.data
