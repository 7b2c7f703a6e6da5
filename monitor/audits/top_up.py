"""Spends the reserved part of the caps on more verdicts, where a fall is suspected."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass

from sqlite_utils import Database

from monitor.analysis.checks.labels import NO_BASELINE
from monitor.analysis.snapshot import alert_states
from monitor.audits.budget import RESERVED, add_spent, spent_on
from monitor.config.alert_types import REGRESSED_BY_LLM
from monitor.config.evaluators import EvaluatorSettings
from monitor.evaluators.llm.replies import Usage
from monitor.stats.draws import keyed_draws
from monitor.stats.verdicts import SUSPICIOUS
from monitor.store import verdicts
from monitor.store.analysis import baselines
from monitor.store.database import transaction
from monitor.store.events import settled_seq
from monitor.times import DAY, Period

_SPENT = "evaluators.reserve_spent"


@dataclass(frozen=True, slots=True)
class TopUp:
    """With these events, the sample holds all of the period's whose draw is under `probability`."""

    app: str
    period: Period
    last_seq: int
    seqs: list[int]
    probability: float

    def finish(self, db: Database, version: str, used: Usage, now: float) -> None:
        with transaction(db):
            verdicts.raise_probabilities(db, version, *astuple(self))
            add_spent(db, now // DAY, used, _SPENT)


def reserve_left(db: Database, settings: EvaluatorSettings, now: float) -> Usage:
    spent = spent_on(db, now // DAY, _SPENT)
    calls = int(RESERVED * settings.daily_calls) - spent.calls
    tokens = int(RESERVED * settings.daily_tokens) - spent.tokens
    return Usage(calls, tokens) if min(calls, tokens) > 0 else Usage()


def next_top_up(db: Database, key: bytes, version: str, count: int) -> TopUp | None:
    """The next events by the same draw as the regular sample, which so only grows (priority sampling)."""
    last = settled_seq(db)
    for app, period in _suspected(db):
        waiting = verdicts.unasked(db, version, app, period, last)
        if lowest := heapq.nsmallest(
            count + 1, ((keyed_draws(key, app, id_)[0], seq) for seq, id_ in waiting)
        ):
            probability = lowest.pop()[0] if len(lowest) > count else 1.0
            return TopUp(app, period, last, [seq for _, seq in lowest], probability)
    return None


def _suspected(db: Database) -> Iterator[tuple[str, Period]]:
    """The periods on which more verdicts could settle something, the most suspect first."""
    states = sorted(alert_states(db), key=lambda each: (not each.firing, -each.evidence))
    by_llm = {(each.app, each.dimension): each for each in states if each.name == REGRESSED_BY_LLM}
    for each in states:
        own = by_llm.get((each.app, each.dimension))
        if not own or each.name not in (REGRESSED_BY_LLM, "RagJudgeScoreDropped") or each.onset is None:
            continue
        if NO_BASELINE in (own.waiting_for or ""):
            if each.firing and (baseline := baselines.current(db, each.app)):
                yield each.app, (baseline.start, min(baseline.end, each.onset))
        elif not own.firing and (each.firing or each.evidence >= SUSPICIOUS):
            yield each.app, (each.onset, math.inf)
