"""Comparing the judges that workers run with the active ones. It does not import torch."""

from collections import Counter
from collections.abc import Mapping, Sequence

from sqlite_utils import Database

from monitor.config import Settings
from monitor.events.event import DIMENSIONS
from monitor.store import judges, scores, state
from monitor.store.intake import counts
from monitor.store.judges import Term
from monitor.times import clock

# The state key of the last event that a worker scored with a judge other than the active one.
UNMATCHED_SEQ = "unmatched_seq"


def check_worker_versions(
    db: Database, scored: Sequence[tuple[int, str, Mapping[str, str]]], settings: Settings
) -> None:
    """Takes each event's row, app and judge versions, oldest first.

    A new database adopts the first event's judges. Events from other judges are marked for rescoring.
    """
    active, (_, _, first) = scores.active_versions(db), scored[0]
    for dimension in DIMENSIONS:
        if dimension not in active and first.get(dimension):
            active[dimension], source = first[dimension], getattr(settings.judges, dimension)
            term = Term(
                dimension=dimension,
                judge_version=first[dimension],
                source=source,
                configured=source,
                reason="the workers' judge",
                started_at=clock.now(),
                settled_seq=0,
            )
            judges.begin_term(db, term)
    if unmatched := [(seq, app) for seq, app, versions in scored if not versions.items() <= active.items()]:
        counts.add(db, Counter((app, "other_judge") for _, app in unmatched))
        state.put(db, UNMATCHED_SEQ, unmatched[-1][0])
