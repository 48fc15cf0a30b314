"""The fast half of learning: camera statistics and a linear layer, on cached backbone features."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import dropout, normalize

from ...core.groups import effective_count, members, numbered, sum_by
from ...core.models.embedder import Head, unit
from ...core.settings import Settings
from .loss_step import Exercise, Lesson
from .pseudo_labels import guess_people
from .training_set import Material

PRIOR_TRACKS = 30  # a camera with this many tracks is trusted as much as the site
WHITENING_ROUNDS = 3
WHITENING_SHRINKAGE = 0.3
FEW_PEOPLE_SHRINKAGE = 1.1
FLATTENING = 0.1  # a direction with ten times the mean variance has it halved; chosen on offices of 40 people
FEW_AND_MANY_PEOPLE = (60, 200)  # over which that fades out
PROJECTION_COLUMN_NORM = 0.6  # the learning rate is set for this
LEARNING_RATE = 3e-4
ROUNDS = 2
STEPS_PER_ROUND = 80
MOST_DROPOUT = 0.1  # so few steps overfit little
BATCH_FACTOR = 2  # steps are cheap here, so batches are larger


def fit_head(
    material: Material,
    features: np.ndarray,
    trained: np.ndarray | None,
    settings: Settings,
    rng: np.random.Generator,
    in_time: Callable[[], bool],
) -> tuple[Head, Lesson]:
    """The head to serve and the next lesson. `trained` is the projection that the backbone was trained with, if any."""
    head, standard = _start(material, features, settings)
    start = head.projection

    def lesson_by(projection: np.ndarray) -> Lesson:
        vectors = unit(standard @ projection)
        return Lesson(material, guess_people(material, vectors, settings, rng), vectors)

    def whitened_by(people: np.ndarray) -> np.ndarray:
        return _whitening(standard, np.concatenate([people, people.max(initial=-1) + 1 + material.labels]), start)

    if trained is not None:
        # A projection trained with the backbone knows the pool's people too well, and one in closed form too little.
        served = trained
        if settings.whiten:
            people = lesson_by(trained).people
            served = _flattened(standard, _blend(standard, trained, whitened_by(people)), material, people)
        people = lesson_by(served).people
        return replace(head, projection=served), Lesson(material, people, unit(standard @ trained))

    projection, people = start, material.separation.track[material.cluster_of]
    for done in range(WHITENING_ROUNDS * settings.whiten):
        if done and not in_time():
            break
        projection = whitened_by(lesson_by(projection).people if done else people)
    lesson = lesson_by(projection)
    for _ in range(ROUNDS):
        if in_time():
            projection = _descend(torch.from_numpy(standard), projection, lesson, settings, rng, in_time)
            lesson = lesson_by(projection)
    return replace(head, projection=projection), lesson


def fit_closed_form(
    material: Material, features: np.ndarray, people: np.ndarray, nuisance: np.ndarray, settings: Settings
) -> Head:
    """A head with no descent, which would learn a few people by heart.

    Args:
        people: each crop's guessed person.
        nuisance: changes of features that leave the person the same.
    """
    head, standard = _start(material, features, settings)
    residuals, changes = _residuals(standard, people), torch.from_numpy(nuisance / head.spreads[-1])
    within = residuals.T @ residuals / len(residuals) + changes.T @ changes / max(len(changes), 1)
    # The directions between a few people would tell no stranger from them, so those between tracks are kept.
    tracks = material.separation.track[material.cluster_of]
    return replace(head, projection=_projection(standard, tracks, within, FEW_PEOPLE_SHRINKAGE, head.projection))


def survey(material: Material, features: np.ndarray, trained: np.ndarray | None, settings: Settings) -> np.ndarray:
    """Vectors for the crops that are quick to make, and owe nothing to new links."""
    head, standard = _start(material, features, settings)
    if trained is None:
        trained = _whitening(standard, material.separation.track[material.cluster_of], head.projection)
    return unit(standard @ trained)


def _start(material: Material, features: np.ndarray, settings: Settings) -> tuple[Head, np.ndarray]:
    """The cameras' statistics with a random projection, and the features standardised by them."""
    projection = Head.untrained(features.shape[1], settings.dimension).projection * PROJECTION_COLUMN_NORM
    head = Head(*_camera_statistics(material, features, settings.camera_aware), projection)
    return head, head.standardise(features, material.cameras)


