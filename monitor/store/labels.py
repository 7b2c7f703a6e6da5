"""Labels, which are only ever appended, and the votes that they add up to."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

from sqlite_utils import Database

from monitor.store.database import transaction

Kind = Literal["traffic", "gold"]
TIE = 0.5
_KEY = "app, event_id, kind, dimension, annotator, by_model, picked, settles"  # Of a person's last word.


@dataclass(frozen=True, slots=True, kw_only=True)
class Label:
    app: str
    event_id: str
    dimension: str
    value: int | None  # None takes back the annotator's earlier label.
    annotator: str
    kind: Kind = "traffic"
    by_model: bool = False
    picked: bool = False  # Someone chose the event, as after a thumbs-down.
    settles: bool = False  # It decides a tie between annotators.


@dataclass(frozen=True, slots=True, kw_only=True)
class Vote:
    """The combined human labels of one event on one dimension."""

    seq: int
    event_id: str
    value: float  # 0, 1, or a half for a tie that nobody has settled.
    ballots: tuple[tuple[str, int], ...]  # Each annotator's label, without a tie-breaking one.
    settled_by: str | None  # Who gave the ruling that is in force.
    timestamp: float  # The event's time.
    labelled_at: float  # When its first label arrived, by the wall clock.
    query_hash: int
    reference: bool  # Reference gold, rather than traffic drawn at random.
    probability: float  # That a scored event was drawn for labelling; 1 for reference gold.
    scored_probability: float  # That the event was scored rather than sampled out.
    score: float | None  # The active judge's score, if there is one.
    trained_on: bool  # The active judge was trained on this event, so its score is biased.


_VOTES = """
SELECT e.seq, e.id AS event_id, e.timestamp, e.query_hash,
       {probability} AS probability, e.probability AS scored_probability, s.score,
       EXISTS (SELECT 1 FROM trained_on AS t
               WHERE (t.seq, t.dimension, t.judge_version) = (s.seq, s.dimension, s.judge_version)
              ) AS trained_on,
       l.created_at AS labelled_at, l.annotator, l.value, l.settles
FROM {events}
CROSS JOIN gold_labels AS l ON (l.app, l.event_id, l.kind, l.dimension) = (e.app, e.id, e.kind, :dimension)
LEFT JOIN scores AS s ON s.seq = e.seq AND s.dimension = :dimension
    AND s.judge_version = (SELECT judge_version FROM active_judges WHERE dimension = :dimension)
