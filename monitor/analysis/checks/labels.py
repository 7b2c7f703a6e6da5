"""The checks on one dimension's labels, or on the verdicts of the user's LLM in their place."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from monitor.analysis.results import ALL_TRAFFIC, Alert, AlertKey, AlertState, Estimate
from monitor.config import seconds
from monitor.config.alert_types import REGRESSED_BY_LLM
from monitor.config.analysis import AnalysisSettings
from monitor.stats.budget import AlarmBudget
from monitor.stats.cusum import Cusum
from monitor.stats.rates import effective_rows
from monitor.stats.regression import Discrimination, discrimination, label_evidence, replay
from monitor.stats.verdicts import VerdictTest
from monitor.stats.windowed import LabelArrays
from monitor.times import DAY, WEEK

_STALE_HOLD = DAY
_FEWEST_VERDICTS_IN_BASELINE = 150
NO_BASELINE = "random verdicts for the baseline"


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelCheck:
    settings: AnalysisSettings
    app: str
    dimension: str
    now: float
    stream: LabelArrays  # Every random label up to now.
    before: LabelArrays  # Those that make the baseline.
    after: LabelArrays
    growing: bool  # Whether more labels are still to join the baseline.
    open_alerts: Mapping[AlertKey, Alert]

    def regressed(self, budget: AlarmBudget, settled_to: float) -> tuple[AlertState, float]:
        """Also returns the new `settled_to`, which is where the labels of a resolved alert end."""
        settings, stream, before, after = self.settings, self.stream, self.before, self.after
        last = self._as_it_stands("RagQualityRegressed", "labelled_rate")
        needed, target = settings.min_labels, settings.target(self.app, self.dimension)
        fresh = len(stream.between(self._window_start, math.inf))
        if fresh < needed:  # Too few to page, and too few to resolve.
            wanted = f"{needed} random labels within {settings.longest_window} ({fresh} so far)"
            return replace(last, waiting_for=wanted), settled_to
        if target is not None:
            rate, rows, after = target, math.inf, stream
        elif len(before) >= needed:
            # Late labels must not lower the bar under a page.
            rate = max(before.labelled().mean(before.labels), last.baseline or 0)
            rows = effective_rows(before.weights)
        else:
            wanted = f"a target, or {needed} random labels for the baseline ({len(before)} so far)"
            return replace(last, waiting_for=wanted), settled_to
        # The threshold changes over time, so skip the labels of a resolved alert or it could fire again.
        after = after.where(after.times > settled_to)
        suspected = last.firing or self._as_it_stands("RagJudgeScoreDropped", "judge_mean").firing
        evidence = label_evidence(
            after.labels,
            after.weights,
            baseline_rate=rate,
            baseline_rows=rows,
            labels_per_day=fresh * DAY / max(DAY, self.now - max(self._window_start, stream.times[0])),
            pages=budget.of_labels(growing=self.growing and target is None, suspected=suspected),
            margin=budget.margin,
        )
        cusum = replay(after.times, evidence, firing_since=last.onset)
        decided = last.firing and not cusum.firing and target not in (None, last.baseline)
        state = replace(_updated(last, cusum, after, rate), ending="decided" if decided else None)
        return state, _settled_to(last, cusum, after, settled_to)

    def regressed_by_llm(
        self, model: str, budget: AlarmBudget, settled_to: float, *, beside_labels: bool
    ) -> tuple[AlertState, float]:
        """Like `regressed`, for a check whose labels are verdicts, and NaN where one failed.

        Nothing in it moves with the clock, so an outage neither raises the alert nor ends it."""
        last = replace(self._as_it_stands(REGRESSED_BY_LLM, "verdict_rate"), model=model)
        dropped_since = self._as_it_stands("RagJudgeScoreDropped", "judge_mean").onset
        given, needed = self.stream.where(self.stream.returned), self.settings.min_labels
        if (known := int(self.before.returned.sum())) < _FEWEST_VERDICTS_IN_BASELINE:
            wanted = f"{_FEWEST_VERDICTS_IN_BASELINE} {NO_BASELINE} ({known} so far)"
            return replace(last, waiting_for=wanted), settled_to
        if (fresh := len(given.between(self.now - WEEK, math.inf))) < needed:
            wanted = f"{needed} random verdicts within a week ({fresh} so far)"
            return replace(last, waiting_for=wanted), settled_to
        after = self.after.where(self.after.times > max(settled_to, given.times[-1] - WEEK))
        per_day = max(map(_per_day, (self.before, after)))
        test = VerdictTest(self.before, per_day, budget, beside_labels=beside_labels)
        cusum = test.run(after, firing_since=last.onset, dropped_since=dropped_since)
        state = _updated(last, cusum, given, test.baseline_rate)
        if dropped_since is not None and not cusum.firing:
            since = given.between(dropped_since, math.inf)
            note = f"{model} has given no verdict since the drop."
            if len(since):
                note = (
                    f"{model} does not confirm it so far: {_good_share(since):.0%} of its "
                    f"{len(since):,} verdicts since the drop are good, against {test.baseline_rate:.0%}."
                )
            state = replace(state, second_opinion=note)
        return state, _settled_to(last, cusum, after, settled_to)

    def degraded(self) -> AlertState:
        verdict = self._clear("RagJudgeDegraded", "judge_auroc")
        last = self._as_it_stands(verdict.name, verdict.measure)
        usual = _discrimination(self.before)
        recent = _discrimination(self.after.between(self._window_start, math.inf))
        if not usual or not recent:
            return replace(verdict, waiting_for="good and bad labels in the baseline and after it")
        firing = recent.fell_from(usual, firing=last.firing)
        return replace(verdict, value=recent.auroc, baseline=usual.auroc, firing=firing)

    def stale(self, estimate: Estimate | None, last_stale_at: float) -> AlertState:
        """`estimate` is the longest window's, and `last_stale_at` is when these labels were last stale."""
        verdict, needed = self._clear("RagGoldStale", "fresh_labels"), self.settings.min_labels
        if not estimate or estimate.basis == "none":
            return replace(verdict, waiting_for=f"{needed} labels, and traffic")
        # The alert is held for a day, or borderline scores would make it flap.
        firing = self.now - last_stale_at < _STALE_HOLD and estimate.basis != "live"
        fresh = estimate.labels if estimate.basis == "live" else needed - estimate.labels_needed
        return replace(verdict, value=fresh, baseline=needed, firing=firing)

    @property
    def _window_start(self) -> float:
        return self.now - seconds(self.settings.longest_window)

    def _clear(self, name: str, measure: str) -> AlertState:
        return AlertState(name=name, app=self.app, dimension=self.dimension, measure=measure)

    def _as_it_stands(self, name: str, measure: str) -> AlertState:
        """The verdict that leaves the alert as it is, open or not."""
        alert = self.open_alerts.get((name, self.app, self.dimension, ALL_TRAFFIC))
        return alert.as_verdict() if alert and alert.measure == measure else self._clear(name, measure)


def _updated(last: AlertState, cusum: Cusum, labels: LabelArrays, baseline: float) -> AlertState:
    since_onset = labels.between(math.inf if cusum.onset is None else cusum.onset, math.inf)
    return replace(
        last,
        value=_good_share(since_onset),
        baseline=baseline,
        onset=cusum.onset,
        firing=cusum.firing,
        evidence=cusum.level,
    )


def _settled_to(last: AlertState, cusum: Cusum, tested: LabelArrays, so_far: float) -> float:
    if last.firing and not cusum.firing and len(tested):
        return float(tested.times[-1] if cusum.onset is None else cusum.onset - 1)
    return so_far


def _good_share(labels: LabelArrays) -> float | None:
    return labels.labelled().mean(labels.labels) if len(labels) else None


def _per_day(verdicts: LabelArrays) -> float:
    return len(verdicts) * DAY / max(DAY / 4, float(np.ptp(verdicts.times))) if len(verdicts) else 0.0


def _discrimination(labels: LabelArrays) -> Discrimination | None:
    scored = ~np.isnan(labels.scores)
    return discrimination(labels.labels[scored], labels.scores[scored])
