"""Keeps each incident's cause and suspects up to date, and gives them to readers."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING

from sqlite_utils import Database

from monitor.analysis.diagnosis.fall_time import fall_within
from monitor.analysis.diagnosis.findings import FINDING, Cause, Finding, Part, with_values
from monitor.analysis.incidents import Incident, incidents_of, period_of
from monitor.analysis.results import AlertKey
from monitor.config import Settings, seconds
from monitor.store import labels
from monitor.store.analysis import findings
from monitor.terminal import log_error_once
from monitor.times import Period

if TYPE_CHECKING:
    from monitor.analysis.diagnosis.diagnose import Diagnosis

_GROWTH = 0.1  # An incident that lasts is diagnosed again once it is this much longer.
_SECONDS_A_CALL = 2.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Explained(Incident):
    """An incident as people and programs are given it."""

    fall_ended_at: float | None  # An estimate, which is usually well before its last alert ends.
    cause: Cause
    basis: str  # Whether the cause and the suspects come from "scores" or from "labels".
    looked_at: int
    suspects: tuple[Part, ...]  # Best first. Empty if nothing stands out.


def review(db: Database, settings: Settings, *, final: bool) -> None:
    """Diagnoses the incidents that have changed, newest first. Unless `final`, it stops after a while."""
    deadline = time.monotonic() + _SECONDS_A_CALL
    incidents = incidents_of(db, settings.analysis)
    stored = findings.of(db, (each.id for each in incidents))
    for incident in reversed(incidents):
        known = FINDING.validate_json(stored[incident.id]) if incident.id in stored else None
        if known and not _outdated(db, incident, known, growth=0 if final else _GROWTH):
            continue
        found = _finding(db, settings, incident)
        if known and not found.looked_at and found.cause == "unclear":  # Its events may have expired.
            found = _with_cause(found, known)
        findings.save(db, incident.id, FINDING.dump_json(found))
        if not final and time.monotonic() > deadline:
            return


def explained(db: Database, settings: Settings, incidents: Sequence[Incident]) -> list[Explained]:
    """One that no daemon has diagnosed yet is diagnosed now."""
    stored = findings.of(db, (each.id for each in incidents))
    found = (
        FINDING.validate_json(stored[each.id]) if each.id in stored else _finding(db, settings, each)
        for each in incidents
    )
    return [
        Explained(
            **{f.name: getattr(incident, f.name) for f in fields(Incident) if f.name != "began_at"},
            began_at=finding.fall_from or incident.began_at,
            fall_ended_at=finding.fall_until
            if finding.fall_until not in (None, finding.until)
            else incident.ended_at,
            cause=finding.cause,
            basis=finding.basis,
            looked_at=finding.looked_at,
            suspects=with_values(db, finding.suspects),
        )
        for incident, finding in zip(incidents, found, strict=True)
    ]


def fall_period(db: Database, incident: Explained) -> Period:
    """The time that its diagnosis, its lists of answers and its export cover."""
    start, end = period_of(db, incident)
    return start, incident.fall_ended_at or end


def of_firing_alerts(db: Database, settings: Settings) -> dict[AlertKey, Finding]:
    """What is stored for the incident of each alert that fires. It holds no user text."""
    lasting = {each.id: each for each in incidents_of(db, settings.analysis) if each.ended_at is None}
    return {
        alert.key: FINDING.validate_json(text)
        for number, text in findings.of(db, lasting).items()
        for alert in lasting[number].falls
        if alert.ended_at is None
    }


def _outdated(db: Database, incident: Incident, known: Finding, growth: float) -> bool:
    if known.fall_until is None or known.alerts != tuple(alert.id for alert in incident.alerts):
        return True
    if incident.ended_at is not None:
        return known.until != incident.ended_at
    if incident.confirmed and known.gold_version != labels.gold_version(db, incident.app):
        return True
    start, end = period_of(db, incident)
    return end - known.until > growth * (known.until - start)


def _finding(db: Database, settings: Settings, incident: Incident) -> Finding:
    """One that fails names no cause and no end of the fall, so it is tried again."""
    from monitor.analysis.diagnosis.diagnose import diagnose  # Imported late, as it loads scipy.

    period, gold_version = period_of(db, incident), labels.gold_version(db, incident.app)
    alerts = tuple(alert.id for alert in incident.alerts)
    blank = Finding(alerts=alerts, until=period[1], gold_version=gold_version)
    try:
        start, end = fall_within(db, incident, period, int(seconds(settings.analysis.step)))
        found = diagnose(db, settings, incident.lead, (start, end), incident.alerts)
    except Exception as error:
        log_error_once(f"the diagnosis of incident {incident.id} failed with {type(error).__name__}")
        return blank
    return _with_cause(replace(blank, fall_from=start, fall_until=end), found)


def _with_cause(finding: Finding, of: "Diagnosis | Finding") -> Finding:
    return replace(finding, cause=of.cause, basis=of.basis, looked_at=of.looked_at, suspects=of.suspects)
