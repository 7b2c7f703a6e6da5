"""Drift, second opinions and baselines, as the analysis gives them."""

from dataclasses import replace
from typing import Any

from sqlite_utils import Database

from monitor.analysis import chosen_baseline
from monitor.analysis.chosen_baseline import Acceptance, accept_baseline, set_baseline
from monitor.analysis.drift.check import explain_drift
from monitor.audits.agreement import Opinions, which_to_believe
from monitor.store import answer_groups, browsing
from monitor.store.analysis import baselines
from monitor.store.analysis.baselines import Baseline
from monitor.store.database import transaction
from monitor.web.auth.access import RefusalError
from monitor.web.views.parameters import Number, Parameters, PersonParameters, Time
from monitor.web.views.scope import Scope


class PeriodParameters(PersonParameters):
    start: Time
    end: Time


class BaselineReplacedError(RefusalError):
    """The baseline that the caller meant to replace is no longer in force."""


class AcceptParameters(PersonParameters):
    replaces: Number | None = None  # The version that must be in force, so that a repeat changes nothing.


def drift(db: Database, scope: Scope, _: Parameters) -> dict[str, Any]:
    unchecked: dict[str, Any] = {
        "status": "insufficient data",
        "waiting_for": "a baseline",
        "topics": [],
        "repeats": [],
    }
    found = explain_drift(db, scope.app) or {"app": scope.app, **unchecked}
    for topic in found["topics"]:
        stored = browsing.facts(db, topic["seqs"])
        topic |= {"group": answer_groups.save(db, stored), "questions": len(stored)}
    return found


def opinions(db: Database, scope: Scope, _: Parameters) -> Opinions:
    found = next(iter(which_to_believe(db, scope.app)), Opinions(scope.app, (), (), (), ()))
    hidden = scope.votes_hidden(db, scope.app)
    shown = (replace(each, label=None) if each.seq in hidden else each for each in found.disagreements)
    return replace(found, disagreements=tuple(shown))


def baseline_versions(db: Database, scope: Scope, _: Parameters) -> list[Baseline]:
    """The app's baselines, newest first. The first is the one in force."""
    return [each for each in reversed(baselines.versions(db)) if each.app == scope.app]


def choose_period(db: Database, scope: Scope, asked: PeriodParameters) -> Baseline:
    return set_baseline(db, scope.settings.analysis, scope.app, (asked.start, asked.end), scope.annotator)


def accept_new_normal(db: Database, scope: Scope, asked: AcceptParameters) -> Baseline:
    with transaction(db):
        current = baselines.current(db, scope.app)
        if asked.replaces not in (None, version := current.version if current else 0):
            raise BaselineReplacedError(409, f"nothing was changed, as the baseline is now version {version}")
        return accept_baseline(db, scope.settings, scope.app, scope.annotator)


def preview_acceptance(db: Database, scope: Scope, _: Parameters) -> Acceptance:
    return chosen_baseline.preview_acceptance(db, scope.settings, scope.app)
