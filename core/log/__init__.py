"""The message log that stages talk through: its interface, the SQLite and Kafka logs, and readers of its topics.

It may import core.storage.
"""

from contextlib import nullcontext, suppress

from ..errors import BrokerUnavailable, PasserbyError
from ..settings import Settings
from .interface import Entry, Log, Message, Position, Table, Topic

__all__ = ["RESTORING", "Entry", "Log", "Message", "Position", "Table", "Topic", "connect", "open_log"]

RESTORING = "restoring"  # a key of Topic.SITE, from the start of a restore to its end


def open_log(settings: Settings, may_be_unavailable: bool = False) -> Log:
    """Opening changes none of the site's settings. With `may_be_unavailable`, Kafka may be down for now."""
    log = connect(settings)
    try:
        with suppress(BrokerUnavailable) if may_be_unavailable else nullcontext():
            if folder := log.table(Topic.SITE, str).get(RESTORING):
                raise PasserbyError(f"This site is only partly restored. Run `passerby restore {folder}` again.")
    except BaseException:
        log.close()
        raise
    return log


def connect(settings: Settings) -> Log:
    """The log, whatever state the site is in."""
    if settings.kafka:
        from .kafka import KafkaLog

        return KafkaLog(settings)
    from .embedded import EmbeddedLog

    return EmbeddedLog(settings.data, settings.retention_days)
