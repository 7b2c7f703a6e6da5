"""Parses JSON, and cleans values so that SQLite and JSON can always hold them."""

import ast
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import date, time
from itertools import islice
from typing import Any

from pydantic_core import from_json

MAX_NESTING = 64
TOO_DEEP = f"the record is nested more than {MAX_NESTING} levels deep"
# The most bytes of a line, of a table's row or of what a packed file holds that are taken into memory.
LARGEST_HELD = 64_000_000
MOST_VALUES = 2_000_000  # In one JSON text. Each takes up to a hundred times its bytes once it is parsed.

_LARGEST_INTEGER = 2**63 - 1
_MOST_PYTHON_TOKENS = 200_000  # Python's parser takes about a kilobyte for each.
_STRING_OR_MARK = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([,\[{])')
_NAMES_LISTED = 30
_NAME_LENGTH = 40
_PYTHON_START = re.compile(r"""[\[(]\s*(?:['"{\[(]|\w+\()|\{\s*['"]""")
_PYTHON_STRING = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""")
_NUMPY_STRINGS = re.compile(rf"\[(?:\s*+(?:{_PYTHON_STRING.pattern}))++\s*+\]")
_CONSTRUCTOR = re.compile(r"[A-Z]\w*\(\w+=")
_FIELDS_IN_A_ROW = re.compile(
    rf"((?:page_)?content)=({_PYTHON_STRING.pattern}) (?:additional_kwargs|metadata)="
)
_ENUM = re.compile(r"<\w+\.\w+: ('\w*')>")
_PLACEHOLDER = re.compile(
    r"<(?:(?:async_)?generator object|coroutine object|bound method |Response \[|NodeWithScore\().*>"
    r"|<[\w.<> ]{1,300} at 0x[0-9a-fA-F]+>"
    r"|\w+\(\w+=<(?:async_)?generator object.*"
    r"|\[object \w+\](?:,\[object \w+\])*+"  # JavaScript's.
    r"|(?:[a-z]\w*+\.){2,}+[A-Z][\w$]*+@[0-9a-f]{6,8}",  # Java's.
    re.DOTALL,
)
# What tracers, gateways and scrubbers log in place of a text that they leave out.
_WITHHELD = re.compile(
    r"[_\[<*(]++redacted[_\]>*)]++|REDACTED|[\[<]++(?:omitted|filtered|masked|hidden|scrubbed|truncated)[\]>]++"
    r"|[\[<]++(?:(?:fully )?masked|redacted|scrubbed|truncated|omitted) (?:due to|by|for) [^\]>]{1,80}[\]>]++"
    r"|redacted[-_]by[-_]\w++|\*{3,}+",
    re.IGNORECASE,
)
WITHHELD = "[omitted]"


class BadRecordError(ValueError):
    """Why a record cannot be used. The message never quotes the record's text."""


class TooLargeError(BadRecordError):
    """The input is past a limit that keeps it from filling memory."""


def has_too_many_values(raw: bytes) -> bool:
    """Counts the commas and opening brackets of JSON, without parsing it."""
    if len(raw) <= MOST_VALUES or sum(map(raw.count, b",[{")) <= MOST_VALUES:
        return False
    marks = (match for match in _STRING_OR_MARK.finditer(raw) if match.lastindex)
    return any(islice(marks, MOST_VALUES, None))


def load_json(raw: bytes) -> Any:
    if has_too_many_values(raw):
        raise TooLargeError(f"it holds more than {MOST_VALUES:,} values")
    try:
        value = from_json(raw, cache_strings="keys")
    except ValueError:
        value = _load_json_leniently(raw)
    if raw.count(b"{") + raw.count(b"[") > MAX_NESTING:
        _check_nesting(value)
    return value


def _load_json_leniently(raw: bytes) -> Any:
    """A slower parser that also accepts a BOM, UTF-16, lone surrogates and raw control characters."""
    try:
        return json.loads(raw, strict=False)
    except RecursionError:
        raise BadRecordError(TOO_DEEP) from None
    except UnicodeDecodeError as error:
        raise BadRecordError(f"not JSON: byte {error.start + 1} is not valid {error.encoding}") from None
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise BadRecordError("the record is empty") from None
        raise BadRecordError(
            f"not JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}"
        ) from None
    except ValueError:
        raise BadRecordError("the record holds a number of thousands of digits") from None


def _check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        if not containers:
            return
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    raise BadRecordError(TOO_DEEP)


def unpacked(value: Any) -> Any:
    """The list or object that a text spells in JSON or Python, as table cells do. Else the value itself."""
    if not isinstance(value, str):
        return value
    text = value.strip().rstrip("\0")
    if text[:1] + text[-1:] not in ("[]", "{}", "()"):
        return value
    with suppress(BadRecordError):
        return load_json(text.encode(errors="replace"))
    if "\u00a0" in text:  # Pasted from a web page, also between the items.
        inner = unpacked(respaced := text.replace("\u00a0", " "))
        return value if inner is respaced else inner
    if not _PYTHON_START.match(text):
        return value
    if sum(map(text.count, ",'\"([{")) > _MOST_PYTHON_TOKENS:
        raise BadRecordError("a list written as Python text is too long to read: write it as JSON")
    try:
        if _NUMPY_STRINGS.fullmatch(text):  # NumPy prints no commas, and Python would join the texts.
            return [ast.literal_eval(each) for each in _PYTHON_STRING.findall(text)]
        return _python_value(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return value


def unpacked_object(value: Any) -> Any:
    """As `unpacked`, and also reads one object as Python prints it, such as AIMessage(content='Hi')."""
    if not isinstance(value, str):
        return value
    if fields := _FIELDS_IN_A_ROW.match(value):
        text = f"[Object({fields[1]}={fields[2]})]"
    elif is_printed_object(value):
        text = "[" + _ENUM.sub(r"\1", value) + "]"
    else:
        return unpacked(value)
    return found[0] if isinstance(found := unpacked(text), list) else value


def is_printed_object(text: str) -> bool:
    return bool(_CONSTRUCTOR.match(text))


def is_placeholder(text: str) -> bool:
    """True for what is printed for an object that does not show its content, such as a stream."""
    return bool(_PLACEHOLDER.fullmatch(text.strip()))


def is_withheld(text: str) -> bool:
    return bool(_WITHHELD.fullmatch(text.strip()))


def _python_value(node: ast.expr) -> Any:
    if isinstance(node, ast.List | ast.Tuple):
        return [_python_value(each) for each in node.elts]
    if isinstance(node, ast.Call):  # Document(page_content='...') is read, never run.
        return {"type": ast.unparse(node.func)} | {
            each.arg: _python_value(each.value) for each in node.keywords if each.arg
        }
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {ast.literal_eval(key): _python_value(each) for key, each in pairs if key}
    if isinstance(node, ast.Name) and node.id == "nan":
        return None
    return ast.literal_eval(node)


def storable(text: str) -> str:
    """Drops NUL, at which SQLite's functions stop, and replaces lone surrogates, which UTF-8 cannot hold."""
    if "\0" in text:
        text = text.replace("\0", "")
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def plain(value: Any, clean: Callable[[str], str] = storable, depth: int = 1) -> Any:
    """A copy that is strict JSON, with `clean` applied to every text."""
    if isinstance(value, str):
        return clean(value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return _plain_integer(value, clean)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, date | time):
        return value.isoformat()
    if not isinstance(value, Mapping | list | tuple):
        return clean(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
    if depth > MAX_NESTING:
        raise BadRecordError(TOO_DEEP)
    if isinstance(value, Mapping):
        return {clean(str(key)): plain(each, clean, depth + 1) for key, each in value.items()}
    return [plain(each, clean, depth + 1) for each in value]


def _plain_integer(value: int, clean: Callable[[str], str]) -> int | str:
    digits = clean(str(value))  # A card number may come as a number.
    return value if abs(value) <= _LARGEST_INTEGER and digits == str(value) else digits


def is_blank(value: object) -> bool:
    """Null, white space, or the NaN that pandas writes for an empty cell."""
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or (isinstance(value, float) and math.isnan(value))


def kind_of(value: object) -> str:
    if isinstance(value, bool):
        return "true or false"
    if isinstance(value, int | float):
        return "a number"
    if isinstance(value, Mapping):
        return f"an object with {listed(value)}"
    if isinstance(value, list | tuple):
        return "a list"
    return "null" if value is None else "a text" if isinstance(value, str) else "another kind of value"


def listed(names: Iterable[object]) -> str:
    """Lists field names in an error message. One that reads like content rather than a name is left out."""
    texts = [str(name) for name in names]
    shown = [name if _is_name(name) else "..." for name in texts[:_NAMES_LISTED]]
    more = f" and {len(texts) - len(shown)} more" if len(texts) > len(shown) else ""
    return ", ".join(shown) + more if shown else "no fields"


def _is_name(text: str) -> bool:
    return len(text) <= _NAME_LENGTH and text.isprintable() and text.count(" ") < 4 and "@" not in text[1:]
