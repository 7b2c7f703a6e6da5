"""The difference between two variants."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from monitor.stats.rates import (
    Floats,
    Interval,
    Labelled,
    ScoreSums,
    effective_rows,
    ppi_rate,
)

_TIGHTEST_AT_LABELS = 300  # For each variant.
_NO_SPREAD = 1e-12


@dataclass(frozen=True, slots=True)
class Arm:
    """One variant's randomly drawn labels, and the scores of its other events."""

    gold: Labelled
    traffic: ScoreSums
    design_effect: float = 1.0

    def rate(self, alpha: float) -> Interval:
        return ppi_rate(self.gold, self.traffic, alpha, design_effect=self.design_effect)


@dataclass(frozen=True, slots=True)
class Description:
    count: int
    mean: float
    sd: float | None  # None for a single score.
    min: float
    p10: float
    median: float
    p90: float
    max: float


@dataclass(frozen=True, slots=True)
class ScoreTest:
    """A test of B's mean score against A's. t and d are None if they would be infinite."""

    difference: float
    t: float | None
    p_value: float
    cohens_d: float | None


def rate_difference(a: Arm, b: Arm, alpha: float) -> Interval:
    """B's rate less A's, with an interval that stays valid however often it is looked at.

    The two PPI++ intervals are widened to the asymptotic confidence sequence of Waudby-Smith et al.
    (arXiv:2103.06476), and joined by Newcombe's square-and-add (1998), which holds near 0 and 1.
    """
    labels = 2 / (1 / a.gold.effective_rows + 1 / b.gold.effective_rows)
    tuning = -2 * math.log(alpha) + math.log(1 - 2 * math.log(alpha))
    spread = labels * tuning / _TIGHTEST_AT_LABELS
    quantile = math.sqrt((1 + 1 / spread) * math.log((1 + spread) / alpha**2))
    first, second = (arm.rate(math.erfc(quantile / math.sqrt(2))) for arm in (a, b))
    value = second.value - first.value
    return Interval(
        value,
        value - math.hypot(second.value - second.low, first.high - first.value),
        value + math.hypot(second.high - second.value, first.value - first.low),
    )


def describe(scores: Floats, weights: Floats) -> Description:
    """Summary statistics of scores, weighted by the inverse probability of being scored."""
    mean, variance, _ = _moments(scores, weights)
    quantiles = np.quantile(scores, [0, 0.1, 0.5, 0.9, 1], weights=weights, method="inverted_cdf").tolist()
    return Description(len(scores), mean, math.sqrt(variance) if len(scores) > 1 else None, *quantiles)


def compare_scores(a: Floats, b: Floats, a_weights: Floats, b_weights: Floats) -> ScoreTest | None:
    """Welch's t-test and Cohen's d. None unless each has two scores."""
    if min(len(a), len(b)) < 2 or min(effective_rows(a_weights), effective_rows(b_weights)) < 1.5:
        return None
    (mean_a, var_a, size_a), (mean_b, var_b, size_b) = _moments(a, a_weights), _moments(b, b_weights)
    difference = mean_b - mean_a
    pooled = math.sqrt(((size_a - 1) * var_a + (size_b - 1) * var_b) / (size_a + size_b - 2))
    if pooled < _NO_SPREAD:
        same = abs(difference) < _NO_SPREAD
        return ScoreTest(0.0, 0.0, 1.0, 0.0) if same else ScoreTest(difference, None, 0.0, None)
    welch = stats.ttest_ind_from_stats(
        mean_b, math.sqrt(var_b), round(size_b), mean_a, math.sqrt(var_a), round(size_a), equal_var=False
    )
    return ScoreTest(difference, float(welch.statistic), float(welch.pvalue), difference / pooled)


def _moments(scores: Floats, weights: Floats) -> tuple[float, float, float]:
    """The mean, the unbiased variance and the effective number of scores."""
    size = effective_rows(weights)
    mean = float(np.average(scores, weights=weights))
    squares = float(np.average((scores - mean) ** 2, weights=weights))
    return mean, squares * size / (size - 1) if len(scores) > 1 else 0.0, size
