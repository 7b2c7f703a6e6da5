"""The two samples that a drift check compares. Their cost does not grow with the store."""

import calendar
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise

from sqlite_utils import Database

from monitor.config import seconds
from monitor.config.analysis import FEWEST_QUERIES, DriftSettings
from monitor.store.analysis import drift
from monitor.store.analysis.drift import DriftBaseline, Query
from monitor.times import HOUR, MINUTE, WEEK

_READ_PER_KEPT = 4  # Bounds the search for distinct queries among repeats.
_TURNS_PER_CONVERSATION = 2  # One long chat must not make a topic.
_BASELINE_SLOTS = 168


@dataclass(slots=True)
class Sample:
    queries: list[Query] = field(default_factory=list)
    asked: Counter[int] = field(default_factory=Counter)  # Times that each query hash was met.

    @property
    def seqs(self) -> list[int]:
        return [query.seq for query in self.queries]

    @property
    def enough(self) -> bool:
        return len(self.queries) >= FEWEST_QUERIES


@dataclass(slots=True)
class QuerySampler:
    """Samples one app's queries, as one version of the embedding model saw them."""

    db: Database
    settings: DriftSettings
    app: str
    version: str
    unsaved: tuple[DriftBaseline, list[int]] | None = None  # A new baseline, and its events.

    def window(self, after: float, watermark: float) -> Sample:
        """The latest queries, or a sample of the last hour if it holds more, so that a burst is no drift."""
        size = self.settings.window_size
        start = max(after, watermark - seconds(self.settings.max_age))
        latest = _distinct(self._latest(start, watermark, _READ_PER_KEPT * size), size)
        start = max(start, watermark - HOUR)
        if not latest.queries or latest.queries[-1].timestamp <= start:
            return latest
        # Whole minutes, so that the next check finds mostly the same queries.
        minutes = range(MINUTE * (math.floor(start / MINUTE) + 1), math.ceil(watermark), MINUTE)
        return self._spread([start, *minutes, watermark], size)

    def baseline(self, period: tuple[float, float], watermark: float) -> DriftBaseline | None:
        """Samples the period's queries unless they are stored. None while there are too few.

        If the period holds too few, as after a change of embedding model, the first ones that follow stand
        in. They then grow to a week's, always ending halfway to the watermark so as not to absorb a change.
        """
        stored = drift.stored_baseline(self.db, self.app, self.version)
        if stored and (stored.asked_start, stored.asked_end) != period:
            stored = None
        if stored and (stored.complete or watermark - stored.start < 3 * (stored.end - stored.start)):
            return stored
        start, end = period
        took_over = drift.first_embedded(self.db, self.app, self.version)
        if took_over is not None and took_over > start:
            start = took_over
        elif end <= watermark:
            asked = self._sample(DriftBaseline(*period, start, end, complete=True))
            if asked:
                return asked
        start = stored.start if stored else start
        halfway, full = (start + watermark) / 2, start + max(end - period[0], WEEK)
        return (
            self._sample(DriftBaseline(*period, start, min(halfway, full), complete=halfway >= full))
            or stored
        )

    def over(self, period: tuple[float, float]) -> Sample:
        start, end = period
        inner = [start + (end - start) / _BASELINE_SLOTS * index for index in range(1, _BASELINE_SLOTS)]
        return self._spread([math.nextafter(start, -math.inf), *inner, end], self.settings.baseline_size)

    def _sample(self, baseline: DriftBaseline) -> DriftBaseline | None:
        sample = self.over((baseline.start, baseline.end))
        if not sample.enough:
            return None
        self.unsaved = baseline, sample.seqs
        return baseline

    def _spread(self, edges: list[float], size: int) -> Sample:
        """Takes from each slot of time in turn, so that quiet nights are as well known as busy days."""
        slots = list(pairwise(edges))
        budget = _READ_PER_KEPT * size

        def in_turn() -> Iterator[Query]:
            unfinished, taken, read = slots, 0, 0
            while unfinished and read < budget:
                depth = taken + math.ceil((budget - read) / len(unfinished))
                found = {slot: self._latest(*slot, depth)[taken:] for slot in unfinished}
                for rank in range(depth - taken):
                    yield from (queries[rank] for queries in found.values() if rank < len(queries))
                read += sum(map(len, found.values()))
                unfinished = [slot for slot, queries in found.items() if len(queries) == depth - taken]
                taken = depth

        return _distinct(in_turn(), size)

    def _latest(self, start: float, end: float, limit: int) -> list[Query]:
        return drift.latest_queries(self.db, self.app, self.version, start, end, limit)


def has_new_hours(baseline: DriftBaseline, window: Sample) -> bool:
    """Whether the window has hours that the app's baseline covers, but not the queries that stand in for it.

    Their usual topics would look new, as after a change of embedding model."""

    def kind(time: float) -> tuple[int, bool]:
        at = datetime.fromtimestamp(time, UTC)
        return at.hour, at.weekday() >= calendar.SATURDAY

    def covered(start: float, end: float) -> set[tuple[int, bool]]:
        return set(map(kind, (*range(int(start), int(min(end, start + WEEK)), HOUR), end)))

    missing = covered(baseline.asked_start, baseline.asked_end) - covered(baseline.start, baseline.end)
    return any(kind(query.timestamp) in missing for query in window.queries)


def _distinct(queries: Iterable[Query], size: int) -> Sample:
    sample, turns = Sample(), Counter[str]()
    for query in queries:
        if query.conversation_id is not None:
            turns[query.conversation_id] += 1
            if turns[query.conversation_id] > _TURNS_PER_CONVERSATION:
                continue
        sample.asked[query.query_hash] += 1
        if sample.asked[query.query_hash] == 1:
            sample.queries.append(query)
            if len(sample.queries) == size:
                break
    return sample
