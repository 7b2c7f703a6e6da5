"""Compares a log's parts directly: later events with earlier ones, and each variant with the others.

The daemon's alerts need times and a baseline, which a short or undated log lacks.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise, permutations

import numpy as np

from monitor.inspection.judging import Scored
from monitor.stats.contrasts import clear_falls
from monitor.stats.rates import Floats
from monitor.times import Period

ANSWERED = "answered"  # Compared like a dimension: 0 for a refusal, and otherwise 1.

_FALSE_FINDINGS = 0.05  # The share of unchanged logs in which anything is found.
_LEAST_FALL = 0.05  # In a long log, a daily cycle would be clear too.
_MOST_PARTS, _MOST_VARIANTS = 30, 30
_Z_TO_FIND = 4.5  # A fall of this many standard errors is found nine times in ten.
_LEAST_SPREAD = 0.1  # A few scores may agree by chance.


@dataclass(frozen=True, slots=True)
class Part:
    """A variant, or a run of consecutive events."""

    variant: str | None  # That of its first event.
    period: Period | None  # None where its events have no times of their own.
    in_file: tuple[int, int] | None  # Then, the numbers of its first and last event.
    events: int
    mean: float


@dataclass(frozen=True, slots=True)
class Difference:
    dimension: str
    of_variants: bool
    lower: Part
    higher: Part
    by_llm: bool = False  # The means are shares of good verdicts, and not scores.
    rose: bool = False  # The lower part is the log's start.


@dataclass(frozen=True, slots=True)
class Differences:
    found: list[Difference]
    # The least fall in a mean score that would have been found: over half of the log, and in each variant.
    visible: float
    visible_by_variant: dict[str, float]


def differences(in_order: Sequence[Scored], dimensions: Sequence[str]) -> Differences:
    series = {name: own for name in (*dimensions, ANSWERED) if (own := _series(in_order, name))}
    counts = Counter(each.event.variant for each in in_order)
    verdicts = {name: own for name in dimensions if (own := _series(in_order, name, by_llm=True))}
    varying = sum(len({value for _, value in own}) > 1 for own in (*series.values(), *verdicts.values()))
    alpha = _FALSE_FINDINGS / max(1, varying) / min(2, len(counts))
    found = [
        replace(each, by_llm=source is verdicts)
        for source in (series, verdicts)
        for name, own in source.items()
        for each in (*_between_variants(name, own, alpha), *_over_time(name, own, alpha))
    ]
    scores = [own for name, own in series.items() if name != ANSWERED]

    def visible(share: float) -> float:
        return max((_visible(own, share) for own in scores), default=math.inf)

    # The variant with most of the events is what the others are compared with.
    shares = {
        name: min(0.5, count / len(in_order)) for name, count in counts.items() if name and len(counts) > 1
    }
    return Differences(found, visible(0.5), {name: visible(share) for name, share in shares.items()})


_Series = Sequence[tuple[Scored, float]]


def _series(in_order: Sequence[Scored], name: str, *, by_llm: bool = False) -> _Series:
    """A question that is asked again and gets the same answer counts once."""
    distinct: dict[object, tuple[Scored, float]] = {}
    for each in in_order:
        value = float(not each.judgement.refusal) if name == ANSWERED else each.value(name)
        if by_llm:
            value = each.verdict(name)
        if value is not None and not math.isnan(value):
            distinct.setdefault(
                (each.event.query, each.event.answer, each.event.variant, value), (each, value)
            )
    return list(distinct.values())


def _visible(series: _Series, share: float) -> float:
    spread = max(_LEAST_SPREAD, float(np.std([value for _, value in series])))
    return max(_LEAST_FALL, _Z_TO_FIND * spread / math.sqrt(len(series) * share * (1 - share)))


def _between_variants(name: str, series: _Series, alpha: float) -> Iterator[Difference]:
    """Each variant that scores under another, beside the one from which it differs most clearly."""
    common = Counter(each.event.variant for each, _ in series).most_common(_MOST_VARIANTS)
    groups = [[pair for pair in series if pair[0].event.variant == variant] for variant, _ in common]
    pairs = [([usual], [tested]) for usual, tested in permutations(range(len(groups)), 2)]
    clearest = {
        lower.variant: Difference(name, True, lower, higher)
        for lower, higher, _ in _falls(groups, pairs, alpha)
    }
    yield from clearest.values()


def _over_time(name: str, series: _Series, alpha: float) -> Iterator[Difference]:
    """The run of events that lies most clearly under all before it, or else a start that is low."""
    cuts = np.linspace(0, len(series), min(_MOST_PARTS, len(series)) + 1).astype(int)
    groups = [series[start:end] for start, end in pairwise(cuts)]
    runs = [(range(start), range(start, end)) for start, end in combinations(range(1, len(groups) + 1), 2)]
    starts = [(range(end, len(groups)), range(end)) for end in range(1, len(groups))]
    found = [
        Difference(name, False, lower, higher, rose=row >= len(runs))
        for lower, higher, row in _falls(groups, runs + starts, alpha)
    ]
    yield from ([each for each in found if not each.rose] or found)[-1:]


def _falls(
    groups: Sequence[_Series], contrasts: Sequence[tuple[Sequence[int], Sequence[int]]], alpha: float
) -> list[tuple[Part, Part, int]]:
    """The lower side, the higher side and the index of each clear contrast, the clearest last."""
    if not contrasts:
        return []
    values: Floats = np.array([value for group in groups for _, value in group])
    sizes = np.array([len(group) for group in groups])
    usual, tested = (
        np.array([np.bincount(each[side], minlength=len(groups)) for each in contrasts], np.float64)
        for side in (0, 1)
    )
    clear, sums = (
        clear_falls(values, sizes, usual, tested, alpha),
        np.add.reduceat(values, sizes.cumsum() - sizes),
    )

    def part(chosen: Sequence[int]) -> Part:
        first, last = groups[chosen[0]][0][0], groups[chosen[-1]][-1][0]
        count, period = int(sizes[list(chosen)].sum()), (first.event.timestamp, last.event.timestamp)
        mean, dated = float(sums[list(chosen)].sum()) / count, period[0] < period[1]
        numbers = None if dated else (first.number, last.number)
        return Part(first.event.variant, period if dated else None, numbers, count, mean)

    rows = [row for row in np.argsort(clear).tolist() if clear[row]]
    sides = [(part(contrasts[row][1]), part(contrasts[row][0]), row) for row in rows]
    return [(lower, higher, row) for lower, higher, row in sides if higher.mean - lower.mean >= _LEAST_FALL]
