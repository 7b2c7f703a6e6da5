"""When variants began, and the scored traffic of one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlite_utils import Database

_TRAFFIC = "e.app = ? AND e.kind = 'traffic' AND e.status = 'scored' AND e.timestamp > ?"


class Variant(NamedTuple):
    first_seq: int
    refusal_rate: float


def variants_after(db: Database, app: str, start: float) -> dict[str, Variant]:
    rows = db.execute(
        "SELECT variant, min(seq), total(refusal / probability) / total(1 / probability) FROM events AS e "
        f"WHERE {_TRAFFIC} AND variant IS NOT NULL GROUP BY variant",
        [app, start],
    )
    return {name: Variant(*rest) for name, *rest in rows}


def first_seen(db: Database, app: str, width: int) -> dict[str, float]:
    """The start of each segment's first rollup of this width. The query hops along the index."""
    rows = db.execute(
        """
        WITH RECURSIVE found (name) AS (
            SELECT ''
            UNION ALL
            SELECT (SELECT min(segment) FROM rollups WHERE (app, width) = (:app, :width) AND segment > name)
            FROM found WHERE name IS NOT NULL
        )
        SELECT name, (SELECT min(start) FROM rollups
                      WHERE (app, width, segment, series, judge_version) = (:app, :width, name, '', '')
                     ) AS first
        FROM found WHERE first IS NOT NULL
        """,
        {"app": app, "width": width},
    )
    return dict(rows)


def scored_events(db: Database, app: str, variant: str, dimension: str, start: float) -> NDArray[np.float64]:
    """Returns a row for each event: its time, score, weight and number of earlier turns."""
    rows = db.execute(
        f"""
        SELECT e.timestamp, s.score, 1 / (e.probability * s.probability),
               iif(conversation_id IS NULL, 0, row_number() OVER (PARTITION BY conversation_id) - 1)
        FROM events AS e CROSS JOIN scores AS s ON s.seq = e.seq AND s.dimension = ?
            AND s.judge_version = (SELECT judge_version FROM active_judges WHERE dimension = s.dimension)
        WHERE {_TRAFFIC} AND e.variant = ? AND s.score IS NOT NULL AND NOT EXISTS (
            SELECT 1 FROM trained_on AS t
            WHERE (t.seq, t.dimension, t.judge_version) = (s.seq, s.dimension, s.judge_version)
        )
        """,
        [dimension, app, start, variant],
    )
    return np.fromiter(rows, np.dtype((np.float64, 4)))
