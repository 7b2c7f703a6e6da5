"""A sequential test for a fall in the share of answers that an LLM calls good."""

import numpy as np
from numpy.typing import NDArray

from monitor.stats.budget import DAYS_A_MONTH, AlarmBudget
from monitor.stats.cusum import Cusum, calibrate
from monitor.stats.profile import fit_profile
from monitor.stats.rates import Floats
from monitor.stats.regression import replay
from monitor.stats.tally import tally
from monitor.stats.windowed import LabelArrays
from monitor.times import HOUR

SUSPICIOUS = 0.35  # At this much evidence, more verdicts are asked for.
_BEYOND_MARGIN = 0.03  # Less than for labels: an LLM's errors shrink the fall that it sees.
_FEWEST_CONFIRMING = 300
_SAME_BAD_LUCK = 8  # A false warning comes from answers that were bad by chance, and the LLM reads those too.
_DOUBT = 4  # With its offsets for hours and weekends, the baseline has this many times its mean's variance.
_OUTAGE = 5  # So many failures in a row are the endpoint's doing, whatever the answers were like.
_NEIGHBOURS = 100  # On each side of a verdict, for the share of failures around it.


class VerdictTest:
    """Compares verdicts with the baseline's own, at the same hour of the day.

    In its arrays the labels are verdicts, NaN where the request failed, and the weights are at most 1."""

    def __init__(
        self, baseline: LabelArrays, verdicts_per_day: float, budget: AlarmBudget, *, beside_labels: bool
    ) -> None:
        """The baseline must hold a verdict."""
        self._pages = budget.of_verdicts(beside_labels=beside_labels) / 2  # Half for each of the two tests.
        self._failed = float(np.isnan(_without_outages(baseline).labels).mean())
        starts, hours = np.unique(baseline.times // HOUR * HOUR, return_inverse=True)
        tallies = tally(hours, len(starts), values=baseline.labels, weights=baseline.weights)
        profile = fit_profile(starts, tallies, "bad", span=np.ptp(baseline.times))
        assert profile
        self._profile, self.baseline_rate = profile, 1 - profile.mean
        self._verdicts_a_month, self._budget = DAYS_A_MONTH * verdicts_per_day, budget

    def run(
        self, verdicts: LabelArrays, *, firing_since: float | None = None, dropped_since: float | None = None
    ) -> Cusum:
        """While the judge's scores have been low `dropped_since`, it takes fewer verdicts to confirm that."""
        firing = firing_since is not None
        cusum = replay(*self.evidence(verdicts, firing=firing), firing_since=firing_since)
        if firing or cusum.firing or dropped_since is None:
            return cusum
        since = self.evidence(verdicts.between(dropped_since, np.inf), confirming=True)
        return max(cusum, replay(*since, firing_since=None), key=lambda each: (each.firing, each.level))

    def evidence(
        self, verdicts: LabelArrays, *, firing: bool = False, confirming: bool = False
    ) -> tuple[Floats, Floats]:
        """The time of each verdict, and its evidence of a fall as a share of the threshold."""
        allowance, threshold = self._design(len(verdicts) if confirming else None)
        verdicts = _without_outages(verdicts)
        failed = _share_nearby(~verdicts.returned)[verdicts.returned]
        verdicts = verdicts.where(verdicts.returned)
        # Failures may hide bad answers. So a change in their share is read in the way that changes nothing:
        # fewer failures may be what shows more bad answers, and more may be what seems a recovery.
        hidden = np.minimum(0, self._failed - failed) if firing else np.maximum(0, self._failed - failed)
        usual = self._profile.expected(verdicts.times) + allowance
        tolerated = (usual * (1 - self._failed) + hidden) / (1 - failed)
        return verdicts.times, verdicts.weights * (1 - verdicts.labels - np.clip(tolerated, 0, 1)) / threshold

    def _design(self, confirming: int | None) -> tuple[float, float]:
        """The allowance and the threshold, for a month or for so many verdicts under a warning."""
        profile, budget, pages = self._profile, self._budget, self._pages
        if confirming is None:
            verdicts, pages = self._verdicts_a_month, pages / budget.dimensions
        else:
            verdicts = max(confirming, _FEWEST_CONFIRMING)
            pages /= budget.warnings * _SAME_BAD_LUCK
        design = calibrate(
            rate=min(max(profile.mean, 1e-3), 1 - 1e-3),
            rows=profile.events / profile.dispersion / _DOUBT,
            events=verdicts / profile.dispersion,
            budget=min(pages, budget.pages),
            allowance=budget.margin + _BEYOND_MARGIN,
        )
        return design.allowance, design.threshold * profile.dispersion


def _without_outages(verdicts: LabelArrays) -> LabelArrays:
    runs = np.cumsum(verdicts.returned)  # Failures share their number with the verdict before them.
    failures = np.bincount(runs, ~verdicts.returned)[runs]
    return verdicts.where(verdicts.returned | (failures < _OUTAGE))


def _share_nearby(flags: NDArray[np.bool_]) -> Floats:
    sums, places = np.append(0, np.cumsum(flags)), np.arange(len(flags))
    first, last = np.maximum(0, places - _NEIGHBOURS), np.minimum(len(flags), places + _NEIGHBOURS)
    shares: Floats = (sums[last] - sums[first]) / (last - first)
    return shares
