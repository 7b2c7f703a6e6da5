"""A person's choice of a new baseline. The engine adopts it in its next step."""

import math

from sqlite_utils import Database

from monitor.analysis.alerts import end_by_decision
from monitor.analysis.rollups import Rollups
from monitor.analysis.snapshot import alert_of
from monitor.analysis.state import AnalysisState
from monitor.config import seconds
from monitor.config.alert_types import ALERT_TYPES
from monitor.config.analysis import AnalysisSettings
from monitor.errors import InputError
from monitor.store.analysis import alerts, baselines, rollups
from monitor.store.analysis.baselines import Baseline
from monitor.store.database import transaction
from monitor.times import DAY, WEEK, Period, clock, floor_to, iso


def set_baseline(db: Database, settings: AnalysisSettings, app: str, period: Period, author: str) -> Baseline:
    """Makes this period the app's baseline, and ends the alerts raised against the previous one."""
    now = _analysed_to(db, app)
    if period[0] >= min(period[1], now):
        raise InputError(
            f"the period must start before it ends, and before {iso(now)}, where the analysis stands"
        )
    return _choose(db, settings, app, (period[0], min(period[1], now)), "chosen", author, grows=False)


def accept_baseline(db: Database, settings: AnalysisSettings, app: str, author: str) -> Baseline:
    """Makes the traffic since the latest firing alert began the baseline, or else the last day's."""
    now = _analysed_to(db, app)
    onsets = [row.onset for row in alerts.firing(db, app) if ALERT_TYPES[row.name].uses_baseline]
    start = max(now - WEEK, max(onsets, default=now - DAY))
    return _choose(db, settings, app, (start, now), "accepted as the new normal", author, grows=True)


def _analysed_to(db: Database, app: str) -> float:
    now = rollups.cursor(db, app).time
    if math.isinf(now):
        raise InputError(f"no traffic of the app {app!r} has been analysed")
    return now


def _choose(
    db: Database,
    settings: AnalysisSettings,
    app: str,
    period: Period,
    reason: str,
    author: str,
    *,
    grows: bool,
) -> Baseline:
    start, end = floor_to(period[0], seconds(settings.step)), period[1]
    found = Rollups(db, settings, app, AnalysisState()).distinct_questions((start, end))
    if found < settings.baseline_events:
        raise InputError(
            f"from {iso(start)} to {iso(end)} there are {found} distinct questions, "
            f"and a baseline needs {settings.baseline_events} (analysis.baseline_events)"
        )
    with transaction(db):
        ended = [row for row in alerts.firing(db, app) if alert_of(row).rests_on_baseline(settings)]
        end_by_decision(db, ended, author)
        baseline = Baseline(
            app=app,
            start=start,
            end=end,
            provisional=grows and end - start < WEEK,
            reason=reason,
            created_by=author,
            created_at=clock.now(),
            last_alert=alerts.last_id(db),
        )
        return baselines.add(db, baseline)
