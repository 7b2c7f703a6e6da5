"""Reads the spans of what tracing tools export: a row for each span, or a record for each trace."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from zoneinfo import ZoneInfo

from monitor.config.events import EventSettings
from monitor.events.fields import NAMES, first_at, folded
from monitor.events.labels import holds_labels
from monitor.events.otel.otlp import Span
from monitor.events.records import read_id
from monitor.events.timestamps import read_timestamp
from monitor.events.values import is_blank, unpacked


@dataclass(frozen=True, slots=True, kw_only=True)
class Export:
    """Each text is a list of dotted paths, separated by spaces, of which the first with a value counts."""

    name: str
    marks: frozenset[str]  # A span has one of these keys, which may be null.
    kind: str
    trace_id: str
    span_id: str
    parent_id: str
    start: str = "start_time"
    end: str = "end_time"
    status: str = "status_code status.code status"
    attributes: Mapping[str, str] = field(default_factory=dict)  # Besides those in the row's `attributes`.
    spans: str = ""  # Where the record of a whole trace lists them.
    own_id: str = ""  # That record's id.


EXPORTS = (
    Export(
        name="Phoenix",
        marks=frozenset({"span_kind", "parent_id"}),
        kind="span_kind attributes.openinference.span.kind",
        trace_id="context.trace_id",
        span_id="context.span_id id",
        parent_id="parent_id",
    ),
    Export(
        name="Langfuse",
        marks=frozenset({"parentObservationId", "parent_observation_id"}),
        kind="type",
        trace_id="traceId",
        span_id="id",
        parent_id="parentObservationId",
        start="startTime timestamp",
        end="endTime",
        status="level",
        attributes={
            "input.value": "input",
            "output.value": "output",
            "llm.model_name": "model",
            "session.id": "sessionId",
            "user.id": "userId",
        },
        spans="observations",
        own_id="id",
    ),
    Export(
        name="LangSmith",
        marks=frozenset({"inputs"}),
        kind="run_type",
        trace_id="trace_id",
        span_id="id",
        parent_id="parent_run_id",
        attributes={"input.value": "inputs", "output.value": "outputs", "metadata": "extra.metadata"},
        spans="child_runs",
        own_id="id",
    ),
    Export(
        name="MLflow",
        marks=frozenset({"attributes"}),
        kind="attributes.mlflow.spanType",
        trace_id="trace_id context.trace_id",
        span_id="span_id context.span_id",
        parent_id="parent_span_id parent_id",
        start="start_time_unix_nano start_time request_time timestamp_ms info.request_time info.timestamp_ms",
        end="end_time_unix_nano end_time",
        attributes={"input.value": "request", "output.value": "response"},
        spans="spans data.spans",
        own_id="trace_id request_id info.trace_id info.request_id",
    ),
)
_OWN_FIELDS = {"rag.app": "app", "rag.variant": "variant", "rag.feedback": "feedback"}
_TELLING_KEYS = {key for each in EXPORTS for key in (*each.marks, *each.spans.replace(".", " ").split())}
_SPAN_KEYS = ("input", "output", "response", "context", "input.value", "output.value", "retrieval.documents")
_EVENT_KEYS = {*NAMES["query"], *NAMES["answer"], *NAMES["contexts"], *NAMES["reference"], "labels"} - {
    folded(prefix + key) for prefix in ("", "attributes.", "gen_ai.") for key in _SPAN_KEYS
}
_PAYLOADS = ("input.value", "output.value", "metadata", "mlflow.", "gen_ai.")  # These are never flattened.
_ROOT = "trace"


def may_hold_spans(record: Mapping[str, Any]) -> bool:
    """False for a row that someone made into an event, by giving it an event's fields or labels."""
    if _TELLING_KEYS.isdisjoint(record):
        return False
    return not any(folded(key) in _EVENT_KEYS or holds_labels(str(key)) for key in record)


