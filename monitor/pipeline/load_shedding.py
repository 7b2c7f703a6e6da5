"""How much to read, and what share of it to score, so that the judges keep up.

A probability depends on the load alone, never on an event's content, so inverse weights remove the bias.
"""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

from monitor.config import Settings, seconds
from monitor.events.event import Event
from monitor.stats.draws import keyed_draws

LARGEST_READ = 2_000
# A burst that the judges can finish within this time is never sampled.
_BURST_SECONDS = 300
_MEMORY_SECONDS = 10
_BATCH_MEMORY = 0.8
_SMALLEST_STRATUM = 0.01
_PUSHED_BURST = 3  # In allowances, so 30 seconds of work by default.


class LoadShedder:
    def __init__(self, settings: Settings, *, enabled: bool) -> None:
        self.probability = 1.0
        self.enabled = enabled
        self.capacity = settings.queue.capacity
        self._smallest_queue = 2 * settings.queue.batch_size
        self._max_delay = seconds(settings.sampling.max_delay)
        self._catch_up = seconds(settings.sampling.catch_up)
        self._judged = self._judging_seconds = self._arrival_rate = self._arrived = 0.0
        self._planned_at: float | None = None
        self._deadline: float | None = None  # Set while there is more work than a burst.
        self._strata: dict[Hashable, float] = {}

    def judged(self, events: int, elapsed: float) -> None:
        self._judged = _BATCH_MEMORY * self._judged + events
        self._judging_seconds = _BATCH_MEMORY * self._judging_seconds + elapsed

    @property
    def judge_rate(self) -> float:
        """In events a second. 0 until a batch has been judged."""
        return self._judged / self._judging_seconds if self._judging_seconds else 0.0

    @property
    def allowance(self) -> float:
        """How many events may wait under overload."""
        return min(self.capacity, max(self._smallest_queue, self.judge_rate * self._max_delay))

    def plan(self, now: float, *, pending: int, lag: int, arrived: float, unjudged: float = 1.0) -> int:
        """Sets `probability`, and returns how many records to read. `arrived` is a running total.

        `unjudged` is the share of the records that no worker has dealt with."""
        self._update_rates(now, arrived, unjudged)
        if not unjudged:
            self.probability = 1.0
            return LARGEST_READ
        return min(LARGEST_READ, int(self._events_to_read(now, pending, lag * unjudged) / unjudged))

    def _events_to_read(self, now: float, pending: int, lag: float) -> float:
        if not self.enabled:
            return max(0, self.capacity - pending)
        judge_rate, room = self.judge_rate, self.allowance - pending
        if room < 1:
            return 0
        if judge_rate:
            self.probability = min(1.0, self._affordable_share(now, judge_rate, room, pending, lag))
        return room / self.probability

    def probabilities(self, strata: Sequence[Hashable]) -> list[float]:
        """Returns each event's chance of being scored."""
        self._strata = _with_arrivals(self._strata, strata)
        return stratified(strata, self._strata, self.probability)

    def _affordable_share(
        self, now: float, judge_rate: float, room: float, pending: int, lag: float
    ) -> float:
        overloaded = self._arrival_rate > judge_rate
        if self._deadline is None and pending + lag > judge_rate * _BURST_SECONDS:
            self._deadline = now + self._catch_up
        elif not overloaded and lag <= room:
            self._deadline = None
        if self._deadline is None:
            return 1.0
        time_left = self._deadline - now
        if overloaded or time_left < self._max_delay:
            # Settles where the queue is half full.
            return room / max(1.0, lag + self._arrival_rate * self._max_delay / 2)
        return judge_rate * time_left / max(1.0, lag + self._arrival_rate * time_left)

    def _update_rates(self, now: float, arrived: float, unjudged: float) -> None:
        kept = 1.0 if self._planned_at is None else math.exp((self._planned_at - now) / _MEMORY_SECONDS)
        self._arrival_rate = (
            kept * self._arrival_rate + unjudged * (arrived - self._arrived) / _MEMORY_SECONDS
        )
        self._planned_at, self._arrived = now, arrived
        self._strata = _faded(self._strata, kept)


class PushShedder:
    """For events that are sent over HTTP. They have no topic to wait in, so a burst waits in the queue.

    Sampling starts when events keep coming, faster than the judges take them, to a queue that is crowded."""

    def __init__(self, shedder: LoadShedder) -> None:
        self.probability = 1.0
        self._shedder = shedder
        self._outrun = False
        self._arrivals: dict[Hashable, float] = {}  # Recent ones by stratum, since the queue became crowded.
        self._at = -math.inf

    def probabilities(self, now: float, pending: int, strata: Sequence[Hashable] = ()) -> list[float]:
        """Notes these arrivals, if any, and returns each one's chance of being scored."""
        allowance, judge_rate = self._limits()
        self._arrivals, self._at = _faded(self._arrivals, math.exp((self._at - now) / _MEMORY_SECONDS)), now
        if self._shedder.enabled and (self._outrun or pending > _PUSHED_BURST * allowance):
            self._arrivals = _with_arrivals(self._arrivals, strata)
        arrival_rate = sum(self._arrivals.values()) / _MEMORY_SECONDS
        # With fast judges, the queue could fill before the rate has been measured.
        self._outrun = arrival_rate > min(judge_rate, allowance / _MEMORY_SECONDS)
        steering = allowance / (pending + allowance / 2)  # Settles where half of the allowance waits.
        self.probability = min(1.0, steering * judge_rate / arrival_rate) if self._outrun else 1.0
        return stratified(strata, self._arrivals, self.probability)

    def share_to_keep(self, pending: int) -> float:
        """Under 1 if the events that wait have to be sampled too, as they came before sampling began."""
        allowance, _ = self._limits()
        return allowance / pending if self._outrun and pending > _PUSHED_BURST * allowance else 1.0

    def _limits(self) -> tuple[float, float]:
        """The allowance and the judges' rate. Until that is known, the queue is only kept from filling."""
        shedder, most = self._shedder, self._shedder.capacity / (2 * _PUSHED_BURST)
        if not shedder.judge_rate:
            return most, most / _MEMORY_SECONDS
        return min(most, shedder.allowance), shedder.judge_rate


def stratified(strata: Sequence[Hashable], sizes: Mapping[Hashable, float], share: float) -> list[float]:
    """Chances that take `share` of all. Each stratum has the same quota, so a rare one is taken whole."""
    if share == 1:
        return [1.0] * len(strata)
    quota = _equal_quota(sorted(sizes.values()), share)
    return [min(1.0, quota / sizes[stratum]) for stratum in strata]


def is_drawn(event: Event, probability: float, key: bytes) -> bool:
    return probability == 1 or keyed_draws(key, event.app, event.id)[0] < probability


def _with_arrivals(sizes: dict[Hashable, float], strata: Sequence[Hashable]) -> dict[Hashable, float]:
    return sizes | {stratum: sizes.get(stratum, 0.0) + events for stratum, events in Counter(strata).items()}


def _faded(sizes: Mapping[Hashable, float], kept: float) -> dict[Hashable, float]:
    return {stratum: size * kept for stratum, size in sizes.items() if size > _SMALLEST_STRATUM}


def _equal_quota(ascending_sizes: list[float], share: float) -> float:
    """The number to take from each stratum so that `share` of all is taken. Smaller ones are taken whole."""
    budget = share * sum(ascending_sizes)
    for taken_whole, size in enumerate(ascending_sizes):
        quota = budget / (len(ascending_sizes) - taken_whole)
        if quota <= size:
            return quota
        budget -= size
    return math.inf
