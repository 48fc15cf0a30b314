"""Whole people who are never trained on, so that the gate and calibration meet them as strangers."""

import hashlib
from collections.abc import Collection, Sequence

import numpy as np

from ..core.groups import members
from ..core.records import Cluster

HELD_PEOPLE = (6, 40)  # a tenth of the pool's, within these
HELD_TRACKS = 100  # more people are held until they have this many
MOST_SHARE = 0.25  # of the tracks, when someone is added
RELEASE_SHARE = 0.4  # of the tracks; past this, whoever is seen most is learnt from after all


def picture_hash(cluster: Cluster) -> int:
    """A random number that follows from the footage alone, and not from its file's name or its start."""
    return int.from_bytes(hashlib.sha256(cluster.crops[0].jpeg).digest()[:8])


def hold_back(
    clusters: Sequence[Cluster], people: np.ndarray, held: Collection[str], untrained: Collection[str]
) -> set[str]:
    """The tracks to keep out of training.

    Args:
        people: each cluster's person.
        held: tracks that were held back until now. Their people stay, unless they prove to have been trained on.
        untrained: other tracks that no training has seen. Only people with no others are newly held back.
    """
    kept, eligible = [], []
    for rows in members(people):
        tracks = {clusters[row].track for row in rows}
        unseen = sum(track in held or track in untrained for track in tracks)
        if any(track in held for track in tracks):
            if 2 * unseen > len(tracks):
                kept.append(tracks)
        elif unseen == len(tracks):
            eligible.append((min(picture_hash(clusters[row]) for row in rows), tracks))
    total, count = len({cluster.track for cluster in clusters}), sum(map(len, kept))
    kept.sort(key=len)
    while count > RELEASE_SHARE * total:
        count -= len(kept.pop())
    wanted = np.clip((people.max(initial=0) + 1) // 10, *HELD_PEOPLE)
    for _, tracks in sorted(eligible, key=lambda each: each[0]):
        if (len(kept) < wanted or count < HELD_TRACKS) and count + len(tracks) <= MOST_SHARE * total:
            kept.append(tracks)
            count += len(tracks)
    return set().union(*kept)
