"""Erasing events on request, with their labels and every other copy."""

import json
import re
import sqlite3
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from sqlite_utils import Database

from monitor.errors import InputError, MonitorError
from monitor.store.database import transaction
from monitor.store.intake import counts
from monitor.store.retention import empty_log

_LOG_WAIT_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Forgotten:
    events: int
    labels: int
    rejects: int


def forget(
    db: Database, *, ids: Collection[str], metadata: Collection[tuple[str, str]], app: str | None
) -> Forgotten:
    """Deletes each event that has one of the ids, or one of the metadata values. `wipe` must follow."""
    apps = _apps(db)
    keys = {(each, event_id) for each in ([app] if app else apps) for event_id in ids}
    for name, value in metadata:
        keys |= _with_metadata(db, name, value, app)
    with transaction(db):
        # Every record read needs an outcome, so an erased pending event counts as rejected.
        unscored = "SELECT app FROM events WHERE (app, id, kind, status) = (?, ?, 'traffic', 'pending')"
        counts.add(db, Counter((key[0], "rejected") for key in keys if db.execute(unscored, key).fetchone()))
        rejects = _delete(db, "rejects", "app, event_id", keys)
        rejects += sum(_delete_rejects_holding(db, value, app) for _, value in metadata)
        rejects += sum(_delete_rejects_holding(db, event_id, app, as_id=True) for event_id in ids)
        labels = _delete(db, "labels", "app, event_id", keys)
        events = _delete(db, "events", "app, id", keys)
        _delete(db, "drift_baseline_queries", "app, event_id", keys)
        _delete(db, "early_feedback", "app, event_id", keys)
        _delete(db, "spans", "app, trace_id", keys)
    if app and app not in apps and not rejects:  # A record that is broken JSON is stored under another app.
        raise InputError(f"there is no app {app!r} (apps: {', '.join(apps) or 'none'}): nothing was erased")
    return Forgotten(events, labels, rejects)


def wipe(db: Database, *, vacuum: bool) -> None:
    """Clears what deleted rows left in the files, or raises MonitorError.

    SQLite overwrites a deleted row, but only a vacuum clears the copies that it left when it moved rows."""
    db.execute("PRAGMA temp_store = FILE")  # A vacuum's copy may not fit in memory.
    try:
        if vacuum:
            db.execute("VACUUM")
    except sqlite3.OperationalError as error:
        raise MonitorError(
            f"the text may still be in the file, which could not be rewritten ({error}). That needs room for "
            "a copy beside it, and for another in SQLITE_TMPDIR or else /var/tmp. Run this again"
        ) from None
    finally:
        db.execute("PRAGMA temp_store = MEMORY")
    deadline = time.monotonic() + _LOG_WAIT_SECONDS
    while not empty_log(db, max(0, deadline - time.monotonic())):
        if time.monotonic() > deadline:
            raise MonitorError(
                "the text is still on disk, as another program is in the middle of reading the database: "
                "run this again when it has finished"
            )
        time.sleep(0.1)  # SQLite does not wait for the daemon's own checkpoint.


def _apps(db: Database) -> list[str]:
    tables = ("counts", "events", "labels", "rejects", "spans", "drift_baseline_queries", "early_feedback")
    return [app for (app,) in db.execute(" UNION ".join(f"SELECT app FROM {table}" for table in tables))]


def _with_metadata(db: Database, name: str, value: str, app: str | None) -> set[tuple[str, str]]:
    """`name` is a key, or a dotted path into nested metadata. A list matches if it holds the value.

    A table may have the key in capitals or the value padded, and pandas writes 42 as 42.0."""
    rows = db.execute(
        """
        SELECT app, id FROM (
            SELECT app, id, metadata FROM events
            UNION ALL SELECT app, event_id, metadata FROM drift_baseline_queries
            UNION ALL SELECT app, trace_id, json_extract(part, '$.fields.metadata') FROM spans
        ) AS stored
        WHERE app = coalesce(:app, app) AND EXISTS (
            SELECT 1 FROM json_tree(stored.metadata) AS node
            WHERE (trim(node.atom) IN (:value, :value || '.0')
                   OR node.type = :value AND node.type IN ('true', 'false'))
              AND replace(iif(typeof(node.key) = 'integer', node.path, node.fullkey), '"', '')
                  = ('$.' || :name) COLLATE NOCASE
        )
        """,
        {"name": name, "value": value, "app": app},
    )
    return set(rows)


def _delete(db: Database, table: str, columns: str, keys: Collection[tuple[str, str]]) -> int:
    wanted = "SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?)"
    return db.execute(
        f"DELETE FROM {table} WHERE ({columns}) IN ({wanted})", [json.dumps(list(keys))]
    ).rowcount


def _delete_rejects_holding(db: Database, value: str, app: str | None, *, as_id: bool = False) -> int:
    """Deletes rejected records that hold the value anywhere, since their metadata could not be read.

    An id is sought only in broken JSON. Such a record is stored under another id, and maybe another app."""
    spellings = [(f'"{each}"' if as_id else each).encode() for each in (value, json.dumps(value)[1:-1])]
    found = db.execute(
        "SELECT id, raw FROM rejects WHERE (app = coalesce(?, app) OR instr(raw, ?)) "
        "AND (instr(raw, ?) OR instr(raw, ?)) AND NOT (? AND json_valid(CAST(raw AS TEXT)))",
        [app, f'"{app}"'.encode(), *spellings, as_id],
    )
    # User 42 is not in every record that holds 1420. In binary formats any byte may stand beside a value.
    alone = re.compile(rb"(?<![0-9])(?:%b)(?![0-9])" % b"|".join(map(re.escape, spellings)))
    holding = [(reject,) for reject, raw in found if as_id or not raw.startswith(b"{") or alone.search(raw)]
    return db.conn.executemany("DELETE FROM rejects WHERE id = ?", holding).rowcount
