"""The log that stages talk through."""

from ..settings import Settings
from .interface import Entry, Log, Message, Position, Topic

__all__ = ["Entry", "Log", "Message", "Position", "Topic", "open_log"]


def open_log(settings: Settings) -> Log:
    if settings.kafka:
        from .kafka import KafkaLog

        return KafkaLog(settings.kafka, settings.topic_prefix, settings.retention_seconds)
    from .embedded import EmbeddedLog

    return EmbeddedLog(settings.data / "log.sqlite", settings.retention_seconds)
