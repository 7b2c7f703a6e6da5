"""Reading events for people to look at. Every query is bounded, whatever the size of the store."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import msgspec
from pydantic_core import from_json
from sqlite_utils import Database

from monitor.judges.judgement import Claim, Score

_SEQS = "(SELECT value FROM json_each(:seqs))"


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What is known of an event without its texts."""

    seq: int
    app: str
    id: str
    timestamp: float
    status: str
    variant: str | None
    trace_id: str | None
    conversation_id: str | None
    metadata: Mapping[str, Any]
    retrieval_status: str
    refusal: bool
    feedback: float | None
    latency: float | None
    cost: float | None


def latest_seqs(db: Database, app: str, period: tuple[float, float], limit: int) -> list[int]:
    """Returns the rows of the period's traffic, newest first. Only the index is read."""
    rows = db.execute(
        "SELECT seq FROM events WHERE app = ? AND kind = 'traffic' AND timestamp BETWEEN ? AND ? "
        "ORDER BY timestamp DESC LIMIT ?",
        [app, *period, limit],
    )
    return [seq for (seq,) in rows]


def facts(db: Database, seqs: Sequence[int]) -> dict[int, Facts]:
    columns = ", ".join(field.name for field in fields(Facts))
    rows = db.query(f"SELECT {columns} FROM events WHERE seq IN {_SEQS}", {"seqs": json.dumps(seqs)})
    found = {}
    for row in rows:
        row.update(metadata=json.loads(row["metadata"]), refusal=bool(row["refusal"]))
        found[row["seq"]] = Facts(**row)
    return found


def score_values(db: Database, seqs: Sequence[int], dimension: str) -> dict[int, float]:
    return dict(
        db.execute(
            f"""
            SELECT seq, score FROM scores WHERE seq IN {_SEQS} AND dimension = :dimension
            AND score IS NOT NULL
            AND judge_version = (SELECT judge_version FROM active_judges WHERE dimension = :dimension)
            """,
            {"seqs": json.dumps(seqs), "dimension": dimension},
        )
    )


def documents(db: Database, seqs: Sequence[int]) -> dict[int, list[str]]:
    """The distinct names of the documents that each event retrieved, in their order."""
    rows = db.execute(f"SELECT seq, documents FROM events WHERE seq IN {_SEQS}", {"seqs": json.dumps(seqs)})
    return {seq: list(dict.fromkeys(filter(None, from_json(names)))) for seq, names in rows}


def judgements(db: Database, seqs: Sequence[int]) -> dict[int, dict[str, Score]]:
    """The active judges' scores by event and dimension, with the claims that they found unsupported."""
    rows = db.execute(
        "SELECT seq, dimension, score, reason, unsupported FROM active_scores "
        f"LEFT JOIN claims USING (seq, dimension, judge_version) WHERE seq IN {_SEQS}",
        {"seqs": json.dumps(seqs)},
    )
    found: defaultdict[int, dict[str, Score]] = defaultdict(dict)
    for seq, dimension, value, reason, claims in rows:
        found[seq][dimension] = Score(
            value, reason, msgspec.json.decode(claims or "[]", type=tuple[Claim, ...])
        )
    return dict(found)


def openings(db: Database, seqs: Sequence[int], length: int) -> Iterator[tuple[int, str, str]]:
    """The start of each query and answer that is still stored."""
    yield from db.execute(
        f"SELECT seq, substr(query, 1, :length), substr(answer, 1, :length) FROM texts WHERE seq IN {_SEQS}",
        {"seqs": json.dumps(seqs), "length": length},
    )


def embedded_alike(db: Database, seqs: Sequence[int]) -> list[int]:
    """Returns the events whose embeddings have the same version as the last event's."""
    rows = db.execute(
        f"SELECT seq, version FROM embeddings WHERE seq IN {_SEQS} ORDER BY seq", {"seqs": json.dumps(seqs)}
    ).fetchall()
    return [seq for seq, version in rows if version == rows[-1][1]]


def labels_on(db: Database, app: str, event_id: str) -> list[dict[str, Any]]:
    rows = db.query(
        "SELECT dimension, value, annotator, picked, by_model, settles FROM current_labels "
        "WHERE (app, event_id, kind) = (?, ?, 'traffic') ORDER BY id",
        [app, event_id],
    )
    return [row | {mark: bool(row[mark]) for mark in ("picked", "by_model", "settles")} for row in rows]
