"""Query drift: the embeddings of recent and baseline queries, and each app's latest check."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlite_utils import Database

_EMBEDDED = """
FROM events INDEXED BY events_by_time CROSS JOIN embeddings USING (seq) WHERE app = ? AND kind = 'traffic'
"""


class Query(NamedTuple):
    seq: int
    timestamp: float
    query_hash: int
    conversation_id: str | None


@dataclass(frozen=True, slots=True)
class DriftBaseline:
    asked_start: float
    asked_end: float
    start: float
    end: float
    complete: bool


def save_check(db: Database, app: str, result: Mapping[str, Any], window_seqs: Sequence[int]) -> None:
    db.execute(
        "INSERT OR REPLACE INTO drift_checks VALUES (?, ?, ?)",
        [app, json.dumps(result), json.dumps(window_seqs)],
    )


def latest_check(db: Database, app: str) -> tuple[dict[str, Any], list[int]] | None:
    """Returns the check's result, and the events that were in its window."""
    row = db.execute("SELECT result, window_seqs FROM drift_checks WHERE app = ?", [app]).fetchone()
    return (json.loads(row[0]), json.loads(row[1])) if row else None


def mean_scores(db: Database, seqs: Sequence[int]) -> dict[str, float]:
    """Returns the active judges' mean score of these events, by dimension."""
    rows = db.execute(
        """
        SELECT dimension, avg(score) FROM active_scores
        WHERE seq IN (SELECT value FROM json_each(?)) AND score IS NOT NULL GROUP BY dimension
        """,
        [json.dumps(seqs)],
    )
    return dict(rows)


def latest_version(db: Database, app: str, watermark: float) -> str | None:
    if not db.execute("SELECT 1 FROM embeddings").fetchone():  # The search would read every event.
        return None
    return _version(db, app, "AND timestamp <= ? ORDER BY timestamp DESC, seq DESC", watermark)


def _version(db: Database, app: str, clause: str, *parameters: float) -> str | None:
    query = f"SELECT version {_EMBEDDED} {clause} LIMIT 1"
    return next((version for (version,) in db.execute(query, [app, *parameters])), None)


def first_embedded(db: Database, app: str, version: str) -> float | None:
    """Returns when this embedding version replaced another, or None if the app's oldest query has it."""
    if _version(db, app, "ORDER BY timestamp") in (None, version):
        return None
    first = db.execute(
        """
        SELECT timestamp FROM embeddings CROSS JOIN events USING (seq)
        WHERE version = ? AND app = ? AND kind = 'traffic' ORDER BY embeddings.seq LIMIT 1
        """,
        [version, app],
    ).fetchone()
    return first[0] if first else None


def latest_queries(db: Database, app: str, version: str, start: float, end: float, limit: int) -> list[Query]:
    """Returns the queries in (start, end], newest first, without the turns that skipped retrieval."""
    rows = db.execute(
        f"""
        SELECT seq, timestamp, query_hash, conversation_id {_EMBEDDED}
          AND timestamp > ? AND timestamp <= ? AND version = ? AND retrieval_status != 'skipped'
        ORDER BY timestamp DESC, seq DESC LIMIT ?
        """,
        [app, start, end, version, limit],
    )
    return list(map(Query._make, rows))


def vectors(db: Database, seqs: Sequence[int]) -> tuple[list[int], NDArray[np.float16]]:
    """Returns those of the events that are still stored, and their embeddings."""
    rows = db.execute(
        "SELECT seq, vector FROM embeddings WHERE seq IN (SELECT value FROM json_each(?)) ORDER BY seq",
        [json.dumps(seqs)],
    ).fetchall()
    return [seq for seq, _ in rows], _stacked(rows)


def stored_baseline(db: Database, app: str, version: str) -> DriftBaseline | None:
    row = db.execute(
        "SELECT asked_start, asked_end, start, end, complete FROM drift_baselines "
        "WHERE (app, version) = (?, ?)",
        [app, version],
    ).fetchone()
    return DriftBaseline(*row) if row else None


def save_baseline(db: Database, app: str, version: str, baseline: DriftBaseline, seqs: Sequence[int]) -> None:
    db.execute(
        "DELETE FROM drift_baselines WHERE app = ? AND (version = ? OR (asked_start, asked_end) != (?, ?))",
        [app, version, baseline.asked_start, baseline.asked_end],
    )
    db.execute("INSERT INTO drift_baselines VALUES (?, ?, ?, ?, ?, ?, ?)", [app, version, *astuple(baseline)])
    db.execute(
        """
        INSERT INTO drift_baseline_queries
        SELECT app, version, id, metadata, timestamp, vector FROM embeddings CROSS JOIN events USING (seq)
        WHERE seq IN (SELECT value FROM json_each(?))
        """,
        [json.dumps(seqs)],
    )


def baseline_vectors(
    db: Database, app: str, version: str, unsaved: Sequence[int] | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float16]]:
    """Returns the timestamps and embeddings of the baseline's queries, or of the events of an unsaved one."""
    source = "drift_baseline_queries WHERE (app, version) = (:app, :version) ORDER BY rowid"
    if unsaved:
        source = "embeddings JOIN events USING (seq) WHERE seq IN (SELECT value FROM json_each(:seqs))"
    names = {"app": app, "version": version, "seqs": json.dumps(unsaved)}
    rows = db.execute(f"SELECT timestamp, vector FROM {source}", names).fetchall()
    return np.array([timestamp for timestamp, _ in rows]), _stacked(rows)


def _stacked(rows: Sequence[tuple[Any, bytes]]) -> NDArray[np.float16]:
    return np.array([np.frombuffer(vector, "<f2") for _, vector in rows], np.float16)
