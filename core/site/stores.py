"""An erasure's bytes out of a data folder's other files. Their owners would do it too, but may not be running."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ..log import Log
from ..log.erasure_topic import Erasures
from ..log.spool import FILE_NAME as SPOOL_FILE
from ..log.spool import Spool
from ..records import Cluster, Erasure, decode
from ..storage.database import Database

SNAPSHOT_FILES = "index.*"
POOL_FILE = "trainer.sqlite"


def drop_snapshots(folder: Path) -> None:
    for snapshot in folder.glob(SNAPSHOT_FILES):
        snapshot.unlink(missing_ok=True)


def scrub_folder(folder: Path, erasures: Sequence[Erasure], log: Log) -> None:
    drop_snapshots(folder)
    if (folder / POOL_FILE).exists():
        with closing(Database(folder / POOL_FILE, None)) as pool:
            names, erased, arrival = [each.cluster for each in erasures], Erasures.of(log), 0
            query = "SELECT arrival, id, record FROM pool WHERE arrival > ? ORDER BY 1 LIMIT 256"
            while not all(each.cluster for each in erasures) and (rows := pool.rows(query, [arrival])):
                names += [name for _, name, record in rows if erased.cover(decode(record, Cluster))]
                arrival = rows[-1][0]
            pool.delete("pool", "id", [name for name in names if name])
            pool.scrub()
    if (folder / SPOOL_FILE).exists():
        with closing(Spool(folder)) as spool:
            spool.drop_erased(log)
