"""The events behind a count that no filter could find again, such as a cluster's."""

import json
from collections.abc import Iterable
from hashlib import blake2b

from sqlite_utils import Database

from monitor.errors import InputError
from monitor.store.database import json_text, transaction

_MOST_KEPT = 2_000


def save(db: Database, seqs: Iterable[int]) -> str:
    """Returns the id of these events of one app. The same events always get the same id."""
    members = json_text(sorted(seqs))
    name = blake2b(members.encode(), digest_size=6).hexdigest()
    if not db.execute("SELECT 1 FROM answer_groups WHERE id = ?", [name]).fetchone():
        with transaction(db):
            db.execute(
                "INSERT OR IGNORE INTO answer_groups SELECT NULL, ?1, app, ?2 FROM events "
                "WHERE seq IN (SELECT value FROM json_each(?2)) LIMIT 1",
                [name, members],
            )
            newest = "SELECT max(number) FROM answer_groups"
            db.execute(f"DELETE FROM answer_groups WHERE number <= ({newest}) - ?", [_MOST_KEPT])
    return name


def load(db: Database, name: str) -> tuple[str, list[int]]:
    """Returns the app and the events, some of which may since have been deleted."""
    if not (row := db.execute("SELECT app, seqs FROM answer_groups WHERE id = ?", [name]).fetchone()):
        raise InputError("no gap or group has that id, or no longer: take a new one from its page")
    return row[0], json.loads(row[1])
