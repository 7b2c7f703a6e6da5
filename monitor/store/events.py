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
    row = db.execute(
        "SELECT coalesce("
        "(SELECT min(seq) - 1 FROM events INDEXED BY events_pending WHERE status = 'pending'), "
        "(SELECT max(seq) FROM events), 0)"
    )
    return int(row.fetchone()[0])


def settled_traffic_seq(db: Database, before: float) -> int:
    """The row up to which no traffic dated before `before` waits for the judges."""
    (seq,) = db.execute(
        """
        SELECT coalesce(
            (SELECT seq - 1 FROM events INDEXED BY events_pending
             WHERE status = 'pending' AND kind = 'traffic' AND timestamp < ? ORDER BY seq LIMIT 1),
            (SELECT max(seq) FROM events), 0)
        """,
        [before],
    ).fetchone()
    return int(seq)


def newest_time(db: Database, app: str) -> float | None:
    """The time of the app's newest scored traffic, leaving out events from a clock that runs far ahead."""
    row = db.execute(
        "SELECT timestamp FROM events WHERE app = ? AND kind = 'traffic' AND status = 'scored' "
        "AND timestamp <= received_at + 3600 ORDER BY timestamp DESC LIMIT 1",
        [app],
    ).fetchone()
    return row[0] if row else None


def last_received(db: Database, app: str) -> float:
    """When the app's newest event came in, by the wall clock. 0 if it has none."""
    row = db.execute(
        "SELECT received_at FROM events WHERE app = ? AND kind = 'traffic' ORDER BY timestamp DESC LIMIT 1",
        [app],
    ).fetchone()
    return float(row[0]) if row else 0.0


def newest_time_within(db: Database, app: str, seq: int, limit: float) -> float | None:
    """The time of the app's newest scored traffic up to this row and this time."""
    row = db.execute(
        "SELECT timestamp FROM events INDEXED BY events_by_time WHERE app = ? AND kind = 'traffic' "
        "AND timestamp <= ? AND seq <= ? AND status = 'scored' ORDER BY timestamp DESC LIMIT 1",
        [app, limit, seq],
    ).fetchone()
    return row[0] if row else None


def newest_times(db: Database) -> dict[str, float]:
    """The time of each app's newest scored traffic, whatever its clock."""
    return dict(
        db.execute(
            "SELECT app, max(timestamp) FROM events WHERE kind = 'traffic' AND status = 'scored' GROUP BY app"
        )
    )
