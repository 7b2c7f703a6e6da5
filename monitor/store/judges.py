"""Which judge is active and since when, what a new one must rescore, and what it may learn from."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, astuple, dataclass, field

from sqlite_utils import Database

from monitor.store import scores, texts
from monitor.times import clock

_LABELLED = """
SELECT seq FROM events WHERE kind = 'gold'
UNION SELECT seq FROM label_requests CROSS JOIN texts USING (seq)
UNION SELECT seq FROM labels AS l
    CROSS JOIN events AS e ON (e.app, e.id, e.kind) = (l.app, l.event_id, l.kind)
"""
_TRAFFIC = "FROM events LEFT JOIN texts USING (seq) WHERE kind = 'traffic' AND status = 'scored'"


@dataclass(frozen=True, slots=True, kw_only=True)
class Term:
    """A period in which one judge was the active one for a dimension."""

    dimension: str
    judge_version: str
    source: str
    configured: str
    reason: str
    started_at: float = field(default_factory=lambda: clock.now())
    settled_seq: int = 0
    id: int | None = None


@dataclass(frozen=True, slots=True)
class Progress:
    """How far an active judge is with rescoring the stored events."""

    dimension: str
    judge_version: str
    baselines_done: bool = False
    done: int = 0
    total: int = 0

    @property
    def description(self) -> str:
        count = f"{self.done:,} of {self.total:,} stored events" if self.total else "no stored events yet"
        alerts = "Its alerts are armed" if self.baselines_done else "Its alerts wait for the baseline"
        return f"The new judge has rescored {count}. {alerts}, and its estimates stand still until the end."


def terms(db: Database, dimension: str) -> list[Term]:
    """Returns the dimension's terms, oldest first, without those that were rolled back."""
    rows = db.query("SELECT * FROM judge_terms WHERE dimension = ? AND NOT undone ORDER BY id", [dimension])
    return [Term(**{name: value for name, value in row.items() if name != "undone"}) for row in rows]


def begin_term(db: Database, term: Term, *, undoing: Iterable[Term] = ()) -> None:
    """Makes the term's judge the active one, and marks the terms in `undoing` as rolled back."""
    db.conn.executemany("UPDATE judge_terms SET undone = 1 WHERE id = ?", [(old.id,) for old in undoing])
    db.execute(
        "INSERT INTO judge_terms VALUES (NULL, :dimension, :judge_version, :source, :configured, :reason, "
        ":started_at, :settled_seq, 0)",
        asdict(term),
    )
    scores.activate(db, {term.dimension: term.judge_version}, term.started_at)


def settle(db: Database, dimension: str, version: str, seq: int) -> None:
    db.execute(
        "UPDATE judge_terms SET settled_seq = ? WHERE judge_version = ? "
        "AND id = (SELECT max(id) FROM judge_terms WHERE dimension = ? AND NOT undone)",
        [seq, version, dimension],
    )


def rescorings(db: Database) -> list[Progress]:
    rows = db.execute("SELECT r.* FROM rescorings AS r JOIN active_judges USING (dimension, judge_version)")
    return [Progress(name, version, bool(baselines), *counts) for name, version, baselines, *counts in rows]


def save_progress(db: Database, progress: Progress) -> None:
    db.execute("INSERT OR REPLACE INTO rescorings VALUES (?, ?, ?, ?, ?)", astuple(progress))


def end_rescoring(db: Database, dimension: str) -> None:
    db.execute("DELETE FROM rescorings WHERE dimension = ?", [dimension])


def traffic_between(db: Database, app: str, start: float, end: float) -> tuple[dict[int, float], int]:
    """Scored events that have their text, each with its chance of being kept, and how many lack it."""
    where = "AND app = ? AND timestamp BETWEEN ? AND ?"
    sampled = "coalesce((SELECT probability FROM text_samples AS s WHERE s.seq = events.seq), 1)"
    rows = db.execute(
        f"SELECT seq, texts.seq IS NOT NULL, {sampled} {_TRAFFIC} {where}", [app, start, end]
    ).fetchall()
    kept = {seq: probability for seq, has_text, probability in rows if has_text}
    return kept, len(rows) - len(kept)


def unscored_traffic(db: Database, dimension: str, version: str, after: int, up_to: int) -> list[int]:
    rows = db.execute(
        f"""SELECT seq {_TRAFFIC} AND seq > ? AND seq <= ? AND texts.seq IS NOT NULL AND NOT EXISTS (
            SELECT 1 FROM scores WHERE (seq, dimension, judge_version) = (events.seq, ?, ?))""",
        [after, up_to, dimension, version],
    )
    return [seq for (seq,) in rows]


def labelled(db: Database) -> list[int]:
    """Scored gold, and scored traffic that has a label or waits for one."""
    return [
        seq
        for (seq,) in db.execute(f"SELECT seq FROM events WHERE status = 'scored' AND seq IN ({_LABELLED})")
    ]


def raise_probabilities(db: Database, dimension: str, version: str, chances: dict[int, float]) -> set[int]:
    """Raises the probability of existing scores to at least `chances`, and returns their events."""
    rows = db.execute(
        "SELECT seq, probability FROM scores WHERE seq IN (SELECT value FROM json_each(?)) "
        "AND dimension = ? AND judge_version = ?",
        [json.dumps(list(chances)), dimension, version],
    ).fetchall()
    db.conn.executemany(
        "UPDATE scores SET probability = ? WHERE (seq, dimension, judge_version) = (?, ?, ?)",
        [(chances[seq], seq, dimension, version) for seq, stored in rows if stored < chances[seq]],
    )
    return {seq for seq, _ in rows}


def mark_trained_on(db: Database, dimension: str, version: str, seqs: Iterable[int]) -> None:
    db.conn.executemany(
        "INSERT INTO trained_on SELECT seq, ?, ? FROM events WHERE seq = ? ON CONFLICT DO NOTHING",
        [(dimension, version, seq) for seq in seqs],
    )


def side_labels(db: Database, dimension: str) -> dict[int, float]:
    """The mean label of each event whose labels enter no estimate: picked, undrawn or by a model.

    Events that were drawn for people, and gold that people labelled, are left out."""
    rows = db.execute(
        """
        SELECT e.seq, coalesce(avg(l.value) FILTER (WHERE NOT l.by_model), avg(l.value))
        FROM current_labels AS l
        CROSS JOIN events AS e ON (e.app, e.id, e.kind) = (l.app, l.event_id, l.kind)
        WHERE l.dimension = ? AND e.seq NOT IN (SELECT seq FROM label_requests)
        GROUP BY e.seq HAVING e.kind = 'traffic' OR min(l.by_model OR l.picked)
        """,
        [dimension],
    )
    return dict(rows)


def stored_contexts(db: Database) -> Iterator[str]:
    """Yields the contexts of stored traffic, newest first, and each distinct set only once."""
    rows = db.execute(
        "SELECT max(seq) AS newest FROM events JOIN texts USING (seq) "
        "WHERE kind = 'traffic' AND contexts_hash IS NOT NULL GROUP BY contexts_hash ORDER BY newest DESC"
    )
    for (seq,) in rows:
        for event in texts.load_events(db, [seq]).values():
            yield from event.contexts or ()