def _blend(standard: np.ndarray, *projections: np.ndarray) -> np.ndarray:
    """One projection whose cosines are about the mean of theirs."""
    sample = standard[:: 1 + len(standard) // 4000]
    both = np.hstack([each / np.linalg.norm(sample @ each, axis=1).mean() for each in projections])
    vectors = (sample @ both).astype(np.float64)
    main = np.linalg.eigh(vectors.T @ vectors)[1][:, -projections[0].shape[1] :]
    return (both @ main).astype(np.float32)


def _flattened(standard: np.ndarray, projection: np.ndarray, material: Material, people: np.ndarray) -> np.ndarray:
    """Partly whitened, where there are few people.

    Training on a few people leaves most of the variance in the directions between them. Everyone else is then
    described by whom they resemble, so strangers look alike.
    """
    count = effective_count(people) + material.classes
    vectors = unit(sum_by(material.cluster_of, standard[: material.unlabelled]) @ projection).astype(np.float64)
    if not len(vectors) or not (strength := np.interp(count, FEW_AND_MANY_PEOPLE, (FLATTENING, 0))):
        return projection
    variances, directions = np.linalg.eigh(vectors.T @ vectors)
    return (projection @ directions / np.sqrt(1 + strength * variances / variances.mean())).astype(np.float32)


def _camera_statistics(
    material: Material, features: np.ndarray, by_camera: bool
) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    """Each camera's, shrunk towards the site's: the mean of a few people would describe them, not the camera."""
    site_mean, site_variance = features.mean(0), features.var(0)
    seen = np.concatenate([material.separation.track[material.cluster_of], -1 - material.labels])
    cameras, means, variances = [], [], []
    for crops in members(numbered(material.cameras)) if by_camera else []:
        if camera := material.cameras[crops[0]]:
            tracks = len(np.unique(seen[crops]))
            trust = tracks / (tracks + PRIOR_TRACKS)
            cameras.append(camera)
            means.append(site_mean + trust * (features[crops].mean(0) - site_mean))
            variances.append(site_variance + trust * (features[crops].var(0) - site_variance))
    floor = 1e-4 * site_variance.mean() + 1e-12  # a feature that never varied must not be blown up
    return tuple(cameras), np.stack([*means, site_mean]), np.sqrt(np.stack([*variances, site_variance]) + floor)


def _whitening(standard: np.ndarray, groups: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Where descent on the loss would head, found in closed form."""
    residuals, pairs = _residuals(standard, groups), max(len(groups) - groups.max() - 1, 1)
    # The fewer the pairs, the less their covariance is believed.
    shrinkage = max(WHITENING_SHRINKAGE, standard.shape[1] / pairs)
    return _projection(standard, groups, residuals.T @ residuals / pairs, shrinkage, start)


def _projection(
    standard: np.ndarray, groups: np.ndarray, within: torch.Tensor, shrinkage: float, start: np.ndarray
) -> np.ndarray:
    """Damp what varies `within` a person, then keep the directions in which the groups differ most."""
    floor = shrinkage * float(within.diagonal().mean()) + 1e-3
    whiten = torch.linalg.inv(torch.linalg.cholesky(within + floor * torch.eye(len(within)))).T
    spread = (_centres(standard, groups) * torch.from_numpy(np.bincount(groups)).sqrt()[:, None]) @ whiten
    # With fewer groups than dimensions, the fixed random directions fill the rest.
    spread = torch.cat([spread, torch.from_numpy(start).T * 0.1 * (spread.norm(dim=1).mean() + 1e-3)])
    projection = whiten @ torch.svd_lowrank(spread, start.shape[1])[2]
    return (projection * PROJECTION_COLUMN_NORM / projection.norm(dim=0).mean()).contiguous().numpy()


def _residuals(standard: np.ndarray, groups: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(standard) - _centres(standard, groups)[groups]


def _centres(standard: np.ndarray, groups: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(sum_by(groups, standard) / np.bincount(groups)[:, None].astype(np.float32))


def _descend(
    standard: torch.Tensor,
    start: np.ndarray,
    lesson: Lesson,
    settings: Settings,
    rng: np.random.Generator,
    in_time: Callable[[], bool],
) -> np.ndarray:
    projection = torch.tensor(start, requires_grad=True)
    optimiser = torch.optim.AdamW([projection], LEARNING_RATE)
    exercise = Exercise(lesson, settings, rng, standard.device)
    for _ in range(min(STEPS_PER_ROUND, 5 + len(standard) // 10)):  # a few crops would be learnt by heart
        if not in_time() or not len(crops := exercise.batches.draw(BATCH_FACTOR)):
            break
        optimiser.zero_grad()
        exercise.backward(
            normalize(dropout(standard[crops], min(settings.dropout, MOST_DROPOUT)) @ projection), crops, "head"
        )
        optimiser.step()
    return projection.detach().numpy()
