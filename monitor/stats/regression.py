"""Tests for a fall in quality on randomly drawn labels, which are valid however good the judge is."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitor.stats.budget import DAYS_A_MONTH
from monitor.stats.classification import count_below
from monitor.stats.cusum import Cusum, calibrate
from monitor.stats.detectors import BEYOND_MARGIN
from monitor.stats.rates import Floats
from monitor.times import DAY

_ROWS_PER_CLASS = 15
_DEGRADED_Z, _RECOVERED_Z = 3.3, 1.5


def label_evidence(
    labels: Floats,
    weights: Floats,
    *,
    baseline_rate: float,
    baseline_rows: float,
    labels_per_day: float,
    pages: float,
    margin: float,
) -> Floats:
    """Each label's evidence of a fall, as a share of the alarm threshold. Weights are at most 1.

    A fixed target has infinite `baseline_rows`. `pages` is the chance of a false alarm in a month.
    """
    bad_rate = min(max(1 - baseline_rate, 1e-3), 1 - 1e-3)
    design = calibrate(
        rate=bad_rate,
        rows=baseline_rows,
        events=DAYS_A_MONTH * labels_per_day,
        budget=pages,
        allowance=margin + BEYOND_MARGIN,
    )
    return weights * (1 - labels - bad_rate - design.allowance) / design.threshold


def replay(times: Floats, evidence: Floats, *, firing_since: float | None) -> Cusum:
    """Reruns the CUSUM over all labels in event order, so that late and corrected ones count in place.

    An alarm that fires is rerun from its onset at full evidence. So only good labels since then can end it,
    and not a threshold that has moved, nor the loss of the labels that raised it.
    """
    cusum = Cusum()
    if firing_since is not None:
        cusum, since = Cusum(1.0, True, firing_since), times >= firing_since
        times, evidence = times[since], evidence[since]
    # Where the sum was lowest, the level was 0 and all before it forgotten.
    if (sums := cusum.level + evidence.cumsum()).min(initial=1) < 0:
        cusum, times, evidence = Cusum(), times[sums.argmin() + 1 :], evidence[sums.argmin() + 1 :]
    for time, each in zip(times.tolist(), evidence.tolist(), strict=True):
        cusum.add(each, time)
    return cusum


def stream_weights(times: Floats, event_weights: Floats, clusters: NDArray[np.intp], period: float) -> Floats:
    """What each label counts for in `label_evidence`.

    Labels of one cluster within a `period` share one vote, and a rare variant that overload sampling
    favoured counts for less. How many labels were drawn at the time does not matter to a sequential test.
    """
    days = np.unique(times // DAY, return_inverse=True)[1]
    usual = (np.bincount(days, event_weights) / np.bincount(days))[days]
    periods = np.unique(times // period, return_inverse=True)[1]
    _, cells, sizes = np.unique(clusters * len(times) + periods, return_inverse=True, return_counts=True)
    weights: Floats = np.minimum(1, event_weights / usual) / sizes[cells]
    return weights


@dataclass(frozen=True, slots=True)
class Discrimination:
    auroc: float
    variance: float

    def fell_from(self, earlier: "Discrimination", *, firing: bool) -> bool:
        z = (earlier.auroc - self.auroc) / math.sqrt(earlier.variance + self.variance)
        return z > (_RECOVERED_Z if firing else _DEGRADED_Z)


def discrimination(labels: Floats, scores: Floats) -> Discrimination | None:
    """The judge's AUROC, with DeLong's variance. None with too few of either label."""
    bad, good = np.sort(scores[labels == 0]), np.sort(scores[labels == 1])
    if min(len(bad), len(good)) < _ROWS_PER_CLASS:
        return None
    above, below = count_below(good, bad) / len(bad), count_below(bad, good) / len(good)
    variance = above.var(ddof=1) / len(good) + below.var(ddof=1) / len(bad)
    return Discrimination(float(above.mean()), float(variance) + 1 / min(len(bad), len(good)) ** 2)
