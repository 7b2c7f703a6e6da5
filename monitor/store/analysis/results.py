"""The newest results of the analysis, and a history of estimates for charts."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from sqlite_utils import Database

Kind = Literal["estimates", "reported", "alerts", "ingest", "labels", "baseline", "memory", "unwatched"]


class Point(NamedTuple):
    time: float
    basis: str
    value: float
    low: float | None
    high: float | None
    judge_mean: float


def save_result(db: Database, kind: Kind, app: str, json_text: bytes) -> None:
    db.execute("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", [kind, app, json_text.decode()])


def result(db: Database, kind: Kind, app: str) -> str | None:
    row = db.execute("SELECT value FROM results WHERE kind = ? AND app = ?", [kind, app]).fetchone()
    return str(row[0]) if row else None


def results(db: Database, kind: Kind) -> dict[str, str]:
    """Returns each app's result of this kind, as JSON."""
    return dict(db.execute("SELECT app, value FROM results WHERE kind = ? ORDER BY app", [kind]))


def state_rows(db: Database, app: str) -> dict[str, bytes]:
    """The analysis's state, by segment. The app's own row is under ""."""
    rows = db.execute("SELECT segment, value FROM segment_states WHERE app = ? ORDER BY rowid", [app])
    return {name: row.encode() for name, row in [("", result(db, "memory", app)), *rows] if row}


def delete_result(db: Database, kind: Kind, app: str) -> None:
    db.execute("DELETE FROM results WHERE kind = ? AND app = ?", [kind, app])


def save_points(db: Database, app: str, round_end: float, points: Sequence[tuple[str, str, Point]]) -> None:
    """Stores (dimension, window, point) rows, replacing those of the same round and of any later one."""
    db.conn.executemany(
        "DELETE FROM estimate_history WHERE (app, dimension, window) = (?, ?, ?) AND round > ?",
        [(app, dimension, window, round_end) for dimension, window, _ in points],
    )
    db.conn.executemany(
        "INSERT OR REPLACE INTO estimate_history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [(app, dimension, window, round_end, *point) for dimension, window, point in points],
    )


def history(db: Database, app: str, dimension: str, window: str) -> list[Point]:
    """The estimates for all of the app's traffic, oldest first: one for each round that had events."""
    rows = db.execute(
        f"SELECT {', '.join(Point._fields)} FROM estimate_history "
        "WHERE (app, dimension, window) = (?, ?, ?) ORDER BY round",
        [app, dimension, window],
    )
    return list(map(Point._make, rows))


def expire_history(db: Database, app: str, before: float, hourly_before: float) -> None:
    """Of the points before `hourly_before`, only the last of each hour stays."""
    db.execute(
        """
        DELETE FROM estimate_history AS h WHERE app = ? AND (round < ? OR round < ? AND EXISTS (
            SELECT 1 FROM estimate_history WHERE (app, dimension, window) = (h.app, h.dimension, h.window)
            AND round > h.round AND round <= (CAST(h.round - 1 AS INTEGER) / 3600 + 1) * 3600))
        """,
        [app, before, hourly_before],
    )
