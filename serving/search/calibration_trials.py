"""Trial searches, by single crops of people whom the model never trained on.

Training pushes the people that it knows apart, and a stranger falls between them. So trials with known people would
promise too few false matches.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.gallery.cluster_info import Sighting
from ...core.gallery.clusters import Gallery
from ...core.gallery.features import Features
from ...core.groups import members
from ...core.models.embedder import Embedder
from ...core.records import spread

TRIAL_PEOPLE, TRIAL_CROPS = 250, 1000
SPREAD_WEIGHT, CLOSEST_WEIGHT, CLOSEST_SHARE = 1.5, 0.5, 0.01
FEW_AND_MANY_PEOPLE = (20, 200)


@dataclass(frozen=True)
class Sample:
    """Row-aligned."""

    sightings: Sequence[Sighting]
    vectors: np.ndarray
    people: np.ndarray
    tracks: np.ndarray


@dataclass(frozen=True)
class Trials:
    """One person's. Each array has the best evidence of a search by each of some crops."""

    absent: np.ndarray  # with all of their clusters taken out
    runner_up: np.ndarray  # the same, for the second most alike person
    present: np.ndarray  # with only the crop's own track taken out; NaN if they have no other
    present_once: np.ndarray  # with one of those other tracks left, as for someone who was seen once
    crops: int  # that they have in all


@dataclass(frozen=True)
class _Stranger:
    embedder: Embedder
    rows: np.ndarray  # that the embedder never saw
    left_out: np.ndarray  # a mask of the rows that are not surely other people whom it knows


def cohort_offset(cosines: np.ndarray, people: int) -> float:
    """How like the site's other people a query is, by its cosines with all but its best match.

    Among a few people that shows in the spread of the cosines, and among many in the closest of them.
    """
    if not len(cosines):
        return 0.0
    closest = np.sort(cosines)[-1 - int(CLOSEST_SHARE * len(cosines)) :].mean()
    many = np.interp(np.log(max(people, 1)), np.log(FEW_AND_MANY_PEOPLE), (0, 1))
    # By quartiles, as the best match's person may be split, and so be among the others too.
    interquartile = np.ptp(np.quantile(cosines, [0.25, 0.75]))
    return float((1 - many) * SPREAD_WEIGHT * interquartile + many * CLOSEST_WEIGHT * closest)


def run_trials(gallery: Gallery, model: Embedder, sample: Sample) -> Iterator[Trials]:
    strangers = spread(list(_strangers(gallery, model, sample)), TRIAL_PEOPLE)
    crops_each, embedder, vectors = TRIAL_CROPS // max(len(strangers), 1), model, sample.vectors
    rng = np.random.default_rng(0)
    for stranger in strangers:
        if stranger.embedder is not embedder:
            embedder = stranger.embedder
            found, vectors = Features(gallery, embedder).vectors(sample.sightings)
            if len(found) < len(sample.sightings):  # some have just gone
                return
        rows, others = stranger.rows, ~stranger.left_out
        clusters = [(row, gallery.by_number(sample.sightings[row].number)) for row in spread(rows.tolist(), crops_each)]
        crops = spread([(row, crop.jpeg) for row, each in clusters if each for crop in each.crops], crops_each)
        if not (crops and others.any()):
            continue
        cosines = embedder.queries([jpeg for _, jpeg in crops]) @ vectors.T
        absent = np.array([_best_two(each, others, sample.people) for each in cosines])
        present = np.full((len(crops), 2), np.nan)
        for place, (row, _) in enumerate(crops):
            again = (sample.people == sample.people[row]) & (sample.tracks != sample.tracks[row])
            if len(tracks := sample.tracks[again]):
                once = sample.tracks == tracks[rng.integers(len(tracks))]
                present[place] = [_best_two(cosines[place], others | own, sample.people)[0] for own in (again, once)]
        seen = sum(sample.sightings[row].crops for row in rows)
        yield Trials(absent[:, 0], absent[:, 1], present[:, 0], present[:, 1], seen)


def _best_two(cosines: np.ndarray, searched: np.ndarray, people: np.ndarray) -> tuple[float, float]:
    best = np.where(searched, cosines, -np.inf).argmax()
    others = cosines[searched & (people != people[best])]
    offset = cohort_offset(others, people.max() + 1)
    return cosines[best] - offset, (others.max() if len(others) else cosines[best]) - offset


def _strangers(gallery: Gallery, model: Embedder, sample: Sample) -> Iterator[_Stranger]:
    """People who came after the model was made, and then those who are mostly in one of its folds."""
    is_new = np.array([each.number for each in sample.sightings]) >= gallery.first_published_after(model.created)
    people = members(sample.people)
    for person, rows in enumerate(people):
        if is_new[rows].all():
            yield _Stranger(model, rows, sample.people == person)
    # Cross-validation puts all that was trained on in some fold. Otherwise any earlier cluster may have been.
    in_a_fold = {name for fold in model.folds if fold.head for name in fold.clusters}
    is_known = np.array([each.id in in_a_fold for each in sample.sightings]) if in_a_fold else ~is_new
    for fold in model.folds:
        names, embedder = set(fold.clusters), replace(model, head=fold.head) if fold.head else model
        held = np.array([each.id in names for each in sample.sightings])
        for person, rows in enumerate(people):
            if 2 * held[rows].sum() > is_known[rows].sum():
                # A fold's own head stands in for one that knows the whole gallery, so its other strangers are left out.
                left_out = (sample.people == person) | (held & (fold.head is not None))
                yield _Stranger(embedder, rows[(held | is_new)[rows]], left_out)
