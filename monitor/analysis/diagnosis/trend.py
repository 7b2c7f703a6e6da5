"""Mean scores around a fall, and releases, for charts. They come from the rollups, which hold all traffic."""

from dataclasses import dataclass

import numpy as np
from sqlite_utils import Database

from monitor.analysis.diagnosis.traffic_sample import FAILED_RETRIEVALS, RATES
from monitor.analysis.results import ALL_TRAFFIC, Alert
from monitor.analysis.rollups import TRAFFIC
from monitor.analysis.segments import VARIANT
from monitor.stats import tally
from monitor.stats.rates import Floats
from monitor.store.analysis import rollups as stored_rollups
from monitor.store.analysis import variants
from monitor.times import HOUR, Period, floor_to

_LEAST_STEPS_BEFORE, _MOST_STEPS = 12, 600
_MOST_POINTS, _EVENTS_A_POINT = 20, 40


@dataclass(frozen=True, slots=True)
class Release:
    variant: str
    began_at: float


def releases(db: Database, app: str, step: int) -> list[Release]:
    """When each variant first had traffic, oldest first, without those that the app began with."""
    hours, steps = (variants.first_seen(db, app, width) for width in (HOUR, step))
    # Steps tell the time more closely, but expire sooner.
    firsts = {
        name: steps[name] if steps.get(name, hour + HOUR) < hour + HOUR else hour
        for name, hour in hours.items()
    }
    found = (
        Release(name.removeprefix(VARIANT), first)
        for name, first in firsts.items()
        if name.startswith(VARIANT) and first > firsts[ALL_TRAFFIC] + step
    )
    return sorted(found, key=lambda each: each.began_at)


def trend(db: Database, alert: Alert, period: Period, step: int, signal: str) -> list[tuple[float, float]]:
    """The signal's means for all traffic before the period, then for the alert's segment during it."""
    start, end = period
    series = TRAFFIC if signal in RATES else signal
    # Hourly rollups are the fallback, as they are kept for longer than those of steps.
    for width in (step, HOUR) if end - start <= _MOST_STEPS * step else (HOUR,):
        onset = floor_to(start, width)
        first = onset - max(end - start, _LEAST_STEPS_BEFORE * width)
        before = stored_rollups.read_rollups(db, alert.app, width, ALL_TRAFFIC, series, first, onset)
        if during := stored_rollups.read_rollups(db, alert.app, width, alert.segment, series, onset, end):
            return [*_points(before, width, signal), *_points(during, width, signal)]
    return []


def mean_scores(
    db: Database, app: str, dimension: str, period: Period, step: int
) -> list[tuple[float, float]]:
    """The means of all traffic. Steps are read only for a few hours of it, and while they are kept."""

    def read(width: int) -> list[tuple[float, Floats]]:
        return stored_rollups.read_rollups(db, app, width, ALL_TRAFFIC, dimension, *period)

    hours = read(HOUR)
    if (
        len(hours) < _MOST_POINTS
        and (steps := read(step))
        and not (hours and hours[0][0] + HOUR <= steps[0][0])
    ):
        return _points(steps, step, dimension)
    return _points(hours, HOUR, dimension)


def _points(rollups: list[tuple[float, Floats]], width: float, signal: str) -> list[tuple[float, float]]:
    """Neighbours are joined until a point has enough events not to be noise."""
    if not rollups:
        return []
    starts, tallies = (np.array(each) for each in zip(*rollups, strict=True))
    events = tally.sums_of(tallies.sum(axis=0)).weight
    count = max(1, min(_MOST_POINTS, len(starts), int(events // _EVENTS_A_POINT)))
    means = (
        (float(starts[rows].mean() + width / 2), _mean(tallies[rows].sum(axis=0), signal))
        for rows in np.array_split(np.arange(len(starts)), count)
    )
    return [(time, mean) for time, mean in means if mean is not None]


def _mean(total: Floats, signal: str) -> float | None:
    share = tally.share_of(total, "failed" if signal == FAILED_RETRIEVALS else "bad")
    return share if share is None or signal in RATES else 1 - share
