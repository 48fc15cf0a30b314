"""SQLite as every stage uses it: private, durable, versioned, and safe to share between threads."""

import json
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

from ..errors import PasserbyError
from .disk import free_bytes, using_reserve_if_full
from .files import file_lock

BUSY_SECONDS = 60
OLDEST_SQLITE = (3, 35)  # for RETURNING
BYTES_TO_DELETE_A_ROW = 2_000_000  # at most: its pages are zeroed, and then others are moved into them
MAX_DELETED_AT_ONCE = 1000

Item = TypeVar("Item")


def as_json(values: Iterable[object]) -> str:
    """Any number of values as one parameter, for `IN (SELECT value FROM json_each(?))`."""
    return json.dumps(list(values))


def connect_to_read(path: Path) -> sqlite3.Connection:
    """For a file that nothing is writing. It may be on a read-only mount, where SQLite cannot make its side files."""
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    return sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True, check_same_thread=False)


def _connect(path: Path) -> sqlite3.Connection:
    if not path.exists():
        path.touch(mode=0o600)  # SQLite gives its side files the same mode
    connection = sqlite3.connect(path, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    if not path.stat().st_size:
        connection.execute("PRAGMA auto_vacuum=INCREMENTAL")
    connection.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON; PRAGMA foreign_keys=ON;"
    )
    return connection


class Database:
    """`schema` makes `first_format`, and each of `migrations` makes the next format of the one before."""

    def __init__(
        self,
        path: Path,
        schema: str,
        migrations: Sequence[Callable[["Database"], None]] = (),
        read_only: bool = False,
        first_format: int = 1,
    ) -> None:
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            raise PasserbyError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and passerby needs 3.35. Install a newer Python."
            )
        self.path = path
        self._lock = threading.RLock()
        # Stages that start together must not make the tables twice, and a change to WAL does not wait for other users.
        with nullcontext() if read_only else file_lock(path.with_suffix(".open")), self._explained():
            self._connection = connect_to_read(path) if read_only else _connect(path)
            found, newest = self.value("PRAGMA user_version"), first_format + len(migrations)
            if found > newest:
                raise PasserbyError(f"{path} has format {found}; this release reads {newest}. Upgrade passerby.")
            if 0 < found < first_format:
                raise PasserbyError(
                    f"{path} has format {found}, which no release reads. Delete it, to have it rebuilt."
                )
            if found == 0:
                self._connection.executescript(
                    "BEGIN; CREATE TABLE state (name TEXT PRIMARY KEY, value BLOB NOT NULL);"
                    f"{schema}; PRAGMA user_version={first_format}; COMMIT;"
                )
            for number in range(found or first_format, newest):
                with self.transaction():
                    migrations[number - first_format](self)
                    self.rows(f"PRAGMA user_version={number + 1}")

    def rows(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        with self._lock, self._explained():
            return self._connection.execute(query, values).fetchall()

    def each(self, query: str, values: Iterable[Sequence[object]]) -> None:
        with self._lock, self._explained():
            self._connection.executemany(query, values)

    def value(self, query: str, values: Sequence[object] = ()) -> Any:
        rows = self.rows(query, values)
        return rows[0][0] if rows else None

    def get(self, name: str) -> Any:
        return self.value("SELECT value FROM state WHERE name = ?", [name])

    def put(self, name: str, value: bytes | str | float) -> None:
        self.rows("INSERT OR REPLACE INTO state VALUES (?, ?)", [name, value])

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the statements inside reach the disk, or none."""
        with self._lock, self._explained(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    def parts_to_delete(self, items: Sequence[Item]) -> Iterator[Sequence[Item]]:
        """Parts that are small enough to delete in the disk's free space. Each one's space is then given back."""
        done, folder = 0, self.path.parent
        with using_reserve_if_full(folder) if items else nullcontext():
            while done < len(items):
                size = min(max(free_bytes(folder) // BYTES_TO_DELETE_A_ROW, 1), MAX_DELETED_AT_ONCE)
                yield items[done : done + size]
                done += size
                with self._lock, self._explained():
                    self._connection.executescript("PRAGMA incremental_vacuum")  # `execute` would free one page
                if size < MAX_DELETED_AT_ONCE:
                    self.purge_deleted()

    def delete(self, table: str, column: str, values: Sequence[object]) -> None:
        for part in self.parts_to_delete(values):
            self.rows(f"DELETE FROM {table} WHERE {column} IN (SELECT value FROM json_each(?))", [as_json(part)])

    def column(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        return [value for (value,) in self.rows(query, values)]

    def scan(self, table: str, key: str, column: str, where: str = "true") -> Iterator[tuple[int, Any]]:
        """Each row's integer key and one column, a page at a time, to bound memory and other threads' waits."""
        query, last = f"SELECT {key}, {column} FROM {table} WHERE {where} AND {key} > ? ORDER BY 1 LIMIT 256", 0
        while rows := self.rows(query, [last]):
            yield from rows
            last = rows[-1][0]

    def purge_deleted(self) -> None:
        """Deleted rows are zeroed in the main file, but their old pages stay in the write-ahead log until this."""
        deadline = time.monotonic() + BUSY_SECONDS
        while self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            if time.monotonic() > deadline:
                raise PasserbyError(f"{self.path} is held open by a long read, such as a backup. Try again after it.")
            time.sleep(0.05)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise PasserbyError(
                f"Cannot use {self.path}: {error}. Check the disk's space and the file's owner, or restore the file."
            ) from error
