"""Reading traffic in the order of event time, and the rollups that it is added to."""

import json
import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlite_utils import Database

Tally = NDArray[np.float64]


class Cursor(NamedTuple):
    """The rollups hold the traffic from before `time`, as far as it was stored up to row `seq`."""

    time: float = -math.inf
    seq: int = 0


class Row(NamedTuple):
    seq: int
    timestamp: float
    variant: str | None
    conversation_id: str | None
    metadata: str
    retrieval_status: str
    query_hash: int
    contexts_hash: int | None
    context_count: int | None
    probability: float
    refusal: int | None
    own_scores: str | None

    @property
    def retrieval_failed(self) -> bool | None:
        """None if it was skipped, or the log has no contexts field, which says nothing of the retriever."""
        if self.retrieval_status == "error":
            return True
        unknown = self.retrieval_status == "skipped" or self.context_count is None
        return None if unknown else self.context_count == 0

    def brings(self, dimension: str) -> bool | None:
        """Whether the event came with its own score. None if that was not recorded."""
        return None if self.own_scores is None else dimension in self.own_scores.split()


class Rollup(NamedTuple):
    width: int
    segment: str
    series: str
    start: float
    tally: Tally


_ROWS = f"SELECT {', '.join(Row._fields)} FROM events"
_SCORED = "app = :app AND kind = 'traffic' AND status = 'scored'"
_IN_PERIOD = (
    f"INDEXED BY events_by_time WHERE {_SCORED} AND timestamp >= :start AND timestamp < :end AND seq <= :seq"
)


def relax_durability(db: Database) -> None:
    """Stops this connection from syncing each commit. Analysis that a power cut undoes is done again."""
    db.execute("PRAGMA synchronous = NORMAL")


def cursor(db: Database, app: str) -> Cursor:
    return Cursor(*db.execute("SELECT time, seq FROM analysis_cursors WHERE app = ?", [app]).fetchone() or ())


def nth_timestamp(db: Database, app: str, after: Cursor, end: float, nth: int) -> float | None:
    """Returns the time of the nth event between the cursor and `end`, counting from 1."""
    row = db.execute(
        f"SELECT timestamp FROM events {_IN_PERIOD} ORDER BY timestamp LIMIT 1 OFFSET :skip",
        {"app": app, "start": after.time, "end": end, "seq": after.seq, "skip": nth - 1},
    ).fetchone()
    return float(row[0]) if row else None


def rows_between(db: Database, app: str, after: Cursor, end: float) -> list[Row]:
    rows = db.execute(
        f"{_ROWS} {_IN_PERIOD} ORDER BY timestamp, seq",
        {"app": app, "start": after.time, "end": end, "seq": after.seq},
    )
    return list(map(Row._make, rows))


def late_rows(db: Database, app: str, behind: Cursor, last_seq: int) -> list[Row]:
    """Returns the events stored after the cursor, up to `last_seq`, but dated before it."""
    rows = db.execute(
        f"{_ROWS} NOT INDEXED WHERE seq > :seq AND seq <= :last AND {_SCORED} AND timestamp < :time "
        "ORDER BY timestamp, seq",
        {"app": app, "last": last_seq, **behind._asdict()},
    )
    return list(map(Row._make, rows))


def late_scores(db: Database, app: str, dimension: str, limit: int) -> list[int]:
    """Events whose score came after they were rolled up."""
    query = "SELECT seq FROM late_scores WHERE app = ? AND dimension = ? LIMIT ?"
    return [seq for (seq,) in db.execute(query, [app, dimension, limit])]


def clear_late_scores(db: Database, app: str, dimension: str, seqs: Sequence[int] | None = None) -> None:
    """Of these events, or of all."""
    which = "" if seqs is None else "AND seq IN (SELECT value FROM json_each(:seqs))"
    db.execute(
        f"DELETE FROM late_scores WHERE (app, dimension) = (:app, :dimension) {which}",
        {"app": app, "dimension": dimension, "seqs": json.dumps(seqs)},
    )


def rows_of(db: Database, seqs: Sequence[int]) -> list[Row]:
    query = f"{_ROWS} WHERE seq IN (SELECT value FROM json_each(?)) ORDER BY timestamp, seq"
    return list(map(Row._make, db.execute(query, [json.dumps(seqs)])))


