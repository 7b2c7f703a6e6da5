"""Incidents and alerts, each with its likely cause and its worst answers."""

import math
from dataclasses import dataclass, field, replace

from sqlite_utils import Database

from monitor.analysis.diagnosis.diagnose import EXPLANATIONS, Diagnosis, diagnose
from monitor.analysis.diagnosis.findings import with_groups, with_values
from monitor.analysis.diagnosis.review import Explained, explained, fall_period
from monitor.analysis.diagnosis.traffic_sample import RATES
from monitor.analysis.diagnosis.trend import Release, releases, trend
from monitor.analysis.incidents import find_incident, incidents_of, period_of, shows_a_fall
from monitor.analysis.results import Alert, AlertState
from monitor.config import seconds
from monitor.config.alert_types import ALERT_TYPES
from monitor.errors import NotFoundError
from monitor.events.event import ANSWER_FAITHFULNESS, CONTEXT_RELEVANCE
from monitor.store import events
from monitor.web.views.answers import Answer, AnswersParameters, worst_answers
from monitor.web.views.parameters import Number, Parameters, PersonParameters, Text
from monitor.web.views.scope import Scope

_ANSWERS_SHOWN, _ANSWERS_RANKED = 5, 5_000
_INCIDENTS_LISTED = 100
_EARLIER_SHOWN = 10


class IncidentParameters(PersonParameters):
    id: Number


@dataclass(slots=True, kw_only=True)
class IncidentDetails:
    diagnosis: Diagnosis | None = None
    trend: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    releases: list[Release] = field(default_factory=list)
    answers_query: AnswersParameters | None = None
    answers: list[Answer] = field(default_factory=list)
    labelled_bad: list[Answer] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class IncidentReport(IncidentDetails):
    incident: Explained


class AlertParameters(PersonParameters):
    name: Text = ""
    dimension: Text = ""
    segment: Text = ""
    id: Number | None = None


@dataclass(slots=True, kw_only=True)
class AlertReport(IncidentDetails):
    name: str
    about_pipeline: bool  # True for ingest alerts and for unknown names, such as the Prometheus rules'.
    alert: Alert | None  # None if it has never fired.
    states: list[AlertState]
    others: list[Alert]  # Other times that it fired, newest first.
    incident: Explained | None = None


def latest_incidents(
    db: Database, scope: Scope, _: Parameters, most: int = _INCIDENTS_LISTED
) -> list[Explained]:
    """Those that last, and then the others, each newest first."""
    known = incidents_of(db, scope.settings.analysis, scope.app)
    ordered = sorted(known, key=lambda each: (each.ended_at is not None, -each.began_at))
    return explained(db, scope.settings, ordered[:most])


def incident_report(db: Database, scope: Scope, asked: IncidentParameters) -> IncidentReport:
    (incident,) = explained(db, scope.settings, [find_incident(db, scope.settings.analysis, asked.id)])
    if asked.app not in ("", incident.app):
        raise NotFoundError(f"incident {asked.id} is of another app")
    scope = replace(scope, app=incident.app)
    report = IncidentReport(incident=incident)
    _add_evidence(db, scope, report, incident.lead, incident)
    found = report.diagnosis
    if found and not found.period and incident.cause != "unclear":  # Its events have expired.
        report.diagnosis = replace(
            found,
            cause=incident.cause,
            explanation=EXPLANATIONS[incident.cause],
            looked_at=incident.looked_at,
            suspects=incident.suspects,
        )
    return report


