"""The daemon's loop that gets second opinions on a random sample of scored events."""

import asyncio
import logging
import math
import sqlite3
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from prometheus_client import CollectorRegistry
from sqlite_utils import Database

from monitor.audits.agreement import recent_summaries
from monitor.audits.budget import CapReachedError, SpendingCap
from monitor.audits.sample import AuditSample, next_top_up, reserve_left
from monitor.config import Settings
from monitor.config.evaluators import VERDICT
from monitor.errors import InputError, MonitorError
from monitor.evaluators.catalogue import check_names, open_evaluators
from monitor.evaluators.contract import Assessment, Evaluator
from monitor.evaluators.llm.replies import Usage
from monitor.evaluators.running import LoadedEvaluators, redacted
from monitor.events.event import Event
from monitor.judges.judgement import Score
from monitor.metrics.evaluators import EvaluatorMetrics
from monitor.metrics.status import LiveStatus
from monitor.store import assessment_queue, assessments, scores, texts, verdicts
from monitor.store.database import StoreThread, transaction
from monitor.store.events import settled_seq
from monitor.times import DAY, clock

log = logging.getLogger(__name__)

_IDLE_SECONDS = 1.0
_RETRY_SECONDS = 30.0
_SECONDS_BETWEEN_SUSPICIONS = 5.0
_BATCHES_A_TOP_UP = 3
_SECONDS_BETWEEN_SUMMARIES = 30.0
_FAILURES_IN_A_ROW = 5  # So many say something of the endpoint, and not only of the events.
_UNREADABLE = "the event lacks a field that the criterion reads"


class Auditor:
    """Runs the evaluators in the background. A failure is logged and retried, and never ends the daemon."""

    def __init__(
        self, settings: Settings, registry: CollectorRegistry, *, status: LiveStatus | None = None
    ) -> None:
        """Raises InputError for settings that cannot work."""
        options = settings.evaluators
        check_names(options.names, options)
        if options.daily_tokens <= options.max_tokens:
            raise InputError("evaluators.daily_tokens must be above max_tokens, which one reply may take")
        if not settings.store.store_text:
            raise InputError(
                "evaluators read stored texts: set store.store_text, or leave the evaluators out"
            )
        self._settings = settings
        self._metrics = EvaluatorMetrics(options, registry, status or LiveStatus())

    async def run(self, stop: asyncio.Event) -> None:
        """Ends at once when `stop` is set. Events that were under way stay in the queue."""
        following = asyncio.create_task(self._follow())
        try:
            await stop.wait()
        finally:
            following.cancel()
            await asyncio.wait([following])

    async def drain(self) -> None:
        """In place of `run`, when no more events will come: assesses what today's caps allow, and returns."""
        try:
            async with self._open_run() as run:
                while await run.step(more_to_come=False):
                    pass
                await run.publish(summaries=True)
        except MonitorError as error:
            log.error("second opinions are incomplete, and the next run goes on with them: %s", error)

    async def _follow(self) -> None:
        while True:
            async with self._pause_on_error(), self._open_run() as run:
                while not run.outdated:  # An error in this inner loop does not reload the models.
                    async with self._pause_on_error():
                        if not await run.step(more_to_come=True):
                            await asyncio.sleep(_IDLE_SECONDS)

    @asynccontextmanager
    async def _pause_on_error(self) -> AsyncIterator[None]:
        try:
            yield
        except Exception as error:
            expected = isinstance(error, MonitorError | sqlite3.OperationalError)
            log.error("second opinions are paused, and will try again: %s", error, exc_info=not expected)
            self._metrics.set_problem(str(error) if expected else f"unexpected {type(error).__name__}")
            await asyncio.sleep(_RETRY_SECONDS)

    @asynccontextmanager
    async def _open_run(self) -> AsyncIterator["_AuditRun"]:
        settings = self._settings
        store = await asyncio.to_thread(StoreThread, settings.store.path, "auditing")
        try:
            await store.run(assessments.retire_criteria, settings.own_dimensions)
            budget = SpendingCap(settings.evaluators, store, self._metrics)
            sample = await store.run(AuditSample, settings, clock.now())
            steps = await store.run(assessments.load_steps)
            async with open_evaluators(settings.evaluators.names, settings, steps, budget) as loaded:
                await store.run(assessments.save_steps, steps)
                await store.run(self._activate, loaded)
                self._metrics.set_problem(None)
                yield _AuditRun(settings, store, loaded, budget, sample, self._metrics)
        finally:
            await asyncio.to_thread(store.close)

    def _activate(self, db: Database, loaded: LoadedEvaluators) -> None:
        criteria, evaluators = self._settings.evaluators.criteria, loaded.evaluators
        with transaction(db):
            for evaluator in evaluators:
                if evaluator.name == VERDICT and loaded.model:
                    verdicts.use(db, verdicts.InUse(loaded.model, evaluator.version))
            assessments.register(db, evaluators)
            scores.activate(db, {e.name: e.version for e in evaluators if e.name in criteria}, clock.now())


