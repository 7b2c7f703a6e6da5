"""A person's choice of a new baseline. The engine adopts it in its next step."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sqlite_utils import Database

from monitor.analysis.alerts import end_by_decision
from monitor.analysis.diagnosis.review import explained
from monitor.analysis.incidents import incidents_of
from monitor.analysis.results import ALL_TRAFFIC
from monitor.analysis.rollups import TRAFFIC, Rollups
from monitor.analysis.snapshot import alert_of, load_snapshot
from monitor.analysis.state import AnalysisState
from monitor.config import Settings, seconds
from monitor.config.alert_types import ALERT_TYPES
from monitor.config.analysis import AnalysisSettings
from monitor.errors import InputError
from monitor.stats import tally
from monitor.store import labels, scores
from monitor.store.analysis import alerts, baselines, rollups
from monitor.store.analysis.alerts import AlertRow
from monitor.store.analysis.baselines import Baseline
from monitor.store.database import rehearsal, transaction
from monitor.times import DAY, WEEK, Period, clock, floor_to, iso


@dataclass(frozen=True, slots=True)
class Acceptance:
    """What accepting the new normal would do."""

    old: Baseline | None
    new: Baseline
    ending: list[AlertRow]
    levels: list[tuple[str, str, str]]  # What is measured, and its level in each baseline, in words.


def set_baseline(db: Database, settings: AnalysisSettings, app: str, period: Period, author: str) -> Baseline:
    """Makes this period the app's baseline, and ends the alerts raised against the previous one."""
    now = _analysed_to(db, app)
    if period[0] >= min(period[1], now):
        raise InputError(
            f"the period must start before it ends, and before {iso(now)}, where the analysis stands"
        )
    return _choose(db, settings, app, (period[0], min(period[1], now)), "chosen", author, grows=False)


def accept_baseline(db: Database, settings: Settings, app: str, author: str) -> Baseline:
    """Takes the traffic since the latest firing alert began, or the last day's, but no fall that is over."""
    now = _analysed_to(db, app)
    onsets = [row.onset for row in alerts.firing(db, app) if ALERT_TYPES[row.name].uses_baseline]
    start = max(now - WEEK, max(onsets, default=now - DAY))
    start = max([start, *_ends_of_falls(db, settings, app, start)])
    return _choose(db, settings.analysis, app, (start, now), "accepted as the new normal", author, grows=True)


def preview_acceptance(db: Database, settings: Settings, app: str) -> Acceptance:
    """Accepts and rolls back, so that what is announced comes from the code that will do it."""
    with rehearsal(db):
        old, firing = baselines.current(db, app), alerts.firing(db, app)
        new = accept_baseline(db, settings, app, "")
        still_firing = alerts.firing(db, app)
    ending = [alert for alert in firing if alert not in still_firing]
    levels = list(_levels(db, settings, app, (new.start, new.end)))
    for alert in (alert_of(row) for row in ending if row.segment):  # The app's levels would hide a small one.
        name, form = ("judge's mean", ".2f") if alert.dimension else ("refusals", ".0%")
        levels.append((f"{alert.subject}: {name}", _shown(alert.baseline, form), _shown(alert.value, form)))
    return Acceptance(old, new, ending, levels)


def _ends_of_falls(db: Database, settings: Settings, app: str, since: float) -> Iterator[float]:
    incidents = incidents_of(db, settings.analysis, app)
    for each in explained(db, settings, [each for each in incidents if (each.ended_at or math.inf) > since]):
        if each.ending == "decided":  # It is the normal already, and what came before it is not.
            yield min(alert.onset or each.began_at for alert in each.falls)
        elif each.fall_ended_at:  # Its alerts may still fire, as labels are slow to show a recovery.
            yield each.fall_ended_at
        else:  # A milder fall goes on.
            yield from (e.ended_at for e in each.falls if e.ended_at and e.severity == "critical")


def _levels(db: Database, settings: Settings, app: str, period: Period) -> Iterator[tuple[str, str, str]]:
    old, judges = load_snapshot(db, settings).baseline(app), dict(scores.active_versions(db))
    sums = Rollups(db, settings.analysis, app, AnalysisState(judges=judges))
    for dimension in judges:
        norm, name = old.norm(dimension) if old else None, dimension.replace("_", " ").capitalize()
        votes = labels.votes(db, app, dimension, *period, reference=False)
        was = norm.rate.value if norm and norm.rate and norm.source != "target" else None
        if len(votes) >= settings.analysis.min_labels:
            weights = [1 / (vote.probability * vote.scored_probability) for vote in votes]
            rate = np.average([vote.value for vote in votes], weights=weights)
            yield f"{name}: good answers", _shown(was, ".0%"), f"{rate:.0%} of {len(votes):,} labels"
        elif was is not None:
            yield f"{name}: good answers", f"{was:.0%}", "too few labels yet"
        if not (new := tally.sums_of(sums.total(ALL_TRAFFIC, dimension, period))).empty:
            yield f"{name}: judge's mean", _shown(norm.judge_mean if norm else None, ".2f"), f"{new.mean:.2f}"
    refused = tally.bad_rate(sums.total(ALL_TRAFFIC, TRAFFIC, period))
    yield "Refusals", _shown(old.refusal_rate if old else None, ".0%"), _shown(refused, ".0%")


def _shown(value: float | None, form: str) -> str:
    return "not known" if value is None else format(value, form)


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
