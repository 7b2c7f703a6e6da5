"""The share of good answers, from a few labels, many judge scores and perhaps some verdicts of an LLM.

Angelopoulos et al., "Prediction-powered inference" (2023) and "PPI++" (arXiv:2311.01453).
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from statistics import NormalDist
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Method = Literal["ppi++", "ppi", "label_shift"]

_LABEL_SHIFT_ROWS_PER_CLASS = 3
_NO_VARIANCE = 1e-12
_FEWEST_VERDICTS = 10  # On each side of the comparison. Fewer cannot show their own variance.


@dataclass(frozen=True, slots=True)
class Interval:
    """An estimate and its bounds."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class ScoreSums:
    """Sums over weighted, unlabelled scores: all that the estimators need. Tallies keep this order."""

    count: float
    weight: float
    weighted_score: float
    weight_squared: float
    weight_squared_score: float
    weighted_score_squared: float

    @classmethod
    def of(cls, scores: Floats, weights: Floats) -> Self:
        weighted = weights * scores
        sums = (weights.sum(), weighted.sum(), weights @ weights, weighted @ weights, weighted @ weighted)
        return cls(len(scores), *map(float, sums))

    @property
    def empty(self) -> bool:
        return self.count < 1 or self.weight <= 0

    @property
    def mean(self) -> float:
        return self.weighted_score / self.weight

    def squared_error(self, centre: float) -> float:
        """The squared error about `centre`. With the mean as centre, it is the variance of the mean."""
        squares = self.weighted_score_squared - 2 * centre * self.weight_squared_score
        return max(0.0, squares + centre**2 * self.weight_squared) / self.weight**2


@dataclass(frozen=True)
class Labelled:
    """Rows with a label and a score. Rows of one cluster, such as a conversation, may be correlated."""

    labels: Floats
    scores: Floats
    weights: Floats
    clusters: NDArray[Any] | None = None

    def mean(self, values: Floats) -> float:
        return float(self._shares @ values)

    def variance_of_mean(self, values: Floats) -> float:
        """Clusters may only raise it, since a few give a noisy figure."""
        deviations = values - self.mean(values)
        errors = self._shares * deviations
        # A few heavy rows that happen to agree would hide their variance, so they get at least that of all.
        variance = max(_sum_of_squares(errors), float(errors @ deviations) / self.effective_rows)
        if self._groups is None:
            return variance
        return max(variance, _sum_of_squares(np.bincount(self._groups, errors)))

    @cached_property
    def score_variance(self) -> float:
        return self.variance_of_mean(self.scores)

    @cached_property
    def by_label(self) -> list["Labelled"]:
        """The bad rows and the good ones."""
        columns = (self.labels, self.scores, self.weights, self.clusters)
        kinds = (self.labels == 0, self.labels == 1)
        return [Labelled(*(each[kept] for each in columns if each is not None)) for kept in kinds]

    @cached_property
    def effective_rows(self) -> float:
        return effective_rows(self.weights)

    @cached_property
    def _shares(self) -> Floats:
        shares: Floats = self.weights / self.weights.sum()
        return shares

    @cached_property
    def _groups(self) -> NDArray[np.intp] | None:
        return None if self.clusters is None else np.unique(self.clusters, return_inverse=True)[1]


@dataclass(frozen=True, slots=True)
class Verdicts:
    """An LLM's verdicts on the labelled rows, and on a random sample of the rest of the same traffic."""

    of_gold: Floats  # NaN where there is none.
    others: Labelled  # Its labels are the verdicts.


@dataclass(frozen=True, slots=True)
class Moments:
    """An estimate, not yet held within [0, 1], and the variance that each of its samples adds."""

    value: float
    from_labels: float
    from_scores: float = 0.0
    from_verdicts: float = 0.0

    def rate(self, labels: float, alpha: float) -> Interval:
        """`labels` is their effective number."""
        return _interval(self.value, self.from_labels + self.from_scores + self.from_verdicts, labels, alpha)


