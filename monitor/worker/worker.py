"""The worker's loops. Each batch is judged, then published, then acknowledged."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Awaitable, Mapping
from contextlib import AsyncExitStack, closing, suppress
from functools import partial

from aiohttp import web
from aiokafka.errors import KafkaError
from prometheus_client import CollectorRegistry, ProcessCollector

from monitor.config import Settings, seconds
from monitor.daemon.control import Control
from monitor.errors import InputError, MonitorError
from monitor.judges.processes import JudgesProcess, ParallelJudges
from monitor.judges.start import load_panel
from monitor.metrics.pipeline import WorkerMetrics
from monitor.pipeline.load_shedding import LoadShedder
from monitor.pipeline.worker_messages import (
    Lost,
    Progress,
    Report,
    outcome_of,
)
from monitor.retries import retry
from monitor.sources.kafka_client import REQUEST_SECONDS, KafkaAddress, LastKafkaWarning, client_options
from monitor.times import clock
from monitor.web.server import probe_routes, serving
from monitor.worker.faust_app import App
from monitor.worker.group import Group, Take, set_starting_offsets
from monitor.worker.publisher import Publisher
from monitor.worker.reporting import Reporter

log = logging.getLogger(__name__)

_PROGRESS_SECONDS = 2
_RETRY_SECONDS = (1, 5)


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.control = Control(once=False)
        self._settings = settings
        self._address = _source_address(settings)
        self._options = client_options(self._address, settings.kafka)
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._metrics = WorkerMetrics(self.control.status, self._registry)
        self._stall_timeout = seconds(settings.worker.stall_timeout)
        self._process = JudgesProcess(settings.judges, load_panel, self._stall_timeout)
        self._judges = ParallelJudges(self._process, settings.judges, load_panel, self._stall_timeout)
        self._shedder = LoadShedder(settings, enabled=settings.sampling.enabled)
        self._reporter = Reporter(settings, self._judges, self._shedder, self._metrics)
        self._in_batch = asyncio.Lock()
        self._topic_ids: Mapping[str, str] = {}
        self._judging = False
        self._advanced_at = 0.0

    async def run(self) -> None:
        """Runs until `control.stop` is set or anything fails. A restart resumes from the last commit."""
        settings, status = self._settings, self.control.status
        status.problems |= {"judges": "the judges are loading", "source": "not yet in the consumer group"}
        application = web.Application()
        application.add_routes(probe_routes(status, self._registry))
        for name in ("faust", "mode", App.__module__):  # Their fatal errors are raised, so silence the logs.
            logging.getLogger(name).setLevel(logging.CRITICAL)
        async with AsyncExitStack() as stack:
            log.info(
                "listening on %s",
                await stack.enter_async_context(serving(application, settings.worker.listen)),
            )
            self._last_warning = stack.enter_context(closing(LastKafkaWarning()))
            stack.callback(self._process.close)
            stack.callback(self._judges.close)
            await self._until_stopped(asyncio.gather(self._load_judges(), self._wait_for_kafka()))
            if not self.control.running:
                return
            self._publisher = Publisher(self._options, settings.worker, self.control, self._topic_ids)
            self._group = Group(self._options, settings, self._topic_ids)
            stack.push_async_callback(lambda: _with_timeout(self._publisher.producer.stop()))
            stack.push_async_callback(lambda: _with_timeout(self._group.leave()))
            await self._publisher.producer.start()
            await self._until_stopped(
                self._group.consume(self._handle), self._publish_progress(), self._watchdog()
            )

    async def _until_stopped(self, *work: Awaitable[object]) -> None:
        async def stopped() -> None:
            await self.control.stop.wait()
            await self._in_batch.acquire()

        tasks = [asyncio.ensure_future(each) for each in (*work, stopped())]
        try:
            finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        for task in finished:
            task.result()

    async def _load_judges(self) -> None:
        status = self.control.status
        await asyncio.to_thread(self._process.start)
        await asyncio.to_thread(self._judges.start)
        status.judge_versions, status.device = self._judges.versions, self._judges.device
        status.set_problem("judges", None)
        log.info("the judges are ready on %s", status.device)

    async def _wait_for_kafka(self) -> None:
        async def connect() -> Mapping[str, str]:
            self._last_warning.message = ""
            async with asyncio.timeout(3 * REQUEST_SECONDS):
                return await set_starting_offsets(self._options, self._settings, self._address.topics)

        self._topic_ids = await retry(
            connect,
            lambda error: isinstance(error, KafkaError | OSError | InputError),
            pauses=_RETRY_SECONDS,
            on_failure=lambda error: log.warning("%s; trying again", self._kafka_failed(error)),
        )

    def _kafka_failed(self, error: Exception) -> str:
        problem = self._last_warning.problem(error, self._address)
        self.control.status.set_problem("source", problem)
        return problem

    async def _handle(self, take: Take, epoch: int) -> None:
        group, shedder = self._group, self._shedder
        deleted = await group.deleted_before(take)
        lost = [
            Lost(*self._reporter.origin(take[i].message)._replace(offset=gap.start), len(gap))
            for i, gap in deleted.items()
        ]
        for each in lost:
            log.error(
                "%s deleted %d records before they were read: raise its retention", each.stream, each.records
            )
        await self._publisher.publish(lost)
        while take and self.control.running and group.epoch == epoch:
            if (backlog := group.backlog) is not None:
                shedder.plan(time.monotonic(), pending=0, lag=backlog, arrived=group.arrived)
            self.control.status.sampling_probability = shedder.probability
            size = math.ceil(self._settings.queue.batch_size / shedder.probability)
            batch, take = take[:size], take[size:]
            async with self._in_batch:
                reports = await self.control.with_retries("parsing", partial(self._reports, batch))
                await self._publisher.publish(reports)
                group.acknowledge(batch, epoch)
            self._metrics.published(Counter(map(outcome_of, reports)))
            self._advanced_at = time.monotonic()

    async def _reports(self, batch: Take) -> list[Report]:
        self._judging = True
        try:
            return await asyncio.to_thread(self._reporter.reports, [event.message for event in batch])
        finally:
            self._judging, self._advanced_at = False, time.monotonic()

    async def _publish_progress(self) -> None:
        status, group = self.control.status, self._group
        while True:
            try:
                async with asyncio.timeout(REQUEST_SECONDS):
                    lag = await group.lag()
            except (KafkaError, OSError) as error:
                if group.epoch is not None:
                    log.warning(self._kafka_failed(error))
                lag = None
            if lag is None:
                status.lag = {}
                await asyncio.sleep(_PROGRESS_SECONDS / 4)
                continue
            if lag.keys() != status.lag.keys():
                log.info("scoring %s", ", ".join(sorted(lag)))
            status.lag = lag
            status.set_problem("source", None)
            status.set_problem("outage", group.outage)
            await self._publisher.publish(
                [Progress(*each, clock.now(), group.partitions) for each in lag.items()]
            )
            if not any(lag.values()):
                self._advanced_at = time.monotonic()
            await asyncio.sleep(_PROGRESS_SECONDS)

    async def _watchdog(self) -> None:
        """Raises if Faust silently stops delivering records. The judges have their own time limit."""
        self._advanced_at = time.monotonic()
        while self._judging or time.monotonic() - self._advanced_at < self._stall_timeout:  # noqa: ASYNC110
            await asyncio.sleep(1)
        causes = "; ".join(self.control.status.problems.values()) or "records wait, but none arrive"
        raise MonitorError(
            f"no progress in {self._settings.worker.stall_timeout} ({causes}): start the worker again"
        )


def _source_address(settings: Settings) -> KafkaAddress:
    url = settings.source.url or ""
    if not url.startswith("kafka://"):
        raise InputError("a worker reads from Kafka: give --source kafka://HOST:PORT/TOPIC")
    address = KafkaAddress.parse(url)
    if settings.worker.scores_topic in address.topics:
        raise InputError(
            f"{settings.worker.scores_topic} is where workers publish: give them the topic of events"
        )
    return address


async def _with_timeout(shutdown: Awaitable[None]) -> None:
    """Gives up on a shutdown step if the broker is down. That only repeats a little work."""
    with suppress(TimeoutError, KafkaError):
        await asyncio.wait_for(shutdown, REQUEST_SECONDS)
