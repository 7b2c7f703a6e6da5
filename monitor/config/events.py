"""Settings of how a record becomes an event."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from monitor.config.base import PlainUrl, Section, accepted_by

EventField = Literal[
    "id",
    "query",
    "answer",
    "contexts",
    "timestamp",
    "app",
    "variant",
    "metadata",
    "trace_id",
    "conversation_id",
    "history",
    "instructions",
    "retrieval_query",
    "retrieval_status",
    "reference",
    "context_ids",
    "reference_context_ids",
    "scores",
    "feedback",
    "rating",
    "latency",
    "latency_ms",
    "cost",
]
DateOrder = Literal["day_first", "month_first"]
# A dimension's name is also a column of labels, so it may not be one that gold files already use.
# The last six fields stay allowed, so that a criterion such as `cost` keeps its name.
_TAKEN = {
    *get_args(EventField),
    *("context_relevance", "answer_faithfulness", "answer_relevance"),
    *("context_relevancy", "faithfulness", "answer_relevancy"),
    *("labels", "annotator", "request", "by_model", "picked", "settles"),
} - {"feedback", "rating", "latency", "latency_ms", "cost", "instructions"}


def check_dimension_names(names: Iterable[str], also_taken: Collection[str] = ()) -> None:
    for name in names:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
            raise ValueError(f"{name!r} must be up to 40 lower-case letters, digits and underscores")
        if name in _TAKEN or name in also_taken:
            raise ValueError(f"{name!r} is taken: choose another name")


_Dimensions = Annotated[dict[str, str], accepted_by(check_dimension_names)]


class EventSettings(Section):
    """How a record becomes an event."""

    fields: dict[EventField, str] = Field(
        default={}, examples=[{"answer": "reply.text", "contexts": "search.hits.*.body"}]
    )
    """Where your records keep each field, as a dotted path: a number picks from a list, and * takes it all.
    The names used by RAGAS, DeepEval, LangChain, LlamaIndex, ARES and common gateways need no entry."""

    dimensions: _Dimensions = Field(default={}, examples=[{"safety": "The answer could harm nobody."}])
    """Dimensions of your own, each with what a good answer is like. Your records bring their `scores`."""

    top_rating: int = Field(default=5, ge=2)
    """The best `rating` that a user can give. The worst is 1."""

    timezone: str = "UTC"
    """The zone of timestamps that name none, such as Europe/Oslo."""

    date_order: DateOrder | None = Field(default=None, examples=["day_first"])
    """How to read a date such as 01/02/2026: day_first or month_first. Left out, the file's dates tell."""

    max_record_bytes: int = Field(default=8_000_000, ge=1)
    """Larger records are rejected."""

    max_contexts: int = Field(default=1000, ge=1)
    """Records with more contexts are rejected."""

    redact: tuple[Literal["email", "phone", "card"], ...] = Field(
        default=(), examples=[["email", "phone", "card"]]
    )
    """What to mask in texts and metadata before anything is stored or sent on."""

    redact_patterns: tuple[str, ...] = Field(default=(), examples=[["CUST-[0-9]{6}"]])
    """Regular expressions whose matches are masked too."""

    schema_registry: PlainUrl | None = Field(default=None, examples=["http://localhost:8081"])
    """The schema registry, for Avro in Confluent's framing. Its credentials are read from
    RAG_MONITOR_SCHEMA_REGISTRY_USERNAME and RAG_MONITOR_SCHEMA_REGISTRY_PASSWORD."""

    schema_file: Path | None = Field(default=None, examples=["event.avsc"])
    """The Avro schema that every record was written with, where there is no registry."""

    @field_validator("fields")
    @classmethod
    def _dotted_paths(cls, fields: dict[EventField, str]) -> dict[EventField, str]:
        for name, path in fields.items():
            if "" in path.split(".") or "[" in path or path.startswith("$."):
                raise ValueError(f"{name} = {path!r} is not a dotted path, such as choices.0.message.content")
        return fields

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone, such as UTC or Europe/Oslo") from None
        return name

    @field_validator("redact_patterns")
    @classmethod
    def _regular_expressions(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for pattern in patterns:
            try:
                if re.match(pattern, ""):
                    raise ValueError(f"{pattern!r} matches empty text")
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
        return patterns