def estimate_rate(
    labels: ArrayLike,
    labelled_scores: ArrayLike,
    unlabelled_scores: ArrayLike,
    *,
    method: Method = "ppi++",
    alpha: float = 0.05,
    labelled_weights: ArrayLike | None = None,
    unlabelled_weights: ArrayLike | None = None,
    labelled_verdicts: ArrayLike | None = None,
    unlabelled_verdicts: ArrayLike | None = None,
) -> Interval:
    """Estimates the share of labels that are 1, with an interval that misses it `alpha` of the time.

    Labels are 0 or 1 (0.5 for a tie), scores lie in [0, 1], and weights are inverse sampling probabilities.
    "ppi++" and "ppi" need the labelled rows to be a random sample of the same traffic as the unlabelled.
    "label_shift" needs the judge to score good and bad rows as it did in the labelled ones.

    Verdicts are an LLM's, in [0, 1] and beside the scores, with NaN where it was not asked or failed. The
    rows that it was asked about must be a random part of the labelled rows, and of the unlabelled ones.
    """
    if method not in get_args(Method):
        raise ValueError(f"method is {method!r}, not one of {', '.join(get_args(Method))}")
    if not 0 < alpha < 1:
        raise ValueError(f"alpha is {alpha}, not between 0 and 1")
    y = _unit_values("labels", labels)
    f = _unit_values("labelled_scores", labelled_scores)
    unlabelled = _unit_values("unlabelled_scores", unlabelled_scores)
    if len(y) != len(f):
        raise ValueError(f"there are {len(y)} labels but {len(f)} labelled_scores")
    if not len(y):
        raise ValueError("there are no labels")
    gold = Labelled(y, f, _weights("labelled_weights", labelled_weights, len(y)))
    weights = _weights("unlabelled_weights", unlabelled_weights, len(unlabelled))
    traffic, verdicts = ScoreSums.of(unlabelled, weights), None
    if labelled_verdicts is not None or unlabelled_verdicts is not None:
        if method == "label_shift":
            raise ValueError("the method label_shift takes no verdicts")
        of_gold = _verdicts("labelled_verdicts", labelled_verdicts, len(y))
        others = _verdicts("unlabelled_verdicts", unlabelled_verdicts, len(unlabelled))
        seen = ~np.isnan(others)
        verdicts = Verdicts(of_gold, Labelled(others[seen], unlabelled[seen], weights[seen]))
    if method == "label_shift":
        return label_shift_rate(gold, traffic, alpha)
    return ppi_moments(gold, traffic, verdicts, tuned=method == "ppi++").rate(gold.effective_rows, alpha)


def ppi_rate(
    gold: Labelled, traffic: ScoreSums, alpha: float, *, tuned: bool = True, design_effect: float = 1.0
) -> Interval:
    """The PPI estimate. `design_effect` multiplies the unlabelled mean's variance, for correlated rows."""
    moments = ppi_moments(gold, traffic, tuned=tuned, design_effect=design_effect)
    return moments.rate(gold.effective_rows, alpha)


def ppi_moments(
    gold: Labelled,
    traffic: ScoreSums,
    verdicts: Verdicts | None = None,
    *,
    tuned: bool = True,
    design_effect: float = 1.0,
) -> Moments:
    if traffic.empty:
        return Moments(gold.mean(gold.labels), gold.variance_of_mean(gold.labels))
    trust = _judge_weight(gold, traffic) if tuned else 1.0
    errors = gold.labels - trust * gold.scores
    explained, shift, from_verdicts, from_clusters = _verdict_terms(gold, errors, verdicts)
    from_scores = trust**2 * traffic.squared_error(traffic.mean)
    # A bad conversation pulls both the scores and the verdicts down, so those two errors add up.
    covariance = math.sqrt(max(0.0, from_clusters * (design_effect - 1) * from_scores))
    return Moments(
        trust * traffic.mean + gold.mean(errors) + shift,
        gold.variance_of_mean(errors - explained),
        design_effect * from_scores,
        from_verdicts + 2 * covariance,
    )


