"""Every write to an alert. Each one that a person should hear of also goes to the outbox."""

from sqlite_utils import Database

from monitor.config.alert_types import Ending
from monitor.store.analysis import outbox
from monitor.store.analysis.alerts import AlertRow
from monitor.times import clock


def save(db: Database, alert: AlertRow) -> None:
    """Adds the alert, or replaces the one with its id."""
    names, marks = ", ".join(alert._fields), ", ".join("?" * len(alert))
    (number,) = db.execute(
        f"INSERT INTO alerts ({names}) VALUES ({marks}) "
        f"ON CONFLICT DO UPDATE SET ({names}) = ({marks}) RETURNING id",
        [*alert, *alert],
    ).fetchall()[0]
    if not alert.held:
        outbox.add(db, alert._replace(id=number), clock.now())


def end(db: Database, alert: AlertRow, at: float, ending: Ending, person: str | None = None) -> None:
    save(db, alert._replace(ended_at=max(alert.started_at, at), ending=ending, ended_by=person))
