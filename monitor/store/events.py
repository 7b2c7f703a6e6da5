"""Which apps have events, how new those are, and how far the judges have come."""

from sqlite_utils import Database


def apps(db: Database) -> list[str]:
    """The apps with events, gold or analysis results. The query hops along the index, one step an app."""
    rows = db.execute(
        """
        WITH RECURSIVE found (app) AS (
            SELECT min(app) FROM events
            UNION ALL
            SELECT (SELECT min(app) FROM events WHERE app > found.app) FROM found WHERE app IS NOT NULL
        )
        SELECT app FROM found WHERE app IS NOT NULL UNION SELECT app FROM analysis_cursors
        """
    )
    return [app for (app,) in rows]


def last_seq(db: Database) -> int:
    return int(db.execute("SELECT coalesce(max(seq), 0) FROM events").fetchone()[0])


def settled_seq(db: Database) -> int:
    """The row up to which no event waits for the judges."""
    return _before_first_pending(db, "TRUE")


def settled_traffic_seq(db: Database, before: float) -> int:
    """The row up to which no traffic dated before `before` waits for the judges."""
    return _before_first_pending(db, "kind = 'traffic' AND timestamp < ?", before)


def _before_first_pending(db: Database, condition: str, *parameters: float) -> int:
    pending = f"FROM events INDEXED BY events_pending WHERE status = 'pending' AND {condition}"
    first = f"SELECT seq - 1 {pending} ORDER BY seq LIMIT 1"
    query = f"SELECT coalesce(({first}), (SELECT max(seq) FROM events), 0)"
    return int(db.execute(query, parameters).fetchone()[0])


def newest_time(db: Database, app: str) -> float | None:
    """The time of the app's newest scored traffic, leaving out events from a clock that runs far ahead."""
    return _of_newest(db, app, "timestamp", "status = 'scored' AND timestamp <= received_at + 3600")


def last_received(db: Database, app: str) -> float:
    """When the app's newest event came in, by the wall clock. 0 if it has none."""
    return _of_newest(db, app, "received_at", "TRUE") or 0.0


def newest_time_within(db: Database, app: str, seq: int, limit: float) -> float | None:
    """The time of the app's newest scored traffic up to this row and this time."""
    return _of_newest(db, app, "timestamp", "timestamp <= ? AND seq <= ? AND status = 'scored'", limit, seq)


def _of_newest(db: Database, app: str, column: str, condition: str, *parameters: float) -> float | None:
    traffic = "FROM events INDEXED BY events_by_time WHERE app = ? AND kind = 'traffic'"
    query = f"SELECT {column} {traffic} AND {condition} ORDER BY timestamp DESC LIMIT 1"
    row = db.execute(query, [app, *parameters]).fetchone()
    return row[0] if row else None


def newest_times(db: Database) -> dict[str, float]:
    """The time of each app's newest scored traffic, whatever its clock."""
    return dict(
        db.execute(
            "SELECT app, max(timestamp) FROM events WHERE kind = 'traffic' AND status = 'scored' GROUP BY app"
        )
    )
