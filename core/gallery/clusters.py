"""Every searchable cluster, in SQLite. This is the source of truth: an index can always be rebuilt from it."""

import json
import logging
import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from filelock import Timeout

from ..log import Log, Position, Topic
from ..models.versions import APPEARANCE, key_in_space
from ..records import Cluster, decode, encode
from ..storage.clock import Expiry
from ..storage.database import Database, as_json
from ..storage.erasure_set import ErasureSet
from ..storage.files import file_lock
from ..storage.store import Store
from ..timestamps import iso
from . import description_table
from .cluster_info import EVERYTHING, ClusterInfo, Filter
from .feature_table import FeatureTable
from .snapshots import Snapshots

if TYPE_CHECKING:
    from ..log.cluster_topic import ClusterUpdate

# The process that writes the index holds WRITING_LOCK. Short-lived processes hold TURN_LOCK too, so that a server
# which is starting waits for them, and is refused only by another server.
TURN_LOCK, WRITING_LOCK = "turn", "gallery"
CALIBRATION_KEY = "calibration by strangers"
# Format 2. `sightings` has each cluster without its crops, and `removed` tells the index which clusters have gone.
SCHEMA = """
CREATE TABLE clusters (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE NOT NULL, published REAL NOT NULL, record BLOB NOT NULL);
CREATE INDEX by_age ON clusters (published);
CREATE TABLE features (
    number INTEGER REFERENCES clusters ON DELETE CASCADE, backbone TEXT, camera TEXT NOT NULL, mean BLOB NOT NULL,
    swing BLOB, PRIMARY KEY (number, backbone));
CREATE INDEX by_backbone ON features (backbone);
CREATE TABLE sightings (
    number INTEGER PRIMARY KEY REFERENCES clusters ON DELETE CASCADE, id TEXT NOT NULL, camera TEXT NOT NULL,
    track TEXT NOT NULL, start REAL NOT NULL, end REAL NOT NULL, crops INTEGER NOT NULL, imported_as TEXT NOT NULL,
    beside TEXT NOT NULL);
CREATE INDEX by_end ON sightings (end);
CREATE INDEX by_camera ON sightings (camera, end);
CREATE TABLE removed (serial INTEGER PRIMARY KEY, number INTEGER NOT NULL);
CREATE TRIGGER note_removal AFTER DELETE ON clusters BEGIN
    INSERT INTO removed VALUES (NULL, old.number);
    DELETE FROM removed WHERE serial < last_insert_rowid() - 5000000;
END;
INSERT INTO state VALUES ('identity', lower(hex(randomblob(8))))
"""
FORMAT_3 = """
ALTER TABLE sightings ADD COLUMN path BLOB NOT NULL DEFAULT x'';
ALTER TABLE sightings ADD COLUMN frame_size TEXT NOT NULL DEFAULT 'null';
ALTER TABLE sightings ADD COLUMN may_be_thing INTEGER NOT NULL DEFAULT 0
"""
FORMAT_4 = """
ALTER TABLE sightings ADD COLUMN has_scene INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sightings ADD COLUMN file TEXT;
ALTER TABLE sightings ADD COLUMN offset_seconds REAL
"""

logger = logging.getLogger("passerby")


@dataclass(frozen=True)
class IndexState:
    """The model that the gallery is searched with, and the last cluster embedded for it."""

    model: str
    backbone: str  # its checksum
    up_to: int


