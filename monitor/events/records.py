"""Turns a decoded record into an event."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_args
from uuid import UUID
from zoneinfo import ZoneInfo

from monitor.config.events import EventField, EventSettings
from monitor.events.content.contexts import (
    context_text,
    document_id,
    documents_key,
    documents_of,
    documents_within,
    tool_results,
)
from monitor.events.content.reasoning import without_reasoning
from monitor.events.content.shapes import chat_of, history_of, instructions_of, split_chat, text_of
from monitor.events.content.unwrapping import unwrapped
from monitor.events.event import DIMENSIONS, Event, Rejection, RetrievalStatus, Turn
from monitor.events.fields import FieldFinder, folded, follow
from monitor.events.labels import read_labels
from monitor.events.redaction import Redactor
from monitor.events.reported import ReportedReader
from monitor.events.timestamps import read_timestamp
from monitor.events.values import (
    BadRecordError,
    is_blank,
    is_placeholder,
    kind_of,
    listed,
    storable,
    unpacked,
)

MAX_LABEL_LENGTH = 100  # Of an app or a variant, which become metric labels.
MAX_ID_LENGTH = 1000

_Found = Mapping[EventField, Any]
_WITHHELD = re.compile(r"\s*(?:[_\[<*(]+redacted[_\]>*)]+|REDACTED)\s*", re.IGNORECASE)
_STATUSES: dict[str, RetrievalStatus] = {status: status for status in get_args(RetrievalStatus)}
_ONLY_FEEDBACK = "the record holds only feedback, which `run` adds to the event with its id"
_LARGEST_EXACT_FLOAT = 2**53


class RecordReader:
    def __init__(self, settings: EventSettings, redactor: Redactor, *, strict_labels: bool) -> None:
        self._settings = settings
        self._finder = FieldFinder(settings.fields)
        self._zone = ZoneInfo(settings.timezone)
        self._redactor = redactor
        self._clean = redactor.clean
        self._strict_labels = strict_labels
        self._reported = ReportedReader(settings)
        self._dimensions = {folded(name): name for name in (*DIMENSIONS, *settings.dimensions)}

    def read(
        self, record: Mapping[str, Any], default_id: str, default_timestamp: float, default_app: str
    ) -> Event | Rejection:
        found = self._finder.find(record)
        own_id, app = None, default_app
        try:
            app = _label(found.get("app"), "app") or default_app
            own_id = read_id(found.get("id"))
            is_bare = own_id and is_blank(found.get("query")) and is_blank(found.get("answer"))
            if is_bare and (feedback := self._reported.feedback(found)) is not None:
                return Rejection(_ONLY_FEEDBACK, own_id, app, feedback)
            return self._event(record, found, own_id or storable(default_id), app, default_timestamp)
        except BadRecordError as error:
            return Rejection(self._clean(str(error)), own_id, app)

    def _event(
        self, record: Mapping[str, Any], found: _Found, event_id: str, app: str, default_timestamp: float
    ) -> Event:
        query, answer, history = self._conversation(record, found)
        found = _with_nested_contexts(found)
        contexts, document_ids = self._contexts(found)
        if not contexts and (results := _tool_results(record, found)):
            contexts, document_ids = self._contexts({"contexts": results})
        instructions = self._instructions(record, found)
        size = len(query) + len(answer) + len(instructions or "") + sum(map(len, contexts or ()))
        if size > self._settings.max_record_bytes:
            raise BadRecordError(too_large(self._settings))
        clean = self._clean
        return Event(
            id=event_id,
            query=query,
            answer=answer,
            contexts=contexts,
            timestamp=read_timestamp(found.get("timestamp"), self._zone) or default_timestamp,
            app=app,
            variant=_label(found.get("variant"), "variant"),
            metadata=self._metadata(found.get("metadata")),
            trace_id=read_id(found.get("trace_id"), "trace_id"),
            conversation_id=read_id(found.get("conversation_id"), "conversation_id"),
            history=tuple(Turn(turn.role, clean(turn.content)) for turn in history),
            instructions=instructions,
            retrieval_query=self._optional_text(found, "retrieval_query"),
            retrieval_status=_retrieval_status(found.get("retrieval_status")),
            reference=self._optional_text(found, "reference"),
            context_ids=self._ids(found.get("context_ids", document_ids), "context_ids"),
            reference_context_ids=self._ids(found.get("reference_context_ids"), "reference_context_ids"),
            feedback=self._reported.feedback(found),
            latency=self._reported.latency(found),
            cost=self._reported.cost(found),
            scores=_scores(found.get("scores"), self._dimensions),
            labels=self._labels(record),
        )

    def _conversation(self, record: Mapping[str, Any], found: _Found) -> tuple[str, str, list[Turn]]:
        query, answer = unwrapped(found.get("query"), "query"), found.get("answer")
        if query is None:
            raise BadRecordError(_missing("query", record, found))
        history: list[Turn] = []
        if (chat := chat_of(query, "query")) is not None:
            query, history = split_chat(chat)
            if answer is None and chat[-1].role == "assistant":
                answer = chat[-1].content
        if answer is None:
            raise BadRecordError(_missing("answer", record, found))
        answer = unwrapped(answer, "answer")
        if not isinstance(answer, str) and (replies := chat_of(answer, "answer")) is not None:
            answer = replies[-1].content if replies and replies[-1].role == "assistant" else ""
        if not is_blank(found.get("history")):
            history = history_of(found["history"]) or history
        # A model that reasons may still reply in JSON.
        shown = unwrapped(without_reasoning(text_of(answer, "answer")), "answer")
        query, answer = self._required_text(query, "query"), self._required_text(shown, "answer")
        if is_blank(query):
            raise BadRecordError("query is empty")
        return query, answer, history

    def _instructions(self, record: Mapping[str, Any], found: _Found) -> str | None:
        with suppress(BadRecordError):  # A field named `system` may hold something else.
            if own := self._optional_text(found, "instructions"):
                return own
            chats = unwrapped(found.get("query"), "query"), found.get("history"), record.get("messages")
            if text := instructions_of(*chats):
                return self._clean(text)
        return None

    def _required_text(self, value: Any, field: str) -> str:
        text = _content(text_of(value, field), field)
        if _WITHHELD.fullmatch(text):
            raise BadRecordError(f"{field} was redacted before it was logged, so there is nothing to judge")
        return self._clean(text)

    def _optional_text(self, found: _Found, field: EventField) -> str | None:
        if is_blank(value := found.get(field)):
            return None
        return self._clean(text_of(value, field)) or None

    def _contexts(self, found: _Found) -> tuple[tuple[str, ...] | None, list[str | int | None] | None]:
        value = found.get("contexts")
        if is_blank(value) and not isinstance(value, str):
            return None, None
        if isinstance(value, bool):
            raise BadRecordError(f"contexts is {kind_of(value)}, not a list of texts")
        documents = documents_of(value, self._settings.max_contexts)
        texts = [self._clean(_content(context_text(document), "contexts")) for document in documents]
        if any(map(_WITHHELD.fullmatch, texts)):
            return None, None  # Judging by the rest would blame the answer for what the log left out.
        ids = [document_id(document) for document in documents]
        return tuple(text for text in texts if not is_blank(text)), ids if ids and None not in ids else None

    def _ids(self, value: Any, field: str) -> tuple[str, ...] | None:
        if is_blank(value):
            return None
        value = unpacked(value)
        ids = (read_id(each, field) for each in (value if isinstance(value, list | tuple) else [value]))
        return tuple(self._clean(each) for each in ids if each)

    def _metadata(self, value: Any) -> dict[str, Any]:
        if is_blank(value):
            return {}
        value = unpacked(value)
        cleaned = self._redactor.clean_value(value, depth=2)
        return cleaned if isinstance(cleaned, dict) else {"value": cleaned}

    def _labels(self, record: Mapping[str, Any]) -> dict[str, int]:
        if self._strict_labels:
            return read_labels(record, self._settings.dimensions)
        with suppress(BadRecordError):
            return read_labels(record, self._settings.dimensions)
        return {}


def _with_nested_contexts(found: _Found) -> _Found:
    """Finds a list of contexts beside the answer, among a call's arguments or in the metadata."""
    if found.get("contexts") is not None:
        return found
    for holder in (found.get("answer"), found.get("query"), follow(found.get("query"), ["kwargs"])):
        if (documents := documents_within(holder)) is not None:
            return {**found, "contexts": documents}
    metadata = unpacked(found.get("metadata"))
    if (key := documents_key(metadata)) is None:
        return found
    # They leave the metadata, which is kept for longer than texts are.
    rest = {name: value for name, value in metadata.items() if name != key}
    return {**found, "contexts": metadata[key], "metadata": rest}


