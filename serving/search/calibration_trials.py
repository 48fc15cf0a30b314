"""Trial searches, by single crops of people whom the model never trained on.

Training pushes the people that it knows apart, and a stranger falls between them. So trials with known people would
promise too few false matches.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.gallery.cluster_info import ClusterInfo
from ...core.gallery.clusters import Gallery
from ...core.gallery.features import FeatureCache
from ...core.groups import group_indices
from ...core.models.embedder import Embedder
from ...core.records import evenly_spaced

# Chosen on sites made from Market-1501's training set, and on Terrace.
TRIAL_PEOPLE, TRIAL_CROPS = 250, 1000  # at most, in all
SPREAD_WEIGHT = 1.5  # among few people, the cohort offset is this many interquartile ranges of the cosines
CLOSEST_WEIGHT = 0.5  # among many, it is this share of the mean of the highest cosines
CLOSEST_SHARE = 0.01  # of the cosines count as the highest
FEW_AND_MANY_PEOPLE = (20, 200)  # over which it passes from the one to the other


@dataclass(frozen=True)
class TrialGallery:
    """Row-aligned."""

    infos: Sequence[ClusterInfo]
    vectors: np.ndarray
    people: np.ndarray
    tracks: np.ndarray


@dataclass(frozen=True)
class TrialScores:
    """One person's. Each array has the best normalised score of a search by each of some crops."""

    impostor: np.ndarray  # with all of their clusters taken out
    runner_up: np.ndarray  # the same, for the second most alike person
    genuine: np.ndarray  # with only the crop's own track taken out; NaN if they have no other
    genuine_once: np.ndarray  # with one of those other tracks left, as for someone who was seen once
    crops: int  # that they have in all


@dataclass(frozen=True)
class _TrialPerson:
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


def run_trials(gallery: Gallery, model: Embedder, sample: TrialGallery) -> Iterator[TrialScores]:
    trial_people = evenly_spaced(list(_unseen_people(gallery, model, sample)), TRIAL_PEOPLE)
    crops_each, embedder, vectors = TRIAL_CROPS // max(len(trial_people), 1), model, sample.vectors
    rng = np.random.default_rng(0)
    for person_tried in trial_people:
        if person_tried.embedder is not embedder:
            embedder = person_tried.embedder
            found, vectors = FeatureCache(gallery, embedder).vectors(sample.infos)
            if len(found) < len(sample.infos):  # some have just gone
                return
        rows, others = person_tried.rows, ~person_tried.left_out
        clusters = [
            (row, gallery.get_by_number(sample.infos[row].number)) for row in evenly_spaced(rows.tolist(), crops_each)
        ]
        crops = evenly_spaced([(row, crop.jpeg) for row, each in clusters if each for crop in each.crops], crops_each)
        if not (crops and others.any()):
            continue
        cosines = embedder.queries([jpeg for _, jpeg in crops]) @ vectors.T
        impostor = np.array([_best_two(each, others, sample.people) for each in cosines])
        genuine = np.full((len(crops), 2), np.nan)
        for place, (row, _) in enumerate(crops):
            again = (sample.people == sample.people[row]) & (sample.tracks != sample.tracks[row])
            if len(tracks := sample.tracks[again]):
                once = sample.tracks == tracks[rng.integers(len(tracks))]
                genuine[place] = [_best_two(cosines[place], others | own, sample.people)[0] for own in (again, once)]
        seen = sum(sample.infos[row].crops for row in rows)
        yield TrialScores(impostor[:, 0], impostor[:, 1], genuine[:, 0], genuine[:, 1], seen)


def _best_two(cosines: np.ndarray, searched: np.ndarray, people: np.ndarray) -> tuple[float, float]:
    best = np.where(searched, cosines, -np.inf).argmax()
    others = cosines[searched & (people != people[best])]
    offset = cohort_offset(others, people.max() + 1)
    return cosines[best] - offset, (others.max() if len(others) else cosines[best]) - offset


def _unseen_people(gallery: Gallery, model: Embedder, sample: TrialGallery) -> Iterator[_TrialPerson]:
    """People who came after the model was made, and then those who are mostly in one of its folds."""
    is_new = np.array([each.number for each in sample.infos]) >= gallery.first_published_after(model.created)
    people = group_indices(sample.people)
    for person, rows in enumerate(people):
        if is_new[rows].all():
            yield _TrialPerson(model, rows, sample.people == person)
    # Cross-validation puts all that was trained on in some fold. Otherwise any earlier cluster may have been.
    in_a_fold = {name for fold in model.folds if fold.head for name in fold.clusters}
    is_known = np.array([each.id in in_a_fold for each in sample.infos]) if in_a_fold else ~is_new
    for fold in model.folds:
        names, embedder = set(fold.clusters), replace(model, head=fold.head) if fold.head else model
        held = np.array([each.id in names for each in sample.infos])
        for person, rows in enumerate(people):
            if 2 * held[rows].sum() > is_known[rows].sum():
                # A fold's own head stands in for one that knows the whole gallery, so its other strangers are left out.
                left_out = (sample.people == person) | (held & (fold.head is not None))
                yield _TrialPerson(embedder, rows[(held | is_new)[rows]], left_out)
