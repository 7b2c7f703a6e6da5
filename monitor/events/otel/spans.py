"""What each span adds to its trace's event, in the form in which it waits for the rest."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from monitor.config.events import EventField
from monitor.events.fields import follow
from monitor.events.otel.conventions import Role, content_of, cost_of, feedback_of, is_tool, role_of
from monitor.events.otel.otlp import Span
from monitor.events.redaction import Redactor
from monitor.events.values import BadRecordError, plain, unpacked

# Attributes that name the event, after any path in the settings.
NAMING: dict[EventField, tuple[str, ...]] = {
    "app": ("rag.app", "metadata.app"),
    "variant": ("rag.variant", "metadata.variant"),
    "conversation_id": ("session.id", "gen_ai.conversation.id", "metadata.session_id", "metadata.thread_id"),
}
_METADATA = {
    "service.name": "service",
    "service.version": "service_version",
    "user.id": "user_id",
    "gen_ai.request.model": "model",
    "llm.model_name": "model",
    "langfuse.observation.model.name": "model",
    "langfuse.release": "release",
    "langfuse.environment": "environment",
}
_NAME_LENGTH = 100
# OpenLLMetry, Langfuse and Vercel write an attribute for each key of the metadata.
_PROPERTY = re.compile(
    r"(?:traceloop\.association\.properties|langfuse\.(?:trace|observation)\.metadata|ai\.telemetry\.metadata)\."
)
_WORTH_KEEPING = {"query", "answer", "cost", "feedback"}


@dataclass(frozen=True, slots=True, kw_only=True)
class SpanPart:
    """What one span adds to its trace's event, redacted."""

    trace_id: str
    span_id: str
    parent_id: str  # Empty for the root.
    role: Role
    start: float
    end: float
    failed: bool = False
    fault: str | None = None  # Why the span's content could not be read.
    fields: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return str(self.fields.get("span_name", ""))

    @property
    def is_exported(self) -> bool:
        return "timestamp" in self.fields

    def to_json(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))


def span_parts(spans: Sequence[Span], paths: Mapping[EventField, str], redactor: Redactor) -> list[SpanPart]:
    """The useful parts of a message's spans. Every root is one, as the rest may have come before it."""
    parts = (
        _part(span, role, paths, redactor)
        for span in spans
        if span.has_valid_ids or span.is_exported
        if (role := role_of(span)) != "other" or not span.parent_id or is_tool(span) or _reported(span)
    )
    return [
        part
        for part in parts
        if part.role != "chain" or not part.parent_id or part.fields.keys() & _WORTH_KEEPING
    ]


def _reported(span: Span) -> dict[str, Any]:
    found = {"cost": cost_of(span), "feedback": feedback_of(span)}
    return {name: value for name, value in found.items() if value is not None}


def _part(span: Span, role: Role, paths: Mapping[EventField, str], redactor: Redactor) -> SpanPart:
    fields: dict[str, Any] = {"span_name": redactor.clean(span.name)[:_NAME_LENGTH]}
    fields["timestamp"] = span.start if span.is_exported else None
    fault = None
    try:
        fields |= redactor.clean_value(_reported(span))
        metadata = _metadata(span)
        attributes = {**span.attributes, "metadata": metadata}
        for name, usual in NAMING.items():
            given = (follow(attributes, path.split(".")) for path in (paths.get(name), *usual) if path)
            fields[name] = plain(next((each for each in given if each is not None), None))
        fields |= redactor.clean_value(content_of(span, role) | {"metadata": metadata or None})
    except BadRecordError as error:
        fault = redactor.clean(str(error))
    return SpanPart(
        trace_id=span.trace_id,
        span_id=span.span_id,
        parent_id=span.parent_id,
        role=role,
        start=span.start,
        end=span.end,
        failed=span.failed,
        fault=fault,
        fields={name: value for name, value in fields.items() if value is not None},
    )


def _metadata(span: Span) -> dict[str, Any]:
    attributes = span.attributes
    own = unpacked(attributes.get("metadata"))
    known = {name: attributes[key] for key, name in _METADATA.items() if key in attributes}
    properties = {
        key[start.end() :]: value for key, value in attributes.items() if (start := _PROPERTY.match(key))
    }
    return known | properties | (own if isinstance(own, dict) else {})
