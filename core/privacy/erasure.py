"""Erasing people from everything that stores them.

`erase` records an erasure in the log and deletes the log's own copies. `apply_erasures` then carries it out in every
store of a data folder (`core/site/stores.py` lists them). Other folders do the same as they follow the log.

What is in memory follows: `Node._forget_removed` drops the vectors from a node's indexes, and `Pool.drop_erased` the
clusters from a trainer's pool. `core/log/cluster_topic.py` keeps erased clusters from being published or read again.
"""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

from ..errors import BadRequest, no_such_camera, no_such_cluster, no_such_identity
from ..gallery.cluster_info import ClusterInfo, Filter
from ..gallery.clusters import Gallery
from ..gallery.identities import Identities
from ..log import Log, Message, Topic
from ..log.cluster_topic import read_clusters
from ..log.erasure_topic import all_erasures, follow_erasures
from ..log.following import read_to_end
from ..records import LAST_SECOND, AuditEntry, CameraHealth, Cluster, Erasure, decode, digest, encode
from ..site.stores import stores_in
from ..storage.disk import using_reserve_if_full
from ..storage.erasure_set import ErasureSet, thinned_path
from ..timestamps import iso
from .audit import Requester, record_audit


@dataclass(frozen=True)
class ErasureTarget:
    """Clusters and an identity by name; or a camera, a span of time, or both."""

    clusters: Sequence[str] = ()
    identity: str | None = None
    camera: str | None = None
    since: float | None = None
    until: float | None = None

    def __post_init__(self) -> None:
        is_by_name = bool(self.clusters or self.identity)
        if is_by_name == self.is_span or "" in (self.camera, self.identity):
            raise BadRequest("Say what to erase: clusters or an identity; or else a camera, a time range or both.")
        if not all(0 <= each < LAST_SECOND for each in (self.since, self.until) if each is not None):
            raise BadRequest("A time is outside the years 1970 to 9999. Correct it, or leave it out.")
        if self.since is not None and self.until is not None and self.since > self.until:
            raise BadRequest("The time range ends before it begins. Swap its ends.")

    @property
    def is_span(self) -> bool:
        return (self.camera, self.since, self.until) != (None, None, None)


class AffectedCluster(NamedTuple):
    start: float
    end: float
    camera: str
    id: str
    path: bytes

    @classmethod
    def of(cls, cluster: Cluster | ClusterInfo) -> Self:
        return cls(cluster.start, cluster.end, cluster.camera, cluster.id, thinned_path(cluster.path))


def apply_erasures(log: Log, gallery: Gallery) -> None:
    """Carry out the log's new erasures in every store of the gallery's folder.

    Every folder does each erasure in full, so one that failed halfway, or raced a writer, is finished by the next.
    """
    for erasures, position in follow_erasures(log, gallery.erasures_position()):
        erased = ErasureSet(erasures)
        held = gallery.covered_by(erased)
        erased.clusters.update(held)  # some stores know a cluster by its id alone
        with using_reserve_if_full(gallery.folder):
            for topic in (Topic.CLUSTERS, Topic.IDENTITIES):
                log.delete(topic, held)
            log.purge_deleted()
            for kind in stores_in(gallery.folder) if erased else ():
                with kind(gallery.folder) as store:
                    store.erase(erased)
            gallery.set_erasures_position(position)


def store_clusters_and_apply_erasures(log: Log, gallery: Gallery) -> bool:
    """One step of keeping a data folder up to date with the log. Returns whether more clusters wait."""
    is_behind = gallery.store_next_clusters(log)
    apply_erasures(log, gallery)
    return is_behind


def bring_up_to_date(log: Log, gallery: Gallery) -> None:
    """For a command that reads the gallery, with or without a server beside it."""
    while store_clusters_and_apply_erasures(log, gallery):
        pass
    gallery.hide(log.expiry())


def covered(target: ErasureTarget, log: Log, gallery: Gallery, identities: Identities) -> list[AffectedCluster]:
    """The clusters that erasing `target` would take, in time order. The gallery need not be up to date."""
    apply_erasures(log, gallery)  # finishes any that was cut short
    if target.is_span:
        cluster_filter = Filter(
            (target.camera,) if target.camera else (),
            target.since or 0,
            LAST_SECOND if target.until is None else target.until,
        )
        held, names = gallery.newest(cluster_filter, hidden_too=True), set()
    else:
        identities.follow(log)
        cluster_filter = None
        names = {*target.clusters, *identities.members([target.identity] if target.identity else [])}
        held = gallery.by_ids(names, hidden_too=True)
    found, cameras = {each.id: AffectedCluster.of(each) for each in held}, set(gallery.last_seen())
    # Storing what the gallery has yet to read would need room, and the disk may be full.
    for arrivals, _ in read_to_end(partial(read_clusters, log, stage="serving"), gallery.position()):
        for arrival in arrivals:
            found.pop(arrival.id, None)
            if each := arrival.cluster:
                cameras.add(each.camera)
                is_covered = (
                    cluster_filter.keeps(each.camera, each.start, each.end) if cluster_filter else each.id in names
                )
                if is_covered:
                    found[each.id] = AffectedCluster.of(each)
    _require_known(target, found.keys(), cameras, log)
    return sorted(found.values())


