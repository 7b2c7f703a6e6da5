"""Watches the records that arrive. It goes by the wall clock, as silence stops event time."""

from collections import Counter
from collections.abc import Mapping

from sqlite_utils import Database

from monitor.analysis.checks.ingest import LATEST_RECORDS, MAPPING, SILENT, mapping, silence
from monitor.analysis.results import AlertState
from monitor.config import seconds
from monitor.config.analysis import AnalysisSettings
from monitor.events.event import DEFAULT_APP
from monitor.store.analysis import alerts
from monitor.store.intake import counts
from monitor.times import DAY


class IngestWatch:
    def __init__(self, db: Database, settings: AnalysisSettings) -> None:
        self._db, self._silence = db, seconds(settings.silence)
        self._last_change: dict[str, tuple[int, float]] = {}  # Each app's count of records, and since when.

    def verdicts(self, now: float, usual_gaps: Mapping[str, float]) -> dict[str, list[AlertState]]:
        """`usual_gaps` are the longest times between events while each app's baseline formed."""
        db, before, self._last_change, found = self._db, self._last_change, {}, {}
        onsets = {(row.app, row.name): row.onset for row in alerts.firing(db)}
        by_app = counts.by_app(db) or {DEFAULT_APP: Counter()}  # It stands in until a record names another.
        for app, outcomes in by_app.items():
            records = sum(outcomes[outcome] for outcome in counts.OUTCOMES)
            # The time for which the daemon was down does not count.
            known, since = before.get(app, (records, onsets.get((app, SILENT), now)))
            _, since = self._last_change[app] = records, since if records == known else now
            rejects = alerts.recent_rejects(db, app, now - DAY, LATEST_RECORDS)
            events = alerts.recent_arrivals(db, app, now - DAY, LATEST_RECORDS)
            found[app] = list(mapping(app, rejects, events, firing=(app, MAPPING) in onsets))
            # Records that cannot be read name no app, so the default one may hold nothing else.
            if outcomes["scored"] or len(by_app) == 1:
                found[app].append(silence(app, since, now, self._silence, usual_gaps.get(app, 0.0)))
        return found
