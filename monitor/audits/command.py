"""One audit: evaluators over the events of a file, or over a sample of the store."""

import heapq
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from sqlite_utils import Database

from monitor.audits.agreement import Opinions, Subject, columns_of, compare, decided_votes
from monitor.config import Settings
from monitor.errors import InputError
from monitor.evaluators.catalogue import open_evaluators
from monitor.evaluators.contract import Assessment, Evaluator
from monitor.evaluators.details import DetailsFile
from monitor.evaluators.llm.client import EndpointError
from monitor.evaluators.llm.replies import Usage
from monitor.evaluators.running import LoadedEvaluators, missing, redacted
from monitor.evaluators.summary import summarise
from monitor.events.event import Event
from monitor.events.files.reader import read_events, read_rows
from monitor.events.labels import read_labels
from monitor.events.values import BadRecordError
from monitor.stats.draws import keyed_draws
from monitor.store import assessments, state, texts
from monitor.terminal import progress_bar

log = logging.getLogger(__name__)

_REJECTIONS_SHOWN = 5
_FILE_KEY = b"audit"  # Fixed, so that a second audit of a file reads the same sample.


@dataclass(frozen=True, slots=True)
class Expense:
    usage: Usage
    cost: float
    seconds: float


@dataclass(slots=True)
class Audit:
    settings: Settings
    events: Mapping[int, Event]  # By their row in the store, or their place in the file.
    weights: Sequence[float] | None = None
    rejected: int = 0
    db: Database | None = None
    details: DetailsFile | None = None
    expenses: dict[str, Expense] = field(default_factory=dict)  # By evaluator, once it has run.
    stopped: EndpointError | None = None  # Why it ended early. The events not reached count as failed.

    async def run(self, names: Sequence[str]) -> Opinions:
        steps = (self.details.steps if self.details else {}) | (
            assessments.load_steps(self.db) if self.db else {}
        )
        summaries, columns = [], []
        async with open_evaluators(names, self.settings, steps) as loaded:
            if self.db:
                assessments.save_steps(self.db, steps)
            for evaluator in loaded.evaluators:
                assessed = await self._assess(loaded, evaluator)
                ids = [event.id for event in self.events.values()]
                summaries.append(summarise(ids, list(assessed.values()), self.weights))
                columns += columns_of(evaluator.name, evaluator.metrics, assessed)
        subjects = {n: Subject(e.id, e.standalone_query.casefold(), e.query) for n, e in self.events.items()}
        given = {dimension: self._labels(dimension) for dimension in {column.dimension for column in columns}}
        return compare(None, summaries, columns, given, subjects)

    async def _assess(self, loaded: LoadedEvaluators, evaluator: Evaluator) -> dict[int, Assessment]:
        before, started = loaded.usage, time.perf_counter()
        found: dict[int, Assessment] = {}

        def done(number: int, key: str, assessment: Assessment) -> None:
            if self.db:
                if not found:
                    assessments.register(self.db, [evaluator])
                assessments.save(self.db, [(number, key, assessment)])
            if self.details:
                self.details.add(self.events[number], key, assessment)
            found[number] = assessment
            bar.update()

        with progress_bar(evaluator.name, len(self.events)) as bar:
            try:
                await loaded.assess_all(evaluator, self.events, done, self._cached)
            except EndpointError as error:
                self.stopped = error
        unreached = missing(evaluator, "the endpoint could not be used")
        used, elapsed = loaded.usage - before, time.perf_counter() - started
        self.expenses[evaluator.name] = Expense(used, used.cost(self.settings.evaluators), elapsed)
        return {number: found.get(number, unreached) for number in self.events}

    async def _cached(self, keys: list[str]) -> dict[str, Assessment]:
        stored = assessments.cached(self.db, keys) if self.db else {}
        return {**(self.details.known if self.details else {}), **stored}

    def _labels(self, dimension: str) -> dict[int, int]:
        if self.db is None:
            return {
                n: event.labels[dimension] for n, event in self.events.items() if dimension in event.labels
            }
        apps = {event.app for event in self.events.values()}
        return {v.seq: int(v.value) for app in apps for v in decided_votes(self.db, app, dimension)}


def from_file(path: Path, settings: Settings, sample: int | None) -> Audit:
    events, numbers, rejections = {}, {}, []
    for number, (position, record) in enumerate(read_events(path, settings.events, strict_labels=False), 1):
        if isinstance(record, Event):
            events[number], numbers[position] = record, number
        elif not record.is_step:
            rejections.append(f"{position}: {record.reason}")
    if not events:
        raise InputError("\n  ".join([f"{path} holds no events", *rejections[:_REJECTIONS_SHOWN]]))
    if rejections:
        shown = "\n  ".join(rejections[:_REJECTIONS_SHOWN])
        log.warning("records that are no events and are left out: %d\n  %s", len(rejections), shown)
    if settings.evaluators.criteria and path.is_file():  # The parser does not know the criteria.
        for row in read_rows(path, settings.events):
            with suppress(BadRecordError):
                if number := numbers.get(row.position, 0):
                    given = read_labels(row.fields, settings.own_dimensions)
                    events[number] = replace(events[number], labels=given)
    if sample:
        drawn = heapq.nsmallest(
            sample, events, key=lambda n: keyed_draws(_FILE_KEY, events[n].app, events[n].id)
        )
        events = {number: events[number] for number in sorted(drawn)}
    return Audit(settings, events, rejected=len(rejections))


def from_store(
    db: Database, settings: Settings, sample: int, *, app: str | None, period: float | None, labelled: bool
) -> Audit:
    """Draws the same sample from an unchanged store, so that a repeated audit is served from the cache."""
    key = state.secret(db, "audit")
    candidates = assessments.auditable(db, app=app, period=period, only_labelled=labelled)
    drawn = heapq.nsmallest(sample, candidates, key=lambda row: keyed_draws(key, row[1], row[2]))
    probabilities = {seq: probability for seq, _, _, probability in drawn}
    events = redacted(texts.load_events(db, probabilities), settings.events)
    if not events:
        kind = "labelled" if labelled else "scored"
        raise InputError(f"{settings.store.path} holds no such {kind} events that still have their text")
    return Audit(settings, events, [1 / probabilities[seq] for seq in events], db=db)
