"""Compares each evaluator with people's labels and with the other evaluators."""

import heapq
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

import numpy as np
from sqlite_utils import Database

from monitor.config.evaluators import CLASSIFIERS
from monitor.evaluators.contract import Assessment
from monitor.evaluators.summary import Summary, summarise
from monitor.events.event import DIMENSIONS
from monitor.stats.classification import auroc, ranks_better, spearman_interval
from monitor.store import assessments, labels, texts
from monitor.store.assessments import Assessed

MIN_LABELS = 50
GOOD_RHO = 0.7
NEWEST = 1000  # How many of each evaluator's newest assessments are read, besides all labelled ones.
_DISAGREEMENTS = 10
_FEWEST_SHARED = 4

AgreementGrade = Literal["uncalibrated", "weak", "good"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Agreement:
    """One metric against people's labels."""

    evaluator: str
    metric: str
    dimension: str
    labels: int
    rho: float | None  # Spearman's, with a 95% interval. None where the scores or the labels are all alike.
    low: float | None
    high: float | None
    auroc: float | None
    classifiers_rho: float | None  # The classifiers' rho on the same events.
    verdict: AgreementGrade
    best: bool = False  # The labels show that it ranks better than every other evaluator.


@dataclass(frozen=True, slots=True)
class Pairing:
    """Two evaluators' metrics of one dimension, each named as evaluator.metric."""

    dimension: str
    first: str
    second: str
    events: int
    rho: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Disagreement:
    seq: int
    event_id: str
    query: str | None  # None once the text has expired.
    dimension: str
    gap: float  # The widest difference between two evaluators' scores.
    scores: dict[str, float]
    label: int | None


@dataclass(frozen=True, slots=True)
class Opinions:
    app: str | None  # None for an audit, which may span apps.
    summaries: tuple[Summary, ...]
    agreements: tuple[Agreement, ...]
    pairings: tuple[Pairing, ...]
    disagreements: tuple[Disagreement, ...]


@dataclass(frozen=True, slots=True)
class Column:
    """One metric's scores, by event number."""

    evaluator: str
    metric: str
    dimension: str
    scores: Mapping[int, float]

    @property
    def name(self) -> str:
        return column_name(self.evaluator, self.metric)


@dataclass(frozen=True, slots=True)
class Subject:
    event_id: str
    question: Hashable  # Answers to one question are not independent.
    query: str | None = None


def column_name(evaluator: str, metric: str) -> str:
    """evaluator.metric, or just the evaluator for the classifiers or a criterion, which have one metric."""
    return evaluator if evaluator in (CLASSIFIERS, metric) else f"{evaluator}.{metric}"


def which_to_believe(db: Database, app: str | None = None) -> list[Opinions]:
    """Compares the evaluators of each app that has assessments, or of `app` alone."""
    return [_opinions(db, each) for each in assessments.assessed_apps(db) if app in (None, each)]


def recent_summaries(db: Database, app: str) -> list[Summary]:
    """Summarises each evaluator's newest assessments in the daemon's sample, with weighted means."""
    recent = (assessments.newest(db, app, evaluator, NEWEST) for evaluator in assessments.registered(db))
    return [_summary(rows) for rows in recent if rows]


def decided_votes(db: Database, app: str, dimension: str) -> list[labels.Vote]:
    """People's labels, without the events on which they are tied."""
    return [vote for vote in labels.votes(db, app, dimension) if vote.value != labels.TIE]


def _summary(rows: Sequence[Assessed]) -> Summary:
    return summarise([r.event_id for r in rows], [r.assessment for r in rows], [r.weight for r in rows])


def _opinions(db: Database, app: str) -> Opinions:
    columns: list[Column] = []
    subjects: dict[int, Subject] = {}
    for evaluator in assessments.registered(db):
        rows = [*assessments.newest(db, app, evaluator, NEWEST), *assessments.labelled(db, app, evaluator)]
        subjects |= {row.seq: Subject(row.event_id, row.query_hash) for row in rows}
        columns += columns_of(evaluator.name, evaluator.metrics, {row.seq: row.assessment for row in rows})
    given: dict[str, dict[int, int]] = {}
    for dimension in dict.fromkeys(column.dimension for column in columns):
        votes = decided_votes(db, app, dimension)
        given[dimension] = {vote.seq: int(vote.value) for vote in votes}
        subjects |= {vote.seq: Subject(vote.event_id, vote.query_hash) for vote in votes}
        if dimension in DIMENSIONS:
            scores = assessments.classifier_scores(db, dimension, subjects)
            columns.insert(0, Column(CLASSIFIERS, dimension, dimension, scores))
    opinions = compare(app, recent_summaries(db, app), columns, given, subjects)
    events = texts.load_events(db, [each.seq for each in opinions.disagreements])
    quoted = (replace(d, query=events[d.seq].query) if d.seq in events else d for d in opinions.disagreements)
    return replace(opinions, disagreements=tuple(quoted))


def columns_of(
    name: str, metrics: Mapping[str, str | None], assessed: Mapping[int, Assessment]
) -> list[Column]:
    return [
        Column(name, metric, dimension, scores)
        for metric, dimension in metrics.items()
        if dimension
        and (scores := {n: s for n, a in assessed.items() if (s := a.scores.get(metric)) is not None})
    ]


def compare(
    app: str | None,
    summaries: Iterable[Summary],
    columns: Sequence[Column],
    given: Mapping[str, Mapping[int, int]],
    subjects: Mapping[int, Subject],
) -> Opinions:
    """`given` holds people's labels, by dimension and event number."""
    agreements, pairings, disagreements = [], [], []
    for dimension in sorted({column.dimension for column in columns}):
        alike = [column for column in columns if column.dimension == dimension]
        people = given.get(dimension, {})
        classifiers = next((column.scores for column in alike if column.evaluator == CLASSIFIERS), {})
        for column in alike:
            best = _is_best(column, alike, people, subjects)
            agreements.append(replace(_agreement(column, people, classifiers, subjects), best=best))
        rivals = [(a, b) for a, b in combinations(alike, 2) if a.evaluator != b.evaluator]
        for first, second in rivals:
            shared = sorted(first.scores.keys() & second.scores.keys())
            if len(shared) >= _FEWEST_SHARED:
                rho = _correlation(first.scores, second.scores, shared, subjects)
                pairings.append(Pairing(dimension, first.name, second.name, len(shared), *rho))
        disagreements += [
            Disagreement(
                seq=seq,
                event_id=subjects[seq].event_id,
                query=subjects[seq].query,
                dimension=dimension,
                gap=gap,
                scores={column.name: column.scores[seq] for column in alike if seq in column.scores},
                label=people.get(seq),
            )
            for gap, seq in _widest_gaps(rivals)
        ]
    widest = heapq.nlargest(_DISAGREEMENTS, disagreements, key=lambda each: each.gap)
    return Opinions(app, tuple(summaries), tuple(agreements), tuple(pairings), tuple(widest))


def _agreement(
    column: Column,
    people: Mapping[int, int],
    classifiers: Mapping[int, float],
    subjects: Mapping[int, Subject],
) -> Agreement:
    shared = sorted(column.scores.keys() & people.keys())
    truth, scores = (np.array([side[seq] for seq in shared]) for side in (people, column.scores))
    rho, low, high = _correlation(column.scores, people, shared, subjects)
    verdict: AgreementGrade = "good" if rho is not None and rho >= GOOD_RHO else "weak"
    with_classifiers = [seq for seq in shared if seq in classifiers]
    both_kinds = len({people[seq] for seq in shared}) == 2
    return Agreement(
        evaluator=column.evaluator,
        metric=column.metric,
        dimension=column.dimension,
        labels=len(shared),
        rho=rho,
        low=low,
        high=high,
        auroc=auroc(truth, scores) if 0 < (truth == 1).sum() < len(truth) else None,
        classifiers_rho=_correlation(classifiers, people, with_classifiers, subjects)[0],
        verdict=verdict if len(shared) >= MIN_LABELS and both_kinds else "uncalibrated",
    )


def _is_best(
    column: Column, alike: Sequence[Column], people: Mapping[int, int], subjects: Mapping[int, Subject]
) -> bool:
    """Each rival is met on the labelled events that both scored, as other events may be easier."""

    def beats(rival: Column) -> bool:
        shared = sorted(column.scores.keys() & rival.scores.keys() & people.keys())
        sides = (people, column.scores, rival.scores)
        truth, own, theirs = (np.array([side[seq] for seq in shared]) for side in sides)
        questions = [subjects[seq].question for seq in shared]
        return len(shared) >= MIN_LABELS and ranks_better(truth, own, theirs, questions)

    rivals = [each for each in alike if each.evaluator != column.evaluator]
    return bool(rivals) and all(map(beats, rivals))


def _correlation(
    first: Mapping[int, float],
    second: Mapping[int, float],
    seqs: Sequence[int],
    subjects: Mapping[int, Subject],
) -> tuple[float, float, float] | tuple[None, None, None]:
    found = spearman_interval(
        [first[s] for s in seqs], [second[s] for s in seqs], [subjects[s].question for s in seqs]
    )
    return (found.value, found.low, found.high) if found else (None, None, None)


def _widest_gaps(rivals: Iterable[tuple[Column, Column]]) -> list[tuple[float, int]]:
    gaps: dict[int, float] = {}
    for first, second in rivals:
        for seq in first.scores.keys() & second.scores.keys():
            gaps[seq] = max(gaps.get(seq, 0.0), abs(first.scores[seq] - second.scores[seq]))
    return heapq.nlargest(_DISAGREEMENTS, ((gap, seq) for seq, gap in gaps.items() if gap > 0))
