"""Answers as a file that `score` and `gate` read back, and that RAGAS or DeepEval can load."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, Literal

from sqlite_utils import Database

from monitor.events.event import Event, document_names
from monitor.events.files import writing
from monitor.store import browsing, texts

Format = Literal["jsonl", "csv", "xlsx"]
Names = Literal["ragas", "deepeval", "event"]

MEDIA_TYPES = {
    "jsonl": "application/jsonl",
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}

# A text is written under one name only: after an edit, a second copy would be read in its place.
_NAMES: dict[Names, dict[str, str]] = {
    "ragas": {
        "query": "user_input",
        "answer": "response",
        "contexts": "retrieved_contexts",
        "context_ids": "retrieved_context_ids",
    },
    "deepeval": {
        "query": "input",
        "answer": "actual_output",
        "contexts": "retrieval_context",
        "reference": "expected_output",
    },
    "event": {},
}
_FIRST = ("id", "query", "answer", "contexts")
# What we found is kept apart from `scores` and `labels`, which would be taken to hold for a new answer.
_FINDINGS = "monitor"
_WIDTHS = {"query": 40, "answer": 56, "contexts": 80}
_EVENTS_AT_ONCE = 500


def records(db: Database, seqs: Sequence[int], names: Names) -> Iterator[dict[str, Any]]:
    """The events in the order given, without those whose texts have expired."""
    for start in range(0, len(seqs), _EVENTS_AT_ONCE):
        part = seqs[start : start + _EVENTS_AT_ONCE]
        events, facts = texts.load_events(db, part), browsing.facts(db, part)
        judgements = browsing.judgements(db, part)
        for seq in part:
            if seq not in events or seq not in facts:
                continue
            event, scores = events[seq], judgements.get(seq, {})
            findings = {
                **{name: score.value for name, score in scores.items()},
                "refusal": facts[seq].refusal,
                "unsupported": [claim.text for score in scores.values() for claim in score.unsupported],
                "documents": document_names(event.contexts, event.context_ids),
            }
            fields = {_NAMES[names].get(name, name): value for name, value in _fields(event).items()}
            yield fields | {_FINDINGS: findings}


def _fields(event: Event) -> dict[str, Any]:
    fields = asdict(event) | {"timestamp": datetime.fromtimestamp(event.timestamp, UTC).isoformat()}
    given = {name: value for name, value in fields.items() if value not in (None, (), {})}
    return {name: fields[name] for name in _FIRST} | given


def encode(rows: Iterable[dict[str, Any]], form: Format, names: Names) -> Iterator[bytes]:
    """The file's bytes. JSONL comes a line at a time, so it may be of any size."""
    if form == "jsonl":
        return writing.json_lines(rows)
    flat = [_flat(row) for row in rows]
    first = [_NAMES[names].get(name, name) for name in _FIRST]
    headings = dict.fromkeys([*first, *(name for row in flat for name in row)])
    columns = {heading: [row.get(heading, "") for row in flat] for heading in headings}
    if form == "csv":
        return iter([writing.delimited(columns, ",")])
    widths = {_NAMES[names].get(name, name): width for name, width in _WIDTHS.items()}
    return iter([writing.workbook(writing.in_parts(columns), "Answers", widths)])


def _flat(row: dict[str, Any]) -> dict[str, writing.Cell]:
    fields = {name: row[name] for name in row if name != _FINDINGS}
    fields |= {f"{_FINDINGS}.{name}": value for name, value in row[_FINDINGS].items()}
    return {
        name: value if isinstance(value, str | float) else json.dumps(value, ensure_ascii=False)
        for name, value in fields.items()
        if value is not None
    }