@dataclass(slots=True)
class _AuditRun:
    """Draws and assesses batches of events with the loaded evaluators."""

    settings: Settings
    store: StoreThread
    loaded: LoadedEvaluators
    budget: SpendingCap
    sample: AuditSample
    metrics: EvaluatorMetrics
    gold_cursor: int = 0  # Each start rereads all gold. Only what failed before is paid for again.
    summarise_at: float = 0.0
    look_for_suspicion_at: float = 0.0
    outdated: bool = False  # The endpoint has begun to serve another model.
    failures_in_a_row: int = 0

    async def step(self, *, more_to_come: bool) -> bool:
        """Draws, then assesses one batch. Returns whether there may be more to do at once."""
        options, pace, now = self.settings.evaluators, self.sample.pace, clock.now()
        judge = next((each for each in self.loaded.evaluators if each.name == VERDICT), None)
        reserve = await self.store.run(reserve_left, options, now) if judge and more_to_come else Usage()
        spent = await self.budget.spent() + reserve
        batch = 2 * options.concurrency
        room = await self.budget.begin(batch) if pace.calls or not pace.measured else batch
        # There may be much gold, so half of the caps is kept for the traffic still to come.
        kept = pace.affordable(options, Usage()) / 2 * (1 - now % DAY / DAY if more_to_come else 1)
        gold_has_room = math.isinf(kept) or pace.affordable(options, spent) > kept
        more = True
        try:
            if judge and await self._top_up(judge, min(reserve.calls, _BATCHES_A_TOP_UP * room)):
                return True
            if more_to_come or not (gold_has_room and await self._take_gold(room)):
                more = await self.store.run(self.sample.draw, spent, now, more_to_come=more_to_come)
                # If the caps end before a log's sample does, its last days matter most to the estimates.
                batches = partial(assessment_queue.next_batch, newest_first=not more_to_come)
                if seqs := await self.store.run(batches, room):
                    await self._assess(seqs)
                    more = True
                elif gold_has_room or not more_to_come:
                    more |= await self._take_gold(room)
        except CapReachedError:
            log.info("the evaluators have reached today's cap, and go on at midnight UTC")
        await self.publish(summaries=time.monotonic() >= self.summarise_at)
        return more

    async def _top_up(self, judge: Evaluator, count: int) -> bool:
        """Asks for more verdicts where a fall is suspected, ahead of the queue."""
        if not count or time.monotonic() < self.look_for_suspicion_at:
            return False
        if not (top_up := await self.store.run(next_top_up, self.sample.key, judge.version, count)):
            self.look_for_suspicion_at = time.monotonic() + _SECONDS_BETWEEN_SUSPICIONS
            return False
        before = self.loaded.usage
        await self._ask([judge], top_up.seqs)
        await self.store.run(top_up.finish, judge.version, self.loaded.usage - before, clock.now())
        return True

    async def _take_gold(self, room: int) -> bool:
        if not room:
            return False
        last = await self.store.run(settled_seq)
        seqs = await self.store.run(assessment_queue.gold, self.gold_cursor, last, room)
        if seqs:
            await self._assess(seqs)
        self.gold_cursor = seqs[-1] if seqs else last
        return bool(seqs)

    async def _assess(self, seqs: list[int]) -> None:
        usage, started = self.loaded.usage, time.monotonic()
        found, fresh = await self._ask(self.loaded.evaluators, seqs)
        if fresh:
            # A small batch leaves requests idle, which says nothing of the endpoint's speed.
            seconds = (time.monotonic() - started) * min(1, fresh / self.settings.evaluators.concurrency)
            self.sample.pace.record_cost(fresh, self.loaded.usage - usage, seconds)
        await self.store.run(self._finish, found)

    async def _ask(
        self, evaluators: Sequence[Evaluator], seqs: list[int]
    ) -> tuple[dict[int, list[Assessment]], int]:
        """Also returns how many of the events were not in the cache."""
        client = self.loaded.client
        if client and (model := await client.current_model()) != client.model:
            self.outdated = True
            raise MonitorError(f"the endpoint now serves {model} in place of {client.model}")
        events = await self.store.run(lambda db: redacted(texts.load_events(db, seqs), self.settings.events))
        found: dict[int, list[Assessment]] = {seq: [] for seq in events}
        fresh = 0
        for evaluator in evaluators:
            fresh = max(fresh, await self._assess_with(evaluator, events, found))
        for assessed in found.values():
            self._observe(assessed, fresh=bool(fresh))
        return found, fresh

    def _observe(self, assessed: Sequence[Assessment], *, fresh: bool) -> None:
        for assessment in assessed:
            self.metrics.observe(assessment)
            if not assessment.failures:
                self.metrics.last_success = clock.now()
        if fresh:
            failure = next((reason for each in assessed for reason in each.failures.values()), None)
            self.failures_in_a_row = count = self.failures_in_a_row + 1 if failure else 0
            problem = f"the last {count} events could not be assessed: {failure}"
            self.metrics.set_problem(problem if count >= _FAILURES_IN_A_ROW else None)

    async def _assess_with(
        self, evaluator: Evaluator, events: Mapping[int, Event], found: dict[int, list[Assessment]]
    ) -> int:
        results: list[tuple[int, str, Assessment]] = []
        try:
            return await self.loaded.assess_all(
                evaluator,
                events,
                done=lambda *result: results.append(result),
                cached=lambda keys: self.store.run(assessments.cached, keys),
            )
        finally:  # Keep what was paid for, even if the endpoint fails or the daemon stops.
            await self.store.run(assessments.save, results)
            for seq, _, assessment in results:
                found[seq].append(assessment)

    def _finish(self, db: Database, found: Mapping[int, Sequence[Assessment]]) -> None:
        with transaction(db):
            assessments.register(db, self.loaded.evaluators)  # An `audit` may have used another version.
            verdicts.note_change(db)
            for seq, assessed in found.items():
                probability = assessment_queue.finish(db, seq, assessed)
                for each in assessed:
                    if probability and (name := each.evaluator) in self.settings.evaluators.criteria:
                        value = each.scores[name]
                        reason = each.failures.get(name, _UNREADABLE) if value is None else None
                        scores.save_score(
                            db, seq, name, each.version, Score(value, reason), probability=probability
                        )

    async def publish(self, *, summaries: bool) -> None:
        metrics, names = self.metrics, self.settings.evaluators.names
        metrics.spent_today = await self.budget.spent()
        metrics.pending = await self.store.run(assessment_queue.length)
        metrics.probability = self.sample.probability
        if summaries:
            self.summarise_at = time.monotonic() + _SECONDS_BETWEEN_SUMMARIES
            metrics.summaries = {
                app: [each for each in await self.store.run(recent_summaries, app) if each.evaluator in names]
                for app in await self.store.run(assessments.assessed_apps)
            }
