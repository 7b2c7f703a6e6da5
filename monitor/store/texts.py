"""The texts of events, and whole events rebuilt with them.

Contexts and system prompts are stored once, as passages. Triggers erase one with the last event to use it."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Any

from sqlite_utils import Database

from monitor.events.event import Event, Turn
from monitor.store import database, state

# A row's `contexts` and `extras`, decoded. Its contexts and instructions may be texts or passages' ids.
_Parts = tuple[Sequence[Any] | None, dict[str, Any]]

_SHARED_FROM = "texts.shared_from"
_SHORTEST_PASSAGE = 64  # A shorter text takes less room in its event's row than its entries as a passage.
# The fields of an event that a column of the same name holds as they are.
_PLAIN_FIELDS = (
    *("id", "app", "timestamp", "query", "answer", "variant", "trace_id", "conversation_id"),
    *("retrieval_status", "feedback", "latency", "cost"),
)


def save(db: Database, events: Mapping[int, Event]) -> None:
    columns = _shared(db, [(event.contexts, _extras(event)) for event in events.values()])
    rows = [(seq, e.query, e.answer, *each) for (seq, e), each in zip(events.items(), columns, strict=True)]
    database.insert(db, "INSERT INTO texts VALUES {}", rows)


def load_events(db: Database, seqs: Iterable[int]) -> dict[int, Event]:
    """Returns the events in order of arrival, without those whose text has expired."""
    with db.atomic():  # One snapshot, as retention may erase a passage between the two reads.
        rows = list(
            db.query(
                "SELECT * FROM events JOIN texts USING (seq) "
                "WHERE seq IN (SELECT value FROM json_each(?)) ORDER BY seq",
                [json.dumps([int(seq) for seq in seqs])],
            )
        )
        stored = [_decoded(row["contexts"], row["extras"]) for row in rows]
        ids = {each for parts in stored for each in _passages_in(parts) if isinstance(each, int)}
        query = "SELECT id, text FROM passages WHERE id IN (SELECT value FROM json_each(?))"
        found = dict(db.execute(query, [json.dumps(list(ids))]))
    return {row["seq"]: _event(row, _swapped(each, found)) for row, each in zip(rows, stored, strict=True)}


def still_stored(db: Database, seqs: Iterable[int]) -> set[int]:
    query = "SELECT seq FROM texts WHERE seq IN (SELECT value FROM json_each(?))"
    return {seq for (seq,) in db.execute(query, [json.dumps(list(seqs))])}


def share_older_passages(db: Database, limit: int) -> int:
    """Takes the passages out of rows from before schema 3, newest first. Returns how many rows it read.

    Both forms are read alike, so a large database opens at once, and this may stop at any batch."""
    with database.transaction(db):
        rows = db.execute(
            "SELECT seq, contexts, extras FROM texts WHERE seq < ? ORDER BY seq DESC LIMIT ?",
            [state.get(db, _SHARED_FROM, float("inf")), limit],
        ).fetchall()
        decoded = {seq: _decoded(contexts, extras) for seq, contexts, extras in rows}
        older = {seq: each for seq, each in decoded.items() if int not in map(type, _passages_in(each))}
        db.conn.executemany(
            "UPDATE texts SET contexts = ?, extras = ? WHERE seq = ?",
            [(*each, seq) for seq, each in zip(older, _shared(db, list(older.values())), strict=True)],
        )
        if rows:
            state.put(db, _SHARED_FROM, rows[-1][0])
    return len(rows)


def _shared(db: Database, rows: Sequence[_Parts]) -> list[tuple[str | None, str]]:
    """Stores the rows' passages, and returns their columns `contexts` and `extras`."""
    ids = _store_passages(db, rows)
    return [
        (None if contexts is None else database.json_text(contexts), database.json_text(extras))
        for contexts, extras in (_swapped(row, ids) for row in rows)
    ]


def _store_passages(db: Database, rows: Sequence[_Parts]) -> dict[str, int]:
    """Returns the id of each text that is now shared."""
    texts = (text for row in rows for text in set(_passages_in(row)) if isinstance(text, str))
    events = Counter(text for text in texts if len(text) >= _SHORTEST_PASSAGE)
    by_digest = {sha256(text.encode()).digest()[:16]: text for text in events}
    counted = database.insert(
        db,
        "INSERT INTO passage_uses (digest, events) VALUES {} "
        "ON CONFLICT DO UPDATE SET events = events + excluded.events RETURNING digest, id, events",
        [(digest, events[text]) for digest, text in by_digest.items()],
    )
    stored = [(passage, by_digest[digest], total) for digest, passage, total in counted]
    new = [(passage, text) for passage, text, total in stored if total == events[text]]
    database.insert(db, "INSERT INTO passages VALUES {}", new)
    return {text: passage for passage, text, _ in stored}


def _decoded(contexts: str | None, extras: str) -> _Parts:
    return json.loads(contexts or "null"), json.loads(extras)


def _passages_in(parts: _Parts) -> list[Any]:
    contexts, extras = parts
    return [*(contexts or ()), extras.get("instructions")]


def _swapped(parts: _Parts, swaps: Mapping[Any, Any]) -> _Parts:
    """With ids in place of passages, or the other way round."""
    contexts, extras = parts
    if (instructions := extras.get("instructions")) in swaps:
        extras = extras | {"instructions": swaps[instructions]}
    return contexts and [swaps.get(each, each) for each in contexts], extras


def _extras(event: Event) -> dict[str, Any]:
    extras = {
        "history": event.history or None,
        "instructions": event.instructions,
        "retrieval_query": event.retrieval_query,
        "reference": event.reference,
        "context_ids": event.context_ids,
        "reference_context_ids": event.reference_context_ids,
        "scores": dict(event.scores) or None,
    }
    return {name: value for name, value in extras.items() if value is not None}


def _event(row: dict[str, Any], parts: _Parts) -> Event:
    contexts, stored = parts[0], parts[1].items()
    extras: dict[str, Any] = {name: tuple(each) if isinstance(each, list) else each for name, each in stored}
    history = tuple(Turn(**turn) for turn in extras.pop("history", ()))
    return Event(
        contexts=None if contexts is None else tuple(contexts),
        metadata=json.loads(row["metadata"]),
        history=history,
        **{name: row[name] for name in _PLAIN_FIELDS},
        **extras,
    )
