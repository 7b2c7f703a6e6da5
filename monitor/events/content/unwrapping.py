"""The question or the answer inside what was logged in its place: JSON, a call's arguments or a stream."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

from monitor.events.content.shapes import are_pieces, has_text, role_of, text_of
from monitor.events.fields import NAMES, folded, follow
from monitor.events.values import MAX_NESTING, unpacked, unpacked_object

Side = Literal["query", "answer"]

# The keys under which apps and frameworks pass each on, in order of preference.
_KEYS: dict[Side, tuple[str, ...]] = {
    "query": (
        *NAMES["query"],
        *("message", "usermsg", "querybundle", "strorquerybundle", "inputs", "request", "contents", "prompt"),
    ),
    "answer": ("finalanswer", *NAMES["answer"], "generation", "reply", "outputs"),
}
# Where a streamed chunk has its text, for OpenAI, Anthropic, Gemini, LlamaIndex and Ollama.
_DELTAS = [
    path.split(".")
    for path in ("choices.0.delta.content", "delta.text", "candidates.0.content.parts.0.text", "delta")
]
_CHUNK_MARKS = ("choices", "delta", "candidates", "done", "answer")


def unwrapped(value: Any, side: Side) -> Any:
    """A text, or else the innermost value. A text that spells an object without such a key stays a text."""
    for _ in range(MAX_NESTING):
        inner = _inside(value, side)
        if inner is None:
            break
        value = inner
    return value


def _inside(value: Any, side: Side) -> Any:
    if isinstance(value, str):
        return _spelled(value, side)
    if isinstance(value, list | tuple):
        return _joined_chunks(value) if side == "answer" else None
    if not isinstance(value, Mapping) or role_of(value):
        return None
    if value.keys() and value.keys() <= {"args", "kwargs"}:
        given = value.get("args") if isinstance(value.get("args"), list) else []
        named = _inside(value.get("kwargs"), side)
        return named or next((each for each in given or () if isinstance(each, str | Mapping | list)), None)
    by_name = {folded(key): each for key, each in value.items() if each is not None}
    return next((by_name[key] for key in _KEYS[side] if key in by_name), None)


def server_sent_events(text: str) -> list[Any]:
    lines = text.splitlines() if text.startswith(("data: {", "event: ")) else ()
    return [unpacked(line.removeprefix("data: ")) for line in lines if line.startswith("data: {")]


def _spelled(text: str, side: Side) -> Any:
    if text.startswith('"'):
        with suppress(ValueError):
            return json.loads(text)
    if events := server_sent_events(text):
        return _inside(events, side)
    value = unpacked_object(text)
    if isinstance(value, Mapping):
        is_message = role_of(value) or (
            value.keys() & {"choices", "candidates", "messages", "text", "content"}
        )
        return value if (is_message and has_text(value)) or _inside(value, side) is not None else None
    if isinstance(value, list) and side == "answer":
        # A list of whole items, such as ["red", "green"], may be the answer as the user saw it.
        is_stream = any(not isinstance(each, str) or each != each.strip() for each in value)
        return (_joined_chunks(value) if is_stream else None) or (value if any(map(role_of, value)) else None)
    return None


def _joined_chunks(chunks: Sequence[Any]) -> str | None:
    chunks = [chunk for chunk in chunks if chunk is not None]
    if chunks and all(isinstance(chunk, str) for chunk in chunks):
        return "".join(chunks) if are_pieces(chunks) else None
    if not all(isinstance(chunk, Mapping) for chunk in chunks):
        return None
    if any(map(_is_chunk, chunks)):
        return "".join(map(_chunk_text, chunks))
    bare = [each.get("content") for each in chunks if each.keys() <= {"role", "content"}]
    if bare and len(bare) == len(chunks) and all(role_of(each) in (None, "assistant") for each in chunks):
        return _joined_chunks(bare) if all(isinstance(each, str | None) for each in bare) else None
    return None


def _is_chunk(chunk: Mapping[str, Any]) -> bool:
    kind = f"{chunk.get('type')} {chunk.get('id')}"  # LangChain serialises the class in either.
    return "MessageChunk" in kind or any(mark in chunk for mark in _CHUNK_MARKS)


def _chunk_text(chunk: Mapping[str, Any]) -> str:
    if "delta" in chunk or follow(chunk, ["choices", "0", "delta"]) is not None or "candidates" in chunk:
        if "reasoning" in str(chunk.get("type")):
            return ""
        return next((text for path in _DELTAS if isinstance(text := follow(chunk, path), str)), "")
    return text_of(chunk, "answer") if _is_chunk(chunk) and has_text(chunk) else ""
