"""Drawing a random sample of live events for people to label."""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence

from sqlite_utils import Database

from monitor.config import Settings, seconds
from monitor.config.alert_types import ALERT_TYPES
from monitor.stats.draws import keyed_draws
from monitor.store import events as stored_events
from monitor.store import label_requests, state
from monitor.store.analysis import alerts
from monitor.store.database import transaction
from monitor.store.label_requests import DrawableEvent, DrawPace, LabelRequest
from monitor.times import HOUR, clock

_KEY_NAME = "labels"
_HOURS_A_DAY, _HOURS_A_WEEK = 24, 168
_PEAK = 4  # Drawing slows once an hour has spent this many times its even share of the budget.
_OVERSPEND_POWER = 8
_SLOWEST = 0.1


class LabelSampler:
    """An event is drawn if a keyed hash of its id falls under the probability of the moment."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings.labels

    def draw(self, db: Database, seqs: Sequence[int]) -> int:
        """Draws from newly scored events, within the caller's transaction. Returns the number drawn."""
        hours: defaultdict[tuple[str, int], list[DrawableEvent]] = defaultdict(list)
        for event in label_requests.candidates(db, seqs):
            hours[event.app, int(event.timestamp // HOUR)].append(event)
        key = state.secret(db, _KEY_NAME)
        draws = []
        for (app, hour), events in sorted(hours.items()):
            budget = self._settings.daily_budget
            if any(ALERT_TYPES[alert.name].boosts_labels for alert in alerts.firing(db, app)):
                budget *= self._settings.boost
            times = [event.timestamp for event in events]
            batch = DrawPace(hour, len(events), 0.0, min(times))
            week = [*label_requests.pacing(db, app, hour - _HOURS_A_WEEK, hour), batch]
            probability = min(1.0, budget * _share_of_budget(week, hour, max(times)))
            label_requests.add_pace(db, app, batch._replace(spent=probability * len(events) / budget))
            draws += [
                self._draw(key, event, probability)
                for event in events
                if _uniforms(key, event)[0] < probability
            ]
        label_requests.save_draws(db, draws, clock.now())
        return len(draws)

    def draw_more(self, db: Database, app: str, count: int, *, within: float = math.inf) -> int:
        """Draws more of the app's recent events, beyond the budget, by raising the probability of all."""
        key = state.secret(db, _KEY_NAME)
        drawn = label_requests.drawn_seqs(db)
        earlier: list[DrawableEvent] = []

        def undrawn(event: DrawableEvent) -> bool:
            if event.seq in drawn:
                earlier.append(event)
            return event.seq not in drawn

        start = (stored_events.newest_time(db, app) or 0.0) - min(within, seconds(self._settings.max_wait))
        recent = label_requests.candidates_after(db, app, start)
        lowest = heapq.nsmallest(
            count + 1, filter(undrawn, recent), key=lambda event: _uniforms(key, event)[0]
        )
        # The next number is the threshold, as in priority sampling (Duffield, Lund and Thorup, 2007).
        probability = _uniforms(key, lowest.pop())[0] if len(lowest) > count else 1.0
        draws = [self._draw(key, event, probability) for event in (*earlier, *lowest)]
        with transaction(db):
            label_requests.save_draws(db, draws, clock.now())
        return len(lowest)

    def _draw(self, key: bytes, event: DrawableEvent, probability: float) -> LabelRequest:
        _, order, overlap = _uniforms(key, event)
        return LabelRequest(event.seq, probability, order, 2 if overlap < self._settings.overlap else 1)


def _uniforms(key: bytes, event: DrawableEvent) -> list[float]:
    """Three independent numbers in [0, 1): for the draw, the place in the queue and a second annotator."""
    return keyed_draws(key, event.app, event.id, 3)


def _share_of_budget(week: Sequence[DrawPace], hour: int, now: float) -> float:
    """Each event's share of the daily budget. It is steady over a day, as equal weights waste no labels."""
    day = [pace for pace in week if pace.hour >= hour - _HOURS_A_DAY]
    first = min(pace.first_at for pace in week)

    def per_day(paces: Sequence[DrawPace], hours: int) -> float:
        span = max(HOUR, now - max(first, (hour - hours) * HOUR))
        return sum(pace.events for pace in paces) * _HOURS_A_DAY * HOUR / span

    this_hour = sum(pace.events for pace in day if pace.hour == hour)
    expected = max(
        per_day(day, _HOURS_A_DAY),
        per_day(week, _HOURS_A_WEEK) / 2,  # Monday morning follows a quiet Sunday.
        this_hour * _HOURS_A_DAY / _PEAK,
    )
    # After a surge, slow down but never stop: events that cannot be drawn would bias every estimate.
    spent = sum(pace.spent for pace in day if pace.hour > hour - _HOURS_A_DAY)
    return max(_SLOWEST, max(1.0, spent) ** -_OVERSPEND_POWER) / expected
