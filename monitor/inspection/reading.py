"""One pass over a log, which counts every record and keeps a random sample of its events."""

import heapq
import random
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path

from monitor.config import Settings
from monitor.events.event import Event, Rejection
from monitor.events.fields import guess_fields
from monitor.pipeline.preview import readings
from monitor.sources.whole_file import file_records
from monitor.terminal import progress_bar
from monitor.web.views.pipeline import general_reason

LARGEST_SAMPLE = 10_000
_MOST_REASONS = 20


@dataclass(slots=True)
class Unread:
    reason: str
    first: str  # The position of the first such record.
    records: int = 0


@dataclass(slots=True)
class Log:
    """How a file was read."""

    path: Path
    events: int = 0
    rejected: int = 0
    repeated: int = 0  # Events of the sample that were left out, as an earlier one has their id.
    without_time: int = 0
    without_contexts: int = 0
    unread: dict[str, Unread] = field(default_factory=dict)
    mapping: dict[str, str] = field(default_factory=dict)  # A guess at the `events.fields` that it lacks.
    # By their number in the file, in random order. So the first few, however many, are a random sample too.
    sample: dict[int, Event] = field(default_factory=dict)

    @property
    def is_sampled(self) -> bool:
        return len(self.sample) + self.repeated < self.events

    @property
    def apps(self) -> list[str]:
        """The busiest first."""
        return [app for app, _ in Counter(event.app for event in self.sample.values()).most_common()]


def read_log(path: Path, settings: Settings) -> Log:
    """The same file always gives the same sample."""
    log, chance, now = Log(path), random.Random(0), time.time()
    reservoir: list[tuple[float, int, Event]] = []
    incomplete = b""
    with progress_bar("Reading", unit="records") as bar:
        for reading in readings(file_records(path, settings.events), settings, now):
            bar.update()
            if isinstance(event := reading.outcome, Rejection):
                _count_rejection(log, event, reading.record.position)
                incomplete = reading.record.raw if "fields seen" in event.reason else incomplete
                continue
            log.events += 1
            log.without_time += event.timestamp == now
            log.without_contexts += event.contexts is None
            incomplete = incomplete or (reading.record.raw if event.contexts is None else b"")
            keep = heapq.heappush if len(reservoir) < LARGEST_SAMPLE else heapq.heappushpop
            keep(reservoir, (chance.random(), log.events, event))
    log.mapping = guess_fields(incomplete, settings.events)
    in_order = _dated(_first_of_each_id(sorted((n, event) for _, n, event in reservoir)), now)
    log.repeated = len(reservoir) - len(in_order)
    log.sample = {n: in_order[n] for _, n, _ in sorted(reservoir, reverse=True) if n in in_order}
    return log


def _count_rejection(log: Log, rejection: Rejection, position: str) -> None:
    if rejection.feedback is not None:  # Feedback on another record, which is no fault.
        return
    log.rejected += 1
    reason = general_reason(rejection.reason)
    if reason in log.unread or len(log.unread) < _MOST_REASONS:
        log.unread.setdefault(reason, Unread(rejection.reason, position)).records += 1


def _first_of_each_id(events: list[tuple[int, Event]]) -> dict[int, Event]:
    firsts = {(event.app, event.id): number for number, event in reversed(events)}
    return {number: event for number, event in events if firsts[event.app, event.id] == number}


def _dated(events: dict[int, Event], now: float) -> dict[int, Event]:
    """An event without a time takes that of the one before it. The present would stretch every chart."""
    given = [event.timestamp for event in events.values()]
    first = next((each for each in given if each != now), now)
    _, *times = accumulate(given, lambda before, own: before if own == now else own, initial=first)
    return {n: replace(event, timestamp=at) for (n, event), at in zip(events.items(), times, strict=True)}
