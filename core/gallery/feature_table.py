"""The gallery's table of backbone features, as bytes. A row goes with its cluster, on expiry and on erasure."""

from collections.abc import Iterable
from typing import NamedTuple

from ..storage.database import Database, as_json

DELETED_AT_ONCE = 1000  # searches wait for each part


class FeatureRow(NamedTuple):
    number: int  # the cluster's
    camera: str
    mean: bytes
    half_difference: bytes | None  # the column `swing`


class FeatureTable:
    """Rows are filed under a key that names their backbone and its embedding space."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, key: str, rows: Iterable[FeatureRow]) -> None:
        """A row whose cluster has gone meanwhile is dropped."""
        insert = "INSERT OR IGNORE INTO features SELECT number, ?1, ?3, ?4, ?5 FROM sightings WHERE number = ?2"
        with self._database.transaction():
            self._database.each(insert, ((key, *row) for row in rows))

    def held(self, key: str, numbers: Iterable[int]) -> set[int]:
        return {number for (number,) in self._select("number", key, numbers)}

    def means(self, key: str, numbers: Iterable[int]) -> dict[int, bytes]:
        return dict(self._select("number, mean", key, numbers))

    def halves(self, key: str, numbers: Iterable[int]) -> dict[int, tuple[bytes, bytes]]:
        """The mean and the half difference, for the clusters that have two crops or more."""
        return {
            number: (mean, half) for number, mean, half in self._select("number, mean, swing", key, numbers) if half
        }

    def keys(self) -> list[str]:
        return self._database.column("SELECT DISTINCT backbone FROM features")

    def drop(self, key: str) -> None:
        part = f"SELECT rowid FROM features WHERE backbone = ? LIMIT {DELETED_AT_ONCE}"
        while self._database.rows(f"DELETE FROM features WHERE rowid IN ({part}) RETURNING 1", [key]):
            pass

    def _select(self, columns: str, key: str, numbers: Iterable[int]) -> list[tuple]:
        query = f"SELECT {columns} FROM json_each(?) CROSS JOIN features ON number = value AND backbone = ?"
        return self._database.rows(query, [as_json(numbers), key])
