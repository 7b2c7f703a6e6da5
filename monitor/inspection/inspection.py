"""From a log to its findings, within a time budget."""

import asyncio
import logging
import tempfile
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from monitor.analysis.to_json import drift_json, to_json
from monitor.config import Settings
from monitor.config.analysis import FEWEST_QUERIES
from monitor.config.evaluators import VERDICT
from monitor.daemon.daemon import Daemon
from monitor.errors import MonitorError
from monitor.events.event import Event
from monitor.inspection.findings import AppFindings, app_findings
from monitor.inspection.judging import Scored, judge_until, store_verdicts, with_verdicts
from monitor.inspection.reading import Log
from monitor.inspection.sheet import Votes, candidates, sheet_of
from monitor.judges.judgement import Judgement, Judges
from monitor.judges.start import load_judges
from monitor.labels.exporting import Sheet
from monitor.sources.source import Chunk, Record, Source
from monitor.store import scores
from monitor.store.database import open_database
from monitor.times import Period

log = logging.getLogger(__name__)

_LLM_SHARE = 0.9  # Of the time that scoring leaves. The rest is for the analysis.
_PARTS = 5  # The baseline takes at most the first fifth of a small sample, and drift's window the last.
_SMALLEST_BASELINE = 30


@dataclass(frozen=True, slots=True)
class Inspection:
    log: Log
    scored: int
    period: Period | None  # None if the events have no times.
    out_of_time: bool  # The budget ended before the sample did.
    apps: list[AppFindings]
    llm_problem: str | None  # Why the LLM that was asked for gave no verdicts.


def inspect(found: Log, settings: Settings, budget: float, votes: Votes) -> Inspection:
    began, llm, problem = time.monotonic(), VERDICT in settings.evaluators.use, None
    sample = _of_busiest_apps(found, settings)
    if llm:
        calls = min(len(sample), settings.evaluators.daily_calls)
        log.info("after scoring, the LLM will be asked for verdicts in at most %s calls", f"{calls:,}")
    judges, scored, tried = _judge(sample, settings, began + budget / (1 + llm), needed=votes)
    if llm:
        try:
            left = _LLM_SHARE * max(budget / 2, began + budget - time.monotonic())
            scored = with_verdicts(scored, settings, left)
        except MonitorError as error:  # The scores took a while, and are worth showing.
            problem = str(error)
    scored.sort(key=lambda each: (each.event.timestamp, each.number))
    by_app = [[each for each in scored if each.event.app == app] for app in found.apps]
    with tempfile.TemporaryDirectory(prefix="rag-monitor-inspect-") as folder:
        analysed = _replay(scored, judges, settings, Path(folder, "inspect.db"))
        with closing(open_database(analysed.store.path)) as db:
            store_verdicts(db, scored)
            apps = [app_findings(db, analysed, own, votes) for own in by_app if own]
    times = [event.timestamp for event in sample.values()]
    period = (min(times), max(times)) if found.without_time < found.events else None
    return Inspection(found, len(scored), period, tried < len(sample), apps, problem)


def draw_sheet(found: Log, settings: Settings) -> Sheet:
    """Its events are judged too, as only a label beside a score counts towards an interval."""
    drawn = candidates(_of_busiest_apps(found, settings), settings)
    return sheet_of(_judge(drawn, settings, deadline=0, needed=drawn)[1], settings)


def inspection_json(inspection: Inspection, next_step: str) -> dict[str, Any]:
    found, apps = inspection.log, inspection.apps

    def of_each_app(items: list[list[Any]]) -> list[dict[str, Any]]:
        return [
            {"app": app.scope.app} | to_json(each)
            for app, own in zip(apps, items, strict=True)
            for each in own
        ]

    worst = [
        [{"dimension": name} | to_json(a) for name, own in app.worst.items() for a in own] for app in apps
    ]
    return {
        "events": found.events,
        "scored": inspection.scored,
        "rejected": found.rejected,
        "repeated": found.repeated,
        "unread": to_json(list(found.unread.values())),
        "mapping": found.mapping,
        "without_time": found.without_time,
        "without_contexts": found.without_contexts,
        "apps": [
            {"app": app.scope.app, "scored": app.events, "refusal_rate": app.refusal_rate}
            | {"has_baseline": bool(app.baseline), "drift": app.drift["status"], "status": app.status}
            for app in apps
        ],
        "scores": of_each_app([app.scores for app in apps]),
        "incidents": of_each_app([[report.incident for report in app.incidents] for app in apps]),
        "differences": of_each_app([app.differences.found for app in apps]),
        "topics": _without("group", of_each_app([drift_json({"topics": a.topics})["topics"] for a in apps])),
        "gaps": _without("id", of_each_app([app.documents.gaps for app in apps])),
        "unfaithful_documents": _without("group", of_each_app([app.documents.unfaithful for app in apps])),
        "worst": of_each_app(worst),
        "faulted": of_each_app([app.faulted for app in apps]),
        "next_step": next_step,
    }


