"""The clusters that the trainer learns from: bounded, with the newest and a sample of all the time before."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ...core.log.cluster_topic import ClusterUpdate
from ...core.records import Cluster, evenly_spaced
from ...core.storage.clock import Expiry
from ...core.storage.erasure_set import ErasureSet
from ..fitting.hashing import stable_uniform

# Heuristic values.
MAX_CROPS = 8  # kept of each cluster
NEWEST_SHARE = 0.75  # of a full pool; the rest is a replay sample of earlier time
REPLAY_BLOCK_SECONDS = 600  # kept or dropped together, so that a walk past several cameras stays whole


@dataclass(frozen=True)
class PoolEntry:
    cluster: Cluster
    published: float


class Pool:
    def __init__(self, capacity: int, members: Iterable[PoolEntry] = ()) -> None:
        self.capacity = capacity
        self.members = {member.cluster.id: member for member in members}  # in order of arrival
        self.changed: set[str] = set()  # ids added or removed since the last checkpoint
        self._erasures_seen = 0

    @property
    def clusters(self) -> list[Cluster]:
        return [member.cluster for member in self.members.values()]

    def add(self, arrivals: Iterable[ClusterUpdate]) -> list[Cluster]:
        """Returns the clusters that are new to the pool."""
        added = []
        for arrival in arrivals:
            if arrival.cluster is None or arrival.cluster.may_be_thing:
                self._remove(arrival.id)
                continue
            cluster, held = _thinned(arrival.cluster), self.members.get(arrival.id)
            if held is None or held.cluster != cluster:
                self._remove(arrival.id)
                self.members[arrival.id] = PoolEntry(cluster, arrival.published)
                self.changed.add(arrival.id)
                added.append(cluster)
        return added

    def drop_erased(self, erasures: ErasureSet) -> bool:
        """Returns whether there were any."""
        erased = [] if len(erasures) == self._erasures_seen else list(filter(erasures.covers, self.clusters))
        self._erasures_seen = len(erasures)
        for cluster in erased:
            self._remove(cluster.id)
        return bool(erased)

    def trim(self, expiry: Expiry) -> None:
        """Drop what has expired. While over capacity, drop an older cluster of the camera with the most, by hash."""
        for name, member in list(self.members.items()):
            if (published := expiry.corrected(member.published)) < expiry.delete_before:
                self._remove(name)
            elif published != member.published:
                self.members[name] = replace(member, published=published)
                self.changed.add(name)
        if len(self.members) <= self.capacity:
            return
        by_camera: dict[str, list[tuple[float, str]]] = defaultdict(list)
        for cluster in self.clusters[: -int(self.capacity * NEWEST_SHARE)]:
            by_camera[cluster.camera].append((stable_uniform(cluster.start // REPLAY_BLOCK_SECONDS), cluster.id))
        ranked = [(rank, *each) for lots in by_camera.values() for rank, each in enumerate(sorted(lots))]
        for _, _, name in heapq.nlargest(len(self.members) - self.capacity, ranked):
            self._remove(name)

    def _remove(self, name: str) -> None:
        if self.members.pop(name, None):
            self.changed.add(name)


def _thinned(cluster: Cluster) -> Cluster:
    crops = sorted(cluster.crops, key=lambda crop: crop.time)
    return replace(cluster, crops=tuple(evenly_spaced(crops, MAX_CROPS)), scene=None, recording=None, boxes=b"")
