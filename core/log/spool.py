"""Messages on disk that wait for the broker, oldest first."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

from .. import metrics
from ..records import Cluster, decode
from ..storage.clock import Clock, Expiry
from ..storage.database import Database
from ..storage.erasure_set import ErasureSet
from ..storage.store import Store
from . import Message, Topic
from .interface import DEFAULT_RETENTION_SECONDS

SCHEMA = """
CREATE TABLE waiting (
    number INTEGER PRIMARY KEY AUTOINCREMENT, site TEXT NOT NULL, topic TEXT NOT NULL, key TEXT NOT NULL,
    camera TEXT NOT NULL, spooled REAL NOT NULL, value BLOB NOT NULL);
CREATE INDEX by_age ON waiting (spooled)
"""


logger = logging.getLogger("passerby")


class Spool(Store, file_name="spool.sqlite", is_backed_up=False):
    """`site` keeps one folder's messages for two sets of topics apart."""

    def __init__(self, folder: Path, site: str = "") -> None:
        self._database, self._site = Database(folder / self.FILE_NAME, SCHEMA), site
        self._clock = Clock(self._database, self._database.value("SELECT max(spooled) FROM waiting"))

    def bytes_used(self) -> int:
        return self._database.value(
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )

    def add(self, topic: Topic, messages: Sequence[Message]) -> None:
        with self._database.transaction():
            self._database.each(
                "INSERT INTO waiting VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                [(self._site, topic, each.key, each.camera, time.time(), each.value) for each in messages],
            )

    def oldest(self, limit: int) -> list[tuple[int, Topic, Message]]:
        rows = self._database.rows(
            "SELECT number, topic, key, value, camera FROM waiting WHERE site = ? ORDER BY 1 LIMIT ?",
            [self._site, limit],
        )
        return [(number, Topic(topic), Message(*message)) for number, topic, *message in rows]

    def remove(self, numbers: Sequence[int]) -> None:
        """The bytes go at once, as an erasure may come when this spool's owner is no longer running."""
        self._database.delete("waiting", "number", numbers)
        self._database.purge_deleted()

    def expire(self, expiry: Expiry) -> None:
        if lost := self.drop_expired(expiry.retention_seconds):  # its rows are stamped by this machine's own clock
            metrics.CLUSTERS_LOST.labels("expired").inc(len(lost))
            logger.warning("%d clusters are lost. They waited in the spool for longer than the retention.", len(lost))

    def drop_expired(self, retention_seconds: float | None) -> list[str]:
        """Returns the camera of each cluster that went. The site's retention is remembered for when it is not known."""
        remembered = self._database.get("retention_seconds")
        if retention_seconds not in (None, remembered):
            self._database.put("retention_seconds", retention_seconds)
        expiry = self._clock.advance(time.time(), retention_seconds or remembered or DEFAULT_RETENTION_SECONDS)
        if not (old := expiry.expired_in(self._database, "waiting", "number", stamp="spooled")):
            return []
        query = "SELECT camera FROM waiting WHERE topic = ? AND spooled < ?"
        cameras = self._database.column(query, [Topic.CLUSTERS, expiry.delete_before])
        self.remove(old)
        return cameras

    def erase(self, erased: ErasureSet) -> None:
        rows = self._database.scan("waiting", "number", "value", f"topic = '{Topic.CLUSTERS}'")
        self.remove([number for number, value in rows if erased.covers(decode(value, Cluster))])
