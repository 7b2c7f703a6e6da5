"""A filled-in spreadsheet of the queue: previewed, stored and perhaps undone, all by its sender."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlite_utils import Database

from monitor.errors import InputError
from monitor.labels.record import record_labels
from monitor.store import labels
from monitor.store.database import transaction
from monitor.store.labelling import uploads
from monitor.store.labelling.uploads import Status
from monitor.store.labels import Label
from monitor.times import DAY, clock

DAYS_KEPT = 30


def preview(db: Database, uploader: str, file_name: str, given: Sequence[Label]) -> dict[str, Any]:
    """Keeps the labels aside, where no estimate sees them, and says what storing them would change."""
    with transaction(db):
        rows = _with_earlier(db, list(dict.fromkeys(given)))
        uploads.expire(db, clock.now() - DAYS_KEPT * DAY)
        number = uploads.add(db, uploader, file_name, clock.now())
        uploads.put_labels(db, number, "previewed", rows)
    answers: dict[str, Counter[int | None]] = {}
    for label, _ in rows:
        answers.setdefault(label.dimension, Counter())[label.value] += 1
    return {
        "number": number,
        "events": len({(label.app, label.event_id) for label in given}),
        "new": sum(earlier is None for _, earlier in rows),
        "changed": sum(earlier not in (None, label.value) for label, earlier in rows),
        "unchanged": sum(earlier == label.value for label, earlier in rows),
        "annotators": Counter(label.annotator for label, _ in rows),
        "answers": answers,  # By dimension, how often each value was given.
    }


def store(db: Database, uploader: str, number: int) -> None:
    """The upload keeps only the labels that it changed, as those are all that it can undo."""
    with transaction(db):
        if _status(db, uploader, number) == "previewed":
            given = [label for label, _ in uploads.labels_of(db, number)]
            changed = [(new, old) for new, old in _with_earlier(db, given) if new.value != old]
            uploads.put_labels(db, number, "stored", changed)
            record_labels(db, given)


def undo(db: Database, uploader: str, number: int) -> None:
    """Restores what the upload replaced, except where its label has been changed again since."""
    with transaction(db):
        if _status(db, uploader, number) == "stored":
            rows = uploads.labels_of(db, number)
            standing = [
                (label, old) for label, old in rows if labels.current_value(db, label) == label.value != old
            ]
            record_labels(db, [replace(label, value=earlier) for label, earlier in standing])
            uploads.put_labels(db, number, "undone", standing)


def _with_earlier(db: Database, given: Sequence[Label]) -> list[tuple[Label, int | None]]:
    return [(label, labels.current_value(db, label)) for label in given]


def _status(db: Database, uploader: str, number: int) -> Status:
    for upload in uploads.made_by(db, uploader):
        if upload.number == number:
            return upload.status
    raise InputError(f"that upload is someone else's, or over {DAYS_KEPT} days old")
