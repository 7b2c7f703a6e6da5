"""Tables and JSON as the sentences that they stand for."""

import json
import re
from collections.abc import Iterator
from datetime import date
from typing import Any

from monitor.judges.text.answers import plain

_TABLE = re.compile(
    r"^(?P<head>[^\n|]*\|.*)\n(?=.*\|)(?=.*-)[ \t\r|:-]+\n(?P<rows>(?:[^\n|]*\|.*\n?)+)", re.MULTILINE
)
_ISO_DATE = re.compile(r"(?<![\w/.-])(\d{4}-\d\d-\d\d)(?:T\d\d:[\d:.+-]*\dZ?)?(?![\w/-])", re.ASCII)


def as_prose(text: str) -> str:
    """Gives each row of a table and each JSON object a line that names its values, and spells out dates."""
    return _ISO_DATE.sub(_spelled, _as_lines(text))


def _spelled(found: re.Match[str]) -> str:
    try:
        day = date.fromisoformat(found[1])
    except ValueError:
        return found[0]
    return f"{found[0]} ({day.day} {day:%B %Y})"


def _as_lines(text: str) -> str:
    if text.lstrip()[:1] in ("{", "["):
        try:
            return "\n".join(_json_lines(json.loads(text), ""))
        except (ValueError, RecursionError):
            pass
    return _TABLE.sub(lambda table: "".join(f"{row}\n" for row in _rows(table)), text)


def _rows(table: re.Match[str]) -> Iterator[str]:
    names = _cells(table["head"])
    for row in re.finditer(".+", table["rows"]):
        cells = _cells(row[0])
        named = zip(names + [""] * len(cells), cells, strict=False)
        if text := ", ".join(f"{name}: {cell}" if name else cell for name, cell in named if cell):
            yield f"{text}."


def _cells(line: str) -> list[str]:
    return [plain(cell) for cell in line.strip().removeprefix("|").removesuffix("|").split("|")]


def _json_lines(value: Any, path: str) -> Iterator[str]:
    if not _is_nested(value):
        yield f"{path}: {_said(value)}." if path else _said(value)
    elif isinstance(value, list):
        for item in value:
            yield from _json_lines(item, path)
    else:
        fields = {key.replace("_", " "): item for key, item in value.items()}
        if own := ", ".join(f"{key}: {_said(item)}" for key, item in fields.items() if not _is_nested(item)):
            yield f"{path} - {own}." if path else f"{own}."
        for key, item in fields.items():
            if _is_nested(item):
                yield from _json_lines(item, f"{path} {key}".strip())


def _is_nested(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, dict | list) for item in value)
    return isinstance(value, dict) and bool(value)


def _said(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | dict):
        return ", ".join(map(_said, value)) or "none"
    return "not given" if value is None else str(value)
