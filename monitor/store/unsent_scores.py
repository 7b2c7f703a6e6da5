"""The outbox of scores. A trigger fills it, in the transaction that stores each score."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlite_utils import Database

from monitor.store.database import transaction


class UnsentScore(NamedTuple):
    seq: int
    dimension: str
    judge_version: str
    app: str
    event_id: str
    trace_id: str | None
    timestamp: float
    metadata: str
    value: float | None
    reason: str | None
    unsupported: str | None  # The claims, as JSON. They go when the event's texts do.


def queue_for(db: Database, destinations: Collection[str]) -> None:
    """New scores are queued for these alone. What waits for another stays, in case it is set again."""
    with transaction(db):
        db.execute("DELETE FROM score_destinations")
        db.conn.executemany("INSERT INTO score_destinations VALUES (?)", [(each,) for each in destinations])


def oldest(db: Database, destination: str, limit: int) -> list[UnsentScore]:
    rows = db.execute(
        """
        SELECT seq, dimension, judge_version, app, id, trace_id, timestamp, metadata,
               score, reason, unsupported
        FROM unsent_scores INDEXED BY unsent_scores_by_destination CROSS JOIN events USING (seq)
        CROSS JOIN scores USING (seq, dimension, judge_version)
        LEFT JOIN claims USING (seq, dimension, judge_version)
        WHERE destination = ? ORDER BY seq LIMIT ?
        """,
        [destination, limit],
    )
    return list(map(UnsentScore._make, rows))


def remove(db: Database, destination: str, sent: Sequence[UnsentScore]) -> None:
    with transaction(db):
        db.conn.executemany(
            "DELETE FROM unsent_scores WHERE (seq, destination, dimension) = (?, ?, ?)",
            [(each.seq, destination, each.dimension) for each in sent],
        )
