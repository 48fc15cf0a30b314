"""Tracks that pass from one person to another are cut in two before they are learnt from."""

import numpy as np

from .material import Material, members

STRANGER_QUANTILE = 0.9
STRANGER_PAIRS = 20_000


def split_switches(material: Material, vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each unlabelled crop, whether it comes after a switch: the two sides look no more alike than strangers can."""
    after_switch = np.zeros(material.unlabelled, bool)
    threshold = _stranger_similarity(material, vectors, rng)
    for crops in members(material.cluster_of):
        if len(crops) > 1:
            running = vectors[crops].cumsum(0)
            before, counts = running[:-1], np.arange(1, len(crops))
            across = (before * (running[-1] - before)).sum(1) / (counts * counts[::-1])
            if across.min() < threshold:
                after_switch[crops[across.argmin() + 1 :]] = True
    return after_switch


def _stranger_similarity(material: Material, vectors: np.ndarray, rng: np.random.Generator) -> float:
    first, second = rng.integers(material.unlabelled, size=(2, STRANGER_PAIRS))
    track = material.separation.track[material.cluster_of]
    similarities = (vectors[first] * vectors[second]).sum(1)[track[first] != track[second]]
    return float(np.quantile(similarities, STRANGER_QUANTILE)) if len(similarities) else -1.0
