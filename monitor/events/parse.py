"""Bytes into events: the one way in for every source."""

import json
import logging
import re
import traceback
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from monitor.config.events import EventField, EventSettings
from monitor.events.avro import FramedDecoder, RegistryUnavailableError, is_framed
from monitor.events.event import DEFAULT_APP, Defaults, Event, Rejection
from monitor.events.fields import NAMES, FieldFinder, folded
from monitor.events.otel.exports import ExportReader
from monitor.events.otel.joining import OPEN_TRACES, Trace
from monitor.events.otel.otlp import Span, json_spans, protobuf_spans
from monitor.events.otel.spans import SpanPart, span_parts
from monitor.events.records import ONLY_A_STEP, RecordReader, too_large
from monitor.events.redaction import Redactor
from monitor.events.values import BadRecordError, kind_of, load_json, plain, unpacked
from monitor.events.vendors import without_envelope

log = logging.getLogger(__name__)

Parsed = Event | Rejection | list[SpanPart]
Place = TypeVar("Place")

_KEY_FIELDS: tuple[EventField, ...] = ("id", "app", "timestamp")
_OTLP_JSON = re.compile(rb'\s*\{\s*"resourceSpans"')
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f]")


class EventParser:
    """Makes an event or a rejection of anything, redacted and fit for SQLite and JSON.

    Only RegistryUnavailableError is ever raised. Asking the registry blocks, so call this off the event loop.
    With `strict_labels` a broken label rejects the record; without, the record has no labels."""

    def __init__(self, settings: EventSettings, *, strict_labels: bool = False) -> None:
        self._settings = settings
        self._redactor = Redactor(settings)
        self._framed = FramedDecoder(settings)
        self._records = RecordReader(settings, self._redactor, strict_labels=strict_labels)
        self._finder = FieldFinder(settings.fields)
        self._exports = ExportReader(settings)
        self._unmasked = {
            name
            for field in _KEY_FIELDS
            for name in (*NAMES[field], folded(settings.fields.get(field, field)))
        }
        # A trace's parts are mapped and redacted already.
        unmapped = settings.model_copy(update={"fields": {}})
        self._joined = RecordReader(unmapped, Redactor(EventSettings()), strict_labels=False)

    def read(self, raw: bytes, defaults: Defaults) -> Parsed:
        """One message of any format. Spans give parts of any number of traces, or none, for `join`."""
        try:
            spans = protobuf_spans(raw)
            if spans and any(span.has_valid_ids for span in spans):
                return self._parts(spans)
            # A batch of spans holds many records, and each meets the limit when it is joined.
            if len(raw) > self._settings.max_record_bytes and not _OTLP_JSON.match(raw):
                raise BadRecordError(too_large(self._settings))
            record = self._decode(raw)
        except RegistryUnavailableError:
            raise
        except Exception as error:
            return self._rejection(error, defaults.app)
        return self.read_mapping(record, defaults)

    def join(self, parts: Sequence[SpanPart], defaults: Defaults) -> Event | Rejection:
        """Makes one event of a trace's parts. The event's id is the trace's."""
        try:
            trace = Trace(parts)
            record = trace.record()
            outcome = self._joined.read(record, defaults._replace(id=record["id"]))
            reason = trace.shortfall(record)
        except Exception as error:
            return self._rejection(error, defaults.app)
        if reason and trace.is_step:
            return Rejection(ONLY_A_STEP, outcome.id, outcome.app, is_step=True)
        return Rejection(reason, outcome.id, outcome.app) if reason else outcome

    def read_mapping(self, record: object, defaults: Defaults) -> Parsed:
        """As `read`, for a message that is decoded already."""
        try:
            record = without_envelope(record, self._finder)
            if (spans := json_spans(record)) is not None:
                return self._parts(spans)
            if not isinstance(record, Mapping):
                raise BadRecordError(f"the record is {kind_of(record)}, not an object")
            if span := self._exports.span(record):
                return self._parts([span])
            if spans := self._exports.trace(record):
                return self.join(self._parts(spans), defaults)
            return self._records.read(record, defaults)
        except Exception as error:
            return self._rejection(error, defaults.app)

    def joined(
        self,
        read: Iterable[tuple[Place, Parsed]],
        now: float,
        app_of: Callable[[Place], str] = lambda _: DEFAULT_APP,
    ) -> Iterator[tuple[Place, Event | Rejection, Trace | None]]:
        """Joins the traces among a file's records, each at the place of its first span.

        Memory is bounded, as a trace is taken as it is once many later ones have begun."""
        traces: OrderedDict[str, tuple[Place, list[SpanPart]]] = OrderedDict()

        def oldest(left: int) -> Iterator[tuple[Place, Event | Rejection, Trace]]:
            while len(traces) > left:
                place, parts = traces.popitem(last=False)[1]
                if (trace := Trace(parts)).is_rag:
                    yield place, self.join(parts, Defaults("", now, app_of(place))), trace

        for place, parsed in read:
            if isinstance(parsed, list):
                for part in parsed:
                    traces.setdefault(part.trace_id, (place, []))[1].append(part)
                yield from oldest(OPEN_TRACES)
            else:
                yield place, parsed, None
        yield from oldest(0)

    def _parts(self, spans: Sequence[Span]) -> list[SpanPart]:
        return span_parts(spans, self._settings.fields, self._redactor)

    def redact_raw(self, raw: bytes) -> bytes:
        """The redacted bytes to keep for a rejected record. If it decodes they are JSON, fit for a retry."""
        if not self._redactor.active:
            return raw
        try:
            record = self._decode(raw)
            cleaned = self._redactor.clean_value(record)
        except Exception:
            if _BINARY.search(raw):
                return b""  # Patterns cannot be trusted to find text in an unknown encoding.
            return self._redactor.clean_broken_json(raw.decode(errors="replace")).encode()
        if isinstance(record, Mapping):
            # Events keep these unmasked too, and a retry must arrive at the same key.
            for key, value in record.items():
                if key in cleaned and folded(key) in self._unmasked and isinstance(value, str | int):
                    cleaned[key] = plain(value)
        return json.dumps(cleaned, ensure_ascii=False).encode()

    def _decode(self, raw: bytes) -> Any:
        # A producer that serialises twice sends its JSON inside a JSON text.
        record = unpacked(self._framed.decode(raw) if is_framed(raw) else load_json(raw))
        return without_envelope(record, self._finder)

    def _rejection(self, error: Exception, app: str) -> Rejection:
        if isinstance(error, BadRecordError):
            return Rejection(self._redactor.clean(str(error)), app=app)
        # One odd record must not stop a stream. The error's message is left out, as it may quote the record.
        cause = type(error).__name__
        log.error("unexpected %s in a record\n%s", cause, "".join(traceback.format_tb(error.__traceback__)))
        return Rejection(f"the record could not be read: unexpected {cause}", app=app)