WHERE e.app = :app AND e.kind = '{kind}' AND e.timestamp > :start AND e.timestamp <= :end
ORDER BY e.timestamp, e.seq, l.id
"""
_REFERENCE_VOTES = _VOTES.format(probability="1.0", events="events AS e", kind="gold")
# CROSS JOIN makes SQLite start from the few requests, not from the period's many events.
_DRAWN_VOTES = _VOTES.format(
    probability="r.probability",
    events="label_requests AS r CROSS JOIN events AS e ON e.seq = r.seq",
    kind="traffic",
)


def votes(
    db: Database,
    app: str,
    dimension: str,
    start: float = -math.inf,
    end: float = math.inf,
    *,
    reference: bool | None = None,
) -> list[Vote]:
    """Votes on events after `start` and up to `end`: reference gold, then drawn traffic, each oldest first.

    `reference` selects one of the two. Labels by models, or on traffic that was not drawn, are left out.
    """
    parameters = {"app": app, "dimension": dimension, "start": start, "end": end}
    return [
        _vote(list(rows), is_reference)
        for is_reference, sql in ((True, _REFERENCE_VOTES), (False, _DRAWN_VOTES))
        if reference in (None, is_reference)
        for _, rows in groupby(db.query(sql, parameters), key=lambda row: row["seq"])
    ]


def _vote(rows: Sequence[dict[str, Any]], reference: bool) -> Vote:
    """There is a row for each label. The vote takes its other fields from the first."""
    given = [(row.pop("annotator"), row.pop("value"), row.pop("settles")) for row in rows]
    ballots = tuple((annotator, value) for annotator, value, settles in given if not settles)
    rulings = [(annotator, value) for annotator, value, settles in given if settles]
    return Vote(
        value=_outcome([value for _, value in ballots], [value for _, value in rulings]),
        ballots=ballots,
        settled_by=rulings[-1][0] if rulings else None,
        reference=reference,
        trained_on=bool(rows[0].pop("trained_on")),
        **rows[0],
    )


def _outcome(ballots: Sequence[int], rulings: Sequence[int]) -> float:
    if rulings:
        return float(rulings[-1])
    lead = 2 * sum(ballots) - len(ballots)
    return float(lead > 0) if lead else TIE


def labelled_bad(db: Database, app: str, dimension: str) -> list[int]:
    """Traffic, drawn or not, that someone picked as bad, or that a ruling or the majority calls so."""
    rows = db.execute(
        "SELECT seq, value, picked, settles FROM current_labels AS l "
        "CROSS JOIN events AS e ON (e.app, e.id, e.kind) = (l.app, l.event_id, l.kind) "
        "WHERE (l.app, l.kind, dimension) = (?, 'traffic', ?) AND NOT by_model ORDER BY seq, l.id",
        [app, dimension],
    )
    found = []
    for seq, group in groupby(rows, key=lambda row: row[0]):
        given = list(group)
        ballots = [value for _, value, picked, settles in given if not picked and not settles]
        rulings = [value for _, value, picked, settles in given if not picked and settles]
        if not _outcome(ballots, rulings) or any(picked and not value for _, value, picked, _ in given):
            found.append(seq)
    return found


def gold_version(db: Database, app: str) -> int:
    """Returns a number that starts at 0 and grows whenever a person gives or takes back a label."""
    row = db.execute(
        "SELECT id FROM labels NOT INDEXED WHERE app = ? AND NOT by_model AND NOT picked "
        "ORDER BY id DESC LIMIT 1",
        [app],
    ).fetchone()
    return int(row[0]) if row else 0


def append_labels(db: Database, labels: Iterable[Label], now: float) -> list[tuple[Label, int | None]]:
    """Stores the labels that change something, and returns each with the value that it replaces."""
    added = []
    with transaction(db):
        for label in labels:
            earlier = current_value(db, label)
            if label.value != earlier:
                db.execute(
                    f"INSERT INTO labels ({_KEY}, value, created_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    [*_key(label), label.value, now],
                )
                added.append((label, earlier))
    return added


def current_value(db: Database, label: Label) -> int | None:
    """Returns the value that this label would replace."""
    row = db.execute(
        f"SELECT value FROM current_labels WHERE ({_KEY}) = (?, ?, ?, ?, ?, ?, ?, ?)", _key(label)
    ).fetchone()
    return row[0] if row else None


def _key(label: Label) -> list[object]:
    return [getattr(label, column) for column in _KEY.split(", ")]


def events_labelled_since(db: Database, app: str, version: int) -> dict[str, int]:
    """Counts, by dimension, the drawn events that have got their first label since this gold version."""
    rows = db.execute(
        """
        SELECT dimension, count(DISTINCT event_id) FROM gold_labels AS l
        WHERE id > :version AND +app = :app AND kind = 'traffic' AND EXISTS (
            SELECT 1 FROM events AS e JOIN label_requests USING (seq)
            WHERE (e.app, e.id, e.kind) = (l.app, l.event_id, l.kind)
        ) AND NOT EXISTS (
            SELECT 1 FROM gold_labels AS old WHERE old.id <= :version
            AND (old.app, old.event_id, old.kind, old.dimension) = (l.app, l.event_id, l.kind, l.dimension)
        )
        GROUP BY dimension
        """,
        {"app": app, "version": version},
    )
    return dict(rows)


def annotators(db: Database) -> list[str]:
    return [name for (name,) in db.execute("SELECT DISTINCT annotator FROM labels")]


@dataclass(frozen=True, slots=True)
class Target:
    """The stored event that a label's id names."""

    seq: int
    drawn: bool


def find_target(db: Database, app: str, event_id: str, kind: Kind) -> Target | None:
    row = db.execute(
        "SELECT seq, probability IS NOT NULL FROM (SELECT seq FROM events WHERE (app, id, kind) = (?, ?, ?)) "
        "LEFT JOIN label_requests USING (seq)",
        [app, event_id, kind],
    ).fetchone()
    return Target(row[0], bool(row[1])) if row else None


def latest_labels(
    db: Database, annotator: str, *, app: str | None = None, event_id: str | None = None, rulings: bool = True
) -> list[Label]:
    """This person's labels on the live event that they labelled last, of those that fit."""
    own = "gold_labels WHERE annotator = :annotator AND (:rulings OR NOT settles)"
    rows = db.query(
        f"""
        SELECT app, event_id, dimension, value, settles FROM {own} AND (app, event_id, kind) = (
            SELECT app, event_id, kind FROM {own} AND kind = 'traffic'
            AND app = coalesce(:app, app) AND event_id = coalesce(:event_id, event_id)
            ORDER BY id DESC LIMIT 1
        )
        """,
        {"annotator": annotator, "app": app, "event_id": event_id, "rulings": rulings},
    )
    return [Label(annotator=annotator, settles=bool(row.pop("settles")), **row) for row in rows]


def unused_labels(db: Database, app: str) -> dict[str, int]:
    """Counts the labels that enter no estimate, by why."""
    (counts,) = db.query(
        """
        SELECT count(*) FILTER (WHERE by_model) AS by_model,
               count(*) FILTER (WHERE NOT by_model AND e.seq IS NOT NULL
                                  AND (picked OR l.kind = 'traffic' AND r.seq IS NULL)) AS not_drawn,
               count(*) FILTER (WHERE NOT by_model AND e.seq IS NULL) AS without_event
        FROM current_labels AS l
        LEFT JOIN events AS e ON (e.app, e.id, e.kind) = (l.app, l.event_id, l.kind)
        LEFT JOIN label_requests AS r ON r.seq = e.seq
        WHERE l.app = ?
        """,
        [app],
    )
    return counts


def known_apps(db: Database) -> list[str]:
    """Apps with traffic or labels."""
    return [
        app
        for (app,) in db.execute(
            "SELECT app FROM counts WHERE outcome = 'scored' UNION SELECT app FROM labels"
        )
    ]
