"""The evaluators' assessments of events, and the events that an audit reads."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from sqlite_utils import Database

from monitor.evaluators.contract import Assessment, Evaluator
from monitor.events.event import DIMENSIONS
from monitor.store import state
from monitor.store.analysis import rollups
from monitor.store.database import transaction
from monitor.store.scores import active_versions

_STEPS = "evaluators.steps"
_EXPIRED = "unknown, as the event's text has expired"
_LABELLED = """(
    SELECT own.seq FROM gold_labels AS l
    CROSS JOIN events AS own ON (own.app, own.id, own.kind) = (l.app, l.event_id, l.kind)
)"""
_LABELS_COUNT = f"e.seq IN {_LABELLED} AND (e.kind = 'gold' OR e.seq IN (SELECT seq FROM label_requests))"


@dataclass(frozen=True, slots=True)
class Registered:
    name: str
    version: str
    metrics: dict[str, str | None]


@dataclass(frozen=True, slots=True)
class Assessed:
    seq: int
    event_id: str
    query_hash: int
    weight: float  # The inverse of its sampling probability, or 0 if the daemon did not sample it.
    assessment: Assessment  # Without its metadata.


def register(db: Database, evaluators: Iterable[Evaluator]) -> None:
    db.conn.executemany(
        "INSERT OR REPLACE INTO evaluators VALUES (?, ?, ?)",
        [(each.name, each.version, json.dumps(dict(each.metrics))) for each in evaluators],
    )


def registered(db: Database) -> list[Registered]:
    rows = db.execute("SELECT name, version, metrics FROM evaluators ORDER BY name")
    return [Registered(name, version, json.loads(metrics)) for name, version, metrics in rows]


def retire_criteria(db: Database, keep: Collection[str]) -> None:
    """Stops treating criteria that are not in `keep` as dimensions. Their scores and labels stay."""
    db.execute(
        "DELETE FROM active_judges WHERE dimension IN (SELECT name FROM evaluators) "
        "AND dimension NOT IN (SELECT value FROM json_each(?))",
        [json.dumps([*DIMENSIONS, *keep])],
    )


def load_steps(db: Database) -> dict[str, list[str]]:
    return dict(state.get(db, _STEPS, {}))


def save_steps(db: Database, steps: dict[str, list[str]]) -> None:
    with transaction(db):
        state.put(db, _STEPS, steps | load_steps(db))


def save(db: Database, results: Iterable[tuple[int, str, Assessment]]) -> None:
    """Stores (row, cache key, assessment) results, skipping events whose text was erased meanwhile."""
    with transaction(db):
        for seq, key, assessment in results:
            if not db.execute("SELECT 1 FROM texts WHERE seq = ?", [seq]).fetchone():
                continue
            row = [seq, assessment.evaluator, assessment.version]
            db.execute(
                "INSERT INTO assessments VALUES (?, ?, ?, ?, ?, NULL) "
                "ON CONFLICT DO UPDATE SET scores = excluded.scores, failed = excluded.failed",
                [*row, json.dumps(dict(assessment.scores)), json.dumps(list(assessment.failures))],
            )
            db.execute(
                "INSERT OR REPLACE INTO assessment_details VALUES (?, ?, ?, ?, ?, ?)",
                [*row, key, json.dumps(dict(assessment.metadata)), json.dumps(dict(assessment.failures))],
            )


def cached(db: Database, keys: Sequence[str]) -> dict[str, Assessment]:
    """Returns the stored assessments with these cache keys, leaving out failed ones."""
    rows = db.execute(
        """
        SELECT cache_key, evaluator, version, scores, metadata
        FROM assessment_details JOIN assessments USING (seq, evaluator, version)
        WHERE cache_key IN (SELECT value FROM json_each(?)) AND failed = '[]' GROUP BY cache_key
        """,
        [json.dumps(list(keys))],
    )
    return {
        key: Assessment(name, version, json.loads(scores), json.loads(metadata))
        for key, name, version, scores, metadata in rows
    }


def newest(db: Database, app: str, evaluator: Registered, limit: int) -> list[Assessed]:
    return _assessed(db, app, evaluator, "1", limit)


def labelled(db: Database, app: str, evaluator: Registered) -> list[Assessed]:
    return _assessed(db, app, evaluator, f"a.seq IN {_LABELLED}", -1)


def _assessed(db: Database, app: str, evaluator: Registered, condition: str, limit: int) -> list[Assessed]:
    rows = db.execute(
        f"""
        SELECT e.seq, e.id, e.query_hash, coalesce(1.0 / (a.probability * e.probability), 0), scores, failed,
               failures
        FROM assessments AS a CROSS JOIN events AS e ON e.seq = a.seq
        LEFT JOIN assessment_details AS d ON (d.seq, d.evaluator, d.version) = (a.seq, a.evaluator, a.version)
        WHERE a.evaluator = ? AND a.version = ? AND e.app = ? AND {condition} ORDER BY a.seq DESC LIMIT ?
        """,
        [evaluator.name, evaluator.version, app, limit],
    )
    found = []
    for *event, scores, failed, reasons in rows:
        failures = json.loads(reasons) if reasons else dict.fromkeys(json.loads(failed), _EXPIRED)
        assessment = Assessment(evaluator.name, evaluator.version, json.loads(scores), failures=failures)
        found.append(Assessed(event[0], event[1], event[2], event[3], assessment))
    return found


def assessed_apps(db: Database) -> list[str]:
    rows = db.execute("SELECT DISTINCT app FROM assessments CROSS JOIN events USING (seq) ORDER BY app")
    return [app for (app,) in rows]


def classifier_scores(db: Database, dimension: str, seqs: Iterable[int]) -> dict[int, float]:
    """Returns the active judge's scores, without the events that it was trained on."""
    found = rollups.scores_of(db, list(seqs), dimension, active_versions(db).get(dimension, ""))
    return {seq: score for seq, (score, _) in found.items() if score is not None}


def auditable(
    db: Database, *, app: str | None, period: float | None, only_labelled: bool
) -> Iterator[tuple[int, str, str, float]]:
    """Yields each event's row, app, id and scoring probability. `period` ends at the newest event."""
    yield from db.execute(
        f"""
        SELECT e.seq, e.app, e.id, e.probability FROM events AS e
        WHERE e.status = 'scored' AND {_LABELS_COUNT if only_labelled else "e.kind = 'traffic'"}
          AND (:app IS NULL OR e.app = :app) AND EXISTS (SELECT 1 FROM texts WHERE seq = e.seq)
          AND (:period IS NULL OR e.timestamp > (
              SELECT max(timestamp) FROM events WHERE kind = 'traffic' AND (:app IS NULL OR app = :app)
          ) - :period)
        """,
        {"app": app, "period": period},
    )
