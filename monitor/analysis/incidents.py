"""Grouping the alerts of one fall into an incident. It reads alerts alone, so it is quick."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlite_utils import Database

from monitor.analysis.results import Alert
from monitor.analysis.snapshot import alert_of
from monitor.config.alert_types import ALERT_TYPES, Ending
from monitor.config.analysis import AnalysisSettings
from monitor.errors import NotFoundError
from monitor.events.event import CONTEXT_RELEVANCE
from monitor.store import events
from monitor.store.analysis import alerts as stored_alerts
from monitor.store.analysis.alerts import metadata_key
from monitor.times import Period

# These say nothing of quality by themselves. They are listed with an incident, but never start or prolong it.
_COMPANIONS = ("RagQueryDrift", "RagGoldStale", "RagJudgeDegraded")
_ROUNDS_APART = 6  # Falls of different things are one incident if they begin within this many rounds.
_ALERTS_READ, _JOINABLE = 5_000, 20


@dataclass(frozen=True, slots=True, kw_only=True)
class Incident:
    """One fall of one app, with every alert that it raised."""

    id: int  # That of its first alert.
    app: str
    dimension: str | None  # The one that leads the fall. None if only refusals or failed retrievals rose.
    dimensions: tuple[str, ...]
    began_at: float
    ended_at: float | None
    ending: Ending | None  # None while it lasts, and where that was not recorded.
    confirmed: bool  # Random labels show the fall, and not only the judges.
    confirmed_by_model: str | None  # The LLM, if its verdicts show it.
    alerts: tuple[Alert, ...]  # In the order in which they fired.

    @property
    def falls(self) -> list[Alert]:
        return [alert for alert in self.alerts if shows_a_fall(alert)]

    @property
    def lead(self) -> Alert:
        return _lead(self.falls)

    @property
    def severity(self) -> str:
        return min(alert.severity for alert in self.falls)

    def holds(self, alert_id: int | None) -> bool:
        return any(alert.id == alert_id for alert in self.alerts)


def shows_a_fall(alert: Alert) -> bool:
    return ALERT_TYPES[alert.name].shows_a_fall


def group_alerts(alerts: Iterable[Alert], settings: AnalysisSettings) -> list[Incident]:
    """The incidents of these alerts, which may be of several apps, oldest first."""
    ordered = sorted(alerts, key=lambda alert: (alert.started_at, alert.id))
    by_app: defaultdict[str, list[list[Alert]]] = defaultdict(list)
    for alert in filter(shows_a_fall, ordered):
        # An alert joins one incident only: labels are slow, and their alert would chain separate falls.
        groups = by_app[alert.app]
        related = (group for group in groups[-_JOINABLE:] if _belongs(alert, group, settings.round_seconds))
        if group := min(related, key=lambda group: abs(_onset(group[0]) - _onset(alert)), default=None):
            group.append(alert)
        else:
            groups.append([alert])
    companions = [alert for alert in ordered if alert.name in _COMPANIONS]
    found = (_incident(group, companions) for groups in by_app.values() for group in groups)
    return sorted(found, key=lambda each: (each.falls[0].started_at, each.id))


def incidents_of(db: Database, settings: AnalysisSettings, app: str | None = None) -> list[Incident]:
    return group_alerts(map(alert_of, stored_alerts.recent(db, _ALERTS_READ, app)), settings)


def find_incident(db: Database, settings: AnalysisSettings, number: int) -> Incident:
    """The incident with this id, or with an alert of this id."""
    known = incidents_of(db, settings)
    if found := next((each for each in known if each.holds(number)), None):
        return found
    latest = ", ".join(str(each.id) for each in known[-5:])
    others = f"the latest are {latest}" if known else "there have been none"
    raise NotFoundError(f"there is no incident {number}: {others}")


def period_of(db: Database, incident: Incident) -> Period:
    """From its beginning to its last alert's end, or to the app's newest event while it lasts."""
    newest = max(incident.alerts[-1].started_at, events.newest_time(db, incident.app) or 0.0)
    return incident.began_at, newest if incident.ended_at is None else incident.ended_at


def _belongs(alert: Alert, group: Sequence[Alert], round_seconds: int) -> bool:
    """Whether it overlaps the group in time, and watches the same thing or began with it."""
    if _onset(alert) > max(map(_end, group)) + round_seconds:
        return False
    # Each tenant's collapse is news of its own, and one that lasts must not swallow the app's next fall.
    key = metadata_key(alert.segment)
    if key and any(metadata_key(other.segment) == key and other.segment != alert.segment for other in group):
        return False
    return any(
        _watched(other) == _watched(alert)
        or _onset(alert) <= other.started_at + _ROUNDS_APART * round_seconds
        for other in group
    )


def _watched(alert: Alert) -> tuple[str, str | None]:
    return alert.dimension or alert.measure, metadata_key(alert.segment) and alert.segment


def _incident(falls: Sequence[Alert], companions: Sequence[Alert]) -> Incident:
    first, end = falls[0], max(map(_end, falls))
    # Each detector's onset is a guess, and chance can put one of them long before the trouble.
    began = statistics.median_low(_onset(each) for each in falls if _onset(each) <= first.started_at)
    beside = [
        each
        for each in companions
        if each.app == first.app and began <= each.started_at and _onset(each) < end
    ]
    return Incident(
        id=first.id,
        app=first.app,
        dimension=_lead(falls).dimension,
        dimensions=tuple(dict.fromkeys(each.dimension for each in falls if each.dimension)),
        began_at=began,
        ended_at=None if math.isinf(end) else end,
        ending=max(falls, key=_end).ending,
        confirmed=any(each.name == "RagQualityRegressed" for each in falls),
        confirmed_by_model=next((each.model for each in falls if each.model), None),
        alerts=tuple(sorted([*falls, *beside], key=lambda alert: (alert.started_at, alert.id))),
    )


def _lead(falls: Sequence[Alert]) -> Alert:
    """The alert that says most. Bad contexts drag the other dimensions down, so they come first."""
    return min(
        falls,
        key=lambda alert: (
            alert.severity,
            alert.dimension is None,
            alert.dimension != CONTEXT_RELEVANCE,
            alert.name != "RagQualityRegressed",
            not alert.model,
            alert.name != "RagRetrievalFailing",
            alert.name == "RagBottomDecileDropped",
            bool(alert.segment),
        ),
    )


def _onset(alert: Alert) -> float:
    return min(alert.started_at, alert.started_at if alert.onset is None else alert.onset)


def _end(alert: Alert) -> float:
    return math.inf if alert.ended_at is None else alert.ended_at
