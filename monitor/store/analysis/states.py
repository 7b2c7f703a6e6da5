"""Saves the analysis's own state: where it stands, and a row of JSON for the app and for each segment."""

from collections.abc import Mapping

from sqlite_utils import Database

from monitor.store.analysis import results
from monitor.store.analysis.rollups import Cursor


def save(db: Database, app: str, at: Cursor, rows: Mapping[str, bytes], stored: Mapping[str, bytes]) -> None:
    """Writes only the rows that differ from the `stored` ones."""
    db.execute("INSERT OR REPLACE INTO analysis_cursors VALUES (?, ?, ?)", [app, *at])
    if rows[""] != stored.get(""):
        results.save_result(db, "memory", app, rows[""])
    db.conn.executemany(
        "INSERT INTO segment_states VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value",
        [(app, name, row.decode()) for name, row in rows.items() if name and row != stored.get(name)],
    )
    gone = [(app, name) for name in stored.keys() - rows.keys()]
    db.conn.executemany("DELETE FROM segment_states WHERE (app, segment) = (?, ?)", gone)
