"""Fitting the head on cached backbone features: per-camera statistics, and a linear projection.

The projection starts in closed form, by within-class whitening and PCA, and may then be trained on the TCP loss.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import dropout, normalize

from ...core.groups import effective_count, group_indices, numbered, sum_by
from ...core.models.embedder import Head, l2_normalise
from ...core.settings import Settings
from .loss_step import LossStep
from .pseudo_labels import PseudoLabels, make_pseudo_labels
from .training_set import TrainingSet

# Chosen on 150 people split off Market-1501's training set; those for few people, on sites made from that set.
PRIOR_TRACKS = 30  # a camera with this many tracks is trusted as much as the site
WHITENING_ROUNDS = 3  # of pseudo-labelling and whitening, in turn
WHITENING_SHRINKAGE = 0.3  # added to the within-class covariance's diagonal, as a share of its mean
FEW_PEOPLE_SHRINKAGE = 1.1  # the same, for a small site
PARTIAL_WHITENING = 0.1  # a direction with ten times the mean variance has it halved; chosen on offices of 40 people
FEW_AND_MANY_PEOPLE = (60, 200)  # over which that fades out
PROJECTION_COLUMN_NORM = 0.6  # the learning rate is set for this
LEARNING_RATE = 3e-4  # AdamW's, for the projection
DESCENT_PHASES = 2  # of descent, with new pseudo-labels after each
STEPS_PER_PHASE = 80
MAX_DROPOUT = 0.1  # the cap on `dropout`, as so few steps overfit little
BATCH_FACTOR = 2  # steps are cheap here, so batches are larger


def fit_head(
    training_set: TrainingSet,
    features: np.ndarray,
    trained: np.ndarray | None,
    settings: Settings,
    rng: np.random.Generator,
    in_time: Callable[[], bool],
) -> tuple[Head, PseudoLabels]:
    """The head to serve, and the next pseudo-labels. `trained` is the projection learnt with the backbone, if any."""
    head, standardised = _start(training_set, features, settings)
    start = head.projection

    def pseudo_labels_by(projection: np.ndarray) -> PseudoLabels:
        vectors = l2_normalise(standardised @ projection)
        return PseudoLabels(training_set, make_pseudo_labels(training_set, vectors, settings, rng), vectors)

    def whitened_by(people: np.ndarray) -> np.ndarray:
        return _whitening(
            standardised, np.concatenate([people, people.max(initial=-1) + 1 + training_set.labels]), start
        )

    if trained is not None:
        # A projection trained with the backbone overfits the pool's people, and one in closed form underfits.
        served = trained
        if settings.whiten:
            people = pseudo_labels_by(trained).people
            served = _partly_whitened(
                standardised, _blend(standardised, trained, whitened_by(people)), training_set, people
            )
        people = pseudo_labels_by(served).people
        return replace(head, projection=served), PseudoLabels(
            training_set, people, l2_normalise(standardised @ trained)
        )

    projection, people = start, training_set.separation.track[training_set.cluster_of]
    for done in range(WHITENING_ROUNDS if settings.whiten else 0):
        if done and not in_time():
            break
        projection = whitened_by(pseudo_labels_by(projection).people if done else people)
    pseudo_labels = pseudo_labels_by(projection)
    for _ in range(DESCENT_PHASES):
        if in_time():
            projection = _train_projection(
                torch.from_numpy(standardised), projection, pseudo_labels, settings, rng, in_time
            )
            pseudo_labels = pseudo_labels_by(projection)
    return replace(head, projection=projection), pseudo_labels


def fit_closed_form(
    training_set: TrainingSet, features: np.ndarray, people: np.ndarray, nuisance: np.ndarray, settings: Settings
) -> Head:
    """A head with no descent, which would overfit a few people.

    Args:
        people: each crop's pseudo-label.
        nuisance: changes of features that leave the person the same.
    """
    head, standardised = _start(training_set, features, settings)
    residuals, changes = _residuals(standardised, people), torch.from_numpy(nuisance / head.spreads[-1])
    within = residuals.T @ residuals / len(residuals) + changes.T @ changes / max(len(changes), 1)
    # The directions between a few people would tell no stranger from them, so those between tracks are kept.
    tracks = training_set.separation.track[training_set.cluster_of]
    return replace(head, projection=_projection(standardised, tracks, within, FEW_PEOPLE_SHRINKAGE, head.projection))


def quick_embeddings(
    training_set: TrainingSet, features: np.ndarray, trained: np.ndarray | None, settings: Settings
) -> np.ndarray:
    """Embeddings of the crops that are quick to make, and need no pseudo-labels."""
    head, standardised = _start(training_set, features, settings)
    if trained is None:
        trained = _whitening(standardised, training_set.separation.track[training_set.cluster_of], head.projection)
    return l2_normalise(standardised @ trained)


def _start(training_set: TrainingSet, features: np.ndarray, settings: Settings) -> tuple[Head, np.ndarray]:
    """The cameras' statistics with a random projection, and the features standardised by them."""
    projection = Head.untrained(features.shape[1], settings.dimension).projection * PROJECTION_COLUMN_NORM
    head = Head(*_camera_statistics(training_set, features, settings.camera_aware), projection)
    return head, head.standardise(features, training_set.cameras)


