"""Estimates for a period that is none of the daemon's windows."""

import math

from sqlite_utils import Database

from monitor.analysis.estimates.estimator import Estimator
from monitor.analysis.estimates.label_arrays import load_book, load_verdict_books
from monitor.analysis.results import ALL_TRAFFIC, Estimate
from monitor.analysis.rollups import Rollups
from monitor.analysis.state import AnalysisState
from monitor.config import Settings, seconds
from monitor.store import labels
from monitor.store.analysis import alerts, results

_ALERTS_READ = 5_000


def estimates_until(
    db: Database, settings: Settings, app: str, length: str, end: float
) -> dict[str, Estimate]:
    """By dimension, for all traffic, with the labels that are known today."""
    analysis = settings.analysis.model_copy(update={"windows": (length,)})
    state = AnalysisState.from_rows(results.state_rows(db, app))
    estimator = Estimator(
        settings=analysis,
        app=app,
        now=end,
        rollups=Rollups(db, analysis, app, state),
        state=state,
        books={
            name: load_book(db, analysis, app, name, version, [(-math.inf, end)])
            for name, version in state.judges.items()
        },
        verdict_books=load_verdict_books(db, settings, app, state.judges, recent=end - seconds(length)),
        gold_version=labels.gold_version(db, app),
        alerts=[each for each in alerts.recent(db, _ALERTS_READ, app) if each.onset < end],
    )
    return {each.dimension: each for each in estimator.estimates(ALL_TRAFFIC) if each.value is not None}
