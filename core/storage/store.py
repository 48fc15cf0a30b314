"""The interface of a store: a database in the data folder that holds something about people."""

import shutil
import sqlite3
from abc import ABC, abstractmethod
from contextlib import closing
from pathlib import Path
from typing import ClassVar, Self

import msgspec

from ..errors import PasserbyError
from .clock import Expiry
from .database import BUSY_SECONDS, Database, connect_to_read
from .erasure_set import ErasureSet
from .files import private_folder


class Store(ABC):
    """Only a store touches its own tables and files. Erasure, expiry and backup ask each one in `core.site.stores`.

    They run in whichever process finds the work, since the stage that fills a store may not be running.
    """

    FILE_NAME: ClassVar[str]
    _is_backed_up: ClassVar[bool]
    _database: Database

    def __init_subclass__(cls, *, file_name: str, is_backed_up: bool) -> None:
        cls.FILE_NAME, cls._is_backed_up = file_name, is_backed_up

    @abstractmethod
    def __init__(self, folder: Path) -> None: ...

    @abstractmethod
    def erase(self, erased: ErasureSet) -> None:
        """Remove all that is held of these clusters, down to its bytes."""

    @abstractmethod
    def expire(self, expiry: Expiry) -> None:
        """Delete what is past the retention. A store may leave that to its own stage, while that is running."""

    @classmethod
    def exists(cls, folder: Path) -> bool:
        return (folder / cls.FILE_NAME).exists()

    @classmethod
    def would_be_copied(cls, folder: Path) -> bool:
        return cls._is_backed_up and cls.exists(folder)

    @classmethod
    def copy(cls, source: Path, target: Path, read_only: bool) -> None:
        """From one data folder to another, for a backup or a restore. The copy is consistent, and is not migrated."""
        if not cls.would_be_copied(source):
            return
        old, new = source / cls.FILE_NAME, private_folder(target) / cls.FILE_NAME
        try:
            new.touch(mode=0o600)
            reader = connect_to_read(old) if read_only else sqlite3.connect(old, BUSY_SECONDS)
            with closing(reader), closing(sqlite3.connect(new)) as writer:
                reader.backup(writer)
        except sqlite3.Error as error:
            free = shutil.disk_usage(target).free / 1e9
            raise PasserbyError(f"Cannot copy {old}: {error}. {target} has {free:.1f} GB free.") from None

    def _position(self, name: str) -> dict[str, int]:
        """How far this store has read a topic."""
        return msgspec.json.decode(self._database.get(name) or "{}")

    def _set_position(self, name: str, position: dict[str, int]) -> None:
        self._database.put(name, msgspec.json.encode(position))

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
