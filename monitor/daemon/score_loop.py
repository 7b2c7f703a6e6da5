"""The loop that takes batches from the queue, has them judged, and rescores stored events in between."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

from sqlite_utils import Database

from monitor.config import Settings, seconds
from monitor.daemon.control import Control, Result
from monitor.errors import MonitorError
from monitor.events.event import Event
from monitor.judges.judgement import Judgement, Judges, Score
from monitor.metrics.pipeline import ScoringMetrics
from monitor.pipeline.from_workers import UNMATCHED_SEQ
from monitor.pipeline.isolation import Failure, check_judges, judge_in_isolation
from monitor.pipeline.load_shedding import LoadShedder
from monitor.pipeline.outcomes import Outcome, store_outcomes
from monitor.promotion.rescoring import Rescoring
from monitor.store import scores, state
from monitor.store.database import StoreThread, transaction
from monitor.store.intake import queue
from monitor.store.intake.queue import Pending
from monitor.store.judges import rescorings
from monitor.store.scores import Judged
from monitor.times import clock

log = logging.getLogger(__name__)

JudgesLoader = Callable[[Database, Settings], Judges]

_IDLE_SECONDS = 0.05
# An attempt stays counted if the process dies in it, or the judges break, as a GPU can.
# After two such attempts an event is judged alone, and after five more it is rejected.
_ALONE_AFTER_ATTEMPTS = 2
_REJECT_AFTER_ATTEMPTS = 7
_MATCHED_SEQ = "matched_seq"
_SECONDS_BETWEEN_MATCHES = 60
# A batch of rescoring takes as long as the live one before it, and at least these seconds.
_SHORTEST_RESCORING = 2.0


@dataclass
class Scorer:
    _settings: Settings
    _control: Control
    _store: StoreThread
    _load_judges: JudgesLoader
    _shedder: LoadShedder
    _metrics: ScoringMetrics

    def __post_init__(self) -> None:
        self._judges: Judges | None = None
        self._rescoring: Rescoring | None = None
        self._seconds_an_event = math.inf  # Of rescoring.
        self._unmatched, self._match_at = 0, 0.0

    async def run(self, drained: Callable[[], bool], *, on_demand: bool) -> None:
        """Under `--once`, it stops the daemon when the source is `drained` and nothing is left to rescore."""
        control = self._control
        if not on_demand or len(await self._store.run(rescorings)):
            await self._current_judges()
        while control.running:
            finishing, started = control.once and drained(), time.monotonic()
            if batch := await self._run(self._due_batch):
                await self._score(batch)
            live_seconds = time.monotonic() - started
            if not self._rescoring and (finishing or (not control.once and started > self._match_at)):
                await self._match_workers()
            if self._rescoring and control.running:
                await self._rescore(max(_SHORTEST_RESCORING, live_seconds))
            elif finishing:
                control.stop.set()
            elif not batch:
                await control.pause(_IDLE_SECONDS)

    async def _run(self, work: Callable[[Database], Result]) -> Result:
        return await self._control.with_retries("scoring", partial(self._store.run, work))

    async def _rescore(self, duration: float) -> None:
        judges = await self._current_judges()
        assert self._rescoring
        size = max(1, min(self._settings.queue.batch_size, int(duration / self._seconds_an_event)))
        started = time.perf_counter()
        await self._run(partial(self._rescoring.next_batch, score=partial(_scores, judges), size=size))
        self._seconds_an_event = (time.perf_counter() - started) / size
        if not self._rescoring.waiting:
            await self._run(self._rescoring.settle)
            await self._run(partial(state.put, key=_MATCHED_SEQ, value=self._unmatched))
            self._rescoring = None

    async def _match_workers(self) -> None:
        """If workers ran other judges, activates those in the settings and plans to rescore a sample."""
        if await self._store.run(state.get, UNMATCHED_SEQ, 0) <= await self._store.run(
            state.get, _MATCHED_SEQ, 0
        ):
            return
        log.warning("some workers run other judges than the active ones: rescoring a sample of their events")
        try:
            await self._plan_rescoring(await self._current_judges())
        except MonitorError as error:
            if self._control.once:
                raise
            self._control.status.set_problem("judges", None)
            log.error("%s. Until this is mended, the events of those workers enter no estimate", error)
        self._match_at = time.monotonic() + _SECONDS_BETWEEN_MATCHES

    async def _plan_rescoring(self, judges: Judges) -> None:
        self._unmatched = await self._store.run(state.get, UNMATCHED_SEQ, 0)
        plan = partial(Rescoring.of_active, settings=self._settings, versions=judges.versions)
        self._rescoring = await self._run(plan)

    async def _current_judges(self) -> Judges:
        status = self._control.status
        if self._judges is None or not await self._store.run(_are_active, self._judges):
            status.set_problem("judges", "the judges are loading")
            self._judges = None  # Frees the old models first.
            self._judges = await self._store.run(self._load_judges, self._settings)
            await self._plan_rescoring(self._judges)
            status.set_problem("judges", None)
            status.device = self._judges.device
            log.info("the judges are ready on %s", self._judges.device)
        return self._judges

    def _due_batch(self, db: Database) -> list[Pending]:
        """Returns a full batch, or a smaller one once its oldest event has waited `flush_after`."""
        size, depth = self._settings.queue.batch_size, queue.depth(db)
        if depth.first_arrival is None:
            return []
        waited = clock.now() - depth.first_arrival
        if depth.events < size and 0 <= waited < seconds(self._settings.queue.flush_after):
            return []
        batch = queue.oldest(db, size)
        return list(takewhile(lambda each: each.attempts < _ALONE_AFTER_ATTEMPTS, batch)) or batch[:1]

    async def _score(self, batch: list[Pending]) -> None:
        judges = await self._current_judges()
        if batch[0].attempts >= _ALONE_AFTER_ATTEMPTS:
            # A process that would die on any event dies here, and no event is blamed.
            await self._store.run(lambda _: check_judges(judges))
        await self._run(lambda db: queue.count_attempt(db, batch))
        started = time.perf_counter()
        results = await self._attempt(judges, batch)
        elapsed = time.perf_counter() - started
        self._shedder.judged(len(batch), elapsed)
        self._metrics.batch_seconds.observe(elapsed)
        await self._run(lambda db: self._save(db, judges, batch, results))
        self._control.status.last_success["scoring"] = clock.now()

    async def _attempt(self, judges: Judges, batch: list[Pending]) -> list[Judgement | Failure]:
        """Takes the attempt back if a signal is to end the process."""
        judging = asyncio.create_task(self._store.run(lambda _: _judge(judges, batch)))
        stopping = asyncio.create_task(self._control.stop.wait())
        try:
            await asyncio.wait([judging, stopping], return_when=asyncio.FIRST_COMPLETED)
            if not judging.done():
                # On a thread of its own, as a supervisor may not wait for the judges before it kills.
                with closing(StoreThread(self._settings.store.path, "stopping")) as store:
                    await store.run(queue.count_attempt, batch, 0)
        finally:
            stopping.cancel()
            await asyncio.wait([judging])
        return judging.result()

    def _save(
        self, db: Database, judges: Judges, batch: Sequence[Pending], results: Sequence[Judgement | Failure]
    ) -> None:
        outcomes = []
        with transaction(db):
            if not _are_active(db, judges):
                queue.count_attempt(db, batch, 0)
                return  # Another judge was promoted meanwhile, so the batch stays in the queue for it.
            for pending, result in zip(batch, results, strict=True):
                if isinstance(result, Failure):
                    if queue.finish(db, pending.seq, "rejected"):
                        outcomes.append(Outcome(pending.seq, pending.kind, pending.event, result))
                elif queue.finish(db, pending.seq, "scored", result.refusal):
                    judged = Judged(result, judges.versions, judges.embedding_version)
                    outcomes.append(Outcome(pending.seq, pending.kind, pending.event, judged))
            store_outcomes(db, outcomes, self._settings)
        for each in outcomes:
            if each.kind == "traffic" and isinstance(each.result, Judged):
                self._metrics.observe(each.event.app, each.result.judgement)


def _are_active(db: Database, judges: Judges) -> bool:
    return judges.versions.items() <= scores.active_versions(db).items()


def _scores(judges: Judges, events: Sequence[Event]) -> list[Mapping[str, Score]]:
    return [
        dict.fromkeys(judges.versions, Score(None, each.reason)) if isinstance(each, Failure) else each.scores
        for each in judge_in_isolation(judges, events)
    ]


def _judge(judges: Judges, batch: Sequence[Pending]) -> list[Judgement | Failure]:
    if batch[0].attempts >= _REJECT_AFTER_ATTEMPTS:
        return [Failure(f"the process died {batch[0].attempts} times while the judges had this event")]
    return judge_in_isolation(judges, [pending.event for pending in batch])
