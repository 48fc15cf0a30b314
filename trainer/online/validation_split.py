"""The validation split: whole people kept out of training, chosen by hash. The gate and calibration use them."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from ...core.groups import group_indices
from ...core.records import Cluster
from ..fitting.hashing import picture_hash, stable_uniform
from ..labelled import LabelledCrops
from .validation_tasks import MIN_QUERIES

# Heuristic values: a trade between the gate's precision and what is left to train on.
HELD_PEOPLE = (6, 40)  # a tenth of the pool's, within these
HELD_TRACKS = 100  # more people are held until they have this many
MAX_SHARE = 0.25  # of the tracks, when someone is added
RELEASE_SHARE = 0.4  # of the tracks; past this, whoever is seen most is learnt from after all
MAX_LABELLED_PEOPLE = 50  # held out of a labelled set


def choose_validation_tracks(
    clusters: Sequence[Cluster], people: np.ndarray, held: Collection[str], untrained: Collection[str]
) -> set[str]:
    """The tracks to keep out of training.

    Args:
        people: each cluster's person.
        held: tracks that were held back until now. They stay, and their people's new tracks join them.
        untrained: other tracks that no training has seen. Only people with no others are newly held back.
    """
    kept, eligible = [], []
    for rows in group_indices(people):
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
    wanted, most = np.clip((people.max(initial=0) + 1) // 10, *HELD_PEOPLE), MAX_SHARE * len(everyone)
    for _, tracks in sorted(eligible, key=lambda each: each[0]):
        if (len(kept) < wanted or len(chosen) < HELD_TRACKS) and len(chosen) + len(tracks) <= most:
            kept.append(tracks)
            chosen |= tracks
    # Where everyone is known already, the gate makes do with new tracks of known people.
    if not kept:
        spare = sorted((picture_hash(each), each.track) for each in clusters if each.track in untrained)
        chosen.update(track for _, track in spare[: max(int(min(HELD_TRACKS, most)) - len(chosen), 0)])
    return chosen


def split_labelled(labelled: LabelledCrops) -> tuple[LabelledCrops, LabelledCrops]:
    """Labelled people as a training and a validation set, for when there are neither tracks nor a probe set."""
    repeated = sorted((person for person, count in Counter(labelled.people).items() if count > 1), key=stable_uniform)
    count = min(max(MIN_QUERIES, len(repeated) // 10), MAX_LABELLED_PEOPLE)
    held = set(repeated[:count]) if len(repeated) >= 2 * count else set()
    rows = list(zip(labelled.jpegs, labelled.people, labelled.cameras))
    # Without cameras every other picture of a person is a match, even of someone seen on one camera only.
    validation = [(jpeg, person, "") for jpeg, person, _ in rows if person in held]
    return LabelledCrops(*zip(*(row for row in rows if row[1] not in held))), LabelledCrops(*zip(*validation))
