"""Events drawn for labelling: the draws, their pacing and the queue that people work through."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlite_utils import Database


class DrawableEvent(NamedTuple):
    seq: int
    app: str
    id: str
    timestamp: float


class LabelRequest(NamedTuple):
    seq: int
    probability: float
    queue_order: float
    annotators_wanted: int


class OpenRequest(NamedTuple):
    seq: int
    annotators: int  # How many have labelled it.
    held: bool  # Other people's leases take all of its remaining places.


class DrawPace(NamedTuple):
    hour: int
    events: int
    spent: float
    first_at: float


@dataclass(frozen=True, slots=True)
class QueueLength:
    unlabelled: int
    second_opinions: int  # Labelled, but tied or wanted by one more person.


def candidates(db: Database, seqs: Sequence[int]) -> list[DrawableEvent]:
    among = "seq IN (SELECT value FROM json_each(?)) AND +kind = 'traffic' ORDER BY seq"
    return list(_events(db, among, json.dumps(list(seqs))))


def candidates_after(db: Database, app: str, start: float) -> Iterator[DrawableEvent]:
    return _events(db, "app = ? AND kind = 'traffic' AND status = 'scored' AND timestamp > ?", app, start)


def drawn_event(db: Database, seq: int) -> DrawableEvent | None:
    return next(_events(db, "seq = (SELECT seq FROM label_requests WHERE seq = ?)", seq), None)


def _events(db: Database, clause: str, *parameters: object) -> Iterator[DrawableEvent]:
    rows = db.execute(f"SELECT seq, app, id, timestamp FROM events WHERE {clause}", parameters)
    return map(DrawableEvent._make, rows)


def drawn_seqs(db: Database) -> set[int]:
    return {seq for (seq,) in db.execute("SELECT seq FROM label_requests")}


def save_draws(db: Database, draws: Iterable[LabelRequest], now: float) -> None:
    """Stores the draws. An event drawn twice keeps the larger probability, as both draws use one hash."""
    db.conn.executemany(
        """
        INSERT INTO label_requests SELECT seq, ?, ?, ?, ? FROM events WHERE seq = ?
        ON CONFLICT DO UPDATE SET probability = max(probability, excluded.probability)
        """,
        [(*fields, now, seq) for seq, *fields in draws],
    )


def pacing(db: Database, app: str, first_hour: int, last_hour: int) -> list[DrawPace]:
    rows = db.execute(
        "SELECT hour, events, spent, first_at FROM label_pacing WHERE app = ? AND hour BETWEEN ? AND ?",
        [app, first_hour, last_hour],
    )
    return list(map(DrawPace._make, rows))


def add_pace(db: Database, app: str, pace: DrawPace) -> None:
    db.execute(
        """
        INSERT INTO label_pacing VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
        events = events + excluded.events, spent = spent + excluded.spent,
        first_at = min(first_at, excluded.first_at)
        """,
        [app, *pace],
    )


_LABELS = "FROM gold_labels AS l WHERE (l.app, l.event_id, l.kind) = (d.app, d.id, 'traffic')"
# A wrong clock on one event must not age all the others out, so none counts as newer than its arrival.
_OPEN = f"""
WITH drawn AS MATERIALIZED (
    SELECT seq, app, id, timestamp, queue_order, annotators_wanted,
           max(min(timestamp, received_at)) OVER (PARTITION BY app) AS newest
    FROM label_requests CROSS JOIN events USING (seq) WHERE :app IS NULL OR app = :app
), recent AS MATERIALIZED (
    SELECT d.*, (SELECT count(DISTINCT annotator) {_LABELS}) AS annotators,
           EXISTS (SELECT 1 {_LABELS} GROUP BY dimension
                   HAVING 2 * sum(value) = count(*) AND NOT max(settles)) AS tied
    FROM drawn AS d WHERE timestamp > newest - :max_wait
), open AS (SELECT * FROM recent WHERE annotators < annotators_wanted OR tied)
"""


def open_requests(
    db: Database, app: str | None, annotator: str, *, max_wait: float, now: float
) -> list[OpenRequest]:
    """Returns events that need this person's label and still have their text, in the queue's random order."""
    rows = db.execute(
        f"""
        {_OPEN} SELECT seq, annotators, max(annotators_wanted - annotators, tied) <= (
            SELECT count(DISTINCT h.annotator) FROM label_leases AS h
            WHERE h.seq = d.seq AND h.annotator != :annotator AND expires_at > :now
              AND NOT EXISTS (SELECT 1 {_LABELS} AND l.annotator = h.annotator)
        )
        FROM open AS d
        WHERE NOT EXISTS (SELECT 1 {_LABELS} AND annotator = :annotator)
          -- A comment without labels says why this person left the event blank.
          AND NOT EXISTS (SELECT 1 FROM label_comments AS c
                          WHERE (c.seq, c.annotator, c.settled) = (d.seq, :annotator, ''))
          AND EXISTS (SELECT 1 FROM texts WHERE texts.seq = d.seq)
        ORDER BY queue_order
        """,
        {"app": app, "max_wait": max_wait, "annotator": annotator, "now": now},
    )
    return list(map(OpenRequest._make, rows))


def queue_length(db: Database, app: str | None, *, max_wait: float) -> QueueLength:
    row = db.execute(
        f"{_OPEN} SELECT coalesce(sum(annotators = 0), 0), coalesce(sum(annotators > 0), 0) FROM open",
        {"app": app, "max_wait": max_wait},
    ).fetchone()
    return QueueLength(*row)
