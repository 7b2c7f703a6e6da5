"""The texts of events, and whole events rebuilt with them."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from sqlite_utils import Database

from monitor.events.event import Event, Turn
from monitor.store import database


def save(db: Database, events: Mapping[int, Event]) -> None:
    database.insert(db, "INSERT INTO texts VALUES {}", [_row(seq, event) for seq, event in events.items()])


def load_events(db: Database, seqs: Iterable[int]) -> dict[int, Event]:
    """Returns the events in order of arrival, without those whose text has expired."""
    rows = db.query(
        "SELECT * FROM events JOIN texts USING (seq) "
        "WHERE seq IN (SELECT value FROM json_each(?)) ORDER BY seq",
        [json.dumps([int(seq) for seq in seqs])],
    )
    return {row["seq"]: _event(row) for row in rows}


def _row(seq: int, event: Event) -> tuple[object, ...]:
    extras = {
        "history": event.history or None,
        "instructions": event.instructions,
        "retrieval_query": event.retrieval_query,
        "reference": event.reference,
        "context_ids": event.context_ids,
        "reference_context_ids": event.reference_context_ids,
        "scores": dict(event.scores) or None,
    }
    contexts = None if event.contexts is None else database.json_text(event.contexts)
    given = {name: value for name, value in extras.items() if value is not None}
    return seq, event.query, event.answer, contexts, database.json_text(given)


def _event(row: dict[str, Any]) -> Event:
    stored = json.loads(row["extras"]).items()
    extras: dict[str, Any] = {name: tuple(each) if isinstance(each, list) else each for name, each in stored}
    history = tuple(Turn(**turn) for turn in extras.pop("history", ()))
    return Event(
        id=row["id"],
        app=row["app"],
        timestamp=row["timestamp"],
        query=row["query"],
        answer=row["answer"],
        contexts=None if row["contexts"] is None else tuple(json.loads(row["contexts"])),
        variant=row["variant"],
        metadata=json.loads(row["metadata"]),
        trace_id=row["trace_id"],
        conversation_id=row["conversation_id"],
        retrieval_status=row["retrieval_status"],
        feedback=row["feedback"],
        latency=row["latency"],
        cost=row["cost"],
        history=history,
        **extras,
    )