def _blend(standardised: np.ndarray, *projections: np.ndarray) -> np.ndarray:
    """One projection whose cosines are about the mean of theirs."""
    sample = standardised[:: 1 + len(standardised) // 4000]
    both = np.hstack([each / np.linalg.norm(sample @ each, axis=1).mean() for each in projections])
    vectors = (sample @ both).astype(np.float64)
    main = np.linalg.eigh(vectors.T @ vectors)[1][:, -projections[0].shape[1] :]
    return (both @ main).astype(np.float32)


def _partly_whitened(
    standardised: np.ndarray, projection: np.ndarray, training_set: TrainingSet, people: np.ndarray
) -> np.ndarray:
    """Partly whitened, where there are few people.

    Training on a few people leaves most of the variance in the directions between them. Everyone else is then
    described by whom they resemble, so strangers look alike.
    """
    count = effective_count(people) + training_set.classes
    vectors = l2_normalise(
        sum_by(training_set.cluster_of, standardised[: training_set.unlabelled_count]) @ projection
    ).astype(np.float64)
    strength = np.interp(count, FEW_AND_MANY_PEOPLE, (PARTIAL_WHITENING, 0))
    if not len(vectors) or not strength:
        return projection
    variances, directions = np.linalg.eigh(vectors.T @ vectors)
    return (projection @ directions / np.sqrt(1 + strength * variances / variances.mean())).astype(np.float32)


def _camera_statistics(
    training_set: TrainingSet, features: np.ndarray, by_camera: bool
) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    """Each camera's, shrunk towards the site's: the mean of a few people would describe them, not the camera."""
    site_mean, site_variance = features.mean(0), features.var(0)
    seen = np.concatenate([training_set.separation.track[training_set.cluster_of], -1 - training_set.labels])
    cameras, means, variances = [], [], []
    for crops in group_indices(numbered(training_set.cameras)) if by_camera else []:
        if camera := training_set.cameras[crops[0]]:
            tracks = len(np.unique(seen[crops]))
            trust = tracks / (tracks + PRIOR_TRACKS)
            cameras.append(camera)
            means.append(site_mean + trust * (features[crops].mean(0) - site_mean))
            variances.append(site_variance + trust * (features[crops].var(0) - site_variance))
    floor = 1e-4 * site_variance.mean() + 1e-12  # a feature that never varied must not be blown up
    return tuple(cameras), np.stack([*means, site_mean]), np.sqrt(np.stack([*variances, site_variance]) + floor)


def _whitening(standardised: np.ndarray, groups: np.ndarray, start: np.ndarray) -> np.ndarray:
    """A projection that whitens the variation within `groups`."""
    residuals, pairs = _residuals(standardised, groups), max(len(groups) - groups.max() - 1, 1)
    # The fewer the pairs, the less their covariance is believed.
    shrinkage = max(WHITENING_SHRINKAGE, standardised.shape[1] / pairs)
    return _projection(standardised, groups, residuals.T @ residuals / pairs, shrinkage, start)


def _projection(
    standardised: np.ndarray, groups: np.ndarray, within: torch.Tensor, shrinkage: float, start: np.ndarray
) -> np.ndarray:
    """Damp what varies `within` a person, then keep the directions in which the groups differ most."""
    floor = shrinkage * float(within.diagonal().mean()) + 1e-3
    whiten = torch.linalg.inv(torch.linalg.cholesky(within + floor * torch.eye(len(within)))).T
    spread = (_centres(standardised, groups) * torch.from_numpy(np.bincount(groups)).sqrt()[:, None]) @ whiten
    # With fewer groups than dimensions, the fixed random directions fill the rest, at a tenth of the weight.
    spread = torch.cat([spread, torch.from_numpy(start).T * 0.1 * (spread.norm(dim=1).mean() + 1e-3)])
    projection = whiten @ torch.svd_lowrank(spread, start.shape[1])[2]
    return (projection * PROJECTION_COLUMN_NORM / projection.norm(dim=0).mean()).contiguous().numpy()


def _residuals(standardised: np.ndarray, groups: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(standardised) - _centres(standardised, groups)[groups]


def _centres(standardised: np.ndarray, groups: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(sum_by(groups, standardised) / np.bincount(groups)[:, None].astype(np.float32))


def _train_projection(
    standardised: torch.Tensor,
    start: np.ndarray,
    pseudo_labels: PseudoLabels,
    settings: Settings,
    rng: np.random.Generator,
    in_time: Callable[[], bool],
) -> np.ndarray:
    projection = torch.tensor(start, requires_grad=True)
    optimiser = torch.optim.AdamW([projection], LEARNING_RATE)
    loss_step = LossStep(pseudo_labels, settings, rng, standardised.device)
    for _ in range(min(STEPS_PER_PHASE, 5 + len(standardised) // 10)):  # a step for ten crops, or it would overfit
        if not in_time():
            break
        crops = loss_step.batches.draw(BATCH_FACTOR)
        if not len(crops):
            break
        optimiser.zero_grad()
        loss_step.backward(
            normalize(dropout(standardised[crops], min(settings.dropout, MAX_DROPOUT)) @ projection), crops, "head"
        )
        optimiser.step()
    return projection.detach().numpy()