def whole_trace(record: Mapping[str, Any]) -> tuple[Export, list[Mapping[str, Any]]] | None:
    """The format and the spans of a record that holds a trace with all of them."""
    for export in EXPORTS if may_hold_spans(record) else ():
        rows = _listed(record, export)
        if any(not export.marks.isdisjoint(row) and first_at(row, export.kind) for row in rows):
            for row in rows:  # LangSmith nests them, so the list grows.
                rows += _listed(row, export)
            return export, rows
    return None


def _listed(record: Mapping[str, Any], export: Export) -> list[Mapping[str, Any]]:
    rows = unpacked(first_at(record, export.spans))
    return [row for row in map(unpacked, rows) if isinstance(row, Mapping)] if isinstance(rows, list) else []


class ExportReader:
    def __init__(self, settings: EventSettings) -> None:
        self._zone, self._order = ZoneInfo(settings.timezone), settings.date_order
        self._is_mapped = bool(settings.fields.keys() & {"query", "answer", "contexts"})

    def trace(self, record: Mapping[str, Any]) -> list[Span] | None:
        """The spans of a whole trace, under a root that holds the trace's own input and output."""
        if self._is_mapped or (found := whole_trace(record)) is None:
            return None
        export, rows = found
        head = {**inner, **record} if isinstance(inner := record.get("trace"), Mapping) else record
        if (trace_id := read_id(first_at(head, export.own_id))) is None:
            return None
        root = self._span(head, export, trace_id, _ROOT, kind="chain")
        spans = [
            self._span(row, export, trace_id, read_id(first_at(row, export.span_id)) or str(number))
            for number, row in enumerate(rows)
        ]
        ids = {span.span_id for span in spans}
        start = root.start or min(span.start for span in spans)
        end = max(start, *(span.end for span in (root, *spans)))
        return [
            replace(root, parent_id="", start=start, end=end),
            *(span if span.parent_id in ids else replace(span, parent_id=_ROOT) for span in spans),
        ]

    def span(self, row: Mapping[str, Any]) -> Span | None:
        """The span that a row is, if it is one and no more."""
        for export in EXPORTS if may_hold_spans(row) and not self._is_mapped else ():
            if not export.marks.isdisjoint(row) and first_at(row, export.kind):
                trace_id, span_id = (read_id(first_at(row, at)) for at in (export.trace_id, export.span_id))
                if trace_id and span_id and not _listed(row, export):
                    return self._span(row, export, trace_id, span_id)
        return None

    def _span(
        self, row: Mapping[str, Any], export: Export, trace_id: str, span_id: str, kind: str = ""
    ) -> Span:
        start, end = (
            read_timestamp(first_at(row, at), self._zone, self._order) for at in (export.start, export.end)
        )
        named = {name: first_at(row, paths) for name, paths in {**_OWN_FIELDS, **export.attributes}.items()}
        if isinstance(metadata := unpacked(row.get("metadata")), Mapping):
            # Langfuse keeps a span's raw attributes here, texts included, and metadata outlives texts.
            named["metadata"] = named.get("metadata") or {
                name: each for name, each in metadata.items() if name != "attributes"
            }
        attributes = dict(_flattened("", {**row, **named, "span_kind": kind or first_at(row, export.kind)}))
        return Span(
            trace_id=trace_id,
            span_id=span_id,
            parent_id=read_id(first_at(row, export.parent_id)) or "",
            name=str(row.get("name") or ""),
            start=start or 0.0,
            end=end or start or 0.0,
            failed=str(first_at(row, export.status)).upper().endswith("ERROR"),
            truncated=False,
            attributes=attributes,
            events=(),
            is_exported=True,
        )


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Attributes as OTLP has them, such as retrieval.documents.0.document.content."""
    if name == "attributes" or name.endswith(("documents", "messages")):
        value = unpacked(value)
    is_attribute = name in ("", "attributes") or name.startswith("attributes.")
    key = name.removeprefix("attributes.")
    if is_attribute and value and isinstance(value, Mapping | list) and not key.startswith(_PAYLOADS):
        for step, each in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _flattened(f"{name}.{step}" if name else str(step), each)
    elif not is_blank(value):
        yield key, value
