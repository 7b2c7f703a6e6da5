"""What `run` would read, without storing any of it."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from monitor.config import Settings
from monitor.errors import InputError
from monitor.events.event import Event, Rejection
from monitor.events.otel.joining import Trace
from monitor.events.otel.otlp import protobuf_spans
from monitor.events.parse import EventParser
from monitor.events.values import TooLargeError
from monitor.pipeline.admission import Admission
from monitor.sources import open_source
from monitor.sources.source import CHUNK_BYTES, Positions, Record
from monitor.store import state
from monitor.store.database import open_database

_SAMPLE = 100
_RECORDS_A_READ = 10  # Few, so that every partition gets a turn.
_TIMEOUT_SECONDS = 15
_LARGEST_REQUEST = 16_000_000
_FIXED_BYTES = 1_500  # An event's row, scores, embedding and index entries.
_TEXT_FACTOR = 1.4  # Page overhead and stored claims make a text this much larger.


@dataclass(frozen=True, slots=True)
class Reading:
    """What a record, or a trace that may be spread over several, would become."""

    record: Record  # The first, of several.
    outcome: Event | Rejection
    trace: Trace | None = None


@dataclass(frozen=True, slots=True)
class Preview:
    records: list[Record]
    readings: list[Reading]
    backlog: int
    resumes: bool  # Whether reading starts from positions stored in the database.

    @property
    def events(self) -> list[Event]:
        return [each.outcome for each in self.readings if isinstance(each.outcome, Event)]

    @property
    def bytes_an_event(self) -> float | None:
        """At most, as passages are stored once and a longer log repeats more of them."""
        events = self.events
        passages = {text for event in events for text in (*(event.contexts or ()), event.instructions or "")}
        texts = (*passages, *(event.query + event.answer for event in events))
        size = sum(len(text.encode()) for text in texts) or sum(len(record.raw) for record in self.records)
        return _FIXED_BYTES + _TEXT_FACTOR * size / len(events or self.records) if size else None


async def preview(settings: Settings) -> Preview:
    stored: Positions = {}
    if settings.store.path.exists():
        with closing(open_database(settings.store.path, migrate=False)) as db:
            stored = state.positions(db)
    records, backlog = await _first_records(settings, stored)
    if not records and settings.source.url != "-":  # Nothing is new, but older records show the format too.
        earliest = settings.source.model_copy(update={"since": "earliest"})
        records, _ = await _first_records(settings.model_copy(update={"source": earliest}), {})
    return Preview(records, list(readings(records, settings, time.time())), backlog, bool(stored))


def readings(records: Iterable[Record], settings: Settings, now: float) -> Iterator[Reading]:
    """Steps that give no answer are left out, as they are neither events nor faults."""
    admission = Admission(settings)
    read = ((record, admission.read(record, now)) for record in records)
    for record, outcome, trace in EventParser(settings.events).joined(read, now, lambda record: record.app):
        if not (isinstance(outcome, Rejection) and outcome.is_step):
            yield Reading(record, outcome, trace)


def _saved_request(settings: Settings) -> Record | None:
    """The file as one record, if it is an OTLP request in protobuf, which has no lines to be read by."""
    path = Path(settings.source.url or "")
    try:
        is_small_file = path.is_file() and path.stat().st_size <= _LARGEST_REQUEST
        if is_small_file and protobuf_spans(raw := path.read_bytes()):
            return Record(raw=raw, stream=str(path), position=str(path), id=path.name)
    except (OSError, TooLargeError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    return None


async def _first_records(settings: Settings, stored: Positions) -> tuple[list[Record], int]:
    """Returns the first records and the backlog's size."""
    if request := _saved_request(settings):
        return [request], 1
    source = open_source(settings, stored, once=True)
    records: list[Record] = []
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    try:
        while (
            len(records) < _SAMPLE
            and sum(len(record.raw) for record in records) < CHUNK_BYTES
            and not source.exhausted
            and (source.problem or time.monotonic() < deadline)
        ):
            records += [each for each in (await source.read(_RECORDS_A_READ)).records if not each.is_label]
        return records[:_SAMPLE], len(records) + sum(source.lag.values())
    finally:
        await source.close()
