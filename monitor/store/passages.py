"""Contexts and system prompts, each stored once. Triggers erase one with the last event that uses it."""

import json
from collections import Counter
from collections.abc import Iterable
from hashlib import sha256

from sqlite_utils import Database

from monitor.store import database

Stored = str | int  # A text, or the id of the passage that holds it.

_SHORTEST = 64  # A shorter text takes less room in its event's row than its entries here would.


def share(db: Database, uses: Iterable[Iterable[Stored | None]]) -> dict[Stored | None, int]:
    """Takes the texts of each event that is being stored, and returns the id of each that is now shared."""
    events = Counter(
        text for texts in uses for text in set(texts) if isinstance(text, str) and len(text) >= _SHORTEST
    )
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


def load(db: Database, uses: Iterable[Iterable[Stored | None]]) -> dict[Stored | None, str]:
    ids = {each for texts in uses for each in texts if isinstance(each, int)}
    query = "SELECT id, text FROM passages WHERE id IN (SELECT value FROM json_each(?))"
    return dict(db.execute(query, [json.dumps(list(ids))]))
