"""Must-link and cannot-link constraints, known before any picture is compared. Operators' answers outrank the rest."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import shortest_path

from ..groups import group_indices, numbered
from ..records import Answer, Route
from .separation import ClusterLike, Separation
from .track_times import NO_PAIRS


class Constraints:
    """Must-links are closed into groups, which no identity splits.

    A "same" answer that a chain of other answers contradicts is set aside, as a split is the safer mistake.

    Attributes:
        group: for each cluster, the number of its group.
        forbidden: n x 2 clusters that are never joined: answered as different, or too far to walk.
        seen_apart: n x 2 clusters seen at once. A few of these are wrong, so linkage may outvote one.
    """

    def __init__(
        self, clusters: Sequence[ClusterLike], answers: Iterable[Answer] = (), walks: Sequence[Route] = ()
    ) -> None:
        self.separation, self._names = Separation(clusters, 0), [cluster.id for cluster in clusters]
        self.walks = walks
        row = {name: number for number, name in enumerate(self._names)}
        known = [
            (row[each.first], row[each.second], each.same)
            for each in answers
            if each.first in row and each.second in row
        ]
        self.different = np.array([pair for *pair, same in known if not same], np.int64).reshape(-1, 2)
        self.forbidden = np.concatenate([self.different, *map(self._too_far_to_walk, walks)])
        self.seen_apart = self.separation.pairs_seen_apart()

        self.contradictions: list[str] = []
        self._groups = DisjointSet(range(len(clusters)))
        self._join_answers([(first, second) for first, second, same in known if same])
        self._join_pieces([number for first, second, _ in known for number in (first, second)])
        self.group = numbered([self._groups[number] for number in range(len(clusters))])

    def _too_far_to_walk(self, walk: Route) -> np.ndarray:
        names, times = self.separation.camera_names, self.separation.times
        if walk.least_seconds is None or not {walk.origin, walk.destination} <= set(names):
            return NO_PAIRS
        ends = [names.index(walk.origin), names.index(walk.destination)]
        pairs = times.pairs_within(walk.least_seconds, np.flatnonzero(np.isin(times.camera, ends)))
        return pairs[(times.camera[pairs] == ends).all(1) & (times.gap(*pairs.T) < walk.least_seconds)]

    def _join_answers(self, same: list[tuple[int, int]]) -> None:
        accepted: list[tuple[int, int]] = []
        opposed = self._opposed(self.different)
        for first, second in same:
            if clash := self._join_unless_opposed(first, second, opposed):
                chain = [self._names[number] for number in chain_between([*accepted, (first, second)], *clash)]
                self.contradictions.append(
                    f"The answers say {' = '.join(chain)}, but also that {chain[0]} is not {chain[-1]}. "
                    f"{self._names[first]} = {self._names[second]} is set aside until one of them is corrected."
                )
            else:
                accepted.append((first, second))

    def _join_pieces(self, answered: list[int]) -> None:
        """Each piece of a track joins the one before it, unless an answer has put them apart."""
        track = self.separation.track
        apart = np.concatenate([self.forbidden, self.seen_apart])
        opposed = self._opposed(apart[np.isin(track[apart], track[answered]).all(1)])
        for pieces in group_indices(track):
            for first, second in pairwise(pieces.tolist()):
                self._join_unless_opposed(first, second, opposed)

    def _opposed(self, pairs: np.ndarray) -> dict[int, list[tuple[int, int]]]:
        """For each group's root, the pairs that have their first cluster in it."""
        opposed = defaultdict(list)
        for first, second in [*pairs.tolist(), *pairs[:, ::-1].tolist()]:
            opposed[self._groups[first]].append((first, second))
        return opposed

    def _join_unless_opposed(
        self, first: int, second: int, opposed: dict[int, list[tuple[int, int]]]
    ) -> tuple[int, int] | None:
        """Returns the pair that stands in the way, if any."""
        groups = self._groups
        fewer, more = sorted((groups[first], groups[second]), key=lambda root: len(opposed[root]))
        if fewer == more:
            return None
        if clash := next((pair for pair in opposed[fewer] if groups[pair[1]] == more), None):
            return clash
        groups.merge(first, second)
        opposed[more] += opposed.pop(fewer)
        opposed[groups[first]] = opposed.pop(more)
        return None


def chain_between(links: list[tuple[int, int]], start: int, end: int) -> list[int]:
    rows, columns = np.array(links).T
    size = max(rows.max(), columns.max()) + 1
    graph = sparse.csr_array((np.ones(len(links)), (rows, columns)), (size, size))
    steps, path = shortest_path(graph, directed=False, indices=end, return_predecessors=True)[1], [start]
    while path[-1] != end:
        path.append(int(steps[path[-1]]))
    return path
