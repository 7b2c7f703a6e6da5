"""Starts, releases and ends alerts. Nothing else writes them, and only their table says what fires."""

from collections.abc import Iterable

from sqlite_utils import Database

from monitor.analysis.results import AlertKey, AlertState
from monitor.analysis.snapshot import ALERT_STATES
from monitor.config.alert_types import ALERT_TYPES, DAEMON_ALERTS
from monitor.store.analysis import alert_writes, alerts, results, rollups
from monitor.store.analysis.alerts import AlertRow


def record(
    db: Database,
    app: str,
    verdicts: Iterable[AlertState],
    now: float,
    *,
    ingest: bool = False,
    held: bool = False,
) -> None:
    """Brings the app's quality alerts, or its ingest alerts, in line with the verdicts, and stores those.

    Without a verdict, or with an unknown one, a warning lapses and a critical alert stays open.
    """
    merged = _nearest_to_firing(verdicts)
    starting = {key: verdict for key, verdict in merged.items() if verdict.firing}
    for row in alerts.firing(db, app):
        key, alert_type = (row.name, app, row.dimension, row.segment), ALERT_TYPES[row.name]
        if (alert_type.kind == "ingest") != ingest or starting.pop(key, None) is not None:
            continue
        if (verdict := merged.get(key)) and (verdict.armed or verdict.ending):
            alert_writes.end(db, row, now, verdict.ending or "recovered")
        elif not alert_type.critical:
            alert_writes.end(db, row, now, "lapsed")
    for verdict in starting.values():
        alert_writes.save(db, _row(verdict, now)._replace(held=held))
    ordered = tuple(sorted(merged.values(), key=lambda verdict: DAEMON_ALERTS.index(verdict.name)))
    results.save_result(db, "ingest" if ingest else "alerts", app, ALERT_STATES.dump_json(ordered))


def turn(db: Database, verdict: AlertState, now: float, *, held: bool) -> None:
    """Starts or ends a critical alert whose check gives a verdict only when that changes."""
    if verdict.firing:
        alert_writes.save(db, _row(verdict, now)._replace(held=held))
        return
    for row in alerts.firing(db, verdict.app):
        if (row.name, row.app, row.dimension, row.segment) == verdict.key:
            alert_writes.end(db, row, now, verdict.ending or "recovered")


def list_past_trouble(db: Database, fired: AlertState, ended_at: float) -> None:
    """Lists an alert that would have fired had its events come in time, unless one stands for it already."""
    row = _row(fired, fired.started_at or ended_at)._replace(ended_at=ended_at, ending=fired.ending, held=1)
    listed = alerts.overlapping(db, row)
    if not listed:
        alert_writes.save(db, row)
    elif (last := listed[-1]).held and last.ended_at is not None and last.ended_at < ended_at:
        alert_writes.save(db, last._replace(ended_at=ended_at, ending=fired.ending))


def release(db: Database, app: str) -> None:
    """Lets the app's held alerts page, now that their trouble is known to go on."""
    for row in alerts.firing(db, app):
        if row.held:
            alert_writes.save(db, row._replace(held=0))


def end_by_decision(db: Database, rows: Iterable[AlertRow], person: str | None = None) -> None:
    """Ends open alerts whose baseline, dimension or app someone has done away with."""
    for row in rows:
        alert_writes.end(db, row, rollups.cursor(db, row.app).time, "decided", person)


def _row(verdict: AlertState, now: float) -> AlertRow:
    onset = now if verdict.onset is None else verdict.onset
    figures = (verdict.measure, verdict.value, verdict.baseline)
    return AlertRow(None, *verdict.key, onset, now, None, *figures, model=verdict.model)


def _nearest_to_firing(verdicts: Iterable[AlertState]) -> dict[AlertKey, AlertState]:
    """Keeps one verdict for each alert, as several checks can raise the same one."""
    merged: dict[AlertKey, AlertState] = {}
    for verdict in verdicts:
        both = (merged.get(verdict.key, verdict), verdict)
        merged[verdict.key] = max(both, key=lambda each: (each.firing, each.armed, each.evidence))
    return merged
