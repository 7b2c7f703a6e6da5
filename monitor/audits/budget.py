"""The daily caps on the evaluators, and the probability that spreads a day's sample over the day."""

import math
from dataclasses import astuple, dataclass

from sqlite_utils import Database

from monitor.config.evaluators import EvaluatorSettings
from monitor.evaluators.llm.client import EndpointError
from monitor.evaluators.llm.replies import ReplyError, Usage
from monitor.metrics.evaluators import EvaluatorMetrics
from monitor.store import state
from monitor.store.database import StoreThread, transaction
from monitor.times import DAY, HOUR, clock

RESERVED = 0.3  # The share of the caps that is kept for verdicts on a suspected fall.
_SPENT = "evaluators.spent"
_SHORTEST_SPAN = 600  # Seconds. A rate from a shorter span would be too noisy to plan a day on.
_EVENTS_REMEMBERED = 50
_USUAL_PEAK = 2  # Only an hour that is busier than this many times the day's mean is taken for a surge.
_CARRIED_OVER = 0.02  # The share of a day's sample that is drawn after the caps are spent, for the next day.
_GUESSED_TOKENS_A_CALL = 1_000


class CapReachedError(EndpointError):
    """The event stays in the queue for the next day."""


class SpendingCap:
    """Reserves a request's highest possible cost before it is sent, so no crash or race exceeds a cap."""

    def __init__(self, settings: EvaluatorSettings, store: StoreThread, metrics: EvaluatorMetrics) -> None:
        self._settings = settings
        self._store = store
        self._metrics = metrics
        self._reserved_on: dict[int, int] = {}
        self._reached_on: int | None = None
        self._has_whole_day = False

    async def spent(self) -> Usage:
        return await self._store.run(spent_on, self._today())

    async def begin(self, wanted: int) -> int:
        """The size of the next batch. A day's first event goes alone, to see if it fits the caps at all."""
        self._has_whole_day = not (await self.spent()).calls
        return 0 if self._reached_on == self._today() else 1 if self._has_whole_day else wanted

    async def reserve(self, most: Usage) -> None:
        today = self._today()
        if await self._store.run(self._charge, today, most):
            self._reserved_on[id(most)] = today
        elif self._has_whole_day or most.tokens > self._settings.daily_tokens:
            raise ReplyError("the event needs more than the daily caps")
        else:
            self._reached_on = today
            raise CapReachedError("today's cap is reached")

    async def settle(self, most: Usage, used: Usage) -> None:
        self._metrics.spend(used)
        await self._store.run(_correct, self._reserved_on.pop(id(most)), used - most)

    def _today(self) -> int:
        return int(clock.now() // DAY)

    def _charge(self, db: Database, today: int, most: Usage) -> bool:
        with transaction(db):
            total = spent_on(db, today) + most
            if total.calls > self._settings.daily_calls or total.tokens > self._settings.daily_tokens:
                return False
            add_spent(db, today, most)
        return True


def spent_on(db: Database, day: float, account: str = _SPENT) -> Usage:
    """An account keeps only its latest day."""
    latest, *spent = state.get(db, account, [None])
    return Usage(*spent) if latest == day else Usage()


def add_spent(db: Database, day: float, usage: Usage, account: str = _SPENT) -> None:
    state.put(db, account, [day, *astuple(spent_on(db, day, account) + usage)])


def _correct(db: Database, reserved_on: int, difference: Usage) -> None:
    with transaction(db):
        if state.get(db, _SPENT, [None])[0] == reserved_on:
            add_spent(db, reserved_on, difference)


@dataclass(slots=True)
class AuditPace:
    """Running estimates of the traffic's rate and of an event's cost. They are stored across restarts."""

    at: float
    calls: float  # For one event.
    tokens: float
    seconds: float = 0.0
    measured: int = 0
    hour_events: float = 0.0  # These four sums decay exponentially, over an hour or a day.
    hour_span: float = 0.0
    day_events: float = 0.0
    day_span: float = 0.0

    @classmethod
    def guess(cls, now: float, calls: float) -> "AuditPace":
        return cls(now, calls, calls * _GUESSED_TOKENS_A_CALL)

    def record_traffic(self, events: int, now: float) -> None:
        elapsed, self.at = max(0.0, now - self.at), now
        hour, day = math.exp(-elapsed / HOUR), math.exp(-elapsed / DAY)
        self.hour_events = self.hour_events * hour + events
        self.hour_span = self.hour_span * hour + HOUR * (1 - hour)
        self.day_events = self.day_events * day + events
        self.day_span = self.day_span * day + DAY * (1 - day)

    def record_cost(self, events: int, usage: Usage, seconds: float) -> None:
        self.measured += events
        weight = min(1.0, events / min(self.measured, _EVENTS_REMEMBERED))
        self.calls += weight * (usage.calls / events - self.calls)
        self.tokens += weight * (usage.tokens / events - self.tokens)
        self.seconds += weight * (seconds / events - self.seconds)

    def affordable(self, settings: EvaluatorSettings, spent: Usage) -> float:
        """How many events the rest of today's caps would pay for."""
        left = (
            (settings.daily_calls - spent.calls, self.calls),
            (settings.daily_tokens - spent.tokens, self.tokens),
        )
        return min(max(0, rest) / each if each else math.inf for rest, each in left)

    def probability(
        self, settings: EvaluatorSettings, spent: Usage, *, unseen: int, queued: int, more_to_come: bool
    ) -> float:
        """The chance of drawing each `unseen` event. It is never 0, which would bias every estimate."""
        today, whole_day = self.affordable(settings, spent), self.affordable(settings, Usage())
        coming = 0.0
        if more_to_come:
            horizon = max(HOUR, DAY - self.at % DAY)
            rates = ((self.hour_events / _USUAL_PEAK, self.hour_span), (self.day_events, self.day_span))
            coming = horizon * max(events / max(span, _SHORTEST_SPAN) for events, span in rates)
            if self.seconds:  # A slow endpoint is a cap too.
                today, whole_day = min(today, horizon / self.seconds), min(whole_day, DAY / self.seconds)
        return min(1.0, max(today - queued, _CARRIED_OVER * whole_day) / (unseen + coming))
