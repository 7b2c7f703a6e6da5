"""The question, answer and documents in what a step was given and gave back, whichever library traced it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from monitor.events.content.calls import handed_in, last_call
from monitor.events.content.contexts import context_text, document_id, documents_of
from monitor.events.content.shapes import chat_of, history_of, role_of, split_chat, text_of
from monitor.events.content.unwrapping import unwrapped
from monitor.events.fields import FieldFinder
from monitor.events.values import (
    BadRecordError,
    is_blank,
    is_placeholder,
    is_printed_object,
    unpacked,
)

_WELL_KNOWN = FieldFinder({})
_MOST_DOCUMENTS = 100_000  # The joined record meets the configured limit.
_REACT_ANSWER = re.compile(r"\A\s*Thought:.*?^(?:Final )?Answer:\s*", re.DOTALL | re.MULTILINE)


def question_in(given: Any) -> dict[str, Any]:
    whole = unpacked(given)
    history = history_of(_WELL_KNOWN.find(whole).get("history")) if isinstance(whole, Mapping) else []
    asked = unwrapped(given, "query")
    if chat := chat_of([asked] if role_of(asked) else asked, "query"):
        with suppress(BadRecordError):
            asked, earlier = split_chat(chat)
            history = earlier or history
    turns = [{"role": turn.role, "content": turn.content} for turn in history]
    return {"query": _shown(asked), "history": turns or None}


def answer_in(gave: Any) -> str | None:
    said = unwrapped(gave, "answer")
    if (call := last_call(said)) is not None:
        said = unwrapped(handed_in(call), "answer")
    if (chat := chat_of([said] if role_of(said) else said, "answer")) is not None:
        said = chat[-1].content if chat and chat[-1].role == "assistant" else None
    elif isinstance(said, Mapping) and said.keys() & {
        "choices",
        "candidates",
        "generations",
        "message",
        "text",
        "content",
    }:
        with suppress(BadRecordError):
            said = text_of(said, "answer")
    text = _shown(said)
    return text and _REACT_ANSWER.sub("", text)


def documents_in(documents: list[Any] | None) -> dict[str, Any]:
    """Their texts and ids. Either is None unless all of them have it."""
    if documents is None:
        return {}
    texts, ids = None, []
    with suppress(BadRecordError):  # GenAI's documents may hold only an id and a score.
        documents = documents_of(documents, _MOST_DOCUMENTS)
        ids = [document_id(document) for document in documents]
        texts = [context_text(document) for document in documents]
    return {
        "contexts": None if any(map(is_placeholder, texts or ())) else texts,
        "context_ids": [str(each) for each in ids] if ids and None not in ids else None,
    }


def _shown(value: Any) -> str | None:
    """A text that a person could have written or read. An empty one is a stream that had not yet run."""
    if not isinstance(value, str) or is_blank(value) or is_placeholder(value) or is_printed_object(value):
        return None
    return None if isinstance(unpacked(value), Mapping | list) else value
