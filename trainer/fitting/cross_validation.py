"""The model of a site with few people: a head in closed form, checked by cross-validation over people.

Holding two of nine people back for good would cost more than the gate could save, and by luck. So the served head
learns from everyone, and a head fitted without each fold of people stands in for it wherever a stranger is needed.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...core.groups import numbered
from ...core.linking.linker import IDENTITY_THRESHOLD
from ...core.models.embedder import Embedder, Fold, Head, resize_crop
from ...core.records import Answer, Cluster, evenly_spaced
from ...core.settings import Settings
from ..labelled import LabelledCrops
from .augment import jitter_box, with_augmented_views
from .head import fit_closed_form, quick_embeddings
from .pseudo_labels import make_pseudo_labels
from .training_set import TrainingSet

# Chosen on sites made from Market-1501's training set, and on Terrace.
FOLDS = 4
JITTERED_CROPS, MAX_VIEWS = 1500, 3  # jittered copies in all, and of any one crop


def cross_validated(
    base: Embedder,
    clusters: list[Cluster],
    people: np.ndarray,
    answers: Sequence[Answer],
    features_of: Callable[[Sequence[Cluster]], np.ndarray],
    settings: Settings,
) -> Embedder:
    """`people` has each cluster's person by the loose threshold, so that nobody is in two folds."""
    views = with_augmented_views(clusters, settings.crop_gap_seconds)
    pool = TrainingSet(views, LabelledCrops(), settings.cluster_gap_seconds, None, answers)
    features = features_of(views)
    rng = np.random.default_rng(settings.seed)
    labels = make_pseudo_labels(
        pool, quick_embeddings(pool, features, None, settings), settings, rng, IDENTITY_THRESHOLD
    )
    # A few people show little of how a picture can vary, and a query's box is never drawn as the detector's was.
    jittered = np.array(evenly_spaced([*range(pool.unlabelled_count)] * MAX_VIEWS, JITTERED_CROPS))
    size = base.backbone.height, base.backbone.width
    nuisance = (
        base.backbone([jitter_box(resize_crop(pool.jpegs[crop], *size), rng) for crop in jittered]) - features[jittered]
    )

    def head_without(held: np.ndarray) -> Head:
        rest = TrainingSet([each for each, out in zip(views, held) if not out], LabelledCrops(), 0)
        crops = ~held[pool.cluster_of]
        theirs = numbered(labels[crops].tolist())
        return fit_closed_form(rest, features[crops], theirs, nuisance[crops[jittered]], settings)

    # People are dealt out from the most seen, so that the folds are of a size.
    fold_of = np.argsort(np.argsort(-np.bincount(people), kind="stable"))[people] % FOLDS
    folds = [
        Fold(tuple(each.id for each, out in zip(clusters, held) if out), head_without(held))
        for held in (fold_of == number for number in range(FOLDS))
        if held.any() and not held.all()
    ]
    return replace(base, name="candidate", head=head_without(np.zeros(len(views), bool)), folds=tuple(folds))
