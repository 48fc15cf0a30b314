"""A set of erasures, to test clusters against."""

import math
import statistics
import struct
from collections import defaultdict
from collections.abc import Iterable

from ..records import Cluster, Erasure, evenly_spaced

KEPT_POINTS = 8  # of an erased cluster's path
SAME_PLACE_HEIGHTS = 0.15  # feet that stay this close are one person's
SAME_MOMENT_SECONDS = 0.25
BUCKET_SECONDS = 3600  # no cluster from video is longer
POINT = struct.Struct("<4f")


def thinned_path(path: bytes) -> bytes:
    return b"".join(POINT.pack(*each) for each in evenly_spaced(list(POINT.iter_unpack(path)), KEPT_POINTS))


class ErasureSet:
    def __init__(self, erasures: Iterable[Erasure] = ()) -> None:
        self.clusters: set[str] = set()  # erased by id
        self.spans: list[Erasure] = []  # erased by camera and time
        self._paths: dict[tuple[str | None, float], list[Erasure]] = defaultdict(list)  # by camera and hour
        self.add(erasures)

    def __len__(self) -> int:
        return len(self.clusters) + len(self.spans)

    def add(self, erasures: Iterable[Erasure]) -> None:
        for erasure in erasures:
            if erasure.cluster:
                self.clusters.add(erasure.cluster)
                if erasure.path:
                    self._paths[erasure.camera, erasure.start // BUCKET_SECONDS].append(erasure)
            else:
                self.spans.append(erasure)

    def covers(self, cluster: Cluster) -> bool:
        return cluster.id in self.clusters or any(
            span.camera in (None, cluster.camera) and cluster.start <= span.end and cluster.end >= span.start
            for span in self.spans
        )

    def has_same_person(self, cluster: Cluster) -> bool:
        """Whether it was where an erased cluster was, and when. Footage that is read again may give other ids."""
        hour = cluster.start // BUCKET_SECONDS
        near = (each for step in (-1, 0, 1) for each in self._paths.get((cluster.camera, hour + step), ()))
        return any(
            _walk_together(each, cluster) for each in near if each.start < cluster.end and each.end > cluster.start
        )


def _walk_together(erased: Erasure, cluster: Cluster) -> bool:
    own, distances = list(POINT.iter_unpack(cluster.path)), []
    for seconds, x, y, height in POINT.iter_unpack(erased.path) if own else ():
        moment = erased.start + seconds - cluster.start
        nearest = min(own, key=lambda point: abs(point[0] - moment))
        if abs(nearest[0] - moment) <= SAME_MOMENT_SECONDS:
            distances.append(math.dist((x, y), nearest[1:3]) / max(height, 1))
    return len(distances) >= 2 and statistics.median(distances) < SAME_PLACE_HEIGHTS
