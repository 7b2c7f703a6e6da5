"""The outbox of alerts that began to page or ended, in the order in which that was committed."""

import json
from typing import NamedTuple

from sqlite_utils import Database

from monitor.store.analysis.alerts import AlertRow


class AlertChange(NamedTuple):
    position: int
    changed_at: float
    alert: AlertRow  # As it was after the change, so `ended_at` is None for a start.


def add(db: Database, alert: AlertRow, changed_at: float) -> None:
    db.execute(
        "INSERT INTO alert_changes VALUES (NULL, ?, ?, ?)",
        [changed_at, alert.app, json.dumps(alert._asdict())],
    )


def expire(db: Database, before: float) -> None:
    """Deletes the changes of the alerts that ended before then, whether or not anything has read them."""
    db.execute(
        "DELETE FROM alert_changes WHERE json_extract(alert, '$.id') IN (SELECT json_extract(alert, '$.id') "
        "FROM alert_changes WHERE changed_at < ? AND json_extract(alert, '$.ended_at') IS NOT NULL)",
        [before],
    )


def after(db: Database, position: int) -> list[AlertChange]:
    rows = db.execute(
        "SELECT position, changed_at, alert FROM alert_changes WHERE position > ? ORDER BY position",
        [position],
    )
    return [AlertChange(number, time, AlertRow(**json.loads(alert))) for number, time, alert in rows]
