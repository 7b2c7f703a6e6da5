"""The collapse detectors of a metadata key's values. A step reads and writes only those with events."""

import json
from collections.abc import Iterable, Sequence

from sqlite_utils import Database

_OF_A_KEY = "FROM segment_tracks WHERE (app, series, key) = (?, ?, ?)"


def read(db: Database, app: str, series: str, key: str, values: Sequence[str]) -> dict[str, bytes]:
    query = f"SELECT value, track {_OF_A_KEY} AND value IN (SELECT each.value FROM json_each(?) AS each)"
    return dict(db.execute(query, [app, series, key, json.dumps(values)]))


def count(db: Database, app: str, series: str, key: str) -> int:
    return int(db.execute(f"SELECT count(*) {_OF_A_KEY} AND value != ''", [app, series, key]).fetchone()[0])


def save(db: Database, app: str, series: str, key: str, rows: Iterable[tuple[str, float, bytes]]) -> None:
    query = "INSERT OR REPLACE INTO segment_tracks VALUES (?, ?, ?, ?, ?, ?)"
    db.conn.executemany(query, [(app, series, key, *row) for row in rows])


def clear(db: Database, app: str, series: str) -> None:
    db.execute("DELETE FROM segment_tracks WHERE (app, series) = (?, ?)", [app, series])


def expire(db: Database, app: str, before: float) -> None:
    db.execute("DELETE FROM segment_tracks WHERE app = ? AND last_at < ? AND value != ''", [app, before])
