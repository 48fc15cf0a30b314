"""Private folders, locks between processes, atomic writes and checksums."""

import hashlib
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

from filelock import FileLock, Timeout


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    mode = path.stat().st_mode
    if mode & 0o077 and not mode & stat.S_ISVTX:  # made beforehand; but a sticky folder, such as /tmp, is everyone's
        with suppress(OSError):  # a volume may be read-only or belong to root; each file is private too
            path.chmod(mode & ~0o077)
    return path


def file_lock(path: Path) -> FileLock:
    """A lock between processes, which ends with the process that holds it."""
    return FileLock(private_folder(path.parent) / f"{path.name}.lock", mode=0o600, thread_local=False)


def try_lock(lock: FileLock, wait_seconds: float = 0) -> bool:
    try:
        lock.acquire(timeout=wait_seconds)
    except Timeout:
        return False
    return True


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def atomic_write(
    path: Path | str, partial: Path | str | None = None, files: Any = None, mode: int = 0o666
) -> Iterator[BinaryIO]:
    """Write beside `path` and then rename, so that neither a reader nor a crash meets half a file.

    Args:
        partial: where to write meanwhile. A sole writer names one place, so that crashes leave no growing litter.
        files: an fsspec file system, if not the local one.
        mode: a local file's permissions, before the umask.
    """
    from fsspec.implementations.local import LocalFileSystem

    files, partial = files or LocalFileSystem(), partial or f"{path}.{uuid.uuid4().hex}"
    if isinstance(files, LocalFileSystem):
        path, partial = Path(path).absolute(), Path(partial).absolute()
        partial.touch(mode)
    try:
        with files.open(str(partial), "wb") as file:
            yield cast(BinaryIO, file)
        files.mv(str(partial), str(path))
    except BaseException:
        with suppress(OSError):
            files.rm_file(str(partial))
        raise
