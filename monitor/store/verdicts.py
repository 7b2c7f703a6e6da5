"""The stored verdicts of the user's LLM, which are the assessments of one evaluator."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from sqlite_utils import Database

from monitor.config.evaluators import VERDICT
from monitor.evaluators.contract import Assessment, Verdict
from monitor.store import state

_IN_USE = "evaluators.verdict"


class InUse(NamedTuple):
    model: str
    version: str  # Of the model and the prompt together.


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
