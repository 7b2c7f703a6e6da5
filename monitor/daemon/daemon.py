"""`rag-monitor run`: starts the loops, and ends them all when one fails or the work is done."""

import logging
from collections.abc import Callable
from contextlib import AsyncExitStack, closing
from functools import partial
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, ProcessCollector
from sqlite_utils import Database

from monitor.config import Settings
from monitor.daemon.analyse_loop import Analysis
from monitor.daemon.control import Control, Loop
from monitor.daemon.delivery_loop import Sender, drain
from monitor.daemon.read_loop import SourceReader
from monitor.daemon.score_loop import JudgesLoader, Scorer
from monitor.delivery.configured import destinations
from monitor.delivery.scores import ScoreDestination
from monitor.errors import MonitorError
from monitor.judges.judgement import Judges
from monitor.metrics.pipeline import ScoringMetrics, StatusCollector
from monitor.pipeline.load_shedding import LoadShedder
from monitor.pipeline.watermark import Watermark
from monitor.sources import open_source
from monitor.sources.kafka_client import KafkaAddress
from monitor.sources.source import POLL_SECONDS, ReadAhead, Source
from monitor.store import assessments, retention, scores, state, unsent_scores
from monitor.store.database import StoreThread, open_database, sole_daemon
from monitor.store.intake import counts
from monitor.terminal import progress_bar
from monitor.times import clock
from monitor.web.application import build_application
from monitor.web.routes import Backend
from monitor.web.server import serving

if TYPE_CHECKING:
    from monitor.audits.loop import Auditor

log = logging.getLogger(__name__)

_SMALLEST_BACKLOG = 100  # A smaller one gets no progress bar.
_REDRAW_SECONDS = 0.25
_RETENTION_SECONDS = 30
_YIELD_SECONDS = 0.05  # Leaves the write lock to the other loops between two rounds of deletions.
_LOG_WAIT_SECONDS = 0.5


def _active_judges(db: Database, settings: Settings) -> Judges:
    # Imported on the scoring thread, so that the probes answer while torch loads.
    from monitor.promotion.active import judges_for

    return judges_for(db, settings)


def _reads_from_workers(settings: Settings) -> bool:
    url = settings.source.url or ""
    return "://" in url and KafkaAddress.parse(url).topics == (settings.worker.scores_topic,)


def _auditor(settings: Settings, registry: CollectorRegistry, control: Control) -> "Auditor | None":
    if not settings.evaluators.names:
        return None
    from monitor.audits.loop import Auditor

    return Auditor(settings, registry, status=control.status)


