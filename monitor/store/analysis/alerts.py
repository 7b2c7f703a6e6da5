"""Alerts, from when they start to when they end. They are stored, and never recomputed."""

from typing import Any, NamedTuple

from sqlite_utils import Database

from monitor.config.alert_types import Ending


class AlertRow(NamedTuple):
    id: int | None
    name: str
    app: str
    dimension: str | None
    segment: str
    onset: float
    started_at: float
    ended_at: float | None
    measure: str
    value: float | None
    baseline: float | None
    ending: Ending | None = None
    ended_by: str | None = None
    held: int = 0
    model: str | None = None

    @property
    def key_of_segment(self) -> str | None:
        return metadata_key(self.segment)


def metadata_key(segment: str) -> str | None:
    """The key of `analysis.segment_by` that a segment belongs to. None for a variant or all traffic."""
    key = segment.partition("=")[0]
    return None if key in ("", "variant") else key


def _where(db: Database, clause: str, parameters: list[Any] | dict[str, Any]) -> list[AlertRow]:
    rows = db.execute(f"SELECT {', '.join(AlertRow._fields)} FROM alerts WHERE {clause}", parameters)
    return list(map(AlertRow._make, rows))


def firing(db: Database, app: str | None = None) -> list[AlertRow]:
    of_app = "" if app is None else "AND app = :app"
    return _where(db, f"ended_at IS NULL {of_app} ORDER BY id", {"app": app})


def recent(db: Database, limit: int, app: str | None = None) -> list[AlertRow]:
    """Returns the latest `limit` alerts and any older one that still fires, oldest first."""
    of_app = "1" if app is None else "app = :app"
    latest = f"SELECT id FROM alerts WHERE {of_app} ORDER BY id DESC LIMIT :limit"
    still_open = f"SELECT id FROM alerts WHERE {of_app} AND ended_at IS NULL"
    return _where(
        db, f"id IN ({latest}) OR id IN ({still_open}) ORDER BY started_at, id", {"app": app, "limit": limit}
    )


def after(db: Database, app: str, alert_id: int, until: float) -> list[AlertRow]:
    """Returns the alerts raised after `alert_id` whose onset is before `until`."""
    return _where(db, "app = ? AND id > ? AND onset < ?", [app, alert_id, until])


def overlapping(db: Database, alert: AlertRow) -> list[AlertRow]:
    """The alerts of the same name and subject that share some of this ended one's time, oldest first."""
    same = "(app, name, segment) = (:app, :name, :segment) AND dimension IS :dimension"
    overlap = "onset <= :ended_at AND coalesce(ended_at >= :onset, 1)"
    return _where(db, f"{same} AND {overlap} ORDER BY onset", alert._asdict())


def last_id(db: Database) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM alerts").fetchone()[0])


def recent_rejects(db: Database, app: str, since: float, limit: int) -> list[float]:
    """When the app's latest traffic records were rejected, newest first."""
    rows = db.execute(
        "SELECT received_at FROM (SELECT * FROM rejects ORDER BY id DESC LIMIT ?) "
        "WHERE app = ? AND kind = 'traffic' AND seq IS NULL AND received_at >= ? ORDER BY id DESC LIMIT ?",
        [20 * limit, app, since, limit],
    )
    return [time for (time,) in rows]


def recent_arrivals(db: Database, app: str, since: float, limit: int) -> list[tuple[float, float, bool]]:
    """Returns each recent event's arrival, its probability, and whether missing contexts cost it a score."""
    rows = db.execute(
        """
        SELECT received_at, probability,
               context_count IS NULL AND retrieval_status = 'ok' AND NOT refusal AND EXISTS (
                   SELECT 1 FROM scores
                   WHERE seq = e.seq AND dimension = 'answer_faithfulness' AND score IS NULL)
        FROM (SELECT * FROM events WHERE app = ? AND kind = 'traffic' ORDER BY timestamp DESC LIMIT ?) AS e
        WHERE received_at >= ?
        """,
        [app, limit, since],
    )
    return [(time, probability, bool(missing)) for time, probability, missing in rows]
