"""The files and folders that this data folder's own ingest was given. A node may cut clips from these."""

import time
from pathlib import Path

from ..records import digest
from .clock import Expiry
from .database import Database
from .erasure_set import ErasureSet
from .store import Store

SCHEMA = "CREATE TABLE named (digest TEXT PRIMARY KEY, published REAL NOT NULL)"
SPARE_SECONDS = 86400  # a source is named as its reading begins, and its clusters are published after that


class NamedSources(Store, file_name="sources.sqlite", is_backed_up=True):
    """Only digests are kept, so a path goes with the last cluster that holds it."""

    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / self.FILE_NAME, SCHEMA)

    def add(self, path: str) -> None:
        self._database.rows("INSERT OR REPLACE INTO named VALUES (?, ?)", [digest(path), time.time()])

    def __contains__(self, path: str) -> bool:
        return bool(self._database.value("SELECT 1 FROM named WHERE digest = ?", [digest(path)]))

    def erase(self, erased: ErasureSet) -> None:
        """Nothing here is about one cluster."""

    def expire(self, expiry: Expiry) -> None:
        query = "SELECT digest FROM named WHERE published BETWEEN ? AND ?"
        old = self._database.column(query, [expiry.sound_from, expiry.delete_before - SPARE_SECONDS])
        self._database.delete("named", "digest", old)
