"""Writing to the scores topic."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, MessageSizeTooLargeError, TopicAuthorizationFailedError

from monitor.config import seconds
from monitor.config.daemon import WorkerSettings
from monitor.daemon.control import Control
from monitor.errors import InputError, MonitorError
from monitor.events.event import Rejection
from monitor.pipeline.worker_messages import VERSION, Progress, Report, Unreadable, WorkerResult, encode
from monitor.sources.kafka_client import REPORT_HEADER, TOPIC_ID_HEADER, create_no_topics

log = logging.getLogger(__name__)

_BATCH_BYTES = 256 << 10
_RETRY_SECONDS = 1


class Publisher:
    """Delivers at least once. The reports of one source partition go to one partition, in order."""

    def __init__(
        self,
        options: dict[str, Any],
        settings: WorkerSettings,
        control: Control,
        source_ids: Mapping[str, str],
    ) -> None:
        self._source_ids = source_ids
        self._topic = settings.scores_topic
        self._control = control
        self.producer = AIOKafkaProducer(
            **options,
            acks="all",
            compression_type=None if settings.compression == "none" else settings.compression,
            max_batch_size=_BATCH_BYTES,
            max_request_size=settings.max_request_bytes,
            request_timeout_ms=int(seconds(settings.publish_timeout) * 1000),
        )
        create_no_topics(self.producer.client)

    async def publish(self, reports: Sequence[Report | Progress]) -> None:
        """Returns once every replica has all the reports. It keeps trying while the broker is down."""
        while reports:
            sent = [await self._send(report) for report in reports]
            results = await asyncio.gather(*sent, return_exceptions=True)
            failed = [pair for pair in zip(reports, results, strict=True) if isinstance(pair[1], Exception)]
            reports = [self._to_resend(report, error) for report, error in failed]
            problem = f"cannot publish to {self._topic}: {failed[0][1]!r}" if failed else None
            self._control.status.set_problem("scores", problem)
            if problem:
                if not self._control.running:
                    raise MonitorError(f"{problem}. Nothing is lost: another worker reads the records again")
                log.warning("%s; trying again", problem)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _send(self, report: Report | Progress) -> "asyncio.Future[Any]":
        source_id = self._source_ids[report.stream.rpartition("/")[0]]
        headers = [(REPORT_HEADER, VERSION), (TOPIC_ID_HEADER, source_id.encode())]
        try:
            delivery: asyncio.Future[Any] = await self.producer.send(
                self._topic, encode(report), report.stream.encode(), headers=headers
            )
        except KafkaError as error:
            delivery = asyncio.Future()
            delivery.set_exception(error)
        return delivery

    def _to_resend(self, report: Report | Progress, error: Any) -> Report | Progress:
        if isinstance(error, TopicAuthorizationFailedError):
            raise InputError(f"no right to write to the topic {self._topic}")
        if not isinstance(error, KafkaError):
            raise error
        if not isinstance(error, MessageSizeTooLargeError) or isinstance(report, Progress):
            return report
        if len(encode(report)) < _BATCH_BYTES:  # It shared its batch, so the fault is not its own.
            raise InputError(f"raise max.message.bytes of the topic {self._topic} to at least 1 MB")
        limits = f"max.message.bytes of the topic {self._topic}, or worker.max_request_bytes"
        reason = f"with its scores it is larger than {limits}"
        rejection = Rejection(reason, app=report.app)
        if isinstance(report, WorkerResult):
            rejection = Rejection(reason, report.event.id, report.event.app)
        elif isinstance(report, Unreadable):
            rejection = report.rejection
        return Unreadable(report.stream, report.offset, report.timestamp, report.app, rejection, b"")
