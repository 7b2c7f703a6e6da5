"""Reads the spans of OTLP trace messages, in protobuf or JSON."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from monitor.events.values import LARGEST_HELD, BadRecordError, TooLargeError

MOST_SPANS = 50_000
_MOST_MESSAGES = (
    1_000_000  # Spans, attributes, events and so on. An empty one takes 2 bytes, and 200 once parsed.
)
_TOO_MANY_SPANS = f"it holds more than {MOST_SPANS:,} spans: send smaller batches"
_FIRST_FIELD = b"\n"  # The tag of resource_spans, with which every protobuf message starts.
_VARINT, _WITH_LENGTH, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}  # Wire types.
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
    """The spans of an OTLP protobuf message, or None if the bytes are not one. Raises TooLargeError."""
    if not raw.startswith(_FIRST_FIELD):
        return None
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    try:
        if len(raw) > 2 * MOST_SPANS:
            _check_counts(raw, TracesData.DESCRIPTOR)
        message = TracesData.FromString(raw)
    except TooLargeError:
        raise
    except (DecodeError, ValueError, IndexError):
        return None
    # Its JSON form leaves out what is empty, so a missing id is not the fault that it is in a JSON message.
    return list(_spans(MessageToDict(message), _from_base64, traceId="", spanId=""))


def _within_limits(resources: Iterable[Mapping[str, Any]]) -> Iterator[tuple[dict[str, Any], Any]]:
    """Each span with its resource's attributes, of which it will get a copy."""
    count = copied = 0
    for each in resources:
        shared = _attributes((each.get("resource") or {}).get("attributes"))
        spans = [span for scope in each.get("scopeSpans") or () for span in scope.get("spans") or ()]
        count, copied = count + len(spans), copied + len(spans) * len(repr(shared))
        if count > MOST_SPANS:
            raise TooLargeError(_TOO_MANY_SPANS)
        if copied > LARGEST_HELD:
            raise TooLargeError(
                "its resources' attributes are too large for so many spans: send smaller batches"
            )
        yield from ((shared, span) for span in spans)


def _check_counts(raw: bytes, descriptor: Any) -> None:
    """Counts the nested messages in protobuf's wire format, as its parser has no limit on memory."""
    inside, at, messages, spans = [(len(raw), descriptor.fields_by_number)], 0, 0, 0
    while at < len(raw):
        while at >= inside[-1][0]:
            inside.pop()
        tag, at = _varint(raw, at)
        if tag & 7 in _FIXED_SIZES:
            at += _FIXED_SIZES[tag & 7]
            continue
        if tag & 7 not in (_VARINT, _WITH_LENGTH):
            raise ValueError("OTLP has no other kind of field")
        length, at = _varint(raw, at)
        if tag & 7 == _VARINT:
            continue
        if (field := inside[-1][1].get(tag >> 3)) and (kind := field.message_type):
            inside.append((at + length, kind.fields_by_number))
            messages, spans = messages + 1, spans + (kind.name == "Span")
            if spans > MOST_SPANS:
                raise TooLargeError(_TOO_MANY_SPANS)
            if messages > _MOST_MESSAGES:
                raise TooLargeError("its spans hold too many attributes and events: send smaller batches")
        else:
            at += length


def _varint(raw: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value, at = value | (raw[at] & 127) << shift, at + 1
        if raw[at - 1] < 128:
            return value, at
    raise ValueError("a number is too long")


def json_spans(record: object) -> list[Span] | None:
    """The spans of a decoded OTLP JSON message, or None if the record is not one."""
    if not isinstance(record, dict) or "resourceSpans" not in record:
        return None
    try:
        return list(_spans(record, _hex))
    except TooLargeError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise BadRecordError("the record has resourceSpans, but is not valid OTLP JSON") from None


def _spans(message: Mapping[str, Any], read_id: Callable[[str], str], **defaults: str) -> Iterator[Span]:
    for shared, given in _within_limits(message.get("resourceSpans") or ()):
        span = {**defaults, **given}
        parent_id = read_id(span.get("parentSpanId") or "")
        yield Span(
            trace_id=read_id(span["traceId"]),
            span_id=read_id(span["spanId"]),
            parent_id=parent_id if parent_id.strip("0") else "",
            name=str(span.get("name") or ""),
            start=int(span.get("startTimeUnixNano") or 0) / 1e9,
            end=int(span.get("endTimeUnixNano") or 0) / 1e9,
            failed=(span.get("status") or {}).get("code") in _ERROR_CODES,
            truncated=int(span.get("droppedAttributesCount") or 0) > 0,
            attributes=shared | _attributes(span.get("attributes")),
            events=tuple(
                (str(event.get("name", "")), _attributes(event.get("attributes")))
                for event in span.get("events") or ()
            ),
        )


def _hex(text: str) -> str:
    """OTLP writes ids in hex, and protobuf's own JSON in base64. What is neither is no id."""
    if _HEX_ID.fullmatch(text):
        return text.lower()
    with suppress(ValueError):
        return _from_base64(text)
    return ""


def _from_base64(text: str) -> str:
    return base64.b64decode(text, validate=True).hex()


def _attributes(pairs: Any) -> dict[str, Any]:
    return {str(pair.get("key", "")): _value(pair.get("value") or {}) for pair in pairs or ()}


def _value(value: Mapping[str, Any]) -> Any:
    if "arrayValue" in value:
        return [_value(each) for each in value["arrayValue"].get("values") or ()]
    if "kvlistValue" in value:
        return _attributes(value["kvlistValue"].get("values"))
    if "intValue" in value:
        return int(value["intValue"])
    if value.get("doubleValue") in ("NaN", "Infinity", "-Infinity"):  # JSON has no such numbers.
        return float(value["doubleValue"])
    return next((value[key] for key in ("stringValue", "boolValue", "doubleValue") if key in value), None)