def _tool_results(record: Mapping[str, Any], found: _Found) -> list[str]:
    chats = (found.get("history"), found.get("query"), record.get("messages"), found.get("answer"))
    return list(dict.fromkeys(text for chat in chats for text in tool_results(chat)))


def _content(text: str, field: str) -> str:
    if is_placeholder(text):
        raise BadRecordError(
            f"{field} holds an object's repr, as of a stream that was not yet read: log its text instead"
        )
    return text


def too_large(settings: EventSettings) -> str:
    return f"the record is larger than {settings.max_record_bytes:,} bytes (events.max_record_bytes)"


def read_id(value: object, field: str = "id", longest: int = MAX_ID_LENGTH) -> str | None:
    """An identifier as text, the same for 7, 7.0 and " 7". None for a blank. Raises BadRecordError."""
    if is_blank(value):
        return None
    if isinstance(value, float):
        if abs(value) > _LARGEST_EXACT_FLOAT:
            raise BadRecordError(f"{field} is a number so long that it has lost digits: write it as text")
        value = str(value).removesuffix(".0")
    elif isinstance(value, bytes):
        value = value.hex()
    elif not isinstance(value, str | int | UUID):
        raise BadRecordError(f"{field} is {kind_of(value)}, not a text or a number")
    text = storable(str(value)).strip()
    if len(text) > longest:
        raise BadRecordError(f"{field} is longer than {longest:,} characters")
    return text or None


