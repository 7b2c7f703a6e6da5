"""The labelling queue as a file to fill in. It shows no judge's score, which would sway the labels."""

import json
import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from monitor.errors import InputError
from monitor.events.event import Event
from monitor.events.files import writing
from monitor.events.values import BadRecordError
from monitor.store import label_requests
from monitor.store.label_requests import DrawableEvent

REQUEST = "request"
DRAWN, FROM_A_LOG = "r", "log"  # How a request's code starts. No database knows those of `inspect`.

_REQUEST_CODE = re.compile(r"r(\d{1,18})-[0-9a-f]{8}")
_TURN = re.compile(r"(?:\A|\n)(user|assistant): ")
_TEXT_WIDTHS = {"instructions": 30, "history": 30, "query": 36, "contexts": 80, "answer": 56}


@dataclass(frozen=True, slots=True)
class Sheet:
    requests: Mapping[int, Event]
    annotator: str  # Blank for whoever fills it in.
    definitions: Mapping[str, str]
    prefix: str = DRAWN

    def code(self, number: int) -> str:
        return request_code(number, self.requests[number].app, self.requests[number].id, self.prefix)


def request_code(seq: int, app: str, event_id: str, prefix: str = DRAWN) -> str:
    """Names a drawn event in a form that no spreadsheet rewrites, as it would the id 007 or 1E5."""
    return f"{prefix}{seq}-{zlib.crc32(json.dumps([app, event_id]).encode()):08x}"


def requested_event(db: Database, code: object) -> DrawableEvent | None:
    """The event that a request code names; None if it is no code. Raises BadRecordError if unknown."""
    match = _REQUEST_CODE.fullmatch(str(code).strip().lower())
    if not match:
        return None
    event = label_requests.drawn_event(db, int(match[1]))
    if event is None or request_code(event.seq, event.app, event.id) != match[0]:
        raise BadRecordError(
            f"this database holds no request {match[0]}: name the one that the sheet came from, "
            "or delete the row if its event was forgotten. Without this column, rows are reference gold"
        )
    return event


def _columns(sheet: Sheet) -> writing.Columns:
    events = sheet.requests.values()
    texts = [_texts(event) for event in events]
    columns = {name: [each[name] for each in texts] for name in _TEXT_WIDTHS}
    for optional in ("instructions", "history"):
        if not any(columns[optional]):
            del columns[optional]
    return {
        **writing.in_parts(columns),
        **{name: [""] * len(events) for name in sheet.definitions},
        "annotator": [sheet.annotator] * len(events),
        "app": [event.app for event in events],
        "id": [event.id for event in events],
        REQUEST: list(map(sheet.code, sheet.requests)),
    }


def _texts(event: Event) -> dict[str, str]:
    return {
        "instructions": event.instructions or "",
        "history": "\n".join(f"{turn.role}: {turn.content}" for turn in event.history),
        "query": event.query,
        "contexts": "\n\n".join(f"[{number}] {text}" for number, text in enumerate(event.contexts or (), 1)),
        "answer": event.answer,
    }


def with_lists(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Undoes `_texts`, for a row that is read with no stored event behind it."""
    lists: dict[str, Any] = {}
    if isinstance(rest := fields.get("contexts"), str) and rest.startswith("[1] "):
        lists["contexts"], rest = [], rest.removeprefix("[1] ")
        while rest:
            context, _, rest = rest.partition(f"\n\n[{len(lists['contexts']) + 2}] ")
            lists["contexts"].append(context)
    if isinstance(history := fields.get("history"), str) and len(parts := _TURN.split(history)) > 1:
        turns = zip(parts[1::2], parts[2::2], strict=True)
        lists["history"] = [{"role": role, "content": content} for role, content in turns]
    return {**fields, **lists}


def _json_lines(sheet: Sheet) -> bytes:
    rows = (
        {
            "id": event.id,
            "app": event.app,
            REQUEST: sheet.code(seq),
            "instructions": event.instructions,
            "history": [{"role": turn.role, "content": turn.content} for turn in event.history],
            "query": event.query,
            "contexts": event.contexts,
            "answer": event.answer,
            "annotator": sheet.annotator or None,
            "labels": dict.fromkeys(sheet.definitions),
        }
        for seq, event in sheet.requests.items()
    )
    return b"".join(writing.json_lines(rows))


WRITERS: dict[str, Callable[[Sheet], bytes]] = {
    ".csv": lambda sheet: writing.delimited(_columns(sheet), ","),
    ".tsv": lambda sheet: writing.delimited(_columns(sheet), "\t"),
    ".xlsx": lambda sheet: writing.workbook(_columns(sheet), "Labels", _TEXT_WIDTHS, sheet.definitions),
    ".jsonl": _json_lines,
}


def writer_for(file: Path) -> Callable[[Sheet], bytes]:
    """Raises InputError if the name tells no format, or if a sheet would be overwritten."""
    if file.suffix.lower() not in WRITERS:
        raise InputError(f"cannot tell the format of {file}: end its name in {', '.join(WRITERS)}")
    if file.is_file() and file.stat().st_size:
        raise InputError(f"{file} exists, and may hold labels: name another file")
    return WRITERS[file.suffix.lower()]
