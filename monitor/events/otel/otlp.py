"""Reads the spans of OTLP trace messages, in protobuf or JSON."""

import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from monitor.events.values import BadRecordError

_FIRST_FIELD = b"\n"  # The tag of resource_spans, with which every protobuf message starts.
_TRACE_ID_BYTES = 16
_ERROR_CODES = (2, "STATUS_CODE_ERROR")
_HEX_ID = re.compile(r"(?:[0-9a-fA-F]{16}){0,2}")


@dataclass(frozen=True, slots=True, kw_only=True)
class Span:
    trace_id: str  # Ids are hex.
    span_id: str
    parent_id: str  # Empty for the root.
    name: str
    start: float
    end: float
    failed: bool
    truncated: bool  # The SDK dropped attributes, to stay within its limit.
    attributes: Mapping[str, Any]  # The span's own, and its resource's where the span has none.
    events: tuple[tuple[str, Mapping[str, Any]], ...]
    is_exported: bool = False  # It is from a tracing tool's file, which dates a trace by its start.

    @property
    def has_valid_ids(self) -> bool:
        return len(self.trace_id) == 2 * _TRACE_ID_BYTES and bool(self.trace_id.strip("0") and self.span_id)


def protobuf_spans(raw: bytes) -> list[Span] | None:
    """The spans of an OTLP protobuf message, or None if the bytes are not one."""
    if not raw.startswith(_FIRST_FIELD):
        return None
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    try:
        message = TracesData.FromString(raw)
    except (DecodeError, ValueError):
        return None
    return [
        Span(
            trace_id=span.trace_id.hex(),
            span_id=span.span_id.hex(),
            parent_id=span.parent_span_id.hex() if any(span.parent_span_id) else "",
            name=span.name,
            start=span.start_time_unix_nano / 1e9,
            end=span.end_time_unix_nano / 1e9,
            failed=span.status.code in _ERROR_CODES,
            truncated=span.dropped_attributes_count > 0,
            attributes=shared | _protobuf_attributes(span.attributes),
            events=tuple((event.name, _protobuf_attributes(event.attributes)) for event in span.events),
        )
        for resource in message.resource_spans
        for shared in [_protobuf_attributes(resource.resource.attributes)]
        for scope in resource.scope_spans
        for span in scope.spans
    ]


def _protobuf_attributes(pairs: Any) -> dict[str, Any]:
    return {pair.key: _protobuf_value(pair.value) for pair in pairs}


def _protobuf_value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_protobuf_value(each) for each in value.array_value.values]
    if kind == "kvlist_value":
        return _protobuf_attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind and kind != "bytes_value" else None


def json_spans(record: object) -> list[Span] | None:
    """The spans of a decoded OTLP JSON message, or None if the record is not one."""
    if not isinstance(record, dict) or "resourceSpans" not in record:
        return None
    try:
        return list(_json_spans(record))
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise BadRecordError("the record has resourceSpans, but is not valid OTLP JSON") from None


def _json_spans(record: Mapping[str, Any]) -> Iterator[Span]:
    for resource in record["resourceSpans"] or ():
        shared = _json_attributes((resource.get("resource") or {}).get("attributes"))
        for span in (span for scope in resource.get("scopeSpans") or () for span in scope.get("spans") or ()):
            parent_id = _hex(span.get("parentSpanId") or "")
            yield Span(
                trace_id=_hex(span["traceId"]),
                span_id=_hex(span["spanId"]),
                parent_id=parent_id if parent_id.strip("0") else "",
                name=str(span.get("name") or ""),
                start=int(span.get("startTimeUnixNano") or 0) / 1e9,
                end=int(span.get("endTimeUnixNano") or 0) / 1e9,
                failed=(span.get("status") or {}).get("code") in _ERROR_CODES,
                truncated=int(span.get("droppedAttributesCount") or 0) > 0,
                attributes=shared | _json_attributes(span.get("attributes")),
                events=tuple(
                    (str(event.get("name")), _json_attributes(event.get("attributes")))
                    for event in span.get("events") or ()
                ),
            )


def _hex(text: str) -> str:
    """OTLP writes ids in hex, and protobuf's own JSON in base64. What is neither is no id."""
    if _HEX_ID.fullmatch(text):
        return text.lower()
    with suppress(ValueError):
        return base64.b64decode(text, validate=True).hex()
    return ""


def _json_attributes(pairs: Any) -> dict[str, Any]:
    return {str(pair.get("key")): _json_value(pair.get("value") or {}) for pair in pairs or ()}


def _json_value(value: Mapping[str, Any]) -> Any:
    if "arrayValue" in value:
        return [_json_value(each) for each in value["arrayValue"].get("values") or ()]
    if "kvlistValue" in value:
        return _json_attributes(value["kvlistValue"].get("values"))
    if "intValue" in value:
        return int(value["intValue"])
    return next((value[key] for key in ("stringValue", "boolValue", "doubleValue") if key in value), None)
