"""Checks that depend on earlier events: the places under `source.max_apps`, and times in the future."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from sqlite_utils import Database

from monitor.analysis.alerts import end_by_decision
from monitor.config.alert_types import ALERT_TYPES
from monitor.config.daemon import SourceSettings
from monitor.events.event import DEFAULT_APP, Event, Rejection
from monitor.sources.source import Record
from monitor.store import state
from monitor.store.analysis import alerts
from monitor.store.intake import apps, counts

Entry = tuple[Record, Event | Rejection]

_CLOCK_SKEW_SECONDS = 300


def within_app_limit(
    db: Database, entries: Sequence[Entry], source: SourceSettings, now: float
) -> list[Entry]:
    """Rejects the events of apps that get no place. One that the settings name always gets a place."""
    names, known, limit = {parsed.app for _, parsed in entries}, set(counts.by_app(db)), source.max_apps
    if apps.with_events(db, names & known) == names:
        return list(entries)
    holders, refused, checked = place_holders(db), Counter[str](), []
    for record, parsed in entries:
        if isinstance(parsed, Rejection):
            if parsed.app not in known and len(known) >= limit:
                parsed = replace(parsed, app=DEFAULT_APP)
        elif parsed.app in holders or len(holders) < limit or parsed.app in source.apps.values():
            holders.add(parsed.app)
        else:
            refused[parsed.app] += 1
            parsed = Rejection(f"its app would be one more than source.max_apps ({limit})", parsed.id)
        known.add(parsed.app)
        checked.append((record, parsed))
    _make_room(db, holders, limit)
    apps.note_refusals(db, refused, holders, now)
    return checked


def without_future_times(db: Database, entries: Sequence[Entry], now: float) -> list[Entry]:
    """Redates events from the future to their app's current time, which in a replayed log is in the past."""
    names = {parsed.app for _, parsed in entries if isinstance(parsed, Event)}
    clocks = {app: state.get(db, apps.newest_time_key(app), (None, now)) for app in names}
    horizon = now + _CLOCK_SKEW_SECONDS
    from_the_future: Counter[tuple[str, str]] = Counter()
    checked = []
    for record, parsed in entries:
        if isinstance(parsed, Event):
            newest, seen_at = clocks[parsed.app]
            if parsed.timestamp > horizon:
                from_the_future[parsed.app, "future"] += 1
                present = now if newest is None else min(now, newest + now - seen_at)
                trusted = record.timestamp if record.timestamp and record.timestamp <= horizon else present
                parsed = replace(parsed, timestamp=trusted)
            if newest is None or parsed.timestamp > newest:
                clocks[parsed.app] = parsed.timestamp, now
        checked.append((record, parsed))
    for app, clock in clocks.items():
        state.put(db, apps.newest_time_key(app), clock)
    counts.add(db, from_the_future)
    return checked


def place_holders(db: Database) -> set[str]:
    """An app holds a place for as long as it has events."""
    return apps.with_events(db, counts.by_app(db))


def _make_room(db: Database, holders: set[str], limit: int) -> None:
    """Retires apps without events until no more than `limit` have results, and so metrics."""
    paging = {row.app for row in alerts.firing(db) if ALERT_TYPES[row.name].critical}
    known = counts.by_app(db).keys() | holders
    for app in sorted(known - holders - paging - {DEFAULT_APP})[: max(0, len(known) - limit)]:
        end_by_decision(db, alerts.firing(db, app))
        apps.retire(db, app)


def remove_app(db: Database, app: str) -> int:
    """Returns how many events it had."""
    return apps.remove(db, app, end_alerts=lambda: end_by_decision(db, alerts.firing(db, app)))
