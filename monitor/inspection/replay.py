"""Runs the daemon over events that are scored already, and sorted by time."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from sqlite_utils import Database

from monitor.config import Settings
from monitor.config.analysis import FEWEST_QUERIES
from monitor.daemon.daemon import Daemon
from monitor.events.event import Event
from monitor.inspection.judging import Scored
from monitor.judges.judgement import Judgement, Judges
from monitor.sources.source import Chunk, Record, Source
from monitor.store import scores

_PARTS = 5  # The baseline takes at most the first fifth of a small sample, and drift's window the last.
_SMALLEST_BASELINE = 30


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


def replay(scored: Sequence[Scored], judges: Judges, own: Settings, database: Path) -> Settings:
    """Fills a new database, and returns the settings that it was analysed with."""
    settings, log = _scaled(own, scored, database), _Replay(scored, judges)
    logging.disable(logging.WARNING)  # It would announce each old alert as if it fired now.
    try:
        asyncio.run(Daemon(settings, log.activate, once=True, listen=False, source=log).run())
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
