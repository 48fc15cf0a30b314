"""Each embedding space's index on disk, so that a restart need not build it again.

NumPy and FAISS are imported only to save or load one, as `status` and `erase` should not wait for them.
"""

import logging
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import PasserbyError, first_line
from ..models.versions import APPEARANCE
from ..storage.files import atomic_write

if TYPE_CHECKING:
    from .index import VectorIndex

logger = logging.getLogger("passerby")


class Snapshots:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def exists(self, space: str) -> bool:
        return self._path(space).exists()

    def save(self, space: str, index: "VectorIndex", label: str, up_to: int) -> None:
        """`label` names the model and the gallery, and `up_to` is the number of the last cluster in the index."""
        import numpy as np

        about: dict[str, Any] = {"label": np.array(label), "up_to": np.array(up_to)}
        try:
            with atomic_write(self._path(space), self._folder / "index.partial", mode=0o600) as file:
                np.savez(file, allow_pickle=False, **about, **index.arrays())
        except FileNotFoundError:
            pass  # an erasure took it meanwhile, as it should
        except OSError as error:
            raise PasserbyError(
                f"Cannot save the index in {self._folder}: {first_line(error)}. Free some space."
            ) from None

    def load(self, space: str, label: str) -> "tuple[VectorIndex, int] | None":
        """None unless there is a sound snapshot with this label. The archive's checksums find damage."""
        import numpy as np

        from .index import VectorIndex

        try:
            with np.load(self._path(space)) as arrays:
                return (VectorIndex.from_arrays(arrays), int(arrays["up_to"])) if arrays["label"] == label else None
        except FileNotFoundError:
            return None
        except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            logger.warning("The saved index is damaged (%s), so it is being built again.", first_line(error))
            return None

    def drop_all(self) -> None:
        """Every space's, and one that is half written."""
        for path in self._folder.glob("index.*"):
            path.unlink(missing_ok=True)

    def _path(self, space: str) -> Path:
        return self._folder / ("index.npz" if space == APPEARANCE else f"index.{space}.npz")
