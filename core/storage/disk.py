"""A little disk space that is kept back, since SQLite must write before it can delete."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

RESERVE_FILE = "reserve"
RESERVE_BYTES = 8_000_000


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(next(each for each in (folder, *folder.absolute().parents) if each.exists())).free


def keep_reserve(folder: Path) -> None:
    path = folder / RESERVE_FILE
    if not path.exists() and free_bytes(folder) > RESERVE_BYTES:
        with suppress(OSError), open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            os.posix_fallocate(file.fileno(), 0, RESERVE_BYTES)


@contextmanager
def using_reserve_if_full(folder: Path) -> Iterator[None]:
    """On a full disk, the reserve is given up meanwhile."""
    if needed := (folder / RESERVE_FILE).exists() and free_bytes(folder) < RESERVE_BYTES:
        (folder / RESERVE_FILE).unlink(missing_ok=True)
    try:
        yield
    finally:
        if needed:
            keep_reserve(folder)
