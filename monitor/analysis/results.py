"""What the analysis finds. None of it holds user text, and times are epoch seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Literal

from monitor.config.alert_types import ALERT_TYPES, ENDINGS, MEASURES, THE_LLM, Ending, Severity
from monitor.config.analysis import AnalysisSettings
from monitor.stats.rates import Interval
from monitor.store.analysis.baselines import Baseline
from monitor.times import Period

Basis = Literal["live", "model", "reference", "stale", "none"]
DriftSeverity = Literal["none", "low", "medium", "high"]
AlertKey = tuple[str, str, str | None, str]

ALL_TRAFFIC = ""  # The segment that holds every event. Others have names such as "variant=b".
MORE_LABELS, MORE_CALLS = 100, 1_000
# A gate may pass 10% of the falls that it must rule out. The rest is room for approximations.
GATE_RISK = 0.085


@dataclass(frozen=True, slots=True, kw_only=True)
class LlmTier:
    """What an LLM's verdicts are worth to an estimate. What needs live labels is None without them."""

    model: str
    verdicts: int
    failed_share: float
    verdict_span: Period
    compared: int = 0  # The labels that have a verdict beside them.
    agreement: float | None = None
    finds_bad: float | None = None  # The share of the answers that people call bad, that it does too.
    passes_good: float | None = None
    width: float  # Of the interval.
    width_without: float | None = None
    width_with_more_labels: float | None = None  # Forecasts, for MORE_LABELS or MORE_CALLS.
    width_with_more_calls: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Estimate:
    app: str
    dimension: str
    window: str
    segment: str = ALL_TRAFFIC
    period: Period
    basis: Basis
    method: Literal["ppi++", "ppi", "judge_mean"]
    value: float | None  # None where the judge could score no event.
    low: float | None = None  # The bounds are None on the basis "none".
    high: float | None = None
    confidence: float
    labels: int  # The labels used, or the labels available if they are too few.
    labels_needed: int = 0  # Further random labels that this window needs for the basis "live".
    labels_only: Interval | None = None
    gate_rate: Interval | None = None  # Its bounds each err GATE_RISK of the time. None if stale.
    labelled_span: Period | None = None  # What a live interval covers.
    stale_because: str | None = None
    gold_version: int
    judge_version: str
    events: int  # The events that have a score.
    judge_mean: float | None
    bottom_decile: float | None
    coverage: float | None  # The share of the events given to the judge that got a score.
    refusal_rate: float | None
    answered_share: float | None = None  # The share of all questions whose answer has a score.
    llm: LlmTier | None = None
    by_labels: "Estimate | None" = None  # On the basis "model", what there would be without the LLM.

    @property
    def answered_faithfully(self) -> tuple[float, float | None, float | None] | None:
        """The share of all questions answered faithfully, and its bounds. None for other dimensions."""
        share = self.answered_share
        if share is None:
            return None
        low, high = (None if bound is None else share * bound for bound in (self.low, self.high))
        return share * (self.value or 0.0), low, high


