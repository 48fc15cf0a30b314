"""Embedded clusters into people: pcGRBM's features where they prove better, then linkage under the constraints."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from ..core.embedder import unit
from ..core.groups import members
from ..core.linkage import link_people
from ..core.records import digest
from ..core.separation import Seen
from ..core.settings import Settings
from .constraints import Constraints
from .pool import lottery

MIN_OVERLAP = 0.4
MIN_LIKENESS = 0.7
HELD_BACK_SHARE = 0.25
MIN_HELD_BACK = 20  # pairs of each kind
MOST_HELD_BACK = 5000


@dataclass(frozen=True)
class Halves:
    """Clusters of two crops or more, each with a vector for its early crops and one for its late."""

    rows: np.ndarray
    vectors: np.ndarray  # n x 2 x dimension


@dataclass(frozen=True)
class Grouping:
    people: np.ndarray
    features: Literal["pcgrbm", "plain"]
    held_back_scores: dict[str, float]


def group(
    clusters: Sequence[Seen], vectors: np.ndarray, halves: Halves, constraints: Constraints, settings: Settings
) -> Grouping:
    points = np.concatenate([vectors, halves.vectors.reshape(-1, vectors.shape[1])])
    plain = settings.refine_features == "plain"
    learnt, scores = (None, {}) if plain else _learn(clusters, points, halves.rows, constraints, settings.seed)
    chosen = learnt is not None and (settings.refine_features == "pcgrbm" or scores["pcgrbm"] > scores["plain"])
    whole, split = np.split(learnt if chosen and learnt is not None else points, [len(vectors)])
    people = link_people(
        whole,
        constraints.group,
        constraints.separation,
        constraints.apart,
        (split[::2] * split[1::2]).sum(1),
        min_overlap=MIN_OVERLAP,
        min_likeness=MIN_LIKENESS,
        timed=settings.time_links,
        threads=settings.threads,
    )
    return Grouping(people, "pcgrbm" if chosen else "plain", scores)


def _learn(
    clusters: Sequence[Seen], points: np.ndarray, halved: np.ndarray, constraints: Constraints, seed: int
) -> tuple[np.ndarray | None, dict[str, float]]:
    """pcGRBM's features, and both kinds' scores on the constraints it was not shown. None, with too few to tell."""
    groups = members(constraints.group)
    within = np.array([pair for rows in groups for pair in pairwise(rows)], int).reshape(-1, 2)
    must = np.concatenate([within, len(clusters) + np.arange(2 * len(halved)).reshape(-1, 2)])
    cannot = constraints.cannot_pairs()
    # Whole groups are held back, or the closure of the other must-links would give the held ones away.
    held = np.array([lottery("refine", clusters[rows[0]].id) < HELD_BACK_SHARE for rows in groups])[constraints.group]
    held = np.concatenate([held, np.repeat(held[halved], 2)])
    held_must, held_cannot = held[must[:, 0]], held[cannot].any(1)
    if min(held_must.sum(), held_cannot.sum()) < MIN_HELD_BACK:
        return None, {}
    from .pcgrbm import PCGRBM  # loads torch and scikit-learn, which a small site need not wait for

    # Standardising would blow up an embedding's faintest dimensions. After a rotation, all are alike.
    turned = points @ np.linalg.qr(np.random.default_rng(seed).standard_normal(2 * points.shape[1:]))[0].astype(
        np.float32
    )
    machine = PCGRBM(random_state=seed).fit(turned, must_link=must[~held_must], cannot_link=cannot[~held_cannot])
    hidden = machine.transform(turned)
    learnt = unit(hidden - hidden[: len(clusters)].mean(0))
    tests = must[held_must][:MOST_HELD_BACK], cannot[held_cannot][:MOST_HELD_BACK]
    return learnt, {"plain": _score(points, *tests), "pcgrbm": _score(learnt, *tests)}


def _score(points: np.ndarray, must: np.ndarray, cannot: np.ndarray) -> float:
    """The mean of a mark that falls with the logarithm of how many cannot-link pairs are closer than a must-link."""
    alike, unlike = ((points[pairs[:, 0]] * points[pairs[:, 1]]).sum(1) for pairs in (must, cannot))
    closer = len(unlike) - np.searchsorted(np.sort(unlike), alike - 1e-6)
    return round(float(1 - np.log1p(closer).mean() / np.log1p(len(unlike))), 4)


def name_people(clusters: Sequence[Seen], people: np.ndarray, before: Mapping[str, str], run: int) -> dict[str, str]:
    """An identity for each cluster. An old id goes to whoever has the most of its clusters."""
    shared = Counter((before[each.id], person) for each, person in zip(clusters, people.tolist()) if each.id in before)
    names: dict[int, str] = {}
    taken = set()
    for (name, person), _ in shared.most_common():
        if person not in names and name not in taken:
            names[person] = name
            taken.add(name)
    return {
        each.id: names.get(person) or names.setdefault(person, "p" + digest(each.id, run)[:15])
        for each, person in zip(clusters, people.tolist())
    }
