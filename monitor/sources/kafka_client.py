"""Reaching a Kafka cluster: its address, TLS and SASL."""

import asyncio
import logging
import os
import re
import ssl
from dataclasses import dataclass
from typing import Any

from aiokafka import AIOKafkaConsumer

from monitor.config import seconds
from monitor.config.daemon import KafkaSettings, split_address
from monitor.errors import InputError, as_input_error
from monitor.sources.kafka_login import login_options

REQUEST_SECONDS = 10
# Marks a worker's report, and holds the version of its format.
REPORT_HEADER = "rag-monitor-scores"
# On a worker's report: the id of the topic that the worker read, as its name and offsets may be used again.
TOPIC_ID_HEADER = "rag-monitor-topic-id"
_URL = re.compile(r"kafka://(?P<servers>[^/@]+)/(?P<topics>[\w.-]+(?:,[\w.-]+)*)/?", re.ASCII)


@dataclass(frozen=True, slots=True)
class KafkaAddress:
    servers: tuple[str, ...]
    topics: tuple[str, ...]

    @classmethod
    def parse(cls, url: str) -> "KafkaAddress":
        if "@" in url:
            raise InputError(
                "the source holds credentials: set RAG_MONITOR_KAFKA_USERNAME and _PASSWORD instead"
            )
        match = _URL.fullmatch(url)
        if not match:
            raise InputError(f"the source {url} is not of the form kafka://HOST:PORT/TOPIC[,TOPIC]")
        servers = tuple(match["servers"].split(","))
        for server in servers:
            try:
                split_address(server)
            except ValueError as error:
                raise InputError(f"bad broker in the source {url}: {error}") from None
        return cls(servers, tuple(dict.fromkeys(match["topics"].split(","))))


def client_options(address: KafkaAddress, settings: KafkaSettings) -> dict[str, Any]:
    """Keyword arguments for any aiokafka client."""
    idle_ms = int(seconds(settings.max_idle) * 1000)
    options: dict[str, Any] = {
        "bootstrap_servers": list(address.servers),
        "client_id": "rag-monitor",
        "security_protocol": settings.security_protocol,
        "connections_max_idle_ms": idle_ms,
        "metadata_max_age_ms": idle_ms,
    }
    if settings.security_protocol.endswith("SSL"):
        options["ssl_context"] = _tls_context(settings)
    if settings.security_protocol.startswith("SASL"):
        options["sasl_mechanism"] = settings.sasl_mechanism
        options |= login_options(settings)
    return options


def new_consumer(options: dict[str, Any], group: str | None = None) -> AIOKafkaConsumer:
    """One that skips aborted transactions, commits only when told to and creates no topic."""
    usual = {"auto_offset_reset": "none", "request_timeout_ms": REQUEST_SECONDS * 1000}
    consumer = AIOKafkaConsumer(
        **usual | options, group_id=group, enable_auto_commit=False, isolation_level="read_committed"
    )
    create_no_topics(consumer._client)
    return consumer


def create_no_topics(client: Any) -> None:
    """aiokafka lets the broker create any topic that it asks about by name, and has no switch for that.

    While it tracks no names it asks about all topics, which creates none."""
    client.add_topic = client.set_topics = lambda _: client.force_metadata_update()


async def close_consumer(consumer: AIOKafkaConsumer) -> None:
    # If the broker is down, stop() raises its tasks' errors, even their cancellation.
    await asyncio.gather(consumer.stop(), return_exceptions=True)
    await consumer._client.close()  # A stop() that raised has not closed the client.


class LastKafkaWarning(logging.Handler):
    """Keeps aiokafka's last log line: it logs why a connection failed, but raises without the cause."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.message = ""
        self._logger = logging.getLogger("aiokafka")
        self._logger.addHandler(self)
        self._logger.propagate = False

    def emit(self, record: logging.LogRecord) -> None:
        self.message = record.getMessage()

    def problem(self, error: Exception, address: KafkaAddress) -> str:
        cause = error if isinstance(error, InputError) else self.message or str(error) or "it does not answer"
        return f"cannot read from Kafka at {','.join(address.servers)}: {cause}"

    def close(self) -> None:
        self._logger.removeHandler(self)
        self._logger.propagate = True
        super().close()


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    with as_input_error("bad setting kafka.ca_file"):
        context = ssl.create_default_context(cafile=settings.ca_file)
    if settings.cert_file:
        password = os.environ.get("RAG_MONITOR_KAFKA_KEY_PASSWORD", "")
        with as_input_error("bad setting kafka.cert_file or kafka.key_file"):
            context.load_cert_chain(settings.cert_file, settings.key_file, password)
    return context
