"""Uploaded spreadsheets, with their labels and what each label replaced."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Literal, NamedTuple

from sqlite_utils import Database

from monitor.store.labels import Label

Status = Literal["previewed", "stored", "undone"]


class Upload(NamedTuple):
    number: int
    file_name: str
    status: Status
    uploaded_at: float
    events: int
    labels: int


def add(db: Database, uploader: str, file_name: str, now: float) -> int:
    row = db.execute(
        "INSERT INTO label_uploads VALUES (NULL, ?, ?, 'previewed', ?) RETURNING id",
        [uploader, file_name, now],
    ).fetchone()
    return int(row[0])


def put_labels(db: Database, number: int, status: Status, rows: Iterable[tuple[Label, int | None]]) -> None:
    """Replaces the upload's labels. Each comes with the annotator's earlier value."""
    db.execute("UPDATE label_uploads SET status = ? WHERE id = ?", [status, number])
    db.execute("DELETE FROM uploaded_labels WHERE upload = ?", [number])
    db.conn.executemany(
        "INSERT INTO uploaded_labels "
        "SELECT :upload, seq, :dimension, :annotator, :by_model, :picked, :settles, :value, :earlier "
        "FROM events WHERE (app, id, kind) = (:app, :event_id, 'traffic')",
        [asdict(label) | {"upload": number, "earlier": earlier} for label, earlier in rows],
    )


def labels_of(db: Database, number: int) -> list[tuple[Label, int | None]]:
    rows = db.query(
        "SELECT app, id AS event_id, dimension, annotator, by_model, picked, settles, value, earlier "
        "FROM uploaded_labels AS u JOIN events USING (seq) WHERE upload = ? ORDER BY u.rowid",
        [number],
    )
    return [(Label(**row), earlier) for row in rows for earlier in [row.pop("earlier")]]


def made_by(db: Database, uploader: str) -> list[Upload]:
    """Returns this person's uploads, newest first."""
    rows = db.execute(
        "SELECT id, file_name, status, uploaded_at, count(DISTINCT seq), count(seq) FROM label_uploads "
        "LEFT JOIN uploaded_labels ON upload = id WHERE uploader = ? GROUP BY id ORDER BY id DESC",
        [uploader],
    )
    return list(map(Upload._make, rows))


def expire(db: Database, before: float) -> None:
    db.execute("DELETE FROM label_uploads WHERE uploaded_at < ?", [before])