def _require_known(target: ErasureTarget, found: Collection[str], cameras: Collection[str], log: Log) -> None:
    """A mistyped name must not pass for one that is gone. One that was erased may be, so that a rerun succeeds."""
    erased = all_erasures(log)
    cameras = {*cameras, *(span.camera for span in erased.spans if span.camera)}
    if target.camera and target.camera not in cameras and not _dead_letters(log, target):
        raise no_such_camera(target.camera)
    if unknown := [name for name in target.clusters if name not in found and name not in erased.clusters]:
        raise no_such_cluster(min(unknown))
    if target.identity and not found:
        lines = (decode(each.message.value, AuditEntry) for each in log.scan(Topic.AUDIT) if each.message.value)
        if not any(each.action == "erase" and each.detail.endswith(f"identity {target.identity}") for each in lines):
            raise no_such_identity(target.identity)


def erase(
    target: ErasureTarget,
    requester: Requester,
    log: Log,
    gallery: Gallery,
    identities: Identities,
    agreed: Sequence[AffectedCluster] | None = None,
) -> list[str]:
    """Erase from the log and from this data folder now. Other folders' stages do theirs as they follow the log.

    Args:
        agreed: what an admin was shown. An identity may have changed since, and no more than this is taken of it.
    """
    with using_reserve_if_full(gallery.folder):
        found = covered(target, log, gallery, identities) if agreed is None or target.is_span else agreed
        names = [each.id for each in found]
        erasures = [Erasure(each.id, each.camera, each.start, each.end, each.path) for each in found]
        detail = f"identity {target.identity}" if target.identity else "by id"
        if target.is_span:
            span = Erasure(None, target.camera, target.since or 0, _span_end(target, found, log))
            erasures = [span, *erasures]  # their ids too, which hold if their times are corrected later
            place = f"camera {span.camera}" if span.camera else "all cameras"
            detail = f"{place} from {iso(span.start)} to {iso(span.end)}"
        record_audit(log, requester, "erase", names, detail=f"{len(names)} clusters, {detail}")
        log.publish(Topic.ERASURES, [Message(digest(each), encode(each)) for each in erasures])
        if target.is_span:
            log.delete(Topic.SNAPSHOTS, [name for name in log.held(Topic.SNAPSHOTS) if target.camera in (None, name)])
        letters = _dead_letters(log, target)
        log.delete(Topic.DEAD_LETTERS, sorted(letters))
        # A dead letter may share its key with a sound cluster, which stays.
        unreadable = letters - {each.id for each in gallery.by_ids(letters, hidden_too=True)}
        log.delete(Topic.CLUSTERS, sorted({*names, *unreadable}))
        log.delete(Topic.IDENTITIES, names)
        apply_erasures(log, gallery)
        log.purge_deleted()
        identities.follow(log)
    return names


def _span_end(target: ErasureTarget, found: Sequence[AffectedCluster], log: Log) -> float:
    """The last time that the cameras are known to have seen. A fast clock's "now" would erase future footage."""
    if target.until is not None and target.until <= time.time():
        return target.until
    reports = log.table(Topic.CAMERAS, CameraHealth).items()
    frames = [each.last_frame or 0 for camera, each in reports if target.camera in (None, camera)]
    seen = max([target.since or 0, *frames, *(each.end for each in found)])
    return min(seen, log.last_trusted_time(), LAST_SECOND if target.until is None else target.until)


def _dead_letters(log: Log, target: ErasureTarget) -> set[str]:
    """An unreadable message has no time but that of its arrival, so a span takes all that came after it began."""
    letters = [entry for entry in log.scan(Topic.DEAD_LETTERS) if entry.message.value]
    if not target.is_span:
        return {entry.message.key for entry in letters} & set(target.clusters)
    on_camera = [entry for entry in letters if target.camera in (None, entry.message.camera)]
    return {entry.message.key for entry in on_camera if entry.published >= (target.since or 0)}
