"""The check on one dimension's verdicts from the user's LLM."""

import math
from dataclasses import replace

import numpy as np

from monitor.analysis.checks.labels import LabelCheck
from monitor.analysis.results import AlertState
from monitor.config.alert_types import REGRESSED_BY_LLM
from monitor.stats.detectors import AlarmBudget
from monitor.stats.verdicts import VerdictTest
from monitor.stats.windowed import LabelArrays
from monitor.times import DAY, WEEK

_FEWEST_IN_BASELINE = 150
NO_BASELINE = "random verdicts for the baseline"


def regressed_by_llm(
    check: LabelCheck, model: str, budget: AlarmBudget, settled_to: float
) -> tuple[AlertState, float]:
    """Like `LabelCheck.regressed`, for a check whose labels are verdicts, and NaN where one failed.

    Nothing in it moves with the clock, so an outage neither raises the alert nor ends it."""
    last, needed = check.as_it_stands(REGRESSED_BY_LLM, "verdict_rate"), check.settings.min_labels
    last = replace(last, model=model)
    dropped_since = check.as_it_stands("RagJudgeScoreDropped", "judge_mean").onset
    given = check.stream.where(check.stream.returned)
    if (known := int(check.before.returned.sum())) < _FEWEST_IN_BASELINE:
        return replace(last, waiting_for=f"{_FEWEST_IN_BASELINE} {NO_BASELINE} ({known} so far)"), settled_to
    if (fresh := len(given.between(check.now - WEEK, math.inf))) < needed:
        return replace(
            last, waiting_for=f"{needed} random verdicts within a week ({fresh} so far)"
        ), settled_to
    after = check.after.where(check.after.times > max(settled_to, given.times[-1] - WEEK))
    test = VerdictTest(check.before, max(map(_per_day, (check.before, after))), budget)
    cusum = test.run(after, firing_since=last.onset, dropped_since=dropped_since)
    if last.firing and not cusum.firing:
        settled_to = float(after.times[-1] if cusum.onset is None else cusum.onset - 1)
    state = replace(
        last,
        value=_good_share(given.between(math.inf if cusum.onset is None else cusum.onset, math.inf)),
        baseline=test.baseline_rate,
        onset=cusum.onset,
        firing=cusum.firing,
        evidence=cusum.level,
    )
    if dropped_since is not None and not cusum.firing:
        since = given.between(dropped_since, math.inf)
        note = f"{model} has given no verdict since the drop."
        if len(since):
            note = (
                f"{model} does not confirm it so far: {_good_share(since):.0%} of its "
                f"{len(since):,} verdicts since the drop are good, against {test.baseline_rate:.0%}."
            )
        state = replace(state, second_opinion=note)
    return state, settled_to


def _good_share(verdicts: LabelArrays) -> float | None:
    return verdicts.labelled().mean(verdicts.labels) if len(verdicts) else None


def _per_day(verdicts: LabelArrays) -> float:
    return len(verdicts) * DAY / max(DAY / 4, float(np.ptp(verdicts.times))) if len(verdicts) else 0.0