def _verdict_terms(
    gold: Labelled, errors: Floats, verdicts: Verdicts | None
) -> tuple[Floats, float, float, float]:
    """The part of each error that its verdict explains, the correction to their mean, its variance, and the
    part of that variance which is due to clusters.

    If the labelled rows drew worse verdicts than the others did, they were an unlucky sample, and the mean
    is corrected for that. Only rows that got a verdict are compared with each other, so it does not matter
    which kinds of rows the LLM fails on.
    """
    explained = np.zeros_like(errors)
    if not verdicts:
        return explained, 0.0, 0.0, 0.0
    seen, others = ~np.isnan(verdicts.of_gold), verdicts.others
    if min(seen.sum(), len(others.labels)) < _FEWEST_VERDICTS:
        return explained, 0.0, 0.0, 0.0
    own = Labelled(verdicts.of_gold[seen], gold.scores[seen], gold.weights[seen])
    # What the scores predict of a verdict is in the estimate already.
    spread = np.cov(np.append(own.scores, others.scores), np.append(own.labels, others.labels))
    slope = spread[0, 1] / max(spread[0, 0], _NO_VARIANCE)
    own_news, other_news = (each.labels - slope * each.scores for each in (own, others))
    centred = own_news - own.mean(own_news)
    own_variance = own.mean(centred**2)
    # A small sample of verdicts that happen to agree would hide its variance.
    other_variance = max(others.variance_of_mean(other_news), own_variance / others.effective_rows)
    noise = own_variance + own.effective_rows * other_variance
    trust = _unit(own.mean(centred * errors[seen]) / noise) if noise > _NO_VARIANCE else 0.0
    explained[seen] = trust * centred
    weight = trust * gold.mean(seen * 1.0)
    shift = weight * (others.mean(other_news) - own.mean(own_news))
    clustered = other_variance - variance_of_mean(other_news, others.weights)
    return explained, shift, weight**2 * other_variance, weight**2 * clustered


def labels_only_rate(gold: Labelled, alpha: float) -> Interval:
    return _interval(gold.mean(gold.labels), gold.variance_of_mean(gold.labels), gold.effective_rows, alpha)


def label_shift_rate(
    gold: Labelled, traffic: ScoreSums, alpha: float, design_effect: float = 1.0
) -> Interval:
    """Where the traffic's mean score lies between those of bad and good rows, with Fieller's interval."""
    unknown = Interval(gold.mean(gold.labels), 0.0, 1.0)
    bad, good = gold.by_label
    if traffic.empty or min(len(bad.labels), len(good.labels)) < _LABEL_SHIFT_ROWS_PER_CLASS:
        return unknown
    rise, gap = traffic.mean - bad.mean(bad.scores), good.mean(good.scores) - bad.mean(bad.scores)
    var_bad, var_good = bad.score_variance, good.score_variance
    # A few bad rows, or a few events, may agree by chance, so each gets at least the spread of more rows.
    var_bad = max(var_bad, var_good * good.effective_rows / bad.effective_rows)
    var_traffic = design_effect * variance_of_traffic(gold, traffic)
    z2 = normal_quantile(alpha) ** 2
    a = gap**2 - z2 * (var_good + var_bad)
    if gap <= 0 or a <= _NO_VARIANCE:
        return unknown
    b = rise * gap - z2 * var_bad
    c = rise**2 - z2 * (var_traffic + var_bad)
    reach = math.sqrt(max(0.0, b**2 - a * c))
    # Holds the interval open where the scores have no spread or lie outside those of both classes.
    least = _interval(rise / gap, 0.0, gold.effective_rows, alpha)
    one_event = 1 / (traffic.count + 1)  # Scores are skewed, so the mean of a few is not yet normal.
    low, high = (b - reach) / a - one_event, (b + reach) / a + one_event
    return Interval(least.value, min(least.low, _unit(low)), max(least.high, _unit(high)))


