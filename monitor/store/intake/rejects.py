"""Records that could not be read, and events that failed a judge."""

from dataclasses import astuple, dataclass
from typing import Literal

from sqlite_utils import Database


@dataclass(frozen=True, slots=True, kw_only=True)
class Reject:
    app: str
    event_id: str
    kind: Literal["traffic", "gold", "label"]
    position: str
    reason: str
    raw: bytes | None = None
    seq: int | None = None
    timestamp: float
    received_at: float


def add(db: Database, reject: Reject) -> None:
    db.execute("INSERT INTO rejects VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", astuple(reject))


def newest(db: Database, app: str | None, limit: int) -> list[Reject]:
    return list(_numbered(db, app, "ORDER BY id DESC LIMIT ?", limit).values())


def count_by_reason(db: Database, app: str | None) -> list[tuple[str, str, int]]:
    query = "SELECT kind, reason, count(*) FROM rejects WHERE app = coalesce(?, app) GROUP BY kind, reason"
    return db.execute(query, [app]).fetchall()


def between(db: Database, after: int, last: int, app: str | None, limit: int) -> dict[int, Reject]:
    """Returns the rejects numbered in (after, last], oldest first."""
    return _numbered(db, app, "AND id > ? AND id <= ? ORDER BY id LIMIT ?", after, last, limit)


def last_number(db: Database) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM rejects").fetchone()[0])


def remove(db: Database, number: int) -> bool:
    return bool(db.execute("DELETE FROM rejects WHERE id = ?", [number]).rowcount)


def set_reason(db: Database, number: int, reason: str) -> None:
    db.execute("UPDATE rejects SET reason = ? WHERE id = ?", [reason, number])


def _numbered(db: Database, app: str | None, clause: str, *parameters: int) -> dict[int, Reject]:
    rows = db.query(f"SELECT * FROM rejects WHERE app = coalesce(?, app) {clause}", [app, *parameters])
    return {row.pop("id"): Reject(**row) for row in rows}
