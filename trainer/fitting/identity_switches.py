"""Identity switches: a cluster that passes from one person to another is cut in two before it is learnt from."""

import numpy as np

from ...core.groups import group_indices
from .training_set import TrainingSet

STRANGER_QUANTILE = 0.9  # of strangers' cosines; two sides of a track that score lower are two people; heuristic
STRANGER_PAIRS = 20_000  # sampled to find that quantile


def split_switches(training_set: TrainingSet, vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each unlabelled crop, whether it follows a switch: a point whose sides are as unlike as strangers."""
    after_switch = np.zeros(training_set.unlabelled_count, bool)
    threshold = _threshold(training_set, vectors, rng)
    for crops in group_indices(training_set.cluster_of):
        if len(crops) > 1:
            running = vectors[crops].cumsum(0)
            before, counts = running[:-1], np.arange(1, len(crops))
            across = (before * (running[-1] - before)).sum(1) / (counts * counts[::-1])
            if across.min() < threshold:
                after_switch[crops[across.argmin() + 1 :]] = True
    return after_switch


def _threshold(training_set: TrainingSet, vectors: np.ndarray, rng: np.random.Generator) -> float:
    first, second = rng.integers(training_set.unlabelled_count, size=(2, STRANGER_PAIRS))
    track = training_set.separation.track[training_set.cluster_of]
    strangers = (vectors[first] * vectors[second]).sum(1)[track[first] != track[second]]
    neighbours = (vectors[:-1] * vectors[1:]).sum(1)[np.diff(training_set.cluster_of) == 0]
    if not (len(strangers) and len(neighbours)):
        return -1.0
    # Where a few people make most of the tracks, many random pairs are not strangers at all.
    halfway = (np.median(strangers) + np.median(neighbours)) / 2
    return float(min(np.quantile(strangers, STRANGER_QUANTILE), halfway))
