"""The model of a site with few people: a head in closed form, checked by cross-validation over people.

Holding two of nine people back for good would cost more than the gate could save, and by luck. So the served head
learns from everyone, and a head fitted without each fold of people stands in for it wherever a stranger is needed.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...core.groups import numbered
from ...core.linking.linker import LIKELY
from ...core.models.embedder import Embedder, Fold, Head, fit_to
from ...core.records import Answer, Cluster, spread
from ...core.settings import Settings
from .augment import reframe, with_second_views
from .head import fit_closed_form, survey
from .pseudo_labels import guess_people
from .training_set import LabelledCrops, Material

FOLDS = 4
REFRAMED_CROPS, MOST_VIEWS = 1500, 3


def cross_validated(
    base: Embedder,
    clusters: list[Cluster],
    people: np.ndarray,
    answers: Sequence[Answer],
    features_of: Callable[[Sequence[Cluster]], np.ndarray],
    settings: Settings,
) -> Embedder:
    """`people` has each cluster's person, joined wherever in doubt."""
    views = with_second_views(clusters, settings.crop_gap_seconds)
    pool, features = Material(views, LabelledCrops(), settings.cluster_gap_seconds, None, answers), features_of(views)
    rng = np.random.default_rng(settings.seed)
    labels = guess_people(pool, survey(pool, features, None, settings), settings, rng, LIKELY)
    # A few people show little of how a picture can vary, and a query's box is never drawn as the detector's was.
    reframed = np.array(spread([*range(pool.unlabelled)] * MOST_VIEWS, REFRAMED_CROPS))
    size = base.backbone.height, base.backbone.width
    nuisance = base.backbone([reframe(fit_to(pool.jpegs[crop], *size), rng) for crop in reframed]) - features[reframed]

    def head_without(held: np.ndarray) -> Head:
        rest = Material([each for each, out in zip(views, held) if not out], LabelledCrops(), 0)
        crops = ~held[pool.cluster_of]
        theirs = numbered(labels[crops].tolist())
        return fit_closed_form(rest, features[crops], theirs, nuisance[crops[reframed]], settings)

    # People are dealt out from the most seen, so that the folds are of a size.
    fold_of = np.argsort(np.argsort(-np.bincount(people), kind="stable"))[people] % FOLDS
    folds = [
        Fold(tuple(each.id for each, out in zip(clusters, held) if out), head_without(held))
        for held in (fold_of == number for number in range(FOLDS))
        if held.any() and not held.all()
    ]
    return replace(base, name="candidate", head=head_without(np.zeros(len(views), bool)), folds=tuple(folds))
