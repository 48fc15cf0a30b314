"""Every searchable cluster, in SQLite. This is the truth; an index can always be built from it."""

import json
import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from ..log import Log, Position, Topic
from ..log.erasure_topic import read_erasures
from ..records import Cluster, decode, encode
from ..site.stores import scrub_folder
from ..storage.clock import Expiry
from ..storage.database import Database, as_json
from ..storage.disk import room_to_delete
from ..timestamps import iso

if TYPE_CHECKING:
    from ..log.cluster_topic import Arrival

FILE_NAME = "gallery.sqlite"
# Whoever writes the index holds the second lock. It is taken under the first, so a short holder never fails a server.
TURN_LOCK, WRITING_LOCK = "turn", "gallery"
SCHEMA = """
CREATE TABLE clusters (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE NOT NULL, published REAL NOT NULL, record BLOB NOT NULL);
CREATE INDEX by_age ON clusters (published);
CREATE TABLE features (
    number INTEGER REFERENCES clusters ON DELETE CASCADE, backbone TEXT, camera TEXT NOT NULL, mean BLOB NOT NULL,
    PRIMARY KEY (number, backbone))
"""
FORMAT_2 = """
CREATE TABLE sightings (
    number INTEGER PRIMARY KEY REFERENCES clusters ON DELETE CASCADE, id TEXT NOT NULL, camera TEXT NOT NULL,
    track TEXT NOT NULL, start REAL NOT NULL, end REAL NOT NULL, crops INTEGER NOT NULL, imported_as TEXT NOT NULL,
    beside TEXT NOT NULL);
CREATE INDEX by_end ON sightings (end);
CREATE INDEX by_camera ON sightings (camera, end);
ALTER TABLE features ADD COLUMN swing BLOB;
CREATE INDEX by_backbone ON features (backbone);
CREATE TABLE removed (serial INTEGER PRIMARY KEY, number INTEGER NOT NULL);
INSERT INTO state VALUES ('identity', lower(hex(randomblob(8))))
"""
FORMAT_3 = """
ALTER TABLE sightings ADD COLUMN path BLOB NOT NULL DEFAULT x'';
ALTER TABLE sightings ADD COLUMN frame_size TEXT NOT NULL DEFAULT 'null';
ALTER TABLE sightings ADD COLUMN may_be_thing INTEGER NOT NULL DEFAULT 0
"""
NOTE_REMOVALS = """
CREATE TRIGGER note_removal AFTER DELETE ON clusters BEGIN
    INSERT INTO removed VALUES (NULL, old.number);
    DELETE FROM removed WHERE serial < last_insert_rowid() - 5000000;
END
"""

logger = logging.getLogger("passerby")


class Sighting(NamedTuple):
    """A cluster without its pictures."""

    number: int
    id: str
    camera: str
    track: str
    start: float
    end: float
    crops: int
    imported_as: str
    beside: tuple[str, ...] | None
    path: bytes = b""
    frame_size: tuple[int, int] | None = None
    may_be_thing: bool = False


def without_things(sightings: Sequence[Sighting]) -> list[Sighting]:
    """Leaves out tracks that may be things. One that moved at last was someone all along."""
    moved = {(each.camera, each.track) for each in sightings if not each.may_be_thing}
    return [each for each in sightings if (each.camera, each.track) in moved]


@dataclass(frozen=True)
class Filter:
    """Clusters on any of these cameras (all, if there are none) that overlap a span of time."""

    cameras: tuple[str, ...] = ()
    since: float = -math.inf
    until: float = math.inf

    def keeps(self, camera: str, start: float, end: float) -> bool:
        return (not self.cameras or camera in self.cameras) and end >= self.since and start <= self.until

    def in_words(self) -> str:
        """To follow "seen". Empty if it keeps everything."""
        cameras = f" on {' or '.join(map(repr, self.cameras))}" if self.cameras else ""
        since = f" from {iso(self.since)}" if self.since > -math.inf else ""
        return cameras + since + (f" until {iso(self.until)}" if self.until < math.inf else "")


EVERYTHING = Filter()


@dataclass(frozen=True)
class Indexed:
    """The model that the gallery is searched with, and the last cluster embedded for it."""

    model: str
    backbone: str  # its checksum
    up_to: int


