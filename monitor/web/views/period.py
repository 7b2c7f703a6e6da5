"""A period, such as the last week, against the one before it."""

from dataclasses import dataclass
from typing import Any

from sqlite_utils import Database

from monitor.analysis.diagnosis.review import explained
from monitor.analysis.diagnosis.trend import mean_scores, releases
from monitor.analysis.drift.check import explain_drift, grown_between
from monitor.analysis.estimates.estimator import estimates_until
from monitor.analysis.incidents import incidents_of
from monitor.analysis.results import Estimate
from monitor.config import Settings, seconds
from monitor.errors import InputError
from monitor.store import events
from monitor.store.analysis import rollups
from monitor.times import DAY, Period, clock
from monitor.web.views.findings import DocumentsParameters, documents
from monitor.web.views.scope import Scope, load_scope


@dataclass(frozen=True, slots=True, kw_only=True)
class Compared:
    dimension: str
    now: Estimate
    before: Estimate | None
    trend: dict[str, list[tuple[float, float]]]  # The earlier period's times are moved into this one.

    @property
    def change(self) -> str | None:
        """None unless each period has labels of its own. Only intervals that lie apart show a change."""
        now, before = self.now, self.before
        if not before or {now.basis, before.basis} != {"live"}:
            return None
        if (now.high or 0) < (before.low or 0):
            return "worse"
        return "better" if (now.low or 0) > (before.high or 0) else "no clear change"


def period_report(db: Database, settings: Settings, length: str) -> dict[str, Any]:
    """The period ends at the newest event that has been analysed, as every window does."""
    ends = {app: time for app in events.apps(db) if (time := rollups.cursor(db, app).time) > 0}
    if not ends:
        raise InputError("no event has been analysed yet, so there is nothing to report")
    end, span = max(ends.values()), seconds(length)
    period, before = (end - span, end), (end - 2 * span, end - span)
    apps = [_of_app(db, load_scope(db, settings, app), length, period, before) for app in sorted(ends)]
    return {
        "length": length,
        "period": period,
        "before": before,
        "apps": apps,
        "is_old": end < clock.now() - DAY,
    }


def _of_app(db: Database, scope: Scope, length: str, period: Period, before: Period) -> dict[str, Any]:
    settings, app = scope.settings, scope.app
    step, (start, end) = int(seconds(settings.analysis.step)), period
    now, earlier = (estimates_until(db, settings, app, length, each[1]) for each in (period, before))

    def trend(dimension: str) -> dict[str, list[tuple[float, float]]]:
        moved = [(time + end - start, mean) for time, mean in mean_scores(db, app, dimension, before, step)]
        return {"before": moved, "this_period": mean_scores(db, app, dimension, period, step)}

    known = incidents_of(db, settings.analysis, app)
    found = explained(db, settings, [each for each in known if (each.ended_at or end) > before[0]])
    drift = grown_between(db, settings.drift, app, before, period)
    if not drift and now:  # As in an app's first week.
        latest = explain_drift(db, app)
        drift = latest if latest["status"] != "insufficient data" else None
    return {
        "scope": scope,
        "scores": [
            Compared(dimension=name, now=now[name], before=earlier.get(name), trend=trend(name))
            for name in scope.dimensions
            if name in now
        ],
        "incidents": [each for each in found if (each.fall_ended_at or end) > start],
        "incidents_before": sum(
            each.began_at < start and (each.fall_ended_at or end) > before[0] for each in found
        ),
        "releases": [each for each in releases(db, app, step) if each.began_at >= start],
        "drift": drift,  # None if there are too few questions to tell.
        "documents": documents(db, scope, DocumentsParameters.model_construct(since=start, until=end)),
    }
