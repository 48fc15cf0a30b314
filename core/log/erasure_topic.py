"""What has been erased. Writers and readers both ask, so that no replay brings it back."""

import threading
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from ..records import Cluster, Erasure, decode
from . import Log, Position, Topic

_of_log: "WeakKeyDictionary[Log, Erasures]" = WeakKeyDictionary()


class Erasures:
    def __init__(self) -> None:
        self._clusters: set[str] = set()
        self._spans: list[Erasure] = []
        self._position: Position = {}
        self._lock = threading.Lock()

    @classmethod
    def of(cls, log: Log) -> "Erasures":
        """Up to date. Only what is new since the last call is read."""
        known = _of_log.setdefault(log, cls())
        with known._lock:
            while (news := read_erasures(log, known._position))[1] != known._position:
                known._add(news[0])
                known._position = news[1]
        return known

    def __len__(self) -> int:
        return len(self._clusters) + len(self._spans)

    def cover(self, cluster: Cluster) -> bool:
        return cluster.id in self._clusters or any(
            span.camera in (None, cluster.camera) and cluster.start <= span.end and cluster.end >= span.start
            for span in self._spans
        )

    def name_cluster(self, name: str) -> bool:
        return name in self._clusters

    def name_camera(self, camera: str) -> bool:
        return any(span.camera == camera for span in self._spans)

    def _add(self, erasures: Iterable[Erasure]) -> None:
        for erasure in erasures:
            if erasure.cluster:
                self._clusters.add(erasure.cluster)
            else:
                self._spans.append(erasure)


def read_erasures(log: Log, position: Position) -> tuple[list[Erasure], Position]:
    entries, position = log.read(Topic.ERASURES, position, 4096)
    return [decode(entry.message.value, Erasure) for entry in entries if entry.message.value], position
