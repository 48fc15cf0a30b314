"""The log that stages talk through."""

from ..settings import Settings
from .interface import BrokerAway, Entry, Log, Message, Position, Table, TooLarge, Topic

__all__ = ["BrokerAway", "Entry", "Log", "Message", "Position", "Table", "TooLarge", "Topic", "open_log"]


def open_log(settings: Settings) -> Log:
    """The log keeps a retention that is given, so a command without the site's settings deletes nothing early."""
    if settings.kafka:
        from .kafka import KafkaLog

        log = KafkaLog(settings)
    else:
        from .embedded import EmbeddedLog

        log = EmbeddedLog(settings.data / "log.sqlite")
    if settings.retention_days:
        log.set_retention(settings.retention_days * 86400)
    return log
