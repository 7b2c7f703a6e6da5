"""Reads a file of labels. Labels on drawn events are live, and other rows with texts are reference gold."""

import json
import time
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any

from sqlite_utils import Database

from monitor.config import Settings
from monitor.errors import InputError
from monitor.events.event import DEFAULT_APP, DIMENSIONS, Defaults, Event, Rejection
from monitor.events.fields import FieldFinder
from monitor.events.files.reader import Row
from monitor.events.labels import read_labels
from monitor.events.parse import EventParser
from monitor.events.records import MAX_LABEL_LENGTH, read_id
from monitor.events.values import BadRecordError, is_blank, listed
from monitor.labels.exporting import FROM_A_LOG, REQUEST, requested_event, with_lists
from monitor.labels.messages import UNNAMED, field_of, labels_in
from monitor.store import labels, texts
from monitor.store.labels import Kind, Label

_ERRORS_SHOWN = 10
_NO_ID = "\t"  # A placeholder that cannot clash, as a real id is never blank.


@dataclass(slots=True)
class GoldFile:
    labels: list[Label] = field(default_factory=list)
    reference: dict[tuple[str, str], Event] = field(default_factory=dict)
    blank_rows: int = 0
    undrawn_traffic: int = 0  # Reference rows that are also stored as traffic, and so may have been picked.


class BadRowsError(InputError):
    def __init__(self, name: str, rows: list[tuple[str, str]]) -> None:
        shown = [f"  {position}: {cause}" for position, cause in rows[:_ERRORS_SHOWN]]
        more = [f"  and {len(rows) - _ERRORS_SHOWN} more"] if len(rows) > _ERRORS_SHOWN else []
        super().__init__("\n".join([f"nothing was imported from {name}:", *shown, *more]))
        self.rows = rows  # Each one's position and fault.


class GoldReader:
    """Reads one file. The options are defaults, for rows that have no such column."""

    def __init__(
        self,
        db: Database,
        settings: Settings,
        *,
        app: str = DEFAULT_APP,
        annotator: str = UNNAMED,
        by_model: bool = False,
        picked: bool = False,
    ) -> None:
        self._db = db
        self._app, self._annotator, self._by_model, self._picked = app, annotator, by_model, picked
        self._parser = EventParser(settings.events)
        self._finder = FieldFinder(settings.events.fields)
        self._own = settings.own_dimensions
        self._now = time.time()
        self._file = GoldFile()
        self._first_seen: dict[Label, tuple[int | None, str]] = {}

    def read(self, rows: Iterable[Row], name: str) -> GoldFile:
        """Stores nothing. Raises InputError, naming the rows at fault, unless the whole file is good."""
        errors, columns = [], {}
        for row in rows:
            columns.update(dict.fromkeys(row.fields))
            try:
                self._add(row)
            except BadRecordError as error:
                errors.append((row.position, str(error)))
        if errors:
            raise BadRowsError(name, errors)
        if not self._file.labels:
            raise InputError(
                f"{name} holds no labels: put 1 or 0 under {', '.join(DIMENSIONS)}. It has {listed(columns)}"
            )
        return self._file

    def _add(self, row: Row) -> None:
        if row.error:
            raise BadRecordError(row.error)
        if not read_labels(row.fields, self._own):
            self._file.blank_rows += 1
            return
        app, event_id, kind = self._subject(row.fields)
        for given in labels_in(row.fields, app, event_id, self._annotator, own=self._own):
            label = replace(
                given,
                kind=kind,
                by_model=given.by_model or self._by_model,
                picked=given.picked or self._picked,
            )
            value, position = self._first_seen.setdefault(
                replace(label, value=None), (label.value, row.position)
            )
            if value != label.value:
                raise BadRecordError(
                    f"{position} gives the same event the opposite {label.dimension}: "
                    "if two people labelled it, name them in a column `annotator`"
                )
            self._file.labels.append(label)

    def _subject(self, fields: Mapping[str, Any]) -> tuple[str, str, Kind]:
        """The event that a row labels."""
        if requested := requested_event(self._db, field_of(fields, REQUEST)):
            return requested.app, requested.id, "traffic"
        at_random = str(field_of(fields, REQUEST)).strip().lower().startswith(FROM_A_LOG)
        fields = with_lists(fields) if at_random else fields
        found = self._finder.find(fields)
        app = read_id(found.get("app"), "app", MAX_LABEL_LENGTH) or self._app
        event_id = read_id(found.get("id")) or read_id(field_of(fields, "event_id"))
        if event_id and is_blank(found.get("query")) and is_blank(found.get("answer")):
            return app, event_id, "traffic"
        event = self._parser.read_mapping(fields, Defaults(event_id or _NO_ID, self._now, app))
        if isinstance(event, list):
            raise BadRecordError("the row holds spans, and no event to label")
        traffic = labels.find_target(self._db, app, event_id, "traffic") if event_id else None
        if traffic and not isinstance(event, Rejection) and self._is_another_event(traffic.seq, event):
            traffic = None
        if event_id and traffic and traffic.drawn:
            return app, event_id, "traffic"
        if isinstance(event, Rejection):
            raise BadRecordError(event.reason)
        event = event if event_id else replace(event, id=_content_id(event))
        self._add_reference(event)
        self._file.undrawn_traffic += traffic is not None and not at_random
        return event.app, event.id, "gold"

    def _is_another_event(self, seq: int, event: Event) -> bool:
        """Whether the texts differ despite the same id, as when gold and traffic both count from 1."""
        stored = texts.load_events(self._db, [seq]).get(seq)
        if stored is None:
            return False
        ours, theirs = (set(f"{each.query} {each.answer}".casefold().split()) for each in (stored, event))
        return 2 * len(ours & theirs) < len(ours | theirs)

    def _add_reference(self, event: Event) -> None:
        earlier = self._file.reference.setdefault((event.app, event.id), event)
        where = "an earlier row"
        if earlier is event and (stored := labels.find_target(self._db, event.app, event.id, "gold")):
            earlier = texts.load_events(self._db, [stored.seq]).get(stored.seq, event)
            where = "a row imported before"
        if _wording(earlier)[:2] != _wording(event)[:2]:
            raise BadRecordError(
                f"{where} has this id but another query or answer: give each row its own id, or none at all"
            )


class QueueReader(GoldReader):
    """Reads a file whose rows must all be about drawn events."""

    def _subject(self, fields: Mapping[str, Any]) -> tuple[str, str, Kind]:
        app, event_id, kind = super()._subject(fields)
        target = labels.find_target(self._db, app, event_id, kind)
        if not (target and target.drawn):
            raise BadRecordError(
                f"this is no event of the queue: keep the column `{REQUEST}` as it was downloaded"
            )
        return app, event_id, kind


def _content_id(event: Event) -> str:
    """An id from the row's words, which ignores the file's format, line ends and encoding of accents."""
    return f"gold-{blake2b(json.dumps(_wording(event)).encode(), digest_size=8).hexdigest()}"


def _wording(event: Event) -> list[list[str]]:
    context = " ".join(event.contexts or ())
    return [
        unicodedata.normalize("NFC", text).split()
        for text in (event.query, event.answer, context, *(turn.content for turn in event.history))
    ]
