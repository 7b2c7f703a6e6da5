"""A window's rate from its tallies and labels: using the window's own labels or else a gold set."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from monitor.stats import tally
from monitor.stats.rates import (
    Floats,
    Interval,
    Labelled,
    ScoreSums,
    Verdicts,
    label_shift_rate,
    ppi_rate,
    variance_of_traffic,
)
from monitor.times import DAY

# A day is left out while it has fewer labels than this and most of its draw is still waiting.
_LABELS_FOR_A_DAY = 5
_RATES_A_DAY = 1_000  # Keeps two days further apart than any two rates, which are powers of two.
_NEGLIGIBLE_SCORE_GAP = 0.002
# Room for a judge that errs otherwise than it did on the gold, checked on RAGTruth's training split.
_REFERENCE_ROOM, _STALE_ROOM = 0.05, 0.2
# In standard deviations of the scores: 5 points of the rate for a judge of AUROC 0.8, and 2 for a sharp one.
_MATERIAL_SCORE_GAP = 0.06
_Z_IF_LOWER, _Z_IF_HIGHER = 1.96, 2.8  # Lower scores may hide a regression, so they need less proof.


@dataclass(frozen=True, slots=True)
class LabelArrays:
    """Scored events that were drawn for labelling, oldest first."""

    times: Floats
    labels: Floats  # NaN until one comes back.
    scores: Floats
    event_weights: Floats  # What each counts for in the tallies.
    weights: Floats  # The inverse of its probability of being both scored and drawn.
    clusters: NDArray[np.intp]
    seqs: NDArray[np.intp] | None = None  # The events' numbers, by which labels and verdicts find each other.

    def where(self, kept: NDArray[np.bool_] | NDArray[np.intp] | slice) -> "LabelArrays":
        columns = (getattr(self, name) for name in self.__slots__)
        return LabelArrays(*(column[kept] for column in columns if column is not None))

    def weighted(self, weights: Floats) -> "LabelArrays":
        return replace(self, weights=weights)

    def joined(self, other: "LabelArrays") -> "LabelArrays":
        """Both sets of rows, with their clusters kept apart. The result is not sorted by time."""
        other = replace(other, clusters=-1 - other.clusters)
        return LabelArrays(
            *(np.concatenate([getattr(self, name), getattr(other, name)]) for name in self.__slots__[:-1])
        )

    def between(self, start: float, end: float) -> "LabelArrays":
        return self.where(slice(self.times.searchsorted(start), self.times.searchsorted(end)))

    @property
    def returned(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.labels)

    def labelled(self) -> Labelled:
        return Labelled(self.labels, self.scores, self.weights, self.clusters)

    def __len__(self) -> int:
        return len(self.times)


def returned_sample(draw: LabelArrays) -> LabelArrays:
    """The completed labels, reweighted to cover the unlabelled draws of the same day and sampling rate."""
    if not (back := draw.returned).any():
        return draw.where(back)
    days = (draw.times // DAY - draw.times[0] // DAY).astype(np.intp)
    enough = np.bincount(days, back) >= np.minimum(_LABELS_FOR_A_DAY, np.bincount(days) / 2)
    # A stratum is a day and a rate. One with no label back joins the day's nearest that has one.
    cells = days * _RATES_A_DAY + np.round(np.log2(draw.weights))
    known = np.unique(cells[back])
    strata = ((known[:-1] + known[1:]) / 2).searchsorted(cells)
    drawn = draw.weights * enough[days]
    scale = np.bincount(strata, drawn) / np.bincount(strata, draw.weights * back)
    weights = drawn * back * scale[strata]
    return draw.weighted(weights).where(weights > 0)


def on_days_of(sample: LabelArrays, times: Floats) -> NDArray[np.bool_]:
    """Whether the sample has a row on the day of each time."""
    midnights = times // DAY * DAY
    return sample.times.searchsorted(midnights) < sample.times.searchsorted(midnights + DAY)


def live_terms(sample: LabelArrays, starts: Floats, tallies: Floats) -> tuple[Labelled, ScoreSums]:
    """Both terms of PPI for the days that `sample` covers. `tallies` hold its span, by the hour."""
    days, day_of_label = np.unique(sample.times // DAY, return_inverse=True)
    covered = on_days_of(sample, starts)
    starts, tallies = starts[covered], tallies[covered, tally.SUMS]
    # Each day's labels stand for the traffic that the day really had.
    traffic = np.bincount(np.searchsorted(days, starts // DAY), tallies[:, tally.WEIGHT], len(days))
    drawn = np.bincount(day_of_label, sample.weights)
    weights = sample.weights * np.where(traffic > 0, traffic / drawn, 1)[day_of_label]
    gold = Labelled(sample.labels, sample.scores, weights, sample.clusters)
    return gold, unlabelled_sums(starts, tallies, sample)


def matched_verdicts(sample: LabelArrays, gold: Labelled, asked: LabelArrays) -> Verdicts:
    """The verdicts on the labelled `sample`, and on other events that stand for the same traffic.

    The LLM may have been asked on some days only, or more often on some. So each day's other events get the
    weight of its labelled ones, which `gold` has, and a day with too few of them is left out."""
    assert sample.seqs is not None
    assert asked.seqs is not None
    by_seq = dict(zip(asked.seqs.tolist(), asked.labels.tolist(), strict=True))
    of_gold = np.array([by_seq.get(seq, math.nan) for seq in sample.seqs.tolist()])
    others = asked.where(asked.returned & ~np.isin(asked.seqs, sample.seqs))
    first, last = others.times.min(initial=math.inf), others.times.max(initial=-math.inf)
    of_gold[(sample.times < first) | (sample.times > last)] = math.nan
    weights = np.zeros(len(others))
    for day in np.unique(sample.times // DAY):
        own, rest = (sample.times // DAY == day) & ~np.isnan(of_gold), others.times // DAY == day
        if rest.sum() < max(2, own.sum() / 2):
            of_gold[own] = math.nan
        else:
            weights[rest] = others.weights[rest] * gold.weights[own].sum() / others.weights[rest].sum()
    return Verdicts(of_gold, others.weighted(weights).where(weights > 0).labelled())


def allowing_for_failures(rate: Interval, failed_share: float) -> Interval:
    """Failures may fall mostly on bad answers or on good ones, so without labels the bounds span both."""
    given = 1 - failed_share
    return Interval(rate.value, rate.low * given, rate.high * given + failed_share)


def unlabelled_sums(starts: Floats, tallies: Floats, labelled: LabelArrays) -> ScoreSums:
    """The score sums without the labelled events. Each tally is scaled back up to its full weight, so that
    an hour with many labels does not count for too little."""
    if not len(starts):
        return ScoreSums.of(np.empty(0), np.empty(0))
    labelled = labelled.where(labelled.times >= starts[0])
    rows = np.searchsorted(starts, labelled.times, side="right") - 1
    w, f = labelled.event_weights, labelled.scores
    terms = (np.ones_like(w), w, w * f, w * w, w * w * f, (w * f) ** 2)
    whole = tallies[:, tally.SUMS]
    rest = whole - np.column_stack([np.bincount(rows, each, len(starts)) for each in terms])
    left = (rest[:, 0] > 0.5) & (rest[:, 1] > 0)
    if not left.any():
        return ScoreSums.of(np.empty(0), np.empty(0))
    rest = np.where(left[:, None], rest, whole)  # With every event labelled, those stand for their hour.
    scale = np.divide(whole[:, 1], rest[:, 1], out=np.ones(len(starts)), where=left)
    return ScoreSums(*(rest * scale[:, None] ** [0, 1, 1, 2, 2, 2]).sum(axis=0).tolist())


def scores_differ(gold: Labelled, traffic: ScoreSums, design_effect: float = 1.0) -> bool:
    """Whether the traffic's mean score differs from the gold set's, which then does not represent it."""
    if traffic.empty:
        return False
    variance = gold.score_variance + design_effect * variance_of_traffic(gold, traffic)
    gap = traffic.mean - gold.mean(gold.scores)
    z = _Z_IF_LOWER if gap < 0 else _Z_IF_HIGHER
    return abs(gap) > max(_NEGLIGIBLE_SCORE_GAP, z * math.sqrt(variance))


def rest_differs(part: Floats, whole: Floats) -> bool:
    """Whether the rest of a tally scores so unlike this part that the part's rate is not the whole's."""
    inside, rest = tally.sums_of(part), tally.sums_of(whole - part)
    if inside.empty or rest.empty:
        return False
    spread = inside.squared_error(inside.mean) * inside.weight**2 / inside.weight_squared
    variance = inside.squared_error(inside.mean) + max(
        rest.squared_error(rest.mean), spread * rest.weight_squared / rest.weight**2
    )
    certain = abs(rest.mean - inside.mean) > _Z_IF_HIGHER * math.sqrt(tally.design_effect(whole) * variance)
    least = max(_NEGLIGIBLE_SCORE_GAP, _MATERIAL_SCORE_GAP * math.sqrt(spread))
    return certain and abs(tally.sums_of(whole).mean - inside.mean) > least


def frozen_rate(
    gold: Labelled, traffic: ScoreSums, alpha: float, design_effect: float, *, tuned: bool, stale: bool
) -> Interval:
    """The rate from labels on other traffic.

    PPI assumes that the judge's mean error is unchanged, and label shift that its errors on good and on bad
    answers are. A new generator breaks both, so the bounds span them and add some room.
    """
    ppi = ppi_rate(gold, traffic, alpha, tuned=tuned, design_effect=design_effect)
    shifted = label_shift_rate(gold, traffic, alpha, design_effect)
    room = _STALE_ROOM if stale else _REFERENCE_ROOM
    low, high = min(ppi.low, shifted.low) - room, max(ppi.high, shifted.high) + room
    return Interval(ppi.value, max(0.0, low), min(1.0, high))