def _label(value: object, field: str) -> str | None:
    text = read_id(value, field, MAX_LABEL_LENGTH)
    if text and not text.isprintable() and not (text := " ".join(text.split())).isprintable():
        raise BadRecordError(f"{field} holds control characters")
    return text


def _missing(field: EventField, record: Mapping[str, Any], found: _Found) -> str:
    if field in found:
        return f"{field} is null"
    return (
        f"no {field} among the fields seen ({listed(record)}): map it with the setting events.fields.{field}"
    )


def _retrieval_status(value: object) -> RetrievalStatus:
    if is_blank(value):
        return "ok"
    if isinstance(value, str) and (status := _STATUSES.get(value.strip().lower())):
        return status
    raise BadRecordError("retrieval_status must be ok, error or skipped")


def _scores(value: object, dimensions: Mapping[str, str]) -> dict[str, float]:
    value = unpacked(value)
    if is_blank(value) or isinstance(value, list):  # A list holds the retriever's similarities.
        return {}
    if not isinstance(value, Mapping):
        raise BadRecordError(f"scores is {kind_of(value)}, not an object of dimensions")
    return {
        dimension: _score(score, dimension)
        for name, score in value.items()
        if (dimension := dimensions.get(folded(name))) and not is_blank(score)
    }


def _score(value: object, dimension: str) -> float:
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value.replace(",", "."))
    if isinstance(value, int | float) and 0 <= value <= 1:
        return float(value)
    raise BadRecordError(f"scores.{dimension} must be a number from 0 to 1")
