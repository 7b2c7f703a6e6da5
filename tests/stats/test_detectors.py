import math
from functools import partial

import numpy as np
import pytest

from benchmarks import alerts
from dev.simulated import HOUR, MONDAY, WEEK
from monitor.config.alert_types import ALERT_RULES
from monitor.stats import tally
from monitor.stats.budget import AlarmBudget
from monitor.stats.cusum import Cusum, calibrate
from monitor.stats.profile import fit_profile
from monitor.stats.regression import discrimination, replay


def tally_by_hour(scores, per_hour):
    count = len(scores)
    return tally.tally(
        np.arange(count) // per_hour,
        count // per_hour,
        values=scores,
        weights=np.ones(count),
        repeats=np.zeros(count, dtype=bool),
        earlier_turns=np.zeros(count),
        shares={},
    )


def test_a_cusum_forgets_a_healthy_past_and_resolves_at_zero():
    cusum = Cusum()
    changes = [cusum.add(evidence, time) for time, evidence in enumerate([-9, 0.6, 0.6, 5, -0.6, -0.6])]
    assert changes == [False, False, True, False, False, True]


@pytest.mark.parametrize("rows", [100, 300, math.inf])
def test_the_threshold_keeps_its_budget_whatever_the_baselines_size(rows):
    rng, runs = np.random.default_rng(0), 3_000
    estimated = np.full(runs, 0.1) if math.isinf(rows) else rng.binomial(rows, 0.1, runs) / rows
    designs = [
        calibrate(rate=rate, rows=rows, events=1_500, budget=0.05, allowance=0.06) for rate in estimated
    ]
    allowances, thresholds = np.array([(each.allowance, each.threshold) for each in designs]).T
    levels, alarmed = np.zeros(runs), np.zeros(runs, dtype=bool)
    for bad in rng.random((1_500, runs)) < 0.1:
        levels = np.maximum(0, levels + bad - estimated - allowances)
        alarmed |= levels >= thresholds
    assert 0.025 < alarmed.mean() < 0.065


@pytest.mark.parametrize(("variants", "keys", "labelled"), [(10, 1, True), (50, 3, True), (1, 2, False)])
def test_all_that_can_page_shares_one_budget(variants, keys, labelled):
    budget = AlarmBudget(pages=0.05, warnings=1, margin=0.02, dimensions=4, variants=variants)
    total = budget.of_verdicts(beside_labels=labelled)
    total += labelled * 4 * budget.of_labels(growing=False, suspected=False)
    for rule in (rule for alert, rule in ALERT_RULES if alert.critical):
        share = partial(budget.of_rule, rule, critical=True)
        parts = variants * share(of_variant=True) + keys * share(keys=keys) if rule.per_variant else 0
        total += (4 if rule.on_scores else 1) * (share() + parts)
    assert total == pytest.approx(0.05)


@pytest.mark.parametrize("firing_since", [None, 100.0])
def test_a_replay_ends_as_a_cusum_that_saw_every_step(firing_since):
    for evidence in np.random.default_rng(0).normal(0, 0.1, (50, 300)):
        cusum = Cusum(1.0, True, firing_since) if firing_since else Cusum()
        for time in range(int(firing_since or 0), 300):
            cusum.add(evidence[time], time)
        assert replay(np.arange(300.0), evidence, firing_since=firing_since) == cusum


@pytest.mark.slow
def test_healthy_months_are_quiet():
    months = alerts.healthy_months(12, per_day=1_000)
    assert alerts.paged_share(months) <= 1 / 12
    assert alerts.warnings_a_month(months) <= 1


@pytest.mark.slow
def test_a_fall_of_ten_points_warns_and_is_confirmed():
    delays = alerts.delays(7, 0.8, healthy_days=0, days_after=8)
    assert np.median(delays["RagJudgeScoreDropped"]) <= 2_000
    assert np.median(delays["RagQualityRegressed"]) <= 300


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["spread", "calibrated", "overconfident"])
def test_a_collapse_pages_without_labels(shape):
    delays = alerts.delays(5, 0.6, healthy_days=2, days_after=1, shape=shape)
    assert np.median(delays["RagQualityCollapsed"]) <= 900


def test_a_profile_expects_the_hour_that_is_always_worse():
    hours = MONDAY + HOUR * np.arange(168)
    scores = np.random.default_rng(0).uniform(0.7, 0.9, (168, 50))
    scores[3::24] -= 0.3
    profile = fit_profile(hours, tally_by_hour(scores.ravel(), 50), "bad", WEEK)
    assert profile.expected(hours[2:5] + WEEK) == pytest.approx([0.2, 0.5, 0.2], abs=0.03)


def test_hours_that_vary_more_than_chance_raise_the_dispersion():
    rng = np.random.default_rng(0)
    steady = rng.uniform(0.4, 0.8, (168, 100))
    steady_profile, moody_profile = (
        fit_profile(MONDAY + HOUR * np.arange(168), tally_by_hour(scores.ravel(), 100), "bad", WEEK)
        for scores in (steady, steady + rng.normal(0, 0.04, (168, 1)))
    )
    assert steady_profile.dispersion < 1.3 < 5 < moody_profile.dispersion


@pytest.mark.parametrize("power", [0.02, 1, 8])
def test_the_bottom_decile_is_within_a_bin_of_numpys(power):
    scores = np.random.default_rng(0).random(5_000) ** power
    assert tally.bottom_decile(tally_by_hour(scores, 5_000)[0]) == pytest.approx(
        np.quantile(scores, 0.1), abs=0.005
    )


def test_auroc_counts_ties_as_halves():
    labels, scores = np.repeat([0, 0, 1, 1], 10), np.repeat([0.1, 0.5, 0.5, 0.9], 10)
    assert discrimination(labels, scores).auroc == pytest.approx(0.875)
