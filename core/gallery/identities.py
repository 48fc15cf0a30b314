"""Which identity each cluster belongs to: a copy of the log's answer that can be looked up."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from ..log import Log, Message, Topic
from ..records import Membership, Refinement, decode, encode
from ..storage.clock import Expiry
from ..storage.database import Database, as_json
from ..storage.erasure_set import ErasureSet
from ..storage.store import Store

SCHEMA = """
CREATE TABLE members (
    cluster TEXT PRIMARY KEY, identity TEXT NOT NULL, before TEXT, run INTEGER NOT NULL, published REAL NOT NULL
) WITHOUT ROWID;
CREATE INDEX by_identity ON members (identity);
CREATE INDEX by_before ON members (before) WHERE before IS NOT NULL;
CREATE INDEX by_age ON members (published);
INSERT INTO state VALUES ('run', 0)
"""
LAST_RUN = "(SELECT value FROM state WHERE name = 'run')"
IN_FORCE = f"iif(run <= {LAST_RUN}, identity, before)"
LATEST = "latest"
MESSAGES_AT_ONCE = 10_000


def last_refinement(log: Log) -> Refinement | None:
    return log.table(Topic.REFINEMENTS, Refinement).get(LATEST)


class Identities(Store, file_name="identities.sqlite", is_backed_up=False):
    """A run's changes all take effect when its Refinement is published, so a run that fails changes nothing."""

    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / self.FILE_NAME, SCHEMA)

    def follow(self, log: Log) -> Refinement | None:
        """Catch up with the log. Any number of processes may."""
        database, last = self._database, last_refinement(log)  # first, as its members were published before it
        while not self._catch_up(log):
            pass
        if last and database.get("run") < last.run:
            database.rows("UPDATE state SET value = max(value, ?) WHERE name = 'run'", [last.run])
        return last

    def _catch_up(self, log: Log) -> bool:
        """False if another process moved the position meanwhile."""
        before = self._position("position")
        for entries, position in log.follow(Topic.IDENTITIES, before, MESSAGES_AT_ONCE):
            with self._database.transaction():
                if self._position("position") != before:
                    return False
                for entry in entries:
                    self._store(entry.message, entry.published)
                self._set_position("position", position)
            before = position
        return True

    def erase(self, erased: ErasureSet) -> None:
        self._database.delete("members", "cluster", list(erased.clusters))
        self._database.purge_deleted()

    def expire(self, expiry: Expiry) -> None:
        self._database.delete("members", "cluster", expiry.expired_in(self._database, "members", "cluster"))

    def of(self, clusters: Iterable[str]) -> dict[str, str]:
        """The identity of each of these clusters that has one."""
        query = f"SELECT cluster, {IN_FORCE} FROM members WHERE cluster IN (SELECT value FROM json_each(?))"
        return {cluster: identity for cluster, identity in self._database.rows(query, [as_json(clusters)]) if identity}

    def members(self, identities: Iterable[str]) -> dict[str, str]:
        """Every cluster of these identities, with its identity."""
        among = "IN (SELECT value FROM json_each(?1))"
        query = (
            f"SELECT cluster, identity FROM members WHERE identity {among} AND run <= {LAST_RUN}"
            f" UNION ALL SELECT cluster, before FROM members WHERE before {among} AND run > {LAST_RUN}"
        )
        return dict(self._database.rows(query, [as_json(identities)]))

    def all(self) -> list[tuple[str, str]]:
        """Every cluster that has an identity, with it."""
        return self._database.rows(f"SELECT cluster, {IN_FORCE} AS held FROM members WHERE held IS NOT NULL")

    def publish(self, log: Log, identities: Mapping[str, str], refinement: Refinement) -> None:
        before, run = self.of(identities), refinement.run
        # What a failed run left would take effect with this one's number, so it is put back first.
        unfinished = self._database.rows(f"SELECT cluster, before FROM members WHERE run > {LAST_RUN}")
        changes = {cluster: held and Membership(held, held, run) for cluster, held in unfinished} | {
            cluster: Membership(identity, before.get(cluster), run)
            for cluster, identity in identities.items()
            if identity != before.get(cluster)
        }
        log.publish(Topic.IDENTITIES, [Message(name, change and encode(change)) for name, change in changes.items()])
        log.put(Topic.REFINEMENTS, LATEST, refinement)
        self.follow(log)

    def _store(self, message: Message, published: float) -> None:
        if message.value is None:
            self._database.rows("DELETE FROM members WHERE cluster = ?", [message.key])
        else:
            each = decode(message.value, Membership)
            self._database.rows(
                "INSERT OR REPLACE INTO members VALUES (?, ?, ?, ?, ?)",
                [message.key, each.identity, each.before, each.run, published],
            )
