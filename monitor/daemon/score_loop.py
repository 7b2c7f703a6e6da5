"""The loop that takes batches from the queue, has them judged and stores the scores."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import takewhile

from sqlite_utils import Database

from monitor.config import Settings, seconds
from monitor.daemon.control import Control
from monitor.errors import MonitorError
from monitor.judges.judgement import Judgement, Judges
from monitor.metrics.pipeline import ScoringMetrics
from monitor.pipeline.isolation import Failure, check_judges, judge_in_isolation
from monitor.pipeline.load_shedding import LoadShedder
from monitor.pipeline.outcomes import Outcome, store_outcomes
from monitor.promotion.workers import UNMATCHED_SEQ
from monitor.store import scores, state
from monitor.store.database import transaction
from monitor.store.intake import queue
from monitor.store.intake.queue import Pending
from monitor.store.scores import Judged
from monitor.store.threaded import StoreThread

log = logging.getLogger(__name__)

JudgesLoader = Callable[[Database, Settings], Judges]

_IDLE_SECONDS = 0.05
# An attempt stays counted if the process dies in it, or the judges break, as a GPU can.
# After two such attempts an event is judged alone, and after five more it is rejected.
_ALONE_AFTER_ATTEMPTS = 2
_REJECT_AFTER_ATTEMPTS = 7
_MATCHED_SEQ = "matched_seq"
_SECONDS_BETWEEN_MATCHES = 60


class Scorer:
    def __init__(
        self,
        settings: Settings,
        control: Control,
        store: StoreThread,
        load_judges: JudgesLoader,
        shedder: LoadShedder,
        metrics: ScoringMetrics,
    ) -> None:
        self._settings = settings
        self._control = control
        self._store = store
        self._load_judges = load_judges
        self._shedder = shedder
        self._metrics = metrics
        self._judges: Judges | None = None
        self._match_at = 0.0

    async def run(self, *, on_demand: bool) -> None:
        if not on_demand:
            await self._current_judges()
        while self._control.running:
            if batch := await self._control.with_retries(
                "scoring", partial(self._store.run, self._due_batch)
            ):
                await self._score(batch)
            else:
                await self._control.pause(_IDLE_SECONDS)
            if not self._control.once and time.monotonic() > self._match_at:
                await self.match_workers()

    async def match_workers(self) -> None:
        """If workers ran other judges, activates those in the settings and rescores a sample with them."""
        unmatched = await self._store.run(state.get, UNMATCHED_SEQ, 0)
        if unmatched <= await self._store.run(state.get, _MATCHED_SEQ, 0):
            return
        log.warning("some workers run other judges than the active ones: rescoring a sample of their events")
        try:
            await self._store.run(self._load_judges, self._settings)
            await self._control.with_retries(
                "scoring", partial(self._store.run, state.put, _MATCHED_SEQ, unmatched)
            )
        except MonitorError as error:
            if self._control.once:
                raise
            log.error("%s. Until this is mended, the events of those workers enter no estimate", error)
        self._match_at = time.monotonic() + _SECONDS_BETWEEN_MATCHES

    async def _current_judges(self) -> Judges:
        status = self._control.status
        if self._judges is None or not await self._store.run(_are_active, self._judges):
            status.set_problem("judges", "the judges are loading")
            self._judges = None  # Frees the old models first.
            self._judges = await self._store.run(self._load_judges, self._settings)
            status.set_problem("judges", None)
            status.device = self._judges.device
            log.info("the judges are ready on %s", self._judges.device)
        return self._judges

    def _due_batch(self, db: Database) -> list[Pending]:
        """Returns a full batch, or a smaller one once its oldest event has waited `flush_after`."""
        size, depth = self._settings.queue.batch_size, queue.depth(db)
        if depth.first_arrival is None:
            return []
        waited = time.time() - depth.first_arrival
        if depth.events < size and 0 <= waited < seconds(self._settings.queue.flush_after):
            return []
        batch = queue.oldest(db, size)
        return list(takewhile(lambda each: each.attempts < _ALONE_AFTER_ATTEMPTS, batch)) or batch[:1]

    async def _score(self, batch: list[Pending]) -> None:
        judges = await self._current_judges()
        if batch[0].attempts >= _ALONE_AFTER_ATTEMPTS:
            # A process that would die on any event dies here, and no event is blamed.
            await self._store.run(lambda _: check_judges(judges))
        await self._control.with_retries("scoring", partial(self._store.run, queue.count_attempt, batch))
        started = time.perf_counter()
        results = await self._attempt(judges, batch)
        elapsed = time.perf_counter() - started
        self._shedder.judged(len(batch), elapsed)
        self._metrics.batch_seconds.observe(elapsed)
        await self._control.with_retries(
            "scoring", partial(self._store.run, self._save, judges, batch, results)
        )
        self._control.status.last_success["scoring"] = time.time()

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


def _judge(judges: Judges, batch: Sequence[Pending]) -> list[Judgement | Failure]:
    if batch[0].attempts >= _REJECT_AFTER_ATTEMPTS:
        return [Failure(f"the process died {batch[0].attempts} times while the judges had this event")]
    return judge_in_isolation(judges, [pending.event for pending in batch])
