"""The checks that need no labels: detectors on scores, refusals and retrieval."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product, repeat
from typing import NamedTuple

from monitor.analysis.results import ALL_TRAFFIC, AlertState
from monitor.analysis.rollups import TRAFFIC, Steps
from monitor.analysis.segments import variants
from monitor.analysis.state import AnalysisState, DetectorInput, Track
from monitor.config.alert_types import ALERT_RULES, AlertType, Rule
from monitor.config.analysis import AnalysisSettings
from monitor.stats.budget import AlarmBudget
from monitor.stats.detectors import WORST_USUAL_RETRIEVAL, Detector

_SUSPICIOUS = 0.4
_detector = lru_cache(maxsize=4_096)(Detector)


def budget_of(settings: AnalysisSettings, dimensions: int, traffic_growth: float = 1.0) -> AlarmBudget:
    alarms = (settings.false_pages / traffic_growth, settings.false_warnings / traffic_growth)
    return AlarmBudget(*alarms, settings.margin, max(1, dimensions), max(1, settings.max_segments))


class Watch(NamedTuple):
    """One rule's detector on one series of one segment."""

    alert: AlertType
    rule: Rule
    segment: str
    series: str
    name: str  # Of its stored track.
    track: Track
    detector: Detector | None = None
    waiting_for: str | None = None  # Why it has no detector.

    def inputs(self, steps: Steps) -> list[DetectorInput]:
        """What each step tells the detector. Empty where none would move the track."""
        whole = steps.tallies.get((ALL_TRAFFIC, self.series))
        tallies = steps.tallies.get((self.segment, self.series))
        if not self.detector or whole is None or (tallies is None and not self.track.cusum.level):
            return []
        tallies = 0 * whole if tallies is None else tallies
        evidence = self.detector.evidence(steps.starts, tallies)
        if not self.track.cusum.level and evidence.max() <= 0:
            return []
        weights, _, bad = self.detector.sums(tallies)
        others = (self.detector.sums(whole)[0] - weights).tolist() if self.segment else repeat(None)
        columns = (each.tolist() for each in (steps.starts, evidence, weights, bad))
        return list(map(DetectorInput, *columns, others))

    @property
    def suspected_since(self) -> float | None:
        """The start of a possible change from the baseline, if the detector sees one."""
        cusum = self.track.cusum
        from_baseline = self.detector and self.detector.profile is not WORST_USUAL_RETRIEVAL
        return cusum.onset if from_baseline and (cusum.firing or cusum.level > _SUSPICIOUS) else None

    def verdict(self, app: str) -> AlertState:
        track, cusum = self.track, self.track.cusum
        value = track.bad / track.weight if self.detector and cusum.level and track.weight else None
        baseline = self.detector.profile.mean if self.detector else None
        if self.rule.in_score_units:
            value, baseline = (None if bad is None else 1 - bad for bad in (value, baseline))
        return AlertState(
            name=self.alert.name,
            app=app,
            dimension=self.series or None,
            segment=self.segment,
            measure=self.rule.measure,
            value=value,
            baseline=baseline,
            onset=cusum.onset,
            ending="withdrawn" if track.withdrawn and not cusum.firing else None,
            firing=cusum.firing,
            evidence=cusum.level,
            waiting_for=self.waiting_for,
        )


def watches_of(settings: AnalysisSettings, state: AnalysisState) -> Iterator[Watch]:
    """Each variant is compared with its own baseline. A new variant uses the app's."""
    budget = budget_of(settings, len(state.judges), state.traffic_growth)
    for alert, rule in ALERT_RULES:
        segments = [ALL_TRAFFIC, *(variants(state) if rule.per_variant else [])]
        for series, segment in product(state.judges if rule.on_scores else [TRAFFIC], segments):
            own, name = state.of(segment), f"{alert.name} {rule.measure} {segment}"
            track = own.tracks.get(series, {}).get(name) or Track()
            profile = (state.profiles.get(series, {}) | own.profiles.get(series, {})).get(rule.signal)
            if rule.signal == "failed" and (not profile or profile.mean > WORST_USUAL_RETRIEVAL.mean):
                profile = WORST_USUAL_RETRIEVAL
            if profile:
                alarms = budget.of_rule(rule, critical=alert.critical, of_variant=bool(segment))
                detector = _detector(rule, profile, alarms, budget.margin, critical=alert.critical)
                yield Watch(alert, rule, segment, series, name, track, detector)
                continue
            # A critical alert stays open while its detector has no baseline, and any while one is rebuilt.
            if not (track.cusum.firing and (alert.critical or series in state.judge_changes)):
                track = Track()
            wanted = _wanted(settings, state, series, firing=track.cusum.firing)
            yield Watch(alert, rule, segment, series, name, track, waiting_for=wanted)


def _wanted(settings: AnalysisSettings, state: AnalysisState, series: str, *, firing: bool) -> str:
    needed, change = settings.baseline_events, state.judge_changes.get(series)
    if change and change.unwatched_since is not None:
        return "its new judge to rescore the baseline"
    if firing:  # No baseline forms from traffic that a page is about.
        return "a baseline for the active judge: choose a healthy period with `rag-monitor baseline set`"
    if state.baseline_version:
        return f"{needed // 2} distinct questions with a score from the active judge"
    return f"a baseline of {needed} distinct questions ({state.events_for_baseline} so far)"


def observe(watches: Sequence[Watch], steps: Steps) -> tuple[list[Watch], dict[float, list[Watch]]]:
    """The watches after all the steps, and after each one that starts or ends an alert, by its start."""
    after, turns = list(watches), defaultdict[float, dict[int, Watch]](dict)
    for index, watch in enumerate(watches):
        if inputs := watch.inputs(steps):
            track = watch.track.copy()
            for step in inputs:
                if track.add(step):
                    turns[step.start][index] = watch._replace(track=track.copy())
            after[index] = watch._replace(track=track)
    current, history = dict(enumerate(watches)), {}
    for start in sorted(turns):
        current |= turns[start]
        history[start] = list(current.values())
    return after, history
