"""Operators' answers of "same" or "different", from a CSV and from the log."""

import logging
import threading
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Self

from ..errors import NotFound, PasserbyError, UnreadableRecord, no_such_cluster
from ..gallery.clusters import Gallery
from ..log import Entry, Log, Message, Position, Topic
from ..manifests import read_manifest
from ..privacy.audit import Requester, command_line_user, record_audit
from ..records import Answer, decode, encode
from ..timestamps import iso

MEANINGS = dict.fromkeys(["same", "same person", "yes", "true", "1"], True) | dict.fromkeys(
    ["different", "not the same", "not same", "no", "false", "0"], False
)

logger = logging.getLogger("passerby")


@dataclass(frozen=True)
class GivenAnswer:
    first: str
    second: str
    same: bool
    who: str
    time: str
    reason: str


def publish_answers(path: Path, gallery: Gallery, log: Log) -> None:
    """All of the file or none of it. The answers then hold for every later run too."""
    rows, answers = read_manifest(path, ["first", "second", "answer"]), {}
    named = {row.cells[side].lower() for row in rows for side in ("first", "second")}
    named |= {row.cells[side] for row in rows for side in ("first", "second")}
    known = {each.id for each in gallery.by_ids(named)}
    for row in rows:
        written = row.cells["first"], row.cells["second"]
        first, second = (name if name in known else name.lower() for name in written)  # a spreadsheet may change case
        if unknown := [name for name in (first, second) if name not in known]:
            raise PasserbyError(f"{row.place}: {no_such_cluster(unknown[0])} `refine --out` lists the ids.")
        if (same := MEANINGS.get(row.cells["answer"].lower())) is None:
            raise PasserbyError(f"{row.place}: {row.cells['answer']!r} is no answer. Write same or different.")
        if first == second and not same:
            raise PasserbyError(f"{row.place} says that a cluster differs from itself. Correct one of the ids.")
        answer = Answer(first, second, same, command_line_user())
        earlier, line = answers.setdefault(answer.key, (answer, row.line))
        if earlier.same != same:
            raise PasserbyError(f"{row.place} contradicts line {line} on {first} and {second}. Remove one of them.")
    log.publish(Topic.CONSTRAINTS, [Message(key, encode(answer)) for key, (answer, _) in answers.items()])


def read_answers(log: Log) -> list[Answer]:
    return Answers(log).follow().newest_first()


Pair = tuple[str, str]


def _pair(first: str, second: str) -> Pair:
    return min(first, second), max(first, second)


