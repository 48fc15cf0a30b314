"""The log on Kafka. This is the only package that imports kafka-python, and it may import what core.log may."""

from .log import KafkaLog

__all__ = ["KafkaLog"]
