"""Whole people who are never trained on, so that the gate and calibration meet them as strangers."""

from collections.abc import Collection, Sequence

import numpy as np

from ...core.groups import members
from ...core.records import Cluster
from .pool import picture_hash

HELD_PEOPLE = (6, 40)  # a tenth of the pool's, within these
HELD_TRACKS = 100  # more people are held until they have this many
MOST_SHARE = 0.25  # of the tracks, when someone is added
RELEASE_SHARE = 0.4  # of the tracks; past this, whoever is seen most is learnt from after all


def hold_back(
    clusters: Sequence[Cluster], people: np.ndarray, held: Collection[str], untrained: Collection[str]
) -> set[str]:
    """The tracks to keep out of training.

    Args:
        people: each cluster's person.
        held: tracks that were held back until now. They stay, and their people's new tracks join them.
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
    everyone = {cluster.track for cluster in clusters}
    chosen = set().union(everyone.intersection(held), *kept)
    kept.sort(key=len)
    while kept and len(chosen) > RELEASE_SHARE * len(everyone):
        chosen -= kept.pop()
    wanted, most = np.clip((people.max(initial=0) + 1) // 10, *HELD_PEOPLE), MOST_SHARE * len(everyone)
    for _, tracks in sorted(eligible, key=lambda each: each[0]):
        if (len(kept) < wanted or len(chosen) < HELD_TRACKS) and len(chosen) + len(tracks) <= most:
            kept.append(tracks)
            chosen |= tracks
    # Where everyone is known already, the gate makes do with new tracks of known people.
    if not kept:
        spare = sorted((picture_hash(each), each.track) for each in clusters if each.track in untrained)
        chosen.update(track for _, track in spare[: max(int(min(HELD_TRACKS, most)) - len(chosen), 0)])
    return chosen
