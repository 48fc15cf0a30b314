"""Embedded clusters into people: pcGRBM's features where they prove better, then linkage under the constraints."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

import numpy as np

from ...core.groups import connected, group_indices
from ...core.linking.camera_graph import camera_graph
from ...core.linking.constraints import Constraints
from ...core.linking.linker import IDENTITY_THRESHOLD, LinkingContext, fit_linker
from ...core.linking.separation import ClusterLike
from ...core.linking.track_times import NO_PAIRS
from ...core.models.embedder import l2_normalise
from ...core.records import Answer, CameraGraph, digest
from ...core.settings import Settings

MIN_HELD_OUT = 20  # held-out must-links, and as many cannot-links, that it takes to try pcGRBM; heuristic
STANDARD_ERRORS = 2.33  # one join satisfies several pairs, so the usual 1.64 would be too easy


@dataclass(frozen=True)
class HalfEmbeddings:
    """Clusters of two crops or more, each with a vector for its early crops and one for its late."""

    rows: np.ndarray
    vectors: np.ndarray  # n x 2 x dimension


@dataclass(frozen=True)
class Grouping:
    people: np.ndarray
    features: Literal["pcgrbm", "plain"] = "plain"
    held_back_scores: dict[str, float] = field(default_factory=dict)
    graph: CameraGraph = field(default_factory=CameraGraph)
    contradictions: Sequence[str] = ()


def group(
    clusters: Sequence[ClusterLike],
    vectors: np.ndarray,
    halves: HalfEmbeddings,
    answers: Sequence[Answer],
    settings: Settings,
) -> Grouping:
    if not clusters:
        return Grouping(np.zeros(0, np.int64))
    linking = LinkingContext.of(clusters, vectors, answers, settings)
    points = np.concatenate([vectors, halves.vectors.reshape(-1, vectors.shape[1])])
    chosen, scores = settings.refine_features == "pcgrbm", {}
    if settings.refine_features == "auto":
        chosen, scores = _trial(clusters, points, halves.rows, answers, linking, settings.seed)
    people = _link(linking, _learn(points, halves.rows, linking, settings.seed) if chosen else points, len(clusters))
    graph = camera_graph(linking.constraints, linking.geometry.overlaps, people)
    return Grouping(people, "pcgrbm" if chosen else "plain", scores, graph, linking.constraints.contradictions)


def _link(linking: LinkingContext, points: np.ndarray, count: int) -> np.ndarray:
    """`points` has the `count` clusters' vectors, and then their halves'."""
    return fit_linker(linking, points[:count], (points[count::2] * points[count + 1 :: 2]).sum(1)).labels(
        IDENTITY_THRESHOLD
    )


def _trial(
    clusters: Sequence[ClusterLike],
    points: np.ndarray,
    halved: np.ndarray,
    answers: Sequence[Answer],
    linking: LinkingContext,
    seed: int,
) -> tuple[bool, dict[str, float]]:
    """Whether pcGRBM makes better identities, and each kind of features' F1 on the held-out pairs.

    Both link the site without half of the answers and of the geometry, and are scored on that half. Those pairs
    join different tracks, as identities must; a track's own two halves would reward features that only know tracks.
    """
    geometry, row = linking.geometry, {each.id: number for number, each in enumerate(clusters)}
    answers = [each for each in answers if each.first in row and each.second in row]

    def answered(same: bool) -> np.ndarray:
        pairs = [(row[each.first], row[each.second]) for each in answers[::2] if each.same == same]
        return np.array(pairs, np.int64).reshape(-1, 2)

    must = np.concatenate([answered(True), geometry.together[::2]])
    cannot = np.concatenate([answered(False), geometry.apart[::2]])
    if min(len(must), len(cannot)) < MIN_HELD_OUT:
        return False, {}
    shown = replace(
        linking,
        constraints=Constraints(clusters, answers[1::2], linking.constraints.walks),
        geometry=replace(geometry, together=geometry.together[1::2], apart=geometry.apart[1::2]),
    )
    true_positives, false_positives, scores = {}, {}, {}
    for name, features in (("plain", points), ("pcgrbm", _learn(points, halved, shown, seed))):
        people = _link(shown, features, len(clusters))
        true_positives[name], false_positives[name] = np.equal(*people[must].T), np.equal(*people[cannot].T).sum()
        scores[name] = round(
            float(2 * true_positives[name].sum() / (true_positives[name].sum() + false_positives[name] + len(must))), 4
        )
    # McNemar's test, on the must-links that only one of the two satisfies.
    gain, differing = (
        true_positives["pcgrbm"].sum() - true_positives["plain"].sum(),
        (true_positives["pcgrbm"] != true_positives["plain"]).sum(),
    )
    return bool(
        gain > STANDARD_ERRORS * np.sqrt(differing) and false_positives["pcgrbm"] <= false_positives["plain"]
    ), scores


def _learn(points: np.ndarray, halved: np.ndarray, linking: LinkingContext, seed: int) -> np.ndarray:
    """pcGRBM's features for the points, from all that is known of who is who."""
    from ..pcgrbm import PCGRBM  # loads torch and scikit-learn, which most runs need not wait for

    constraints, geometry, count = linking.constraints, linking.geometry, len(points) - 2 * len(halved)
    within = [np.array(list(pairwise(rows))) for rows in group_indices(constraints.group) if len(rows) > 1]
    must = np.concatenate([NO_PAIRS, *within, geometry.together, count + np.arange(2 * len(halved)).reshape(-1, 2)])
    cannot = np.concatenate([constraints.forbidden, constraints.seen_apart, geometry.apart])
    # Geometry makes a few mistakes, and pcGRBM refuses a cannot-link that its must-links contradict.
    joined = connected(must, len(points))
    # Standardising would blow up an embedding's faintest dimensions. After a rotation, all are alike.
    dimension = points.shape[1]
    rotation = np.linalg.qr(np.random.default_rng(seed).standard_normal((dimension, dimension)))[0]
    turned = points @ rotation.astype(np.float32)
    rbm = PCGRBM(random_state=seed).fit(turned, must_link=must, cannot_link=cannot[np.not_equal(*joined[cannot].T)])
    hidden = rbm.transform(turned)
    return l2_normalise(hidden - hidden[:count].mean(0))


def name_people(
    clusters: Sequence[ClusterLike], people: np.ndarray, before: Mapping[str, str], run: int
) -> dict[str, str]:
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
