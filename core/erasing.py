"""Taking people out of everything that stores them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from .audit import Asker, note
from .errors import BadRequest, NotFound
from .gallery import Filter, Gallery
from .identities import Identities
from .log import Log, Message, Topic
from .records import LAST_SECOND, Erasure, digest, encode
from .times import iso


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


def covered(target: Target, log: Log, gallery: Gallery, identities: Identities) -> list[str]:
    """The clusters that erasing `target` would take."""
    while gallery.follow(log):
        pass
    if target.is_span:
        if target.camera and target.camera not in gallery.last_seen() and not _dead_letters(log, target):
            raise NotFound(f"No cluster is from a camera called {target.camera!r}. See `passerby status`.")
        cameras, until = (target.camera,) if target.camera else (), target.until
        return [
            each.id
            for each in gallery.newest(Filter(cameras, target.since or 0, LAST_SECOND if until is None else until))
        ]
    identities.follow(log)
    members = list(identities.members([target.identity])) if target.identity else []
    if target.identity and not members:
        raise NotFound(f"There is no identity {target.identity!r}. It may have been erased, or have expired.")
    if unknown := set(target.clusters) - {each.id for each in gallery.named(target.clusters)}:
        raise NotFound(f"There is no cluster {min(unknown)!r}. It may have been erased, or have expired.")
    return list(dict.fromkeys([*target.clusters, *members]))


def erase(target: Target, asker: Asker, log: Log, gallery: Gallery, identities: Identities) -> list[str]:
    """Erase from the log and from this data folder now. Other folders' stages do theirs as they follow the log."""
    names = covered(target, log, gallery, identities)
    erasures, detail = [Erasure(name) for name in names], f"identity {target.identity}" if target.identity else "by id"
    if target.is_span:
        # A span ends now at the latest, or it would silently drop what the camera sees from now on.
        span = Erasure(
            None,
            target.camera,
            target.since or 0,
            min(time.time(), LAST_SECOND if target.until is None else target.until),
        )
        late = gallery.newest(Filter(since=span.end))  # from a camera whose clock runs ahead
        erasures = [span, *(Erasure(name) for name in {each.id for each in late} & set(names))]
        detail = (
            f"{f'camera {span.camera}' if span.camera else 'all cameras'} from {iso(span.start)} to {iso(span.end)}"
        )
    note(log, asker, "erase", names, detail=f"{len(names)} clusters, {detail}")
    log.publish(Topic.ERASURES, [Message(digest(each), encode(each)) for each in erasures])
    letters = _dead_letters(log, target)
    log.publish(Topic.DEAD_LETTERS, [Message(key, None) for key in letters])
    log.publish(Topic.CLUSTERS, [Message(key, None) for key in letters - {each.id for each in gallery.named(letters)}])
    gallery.follow(log)
    log.scrub()
    identities.follow(log)
    return names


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