def alert_report(db: Database, scope: Scope, asked: AlertParameters) -> AlertReport:
    named = [
        each for each in scope.snapshot.alerts if each.app == scope.app and asked.name in ("", each.name)
    ]
    alert = max(named, key=lambda each: _match_rank(each, asked), default=None)
    name = alert.name if alert else asked.name
    states = [state for state in scope.states if state.name == name]
    report = AlertReport(
        name=name,
        about_pipeline=name not in ALERT_TYPES or ALERT_TYPES[name].kind in ("ingest", "pipeline"),
        alert=alert,
        states=[state for state in states if (state.key, state.measure) == (alert.key, alert.measure)]
        if alert
        else states,
        others=[each for each in reversed(named) if each is not alert][:_EARLIER_SHOWN],
    )
    if report.about_pipeline:
        return report
    if alert:
        known = incidents_of(db, scope.settings.analysis, scope.app)
        holding = explained(db, scope.settings, [each for each in known if each.holds(alert.id)][:1])
        report.incident = next(iter(holding), None)
        _add_evidence(db, scope, report, alert, report.incident if shows_a_fall(alert) else None)
    else:
        dimension = asked.dimension if asked.dimension in scope.dimensions else ANSWER_FAITHFULNESS
        report.answers_query = AnswersParameters(app=scope.app, dimension=dimension)
        report.answers = _worst(db, scope, report.answers_query)
    return report


def _add_evidence(
    db: Database, scope: Scope, report: IncidentDetails, alert: Alert, incident: Explained | None
) -> None:
    """Adds what `alert` watches during the incident's fall or, without one, during its own time."""
    step = int(seconds(scope.settings.analysis.step))
    if incident:
        alerts, ended_at = incident.alerts, incident.fall_ended_at
        period, charted_until = fall_period(db, incident), period_of(db, incident)[1]
    else:
        alerts, ended_at = (alert,), alert.ended_at
        charted_until = ended_at or max(alert.started_at, events.newest_time(db, alert.app) or 0.0)
        period = (alert.onset or alert.started_at, charted_until)
    diagnosis = diagnose(db, scope.settings, alert, period, alerts)
    changes = with_groups(db, with_values(db, diagnosis.changes))
    signal, suspects = diagnosis.signal, tuple(each for each in changes if each.suspect)
    start = period[0] if incident else min(period[0], alert.started_at - step)
    confirmed = any((each.name, each.dimension) == ("RagQualityRegressed", signal) for each in alerts)
    report.diagnosis = replace(diagnosis, changes=changes, suspects=suspects)
    for each in dict.fromkeys([CONTEXT_RELEVANCE, ANSWER_FAITHFULNESS, signal]):
        report.trend[each] = trend(db, alert, (start, charted_until), step, each)
    report.releases = releases(db, alert.app, step)
    # The very lowest scores are those without contexts, which would not show a fault of generation.
    of_generation = diagnosis.cause == "generation" and signal != CONTEXT_RELEVANCE
    worst = "worst_with_good_contexts" if of_generation else "worst"
    query = {
        "app": alert.app,
        "dimension": signal if signal in scope.dimensions else CONTEXT_RELEVANCE,
        "segment": alert.segment,
        "since": math.floor(start),
        "until": ended_at and math.ceil(ended_at),
        "show": signal if signal in RATES else worst,
    }
    report.answers_query = asked = AnswersParameters.model_validate(query)
    report.answers = _worst(db, scope, asked)
    if confirmed:  # The judge may have scored these well.
        report.labelled_bad = _worst(db, scope, asked.model_copy(update={"show": "labelled_bad"}))


def _worst(db: Database, scope: Scope, query: AnswersParameters) -> list[Answer]:
    shown = query.model_copy(update={"limit": _ANSWERS_SHOWN})
    return list(worst_answers(db, scope, shown, _ANSWERS_RANKED)["answers"])


def _match_rank(alert: Alert, asked: AlertParameters) -> tuple[float, ...]:
    """A sort key that prefers the requested id, then the subject, then a firing alert, then the latest."""
    return (
        alert.id == asked.id,
        asked.dimension in ("", alert.dimension) and asked.segment in ("", alert.segment),
        alert.ended_at is None,
        (asked.dimension, asked.segment) == (alert.dimension or "", alert.segment) and alert.ended_at is None,
        alert.started_at,
    )
