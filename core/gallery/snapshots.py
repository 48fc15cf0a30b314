"""The index on disk, so that a restart need not build it again."""

import logging
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import PasserbyError, first_line
from .index import Index

FILE_NAME = "index.npz"

logger = logging.getLogger("passerby")


def save(folder: Path, index: Index, label: str, up_to: int) -> None:
    partial, arrays = folder / "index.partial", index.arrays()
    about: dict[str, Any] = {"label": np.array(label), "up_to": np.array(up_to)}
    try:
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            np.savez(file, allow_pickle=False, **about, **arrays)
        partial.replace(folder / FILE_NAME)
    except FileNotFoundError:
        pass  # an erasure took it meanwhile, as it should
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise PasserbyError(f"Cannot save the index in {folder}: {first_line(error)}. Free some space.") from None


def load(folder: Path, label: str) -> tuple[Index, int] | None:
    """None unless there is a sound snapshot with this label. The archive's checksums find damage."""
    try:
        with np.load(folder / FILE_NAME) as arrays:
            return (Index.from_arrays(arrays), int(arrays["up_to"])) if arrays["label"] == label else None
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        logger.warning("The saved index is damaged (%s), so it is being built again.", first_line(error))
        return None


def drop(folder: Path) -> None:
    (folder / FILE_NAME).unlink(missing_ok=True)
