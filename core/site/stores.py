"""Every store that a data folder can hold. Erasure, expiry and backup all go through this one list.

Besides these there are only the log, which they follow, and the model files, which hold no pictures.
"""

from pathlib import Path

from ..gallery.clusters import Gallery
from ..gallery.identities import Identities
from ..log.spool import Spool
from ..storage.named_sources import NamedSources
from ..storage.store import Store
from ..storage.trainer_store import TrainerStore

# The gallery is last, since an erasure that is cut short finds its clusters there again.
STORES: tuple[type[Store], ...] = (TrainerStore, Spool, NamedSources, Identities, Gallery)


def stores_in(folder: Path) -> list[type[Store]]:
    return [store for store in STORES if store.exists(folder)]
