"""What the analysis of one app carries from step to step. It is stored as JSON, by field name."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pydantic import TypeAdapter

from monitor.analysis.results import ALL_TRAFFIC, AlertState
from monitor.stats.cusum import Cusum
from monitor.stats.profile import Profile
from monitor.times import Period

_MOST_OF_THE_TRAFFIC = 0.9


class DetectorInput(NamedTuple):
    """What one step tells a detector."""

    start: float
    evidence: float
    weight: float
    bad: float
    others: float | None  # For a variant's detector, the weight of the app's other traffic.


@dataclass(slots=True)
class Track:
    """A detector's state, with the sums since its onset."""

    cusum: Cusum = field(default_factory=Cusum)
    weight: float = 0.0
    bad: float = 0.0
    others: float = 0.0
    peak_at: float | None = None  # The latest step at which the evidence was full.
    settled_at: float | None = None  # When its last alert ended.
    withdrawn: bool = False  # Whether that was because the variant had gone.

    def copy(self) -> "Track":
        return replace(self, cusum=replace(self.cusum))

    def add(self, step: DetectorInput) -> bool:
        """Returns whether the step starts or ends an alert."""
        cusum = self.cusum
        changed = cusum.add(step.evidence, step.start)
        self.weight, self.bad = self.weight + step.weight, self.bad + step.bad
        if step.others is not None:
            self.others += step.others
            # A variant with nearly all the traffic since the onset would only repeat the app's alert.
            if changed and cusum.firing and self.weight > _MOST_OF_THE_TRAFFIC * (self.weight + self.others):
                changed = not cusum.add(-1, step.start)
        if not cusum.level:
            self.weight = self.bad = self.others = 0.0
        elif cusum.level == 1 and step.evidence > 0:
            self.peak_at = step.start
        if changed and not cusum.firing:
            self.settled_at, self.withdrawn = step.start, False
        return changed


@dataclass(slots=True, kw_only=True)
class Detectors:
    """The baseline and the detectors' states of all traffic, or of one segment."""

    profiles: dict[str, dict[str, Profile]] = field(default_factory=dict)  # By series, then signal.
    tracks: dict[str, dict[str, Track]] = field(default_factory=dict)  # By series, then detector.


@dataclass(slots=True)
class SegmentState(Detectors):
    first_at: float
    last_at: float
    last_number: int  # How many events the app had by the segment's latest one.
    recent: float = 1.0  # Its events by then, with the older ones counting for less.
    longest_gap: float = 0.0  # The most events of the app that have lately come between two of its own.
    late_at: float | None = None  # When its latest event arrived, if that was too late to page.


@dataclass(slots=True)
class JudgeChange:
    """A dimension whose new judge does not have all its rollups yet."""

    earlier: str | None  # The judge whose rollups are kept for a rollback.
    earlier_whole_to: float  # They lack no event from before this time.
    unwatched_since: float | None  # None once the detectors watch again.
    rescored: str | None = None  # What is being built, or has been: the "baseline", or "all".
    missing: list[Period] = field(default_factory=list)  # What is left to build of that.


@dataclass(slots=True)
class ScoreSource:
    """Which of a dimension's scores the detectors see: the events' own, or our judge's."""

    watches_own: bool | None  # None while they see both.
    since: float | None = None  # When they turned to this source. No earlier score is in its baseline.
    events: float = 0.0  # The recent ones, with the older counting for less.
    own: float = 0.0  # Those of them that brought their own score.

    @property
    def unwatched_share(self) -> float:
        return 0.0 if self.watches_own is None else abs(self.watches_own - self.own / self.events)


@dataclass(slots=True)
class AnalysisState(Detectors):
    judges: dict[str, str] = field(default_factory=dict)  # The versions whose scores are added up.
    judges_since: dict[str, float] = field(default_factory=dict)  # When each replaced an earlier judge.
    judge_changes: dict[str, JudgeChange] = field(default_factory=dict)
    score_sources: dict[str, ScoreSource] = field(default_factory=dict)
    events: int = 0  # Those that came in time.
    first_event: float | None = None
    last_event: float | None = None
    longest_gap: float = 0.0  # The longest time between events while the baseline formed or grew.
    last_contexts: int | None = None
    segments: dict[str, SegmentState] = field(default_factory=dict)
    untracked: dict[str, SegmentState] = field(default_factory=dict)  # Segments beyond `max_segments`.
    segments_learnt: dict[str, str] = field(default_factory=dict)  # By series: what their baselines rest on.
    crowded_keys: dict[str, float] = field(default_factory=dict)  # When a value was last left unwatched.
    round_due: float | None = None  # The end of the round whose drift and label checks are still to run.
    drift_checked: bool = False  # Whether only its label checks are.
    tidied_at: float | None = None

    baseline_version: int = 0
    events_for_baseline: int = 0
    traffic_growth: float = 1.0  # Traffic relative to the baseline's. More events risk more false alarms.
    founded_at: float | None = None  # Where the baseline ended before it grew.
    new_variants: list[str] = field(default_factory=list)  # Those that came since, while it grew.
    worse_variants: dict[str, list[str]] = field(default_factory=dict)  # Those that it leaves out, by series.
    own_periods: dict[str, Period] = field(default_factory=dict)  # For series with few baseline scores.

    labels_settled_to: dict[str, float] = field(default_factory=dict)  # Where a resolved alert's labels end.
    verdicts_settled_to: dict[str, float] = field(default_factory=dict)  # The same for an LLM's verdicts.
    round_verdicts: dict[str, list[AlertState]] = field(default_factory=dict)  # Of drift, labels and llm.
    # When each dimension's estimate was last stale, and the gold version at that time.
    stale_at: dict[str, tuple[float, int]] = field(default_factory=dict)

    def of(self, segment: str) -> Detectors:
        return self.segments[segment] if segment else self

    def to_rows(self) -> dict[str, bytes]:
        """The JSON of the app's own row, and of each tracked segment's."""
        segments = {name: _SEGMENT.dump_json(each) for name, each in self.segments.items()}
        return {ALL_TRAFFIC: _STATE.dump_json(self, exclude={"segments"}), **segments}

    @staticmethod
    def from_rows(rows: dict[str, bytes]) -> "AnalysisState":
        state = _STATE.validate_json(rows.get(ALL_TRAFFIC, b"{}"))
        state.segments = {name: _SEGMENT.validate_json(row) for name, row in rows.items() if name}
        return state


_STATE, _SEGMENT = TypeAdapter(AnalysisState), TypeAdapter(SegmentState)
