"""The events that the daemon may sample for the evaluators, and the queue of those it has sampled."""

from collections.abc import Iterable

from sqlite_utils import Database

from monitor.evaluators.contract import Assessment
from monitor.store.events import settled_seq

_NEW_TRAFFIC = """
FROM events WHERE seq > ? AND seq <= ? AND +kind = 'traffic' AND +status = 'scored'
AND EXISTS (SELECT 1 FROM texts WHERE texts.seq = events.seq)
"""


def last_before(db: Database, received_at: float) -> int:
    row = db.execute("SELECT min(seq) - 1 FROM events WHERE received_at >= ?", [received_at]).fetchone()
    return settled_seq(db) if row[0] is None else int(row[0])


def count_traffic(db: Database, after: int, last: int) -> int:
    return int(db.execute(f"SELECT count(*) {_NEW_TRAFFIC}", [after, last]).fetchone()[0])


def traffic(db: Database, after: int, last: int, limit: int) -> list[tuple[int, str, str]]:
    sql = f"SELECT seq, app, id {_NEW_TRAFFIC} ORDER BY seq LIMIT ?"
    return db.execute(sql, [after, last, limit]).fetchall()


def gold(db: Database, after: int, last: int, limit: int) -> list[int]:
    rows = db.execute(
        "SELECT seq FROM events WHERE seq > ? AND seq <= ? AND +kind = 'gold' AND +status = 'scored' "
        "ORDER BY seq LIMIT ?",
        [after, last, limit],
    )
    return [seq for (seq,) in rows]


def awaiting_labels(db: Database, drawn_after: float, last: int, max_wait: float) -> list[int]:
    """Returns the events drawn for labelling that are neither assessed nor queued with probability 1.

    Those of an old log that have left the queue unlabelled are not worth a call."""
    rows = db.execute(
        """
        SELECT seq FROM label_requests AS r WHERE drawn_at >= ? AND seq <= ?
        AND NOT EXISTS (SELECT 1 FROM assessments WHERE seq = r.seq AND probability IS NOT NULL)
        AND NOT EXISTS (SELECT 1 FROM assessment_queue WHERE seq = r.seq AND probability = 1)
        AND EXISTS (
            SELECT 1 FROM texts CROSS JOIN events AS e USING (seq) WHERE seq = r.seq AND (
                timestamp >= (SELECT max(timestamp) FROM events WHERE app = e.app AND kind = 'traffic') - ?
                OR EXISTS (SELECT 1 FROM labels WHERE (app, event_id, kind) = (e.app, e.id, e.kind))))
        """,
        [drawn_after, last, max_wait],
    )
    return [seq for (seq,) in rows]


def add(db: Database, seqs: Iterable[int], probability: float) -> None:
    db.conn.executemany(
        "INSERT OR REPLACE INTO assessment_queue SELECT seq, ? FROM texts WHERE seq = ?",
        [(probability, seq) for seq in seqs],
    )


def next_batch(db: Database, limit: int, *, newest_first: bool) -> list[int]:
    sql = f"SELECT seq FROM assessment_queue ORDER BY seq {'DESC' if newest_first else 'ASC'} LIMIT ?"
    return [seq for (seq,) in db.execute(sql, [limit])]


def length(db: Database) -> int:
    return int(db.execute("SELECT count(*) FROM assessment_queue").fetchone()[0])


def finish(db: Database, seq: int, assessments: Iterable[Assessment]) -> float | None:
    """Dequeues an event and stores its sampling probability, which it returns. None if it was erased."""
    row = db.execute(
        "SELECT 1, probability FROM texts LEFT JOIN assessment_queue USING (seq) WHERE seq = ?", [seq]
    ).fetchone()
    if row is None:
        return None
    db.execute("DELETE FROM assessment_queue WHERE seq = ?", [seq])
    db.conn.executemany(
        # A top-up may have given the event a higher probability meanwhile.
        "UPDATE assessments SET probability = max(?1, coalesce(probability, ?1)) "
        "WHERE (seq, evaluator, version) = (?2, ?3, ?4)",
        [(row[1], seq, each.evaluator, each.version) for each in assessments],
    )
    return float(row[1] or 1.0)  # Gold is never queued, and all of it is assessed.
