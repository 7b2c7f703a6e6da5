"""An app at a glance."""

from typing import Any

from sqlite_utils import Database

from monitor.analysis.diagnosis.trend import releases
from monitor.analysis.health import health
from monitor.analysis.segments import VARIANT
from monitor.config import seconds
from monitor.errors import InputError
from monitor.store.analysis import results
from monitor.web.views.incidents import latest_incidents
from monitor.web.views.parameters import Parameters, Text
from monitor.web.views.scope import Scope
from monitor.web.wording import moment

_INCIDENTS_SHOWN = 10
SPANS = ("7d", "30d", "90d")


class OverviewParameters(Parameters):
    window: Text = ""
    span: Text = "30d"  # How far back the charts go.


def overview(db: Database, scope: Scope, asked: OverviewParameters) -> dict[str, Any]:
    snapshot, app = scope.snapshot, scope.app
    windows = sorted({*scope.settings.analysis.windows, snapshot.default_window}, key=seconds)
    window = asked.window or snapshot.default_window
    if window not in windows:
        raise InputError(f"there is no such window: choose from {', '.join(windows)}")
    found = [
        each
        for dimension in scope.dimensions
        for each in snapshot.estimates
        if (each.app, each.dimension, each.window) == (app, dimension, window)
    ]
    if asked.span not in SPANS:
        raise InputError(f"there is no such span: choose from {', '.join(SPANS)}")
    history = {name: results.history(db, app, name, window) for name in scope.dimensions}
    start = max((each[-1].time for each in history.values() if each), default=0.0) - seconds(asked.span)
    incidents = latest_incidents(db, scope, asked)
    return {
        "app": app,
        "health": health(snapshot, app, incidents, moment),
        "incidents": [
            each for rank, each in enumerate(incidents) if rank < _INCIDENTS_SHOWN or each.began_at >= start
        ],
        "releases": releases(db, app, int(seconds(scope.settings.analysis.step))),
        "window": window,
        "windows": windows,
        "span": asked.span,
        "spans": SPANS,
        "estimates": [each for each in found if not each.segment],
        "segments": sorted(
            (each for each in found if each.segment),
            key=lambda each: (not each.segment.startswith(VARIANT), each.segment),
        ),
        "reported": [each for each in snapshot.reported if (each.app, each.window) == (app, window)],
        "history": {
            name: [each for each in points if each.time >= start] for name, points in history.items()
        },
        "alert_states": scope.states,
        "alerts": [alert for alert in reversed(snapshot.alerts) if alert.app == app],
        # An app that was refused a place has no overview of its own, so every app's names it.
        "unwatched": [each for each in snapshot.unwatched if each.app == app or each.app not in scope.apps],
        "rescoring": snapshot.rescoring,
        "baseline": snapshot.baseline(app),
        "labels": next((each for each in snapshot.labels if each.app == app), None),
    }
