"""One audit: evaluators over the events of a file, or over a sample of the store."""

import heapq
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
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
class Selection:
    """The events to audit, keyed by their row in the store or their place in the file."""

    events: Mapping[int, Event]
    weights: Sequence[float] | None = None
    rejected: int = 0
    db: Database | None = None


@dataclass(frozen=True, slots=True)
class Expense:
    usage: Usage
    seconds: float


@dataclass(frozen=True, slots=True)
class AuditResult:
    opinions: Opinions
    expenses: Mapping[str, Expense]
    stopped: EndpointError | None  # Why it ended early. The events that it did not reach count as failed.


def from_file(path: Path, settings: Settings, sample: int | None) -> Selection:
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
    return Selection(events, rejected=len(rejections))


def from_store(
    db: Database, settings: Settings, sample: int, *, app: str | None, period: float | None, labelled: bool
) -> Selection:
    """Draws the same sample from an unchanged store, so that a repeated audit is served from the cache."""
    key = state.secret(db, "audit")
    candidates = assessments.auditable(db, app=app, period=period, only_labelled=labelled)
    drawn = heapq.nsmallest(sample, candidates, key=lambda row: keyed_draws(key, row[1], row[2]))
    probabilities = {seq: probability for seq, _, _, probability in drawn}
    events = redacted(texts.load_events(db, probabilities), settings.events)
    if not events:
        kind = "labelled" if labelled else "scored"
        raise InputError(f"{settings.store.path} holds no such {kind} events that still have their text")
    return Selection(events, [1 / probabilities[seq] for seq in events], db=db)


class Audit:
    def __init__(self, settings: Settings, selection: Selection, details: DetailsFile | None = None) -> None:
        self._settings = settings
        self._selection = selection
        self._db = selection.db
        self._details = details
        self._stopped: EndpointError | None = None

    async def run(self, names: Sequence[str]) -> AuditResult:
        events = self._selection.events
        steps = (self._details.steps if self._details else {}) | (
            assessments.load_steps(self._db) if self._db else {}
        )
        summaries, columns, expenses = [], [], {}
        async with open_evaluators(names, self._settings, steps) as loaded:
            if self._db:
                assessments.save_steps(self._db, steps)
            for evaluator in loaded.evaluators:
                assessed, expenses[evaluator.name] = await self._assess(loaded, evaluator)
                ids = [event.id for event in events.values()]
                summaries.append(summarise(ids, list(assessed.values()), self._selection.weights))
                columns += columns_of(evaluator.name, evaluator.metrics, assessed)
        subjects = {n: Subject(e.id, e.standalone_query.casefold(), e.query) for n, e in events.items()}
        given = {dimension: self._labels(dimension) for dimension in {column.dimension for column in columns}}
        return AuditResult(compare(None, summaries, columns, given, subjects), expenses, self._stopped)

    async def _assess(
        self, loaded: LoadedEvaluators, evaluator: Evaluator
    ) -> tuple[dict[int, Assessment], Expense]:
        events = self._selection.events
        before, started = loaded.usage, time.perf_counter()
        found: dict[int, Assessment] = {}

        def done(number: int, key: str, assessment: Assessment) -> None:
            if self._db:
                if not found:
                    assessments.register(self._db, [evaluator])
                assessments.save(self._db, [(number, key, assessment)])
            if self._details:
                self._details.add(events[number], key, assessment)
            found[number] = assessment
            bar.update()

        with progress_bar(evaluator.name, len(events)) as bar:
            try:
                await loaded.assess_all(evaluator, events, done, self._cached)
            except EndpointError as error:
                self._stopped = error
        unreached = missing(evaluator, "the endpoint could not be used")
        expense = Expense(loaded.usage - before, time.perf_counter() - started)
        return {number: found.get(number, unreached) for number in events}, expense

    async def _cached(self, keys: list[str]) -> dict[str, Assessment]:
        stored = assessments.cached(self._db, keys) if self._db else {}
        return {**(self._details.known if self._details else {}), **stored}

    def _labels(self, dimension: str) -> dict[int, int]:
        events = self._selection.events
        if self._db is None:
            return {n: event.labels[dimension] for n, event in events.items() if dimension in event.labels}
        apps = {event.app for event in events.values()}
        return {v.seq: int(v.value) for app in apps for v in decided_votes(self._db, app, dimension)}