class Daemon:
    def __init__(
        self,
        settings: Settings,
        load_judges: JudgesLoader = _active_judges,
        *,
        once: bool = False,
        listen: bool = True,
        deliver: bool = False,
        source: Source | None = None,
    ) -> None:
        """A `source` replaces the one in the settings. Without `deliver`, no post or score is sent out."""
        self.control = Control(once=once)
        self.url: str | None = None
        self._settings = settings
        self._load_judges = load_judges
        self._listen = listen
        self._deliver = deliver
        self._source = source
        self._registry = CollectorRegistry()
        self._registry.register(StatusCollector(self.control.status, settings.source.apps))
        ProcessCollector(registry=self._registry)
        self._auditor = _auditor(settings, self._registry, self.control)

    async def run(self, *companions: Callable[[], Loop]) -> None:
        """Runs until `control.stop` is set, or with `once` until all is done. Raises a loop's error."""
        settings, control = self._settings, self.control
        async with AsyncExitStack() as stack:

            def connect(name: str) -> StoreThread:
                return stack.enter_context(closing(StoreThread(settings.store.path, name)))

            stack.enter_context(sole_daemon(settings.store.path))
            with closing(open_database(settings.store.path, create=True, is_daemon=True)) as db:
                assessments.retire_criteria(db, settings.own_dimensions)
                scores.activate_given(db, settings.events.dimensions, clock.now())
                source = self._source or open_source(settings, state.positions(db), once=control.once)
                control.status.counts = counts.by_app(db)  # Counters must not start at 0 and then jump.
            stack.push_async_callback(source.close)
            control.status.set_problem("source", source.problem)
            on_demand = _reads_from_workers(settings)
            control.status.set_problem("judges", None if on_demand else "the judges are loading")
            shedder = LoadShedder(settings, enabled=settings.sampling.enabled and not control.once)
            reader, watermark = ReadAhead(source), Watermark()
            metrics = ScoringMetrics(self._registry)
            intake = SourceReader(settings, control, connect("intake"), reader, shedder, watermark, metrics)
            scorer = Scorer(settings, control, connect("scoring"), self._load_judges, shedder, metrics)
            analysis = Analysis(settings, control, connect("analysis"), watermark)
            if self._listen:
                backend = Backend(settings, control.status, self._registry, connect("web"), intake.submit)
                self.url = await stack.enter_async_context(
                    serving(build_application(backend), settings.web.listen)
                )
                log.info("listening on %s", self.url)
            senders = await self._senders(connect)
            await control.supervise(
                scorer.run(lambda: intake.drained, on_demand=on_demand),
                intake.run(),
                analysis.run(),
                _apply_retention(settings, control, connect("housekeeping")),
                _show_backlog(control, intake),
                self._audit(),
                *(sender.run() for sender in senders),
                *(companion() for companion in companions),
            )
            if control.once and intake.drained:
                if self._auditor:
                    await self._auditor.drain()
                await analysis.finish()
                await drain(senders)
                if source.outage:
                    raise MonitorError(f"{source.outage}. Run this again once it has one")

    async def _senders(self, connect: Callable[[str], StoreThread]) -> list[Sender]:
        found = destinations(self._settings, self.url) if self._deliver else []
        store = connect("delivery")
        await store.run(
            unsent_scores.queue_for, [each.name for each in found if isinstance(each, ScoreDestination)]
        )
        return [Sender(self.control, store, each) for each in found]

    async def _audit(self) -> None:
        control = self.control
        if self._auditor and not control.once:
            # RAGAS loads models too, and transformers is not safe to import from two threads at once.
            while control.running and "judges" in control.status.problems:
                await control.pause(POLL_SECONDS)
            await self._auditor.run(control.stop)


async def _apply_retention(settings: Settings, control: Control, store: StoreThread) -> None:
    def expire(db: Database) -> bool:
        more = retention.expire(
            db, settings.store, retention.believed_time(db), settings.judges.rescore_events
        )
        if not (more and settings.store.store_text):  # The log holds copies of texts that were erased.
            retention.empty_log(db, _LOG_WAIT_SECONDS)
        return more

    while control.running:
        more = await control.with_retries("retention", partial(store.run, expire))
        control.status.last_success["retention"] = clock.now()
        await control.pause(_YIELD_SECONDS if more else _RETENTION_SECONDS)


async def _show_backlog(control: Control, intake: SourceReader) -> None:
    """Shows a progress bar for the backlog found at startup, until it is cleared."""
    status = control.status
    while control.running and not (status.lag or status.pending or intake.drained):
        await control.pause(_REDRAW_SECONDS)
    waiting = sum(status.lag.values()) + status.pending
    if waiting < _SMALLEST_BACKLOG:
        return
    with progress_bar("backlog", total=waiting, unit="records") as bar:
        done_before = intake.records_read - status.pending
        while control.running and waiting:
            await control.pause(_REDRAW_SECONDS)
            waiting = sum(status.lag.values()) + status.pending
            done = intake.records_read - status.pending - done_before
            bar.total = done + waiting
            bar.update(max(0, done - bar.n))
            if not control.once and not status.catching_up and waiting < _SMALLEST_BACKLOG:
                return
