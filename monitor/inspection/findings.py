"""What one app's sample shows, from the same views as the daemon's pages."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

import numpy as np
from sqlite_utils import Database

from monitor.analysis.diagnosis.trend import Release, releases
from monitor.analysis.results import AppBaseline
from monitor.config import Settings, seconds
from monitor.inspection.differences import Differences, differences
from monitor.inspection.judging import ModelRate, Scored, model_rate
from monitor.inspection.sheet import Votes, rate
from monitor.stats.rates import Interval
from monitor.web.views.answers import Answer, AnswersParameters, EventParameters, one_event, worst_answers
from monitor.web.views.findings import Documents, DocumentsParameters, documents, drift
from monitor.web.views.incidents import IncidentParameters, IncidentReport, incident_report, latest_incidents
from monitor.web.views.parameters import Parameters
from monitor.web.views.scope import Scope, load_scope

_MOST_POINTS, _EVENTS_A_POINT = 30, 25
_MOST_VARIANTS, _MOST_INCIDENTS, _WORST_SHOWN = 10, 10, 5
_BAD = 0.5
LARGE_FALL = 0.1  # In a mean score. A log that could hide one is not called steady.


@dataclass(frozen=True, slots=True)
class MeanAt:
    time: float
    judge_mean: float


@dataclass(frozen=True, slots=True)
class VariantMean:
    variant: str
    events: int
    judge_mean: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Scores:
    """One dimension of one app, over the whole log."""

    app: str
    dimension: str
    events: int  # Those with a score.
    judge_mean: float
    labels: int
    estimate: Interval | None  # The share of good answers. It needs labels.
    by_model: ModelRate | None
    over_time: list[MeanAt]
    by_variant: list[VariantMean]

    @property
    def positions(self) -> list[tuple[float, float]]:
        return [(each.time, each.judge_mean) for each in self.over_time]


@dataclass(frozen=True, slots=True, kw_only=True)
class AppFindings:
    scope: Scope
    events: int
    refusal_rate: float
    baseline: AppBaseline | None  # Without one, there can be no incident.
    scores: list[Scores]
    releases: list[Release]
    incidents: list[IncidentReport]  # Oldest first.
    differences: Differences
    drift: dict[str, Any]
    documents: Documents
    worst: dict[str, list[Answer]]  # By dimension.
    faulted: list[Answer]  # Those with the most bad verdicts.

    @property
    def topics(self) -> list[dict[str, Any]]:
        return list(self.drift["topics"]) if self.drift["status"] == "drifted" else []

    @property
    def status(self) -> Literal["fell", "steady", "unknown"]:
        if self.incidents or self.differences.found:
            return "fell"
        return "steady" if self.differences.visible <= LARGE_FALL else "unknown"


def app_findings(db: Database, settings: Settings, scored: Sequence[Scored], votes: Votes) -> AppFindings:
    """`scored` is in the order of time, and of the file where times are equal."""
    app = scored[0].event.app
    scope, asked = load_scope(db, settings, app), Parameters(app=app)
    scores = [_scores(scored, name, votes, settings) for name in scope.dimensions]
    incidents = sorted(latest_incidents(db, scope, asked, _MOST_INCIDENTS), key=lambda each: each.began_at)
    baseline = scope.snapshot.baseline(app)
    return AppFindings(
        scope=scope,
        events=len(scored),
        refusal_rate=fmean(each.judgement.refusal for each in scored),
        baseline=baseline if baseline and baseline.period else None,
        scores=list(filter(None, scores)),
        releases=releases(db, app, int(seconds(settings.analysis.step))),
        incidents=[incident_report(db, scope, IncidentParameters(id=each.id)) for each in incidents],
        differences=differences(scored, scope.dimensions),
        drift=drift(db, scope, asked),
        documents=documents(db, scope, DocumentsParameters()),
        worst={name: _worst(db, scope, name) for name in scope.dimensions},
        faulted=_faulted(db, scope, scored),
    )


def _scores(scored: Sequence[Scored], dimension: str, votes: Votes, settings: Settings) -> Scores | None:
    judged = [(each.event, value) for each in scored if (value := each.value(dimension)) is not None]
    if not judged:
        return None
    in_time = np.array([(event.timestamp, value) for event, value in judged])
    points = np.array_split(in_time, max(1, min(_MOST_POINTS, len(judged) // _EVENTS_A_POINT)))
    variants = Counter(event.variant for event, _ in judged if event.variant).most_common(_MOST_VARIANTS)
    labels, estimate = rate(scored, votes, dimension, settings)
    return Scores(
        app=scored[0].event.app,
        dimension=dimension,
        events=len(judged),
        judge_mean=fmean(value for _, value in judged),
        labels=labels,
        estimate=estimate,
        by_model=model_rate(scored, dimension, settings),
        over_time=[MeanAt(*point.mean(axis=0).tolist()) for point in points],
        by_variant=[
            VariantMean(name, count, fmean(value for event, value in judged if event.variant == name))
            for name, count in sorted(variants)
        ],
    )


def _faulted(db: Database, scope: Scope, scored: Sequence[Scored]) -> list[Answer]:
    distinct = {each.event.answer: each for each in scored if each.assessment}.values()
    faults = Counter(e.event.id for e in distinct for name in scope.dimensions if e.verdict(name) == 0)
    return [one_event(db, scope, EventParameters(id=id_)) for id_, _ in faults.most_common(_WORST_SHOWN)]


def _worst(db: Database, scope: Scope, dimension: str) -> list[Answer]:
    asked = AnswersParameters(dimension=dimension, show="all", limit=_WORST_SHOWN)
    answers = ((each, each.scores.get(dimension)) for each in worst_answers(db, scope, asked)["answers"])
    return [each for each, score in answers if score and score.value is not None and score.value < _BAD]
