"""Giving out the places under `source.max_apps`. An app holds one for as long as it has events."""

from sqlite_utils import Database

from monitor.analysis.alerts import end_by_decision
from monitor.config.alert_types import ALERT_TYPES
from monitor.events.event import DEFAULT_APP
from monitor.store.analysis import alerts
from monitor.store.intake import apps, counts


def place_holders(db: Database) -> set[str]:
    return apps.with_events(db, counts.by_app(db))


def make_room(db: Database, holders: set[str], limit: int) -> None:
    """Retires apps without events until no more than `limit` have results, and so metrics."""
    paging = {row.app for row in alerts.firing(db) if ALERT_TYPES[row.name].critical}
    known = counts.by_app(db).keys() | holders
    for app in sorted(known - holders - paging - {DEFAULT_APP})[: max(0, len(known) - limit)]:
        end_by_decision(db, alerts.firing(db, app))
        apps.retire(db, app)


def remove_app(db: Database, app: str) -> int:
    """Returns how many events it had."""
    return apps.remove(db, app, end_alerts=lambda: end_by_decision(db, alerts.firing(db, app)))
