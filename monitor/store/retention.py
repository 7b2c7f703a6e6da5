"""Deleting expired rows. SQLite reuses the freed pages, so the file stops growing."""

from functools import cache
from itertools import takewhile

from sqlite_utils import Database

from monitor.config import seconds
from monitor.config.daemon import StoreSettings
from monitor.config.judges import JudgeSettings
from monitor.stats.draws import rescoring_draw
from monitor.store import answer_groups, state, texts
from monitor.store.analysis import baselines, outbox
from monitor.store.database import transaction
from monitor.store.intake import apps, rejects
from monitor.times import DAY, HOUR, clock

_ROWS_AT_ONCE = 2_000
_DEFAULT_SAMPLE_SIZE = JudgeSettings().rescore_events
_SAMPLED_OUT_IDS_SECONDS = HOUR

_LABELLED = """
    e.kind = 'gold'
    OR EXISTS (SELECT 1 FROM labels AS l WHERE (l.app, l.event_id, l.kind) = (e.app, e.id, e.kind))
"""
_IN_A_BASELINE = """
    EXISTS (SELECT 1 FROM baselines AS b WHERE b.app = e.app AND e.timestamp BETWEEN b.start AND b.end)
"""


def expire(
    db: Database, settings: StoreSettings, now: float, sample_size: int = _DEFAULT_SAMPLE_SIZE
) -> bool:
    """Deletes a bounded number of rows, and returns whether more are due.

    About `sample_size` events of each baseline keep their texts past `keep_events`."""
    events_before = now - seconds(settings.keep_events)
    text_before = max(events_before, now - seconds(settings.keep_text)) if settings.keep_text else None
    with transaction(db):
        rows = [
            _sweep(db, "events", events_before, spared=f"{_LABELLED} OR {_IN_A_BASELINE}"),
            _thin_baselines(db, sample_size),
            texts.share_older_passages(db, _ROWS_AT_ONCE),
            _delete(db, "sampled_out", "received_at < ?", now - _SAMPLED_OUT_IDS_SECONDS),
            _delete(db, "rejects", "received_at < ?", events_before),
            _delete(db, "rejects", "id <= ?", rejects.last_number(db) - settings.keep_rejects),
        ]
        answer_groups.expire(db, state.get(db, "retention.events", 0))
        db.execute("DELETE FROM early_feedback WHERE received_at < ?", [now - DAY])
        apps.expire_refusals(db, now)
        outbox.expire(db, now - DAY)  # The chat is told of nothing that ended earlier.
        if text_before is not None:
            rows.append(_sweep(db, "texts", text_before, spared=_LABELLED))
            db.execute(
                "UPDATE rejects SET raw = NULL WHERE received_at < ? AND raw IS NOT NULL", [text_before]
            )
    return _ROWS_AT_ONCE in rows


def believed_time(db: Database) -> float:
    """The time to expire rows by. Deleting cannot be undone, so it errs towards the past.

    A time that is over a day past the last one may come from a wrong clock, and is believed an hour later."""
    now = clock.now() + min(0.0, clock.jump)
    believed, doubted = state.get(db, "retention.clock", (now, None))
    if doubted is not None and now >= doubted + HOUR:
        believed, doubted = doubted, None
    if now <= believed + DAY:
        believed, doubted = now, None
    elif doubted is None or now < doubted:
        doubted = now
    state.put(db, "retention.clock", (believed, doubted))
    return float(believed)


def erase_texts(db: Database, seqs: list[int]) -> None:
    db.conn.executemany("DELETE FROM texts WHERE seq = ?", [(seq,) for seq in seqs])


def empty_log(db: Database, wait: float) -> bool:
    """Empties the write-ahead log, unless a reader holds it for `wait` seconds. Writers wait meanwhile."""
    (usual,) = db.execute("PRAGMA busy_timeout").fetchone()
    db.execute(f"PRAGMA busy_timeout = {int(wait * 1000)}")
    try:
        return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    finally:
        db.execute(f"PRAGMA busy_timeout = {usual}")


def _sweep(db: Database, table: str, before: float, spared: str) -> int:
    """Deletes old events' rows from `table`. It resumes from a cursor, so spared rows are read only once."""
    cursor = f"retention.{table}"
    rows = db.execute(
        f"SELECT seq, received_at < ? AND status != 'pending', {spared} FROM events AS e WHERE seq > ? "
        "ORDER BY seq LIMIT ?",
        [before, state.get(db, cursor, 0), _ROWS_AT_ONCE],
    )
    due = [(seq, is_spared) for seq, _, is_spared in takewhile(lambda row: row[1], rows)]
    rows.close()
    db.conn.executemany(
        f"DELETE FROM {table} WHERE seq = ?", [(seq,) for seq, is_spared in due if not is_spared]
    )
    if due:
        state.put(db, cursor, due[-1][0])
    return len(due)


def _thin_baselines(db: Database, sample_size: int) -> int:
    """Erases the texts of expired events that a baseline spared, but for a sample to rescore.

    It starts again when a baseline changes, as only the one in force needs a sample."""
    periods = {each.app: [each.start, each.end] for each in baselines.versions(db)}
    cursor, thinned_for = state.get(db, "retention.baselines", (0, None))
    rows = db.execute(
        f"SELECT seq, app, timestamp, status, {_LABELLED} FROM texts CROSS JOIN events AS e USING (seq) "
        "WHERE texts.seq > ? AND texts.seq <= ? ORDER BY texts.seq LIMIT ?",
        [cursor if thinned_for == periods else 0, state.get(db, "retention.events", 0), _ROWS_AT_ONCE],
    ).fetchall()

    @cache
    def probability(app: str) -> float:
        count = "SELECT count(*) FROM events WHERE app = ? AND kind = 'traffic' AND timestamp BETWEEN ? AND ?"
        return min(1.0, sample_size / int(db.execute(count, [app, *periods[app]]).fetchone()[0]))

    erased, kept = [], []
    for seq, app, timestamp, status, labelled in rows:
        needed = status == "scored" and app in periods and periods[app][0] <= timestamp <= periods[app][1]
        if needed and rescoring_draw(seq) < probability(app):
            kept.append((seq, probability(app)))
        elif not labelled and status != "pending":
            erased.append(seq)
    erase_texts(db, erased)
    db.conn.executemany(
        "INSERT INTO text_samples VALUES (?, ?) "
        "ON CONFLICT DO UPDATE SET probability = min(probability, excluded.probability)",
        kept,
    )
    if rows:
        state.put(db, "retention.baselines", (rows[-1][0], periods))
    return len(rows)


def _delete(db: Database, table: str, condition: str, bound: float) -> int:
    due = f"SELECT rowid FROM {table} WHERE {condition} LIMIT {_ROWS_AT_ONCE}"
    return db.execute(f"DELETE FROM {table} WHERE rowid IN ({due})", [bound]).rowcount
