"""What people had filled in on an event that they skipped, or whose labels they took back."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from sqlite_utils import Database


class Draft(NamedTuple):
    choices: Mapping[str, int | None]  # By dimension. None is a blank.
    comment: str


EMPTY = Draft({}, "")


def put(db: Database, seq: int, annotator: str, draft: Draft) -> None:
    """Replaces the person's draft. An empty one removes it."""
    db.execute("DELETE FROM label_drafts WHERE (seq, annotator) = (?, ?)", [seq, annotator])
    if draft != EMPTY:
        db.execute(
            "INSERT INTO label_drafts SELECT seq, ?2, ?3, ?4 FROM texts WHERE seq = ?1",
            [seq, annotator, json.dumps(draft.choices), draft.comment],
        )


def get(db: Database, seq: int, annotator: str) -> Draft:
    query = "SELECT choices, comment FROM label_drafts WHERE (seq, annotator) = (?, ?)"
    row = db.execute(query, [seq, annotator]).fetchone()
    return Draft(json.loads(row[0]), row[1]) if row else EMPTY
