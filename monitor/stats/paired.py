"""The change in the share of good answers between two runs over the same questions."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from monitor.stats.rates import Floats, Interval, variance_of_mean

# Without labels the judge's skill is unknown. One of AUROC 0.8 shows this share of a change to `_turned`.
WEAK_JUDGE = 0.4
FAIR_LLM = 0.6  # That of an LLM that finds 70% of bad answers, and passes 90% of good ones.

# If its error is new in each run, it shows up to this much less. About so many answers then turn by chance.
_LOST_TO_NOISE, _NOISY = 0.05, (0.12, 0.2)

_PASS_MARK, _LOW_SCORES = 0.6, 0.25
_LEAST_UNIT = 0.05
_NO_SPREAD = 1e-12


@dataclass(frozen=True, slots=True)
class Run:
    """One run's scores and labels on a list of questions. Each is NaN where it is missing."""

    scores: Floats
    labels: Floats
    seen: float = WEAK_JUDGE  # The least share of a true change that the scores are taken to show.

    @property
    def scored(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.scores)

    @property
    def labelled(self) -> NDArray[np.bool_]:
        return self.scored & ~np.isnan(self.labels)

    def where(self, kept: NDArray[np.bool_]) -> "Run":
        return Run(self.scores[kept], self.labels[kept], self.seen)


@dataclass(frozen=True, slots=True)
class Change:
    """The new run's share of good answers less the old one's, as it was measured."""

    value: float
    variance: float
    size: int  # The independent questions that it rests on.
    seen: float  # The measure shows between this share of the true change and all of it.

    def interval(self, alpha: float) -> Interval:
        """Bounds on the true change, each of which errs `alpha` of the time."""
        low, high = (self._bound(side, alpha) for side in (-1, 1))
        return Interval(
            self.value, max(-1.0, min(low, low / self.seen)), min(1.0, max(high, high / self.seen))
        )

    def _bound(self, side: int, alpha: float) -> float:
        # As in Clopper and Pearson's interval, one more question goes that way. So a few alike prove little.
        extra = (side - self.value) / (self.size + 1)
        quantile = float(stdtrit(self.size, 1 - alpha))
        return self.value + extra + side * quantile * math.sqrt(self.variance + extra**2)


def judged_change(old: Run, new: Run, clusters: NDArray[np.intp], *, missing_is_bad: bool) -> Change:
    """The share of answers that turned good less the share that turned bad, by their scores alone.

    Unless `missing_is_bad`, an answer whose partner has no score is compared with the old run's usual scores.
    """
    usual = old.scores[old.scored] if old.scored.any() else new.scores[new.scored]
    turned = new.scored - old.scored.astype(np.float64) if missing_is_bad else np.zeros(len(clusters))
    both = old.scored & new.scored
    turned[both] = _turned(old.scores[both], new.scores[both], usual)
    if not missing_is_bad:
        partners = np.quantile(usual, np.linspace(0.01, 0.99, 50), method="inverted_cdf")[:, None]
        for side, run in ((-1, old), (1, new)):
            alone = run.scored & ~both
            turned[alone] = side * _turned(partners, run.scores[alone], usual).mean(axis=0)
    variance = variance_of_mean(turned, np.ones(len(turned)), clusters)
    seen = new.seen - float(np.interp(np.mean(turned**2), _NOISY, (0, _LOST_TO_NOISE)))
    return Change(float(turned.mean()), variance, len(np.unique(clusters)), seen)


def _turned(old: Floats, new: Floats, usual: Floats) -> Floats:
    """From -1 for an answer that turned bad to 1 for one that turned good.

    Rewording moves many scores a little, and a fault moves one a long way down. So only the part of a move
    below a mark counts: not at all up to half a unit, and fully from one and a half. The mark and the unit
    are 0.6 and 0.2, unless the usual scores crowd together or near 1.
    """
    spread = float(usual.std())
    highest = 1 - 8 * spread**2  # It comes down to the pass mark at a spread of 0.22.
    mark = max(_PASS_MARK, min(float(np.quantile(usual, _LOW_SCORES)), highest))
    unit = max(_LEAST_UNIT, min(spread, (1 - mark) / 2))
    moved = (np.minimum(new, mark) - np.minimum(old, mark)) / unit
    turned: Floats = np.sign(moved) * np.clip(np.abs(moved) - 0.5, 0, 1)
    return turned


def labelled_change(old: Run, new: Run, clusters: NDArray[np.intp], *, missing_is_bad: bool) -> Change:
    """The change in PPI++'s estimate of the labels' mean.

    The variance comes from each question's influence on both means, so what the two runs share cancels out.
    """
    trust = _slope(old, new)
    (before, old_influence), (after, new_influence) = (
        _run_mean(run, trust, missing_is_bad) for run in (old, new)
    )
    variance = variance_of_mean(new_influence - old_influence, np.ones(len(clusters)), clusters)
    return Change(
        after - before, variance, min(len(np.unique(clusters[r.labelled])) for r in (old, new)), 1.0
    )


def _run_mean(run: Run, trust: float, missing_is_bad: bool) -> tuple[float, Floats]:
    """The run's mean, and each question's influence on it. `trust` is PPI++'s weight of the judge."""
    mean, influence = _mean_of(run.scores, run.scored)
    error, error_influence = _mean_of(run.labels - trust * run.scores, run.labelled)
    mean, influence = trust * mean + error, trust * influence + error_influence
    if not missing_is_bad:
        return mean, influence
    share = float(run.scored.mean())
    return share * mean, share * influence + mean * (run.scored - share)


def _mean_of(values: Floats, rows: NDArray[np.bool_]) -> tuple[float, Floats]:
    mean = float(values[rows].mean())
    return mean, np.where(rows, values - mean, 0.0) / rows.mean()


def _slope(*runs: Run) -> float:
    """The slope of labels on scores within the runs, held between 0 and 1 as in PPI++."""
    scores = np.concatenate([run.scores[run.labelled] - run.scores[run.labelled].mean() for run in runs])
    labels = np.concatenate([run.labels[run.labelled] for run in runs])
    return float(np.clip(scores @ labels / max(scores @ scores, _NO_SPREAD), 0, 1))
