"""The stored verdicts of the user's LLM, which are the assessments of one evaluator."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sqlite_utils import Database

from monitor.config.evaluators import VERDICT
from monitor.evaluators.contract import Assessment, Verdict
from monitor.store import state
from monitor.times import Period

_IN_USE = "evaluators.verdict"
_CHANGES = "evaluators.verdict_changes"
_IN_PERIOD = """
FROM events AS e INDEXED BY events_by_time
WHERE app = ? AND kind = 'traffic' AND status = 'scored' AND timestamp >= ? AND timestamp < ? AND seq <= ?
"""


class InUse(NamedTuple):
    model: str
    version: str  # Of the model and the prompt together.


class Sampled(NamedTuple):
    seq: int
    probability: float
    scores: dict[str, float | None]
    failed: bool


def in_use(db: Database) -> InUse | None:
    """The LLM that the daemon asked last. An `audit` with another one does not change that."""
    return InUse(*stored) if (stored := state.get(db, _IN_USE)) else None


def use(db: Database, llm: InUse) -> None:
    state.put(db, _IN_USE, llm)


def of_events(db: Database, seqs: Iterable[int]) -> dict[int, Verdict]:
    """Each event's verdict, while its text is kept. One by the LLM in use is preferred to any other."""
    llm = in_use(db)
    rows = db.execute(
        """
        SELECT seq, version, scores, metadata
        FROM assessments JOIN assessment_details USING (seq, evaluator, version)
        WHERE seq IN (SELECT value FROM json_each(?)) AND +evaluator = ? AND failed = '[]'
          AND json_extract(metadata, '$.model') IS NOT NULL  -- A criterion could once have this name.
        ORDER BY version IS ?, assessment_details.rowid
        """,
        [json.dumps(list(seqs)), VERDICT, llm and llm.version],
    )
    return {
        seq: Verdict.of(Assessment(VERDICT, version, json.loads(scores), json.loads(metadata)))
        for seq, version, scores, metadata in rows
    }


def judged(db: Database) -> list[int]:
    """Traffic with a verdict and a text that was not drawn for people to label."""
    rows = db.execute(
        """
        SELECT DISTINCT seq FROM assessments JOIN texts USING (seq) JOIN events USING (seq)
        WHERE evaluator = ? AND kind = 'traffic' AND seq NOT IN (SELECT seq FROM label_requests)
        """,
        [VERDICT],
    )
    return [seq for (seq,) in rows]


def mark(db: Database) -> object:
    """A value that changes whenever the sample does."""
    return in_use(db), state.get(db, _CHANGES, 0)


def note_change(db: Database) -> None:
    state.put(db, _CHANGES, state.get(db, _CHANGES, 0) + 1)


def sample(db: Database, version: str, app: str, *, recent: float, start: float, most: int) -> list[Sampled]:
    """The random verdicts on events since `recent`, and the first `most` since `start`."""
    rows = db.execute(
        """
        WITH drawn AS (
            SELECT seq, a.probability, scores, failed != '[]', timestamp
            FROM assessments AS a CROSS JOIN events USING (seq)
            WHERE (evaluator, version, app) = (?, ?, ?) AND a.probability IS NOT NULL AND kind = 'traffic')
        SELECT * FROM (SELECT * FROM drawn WHERE timestamp >= ? ORDER BY timestamp LIMIT ?)
        UNION SELECT * FROM drawn WHERE timestamp >= ?
        """,
        [VERDICT, version, app, start, most, recent],
    )
    return [Sampled(seq, chance, json.loads(scores), bool(failed)) for seq, chance, scores, failed, _ in rows]


def unasked(db: Database, version: str, app: str, period: Period, last: int) -> Iterator[tuple[int, str]]:
    """The row and id of the period's events that are not in the sample, and have their text."""
    yield from db.execute(
        f"""
        SELECT seq, id {_IN_PERIOD} AND EXISTS (SELECT 1 FROM texts WHERE seq = e.seq) AND NOT EXISTS (
            SELECT 1 FROM assessments
            WHERE (seq, evaluator, version) = (e.seq, ?, ?) AND probability IS NOT NULL)
        """,
        [app, *period, last, VERDICT, version],
    )


def raise_probabilities(
    db: Database, version: str, app: str, period: Period, last: int, added: list[int], probability: float
) -> None:
    """Adds assessed events to the period's sample, all of which now had at least this `probability`."""
    db.execute(
        f"""
        UPDATE assessments SET probability = max(coalesce(probability, 0), ?)
        WHERE (evaluator, version) = (?, ?) AND seq IN (SELECT seq {_IN_PERIOD})
          AND (probability IS NOT NULL OR seq IN (SELECT value FROM json_each(?)))
        """,
        [probability, VERDICT, version, app, *period, last, json.dumps(added)],
    )
    note_change(db)
