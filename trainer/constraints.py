"""What is known of who is who before any picture is compared. People's answers outrank the rest."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from ..core.groups import members, numbered
from ..core.records import Answer
from ..core.separation import Seen, Separation
from ..core.settings import Walk


class Constraints:
    """Must-links are closed into groups, which no identity splits; no identity joins clusters that are `apart`.

    A "same" answer that a chain of other answers contradicts is set aside, as a split is the safer mistake.
    """

    def __init__(self, clusters: Sequence[Seen], answers: Iterable[Answer], walks: Sequence[Walk] = ()) -> None:
        self.separation, self._names = Separation(clusters, 0), [cluster.id for cluster in clusters]
        row = {name: number for number, name in enumerate(self._names)}
        known = [
            (row[each.first], row[each.second], each.same)
            for each in answers
            if {each.first, each.second} <= row.keys()
        ]
        self.same = [(first, second) for first, second, same in known if same]
        self.different = [(first, second) for first, second, same in known if not same]
        self._not: dict[int, set[int]] = defaultdict(set)
        for first, second in self.different:
            self._not[first].add(second)
            self._not[second].add(first)
        cameras = dict(zip((cluster.camera for cluster in clusters), self.separation.camera))
        self._walk_seconds = np.full((len(cameras), len(cameras)), -np.inf) if walks else None
        for walk in [walk for walk in walks if set(walk.between) <= cameras.keys()]:
            one, other = (cameras[name] for name in walk.between)
            self._walk_seconds[[one, other], [other, one]] = walk.seconds  # pyright: ignore[reportOptionalSubscript]

        self.contradictions: list[str] = []
        self._group_of = [[number] for number in range(len(clusters))]  # members share one list
        self._join_answers()
        for pieces in members(self.separation.track):
            self._join_pieces(pieces.tolist())
        self.group = numbered([id(group) for group in self._group_of])

    def apart(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For every pair: seen at once, too far to walk, or answered as different."""
        apart, camera = self.separation.seen_apart(first, second), self.separation.camera
        if self._walk_seconds is not None:
            apart |= (
                self.separation.gap(first[:, None], second) < self._walk_seconds[camera[first, None], camera[second]]
            )
        for place, number in enumerate(first.tolist()):
            if number in self._not:
                apart[place] |= np.isin(second, list(self._not[number]))
        return apart

    def cannot_pairs(self) -> np.ndarray:
        """n x 2 clusters, to learn from."""
        pairs = np.concatenate([self.separation.pairs_seen_apart(), np.array(self.different, int).reshape(-1, 2)])
        return pairs[self.group[pairs[:, 0]] != self.group[pairs[:, 1]]]

    def _join_answers(self) -> None:
        accepted: list[tuple[int, int]] = []
        for first, second in self.same:
            one, other = self._group_of[first], self._group_of[second]
            clash = next(((a, b) for a in one for b in self._not.get(a, ()) if self._group_of[b] is other), None)
            if clash:
                chain = [self._names[number] for number in _path([*accepted, (first, second)], *clash)]
                self.contradictions.append(
                    f"The answers say {' = '.join(chain)}, but also that {chain[0]} is not {chain[-1]}. "
                    f"{self._names[first]} = {self._names[second]} is set aside until one of them is corrected."
                )
            else:
                accepted.append((first, second))
                self._join(one, other)
        self.same = accepted

    def _join_pieces(self, pieces: list[int]) -> None:
        """Each piece of a track joins the one before it, unless an answer has put them apart."""
        for first, second in pairwise(pieces):
            one, other = self._group_of[first], self._group_of[second]
            if one is not other and not self.apart(np.array(other), np.array(one)).any():
                self._join(one, other)

    def _join(self, one: list[int], other: list[int]) -> None:
        if one is not other:
            smaller, larger = sorted((one, other), key=len)
            larger += smaller
            for number in smaller:
                self._group_of[number] = larger


def _path(links: list[tuple[int, int]], start: int, end: int) -> list[int]:
    rows, columns = np.array(links).T
    size = max(rows.max(), columns.max()) + 1
    graph = sparse.csr_array((np.ones(len(links)), (rows, columns)), (size, size))
    steps, path = shortest_path(graph, directed=False, indices=end, return_predecessors=True)[1], [start]
    while path[-1] != end:
        path.append(int(steps[path[-1]]))
    return path
