"""One alert, with its likely cause and its worst answers."""

from dataclasses import dataclass, replace

from sqlite_utils import Database

from monitor.analysis.diagnosis.review import Explained, explained
from monitor.analysis.incidents import incidents_of, shows_a_fall
from monitor.analysis.results import Alert, AlertState
from monitor.config.alert_types import ALERT_TYPES
from monitor.events.event import ANSWER_FAITHFULNESS
from monitor.web.views.answers import AnswersParameters
from monitor.web.views.incidents import IncidentDetails, with_answers, with_evidence
from monitor.web.views.parameters import Number, PersonParameters, Text
from monitor.web.views.scope import Scope

_EARLIER_SHOWN = 10


class AlertParameters(PersonParameters):
    name: Text = ""
    dimension: Text = ""
    segment: Text = ""
    id: Number | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class AlertReport(IncidentDetails):
    name: str
    about_pipeline: bool  # True for ingest alerts and for unknown names, such as the Prometheus rules'.
    alert: Alert | None  # None if it has never fired.
    states: list[AlertState]
    others: list[Alert]  # Other times that it fired, newest first.
    incident: Explained | None = None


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
    if not alert:
        dimension = asked.dimension if asked.dimension in scope.dimensions else ANSWER_FAITHFULNESS
        return with_answers(db, scope, report, AnswersParameters(app=scope.app, dimension=dimension))
    known = incidents_of(db, scope.settings.analysis, scope.app)
    holding = explained(db, scope.settings, [each for each in known if each.holds(alert.id)][:1])
    report = replace(report, incident=next(iter(holding), None))
    return with_evidence(db, scope, report, alert, report.incident if shows_a_fall(alert) else None)


def _match_rank(alert: Alert, asked: AlertParameters) -> tuple[float, ...]:
    """A sort key that prefers the requested id, then the subject, then a firing alert, then the latest."""
    return (
        alert.id == asked.id,
        asked.dimension in ("", alert.dimension) and asked.segment in ("", alert.segment),
        alert.ended_at is None,
        (asked.dimension, asked.segment) == (alert.dimension or "", alert.segment) and alert.ended_at is None,
        alert.started_at,
    )
