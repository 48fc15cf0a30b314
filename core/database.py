"""SQLite as every stage uses it: private, durable, versioned, and safe to share between threads."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from .errors import PasserbyError

FORMAT = 1


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def lock_beside(path: Path) -> FileLock:
    """A lock between processes, which ends with the process that holds it."""
    return FileLock(private_folder(path.parent) / f"{path.name}.lock", mode=0o600, thread_local=False)


def try_lock(lock: FileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    return True


class Database:
    def __init__(self, path: Path, schema: str) -> None:
        self.path = path
        self._lock = threading.RLock()
        # Stages that start together must not make the tables twice, and a change to WAL does not wait for other users.
        with lock_beside(path.with_suffix(".open")), self._explained():
            if not path.exists():
                path.touch(mode=0o600)  # SQLite gives its side files the same mode
            self._connection = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
            self._connection.executescript(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON; PRAGMA foreign_keys=ON;"
            )
            found = self.value("PRAGMA user_version")
            if found > FORMAT:
                raise PasserbyError(f"{path} has format {found}; this release reads {FORMAT}. Upgrade passerby.")
            if found == 0:
                self._connection.executescript(
                    "BEGIN; CREATE TABLE state (name TEXT PRIMARY KEY, value BLOB NOT NULL);"
                    f"{schema}; PRAGMA user_version={FORMAT}; COMMIT;"
                )

    def rows(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        with self._lock, self._explained():
            return self._connection.execute(query, values).fetchall()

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