class Gallery:
    """Clusters are numbered as they arrive, and a number is never used again. Any number of processes may write."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.database = Database(folder / FILE_NAME, SCHEMA, [_add_sightings, _add_paths])
        self.identity: str = self.database.get("identity")
        self._is_hidden = ""  # a condition on `clusters`

    def position(self, name: str = "position") -> Position:
        return msgspec.json.decode(self.database.get(name) or "{}")

    def follow(self, log: Log) -> bool:
        """Take in the log's next clusters and its erasures. Returns whether more clusters wait."""
        from ..log.cluster_topic import read_clusters  # loads OpenCV, which `status` should not wait for

        arrivals, position = read_clusters(log, before := self.position(), "serving")
        if position != before:
            self.store(arrivals, before, position)
        self.follow_erasures(log)
        return bool(arrivals) and log.lag(Topic.CLUSTERS, position) > 0

    def follow_erasures(self, log: Log) -> None:
        """Every gallery does each erasure in full, so one that failed halfway, or raced a writer, is finished."""
        while (news := read_erasures(log, before := self.position("erasures")))[1] != before:
            held = self.named((erasure.cluster for erasure in news[0] if erasure.cluster), hidden_too=True)
            for span in [erasure for erasure in news[0] if not erasure.cluster]:
                only = Filter((span.camera,) if span.camera else (), span.start, span.end)
                held += self.newest(only, hidden_too=True)
            names = sorted({each.id for each in held})
            with room_to_delete(self.folder):
                for topic in (Topic.CLUSTERS, Topic.IDENTITIES):
                    log.delete(topic, names)
                log.scrub()
                scrub_folder(self.folder, news[0], log)
                self.database.delete("clusters", "id", names)
                self.database.scrub()
                self.database.put("erasures", msgspec.json.encode(news[1]))

    def expire(self, expiry: Expiry) -> int:
        """Delete what is past the retention, and return how many."""
        names = expiry.expired_in(self.database, "clusters", "id")
        self.database.delete("clusters", "id", names)
        return len(names)

    def hide(self, expiry: Expiry) -> None:
        """Leave what is past the retention out of `named`, `newest` and `by_id`, without deleting it."""
        condition = f"published >= {expiry.sound_from} AND published < {max(expiry.hide_before, 0)}"
        was_hiding = bool(self._is_hidden)
        self._is_hidden = condition if self.database.value(f"SELECT 1 FROM clusters WHERE {condition} LIMIT 1") else ""
        if self._is_hidden and not was_hiding:
            leap = expiry.leapt_at is not None
            logger.warning(
                "%s clusters are hidden, as they are past the retention at %s. %s, or `passerby retention --expire`.",
                f"{self.count_hidden():,}",
                iso(expiry.now),
                "The clock has leapt: correct it if it is wrong. Otherwise a stage deletes them after a day"
                if leap
                else "A running stage deletes them",
            )

    def count_hidden(self, up_to: int = 2**62) -> int:
        query = f"SELECT count(*) FROM clusters INDEXED BY by_age WHERE {self._is_hidden} AND number <= ?"
        return self.database.value(query, [up_to]) if self._is_hidden else 0

    def hidden_numbers(self) -> list[int]:
        return self.database.column(f"SELECT number FROM clusters WHERE {self._is_hidden}") if self._is_hidden else []

    def store(self, arrivals: Sequence["Arrival"], before: Position, position: Position) -> None:
        """Write arrivals together with the position after them, unless another process got there first."""
        with self.database.transaction():
            if self.position() != before:
                return
            for arrival in arrivals:
                record = arrival.cluster and encode(arrival.cluster)
                self.database.rows("DELETE FROM clusters WHERE id = ? AND record IS NOT ?", [arrival.id, record])
                if arrival.cluster and (
                    number := self.database.value(
                        "INSERT OR IGNORE INTO clusters VALUES (NULL, ?, ?, ?) RETURNING number",
                        [arrival.id, arrival.published, record],
                    )
                ):
                    each = arrival.cluster
                    motion = [each.path, json.dumps(each.frame_size), each.may_be_thing]
                    _store_sighting(self.database, [number, *_format_2_columns(each), *motion])
            self.database.put("position", msgspec.json.encode(position))

    def take_removed(self) -> list[int]:
        """The numbers of clusters that went since the last call. Only the node that writes the index may ask."""
        if not self.database.value("SELECT 1 FROM removed LIMIT 1"):
            return []
        return [number for (number,) in self.database.rows("DELETE FROM removed RETURNING number")]

    def by_number(self, number: int) -> Cluster | None:
        record = self.database.value("SELECT record FROM clusters WHERE number = ?", [number])
        return record and decode(record, Cluster)

    def by_id(self, name: str) -> Cluster | None:
        record = self.database.value(
            f"SELECT record FROM clusters WHERE id = ? AND NOT ({self._is_hidden or 0})", [name]
        )
        return record and decode(record, Cluster)

    def numbered(self, numbers: Iterable[int]) -> list[Sighting]:
        return self._sightings("number IN (SELECT value FROM json_each(?))", [as_json(numbers)])

    def named(self, names: Iterable[str], hidden_too: bool = False) -> list[Sighting]:
        """In time order. An unknown name is left out."""
        among = "number IN (SELECT number FROM clusters WHERE id IN (SELECT value FROM json_each(?)))"
        return self._sightings(f"{among} AND {self._shown(hidden_too)} ORDER BY start, id", [as_json(names)])

    def newest(
        self, only: Filter = EVERYTHING, limit: int = -1, offset: int = 0, hidden_too: bool = False
    ) -> list[Sighting]:
        cameras = "camera IN (SELECT value FROM json_each(?1)) AND" if only.cameras else ""
        return self._sightings(
            f"{cameras} end >= ?2 AND start <= ?3 AND {self._shown(hidden_too)}"
            " ORDER BY end DESC, id LIMIT ?4 OFFSET ?5",
            [as_json(only.cameras), only.since, only.until, limit, offset],
        )

    def last_seen(self) -> dict[str, float]:
        """For each camera, the end of its newest cluster."""
        seen, camera = {}, ""
        while camera := self.database.value("SELECT min(camera) FROM sightings WHERE camera > ?", [camera]):
            seen[camera] = self.database.value("SELECT max(end) FROM sightings WHERE camera = ?", [camera])
        return seen

    def numbers(self) -> list[int]:
        return json.loads(self.database.value("SELECT json_group_array(number) FROM clusters INDEXED BY by_age"))

    def numbers_by_id(self) -> dict[str, int]:
        return dict(self.database.rows("SELECT id, number FROM clusters"))

    def first_published_after(self, time: float) -> int:
        """The number from which every cluster was published after this time."""
        return 1 + (
            self.database.value("SELECT max(number) FROM clusters INDEXED BY by_age WHERE published <= ?", [time]) or 0
        )

    def count(self, up_to: int = 2**62) -> int:
        return self.database.value("SELECT count(*) FROM clusters INDEXED BY by_age WHERE number <= ?", [up_to])

    def last_number(self) -> int:
        return self.database.value("SELECT max(number) FROM clusters") or 0

    def after(self, number: int, limit: int) -> list[Sighting]:
        return self._sightings("number > ? ORDER BY number LIMIT ?", [number, limit])

    def indexed(self) -> Indexed | None:
        return decode(record, Indexed) if (record := self.database.get("indexed")) else None

    def mark_indexed(self, indexed: Indexed) -> None:
        if indexed != self.indexed():
            self.database.put("indexed", encode(indexed))

    def close(self) -> None:
        self.database.close()

    def _shown(self, hidden_too: bool) -> str:
        hidden = f"SELECT 1 FROM clusters WHERE clusters.number = sightings.number AND {self._is_hidden}"
        return f"NOT EXISTS ({hidden})" if self._is_hidden and not hidden_too else "true"

    def _sightings(self, condition: str, values: Sequence[object]) -> list[Sighting]:
        rows = self.database.rows(f"SELECT * FROM sightings WHERE {condition}", values)
        return [
            Sighting._make([*seen, _BESIDE.decode(beside), path, _FRAME_SIZE.decode(size), bool(thing)])
            for *seen, beside, path, size, thing in rows
        ]


_BESIDE = msgspec.json.Decoder(tuple[str, ...] | None)
_FRAME_SIZE = msgspec.json.Decoder(tuple[int, int] | None)


def _format_2_columns(each: Cluster) -> list[object]:
    seen = [each.id, each.camera, each.track, each.start, each.end, len(each.crops), each.imported_as]
    return [*seen, json.dumps(each.beside)]


def _store_sighting(database: Database, values: Sequence[object]) -> None:
    database.rows(f"INSERT INTO sightings VALUES ({', '.join('?' * len(values))})", values)


def _add_paths(database: Database) -> None:
    for statement in FORMAT_3.split(";"):
        database.rows(statement)


def _add_sightings(database: Database) -> None:
    for statement in [*FORMAT_2.split(";"), NOTE_REMOVALS]:
        database.rows(statement)
    number = 0
    while rows := database.rows("SELECT number, record FROM clusters WHERE number > ? ORDER BY 1 LIMIT 256", [number]):
        for number, record in rows:
            _store_sighting(database, [number, *_format_2_columns(decode(record, Cluster))])
