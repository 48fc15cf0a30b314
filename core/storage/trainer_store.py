"""What the gate said of each candidate: the learning curve. Light to import."""

from contextlib import closing
from pathlib import Path

from ..records import Verdict, decode
from .database import Database

FILE_NAME = "trainer.sqlite"
SCHEMA = """
CREATE TABLE pool (arrival INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, published REAL NOT NULL, record BLOB NOT NULL);
CREATE TABLE verdicts (number INTEGER PRIMARY KEY, record BLOB NOT NULL)
"""


def read_history(folder: Path) -> list[Verdict]:
    if not (folder / FILE_NAME).exists():
        return []
    with closing(Database(folder / FILE_NAME, SCHEMA)) as database:
        return [decode(record, Verdict) for (record,) in database.rows("SELECT record FROM verdicts ORDER BY number")]
