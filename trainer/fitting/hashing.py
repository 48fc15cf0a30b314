"""Pseudo-random numbers that follow from the data, so that splits and augmentation repeat on any machine."""

from ...core.records import Cluster, digest


def stable_uniform(*parts: object) -> float:
    """A number from 0 to 1 that is always the same for the same parts."""
    return int(digest(*parts)[:12], 16) / 16**12


def picture_hash(cluster: Cluster) -> int:
    """A random number that follows from the footage alone, and not from its file's name or its start."""
    return int(digest(cluster.crops[0].jpeg)[:16], 16)
