"""The log in one SQLite file, for one machine."""

import time
from collections.abc import Sequence
from pathlib import Path

from ..storage.clock import Clock, Expiry
from ..storage.database import Database
from .interface import DEFAULT_RETENTION_SECONDS, TOMBSTONE_SECONDS, Entry, Log, Message, Position, Topic

FILE_NAME = "log.sqlite"
SCHEMA = """
CREATE TABLE messages (
    offset INTEGER PRIMARY KEY AUTOINCREMENT,
    topic TEXT NOT NULL, key TEXT NOT NULL, camera TEXT, published REAL NOT NULL, value BLOB,
    UNIQUE (topic, key));
CREATE INDEX in_order ON messages (topic, offset);
CREATE INDEX by_camera ON messages (topic, camera);
CREATE INDEX by_age ON messages (topic, published);
INSERT INTO state VALUES ('identity', lower(hex(randomblob(8))))
"""


class EmbeddedLog(Log):
    def __init__(self, folder: Path, retention_days: float | None = None, read_only: bool = False) -> None:
        super().__init__(folder, retention_days)
        self._database = Database(folder / FILE_NAME, SCHEMA, read_only=read_only)
        self._partition: str = self._database.get("identity")
        newest = self._database.value("SELECT max(published) FROM messages WHERE topic = ?", [Topic.CLUSTERS])
        self._clock = Clock(self._database, newest)

    @property
    def clock(self) -> Clock:
        return self._clock

    def _publish(self, topic: Topic, messages: Sequence[Message]) -> None:
        with self._database.transaction():
            now = self._clock.stamp(time.time())
            for message in messages:
                held = self._database.rows(
                    "SELECT value FROM messages WHERE topic = ? AND key = ?", [topic, message.key]
                )
                if held != [(message.value,)]:
                    camera = None if message.value is None else message.camera  # lets counts use the index alone
                    self._database.rows(
                        "INSERT OR REPLACE INTO messages (topic, key, camera, published, value) VALUES (?, ?, ?, ?, ?)",
                        [topic, message.key, camera, message.published or now, message.value],
                    )

    def read(self, topic: Topic, position: Position, limit: int = 256) -> tuple[list[Entry], Position]:
        rows = self._database.rows(
            "SELECT offset, key, value, camera, published FROM messages"
            " WHERE topic = ? AND offset >= ? ORDER BY offset LIMIT ?",
            [topic, position.get(self._partition, 0), limit],
        )
        entries = [Entry(Message(key, value, camera or ""), published) for _, key, value, camera, published in rows]
        return entries, position | ({self._partition: rows[-1][0] + 1} if rows else {})

    def lag(self, topic: Topic, position: Position) -> int:
        return self._database.value(
            "SELECT count(*) FROM messages WHERE topic = ? AND offset >= ?", [topic, position.get(self._partition, 0)]
        )

    def held(self, topic: Topic) -> dict[str, tuple[str, float]]:
        query = "SELECT key, camera, published FROM messages WHERE topic = ? AND camera IS NOT NULL"
        return {key: (camera, published) for key, camera, published in self._database.rows(query, [topic])}

    def count_by_camera(self, topic: Topic) -> dict[str, int]:
        return dict(
            self._database.rows(
                "SELECT camera, count(*) FROM messages WHERE topic = ? AND camera IS NOT NULL GROUP BY camera", [topic]
            )
        )

    def set_retention(self, seconds: float) -> None:
        self._database.put("retention_seconds", seconds)

    def retention_seconds(self) -> float:
        return self._database.get("retention_seconds") or DEFAULT_RETENTION_SECONDS

    def delete(self, topic: Topic, keys: Sequence[str]) -> None:
        for part in self._database.parts_to_delete(keys):
            super().delete(topic, part)

    def _sweep(self, expiry: Expiry) -> None:
        for topic in Topic:
            if topic.expires:
                old = expiry.expired_in(self._database, "messages", "offset", f"topic = '{topic}'")
            else:
                old = self._database.column(
                    "SELECT offset FROM messages WHERE topic = ? AND camera IS NULL AND +published < ?",
                    [topic, min(expiry.now, expiry.delete_before + self.retention_seconds()) - TOMBSTONE_SECONDS],
                )
            self._database.delete("messages", "offset", old)

    def purge_deleted(self) -> None:
        self._database.purge_deleted()

    def close(self) -> None:
        self._database.close()
