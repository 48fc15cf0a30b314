"""The trainer's file: its pool of clusters, its state and weights, and the gate's results.

It lives in core because every stage must be able to erase from it. The trainer gives the state its meaning.
"""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from ..records import Cluster, GateVerdict, decode, encode
from .clock import Expiry
from .database import Database
from .erasure_set import ErasureSet
from .files import file_lock, try_lock
from .store import Store

TRAINER_LOCK = "trainer"  # held while a trainer runs
VERDICTS_KEPT = 10_000
SCHEMA = """
CREATE TABLE pool (arrival INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, published REAL NOT NULL, record BLOB NOT NULL);
CREATE TABLE verdicts (number INTEGER PRIMARY KEY, record BLOB NOT NULL)
"""


class TrainerStore(Store, file_name="trainer.sqlite", is_backed_up=True):
    def __init__(self, folder: Path) -> None:
        self._folder, self._database = folder, Database(folder / self.FILE_NAME, SCHEMA)

    def blob(self, name: str) -> bytes | None:
        return self._database.get(name)

    def pool(self) -> list[tuple[Cluster, float]]:
        """Each cluster with the time when it was published, in order of arrival."""
        rows = self._database.rows("SELECT record, published FROM pool ORDER BY arrival")
        return [(decode(record, Cluster), published) for record, published in rows]

    def verdicts(self) -> list[GateVerdict]:
        return [
            decode(each, GateVerdict) for each in self._database.column("SELECT record FROM verdicts ORDER BY number")
        ]

    def save(
        self,
        blobs: Mapping[str, bytes],
        removed: Collection[str],
        written: Iterable[tuple[Cluster, float]],
        verdict: GateVerdict | None,
    ) -> None:
        """All of it or none, so that the pool, the log position and the weights always agree."""
        database = self._database
        with database.transaction():
            for name, value in blobs.items():
                database.put(name, value)
            database.each("DELETE FROM pool WHERE id = ?", ([name] for name in removed))
            rows = ((cluster.id, published, encode(cluster)) for cluster, published in written)
            database.each("INSERT OR REPLACE INTO pool VALUES (NULL, ?, ?, ?)", rows)
            if verdict:
                database.rows("INSERT INTO verdicts VALUES (NULL, ?)", [encode(verdict)])
                database.rows("DELETE FROM verdicts WHERE number <= last_insert_rowid() - ?", [VERDICTS_KEPT])
        if removed:
            database.purge_deleted()

    def erase(self, erased: ErasureSet) -> None:
        names = set(erased.clusters)
        if erased.spans:
            records = self._database.scan("pool", "arrival", "record")
            clusters = (decode(record, Cluster) for _, record in records)
            names |= {cluster.id for cluster in clusters if erased.covers(cluster)}
        self._delete(names)

    def expire(self, expiry: Expiry) -> None:
        lock = file_lock(self._folder / TRAINER_LOCK)
        if not try_lock(lock):  # a running trainer trims its pool itself
            return
        lock.release()  # at once, as a trainer may be starting
        if names := expiry.expired_in(self._database, "pool", "id"):
            self._delete(names)

    def _delete(self, names: Collection[str]) -> None:
        self._database.delete("pool", "id", list(names))
        self._database.purge_deleted()


def read_history(folder: Path) -> list[GateVerdict]:
    """What the gate said of each candidate: the learning curve."""
    if not TrainerStore.exists(folder):
        return []
    with TrainerStore(folder) as store:
        return store.verdicts()
