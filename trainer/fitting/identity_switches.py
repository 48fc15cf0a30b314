"""Tracks that pass from one person to another are cut in two before they are learnt from."""

import numpy as np

from ...core.groups import members
from .training_set import Material

STRANGER_QUANTILE = 0.9
STRANGER_PAIRS = 20_000


def split_switches(material: Material, vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each unlabelled crop, whether it follows a switch: a point whose sides are as unlike as strangers."""
    after_switch = np.zeros(material.unlabelled, bool)
    threshold = _threshold(material, vectors, rng)
    for crops in members(material.cluster_of):
        if len(crops) > 1:
            running = vectors[crops].cumsum(0)
            before, counts = running[:-1], np.arange(1, len(crops))
            across = (before * (running[-1] - before)).sum(1) / (counts * counts[::-1])
            if across.min() < threshold:
                after_switch[crops[across.argmin() + 1 :]] = True
    return after_switch


def _threshold(material: Material, vectors: np.ndarray, rng: np.random.Generator) -> float:
    first, second = rng.integers(material.unlabelled, size=(2, STRANGER_PAIRS))
    track = material.separation.track[material.cluster_of]
    strangers = (vectors[first] * vectors[second]).sum(1)[track[first] != track[second]]
    neighbours = (vectors[:-1] * vectors[1:]).sum(1)[np.diff(material.cluster_of) == 0]
    if not (len(strangers) and len(neighbours)):
        return -1.0
    # Where a few people make most of the tracks, many random pairs are not strangers at all.
    halfway = (np.median(strangers) + np.median(neighbours)) / 2
    return float(min(np.quantile(strangers, STRANGER_QUANTILE), halfway))
