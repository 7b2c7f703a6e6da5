"""Texts and chat messages, in the shapes that frameworks give them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, time
from itertools import groupby
from typing import Any

from monitor.events.event import Turn
from monitor.events.fields import follow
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
    *("chunk", "passage", "body", "snippet", "content_with_weight", "citationsContent", "refusal"),
    *(
        "node",
        "text_resource",
        "document",
        "document.content",
        "_source",
        "message",
        "choices",
        "candidates",
        "generations",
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
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_ALTERNATIVES = ("choices", "candidates", "generations")
_OF_REPLIES = ("candidates", "generations", "refusal")  # A row of data may have these names too.
_SAID = ("content", "text", "message")
# Gemini's and Bedrock's parts state no type, and are known by their key.
_OTHER_PARTS = {"functionCall", "functionResponse", "function_call", "function_response", "inlineData"}
_OTHER_PARTS |= {"toolUse", "toolResult", "reasoningContent", "searchResult", "image", "cachePoint"}
_SPEAKER = re.compile(r"^(human|user|ai|assistant|system): ?", re.IGNORECASE | re.MULTILINE)


def has_text(value: Any) -> bool:
    return isinstance(value, Mapping) and bool(_text_keys(value))


def _text_keys(value: Mapping[str, Any]) -> list[str]:
    return [key for key in _TEXT_KEYS if key in value and (key not in _OF_REPLIES or _is_reply(value, key))]


def _is_reply(value: Mapping[str, Any], key: str) -> bool:
    if key == "refusal":
        return value.get("type") == key or bool(role_of(value))
    return any(
        isinstance(inner := follow(value[key], at), Mapping) and not inner.keys().isdisjoint(_SAID)
        for at in (["0"], ["0", "0"])
    )


def text_of(value: Any, field: str, depth: int = 1) -> str:
    """The text itself, or the one inside a document, a message, a completion or a list of parts."""
    if isinstance(value, str):
        return value
    if depth > MAX_NESTING:
        raise BadRecordError(TOO_DEEP)
    if isinstance(value, Mapping):
        keys = _text_keys(value)
        if not keys:
            raise BadRecordError(
                f"{field} is {kind_of(value)}, and no text: give its path as {field} under [events.fields]"
            )
        key = next((key for key in keys if value[key] is not None), keys[0])
        inner = value[key][:1] if key in _ALTERNATIVES and isinstance(value[key], list) else value[key]
        return text_of(inner, field, depth + 1)
    if isinstance(value, list | tuple):
        runs = (run for is_text, run in groupby(value, _is_text_part) if is_text)
        texts = ([text_of(part, field, depth + 1) for part in run] for run in runs)
        # A stream or a citation cuts an answer anywhere, also within a word.
        return "\n".join(("" if field == "answer" and are_pieces(run) else "\n").join(run) for run in texts)
    return _scalar_text(value)


def are_pieces(texts: Sequence[str]) -> bool:
    """Whether the texts were cut from one, and are not whole items such as sentences or names."""
    if any(is_blank(text) or text != text.strip() for text in texts):
        return True
    return not (all(text[0].isupper() for text in texts) or all(text[-1] in ".!?" for text in texts))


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
    is_other = any(part.get(key) is not None for key in _OTHER_PARTS)
    is_other = is_other and all(part.get(key) is None for key in _SAID)
    is_attached = isinstance(file := part.get("document"), Mapping) and "source" in file
    return is_text and not (part.get("thought") or is_other or is_attached)


def chat_of(value: Any, field: str) -> list[Turn] | None:
    """The user's and the assistant's turns, or None if the value is not a list of chat messages."""
    value = unpacked(value)
    if isinstance(value, Mapping):
        value = value.get("messages")
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list) and not role_of(value[0]):
        value = value[0]  # LangChain passes a batch of chats.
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


def ends_with_a_result(chat: Any) -> bool:
    return [role_of(message) for message in _messages(chat)[-1:]] == ["tool"]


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
            yield Turn(role, text_of(message, "answer" if role == "assistant" else field))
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
