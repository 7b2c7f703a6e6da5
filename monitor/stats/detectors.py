"""Sequential tests on judge scores, refusals and retrieval, which need no labels."""

import math
from dataclasses import replace

import numpy as np

from monitor.config.alert_types import Rule
from monitor.stats.budget import DAYS_A_MONTH, AlarmBudget
from monitor.stats.cusum import calibrate
from monitor.stats.profile import Profile
from monitor.stats.rates import Floats
from monitor.stats.tally import signal_sums

BEYOND_MARGIN = 0.04  # A test is tuned to a fall of twice this past the margin: 10 points by default.
_SEGMENT_ALLOWANCE = 2.5  # Times the rule's, as a segment's baseline is rough, or borrowed.
_MATURE_BASELINE = 3_000
_LEAST_ROOM = 0.05

# Failing most retrievals is never normal. This profile is used before a baseline, or instead of a worse one.
WORST_USUAL_RETRIEVAL = Profile(signal="failed", mean=0.5, variance=0.25, events=math.inf, events_per_day=1e6)


class Detector:
    """Turns each step's tally into evidence for a `Cusum`."""

    def __init__(self, rule: Rule, profile: Profile, alarms: float, margin: float, *, critical: bool) -> None:
        """`alarms` is how many false ones it may raise in a month."""
        self.rule, self.profile = rule, profile
        allowance = margin + BEYOND_MARGIN if rule.allowance is None else rule.allowance
        if rule.in_score_units:
            unit, calibrated = _score_gaps(profile)
            # A judge that hardly varies makes the tiniest fall significant, though too small to page for.
            least = margin * (max(1, 5 * calibrated) if critical else max(1 / 4, calibrated))
            allowance = max(allowance * unit, least)

        # Of all signals with this mean and variance, one that is either 1 or a constant has the heaviest tail
        # (Bennett, 1962). So the threshold for those two values holds for any judge.
        room = max(1 - profile.mean, _LEAST_ROOM)
        rate = profile.variance / (profile.variance + room**2)
        scale = room / (1 - rate)
        if not critical:  # A false warning would also stop a young baseline from growing more accurate.
            alarms *= min(1, profile.events / _MATURE_BASELINE)
        design = calibrate(
            rate=rate,
            # The offsets of hours and weekends are estimates too, which matters only at the margin.
            rows=profile.events / profile.dispersion / (2 if rule.allowance is None else 1),
            events=DAYS_A_MONTH * profile.events_per_day / profile.dispersion,
            budget=-math.expm1(-alarms),
            allowance=allowance / scale,
        )
        self.allowance = design.allowance * scale
        self.threshold = design.threshold * scale * profile.dispersion

    def sums(self, tallies: Floats) -> tuple[Floats, Floats, Floats]:
        return signal_sums(tallies, self.rule.signal, self.profile.low_bins)

    def evidence(self, times: Floats, tallies: Floats) -> Floats:
        """The evidence from each of the steps that start at `times`, as a share of the threshold."""
        weights, squares, bad = self.sums(tallies)
        tolerated = self.profile.expected(times) + self.allowance
        events_per_weight = np.divide(weights, squares, out=np.zeros_like(weights), where=squares > 0)
        evidence: Floats = events_per_weight * (bad - weights * tolerated) / self.threshold
        return evidence


def segment_detector(rule: Rule, profile: Profile, budget: AlarmBudget, keys: int) -> Detector:
    """For every value of a key. False alarms go by the number of events, however these are divided."""
    allowance = _SEGMENT_ALLOWANCE * (rule.allowance or 0)
    if rule.in_score_units:  # With a sharp judge too, it stands for a fall of 35 points or more.
        unit, calibrated = _score_gaps(profile)
        allowance *= max(1, 0.7 * calibrated / unit)
    rule, alarms = replace(rule, allowance=allowance), budget.of_rule(rule, critical=True, keys=keys)
    # Good and bad hours hardly add to the noise of a few events, and lie well within this allowance.
    detector = Detector(rule, replace(profile, dispersion=1.0), alarms, budget.margin, critical=True)
    # However sharp the judge, one person's bad afternoon is no collapse.
    detector.threshold = max(detector.threshold, 25 * detector.allowance)
    return detector


def _score_gaps(profile: Profile) -> tuple[float, float]:
    """How far the mean score would fall if every answer turned from good to bad, as far as scores alone tell.

    Returns two figures. The first is kept near that of a judge of AUROC 0.8, so that a weak judge does not
    alert too easily, nor an overconfident one too late. The second assumes a calibrated judge.
    """
    calibrated = profile.variance / max(profile.variance, profile.mean * (1 - profile.mean))
    deviation = math.sqrt(profile.variance)
    return min(max(calibrated, 1.1 * deviation), 1.4 * deviation), calibrated
