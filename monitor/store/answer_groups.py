"""The events behind a count that no filter could find again, such as a cluster's."""

import json
from collections.abc import Iterable
from hashlib import blake2b

from sqlite_utils import Database

from monitor.errors import InputError
from monitor.store.database import json_text, transaction

_MOST_BYTES, _BYTES_A_ROW = 16 << 20, 1_000
_END = "SELECT coalesce(max(position), 0) FROM answer_groups"


def save(db: Database, seqs: Iterable[int]) -> str:
    """Returns the id of these events of one app. The same events always get the same id."""
    ordered = sorted(seqs)
    members = json_text(ordered)
    name = blake2b(members.encode(), digest_size=6).hexdigest()
    if ordered and not db.execute("SELECT 1 FROM answer_groups WHERE id = ?", [name]).fetchone():
        with transaction(db):
            db.execute(
                f"INSERT OR IGNORE INTO answer_groups SELECT ({_END}) + ?1, ?2, app, ?3, ?4 FROM events "
                "WHERE seq IN (SELECT value FROM json_each(?4)) LIMIT 1",
                [len(members) + _BYTES_A_ROW, name, ordered[-1], members],
            )
            db.execute(f"DELETE FROM answer_groups WHERE position <= ({_END}) - ?", [_MOST_BYTES])
    return name


def load(db: Database, name: str) -> tuple[str, list[int]]:
    """Returns the app and the events, some of which may since have been deleted."""
    if not (row := db.execute("SELECT app, seqs FROM answer_groups WHERE id = ?", [name]).fetchone()):
        raise InputError("no gap or group has that id, or no longer: take a new one from its page")
    return row[0], json.loads(row[1])


def expire(db: Database, swept: int) -> None:
    """Deletes the groups whose newest event is gone, once retention has `swept` past it."""
    db.execute(
        "DELETE FROM answer_groups WHERE last_seq <= ? "
        "AND NOT EXISTS (SELECT 1 FROM events WHERE seq = last_seq)",
        [swept],
    )
