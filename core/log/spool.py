"""Messages on disk that wait for the broker, oldest first."""

import json
import logging
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..records import Cluster, decode
from ..storage.clock import Clock, Expiry
from ..storage.database import Database
from ..storage.disk import using_reserve_if_full
from ..storage.erasure_set import ErasureSet
from ..storage.store import Store
from . import Message, Topic
from .interface import DEFAULT_RETENTION_SECONDS

LOSSES_KEY = "losses"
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
        if lost := self.drop_expired(expiry.retention_seconds, expiry.is_vouched_for):
            logger.warning("%d clusters are lost. They waited in the spool for longer than the retention.", lost)

    def drop_expired(self, retention_seconds: float | None, believe_clock: bool = False) -> int:
        """Returns how many clusters went. It goes by this machine's clock, which stamped them, and not by the broker's.

        The site's retention is remembered for when the broker cannot tell it.
        """
        database, remembered = self._database, self._database.get("retention_seconds")
        if retention_seconds not in (None, remembered):
            database.put("retention_seconds", retention_seconds)
        retention = float(retention_seconds or remembered or DEFAULT_RETENTION_SECONDS)
        expiry = self._clock.advance(time.time(), retention, believe_clock)
        if not (old := expiry.expired_in(database, "waiting", "number", stamp="spooled")):
            return 0
        with using_reserve_if_full(database.path.parent), database.transaction():
            query = "SELECT camera FROM waiting WHERE topic = ? AND spooled < ?"
            cameras = database.column(query, [Topic.CLUSTERS, expiry.delete_before])
            database.put(LOSSES_KEY, json.dumps(self._losses() + Counter(cameras)))
        self.remove(old)
        return len(cameras)

    def take_losses(self) -> Counter[str]:
        """How many of each camera's clusters have expired here, in any process. Their files must be read again."""
        if not self._losses():
            return Counter()
        with self._database.transaction():
            losses = self._losses()
            self._database.put(LOSSES_KEY, "{}")
        return losses

    def _losses(self) -> Counter[str]:
        return Counter(json.loads(self._database.get(LOSSES_KEY) or "{}"))

    def erase(self, erased: ErasureSet) -> None:
        rows = self._database.scan("waiting", "number", "value", f"topic = '{Topic.CLUSTERS}'")
        self.remove([number for number, value in rows if erased.covers(decode(value, Cluster))])
