"""The gallery's vectors for search by description. A row goes with its cluster, on expiry and on erasure."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..storage.database import Database

SCHEMA = """
CREATE TABLE descriptions (
    number INTEGER PRIMARY KEY REFERENCES clusters ON DELETE CASCADE, end REAL NOT NULL, passes INTEGER NOT NULL,
    vector BLOB);
CREATE INDEX by_passes ON descriptions (passes, end)
"""
ROWS_AT_ONCE = 5000
DESCRIBED = "SELECT number, camera, start, sightings.end, vector FROM descriptions CROSS JOIN sightings USING (number)"


class DescriptionRow(NamedTuple):
    number: int
    camera: str
    start: float
    end: float
    vector: bytes  # float16


class DescriptionTable:
    """A cluster is described in passes: by one crop at first, and by more when there is time."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def list_new_clusters(self) -> None:
        """Give each a row with no passes, so that the newest of those can be found at once."""
        new = "FROM sightings WHERE number > (SELECT coalesce(max(number), 0) FROM descriptions)"
        while self._database.value(f"SELECT 1 {new} LIMIT 1"):
            self._database.rows(
                f"INSERT INTO descriptions SELECT number, end, 0, NULL {new} ORDER BY number LIMIT {ROWS_AT_ONCE}"
            )

    def newest_with(self, passes: int, limit: int) -> dict[int, bytes | None]:
        query = "SELECT number, vector FROM descriptions WHERE passes = ? ORDER BY end DESC LIMIT ?"
        return dict(self._database.rows(query, [passes, limit]))

    def count_with(self, passes: int) -> int:
        return self._database.value("SELECT count(*) FROM descriptions WHERE passes = ?", [passes])

    def put(self, rows: Iterable[tuple[int, bytes | None, int]]) -> None:
        """Each is a number of passes, a vector and a cluster's number."""
        with self._database.transaction():
            self._database.each("UPDATE descriptions SET passes = ?, vector = ? WHERE number = ?", rows)

    def described(self) -> Iterator[list[DescriptionRow]]:
        """In parts, from the last to arrive."""
        query, below = f"{DESCRIBED} WHERE number < ? AND +passes > 0 ORDER BY number DESC LIMIT {ROWS_AT_ONCE}", 2**62
        while rows := self._database.rows(query, [below]):
            yield list(map(DescriptionRow._make, rows))
            below = rows[-1][0]
