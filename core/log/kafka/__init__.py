"""The log on Kafka: the only package that knows kafka-python."""

from .log import KafkaLog

__all__ = ["KafkaLog"]