def variance_of_traffic(gold: Labelled, traffic: ScoreSums) -> float:
    """The variance of the traffic's mean score, and at least what scores like the gold's would give."""
    spread = gold.score_variance * gold.effective_rows
    return max(traffic.squared_error(traffic.mean), spread * traffic.weight_squared / traffic.weight**2)


def variance_of_mean(values: Floats, weights: Floats, clusters: NDArray[Any] | None = None) -> float:
    return Labelled(values, values, weights, clusters).variance_of_mean(values)


def effective_rows(weights: Floats) -> float:
    """Kish's effective sample size: how many rows of equal weight are worth as much."""
    return float(weights.sum() ** 2 / (weights @ weights))


@lru_cache
def normal_quantile(alpha: float) -> float:
    """The z value of a two-sided interval at level `alpha`."""
    return -NormalDist().inv_cdf(alpha / 2)


def _sum_of_squares(errors: NDArray[Any]) -> float:
    return float(errors @ errors) * len(errors) / max(1, len(errors) - 1)


def _judge_weight(gold: Labelled, traffic: ScoreSums) -> float:
    """PPI++'s lambda, as its authors' ppi-python tunes it."""
    n, big_n = len(gold.labels), traffic.count
    classic = traffic.mean + gold.mean(gold.labels - gold.scores)
    weights = gold.weights / gold.weights.mean()
    label_errors, score_errors = weights * (gold.labels - classic), weights * (gold.scores - classic)
    covariance = (label_errors - label_errors.mean()) @ score_errors / n
    total = score_errors.sum() + big_n * (traffic.mean - classic)
    squares = score_errors @ score_errors + big_n**2 * traffic.squared_error(classic)
    variance = (squares - total**2 / (n + big_n)) / (n + big_n - 1)
    return _unit(covariance / ((1 + n / big_n) * variance)) if variance > _NO_VARIANCE else 0.0


def _interval(value: float, variance: float, rows: float, alpha: float) -> Interval:
    """The Agresti-Coull interval, for the number of plain labels that would give this variance.

    A normal interval fails near 0 and 1. The added 1/n² stands for a rare error that the labels missed.
    """
    value = _unit(value)
    edge = 1 / (rows + 1)
    inner = min(max(value, edge), 1 - edge)
    size = inner * (1 - inner) / (variance + 1 / rows**2)
    z = normal_quantile(alpha)
    centre = (value * size + z**2 / 2) / (size + z**2)
    reach = z * math.sqrt(centre * (1 - centre) / (size + z**2))
    return Interval(value, min(value, _unit(centre - reach)), max(value, _unit(centre + reach)))


def _unit(value: float) -> float:
    return min(1.0, max(0.0, float(value)))


def _verdicts(name: str, given: ArrayLike | None, rows: int) -> Floats:
    if given is None:
        raise ValueError(f"{name} is missing: verdicts only help if both kinds of rows have some")
    verdicts = np.asarray(given, dtype=np.float64)
    if len(_unit_values(name, np.where(np.isnan(verdicts), 0, verdicts))) != rows:
        raise ValueError(f"there are {len(verdicts)} {name} for {rows} rows: give NaN where there is none")
    return verdicts


def _unit_values(name: str, given: ArrayLike) -> Floats:
    values = np.asarray(given, dtype=np.float64)
    if values.ndim != 1:
        raise ValueError(f"{name} has the shape {values.shape}, not one value a row")
    outside = np.flatnonzero(~((values >= 0) & (values <= 1)))
    if len(outside):
        raise ValueError(f"{name}[{outside[0]}] is {values[outside[0]]}, not between 0 and 1")
    return values


def _weights(name: str, given: ArrayLike | None, rows: int) -> Floats:
    if given is None:
        return np.ones(rows)
    weights = np.asarray(given, dtype=np.float64)
    if weights.shape != (rows,):
        raise ValueError(f"{name} has the shape {weights.shape}, for {rows} rows")
    if not (np.isfinite(weights) & (weights > 0)).all():
        raise ValueError(f"{name} must be finite and above 0, as inverse probabilities are")
    return weights
