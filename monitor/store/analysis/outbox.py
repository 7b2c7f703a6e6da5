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


def after(db: Database, position: int, limit: int = -1) -> list[AlertChange]:
    rows = db.execute(
        "SELECT position, changed_at, alert FROM alert_changes WHERE position > ? ORDER BY position LIMIT ?",
        [position, limit],
    )
    return [AlertChange(number, time, AlertRow(**json.loads(alert))) for number, time, alert in rows]
