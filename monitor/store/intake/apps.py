"""The places under `source.max_apps`: who holds one, who was refused one, and removing an app."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping

from sqlite_utils import Database

from monitor.errors import NotFoundError
from monitor.store import events, labels, state
from monitor.store.database import transaction
from monitor.store.intake import counts
from monitor.times import WEEK

_REFUSED = "refused_apps"
_MOST_REFUSED = 20
_EVENTS_AT_ONCE = 2_000
# What may wait for an app's events, or be retried. It outlasts the app's place.
_WAITING = ("labels", "rejects", "spans", "early_feedback")


def known(db: Database) -> list[str]:
    return sorted({*events.apps(db), *counts.by_app(db), *labels.known_apps(db), *refused(db)})


def named(db: Database, app: str | None) -> str:
    """The app, if the database knows it. With None, the only one that has events."""
    names = events.apps(db) if app is None else known(db)
    if app in names or (app is None and len(names) == 1):
        return app or names[0]
    problem = "name an app with --app" if app is None else f"there is no app {app!r}"
    raise NotFoundError(f"{problem}: the database has {', '.join(names) or 'no events'}")


def with_events(db: Database, apps: Collection[str]) -> set[str]:
    query = "SELECT 1 FROM events WHERE app = ? LIMIT 1"
    return {app for app in apps if db.execute(query, [app]).fetchone()}


def refused(db: Database) -> dict[str, int]:
    """The apps that were refused a place within the last week, and how many records each lost to that."""
    return {app: records for app, (records, _) in state.get(db, _REFUSED, {}).items()}


def note_refusals(db: Database, records: Mapping[str, int], dropped: Collection[str], now: float) -> None:
    before = state.get(db, _REFUSED, {})
    after = {app: each for app, each in before.items() if app not in dropped}
    after |= {app: [after.get(app, [0])[0] + count, now] for app, count in records.items()}
    if after != before:  # The busiest are kept, as a wrong mapping can give each record an app of its own.
        state.put(db, _REFUSED, dict(sorted(after.items(), key=lambda each: -each[1][0])[:_MOST_REFUSED]))


def expire_refusals(db: Database, now: float) -> None:
    if old := [app for app, (_, at) in state.get(db, _REFUSED, {}).items() if at <= now - WEEK]:
        note_refusals(db, {}, old, now)


def retire(db: Database, app: str) -> None:
    """Deletes the results of an app that has no events left."""
    _delete_rows(db, app, spared=_WAITING)


def remove(db: Database, app: str, end_alerts: Callable[[], None]) -> int:
    """Deletes all that is stored of an app, except in the outbox, and returns how many events it had."""
    batch = "SELECT seq FROM events WHERE app = ? LIMIT ?"
    removed = 0
    while True:  # In short transactions, so that the daemon does not wait long.
        with transaction(db):
            rows = db.execute(
                f"DELETE FROM events WHERE seq IN ({batch}) RETURNING kind, status", [app, _EVENTS_AT_ONCE]
            ).fetchall()
            removed += len(rows)
            # Every record read needs an outcome, so one that waited for the judges counts as rejected.
            counts.add(db, Counter((app, "rejected") for row in rows if row == ("traffic", "pending")))
            if len(rows) < _EVENTS_AT_ONCE:
                end_alerts()
                _delete_rows(db, app, spared=())
                state.put(db, _REFUSED, {k: v for k, v in state.get(db, _REFUSED, {}).items() if k != app})
                return removed


def newest_time_key(app: str) -> str:
    return f"newest_event_time.{app}"


def _delete_rows(db: Database, app: str, spared: Collection[str]) -> None:
    outcomes = counts.by_app(db).get(app, Counter())
    counts.add(db, {(counts.FORMER_APPS, outcome): records for outcome, records in outcomes.items()})
    for table in db.tables:
        if "app" in table.columns_dict and table.name not in (*spared, "alert_changes"):
            db.execute(f"DELETE FROM {table.name} WHERE app = ?", [app])
    db.execute("DELETE FROM state WHERE key = ?", [newest_time_key(app)])
