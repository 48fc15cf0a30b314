"""How clients reach the broker, and its faults in a user's words."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from kafka import KafkaAdminClient
from kafka.errors import AuthorizationError, KafkaError, MessageSizeTooLargeError

from ...errors import BrokerUnavailable, PasserbyError, TooLarge, first_line
from ...settings import Settings

CONNECT_SECONDS = 5
ANSWER_SECONDS = 30

logging.getLogger("kafka").setLevel(logging.CRITICAL)  # it logs each retry; we report the outcome


class Connection:
    def __init__(self, settings: Settings) -> None:
        self._servers, self.prefix = str(settings.kafka), settings.topic_prefix
        self.options: dict[str, Any] = _security(settings) | {
            "bootstrap_servers": self._servers.split(","),
            "client_id": "passerby",
            "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
            "reconnect_backoff_max_ms": 2000,
        }

    def name(self, topic: str) -> str:
        return f"{self.prefix}.{topic}"

    @contextmanager
    def admin(self) -> Iterator[Any]:
        with self.explained(), closing(KafkaAdminClient(**self.options)) as admin:
            yield admin

    def denied(self, what: str) -> PasserbyError:
        return PasserbyError(
            f"Kafka at {self._servers} does not let this user {what}. "
            f"Give it the ACLs in docs/deploying.md on the topics that begin with {self.prefix}."
        )

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except MessageSizeTooLargeError:
            raise TooLarge(
                f"Kafka at {self._servers} refused a message as too large. Raise its message.max.bytes to 1000000."
            ) from None
        except AuthorizationError as error:
            raise self.denied(f"do this ({first_line(error)})") from None
        except KafkaError as error:
            raise BrokerUnavailable(
                f"Kafka at {self._servers} is unreachable or refused ({first_line(error)}). Check the address, "
                "the kafka_* settings and that the broker runs, or leave out --kafka to use the embedded log."
            ) from error


def _security(settings: Settings) -> dict[str, Any]:
    options: dict[str, Any] = {"security_protocol": "SSL" if settings.kafka_tls else "PLAINTEXT"}
    if settings.kafka_tls:
        try:
            context = options["ssl_context"] = ssl.create_default_context(cafile=settings.kafka_ca_file)
            if settings.kafka_certificate_file:
                context.load_cert_chain(settings.kafka_certificate_file, settings.kafka_key_file)
        except OSError as error:
            raise PasserbyError(
                f"Cannot load the kafka_*_file settings: {first_line(error)}. Name PEM files that exist."
            ) from None
    if settings.kafka_user:
        options |= {
            "security_protocol": f"SASL_{options['security_protocol']}",
            "sasl_mechanism": settings.kafka_sasl,
            "sasl_plain_username": settings.kafka_user,
            "sasl_plain_password": settings.kafka_password.get_secret_value(),
        }
    return options
