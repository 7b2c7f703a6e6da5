"""The loop that runs the analysis behind the watermark, and publishes what it finds."""

import math
import time
from dataclasses import dataclass
from functools import partial

from sqlite_utils import Database

from monitor.analysis.diagnosis.review import of_firing_alerts, review
from monitor.analysis.engine import Engine
from monitor.analysis.jobs import GRACE_SECONDS
from monitor.analysis.snapshot import load_snapshot
from monitor.config import Settings, seconds
from monitor.daemon.control import Control
from monitor.pipeline.watermark import Mark, Watermark
from monitor.store import scores, state
from monitor.store.database import StoreThread
from monitor.store.intake import counts
from monitor.times import clock

_PASS_SECONDS = 2
_LARGEST_SHARE_OF_TIME = 0.1
_CURRENT_AT = "analysis_current_at"
_SMALLEST_BACKLOG = 50  # Fewer records than this wait in any steady stream.


@dataclass
class Analysis:
    _settings: Settings
    _control: Control
    _store: StoreThread
    _watermark: Watermark

    def __post_init__(self) -> None:
        self._engine = Engine(self._store.db, self._settings, live=not self._control.once)
        self._current_at = self._saved_current_at = 0.0

    async def run(self) -> None:
        self._current_at = await self._store.run(state.get, _CURRENT_AT, 0.0)
        while self._control.running:
            started = time.monotonic()
            if self._control.once:  # `--once` analyses at the end, so the order of records changes no alert.
                await self._publish()
            elif await self._control.with_retries("analysis", self._advance):
                continue
            elapsed = time.monotonic() - started
            await self._control.pause(min(30, max(_PASS_SECONDS, elapsed / _LARGEST_SHARE_OF_TIME)))

    async def finish(self) -> None:
        """Analyses every remaining event."""
        while await self._store.run(self._analyse, self._watermark.mark, final=True):
            pass
        self._control.status.watermark = self._engine.newest_time()
        await self._publish()

    async def _advance(self) -> bool:
        status, mark = self._control.status, self._watermark.mark
        source_known = "source" not in status.problems
        waiting = sum(status.lag.values()) + status.pending
        nothing_waits = source_known and not waiting and (mark is None or mark.otherwise == math.inf)
        backlog = not source_known or waiting >= _SMALLEST_BACKLOG
        more = await self._store.run(self._analyse, mark, backlog=backlog)
        now = clock.now()
        status.last_success["analysis"] = now
        await self._publish()  # Before `catching_up` is cleared, or a scrape would see outdated alerts.
        if not more:
            status.watermark = self._engine.newest_time()
            recent = now - (status.watermark or 0) < GRACE_SECONDS + seconds(self._settings.analysis.step)
            if recent or nothing_waits:
                self._current_at = now
        if source_known or self._current_at == now:  # A source outage is no backlog.
            held = any(each.held for each in status.snapshot.firing) if status.snapshot else False
            status.catching_up = held or now - self._current_at > GRACE_SECONDS
        if self._current_at - self._saved_current_at > GRACE_SECONDS / 10:
            await self._store.run(state.put, _CURRENT_AT, self._current_at)
            self._saved_current_at = self._current_at
        return more

    def _analyse(
        self, db: Database, mark: Mark | None, *, final: bool = False, backlog: bool = False
    ) -> bool:
        more = mark is not None and self._engine.advance(mark.times(db), final=final, backlog=backlog)
        self._engine.check_ingest(clock.now())
        if not (final and more):
            review(db, self._settings, final=final)
        return more

    async def _publish(self) -> None:
        status = self._control.status
        status.findings = await self._store.run(of_firing_alerts, self._settings)
        status.snapshot = await self._store.run(partial(load_snapshot, settings=self._settings))
        status.counts = await self._store.run(counts.by_app)
        status.judge_versions = await self._store.run(scores.active_versions)
