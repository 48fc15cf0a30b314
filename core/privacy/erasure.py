"""Taking people out of everything that stores them."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from ..errors import BadRequest, NotFound, no_such_camera, no_such_cluster
from ..gallery.clusters import Filter, Gallery, Sighting
from ..gallery.identities import Identities
from ..log import Log, Message, Topic
from ..log.cluster_topic import read_clusters
from ..log.erasure_topic import Erasures
from ..records import LAST_SECOND, CameraHealth, Cluster, Erasure, Search, decode, digest, encode
from ..storage.disk import room_to_delete
from ..timestamps import iso
from .audit import Asker, note


@dataclass(frozen=True)
class Target:
    """Clusters and an identity by name; or a camera, a span of time, or both."""

    clusters: Sequence[str] = ()
    identity: str | None = None
    camera: str | None = None
    since: float | None = None
    until: float | None = None

    def __post_init__(self) -> None:
        if bool(self.clusters or self.identity) == self.is_span or "" in (self.camera, self.identity):
            raise BadRequest("Say what to erase: clusters or an identity; or else a camera, a time range or both.")
        if not all(0 <= each < LAST_SECOND for each in (self.since, self.until) if each is not None):
            raise BadRequest("A time is outside the years 1970 to 9999. Correct it, or leave it out.")
        if self.since is not None and self.until is not None and self.since > self.until:
            raise BadRequest("The time range ends before it begins. Swap its ends.")

    @property
    def is_span(self) -> bool:
        return (self.camera, self.since, self.until) != (None, None, None)


class Covered(NamedTuple):
    start: float
    end: float
    camera: str
    id: str

    @classmethod
    def of(cls, cluster: Cluster | Sighting) -> Self:
        return cls(cluster.start, cluster.end, cluster.camera, cluster.id)


def covered(target: Target, log: Log, gallery: Gallery, identities: Identities) -> list[Covered]:
    """The clusters that erasing `target` would take, in time order. The gallery need not be up to date."""
    gallery.follow_erasures(log)  # finishes any that was cut short
    if target.is_span:
        only = Filter(
            (target.camera,) if target.camera else (),
            target.since or 0,
            LAST_SECOND if target.until is None else target.until,
        )
        held, names = gallery.newest(only, hidden_too=True), set()
    else:
        identities.follow(log)
        only, names = None, {*target.clusters, *identities.members([target.identity] if target.identity else [])}
        held = gallery.named(names, hidden_too=True)
    found, cameras = {each.id: Covered.of(each) for each in held}, set(gallery.last_seen())
    # Storing what the gallery has yet to read would need room, and the disk may be full.
    arrivals, position = read_clusters(log, gallery.position(), "serving")
    while arrivals:
        for arrival in arrivals:
            found.pop(arrival.id, None)
            if each := arrival.cluster:
                cameras.add(each.camera)
                if only.keeps(each.camera, each.start, each.end) if only else each.id in names:
                    found[each.id] = Covered.of(each)
        arrivals, position = read_clusters(log, position, "serving")
    _require_known(target, found.keys(), cameras, log)
    return sorted(found.values())


def _require_known(target: Target, found: Collection[str], cameras: Collection[str], log: Log) -> None:
    """A mistyped name must not pass for one that is gone. One that was erased may be, so that a rerun succeeds."""
    erased = Erasures.of(log)
    if target.camera and not (
        target.camera in cameras or erased.name_camera(target.camera) or _dead_letters(log, target)
    ):
        raise no_such_camera(target.camera)
    if unknown := [name for name in target.clusters if name not in found and not erased.name_cluster(name)]:
        raise no_such_cluster(min(unknown))
    if target.identity and not found:
        lines = (decode(each.message.value, Search) for each in log.scan(Topic.SEARCHES) if each.message.value)
        if not any(each.action == "erase" and each.detail.endswith(f"identity {target.identity}") for each in lines):
            raise NotFound(f"There is no identity {target.identity!r}. It may have joined another, or have expired.")


def erase(
    target: Target,
    asker: Asker,
    log: Log,
    gallery: Gallery,
    identities: Identities,
    agreed: Sequence[Covered] | None = None,
) -> list[str]:
    """Erase from the log and from this data folder now. Other folders' stages do theirs as they follow the log.

    Args:
        agreed: what an admin was shown. An identity may have changed since, and no more than this is taken of it.
    """
    with room_to_delete(gallery.folder):
        found = covered(target, log, gallery, identities) if agreed is None or target.is_span else agreed
        names = [each.id for each in found]
        erasures = [Erasure(name) for name in names]
        detail = f"identity {target.identity}" if target.identity else "by id"
        if target.is_span:
            span = Erasure(None, target.camera, target.since or 0, _span_end(target, found, log))
            erasures = [span, *(Erasure(each.id) for each in found if each.start > span.end)]
            place = f"camera {span.camera}" if span.camera else "all cameras"
            detail = f"{place} from {iso(span.start)} to {iso(span.end)}"
        note(log, asker, "erase", names, detail=f"{len(names)} clusters, {detail}")
        log.publish(Topic.ERASURES, [Message(digest(each), encode(each)) for each in erasures])
        letters = _dead_letters(log, target)
        log.delete(Topic.DEAD_LETTERS, sorted(letters))
        log.delete(Topic.CLUSTERS, sorted({*names, *letters - {each.id for each in gallery.named(letters, True)}}))
        log.delete(Topic.IDENTITIES, names)
        gallery.follow_erasures(log)
        log.scrub()
        identities.follow(log)
    return names


def _span_end(target: Target, found: Sequence[Covered], log: Log) -> float:
    """The last that the cameras are known to have seen. By a fast clock's present, it would drop what they see next."""
    if target.until is not None and target.until <= time.time():
        return target.until
    reports = log.table(Topic.CAMERAS, CameraHealth).items()
    frames = [each.last_frame or 0 for camera, each in reports if target.camera in (None, camera)]
    seen = max([target.since or 0, *frames, *(each.end for each in found)])
    return min(seen, log.last_witnessed(), LAST_SECOND if target.until is None else target.until)


def _dead_letters(log: Log, target: Target) -> set[str]:
    """An unreadable message has no time but that of its arrival, so a span takes all that came after it began."""
    return {
        entry.message.key
        for entry in log.scan(Topic.DEAD_LETTERS)
        if entry.message.value
        and (
            target.camera in (None, entry.message.camera) and entry.published >= (target.since or 0)
            if target.is_span
            else entry.message.key in target.clusters
        )
    }
