"""Texts and chat messages, in the shapes that frameworks give them."""

import re
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time
from typing import Any

from monitor.events.event import Turn
from monitor.events.values import (
    MAX_NESTING,
    TOO_DEEP,
    BadRecordError,
    is_blank,
    is_placeholder,
    kind_of,
    unpacked,
    unpacked_object,
)

_TEXT_KEYS = (
    *("page_content", "pageContent", "text", "content", "parts", "blocks"),
    *("answer", "response", "result", "output_text", "query", "query_str", "question"),
    *("chunk", "passage", "body", "snippet"),
    *(
        "node",
        "text_resource",
        "document",
        "document.content",
        "_source",
        "message",
        "choices",
        "kwargs",
        "data",
    ),
)
_ROLES = {
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "bot", "chatbot"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_TEXT_PARTS = ("text", "input_text", "output_text")
_GEMINI_TOOL_PARTS = {"functionCall", "functionResponse", "function_call", "function_response"}
_SPEAKER = re.compile(r"^(human|user|ai|assistant|system): ?", re.IGNORECASE | re.MULTILINE)


def has_text(value: Any) -> bool:
    return isinstance(value, Mapping) and any(key in value for key in _TEXT_KEYS)


def text_of(value: Any, field: str, depth: int = 1) -> str:
    """The text itself, or the one inside a document, a message, a completion or a list of parts."""
    if isinstance(value, str):
        return value
    if depth > MAX_NESTING:
        raise BadRecordError(TOO_DEEP)
    if isinstance(value, Mapping):
        keys = [key for key in _TEXT_KEYS if key in value]
        if not keys:
            raise BadRecordError(
                f"{field} is {kind_of(value)}, and no text: give its path as {field} under [events.fields]"
            )
        key = next((key for key in keys if value[key] is not None), keys[0])
        inner = value[key][:1] if key == "choices" and isinstance(value[key], list) else value[key]
        return text_of(inner, field, depth + 1)
    if isinstance(value, list | tuple):
        return "\n".join(text_of(part, field, depth + 1) for part in value if _is_text_part(part))
    return _scalar_text(value)


def _scalar_text(value: Any) -> str:
    """Spreadsheets turn an answer such as 5 or 2010-05-18 into a number or a date."""
    if is_blank(value):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, datetime) and value.time() == time():
        return date.isoformat(value)
    return str(value).removesuffix(".0")


def _is_text_part(part: Any) -> bool:
    """False for images, tool calls and reasoning."""
    if not isinstance(part, Mapping) or role_of(part):
        return True
    is_text = part.get("block_type", part.get("type", "text")) in _TEXT_PARTS
    return is_text and not (part.get("thought") or _GEMINI_TOOL_PARTS & part.keys())


def chat_of(value: Any, field: str) -> list[Turn] | None:
    """The user's and the assistant's turns, or None if the value is not a list of chat messages."""
    value = unpacked(value)
    if isinstance(value, Mapping):
        value = value.get("messages")
    if not isinstance(value, list | tuple) or not any(map(role_of, value)):
        return None
    return _dialogue(turn for message in value if role_of(message) for turn in _turns(message, field))


def split_chat(chat: list[Turn]) -> tuple[str, list[Turn]]:
    """The user's last message, and the turns before it."""
    asked = [index for index, turn in enumerate(chat) if turn.role == "user"]
    if not asked:
        raise BadRecordError("the chat messages hold none from the user")
    return chat[asked[-1]].content, chat[: asked[-1]]


def history_of(value: Any) -> list[Turn]:
    return _dialogue(turn for message in _messages(value) for turn in _turns(message, "history"))


def instructions_of(*chats: Any) -> str | None:
    """The system messages among these lists of messages."""
    messages = (message for chat in chats for message in _messages(chat) if role_of(message) == "system")
    texts = (turn.content for message in messages for turn in _turns(message, "instructions"))
    return "\n\n".join(dict.fromkeys(text for text in texts if not is_blank(text))) or None


def _messages(value: Any) -> list[Any]:
    value = unpacked(value)
    if isinstance(value, Mapping):
        value = value.get("messages", [value])
    return list(map(unpacked_object, value)) if isinstance(value, list | tuple) else [value]


def _dialogue(turns: Iterator[Turn]) -> list[Turn]:
    return [turn for turn in turns if turn.role in ("user", "assistant") and not is_blank(turn.content)]


def _turns(message: Any, field: str) -> Iterator[Turn]:
    if role := role_of(message):
        if not isinstance(message, Mapping):
            yield Turn(role, text_of(message[1], field))
        elif has_text(message):  # A call to a tool has none.
            yield Turn(role, text_of(message, field))
    elif isinstance(message, list | tuple) and len(message) == 2:
        yield Turn("user", text_of(message[0], field))
        yield Turn("assistant", text_of(message[1], field))
    elif isinstance(message, str) and not is_placeholder(message):
        opening, *rest = _SPEAKER.split(message)
        yield Turn("user", opening.strip())
        for speaker, content in zip(rest[::2], rest[1::2], strict=True):
            yield Turn(_ROLES.get(speaker.lower(), "user"), content.strip())
    elif isinstance(message, Mapping):
        yield from _exchange(message, field)


def _exchange(message: Mapping[str, Any], field: str) -> Iterator[Turn]:
    """A question and its answer in one object, or the message of a speaker that is not known."""
    for role, keys in (
        ("user", ("user", "human", "question", "query", "input")),
        ("assistant", ("assistant", "ai", "bot", "answer", "response", "output")),
    ):
        if key := next((key for key in keys if key in message), None):
            yield Turn(role, text_of(message[key], field))


def role_of(message: Any) -> str | None:
    if isinstance(message, Mapping):
        path = message.get("id")  # LangChain serialises the class as a list of names.
        name = path[-1] if isinstance(path, list) and path else message.get("role") or message.get("type")
    elif isinstance(message, list | tuple) and len(message) == 2:
        name = message[0]
    else:
        return None
    if not isinstance(name, str):
        return None
    return _ROLES.get(name.lower().removeprefix("messagerole.").removesuffix("chunk").removesuffix("message"))
