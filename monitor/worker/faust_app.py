"""Faust, set up to hand over raw bytes and to commit only what was acknowledged."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, TypeVar

import faust
from aiokafka import AIOKafkaConsumer
from aiokafka.errors import KafkaError
from faust.app.base import BootStrategy
from faust.transport.drivers import aiokafka as driver
from faust.types import TP
from mode.threads import WorkerThread

from monitor.config import seconds
from monitor.config.daemon import WorkerSettings
from monitor.sources.kafka_client import new_consumer
from monitor.sources.kafka_topics import describe

Result = TypeVar("Result")

LARGEST_TAKE = 500
_COMMIT_SECONDS = 1
_METADATA_SECONDS = 30


class DaemonThread(WorkerThread):
    """Faust's default thread would keep the process alive if stopping it timed out."""

    def start(self) -> None:
        self.daemon = True
        super().start()


class ConsumerThread(driver.AIOKafkaConsumerThread):
    Worker = DaemonThread
    app: "App"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.last_fetched: dict[Any, int] = {}

    def _create_worker_consumer(self, transport: driver.Transport) -> AIOKafkaConsumer:
        """Faust's default consumer would read aborted transactions, and let the broker create topics."""
        session_ms = int(seconds(self.app.worker.session_timeout) * 1000)
        options = {
            "metadata_max_age_ms": _METADATA_SECONDS * 1000,
            "auto_offset_reset": "earliest",
            "max_poll_records": LARGEST_TAKE,
            "max_poll_interval_ms": 2**31 - 1,  # The watchdog can tell slow from stuck.
            "session_timeout_ms": session_ms,
            "heartbeat_interval_ms": min(3000, session_ms // 4),
            "request_timeout_ms": session_ms + 10_000,
        }
        return new_consumer(self.app.client_options | options, self.app.worker.group)

    async def _fetch_records(self, *args: Any, **kwargs: Any) -> Mapping[TP, list[Any]]:
        fetched = await super()._fetch_records(*args, **kwargs)
        self.last_fetched |= {partition: records[-1].offset for partition, records in fetched.items()}
        return fetched

    async def _commit(self, offsets: Mapping[TP, int]) -> bool:
        """An old topic's offsets would make the group skip the first records of its namesake."""
        try:
            topics = await describe(self._ensure_consumer()._client, self.app.topic_ids)
        except KafkaError:
            return False
        same = topics.ids.keys() == self.app.topic_ids.keys() and not topics.recreated_since(
            self.app.topic_ids
        )
        return same and await super()._commit(offsets)

    async def call(self, function: Callable[[AIOKafkaConsumer], Coroutine[Any, Any, Result]]) -> Result:
        future = asyncio.run_coroutine_threadsafe(function(self._ensure_consumer()), self.thread_loop)
        return await asyncio.wrap_future(future)


class Consumer(driver.Consumer):
    """Records are acknowledged in order, so the last one says what to commit.

    Faust looks for unbroken runs of offsets instead, which transaction markers and compaction break."""

    def _new_consumer_thread(self) -> ConsumerThread:
        self.thread = ConsumerThread(self, loop=self.loop, beacon=self.beacon)
        return self.thread

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Mapping[TP, list[Any]]:  # noqa: ASYNC109
        fetched = await super()._getmany(active_partitions, timeout)
        for tp, records in fetched.items():
            # Offsets have begun again, and Faust would drop each record up to where it was before.
            if records[0].offset < (self._read_offset[tp] or 0):
                self._read_offset[tp] = self._committed_offset[tp] = None
        return fetched

    async def _add_gap(self, tp: TP, offset_from: int, offset_to: int) -> None:
        """Does nothing, since `_new_offset` commits past gaps."""

    def _new_offset(self, tp: TP) -> int | None:
        acknowledged = self._acked[tp]
        del acknowledged[:-1]
        self._acked_index[tp].clear()
        return acknowledged[0] + 1 if acknowledged else None

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Does nothing: Faust's check fails on a just-revoked partition, and the worker has a watchdog."""


class Transport(driver.Transport):
    Consumer = Consumer


class WithoutProducer(BootStrategy):
    enable_kafka_producer = False


class App(faust.App):
    BootStrategy = WithoutProducer

    def __init__(
        self, worker: WorkerSettings, client_options: dict[str, Any], topic_ids: Mapping[str, str]
    ) -> None:
        super().__init__(
            "rag-monitor",
            broker=[f"kafka://{server}" for server in client_options["bootstrap_servers"]],
            broker_commit_interval=_COMMIT_SECONDS,
            key_serializer="raw",
            value_serializer="raw",
            stream_buffer_maxsize=2 * LARGEST_TAKE,
            stream_recovery_delay=0,
            stream_wait_empty=False,  # A slow batch must not hold up a rebalance.
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
            loop=asyncio.get_running_loop(),
        )
        self.worker = worker
        self.topic_ids = topic_ids
        self.client_options = client_options

    def _new_transport(self) -> Transport:
        return Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """Does nothing: there are no tables, and the working folder may be read-only."""
