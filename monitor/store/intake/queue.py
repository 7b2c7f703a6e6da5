"""Events that are stored and wait for the judges. The key is (app, id), and the first write wins."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Literal

from sqlite_utils import Database

from monitor.events.event import Event, document_names
from monitor.store import database, texts
from monitor.store.database import transaction
from monitor.store.labels import Kind
from monitor.times import clock

_INSERT = """
INSERT INTO events (app, id, kind, status, timestamp, received_at, variant, conversation_id, trace_id,
    metadata, retrieval_status, query_hash, contexts_hash, context_count, documents, probability, refusal,
    feedback, latency, cost, own_scores)
VALUES {} ON CONFLICT DO NOTHING RETURNING seq, app, id
"""


@dataclass(frozen=True, slots=True)
class Pending:
    seq: int
    kind: Kind
    attempts: int
    event: Event


@dataclass(frozen=True, slots=True)
class Depth:
    events: int
    first_seq: int | None  # The row of the oldest pending event.
    last_seq: int  # The row of the newest event, pending or not.
    first_arrival: float | None


def enqueue(
    db: Database,
    event: Event,
    *,
    received_at: float,
    kind: Kind = "traffic",
    probability: float = 1.0,
    status: Literal["pending", "rejected"] = "pending",
) -> int | None:
    """Stores an event, and returns its row number, or None for a duplicate."""
    if kind == "traffic" and _was_sampled_out(db, event.app, event.id):
        return None
    row = _row(event, kind, status, received_at, probability, None)
    if not (inserted := database.insert(db, _INSERT, [row])):
        return None
    seq: int = inserted[0][0]
    texts.save(db, {seq: event})
    return seq


def add_scored(
    db: Database, scored: Sequence[tuple[Event, float, bool]], *, received_at: float
) -> list[int | None]:
    """Stores (event, probability, refusal) rows of scored traffic, whose events have distinct keys.

    Returns each event's row number, or None for a duplicate."""
    keys = [_digest(event.app, event.id) for event, _, _ in scored]
    known = "SELECT s.key FROM json_each(?) AS j CROSS JOIN sampled_out AS s ON s.key = j.value"
    sampled_out = {key for (key,) in db.execute(known, [json.dumps(keys)])}
    rows = [
        _row(event, "traffic", "scored", received_at, probability, refusal)
        for key, (event, probability, refusal) in zip(keys, scored, strict=True)
        if key not in sampled_out
    ]
    inserted = {(app, event_id): seq for seq, app, event_id in database.insert(db, _INSERT, rows)}
    seqs = [inserted.get((event.app, event.id)) for event, _, _ in scored]
    texts.save(db, {seq: event for seq, (event, _, _) in zip(seqs, scored, strict=True) if seq is not None})
    return seqs


def enqueue_gold(db: Database, events: Iterable[Event]) -> int:
    """Queues reference gold for the daemon to score, and returns how many rows were new."""
    now = clock.now()
    with transaction(db):
        return sum(enqueue(db, event, received_at=now, kind="gold") is not None for event in events)


def sample_out(db: Database, app: str, event_id: str, *, received_at: float) -> bool:
    """Remembers an event that will not be scored. Returns False for a duplicate."""
    return bool(
        db.conn.execute(
            """
            INSERT INTO sampled_out SELECT ?, ?
            WHERE NOT EXISTS (SELECT 1 FROM events WHERE app = ? AND id = ? AND kind = 'traffic')
            ON CONFLICT DO NOTHING
            """,
            [_digest(app, event_id), received_at, app, event_id],
        ).rowcount
    )


def untried_traffic(db: Database) -> list[tuple[int, str, str, str | None]]:
    """The row number, app, id and variant of each event that waits and has not been handed to the judges."""
    return db.execute(
        "SELECT seq, app, id, variant FROM events INDEXED BY events_pending "
        "WHERE status = 'pending' AND kind = 'traffic' AND attempts = 0"
    ).fetchall()


def sample_again(db: Database, seq: int, chance: float, *, drawn: bool) -> None:
    """Stores the result of a second draw of an event that waits. One that was not drawn is deleted."""
    if drawn:
        db.execute("UPDATE events SET probability = probability * ? WHERE seq = ?", [chance, seq])
    else:
        db.execute("DELETE FROM events WHERE seq = ?", [seq])


def oldest(db: Database, limit: int) -> list[Pending]:
    rows = db.execute(
        "SELECT seq, kind, attempts FROM events WHERE status = 'pending' ORDER BY seq LIMIT ?", [limit]
    ).fetchall()
    events = texts.load_events(db, [seq for seq, _, _ in rows])
    return [Pending(seq, kind, attempts, events[seq]) for seq, kind, attempts in rows if seq in events]


def count_attempt(db: Database, batch: Sequence[Pending], attempts: int = 1) -> None:
    """Counts on from when the batch was read, so 0 takes an attempt back."""
    with transaction(db):
        db.conn.executemany(
            "UPDATE events SET attempts = ? WHERE seq = ?",
            [(each.attempts + attempts, each.seq) for each in batch],
        )


def finish(
    db: Database, seq: int, status: Literal["scored", "rejected"], refusal: bool | None = None
) -> bool:
    """Takes an event off the queue. Returns False if `forget` has erased it meanwhile."""
    update = "UPDATE events SET status = ?, refusal = ? WHERE seq = ? AND status = 'pending'"
    return bool(db.execute(update, [status, refusal, seq]).rowcount)


def requeue(db: Database, seq: int) -> bool:
    """Gives an event that failed a judge another try, unless its text has expired."""
    update = (
        "UPDATE events SET status = 'pending', attempts = 0 WHERE seq = ? AND seq IN (SELECT seq FROM texts)"
    )
    return bool(db.execute(update, [seq]).rowcount)


def depth(db: Database) -> Depth:
    return Depth(
        *db.execute(
            """
            SELECT count(*), min(seq), (SELECT coalesce(max(seq), 0) FROM events),
                   (SELECT received_at FROM events WHERE status = 'pending' ORDER BY seq LIMIT 1)
            FROM events INDEXED BY events_pending WHERE status = 'pending'
            """
        ).fetchone()
    )


def is_known(db: Database, apps: Iterable[str], event_id: str) -> bool:
    stored = "SELECT 1 FROM events WHERE app = ? AND id = ? AND kind = 'traffic'"
    return any(
        db.execute(stored, [app, event_id]).fetchone() or _was_sampled_out(db, app, event_id) for app in apps
    )


def _row(
    event: Event, kind: Kind, status: str, received_at: float, probability: float, refusal: bool | None
) -> tuple[object, ...]:
    contexts = [context for context in event.contexts or () if context.strip()]
    return (
        event.app,
        event.id,
        kind,
        status,
        event.timestamp,
        received_at,
        event.variant,
        event.conversation_id,
        event.trace_id,
        database.json_text(dict(event.metadata)),
        event.retrieval_status,
        _digest(*event.standalone_query.casefold().split()),
        _digest(*sorted(contexts)) if contexts else None,
        None if event.contexts is None else len(contexts),
        database.json_text(document_names(event.contexts, event.context_ids)),
        probability,
        refusal,
        event.feedback,
        event.latency,
        event.cost,
        " ".join(event.scores),
    )


def _was_sampled_out(db: Database, app: str, event_id: str) -> bool:
    return bool(db.execute("SELECT 1 FROM sampled_out WHERE key = ?", [_digest(app, event_id)]).fetchone())


def _digest(*parts: str) -> int:
    return int.from_bytes(blake2b("\0".join(parts).encode(), digest_size=8).digest(), signed=True)
