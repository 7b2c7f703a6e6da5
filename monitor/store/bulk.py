"""Many rows in one statement, which takes SQLite a fraction of the time of one statement each."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from pydantic_core import to_json
from sqlite_utils import Database

# Few sizes, so that each statement is compiled once.
_ROWS_AT_ONCE = (256, 16, 1)


def insert(db: Database, statement: str, rows: Sequence[Sequence[object]]) -> list[Any]:
    """`statement` has {} in the place of the rows. Returns what it returns."""
    returned, done = [], 0
    for size in _ROWS_AT_ONCE:
        while len(rows) - done >= size:
            marks = ",".join([f"({','.join('?' * len(rows[0]))})"] * size)
            returned += db.conn.execute(
                statement.format(marks), [*chain(*rows[done : done + size])]
            ).fetchall()
            done += size
    return returned


def json_text(value: object) -> str:
    """Several times as fast as the standard library's, and it takes dataclasses."""
    return to_json(value).decode()