def scores_of(
    db: Database, seqs: Sequence[int], dimension: str, judge_version: str
) -> dict[int, tuple[float | None, float]]:
    """Each event's score and its probability, without those that this judge was trained on."""
    rows = db.execute(
        """
        SELECT s.seq, s.score, s.probability
        FROM json_each(?) CROSS JOIN scores AS s ON (s.seq, s.dimension, s.judge_version) = (value, ?, ?)
        WHERE NOT EXISTS (SELECT 1 FROM trained_on AS t
                          WHERE (t.seq, t.dimension, t.judge_version) = (s.seq, s.dimension, s.judge_version))
        """,
        [json.dumps(seqs), dimension, judge_version],
    )
    return {seq: (score, probability) for seq, score, probability in rows}


def drawn_between(db: Database, app: str, start: float, end: float) -> dict[int, float]:
    """Events drawn for labelling, after `start` and up to `end`, each with the probability of its draw."""
    rows = db.execute(
        "SELECT r.seq, r.probability FROM label_requests AS r CROSS JOIN events AS e ON e.seq = r.seq "
        "WHERE e.app = ? AND e.timestamp > ? AND e.timestamp <= ?",
        [app, start, end],
    )
    return dict(rows)


def labelling_mark(db: Database, app: str) -> tuple[float, ...]:
    """Returns a value that changes when an event is drawn or forgotten, or when reference gold is scored."""
    row = db.execute(
        """
        SELECT count(*), total(probability),
               (SELECT count(*) FROM events WHERE app = ? AND kind = 'gold' AND status = 'scored')
        FROM label_requests
        """,
        [app],
    ).fetchone()
    return tuple(row)


def add_rollups(db: Database, app: str, rollups: Iterable[Rollup], judges: Mapping[str, str]) -> None:
    """Adds each tally to the one stored under its key."""
    db.register_function(_sum_of_tallies, deterministic=True)
    db.conn.executemany(
        "INSERT INTO rollups VALUES (?, ?, ?, ?, ?, ?, ?) "
        "ON CONFLICT DO UPDATE SET tally = _sum_of_tallies(tally, excluded.tally)",
        [
            (app, width, segment, series, judges.get(series, ""), start, _packed(tally))
            for width, segment, series, start, tally in rollups
        ],
    )


def read_rollups(
    db: Database,
    app: str,
    width: int,
    segment: str,
    series: str,
    start: float,
    end: float,
    version: str | None = None,
) -> list[tuple[float, Tally]]:
    """Those of the judge with this version, or else of the active one."""
    rows = db.execute(
        "SELECT start, tally FROM rollups WHERE (app, width, segment, series) = (?, ?, ?, ?) "
        "AND judge_version = coalesce(?, (SELECT judge_version FROM active_judges WHERE dimension = ?), '') "
        "AND start >= ? AND start < ? ORDER BY start",
        [app, width, segment, series, version, series, start, end],
    )
    return [(time, _unpacked(tally)) for time, tally in rows]


def unseen(db: Database, app: str, judges: Mapping[str, str]) -> list[Rollup]:
    """The traffic that the detectors have yet to see, which is stored with width 0."""
    rows = db.execute(
        "SELECT segment, series, judge_version, start, tally FROM rollups WHERE app = ? AND width = 0", [app]
    )
    return [
        Rollup(0, segment, series, start, _unpacked(tally))
        for segment, series, version, start, tally in rows
        if version == judges.get(series, "")
    ]


def delete_unseen(db: Database, app: str) -> None:
    db.execute("DELETE FROM rollups WHERE app = ? AND width = 0", [app])


def delete_period(db: Database, app: str, series: str, version: str, period: tuple[float, float]) -> None:
    db.execute(
        "DELETE FROM rollups WHERE (app, series, judge_version) = (?, ?, ?) "
        "AND width > 0 AND start >= ? AND start < ?",
        [app, series, version, *period],
    )


def delete_other_judges(db: Database, app: str, series: str, kept: str) -> None:
    db.execute("DELETE FROM rollups WHERE (app, series) = (?, ?) AND judge_version != ?", [app, series, kept])


def expire_rollups(db: Database, app: str, widest: int, before: float, kept: tuple[float, float]) -> None:
    """Deletes rollups no wider than `widest` that start before `before` and outside `kept`."""
    db.execute(
        "DELETE FROM rollups WHERE app = ? AND width BETWEEN 1 AND ? "
        "AND start < ? AND start NOT BETWEEN ? AND ?",
        [app, widest, before, *kept],
    )


def _sum_of_tallies(first: bytes, second: bytes) -> bytes:
    return _packed(_unpacked(first) + _unpacked(second))


def _packed(tally: Tally) -> bytes:
    return zlib.compress(tally.astype("<f8").data, 1)


@lru_cache(maxsize=8192)
def _unpacked(tally: bytes) -> Tally:
    return np.frombuffer(zlib.decompress(tally), dtype="<f8")
