"""How well scores agree with labels, with intervals."""

import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monitor.stats.rates import Floats, Interval

_RESAMPLES = 1000
_BINS = 10
_FEWEST_OF_A_KIND = 10  # With fewer good or bad events, the variance of an AUROC is itself a guess.
_LARGEST_R_SQUARED = 0.99  # Keeps the multiplier finite.
_FEWEST_CLUSTERS = 4
_MOST_GROUPS = 60
_ALMOST_ONE = 1 - 1e-9


def auroc(labels: Floats, scores: Floats) -> float:
    """The chance that a good event outscores a bad one, with ties as halves. Needs both kinds of label."""
    good, bad = scores[labels == 1], np.sort(scores[labels != 1])
    return float(count_below(good, bad).sum() / (len(good) * len(bad)))


def count_below(values: Floats, ordered: Floats) -> Floats:
    """For each value, how many of the sorted `ordered` are smaller, with ties as halves."""
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2


def ranks_better(labels: Floats, first: Floats, second: Floats, clusters: Sequence[Hashable]) -> bool:
    """Whether the 95% interval of the first scores' lead in AUROC, on the same events, lies above 0.

    The variance is that of DeLong, DeLong and Clarke-Pearson (1988), with each cluster's terms summed.
    """
    from scipy.special import stdtrit

    numbers: dict[Hashable, int] = {}
    members = np.array([numbers.setdefault(cluster, len(numbers)) for cluster in clusters])
    good = labels == 1
    fewest = min(len(set(members[good])), len(set(members[~good])))
    if fewest < _FEWEST_OF_A_KIND:
        return False
    lead = auroc(labels, first) - auroc(labels, second)
    alike = np.where(good, good.sum(), (~good).sum())
    terms = (_placements(good, first) - _placements(good, second) - lead) / alike
    variance = float((np.bincount(members, terms) ** 2).sum()) * fewest / (fewest - 1)
    return bool(lead > stdtrit(fewest - 1, 0.975) * np.sqrt(variance))


def _placements(good: NDArray[np.bool_], scores: Floats) -> Floats:
    """For each event, the share of the other kind's events against which it is ranked rightly."""
    above_bad = count_below(scores, np.sort(scores[~good])) / (~good).sum()
    below_good = 1 - count_below(scores, np.sort(scores[good])) / good.sum()
    return np.asarray(np.where(good, above_bad, below_good), dtype=np.float64)


def balanced_accuracy(labels: Floats, scores: Floats) -> float:
    return float((np.mean(scores[labels == 1] >= 0.5) + np.mean(scores[labels == 0] < 0.5)) / 2)


def f1_of_bad(labels: Floats, scores: Floats) -> float:
    flagged, bad = scores < 0.5, labels == 0
    return float(2 * (flagged & bad).sum() / (flagged.sum() + bad.sum()))


def calibration_error(labels: Floats, scores: Floats) -> float:
    """The mean gap between score and share of good labels, over ten bins of equal width."""
    bins = np.minimum((scores * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bins, labels - scores)).sum() / len(labels))


def spearman(x: Floats, y: Floats) -> float:
    """Spearman's rho, with ties at their mean rank. 0 if either side is constant."""
    first, second = (count_below(each, np.sort(each)) - len(each) / 2 for each in (x, y))
    spread = np.sqrt((first**2).sum() * (second**2).sum())
    return float((first * second).sum() / spread) if spread else 0.0


def spearman_interval(
    x: ArrayLike, y: ArrayLike, clusters: Sequence[Hashable] | None = None
) -> Interval | None:
    """Spearman's rho and its 95% interval. None if either side is constant.

    The usual standard error assumes no ties, and labels are nearly all ties. So the interval is a jackknife
    of Fisher's z that leaves out whole clusters, and it is never narrower than the usual one.
    """
    first, second = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    if len(first) < 2 or np.ptp(first) == 0 or np.ptp(second) == 0:
        return None
    rho = spearman(first, second)
    numbers: dict[Hashable, int] = {}
    members = [numbers.setdefault(cluster, len(numbers)) for cluster in clusters or range(len(first))]
    if len(numbers) < _FEWEST_CLUSTERS:
        return Interval(rho, -1.0, 1.0)
    if abs(rho) > _ALMOST_ONE:
        # A perfect sample shows no spread, so it is bounded as if one more event had gone against it.
        first, second = np.append(first, first.max()), np.append(second, second[first.argmin()])
        members.append(len(numbers))
    low, high = _jackknife(first, second, np.array(members) % _MOST_GROUPS)
    return Interval(rho, min(low, rho), max(high, rho))


def _jackknife(x: Floats, y: Floats, groups: NDArray[np.int_]) -> tuple[float, float]:
    from scipy.special import stdtrit

    count = int(groups.max()) + 1
    samples = [(x[groups != left_out], y[groups != left_out]) for left_out in range(-1, count)]
    if not all(np.ptp(side) for sample in samples for side in sample):  # Only one cluster varies.
        return -1.0, 1.0
    # Leaving out the only discordant event makes z infinite, so rho is held half an event short of 1.
    limit = 1 - 1 / len(x)
    centre, *without = np.arctanh(np.clip([spearman(*sample) for sample in samples], -limit, limit))
    variance = max((count - 1) * float(np.var(without)), 1 / (len(x) - 3))
    reach = float(stdtrit(count - 1, 0.975)) * math.sqrt(variance)
    return math.tanh(centre - reach), math.tanh(centre + reach)


def label_multiplier(labels: Floats, scores: Floats) -> float:
    """How many plain labels each label is worth under PPI++. It is 1 for a judge no better than chance."""
    correlation = float(np.corrcoef(labels, scores)[0, 1]) if np.ptp(scores) else 0.0
    return 1 / (1 - min(max(correlation, 0) ** 2, _LARGEST_R_SQUARED))


MEASURES: dict[str, Callable[[Floats, Floats], float]] = {
    "auroc": auroc,
    "balanced_accuracy": balanced_accuracy,
    "f1_bad": f1_of_bad,
    "calibration_error": calibration_error,
    "spearman": spearman,
    "label_multiplier": label_multiplier,
}


class Bootstrap:
    """95% intervals. Rows of one group are drawn together, and every measure sees the same draws."""

    def __init__(self, labels: Floats, groups: Sequence[str], seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        names, group_of = np.unique(np.array(groups, dtype=object), return_inverse=True)
        copies = rng.multinomial(len(names), np.full(len(names), 1 / len(names)), _RESAMPLES)
        draws = (np.repeat(np.arange(len(labels)), row[group_of]) for row in copies)
        self._labels = labels
        self._draws = [rows for rows in draws if 0 < labels[rows].mean() < 1]

    def interval(self, measure: Callable[..., float], *scores: Floats) -> Interval:
        values = [measure(self._labels[rows], *(each[rows] for each in scores)) for rows in self._draws]
        low, high = np.quantile(values, [0.025, 0.975])
        return Interval(measure(self._labels, *scores), float(low), float(high))