class Gallery(Store, file_name="gallery.sqlite", is_backed_up=True):
    """The clusters, with what is derived from them: cached `features` and `descriptions`, and the indexes' `snapshots`.

    Clusters are numbered as they arrive, and a number is never used again. Any number of processes may write.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        migrations = [partial(_run_statements, each) for each in (FORMAT_3, f"{FORMAT_4}; {description_table.SCHEMA}")]
        self._database = Database(folder / self.FILE_NAME, SCHEMA, migrations, first_format=2)
        self.features, self.snapshots = FeatureTable(self._database), Snapshots(folder)
        self.descriptions = description_table.DescriptionTable(self._database)
        self.identity: str = self._database.get("identity")
        self._is_hidden = ""  # an SQL condition on `clusters`

    def position(self) -> Position:
        return self._position("position")

    def erasures_position(self) -> Position:
        return self._position("erasures")

    def set_erasures_position(self, position: Position) -> None:
        self._set_position("erasures", position)

    def store_next_clusters(self, log: Log) -> bool:
        """Take in one batch from the log. Returns whether more clusters wait."""
        from ..log.cluster_topic import read_clusters  # loads OpenCV, which `status` should not wait for

        before = self.position()
        arrivals, position = read_clusters(log, before, "serving")
        if position != before:
            self.store(arrivals, before, position)
        return bool(arrivals) and log.lag(Topic.CLUSTERS, position) > 0

    def covered_by(self, erased: ErasureSet) -> list[str]:
        """The ids of the held clusters that these erasures take."""
        held = self.by_ids(erased.clusters, hidden_too=True)
        for span in erased.spans:
            held += self.newest(Filter((span.camera,) if span.camera else (), span.start, span.end), hidden_too=True)
        return sorted({each.id for each in held})

    def erase(self, erased: ErasureSet) -> None:
        self.snapshots.drop_all()
        self._database.delete("clusters", "id", self.covered_by(erased))  # their features go with them
        self._database.purge_deleted()

    def expire(self, expiry: Expiry) -> None:
        """While a node holds the index, this is left to it, as it saves a new snapshot instead of losing the old."""
        with suppress(Timeout), ExitStack() as locks:
            for name in (TURN_LOCK, WRITING_LOCK):
                locks.enter_context(file_lock(self.folder / name).acquire(blocking=False))
            if self.delete_expired(expiry):
                self.snapshots.drop_all()

    def delete_expired(self, expiry: Expiry) -> int:
        """Returns how many clusters went. Snapshots are left alone."""
        names = expiry.expired_in(self._database, "clusters", "id")
        self._database.delete("clusters", "id", names)
        return len(names)

    def hide(self, expiry: Expiry) -> None:
        """Leave what is past the retention out of `by_ids`, `newest` and `get_by_id`, without deleting it."""
        condition = f"published >= {expiry.sound_from} AND published < {max(expiry.hide_before, 0)}"
        was_hiding = bool(self._is_hidden)
        self._is_hidden = condition if self._database.value(f"SELECT 1 FROM clusters WHERE {condition} LIMIT 1") else ""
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
        return self._database.value(query, [up_to]) if self._is_hidden else 0

    def hidden_numbers(self) -> list[int]:
        return self._database.column(f"SELECT number FROM clusters WHERE {self._is_hidden}") if self._is_hidden else []

    def store(self, arrivals: Sequence["ClusterUpdate"], before: Position, position: Position) -> None:
        """Write arrivals together with the position after them, unless another process got there first."""
        with self._database.transaction():
            if self.position() != before:
                return
            for arrival in arrivals:
                self._store(arrival)
            self._set_position("position", position)

    def _store(self, arrival: "ClusterUpdate") -> None:
        """A cluster that has changed gets a new number. One that is the same keeps its number and its features."""
        cluster = arrival.cluster
        record = cluster and encode(cluster)
        self._database.rows("DELETE FROM clusters WHERE id = ? AND record IS NOT ?", [arrival.id, record])
        if cluster is None:
            return
        insert = "INSERT OR IGNORE INTO clusters VALUES (NULL, ?, ?, ?) RETURNING number"
        if number := self._database.value(insert, [arrival.id, arrival.published, record]):
            row = [number, cluster.id, cluster.camera, cluster.track, cluster.start, cluster.end, len(cluster.crops)]
            row += [cluster.imported_as, json.dumps(cluster.beside)]
            row += [cluster.path, json.dumps(cluster.frame_size), cluster.may_be_thing, cluster.scene is not None]
            row += cluster.recording.place_of(cluster.start) if cluster.recording else (None, None)
            self._database.rows(f"INSERT INTO sightings VALUES ({', '.join('?' * len(row))})", row)

    def take_removed(self) -> list[int]:
        """The numbers of clusters that went since the last call. Only the node that writes the index may ask."""
        if not self._database.value("SELECT 1 FROM removed LIMIT 1"):
            return []
        return [number for (number,) in self._database.rows("DELETE FROM removed RETURNING number")]

    def get_by_number(self, number: int) -> Cluster | None:
        record = self._database.value("SELECT record FROM clusters WHERE number = ?", [number])
        return record and decode(record, Cluster)

    def get_by_id(self, name: str) -> Cluster | None:
        record = self._database.value(
            f"SELECT record FROM clusters WHERE id = ? AND NOT ({self._is_hidden or 0})", [name]
        )
        return record and decode(record, Cluster)

    def by_numbers(self, numbers: Iterable[int]) -> list[ClusterInfo]:
        return self._infos("number IN (SELECT value FROM json_each(?))", [as_json(numbers)])

    def by_ids(self, names: Iterable[str], hidden_too: bool = False) -> list[ClusterInfo]:
        """In time order. An unknown name is left out."""
        among = "number IN (SELECT number FROM clusters WHERE id IN (SELECT value FROM json_each(?)))"
        return self._infos(f"{among} AND {self._shown(hidden_too)} ORDER BY start, id", [as_json(names)])

    def newest(
        self,
        cluster_filter: Filter = EVERYTHING,
        limit: int = -1,
        offset: int = 0,
        hidden_too: bool = False,
        after: tuple[float, str] | None = None,
    ) -> list[ClusterInfo]:
        """`after` is the end and id of a cluster. Only those that are listed after it are given."""
        cameras = "camera IN (SELECT value FROM json_each(?1)) AND" if cluster_filter.cameras else ""
        return self._infos(
            f"{cameras} end >= ?2 AND start <= ?3 AND end <= ?6 AND (end < ?6 OR id > ?7) AND {self._shown(hidden_too)}"
            " ORDER BY end DESC, id LIMIT ?4 OFFSET ?5",
            [
                as_json(cluster_filter.cameras),
                cluster_filter.since,
                cluster_filter.until,
                limit,
                offset,
                *(after or (math.inf, "")),
            ],
        )

    def published_since(self, time: float, above: int, up_to: int, limit: int) -> list[int]:
        """The first numbers in that range of clusters that were published from that time on."""
        query = "SELECT number FROM clusters {} WHERE published >= ? AND number > ? AND number <= ? ORDER BY 1 LIMIT ?"
        return self._database.column(query.format("" if above else "INDEXED BY by_age"), [time, above, up_to, limit])

    def last_seen(self) -> dict[str, float]:
        """For each camera, the end of its newest cluster."""
        seen, camera = {}, ""
        while camera := self._database.value("SELECT min(camera) FROM sightings WHERE camera > ?", [camera]):
            seen[camera] = self._database.value("SELECT max(end) FROM sightings WHERE camera = ?", [camera])
        return seen

    def numbers(self) -> list[int]:
        return json.loads(self._database.value("SELECT json_group_array(number) FROM clusters INDEXED BY by_age"))

    def numbers_by_id(self) -> dict[str, int]:
        return dict(self._database.rows("SELECT id, number FROM clusters"))

    def first_published_after(self, time: float) -> int:
        """The number from which every cluster was published after this time."""
        return 1 + (
            self._database.value("SELECT max(number) FROM clusters INDEXED BY by_age WHERE published <= ?", [time]) or 0
        )

    def count(self, up_to: int = 2**62) -> int:
        return self._database.value("SELECT count(*) FROM clusters INDEXED BY by_age WHERE number <= ?", [up_to])

    def last_number_used(self) -> int:
        """Deleted clusters' numbers count too."""
        return self._database.value("SELECT seq FROM sqlite_sequence") or 0

    def after(self, number: int, limit: int) -> list[ClusterInfo]:
        return self._infos("number > ? ORDER BY number LIMIT ?", [number, limit])

    def indexed(self, space: str = APPEARANCE) -> IndexState | None:
        record = self._database.get(key_in_space("indexed", space))
        return decode(record, IndexState) if record else None

    def mark_indexed(self, indexed: IndexState, space: str) -> None:
        if indexed != self.indexed(space):
            self._database.put(key_in_space("indexed", space), encode(indexed))

    def calibration(self, space: str) -> bytes | None:
        return self._database.get(key_in_space(CALIBRATION_KEY, space))

    def save_calibration(self, record: bytes, space: str) -> None:
        self._database.put(key_in_space(CALIBRATION_KEY, space), record)

    def _shown(self, hidden_too: bool) -> str:
        hidden = f"SELECT 1 FROM clusters WHERE clusters.number = sightings.number AND {self._is_hidden}"
        return f"NOT EXISTS ({hidden})" if self._is_hidden and not hidden_too else "true"

    def _infos(self, condition: str, values: Sequence[object]) -> list[ClusterInfo]:
        rows = self._database.rows(f"SELECT * FROM sightings WHERE {condition}", values)
        return [
            ClusterInfo._make(
                [*seen, _BESIDE.decode(beside), path, _FRAME_SIZE.decode(size), bool(thing), bool(scene), file, offset]
            )
            for *seen, beside, path, size, thing, scene, file, offset in rows
        ]


_BESIDE = msgspec.json.Decoder(tuple[str, ...] | None)
_FRAME_SIZE = msgspec.json.Decoder(tuple[int, int] | None)


def _run_statements(script: str, database: Database) -> None:
    for statement in script.split(";"):
        database.rows(statement)
