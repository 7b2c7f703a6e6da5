"""When a fall began and ended. Its alerts guess their onset early, and clear long after the recovery."""

import math
from collections.abc import Iterator

import numpy as np
from sqlite_utils import Database

from monitor.analysis.incidents import Incident
from monitor.analysis.results import ALL_TRAFFIC, Alert
from monitor.analysis.rollups import TRAFFIC
from monitor.config.alert_types import ALERT_RULES
from monitor.stats import tally
from monitor.stats.change_points import Series, end_of_rise, start_of_rise
from monitor.store import labels
from monitor.store.analysis import rollups
from monitor.times import DAY, HOUR, Period, floor_to

_MOST_STEPS = 3_000
_SHARES: dict[str, tally.Share] = {
    rule.measure: "bad" if rule.signal == "low" else rule.signal for _, rule in ALERT_RULES
}


def fall_within(db: Database, incident: Incident, period: Period, step: int) -> Period:
    """The period, less the time at either end in which what the alerts watch was as usual."""
    found = list(_series(db, incident, period, step))
    start, end = (
        start_of_rise(found),
        min(period[1], end_of_rise(found, closed=incident.ended_at is not None)),
    )
    return start if period[0] < start < min(end, incident.falls[0].started_at) else period[0], end


def _series(db: Database, incident: Incident, period: Period, step: int) -> Iterator[Series]:
    by_scores = {
        (each.dimension, each.segment, _SHARES[each.measure]): each
        for each in incident.falls
        if each.measure in _SHARES
    }
    # Hourly rollups are the fallback, as they are kept for longer than those of steps.
    widths = (step, HOUR) if period[1] - period[0] <= _MOST_STEPS * step else (HOUR,)
    for alert in by_scores.values():
        if found := next(filter(None, (_of_rollups(db, alert, period, width) for width in widths)), None):
            yield found
    by_labels = {each.dimension: each for each in incident.falls if each.measure == "labelled_rate"}
    yield from filter(None, (_of_labels(db, each, period) for each in by_labels.values()))


def _of_rollups(db: Database, alert: Alert, period: Period, width: int) -> Series | None:
    series, share = alert.dimension or TRAFFIC, _SHARES[alert.measure]
    onset = floor_to(period[0], width)
    before = rollups.read_rollups(db, alert.app, width, ALL_TRAFFIC, series, onset - DAY, onset)
    during = rollups.read_rollups(db, alert.app, width, alert.segment, series, onset, period[1])
    if not before or not during:
        return None
    normal = np.sum([each for _, each in before], axis=0)
    starts, tallies = (np.array(each) for each in zip(*during, strict=True))
    weights, squares, bad = tally.share_sums(tallies, share)
    if (usual := tally.share_of(normal, share)) is None or not weights.any():
        return None
    mean = bad.sum() / weights.sum()
    mean_square = tallies.sum(axis=0)[tally.BAD_SQUARES] / weights.sum() if share == "bad" else mean
    kept = weights > 0
    return Series(
        ends=starts[kept] + width,
        means=bad[kept] / weights[kept],
        sizes=weights[kept] ** 2 / squares[kept],
        variance=float(mean_square - mean**2),
        usual=usual,
        usual_size=tally.distinct_events(normal, share),
    )


def _of_labels(db: Database, alert: Alert, period: Period) -> Series | None:
    votes = labels.votes(db, alert.app, alert.dimension or "", *period, reference=False)
    if not votes or alert.baseline is None:
        return None
    bad = np.array([1 - vote.value for vote in votes])
    ends = np.array([vote.timestamp for vote in votes])
    return Series(ends, bad, np.ones(len(bad)), float(bad.var()), 1 - alert.baseline, math.inf)
