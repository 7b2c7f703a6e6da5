"""Tells a model's call to a tool from its answer."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from monitor.events.content.shapes import role_of
from monitor.events.content.unwrapping import server_sent_events, unwrapped
from monitor.events.fields import follow
from monitor.events.values import MAX_NESTING, TOO_DEEP, BadRecordError, is_blank, plain, unpacked_object

_CALL_TYPES = ("tool_use", "tool_call", "tool-call", "function_call", "custom_tool_call")
_CALL_KEYS = ("tool_calls", "toolCalls", "function_call", "functionCall", "toolUse")
# Where replies, messages and streamed chunks keep what was said. A chain's own answer is its last word.
_HOLDERS = (
    *("messages", "choices", "candidates", "generations", "text", "output_text", "content", "parts"),
    *("message", "delta", "content_block", "item", "kwargs", "additional_kwargs", "data"),
    *("output", "response", "result", "answer"),
)
# Pydantic AI and smolagents have the model hand in its answer by calling a tool.
_ANSWER_TOOLS = ("final_result", "final_answer")
_ANNOUNCES = re.compile(
    r"\b(?:let me(?! know)|let's|I(?:'ll| will| need to|'m going to)|moment|checking|searching|looking)\b"
    r"|(?:[:…]|\.\.\.)\s*$",
    re.IGNORECASE,
)
_LONGEST_ANNOUNCEMENT = 400


def last_call(reply: Any) -> Mapping[str, Any] | None:
    """The call with which a reply or a chat ends, if it ends with one."""
    if isinstance(reply, str):
        reply = server_sent_events(reply) or unpacked_object(reply)
    moves = list(_moves(reply, 1))
    return moves[-1] if moves else None


def only_announces(words: str, *, has_contexts: bool) -> bool:
    """Whether the words beside a call are no answer. Apps also log an answer with its earlier calls."""
    if is_blank(words) or not isinstance(unpacked_object(words), str):
        return True
    return len(words) <= _LONGEST_ANNOUNCEMENT and (not has_contexts or bool(_ANNOUNCES.search(words)))


def handed_in(call: Mapping[str, Any]) -> str | None:
    """The arguments as JSON, if the tool is one that takes the model's answer."""
    if isinstance(inner := call.get("function"), Mapping):
        call = inner
    if not str(call.get("name")).startswith(_ANSWER_TOOLS):
        return None
    given = next((call[key] for key in ("arguments", "args", "input") if key in call), None)
    return given if isinstance(given, str | None) else json.dumps(plain(given), ensure_ascii=False)


def _moves(value: Any, depth: int) -> Iterator[Mapping[str, Any] | None]:
    """Each call, and None for each text."""
    if depth > MAX_NESTING:
        raise BadRecordError(TOO_DEEP)
    if isinstance(value, str):
        yield from () if is_blank(value) else [None]
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _moves(each, depth + 1)
    elif not isinstance(value, Mapping) or role_of(value) == "tool":
        return
    elif value.get("type") in _CALL_TYPES:
        yield value
    elif isinstance(own := unwrapped(value, "answer"), str) and not is_blank(own):
        yield None
    else:
        said = [move for key in _HOLDERS if key in value for move in _moves(value[key], depth + 1)]
        yield from said
        # Beside an app's own answer, such a key lists the tools that were used on the way.
        if role_of(value) or not said:
            calls = (follow(value[key], ["-1"]) or value[key] for key in _CALL_KEYS if value.get(key))
            yield from (call for call in calls if isinstance(call, Mapping))
