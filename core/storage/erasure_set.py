"""A set of erasures, to test clusters against."""

from collections.abc import Iterable

from ..records import Cluster, Erasure


class ErasureSet:
    def __init__(self, erasures: Iterable[Erasure] = ()) -> None:
        self.clusters: set[str] = set()  # erased by id
        self.spans: list[Erasure] = []  # erased by camera and time
        self.add(erasures)

    def __len__(self) -> int:
        return len(self.clusters) + len(self.spans)

    def add(self, erasures: Iterable[Erasure]) -> None:
        for erasure in erasures:
            if erasure.cluster:
                self.clusters.add(erasure.cluster)
            else:
                self.spans.append(erasure)

    def covers(self, cluster: Cluster) -> bool:
        return cluster.id in self.clusters or any(
            span.camera in (None, cluster.camera) and cluster.start <= span.end and cluster.end >= span.start
            for span in self.spans
        )
