"""Each event's scores, unsupported claims and embedding, and the active judges' versions."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sqlite_utils import Database

from monitor.events.event import DIMENSIONS
from monitor.judges.judgement import FROM_RECORDS, Judgement, Score
from monitor.store import database


class Judged(NamedTuple):
    """A judgement, with the versions of the models that made it."""

    judgement: Judgement
    versions: Mapping[str, str]
    embedding_version: str


def save_judgements(db: Database, judged: Mapping[int, Judged]) -> None:
    """Stores the scores, claims and embeddings of the events with these row numbers."""
    embeddings = [
        (seq, each.embedding_version, each.judgement.embedding.astype("<f2").tobytes())
        for seq, each in judged.items()
    ]
    database.insert(db, "INSERT OR REPLACE INTO embeddings VALUES {}", embeddings)
    scores = [
        ((seq, dimension, versions[dimension]), score)
        for seq, (judgement, versions, _) in judged.items()
        for dimension, score in judgement.scores.items()
    ]
    _save_scores(db, scores, probability=1.0)


def save_score(
    db: Database, seq: int, dimension: str, judge_version: str, score: Score, *, probability: float = 1.0
) -> None:
    """Stores one score. `probability` is the event's chance of being sampled for rescoring."""
    _save_scores(db, [((seq, dimension, judge_version), score)], probability)


def _save_scores(
    db: Database, scores: Sequence[tuple[tuple[int, str, str], Score]], probability: float
) -> None:
    rows = [(*key, score.value, score.reason, probability) for key, score in scores]
    database.insert(db, "INSERT OR REPLACE INTO scores VALUES {}", rows)
    claims = [
        (*key, database.json_text([claim.stored() for claim in score.unsupported]))
        for key, score in scores
        if score.unsupported
    ]
    database.insert(db, "INSERT OR REPLACE INTO claims VALUES {}", claims)


def active_versions(db: Database) -> dict[str, str]:
    """Dimension to the version of the judge whose scores enter estimates."""
    return dict(db.execute("SELECT dimension, judge_version FROM active_judges"))


def dimensions(db: Database, own: Collection[str] = ()) -> tuple[str, ...]:
    """The built-in dimensions, then the user's own, then any other that has a judge."""
    return tuple(dict.fromkeys([*DIMENSIONS, *own, *active_versions(db)]))


def activate(db: Database, versions: Mapping[str, str], now: float) -> None:
    db.conn.executemany(
        """
        INSERT INTO active_judges VALUES (?, ?, ?) ON CONFLICT DO UPDATE
        SET judge_version = excluded.judge_version, activated_at = excluded.activated_at
        WHERE judge_version != excluded.judge_version
        """,
        [(dimension, version, now) for dimension, version in versions.items()],
    )


def activate_given(db: Database, dimensions: Collection[str], now: float) -> None:
    """Makes these the only dimensions whose scores come with the records. The others' scores stay stored."""
    db.execute(
        "DELETE FROM active_judges WHERE judge_version = ? "
        "AND dimension NOT IN (SELECT value FROM json_each(?))",
        [FROM_RECORDS, json.dumps(list(dimensions))],
    )
    activate(db, dict.fromkeys(dimensions, FROM_RECORDS), now)