@dataclass(frozen=True, slots=True, kw_only=True)
class _Finding:
    name: str
    app: str
    dimension: str | None = None
    segment: str = ALL_TRAFFIC
    measure: str
    value: float | None = None
    baseline: float | None = None
    onset: float | None = None  # When the trouble probably began.
    ending: Ending | None = None  # How it ended. None while it fires, and where that was not recorded.
    held: bool = False  # Found in a backlog or in late events, so nobody has been paged for it.
    model: str | None = None  # The LLM, for an alert that rests on its verdicts.

    @property
    def key(self) -> AlertKey:
        return self.name, self.app, self.dimension, self.segment

    @property
    def severity(self) -> Severity:
        return ALERT_TYPES[self.name].severity

    @property
    def headline(self) -> str:
        return ALERT_TYPES[self.name].headline.replace(THE_LLM, self.model or THE_LLM)

    @property
    def subject(self) -> str:
        return ", ".join(filter(None, (self.dimension, self.segment)))

    @property
    def figures(self) -> str:
        """The value and the baseline in words; empty if there is no value."""
        if self.value is None:
            return ""
        return MEASURES[self.measure].format(value=self.value, baseline=self.baseline or 0)

    @property
    def description(self) -> str:
        headline = self.headline + (f" ({self.subject})" if self.subject else "")
        return f"{headline}: {self.figures}." if self.figures else f"{headline}."

    def rests_on_baseline(self, settings: AnalysisSettings) -> bool:
        """Whether a new baseline ends it. Labels that are held to a target need no baseline."""
        has_target = settings.target(self.app, self.dimension or "") is not None
        return ALERT_TYPES[self.name].uses_baseline and not (
            self.name == "RagQualityRegressed" and has_target
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Alert(_Finding):
    """One time that an alert fired, with the numbers that it started on."""

    id: int
    started_at: float
    ended_at: float | None
    ended_by: str | None = None  # The person, where one decided it.

    @property
    def outcome(self) -> str:
        """How it ended, in words. Empty while it fires, and where that was not recorded."""
        if not self.ending:
            return ""
        how = f"ended by {self.ended_by}" if self.ended_by else ENDINGS[self.ending]
        return f"{how}; found late, so nobody was paged" if self.held else how

    def as_verdict(self) -> "AlertState":
        """The state of an open alert that no check has said more about."""
        known = {each.name: getattr(self, each.name) for each in fields(_Finding)}
        return replace(AlertState(**known), held=False, firing=True, evidence=1.0)


@dataclass(frozen=True, slots=True, kw_only=True)
class AlertState(_Finding):
    """An alert's current state. `value` is measured from `onset`, and is None if nothing is suspected."""

    firing: bool = False
    waiting_for: str | None = None  # The data that it needs before it can fire.
    evidence: float = 0.0  # It fires at 1, and resolves at 0.
    started_at: float | None = None
    second_opinion: str | None = None  # What the LLM says of a drop in scores that it has not confirmed.

    @property
    def armed(self) -> bool:
        return self.waiting_for is None

    @property
    def description(self) -> str:
        if self.firing:
            # Slots make a new class, which a bare super() misses.
            return f"{super(AlertState, self).description} {self.second_opinion or ''}".rstrip()
        return "Armed, and quiet." if self.armed else f"Not armed: it waits for {self.waiting_for}."


@dataclass(frozen=True, slots=True, kw_only=True)
class Norm:
    """One dimension's rate and scores in the baseline."""

    dimension: str
    rate: Interval | None  # None with too few labels.
    source: Literal["target", "random labels", "reference gold"] | None
    labels: int
    judge_mean: float | None
    bottom_decile: float | None
    left_out: tuple[str, ...] = ()  # New variants that scored lower, and are held to the rest.


@dataclass(frozen=True, slots=True, kw_only=True)
class AppBaseline:
    app: str
    period: Baseline | None  # None until the first baseline has formed. Targets work without one.
    events: int
    refusal_rate: float | None
    norms: tuple[Norm, ...]

    def norm(self, dimension: str) -> Norm | None:
        return next((norm for norm in self.norms if norm.dimension == dimension), None)


@dataclass(frozen=True, slots=True)
class DriftTopic:
    share: float  # Its share of the window's distinct queries.
    baseline_share: float
    new: bool  # False for a topic that the baseline had, and that has grown.
    seqs: tuple[int, ...]  # Its events, the most typical first.
    scores: Mapping[str, float]  # The judges' mean on them, by dimension.


@dataclass(frozen=True, slots=True, kw_only=True)
class DriftResult:
    """Holds no user text, so it can go into metrics and alerts. `explain_drift` adds the words."""

    app: str
    waiting_for: str | None = None  # Set if there is insufficient data. The figures are then None.
    drifted: bool = False  # The verdict to alert on. `p_value` also sees harmless daily cycles.
    severity: DriftSeverity = "none"
    share: float | None = None  # The share of the window that new and grown topics gained.
    kl: float | None = None
    kl_threshold: float | None = None
    kl_limit: float | None = None  # A `kl` above this is drift even if no topic has grown.
    ks_statistic: float | None = None
    ks_p_value: float | None = None
    p_value: float | None = None
    topics: tuple[DriftTopic, ...] = ()
    repeats: tuple[tuple[int, int], ...] = ()  # An event, and how often its query was asked.
    scores: Mapping[str, float] = field(default_factory=dict)  # The judges' mean outside the topics.
    window_queries: int = 0
    baseline_queries: int = 0
    baseline_period: tuple[float, float] | None = None
    embedding_version: str | None = None
    suspect_since: float | None = None
