"""The events that the evaluators get: a random sample, topped up where a fall is suspected."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import asdict, astuple, dataclass

from sqlite_utils import Database

from monitor.analysis.checks.labels import NO_BASELINE
from monitor.analysis.snapshot import alert_states
from monitor.audits.budget import RESERVED, AuditPace, add_spent, spent_on
from monitor.config import Settings, seconds
from monitor.config.alert_types import REGRESSED_BY_LLM
from monitor.config.evaluators import EvaluatorSettings
from monitor.evaluators.catalogue import usual_calls
from monitor.evaluators.llm.replies import Usage
from monitor.stats.draws import keyed_draws
from monitor.stats.verdicts import SUSPICIOUS
from monitor.store import assessment_queue, state, verdicts
from monitor.store.analysis import baselines
from monitor.store.database import transaction
from monitor.store.events import settled_seq
from monitor.times import DAY, HOUR, Period

_STATE = "evaluators.sample"
_KEY_NAME = "evaluators"
_EVENTS_AT_ONCE = 5_000
_RESERVE_SPENT = "evaluators.reserve_spent"


class AuditSample:
    """An event is drawn if a keyed hash of its id is below the current probability.

    An event that was drawn for labelling is always taken, so its weight is 1."""

    def __init__(self, db: Database, settings: Settings, now: float) -> None:
        self._settings, self._max_wait = settings.evaluators, seconds(settings.labels.max_wait)
        self.key = state.secret(db, _KEY_NAME)
        self._names = sorted(self._settings.names)
        stored = state.get(db, _STATE)
        self._cursor = stored["cursor"] if stored else 0
        if stored and stored["names"] == self._names:
            self._since, self.pace = stored["since"], AuditPace(**stored["pace"])
        else:
            # New evaluators start with the last hour, and not with all that the store holds.
            self._since = now - HOUR
            self._cursor = max(self._cursor, assessment_queue.last_before(db, self._since))
            self.pace = AuditPace.guess(now, sum(map(usual_calls, self._names)))
        self.probability: float | None = None

    def draw(self, db: Database, spent: Usage, now: float, *, more_to_come: bool) -> bool:
        """Draws from newly scored traffic into the queue. Returns whether more traffic waits."""
        last = max(self._cursor, settled_seq(db))
        events = assessment_queue.traffic(db, self._cursor, last, _EVENTS_AT_ONCE)
        unseen = assessment_queue.count_traffic(db, self._cursor, last)
        last = events[-1][0] if unseen > len(events) else last
        for_labels = assessment_queue.awaiting_labels(db, self._since, last, self._max_wait)
        if not events and not for_labels:
            self._cursor = last
            return False
        with transaction(db):
            if events:
                self.pace.record_traffic(len(events), now)
                queued = assessment_queue.length(db) + len(for_labels)
                self.probability = chance = self.pace.probability(
                    self._settings,
                    spent,
                    unseen=max(unseen, len(events)),
                    queued=queued,
                    more_to_come=more_to_come,
                )
                drawn = (seq for seq, app, id_ in events if keyed_draws(self.key, app, id_)[0] < chance)
                assessment_queue.add(db, drawn, chance)
            assessment_queue.add(db, for_labels, 1.0)
            stored = {"names": self._names, "since": self._since, "cursor": last, "pace": asdict(self.pace)}
            state.put(db, _STATE, stored)
        self._cursor = last
        return unseen > len(events)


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
            add_spent(db, now // DAY, used, _RESERVE_SPENT)


def reserve_left(db: Database, settings: EvaluatorSettings, now: float) -> Usage:
    """What is left of the part of the caps that is kept for top-ups."""
    spent = spent_on(db, now // DAY, _RESERVE_SPENT)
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
