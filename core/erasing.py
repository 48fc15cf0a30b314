"""Taking people out of everything that stores them."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from .audit import Asker, note
from .database import Database, as_json
from .errors import PasserbyError
from .gallery import Filter, Gallery
from .identities import Identities
from .log import Log, Message, Topic
from .records import Erasure, digest, encode
from .spool import FILE_NAME as SPOOL_FILE
from .spool import Spool
from .times import iso

SNAPSHOT_FILES = "index.*"
POOL_FILE = "trainer.sqlite"
MESSAGES_AT_ONCE = 5000


class NotFound(PasserbyError):
    """A cluster or identity that the site does not hold."""


class BadRequest(PasserbyError):
    """Arguments that make no sense together."""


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
        if self.since is not None and self.until is not None and self.since > self.until:
            raise BadRequest("The time range ends before it begins. Swap its ends.")

    @property
    def is_span(self) -> bool:
        return (self.camera, self.since, self.until) != (None, None, None)


def covered(target: Target, log: Log, gallery: Gallery, identities: Identities) -> list[str]:
    """The clusters that erasing `target` would take."""
    while len(gallery.follow(log)) >= 32:  # a busy site's log never stands still
        pass
    if target.is_span:
        if target.camera and target.camera not in gallery.last_seen() and not _dead_letters(log, [], target.camera):
            raise NotFound(f"No cluster is from a camera called {target.camera!r}. See `passerby status`.")
        cameras, until = (target.camera,) if target.camera else (), target.until
        return [
            each.id for each in gallery.newest(Filter(cameras, target.since or 0, 2**62 if until is None else until))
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
            None, target.camera, target.since or 0, min(time.time(), 2**62 if target.until is None else target.until)
        )
        late = gallery.newest(Filter(since=span.end))  # from a camera whose clock runs ahead
        erasures = [span, *(Erasure(name) for name in {each.id for each in late} & set(names))]
        detail = (
            f"{f'camera {span.camera}' if span.camera else 'all cameras'} from {iso(span.start)} to {iso(span.end)}"
        )
    note(log, asker, "erase", names, detail=f"{len(names)} clusters, {detail}")
    # The record goes first, so that writers stop. The gallery goes last, so that a failed erasure can be asked again.
    _publish(log, Topic.ERASURES, [Message(digest(each), encode(each)) for each in erasures])
    for topic, keys in (
        (Topic.CLUSTERS, names),
        (Topic.IDENTITIES, names),
        (Topic.DEAD_LETTERS, _dead_letters(log, names, target.camera)),
    ):
        _publish(log, topic, [Message(key, None) for key in keys])
    log.scrub()
    _scrub_folder(gallery.folder, names, log)
    gallery.follow(log)
    gallery.database.scrub()
    identities.follow(log)
    return names


def _dead_letters(log: Log, names: Sequence[str], camera: str | None) -> list[str]:
    """An unreadable message has no time to go by, so erasing any of a camera's time takes all of its own."""
    letters, named = (entry.message for entry in log.scan(Topic.DEAD_LETTERS)), set(names)
    return [each.key for each in letters if each.value and (each.key in named or each.camera == camera)]


def _publish(log: Log, topic: Topic, messages: list[Message]) -> None:
    for start in range(0, len(messages), MESSAGES_AT_ONCE):
        log.publish(topic, messages[start : start + MESSAGES_AT_ONCE])


def _scrub_folder(folder: Path, names: Sequence[str], log: Log) -> None:
    """The stages that own these files would do the same, but may not be running."""
    for snapshot in folder.glob(SNAPSHOT_FILES):
        snapshot.unlink(missing_ok=True)
    if (folder / POOL_FILE).exists():
        with closing(Database(folder / POOL_FILE, None)) as pool:
            pool.rows("DELETE FROM pool WHERE id IN (SELECT value FROM json_each(?))", [as_json(names)])
            pool.scrub()
    if (folder / SPOOL_FILE).exists():
        with closing(Spool(folder)) as spool:
            spool.drop_erased(log)
