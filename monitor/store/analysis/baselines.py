"""The periods that count as normal for each app. The newest version is in force."""

from dataclasses import astuple, dataclass, replace

from sqlite_utils import Database


@dataclass(frozen=True, slots=True, kw_only=True)
class Baseline:
    app: str
    version: int = 0
    start: float
    end: float
    provisional: bool  # Its end still moves forward.
    reason: str
    created_by: str | None = None  # None where the daemon made it.
    created_at: float
    last_alert: int  # The periods of alerts with a higher id are left out of the baseline.


def add(db: Database, baseline: Baseline) -> Baseline:
    """Stores the baseline as the app's next version."""
    previous = current(db, baseline.app)
    return save(db, replace(baseline, version=previous.version + 1 if previous else 1))


def save(db: Database, baseline: Baseline) -> Baseline:
    db.execute("INSERT OR REPLACE INTO baselines VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", astuple(baseline))
    return baseline


def current(db: Database, app: str) -> Baseline | None:
    return next(iter(_select(db, "WHERE app = ? ORDER BY version DESC LIMIT 1", app)), None)


def versions(db: Database) -> list[Baseline]:
    return _select(db, "ORDER BY app, version")


def _select(db: Database, clause: str, *parameters: str) -> list[Baseline]:
    rows = db.query(f"SELECT * FROM baselines {clause}", parameters)
    return [replace(Baseline(**row), provisional=bool(row["provisional"])) for row in rows]
