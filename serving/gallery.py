"""Every searchable cluster, in SQLite. This is the truth; an index can always be built from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ..core.database import Database
from ..core.log import Position
from ..core.records import Cluster, decode, encode

if TYPE_CHECKING:
    from ..core.clusters import Arrival

FILE_NAME = "gallery.sqlite"
SCHEMA = """
CREATE TABLE clusters (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE NOT NULL, published REAL NOT NULL, record BLOB NOT NULL);
CREATE INDEX by_age ON clusters (published);
CREATE TABLE features (
    number INTEGER REFERENCES clusters ON DELETE CASCADE, backbone TEXT, camera TEXT NOT NULL, mean BLOB NOT NULL,
    PRIMARY KEY (number, backbone))
"""


@dataclass(frozen=True)
class Indexed:
    """The model that the gallery is searched with, and the last cluster embedded for it."""

    model: str
    backbone: str  # its checksum
    up_to: int


class Gallery:
    """Clusters are numbered as they arrive, and a number is never used again."""

    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / FILE_NAME, SCHEMA)

    def position(self) -> Position:
        return msgspec.json.decode(self._database.get("position") or "{}")

    def store(self, arrivals: Sequence["Arrival"], position: Position) -> list[int]:
        """Write arrivals together with the position after them. Returns the numbers of clusters that went."""
        removed = []
        with self._database.transaction():
            for arrival in arrivals:
                record = arrival.cluster and encode(arrival.cluster)
                removed += self._database.rows(
                    "DELETE FROM clusters WHERE id = ? AND record IS NOT ? RETURNING number", [arrival.id, record]
                )
                if record:
                    self._database.rows(
                        "INSERT OR IGNORE INTO clusters VALUES (NULL, ?, ?, ?)", [arrival.id, arrival.published, record]
                    )
            self._database.put("position", msgspec.json.encode(position))
        return [number for (number,) in removed]

    def expire(self, oldest_published: float) -> list[int]:
        rows = self._database.rows("DELETE FROM clusters WHERE published < ? RETURNING number", [oldest_published])
        return [number for (number,) in rows]

    def by_number(self, number: int) -> Cluster | None:
        record = self._database.value("SELECT record FROM clusters WHERE number = ?", [number])
        return record and decode(record, Cluster)

    def by_id(self, name: str) -> Cluster | None:
        record = self._database.value("SELECT record FROM clusters WHERE id = ?", [name])
        return record and decode(record, Cluster)

    def count(self, up_to: int = 2**62) -> int:
        return self._database.value("SELECT count(*) FROM clusters INDEXED BY by_age WHERE number <= ?", [up_to])

    def last_number(self) -> int:
        return self._database.value("SELECT max(number) FROM clusters") or 0

    def features_after(self, number: int, backbone: str, limit: int) -> list[tuple[int, str | None, bytes | None]]:
        """The next clusters, each with its camera and mean feature if this backbone has embedded it."""
        return self._database.rows(
            "SELECT clusters.number, camera, mean FROM clusters"
            " LEFT JOIN features ON features.number = clusters.number AND backbone = ?"
            " WHERE clusters.number > ? ORDER BY clusters.number LIMIT ?",
            [backbone, number, limit],
        )

    def store_features(self, backbone: str, features: Mapping[int, tuple[str, bytes]]) -> None:
        with self._database.transaction():
            for number, (camera, mean) in features.items():
                self._database.rows("INSERT INTO features VALUES (?, ?, ?, ?)", [number, backbone, camera, mean])

    def keep_features_of(self, backbone: str) -> None:
        self._database.rows("DELETE FROM features WHERE backbone != ?", [backbone])

    def indexed(self) -> Indexed | None:
        return decode(record, Indexed) if (record := self._database.get("indexed")) else None

    def mark_indexed(self, indexed: Indexed) -> None:
        self._database.put("indexed", encode(indexed))

    def close(self) -> None:
        self._database.close()
