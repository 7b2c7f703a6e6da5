"""Fixed-size sums over events. They add, so a window costs the same however many events it holds.

A tally describes one series of values in [0, 1], where 1 is good. It is a row of `SIZE` numbers.
"""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from monitor.config.alert_types import Signal
from monitor.stats.rates import Floats, ScoreSums

Share = Literal["bad", "unscored", "failed", "identical", "answered"]

# A hundredth wide, and finer at the ends, where a confident judge's scores gather.
EDGES = np.concatenate([[0, 1e-4, 1e-3, 3e-3], np.arange(1, 100) / 100, [0.997, 0.999, 0.9999, 1]])
_BINS = len(EDGES) - 1

SUMS = slice(0, 6)  # The fields of ScoreSums.
WEIGHT = 1
_OFFERED, _TURNS, BAD_SQUARES = 6, 7, 8
# Each has three sums: of weights, of their squares, and of weight times share.
_SHARES: Mapping[Share, int] = {"bad": 9, "unscored": 12, "failed": 15, "identical": 18, "answered": 21}
_SCALARS = 24
_HISTOGRAM = slice(_SCALARS, _SCALARS + _BINS)
_DISTINCT_HISTOGRAM = slice(_HISTOGRAM.stop, _HISTOGRAM.stop + _BINS)
SIZE = _DISTINCT_HISTOGRAM.stop

_TURN_CORRELATION = 0.5  # Assumed between the turns of a conversation.


def tally(
    groups: NDArray[np.intp],
    group_count: int,
    *,
    values: Floats,
    weights: Floats,
    repeats: NDArray[np.bool_] | np.bool_ = np.False_,
    earlier_turns: Floats | float = 0.0,
    shares: Mapping[Share, Floats] | None = None,
) -> Floats:
    """One tally a group. NaN means that a value or share does not apply to the event.

    What detectors read leaves out `repeats`, so that one much-asked question is not taken for a trend.
    """
    tallies = np.zeros((group_count, SIZE))

    def add(column: int, terms: Floats) -> None:
        tallies[:, column] = np.bincount(groups, terms, group_count)

    valid = ~np.isnan(values)
    f, w = np.where(valid, values, 0), weights * valid
    correlated = 1 + 2 * _TURN_CORRELATION * earlier_turns
    for column, terms in enumerate((valid * 1.0, w, w * f, w * w, w * w * f, (w * f) ** 2)):
        add(column, terms)
    add(_OFFERED, weights)
    add(_TURNS, w * w * correlated)
    distinct = w * ~repeats
    add(BAD_SQUARES, distinct * (1 - f) ** 2)
    all_shares: dict[Share, Floats] = {"bad": 1 - values, **(shares or {})}
    for name, share in all_shares.items():
        counted = weights * ~np.isnan(share) * (True if name == "answered" else ~repeats)
        add(_SHARES[name], counted)
        add(_SHARES[name] + 1, counted**2 * correlated)
        add(_SHARES[name] + 2, counted * np.nan_to_num(share))
    cells = groups * _BINS + np.minimum(np.searchsorted(EDGES, f, side="right") - 1, _BINS - 1)
    for columns, terms in ((_HISTOGRAM, w), (_DISTINCT_HISTOGRAM, distinct)):
        tallies[:, columns] = np.bincount(cells, terms, group_count * _BINS).reshape(group_count, _BINS)
    return tallies


def sums_of(total: Floats) -> ScoreSums:
    return ScoreSums(*total[SUMS].tolist())


def share_sums(tallies: Floats, share: Share) -> tuple[Floats, Floats, Floats]:
    first = _SHARES[share]
    return tallies[..., first], tallies[..., first + 1], tallies[..., first + 2]


def share_of(total: Floats, share: Share) -> float | None:
    weight, _, part = share_sums(total, share)
    return float(part / weight) if weight else None


def bad_rate(total: Floats) -> float | None:
    """The bad rate over all events. Unlike the share "bad", it includes repeated questions."""
    sums = sums_of(total)
    return None if sums.empty else max(0.0, 1 - sums.mean)


def distinct_events(total: Floats, share: Share = "bad") -> float:
    """The effective sample size behind a share."""
    weight, squares, _ = share_sums(total, share)
    return float(weight**2 / squares) if weight else 0.0


def coverage(total: Floats) -> float | None:
    """The share of the events given to the judge that got a score."""
    return min(1.0, float(total[WEIGHT] / total[_OFFERED])) if total[_OFFERED] else None


def design_effect(total: Floats) -> float:
    sums = sums_of(total)
    return float(total[_TURNS] / sums.weight_squared) if sums.weight_squared else 1.0


def bottom_decile(total: Floats) -> float:
    """The score below which a tenth of the events lie, accurate to one histogram bin."""
    cumulative = np.concatenate([[0], np.cumsum(total[_HISTOGRAM])])
    wanted = cumulative[-1] / 10
    upper = int(np.searchsorted(cumulative, wanted))
    around = slice(upper - 1, upper + 1)
    return round(float(np.interp(wanted, cumulative[around], EDGES[around])), 3)


def bins_in_bottom_decile(total: Floats) -> int:
    cumulative = np.cumsum(total[_DISTINCT_HISTOGRAM])
    return int(np.searchsorted(cumulative, cumulative[-1] / 10, side="right"))


def signal_sums(tallies: Floats, signal: Signal, low_bins: int) -> tuple[Floats, Floats, Floats]:
    """Sums of weights, of their squares, and of weight times badness."""
    weights, squares, bad = share_sums(tallies, "bad" if signal == "low" else signal)
    if signal == "low":
        bad = tallies[..., _DISTINCT_HISTOGRAM][..., :low_bins].sum(axis=-1)
    return weights, squares, bad
