"""Knowledge gaps: groups of like questions that the knowledge base does not answer."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlite_utils import Database

from monitor.analysis.cases.selection import is_unanswered
from monitor.analysis.diagnosis.findings import thinned
from monitor.analysis.drift.keywords import keywords
from monitor.stats.topics import clusters
from monitor.store import answer_groups, browsing, texts
from monitor.store.analysis import drift
from monitor.store.analysis.rollups import Row

_MOST_UNANSWERED, _MOST_ANSWERED = 1_000, 2_000  # Distinct questions whose embeddings are read.
_NEIGHBOURS = 5
_ALIKE = 0.35  # The cosine of two questions on one subject, seen from the middle of the answered ones.
_FEWEST_PEOPLE = 3
_MOST_GAPS, _EXAMPLES, _KEYWORDS = 20, 5, 3
_QUERIES_READ, _QUERY_LENGTH = 30, 200

Points = NDArray[np.float32]


@dataclass(frozen=True, slots=True, kw_only=True)
class Gap:
    id: str  # That of the group of its questions.
    keywords: list[str]  # Empty once the texts have expired, as `examples` are.
    people: int
    questions: int
    with_text: int  # The questions whose texts are still stored, and so can be exported.
    refused: int  # The other questions were answered without useful context.
    last_asked_at: float
    examples: list[str]  # The most typical first.


@dataclass(slots=True)
class _Question:
    seq: int  # One event that asked it.
    asked: int
    unanswered: list[Row]

    @property
    def share(self) -> float:
        return len(self.unanswered) / self.asked


def knowledge_gaps(db: Database, rows: Sequence[Row], context_relevance: Mapping[int, float]) -> list[Gap]:
    """The gaps among these scored events, with those that most people ran into first."""
    embedded = set(browsing.embedded_alike(db, [row.seq for row in rows]))
    questions: dict[int, _Question] = {}
    for row in rows:
        if row.seq in embedded and row.retrieval_status == "ok":
            question = questions.setdefault(row.query_hash, _Question(row.seq, 0, []))
            question.asked += 1
            if is_unanswered(row, context_relevance.get(row.seq)):
                question.unanswered.append(row)
    newest = list(reversed(questions.values()))
    failing = sorted((each for each in newest if each.share >= 0.5), key=lambda each: -len(each.unanswered))
    answered = [each for each in newest if each.share < 0.5]
    unanswered, points = _embedded(db, failing[:_MOST_UNANSWERED])
    if not unanswered:
        return []
    others, other_points = _embedded(db, thinned(answered, _MOST_ANSWERED))
    pool = np.concatenate([points, other_points]) if others else points
    if len(others) > _NEIGHBOURS:  # What all questions share, such as greetings, says nothing of a subject.
        pool = pool - other_points.mean(axis=0)
    pool /= np.maximum(np.linalg.norm(pool, axis=1, keepdims=True), 1e-9)
    weights = np.repeat(
        [len(failing) / len(unanswered), len(answered) / max(1, len(others))], [len(unanswered), len(others)]
    )
    kept = _among_unanswered([*unanswered, *others], weights, pool[: len(unanswered)] @ pool.T)
    groups = [[unanswered[index] for index in kept[rows]] for rows in clusters(pool[kept], 2 * (1 - _ALIKE))]
    ranked = sorted((each for each in groups if _people(each) >= _FEWEST_PEOPLE), key=_people, reverse=True)
    usual = _queries(db, thinned(others, 2 * _QUERIES_READ))
    return [_gap(db, group, usual) for group in ranked[:_MOST_GAPS]]


def _embedded(db: Database, questions: Sequence[_Question]) -> tuple[list[_Question], Points]:
    by_seq = {question.seq: question for question in questions}
    seqs, vectors = drift.vectors(db, list(by_seq))
    return [by_seq[seq] for seq in seqs], vectors.astype(np.float32)


def _among_unanswered(
    pool: Sequence[_Question], weights: NDArray[np.float64], alike: Points
) -> NDArray[np.intp]:
    """Leaves out the odd miss on a subject that is mostly answered, as a popular one has many such misses.

    `alike` has a row for each unanswered question, and a column for each question of the pool.
    """
    np.fill_diagonal(alike, -1)
    count = min(_NEIGHBOURS, len(pool))
    nearest = np.argpartition(alike, -count, axis=1)[:, -count:]
    votes = weights[nearest] * (np.take_along_axis(alike, nearest, axis=1) >= _ALIKE)
    shares = np.array([each.share for each in pool])[nearest]
    repeated = [len(each.unanswered) >= _FEWEST_PEOPLE and each.share > 0.75 for each in pool[: len(alike)]]
    return np.flatnonzero(((votes * shares).sum(axis=1) >= votes.sum(axis=1) / 2) | np.array(repeated))


def _people(group: Sequence[_Question]) -> int:
    """Someone who asks again counts once, where a `user_id` or a conversation shows it."""
    rows = (row for question in group for row in question.unanswered)
    return len(
        {str(json.loads(row.metadata).get("user_id") or "") or row.conversation_id or row.seq for row in rows}
    )


def _gap(db: Database, group: Sequence[_Question], usual: Sequence[str]) -> Gap:
    rows = [row for question in group for row in question.unanswered]
    queries = _queries(db, thinned(group, _QUERIES_READ))
    seqs = [row.seq for row in rows]
    return Gap(
        id=answer_groups.save(db, seqs),
        # A keyword must be in two texts, and a gap may be a single question that many people ask.
        keywords=keywords(queries if len(queries) > 1 else 2 * queries, usual)[:_KEYWORDS],
        people=_people(group),
        questions=len(rows),
        with_text=len(texts.still_stored(db, seqs)),
        refused=sum(row.refusal or 0 for row in rows),
        last_asked_at=max(row.timestamp for row in rows),
        examples=list(thinned(queries, _EXAMPLES)),
    )


def _queries(db: Database, questions: Sequence[_Question]) -> list[str]:
    seqs = [each.unanswered[-1].seq if each.unanswered else each.seq for each in questions]
    found = {seq: query for seq, query, _ in browsing.openings(db, seqs, _QUERY_LENGTH)}
    return [found[seq] for seq in seqs if seq in found]
