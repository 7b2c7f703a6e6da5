"""Two variants of an app, side by side."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from sqlite_utils import Database

from monitor.analysis.estimates.label_arrays import load_book
from monitor.analysis.segments import segments_of
from monitor.config import Settings
from monitor.config.analysis import AnalysisSettings
from monitor.errors import InputError
from monitor.events.event import ANSWER_FAITHFULNESS
from monitor.events.labels import definitions
from monitor.stats import tally
from monitor.stats.comparison import (
    Arm,
    Description,
    ScoreTest,
    compare_scores,
    describe,
    rate_difference,
)
from monitor.stats.rates import Floats, Interval
from monitor.stats.windowed import LabelArrays, live_terms, returned_sample
from monitor.store import scores
from monitor.store.analysis import rollups, variants
from monitor.times import HOUR

Winner = Literal["b is better", "b is worse", "undecided", "too few labels"]

_LEAST_OVERLAP = 0.8
_REFUSAL_GAP = 0.05


@dataclass(frozen=True, slots=True)
class Side:
    labels: int
    rate: Interval | None
    scores: Description | None


@dataclass(frozen=True, slots=True)
class DimensionComparison:
    dimension: str
    verdict: Winner
    difference: Interval | None  # The share of good answers of b, minus that of a.
    a: Side
    b: Side
    score_test: ScoreTest | None


@dataclass(frozen=True, slots=True)
class Comparison:
    app: str
    a: str
    b: str
    alpha: float
    refusal_rates: dict[str, float]
    dimensions: tuple[DimensionComparison, ...]
    warnings: tuple[str, ...]


def compare_variants(
    db: Database, settings: Settings, app: str, a: str, b: str, *, start: float = -math.inf
) -> Comparison:
    """Compares the traffic after `start`. Each variant uses its own labels, as a judge may favour one."""
    found = variants.variants_after(db, app, start)
    if a == b:
        raise InputError(f"name two different variants, not {a!r} twice")
    for name in (a, b):
        if name not in found:
            known = ", ".join(map(repr, found)) or "none, as no event has the field `variant`"
            raise InputError(f"the app {app!r} has no scored events of the variant {name!r}: it has {known}")
    segments = [next(segments_of(rollups.rows_of(db, [found[name].first_seq])[0], ())) for name in (a, b)]
    versions = scores.active_versions(db)
    rates = {name: found[name].refusal_rate for name in (a, b)}
    compared, spans = [], []
    for dimension in definitions(settings):
        book = load_book(
            db, settings.analysis, app, dimension, versions.get(dimension, ""), [(start, math.inf)]
        )
        events = [variants.scored_events(db, app, name, dimension, start) for name in (a, b)]
        samples = [returned_sample(book.drawn.scored(segment)) for segment in segments]
        compared.append(_compare(dimension, events, samples, rates[b] - rates[a], settings.analysis))
        if all(map(len, events)):
            spans = [(each[:, 0].min(), each[:, 0].max()) for each in events]
    warnings = tuple(_warnings(spans, rates[b] - rates[a]))
    return Comparison(app, a, b, settings.analysis.alpha, rates, tuple(compared), warnings)


def _compare(
    dimension: str,
    events: Sequence[Floats],
    samples: Sequence[LabelArrays],
    refusal_gap: float,
    settings: AnalysisSettings,
) -> DimensionComparison:
    sides, arms = [], []
    for rows, sample in zip(events, samples, strict=True):
        arm = _arm(rows, sample) if len(sample) >= settings.min_labels else None
        described = describe(rows[:, 1], rows[:, 2]) if len(rows) else None
        sides.append(Side(len(sample), arm.rate(settings.alpha) if arm else None, described))
        arms.append(arm)
    difference = rate_difference(arms[0], arms[1], settings.alpha) if arms[0] and arms[1] else None
    test = compare_scores(events[0][:, 1], events[1][:, 1], events[0][:, 2], events[1][:, 2])
    verdict = _verdict(difference, refusal_gap if dimension == ANSWER_FAITHFULNESS else 0.0)
    return DimensionComparison(dimension, verdict, difference, sides[0], sides[1], test)


def _arm(events: Floats, sample: LabelArrays) -> Arm:
    """One variant's labels and scores, over the hours from its first label to its last."""
    hours = events[:, 0] // HOUR
    labelled_span = (hours >= sample.times[0] // HOUR) & (hours <= sample.times[-1] // HOUR)
    _, values, weights, turns = events[labelled_span].T
    starts, groups = np.unique(hours[labelled_span] * HOUR, return_inverse=True)
    tallies = tally.tally(groups, len(starts), values=values, weights=weights, earlier_turns=turns)
    return Arm(*live_terms(sample, starts, tallies), tally.design_effect(tallies.sum(axis=0)))


def _verdict(difference: Interval | None, refusal_gap: float) -> Winner:
    """Refusing hard questions raises faithfulness, so a lead must exceed the winner's further refusals."""
    if difference is None:
        return "too few labels"
    if difference.low > max(0.0, refusal_gap):
        return "b is better"
    return "b is worse" if difference.high < min(0.0, refusal_gap) else "undecided"


def _warnings(spans: Sequence[tuple[float, float]], refusal_gap: float) -> Iterator[str]:
    if spans:
        starts, ends = zip(*spans, strict=True)
        whole = max(ends) - min(starts)
        if whole > HOUR and min(ends) - max(starts) < _LEAST_OVERLAP * whole:
            yield "the variants ran at different times, so their traffic may differ too: see --since"
    if abs(refusal_gap) > _REFUSAL_GAP:
        yield "the variants refuse at different rates, so a lead in faithfulness must exceed that gap"