def _without(key: str, records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A group's id would lead nowhere, as the database is not kept."""
    return [{name: value for name, value in each.items() if name != key} for each in records]


def _of_busiest_apps(found: Log, settings: Settings) -> dict[int, Event]:
    apps, most = found.apps, settings.source.max_apps
    if len(apps) > most:
        log.warning("only the %d busiest of %d apps are inspected: see source.max_apps", most, len(apps))
    return {number: event for number, event in found.sample.items() if event.app in apps[:most]}


def _judge(
    sample: Mapping[int, Event], settings: Settings, deadline: float, needed: Collection[int]
) -> tuple[Judges, list[Scored], int]:
    """Also returns how many events were tried."""
    judges = load_judges(settings.judges)
    results = judge_until(judges, sample, deadline, needed)
    scored = [each for each in results if isinstance(each, Scored)]
    if failed := len(results) - len(scored):
        log.warning("the judges failed on %d events, which are left out", failed)
    if not scored:
        raise MonitorError("the judges failed on every event that they were given")
    return judges, scored, len(results)


class _Replay(Source):
    """Both the source of the events and their judges."""

    def __init__(self, scored: Sequence[Scored], judges: Judges) -> None:
        self.versions, self.embedding_version = judges.versions, judges.embedding_version
        self.device = judges.device
        self._waiting = [each.event for each in scored]
        self._judgements = {(each.event.app, each.event.id): each.judgement for each in scored}

    async def read(self, limit: int) -> Chunk:
        events, self._waiting = self._waiting[:limit], self._waiting[limit:]
        self.exhausted = not self._waiting
        return Chunk([Record(raw=b"", stream="log", position=e.id, id=e.id, parsed=e) for e in events])

    def judge(self, events: Sequence[Event]) -> list[Judgement]:
        return [self._judgements[event.app, event.id] for event in events]

    def activate(self, db: Database, _: Settings) -> Judges:
        scores.activate(db, self.versions, time.time())
        return self


def _replay(scored: Sequence[Scored], judges: Judges, own: Settings, database: Path) -> Settings:
    """Runs the daemon over events that are scored and sorted by time. Returns the settings that it had."""
    settings, source = _scaled(own, scored, database), _Replay(scored, judges)
    logging.disable(logging.WARNING)  # It would announce each old alert as if it fired now.
    try:
        asyncio.run(Daemon(settings, source.activate, once=True, listen=False, source=source).run())
    finally:
        logging.disable(logging.NOTSET)
    return settings


def _scaled(own: Settings, scored: Sequence[Scored], database: Path) -> Settings:
    """Settings at their defaults are fitted to the sample's size. No evaluator runs, so no text leaves."""
    part = max(Counter(each.event.app for each in scored).values()) // _PARTS
    analysis = {"baseline_events": max(_SMALLEST_BASELINE, min(own.analysis.baseline_events, part))}
    drift = {"window_size": max(FEWEST_QUERIES, min(own.drift.window_size, part)), "max_age": "520w"}
    return Settings.model_validate(
        {
            "events": own.events,
            "source": {"max_apps": own.source.max_apps},
            "store": {"path": database},
            "queue": {"batch_size": 500, "flush_after": "1ms"},
            "analysis": analysis | own.analysis.model_dump(exclude_defaults=True),
            "drift": drift | own.drift.model_dump(exclude_defaults=True),
        }
    )
