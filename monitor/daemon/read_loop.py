"""The loop that reads the source into the queue, and also accepts events sent over HTTP."""

import asyncio
import logging
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from sqlite_utils import Database

from monitor.config import Settings
from monitor.daemon.control import Control, Result
from monitor.metrics.pipeline import ScoringMetrics
from monitor.pipeline.admission import Admission, Admitted, Receipt, thin_queue
from monitor.pipeline.from_workers import Upstream
from monitor.pipeline.load_shedding import LoadShedder, PushShedder
from monitor.pipeline.watermark import Watermark
from monitor.sources.source import POLL_SECONDS, Chunk, ReadAhead, Record
from monitor.store.database import StoreThread
from monitor.store.intake import queue
from monitor.times import clock
from monitor.web.routes import QueueFullError

log = logging.getLogger(__name__)


@dataclass
class SourceReader:
    _settings: Settings
    _control: Control
    _store: StoreThread
    _source: ReadAhead
    _shedder: LoadShedder
    _watermark: Watermark
    _metrics: ScoringMetrics

    def __post_init__(self) -> None:
        self.drained = False  # The source has ended, and all that it gave has left the queue.
        self.records_read = 0
        self._admission = Admission(self._settings)
        self._upstream = Upstream()
        self._relaying: set[str] = set()  # The streams that carry workers' reports.
        self._unjudged = 1.0
        self._pushed = PushShedder(self._shedder)  # Used on the store's thread alone.

    async def run(self) -> None:
        status, source = self._control.status, self._source
        while self._control.running:
            limit = self._shedder.plan(
                time.monotonic(),
                pending=status.pending,
                lag=sum(status.lag.values()),
                arrived=source.arrived,
                unjudged=self._unjudged,
            )
            chunk = Chunk() if source.exhausted else await source.read(limit)
            self._observe(chunk, await self._admit(chunk, limit))
            overdue = await self._write(self._admit_overdue_traces) if limit else None
            self._watermark.observe(overdue.times if overdue else ())
            depth = await self._write(self._depth_after_thinning)
            self._publish(chunk, depth)
            self.drained = source.exhausted and bool(limit) and not overdue and not depth.events
            if not limit or source.exhausted:
                await self._control.pause(POLL_SECONDS / 2)

    async def submit(self, raws: Sequence[bytes]) -> list[Receipt]:
        """Stores records sent over HTTP, or raises QueueFullError if not even their sample has room."""
        records = [Record(raw=raw, stream="http", position="HTTP", id=uuid.uuid4().hex) for raw in raws]
        admitted = await self._store.run(self._admit_pushed, records)
        self._watermark.observe(admitted.times)
        self._control.status.last_success["intake"] = clock.now()
        return admitted.receipts

    def _admit_pushed(self, db: Database, records: list[Record]) -> Admitted:
        waiting = self._depth_after_thinning(db).events
        sampler = partial(self._pushed.probabilities, time.monotonic(), waiting)
        if waiting and waiting + len(records) * self._pushed.probability > self._settings.queue.capacity:
            sampler([None] * len(records))  # Refused records are load too.
            raise QueueFullError(f"{waiting} events already wait for the judges")
        return self._admission.admit(db, Chunk(records), sampler=sampler)

    def _depth_after_thinning(self, db: Database) -> queue.Depth:
        depth = queue.depth(db)
        self._pushed.probabilities(time.monotonic(), depth.events)
        if self._pushed.share_to_keep(depth.events) == 1:
            return depth
        thin_queue(db, self._pushed.share_to_keep)
        return queue.depth(db)

    async def _write(self, write: Callable[[Database], Result]) -> Result:
        return await self._control.with_retries("intake", partial(self._store.run, write))

    async def _admit(self, chunk: Chunk, limit: int) -> Admitted:
        if not (chunk.records or chunk.positions):
            return Admitted()
        loop, committing = asyncio.get_running_loop(), asyncio.Event()
        admit = partial(
            self._admission.admit,
            chunk=chunk,
            sampler=self._shedder.probabilities,
            before_commit=partial(loop.call_soon_threadsafe, committing.set),
        )
        # Only workers' reports are read ahead: they can be read again, and take no room in the queue.
        if not chunk.records or chunk.records[-1].report_version is None:
            return await self._write(admit)
        writing = asyncio.create_task(self._write(admit))
        writing.add_done_callback(lambda _: committing.set())
        try:
            # The commit releases the GIL. Reading any earlier would only slow the writing thread.
            await committing.wait()
            await self._source.read_ahead(limit)
            return await writing
        finally:
            writing.cancel()

    def _observe(self, chunk: Chunk, admitted: Admitted) -> None:
        reports = [record.stream for record in chunk.records if record.report_version is not None]
        self._relaying.update(reports)
        self._watermark.observe(admitted.times)
        self._upstream.observe(admitted.progress, reports=len(reports))
        if chunk.records:
            self._unjudged = (admitted.unjudged if reports else len(chunk.records)) / len(chunk.records)
        for scored in admitted.scored:
            self._metrics.observe(scored.event.app, scored.judgement)

    def _lag_of_events(self) -> Mapping[str, int] | None:
        """The lag of the streams that apps write to. With workers, it is the lag that they report."""
        source, upstream = self._source, self._upstream.lag
        if self._control.once and source.exhausted:
            return {}
        if source.problem or upstream is None:
            return None
        labels = f"{self._settings.source.labels_topic}/"
        others = {
            stream: lag
            for stream, lag in source.lag.items()
            if not stream.startswith(labels) and stream not in self._relaying
        }
        return others | dict(upstream)

    def _admit_overdue_traces(self, db: Database) -> Admitted | None:
        source, lag = self._source, self._lag_of_events()
        pushed = partial(self._pushed.probabilities, time.monotonic(), self._control.status.pending)
        return self._admission.admit_overdue_traces(
            db,
            None if lag is None else [stream for stream, records in lag.items() if records],
            final=self._control.once and source.exhausted,
            sampler=self._shedder.probabilities if self._settings.source.url else pushed,
        )

    def _publish(self, chunk: Chunk, depth: queue.Depth) -> None:
        status, source = self._control.status, self._source
        self.records_read += len(chunk.records)
        if chunk.records:
            status.last_success["intake"] = clock.now()
        probability = min(self._shedder.probability, self._pushed.probability)
        if (probability < 1) != (status.sampling_probability < 1):
            log.info("sampling is %s", "on, as traffic outruns the judges" if probability < 1 else "off")
        status.sampling_probability = probability
        status.set_problem("source", source.problem)
        status.set_problem("outage", source.outage)
        if (problem := clock.problem) and "clock" not in status.problems:
            log.error(problem)
        status.set_problem("clock", problem)
        status.lag = dict(source.lag)
        status.pending, status.oldest_pending = depth.events, depth.first_arrival
        self._watermark.update(self._lag_of_events(), depth)
