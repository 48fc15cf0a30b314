"""Reading the erasures topic. Writers and readers of clusters both consult it, so that no replay undoes an erasure."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from ..records import Erasure, decode
from ..storage.erasure_set import ErasureSet
from . import Log, Position, Topic


@dataclass
class _Cache:
    erased: ErasureSet = field(default_factory=ErasureSet)
    position: Position = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


_caches: WeakKeyDictionary[Log, _Cache] = WeakKeyDictionary()


def follow_erasures(log: Log, position: Position) -> Iterator[tuple[list[Erasure], Position]]:
    for entries, after in log.follow(Topic.ERASURES, position, 4096):
        yield [decode(entry.message.value, Erasure) for entry in entries if entry.message.value], after


def all_erasures(log: Log) -> ErasureSet:
    """Everything that the site has erased. Only what is new since the last call is read."""
    cache = _caches.setdefault(log, _Cache())
    with cache.lock:
        for erasures, position in follow_erasures(log, cache.position):
            cache.erased.add(erasures)
            cache.position = position
    return cache.erased