class Answers:
    """Each pair's latest answer. Other programs write to the topic too, so a bad message is passed over."""

    def __init__(self, log: Log) -> None:
        self._log, self._lock = log, threading.RLock()
        self._position: Position = {}
        self._messages: dict[str, tuple[Answer, float]] = {}  # by their key in the log, oldest first
        self._keys: dict[Pair, list[str]] = {}  # of each pair's messages, oldest first
        self._said_of: dict[str, dict[str, bool]] = {}
        self._rejected_for: dict[str, set[str]] = {}

    def follow(self) -> Self:
        """Read what is new."""
        with self._lock:
            changed: set[Pair] = set()
            try:
                for entries, position in self._log.follow(Topic.CONSTRAINTS, self._position):
                    expiry = self._log.expiry()
                    for entry in entries:
                        changed |= self._drop(entry.message.key)
                        changed |= self._store(replace(entry, published=expiry.corrected(entry.published)))
                    self._position = position
                oldest = self._log.expiry().delete_before if self._messages else 0
                for key in list(takewhile(lambda key: self._messages[key][1] < oldest, self._messages)):
                    changed |= self._drop(key)
            finally:
                self._update_maps(changed)
        return self

    def _update_maps(self, changed: set[Pair]) -> None:
        """A cluster's entry is replaced whole, as searches read it without the lock."""
        others: dict[str, set[str]] = defaultdict(set)
        for first, second in changed:
            others[first].add(second)
            others[second].add(first)
        for name, new in others.items():
            pairs = {other: _pair(name, other) for other in sorted(new.union(self._said_of.get(name, ())))}
            held = [
                (other, *self._messages[self._keys[pair][-1]]) for other, pair in pairs.items() if pair in self._keys
            ]
            held.sort(key=lambda each: -each[2])  # newest first
            self._said_of[name] = {other: answer.same for other, answer, _ in held}
            self._rejected_for[name] = {other for other, answer, _ in held if not answer.same and answer.first == other}
            if not held:
                del self._said_of[name], self._rejected_for[name]

    def newest_first(self) -> list[Answer]:
        return [answer for answer, _ in self._latest()]

    def listed(self, gallery: Gallery, cluster: str | None = None) -> list[GivenAnswer]:
        """Newest first: all whose clusters are still held, or those about one."""
        latest = [(each, given) for each, given in self._latest() if cluster in (None, each.first, each.second)]
        held = {each.id for each in gallery.by_ids({name for each, _ in latest for name in (each.first, each.second)})}
        return [
            GivenAnswer(each.first, each.second, each.same, each.who, iso(given), each.reason)
            for each, given in latest
            if each.first in held and each.second in held
        ]

    def with_keys_from(self, prefix: str) -> dict[str, Answer]:
        with self._lock:
            return {key: answer for key, (answer, _) in self._messages.items() if key.startswith(prefix)}

    def contradictions(self, gallery: Gallery, most: int) -> list[list[GivenAnswer]]:
        """Each is a "different", and then the shortest chain of "same" answers from one of its ends to the other."""
        from scipy.cluster.hierarchy import DisjointSet  # which a search should not wait for

        from .constraints import chain_between

        listed = self.listed(gallery)
        same = {frozenset((each.first, each.second)): each for each in listed if each.same}
        row = {name: number for number, name in enumerate({name for pair in same for name in pair})}
        links, groups = [(row[each.first], row[each.second]) for each in same.values()], DisjointSet(row.values())
        for link in links:
            groups.merge(*link)
        joined = [each for each in listed if not each.same and {each.first, each.second} <= row.keys()]
        joined = [each for each in joined if groups.connected(row[each.first], row[each.second])][:most]
        names = list(row)
        chains = [[names[step] for step in chain_between(links, row[each.first], row[each.second])] for each in joined]
        return [[each, *(same[frozenset(pair)] for pair in pairwise(chain))] for each, chain in zip(joined, chains)]

    def __contains__(self, cluster: str) -> bool:
        return cluster in self._said_of

    def __bool__(self) -> bool:
        return bool(self._said_of)

    def rejected_for(self, cluster: str) -> set[str]:
        """The clusters that were being looked for, as an answer's `first`, when this one was called different."""
        return self._rejected_for.get(cluster, set())

    def implied(self, confirmed: Iterable[str], rejected: Iterable[str]) -> tuple[set[str], set[str]]:
        """Both sets, with all that the answers imply. Where they conflict, the answer nearer to these stands."""
        said_of = self._said_of
        queue = deque(confirmed)
        same, different = set(queue), set(rejected)
        while queue:
            said = said_of.get(queue.popleft(), {})
            different |= {other for other, is_same in said.items() if not is_same} - same
            for other, is_same in said.items():
                if is_same and other not in same and other not in different:
                    same.add(other)
                    queue.append(other)
        queue = deque(different)
        while queue:
            for other, is_same in said_of.get(queue.popleft(), {}).items():
                if is_same and other not in same and other not in different:
                    different.add(other)
                    queue.append(other)
        return same, different

    def give(self, answer: Answer) -> None:
        self._log.put(Topic.CONSTRAINTS, answer.key, answer)
        self.follow()

    def withdraw(self, first: str, second: str, requester: Requester) -> list[str]:
        """Returns the keys that the answer had in the log."""
        self.follow()
        with self._lock:
            keys = list(self._keys.get(_pair(first, second), ()))
        if not keys:
            raise NotFound(
                f"There is no answer on {first!r} and {second!r}. It may have been withdrawn, or have expired."
            )
        record_audit(self._log, requester, "answer", (first, second), detail="withdrawn")
        self._log.delete(Topic.CONSTRAINTS, keys)
        self.follow()
        return keys

    def _latest(self) -> list[tuple[Answer, float]]:
        with self._lock:
            last = {keys[-1] for keys in self._keys.values()}
            return [each for key, each in reversed(self._messages.items()) if key in last]

    def _drop(self, key: str) -> set[Pair]:
        """Returns the pair that the message was about, as `_store` does."""
        if key not in self._messages:
            return set()
        answer, _ = self._messages.pop(key)
        self._keys[pair := _pair(answer.first, answer.second)].remove(key)
        if not self._keys[pair]:
            del self._keys[pair]
        return {pair}

    def _store(self, entry: Entry) -> set[Pair]:
        key, value = entry.message.key, entry.message.value
        try:
            answer = None if value is None else decode(value, Answer)
        except UnreadableRecord as error:
            logger.warning("Passed over the answer %r. %s", key[:100], error)
            return set()
        if not answer or answer.first == answer.second:
            return set()
        self._messages[key] = answer, entry.published
        self._keys.setdefault(pair := _pair(answer.first, answer.second), []).append(key)
        return {pair}
