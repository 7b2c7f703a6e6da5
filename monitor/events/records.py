"""Turns a decoded record into an event."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, get_args
from uuid import UUID
from zoneinfo import ZoneInfo

from monitor.config.events import EventField, EventSettings
from monitor.events.content.calls import handed_in, last_call, only_announces
from monitor.events.content.contexts import check_count, context_text, document_id, documents_of, tool_results
from monitor.events.content.prompts import is_passage
from monitor.events.content.reasoning import without_reasoning
from monitor.events.content.shapes import (
    chat_of,
    ends_with_a_result,
    history_of,
    instructions_of,
    split_chat,
    text_of,
)
from monitor.events.content.unwrapping import unwrapped
from monitor.events.event import DIMENSIONS, Defaults, Event, Rejection, RetrievalStatus, Turn
from monitor.events.evidence import Found, Prompt, holders, unstuffed, with_nested_contexts, without_sources
from monitor.events.fields import FieldFinder, folded
from monitor.events.labels import is_missing, read_labels
from monitor.events.redaction import Redactor
from monitor.events.reported import ReportedReader
from monitor.events.timestamps import read_timestamp
from monitor.events.values import (
    BadRecordError,
    is_blank,
    is_placeholder,
    is_withheld,
    kind_of,
    listed,
    storable,
    unpacked,
)
from monitor.events.vendors import citations_in, is_embedding, sources_in, with_vendor_fields

MAX_LABEL_LENGTH = 100  # Of an app or a variant, which become metric labels.
MAX_ID_LENGTH = 1000

ONLY_A_STEP = "it is a step that gives no answer, such as a call to a tool"

_Documents = tuple[tuple[str, ...] | None, list[str | int | None] | None]  # Their texts and ids.
_WELL_KNOWN = FieldFinder({})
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

    def read(self, record: Mapping[str, Any], defaults: Defaults) -> Event | Rejection:
        found = with_vendor_fields(record, self._finder.find(record))
        own_id, app = None, defaults.app
        try:
            app = _label(found.get("app"), "app") or defaults.app
            own_id = read_id(found.get("id"))
            is_bare = own_id and is_blank(found.get("query")) and is_blank(found.get("answer"))
            if is_bare and (feedback := self._reported.feedback(found)) is not None:
                return Rejection(_ONLY_FEEDBACK, own_id, app, feedback)
            step = Rejection(ONLY_A_STEP, own_id, app, is_step=True)
            event = partial(
                self._event, record, found, Defaults(own_id or storable(defaults.id), defaults.timestamp, app)
            )
            if (call := _last_call(record, found)) is None:
                return step if is_embedding(record) else event()
            if answer := handed_in(call):
                found["answer"] = answer
                return event()
            with suppress(BadRecordError):  # A call alone has no text to read.
                if not only_announces((said := event()).answer, has_contexts=bool(found.get("contexts"))):
                    return said
            return step
        except BadRecordError as error:
            return Rejection(self._clean(str(error)), own_id, app)

    def _event(self, record: Mapping[str, Any], found: Found, defaults: Defaults) -> Event:
        found = with_nested_contexts(_with_request_fields(found))
        query, answer, history = self._conversation(record, found)
        prompt, document_ids = self._prompt(record, found, query, history)
        texts = (prompt.query, answer, prompt.instructions or "", *(prompt.contexts or ()))
        if sum(map(len, texts)) > self._settings.max_record_bytes:
            raise BadRecordError(too_large(self._settings))
        return Event(
            id=defaults.id,
            query=prompt.query,
            answer=answer,
            contexts=prompt.contexts,
            timestamp=read_timestamp(found.get("timestamp"), self._zone, self._settings.date_order)
            or defaults.timestamp,
            app=defaults.app,
            variant=_label(found.get("variant"), "variant"),
            metadata=self._metadata(found.get("metadata")),
            trace_id=read_id(found.get("trace_id"), "trace_id"),
            conversation_id=read_id(found.get("conversation_id"), "conversation_id"),
            history=prompt.history,
            instructions=prompt.instructions,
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

    def _conversation(self, record: Mapping[str, Any], found: Found) -> tuple[str, str, list[Turn]]:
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

    def _prompt(
        self, record: Mapping[str, Any], found: Found, query: str, history: list[Turn]
    ) -> tuple[Prompt, list[str | int | None] | None]:
        """What the model was given, and the ids of its documents."""
        contexts, ids = self._contexts(found.get("contexts"))
        has_own, places, sources = contexts is not None, [], None
        if not contexts:
            sources = sources_in(places := holders(record, found))
            if given := [*(sources or ()), *_tool_results(record, found)]:
                contexts, ids = self._contexts(given)
        turns = tuple(Turn(turn.role, self._clean(turn.content)) for turn in history)
        prompt = Prompt(query, turns, self._instructions(record, found), contexts)
        prompt = unstuffed(prompt, has_own_contexts=has_own or bool(sources))
        check_count(len(prompt.contexts or ()), self._settings.max_contexts)
        if prompt.contexts is None:
            prompt = replace(prompt, contexts=self._cited(places) or self._contexts(sources)[0])
        return prompt, ids

    def _cited(self, places: list[Any]) -> tuple[str, ...] | None:
        """Apps also list the titles of links or names of files as their sources, which are no evidence."""
        with suppress(BadRecordError):
            cited = self._contexts(citations_in(places))[0] or ()
            return tuple(dict.fromkeys(cited)) if any(map(is_passage, cited)) else None
        return None

    def _instructions(self, record: Mapping[str, Any], found: Found) -> str | None:
        with suppress(BadRecordError):  # A field named `system` may hold something else.
            if own := self._optional_text(found, "instructions"):
                return own
            chats = unwrapped(found.get("query"), "query"), found.get("history"), record.get("messages")
            if (text := instructions_of(*chats)) and not is_withheld(text):
                return self._clean(text)
        return None

    def _required_text(self, value: Any, field: str) -> str:
        text = _content(text_of(value, field), field)
        if is_withheld(text):
            raise BadRecordError(
                f"{field} was redacted or left out when it was logged, so there is nothing to judge"
            )
        return self._clean(text)

    def _optional_text(self, found: Found, field: EventField) -> str | None:
        if is_blank(value := found.get(field)) or value == {}:
            return None
        return self._clean(text_of(value, field)) or None

    def _contexts(self, value: Any) -> _Documents:
        if is_blank(value) and not isinstance(value, str):
            return None, None
        if isinstance(value, bool):
            raise BadRecordError(f"contexts is {kind_of(value)}, not a list of texts")
        documents = documents_of(value, self._settings.max_contexts)
        texts = [self._clean(_content(context_text(document), "contexts")) for document in documents]
        if any(map(is_withheld, texts)):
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
        value = without_sources(unpacked(value))
        cleaned = self._redactor.clean_value(value, depth=2)
        return cleaned if isinstance(cleaned, dict) else {"value": cleaned}

    def _labels(self, record: Mapping[str, Any]) -> dict[str, int]:
        if self._strict_labels:
            return read_labels(record, self._settings.dimensions)
        with suppress(BadRecordError):
            return read_labels(record, self._settings.dimensions)
        return {}


def _last_call(record: Mapping[str, Any], found: Found) -> Mapping[str, Any] | None:
    if found.get("answer") is not None:
        return last_call(found["answer"])
    call = last_call(found.get("query"))
    if call and not handed_in(call) and ends_with_a_result(found["query"]):
        # The model's reply to the result is under a name that is not known, which is a fault and no step.
        raise BadRecordError(_missing("answer", record, found))
    return call


def _with_request_fields(found: Found) -> Found:
    """A request that was logged whole holds its system prompt and history beside the question."""
    if not isinstance(request := unpacked(found.get("query")), Mapping):
        return found
    inner = _WELL_KNOWN.find(request)
    return {name: each for name, each in inner.items() if name in ("instructions", "history")} | dict(found)


def _tool_results(record: Mapping[str, Any], found: Found) -> list[str]:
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


def _missing(field: EventField, record: Mapping[str, Any], found: Found) -> str:
    if field in found:
        return f"{field} is null"
    return (
        f"no {field} among the fields seen ({listed(record)}): "
        f"map it with the setting events.fields.{field}, or with --field {field}=NAME"
    )


def _retrieval_status(value: object) -> RetrievalStatus:
    if is_blank(value):
        return "ok"
    if isinstance(value, str) and (status := _STATUSES.get(value.strip().lower())):
        return status
    raise BadRecordError("retrieval_status must be ok, error or skipped")


def _scores(value: object, dimensions: Mapping[str, str]) -> dict[str, float | None]:
    value = unpacked(value)
    if is_blank(value) or isinstance(value, list):  # A list holds the retriever's similarities.
        return {}
    if not isinstance(value, Mapping):
        raise BadRecordError(f"scores is {kind_of(value)}, not an object of dimensions")
    return {
        dimension: None if is_missing(score) else _score(score, dimension)
        for name, score in value.items()
        if (dimension := dimensions.get(folded(name)))
    }


def _score(value: object, dimension: str) -> float:
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value.replace(",", "."))
    if isinstance(value, int | float) and 0 <= value <= 1:
        return float(value)
    raise BadRecordError(f"scores.{dimension} must be a number from 0 to 1")
