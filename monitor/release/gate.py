"""Whether an estimate is good enough to release on."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from sqlite_utils import Database

from monitor.analysis.health import delays
from monitor.analysis.results import ALL_TRAFFIC, GATE_RISK, Estimate
from monitor.analysis.segments import VARIANT
from monitor.analysis.snapshot import Snapshot, load_snapshot
from monitor.analysis.wording import describe
from monitor.config import Settings, seconds
from monitor.config.analysis import AnalysisSettings
from monitor.errors import InputError
from monitor.events.event import ANSWER_FAITHFULNESS, DEFAULT_APP
from monitor.stats.rates import Interval, normal_quantile
from monitor.store import events, labels
from monitor.store.scores import dimensions
from monitor.times import iso

Cause = Literal["regressed", "refusals", "bottom_decile", "stale", "missing", "inconclusive", "strict"]

_BEYOND_MARGIN = 0.08  # A pass rules out a fall of the margin and this: 10 points by default.
_GROWTHS = [1.2**power for power in range(1, 23)]  # How many times more data might be asked for.


@dataclass(frozen=True, slots=True, kw_only=True)
class Criteria:
    """What the gate checks. A field that is None or empty is taken from the settings or the data."""

    app: str | None = None
    variant: str | None = None
    dimensions: Sequence[str] = ()
    window: str | None = None
    baseline: float | None = None
    floor: float | None = None
    strict: bool = False

    def __post_init__(self) -> None:
        for name, value in (("baseline", self.baseline), ("floor", self.floor)):
            if value is not None and not 0 <= value <= 1:
                raise InputError(f"the {name} is {value}, not between 0 and 1")

    @property
    def segment(self) -> str:
        return ALL_TRAFFIC if self.variant is None else VARIANT + self.variant

    def gated(
        self, settings: AnalysisSettings, app: str, known: Sequence[str], labelled: set[str]
    ) -> list[str]:
        """The dimensions to check: those named, else those with labels, a target or a floor, else all."""
        configured = [key.rpartition("/") for key in (*settings.targets, *settings.floors)]
        named = self.dimensions or [dimension for owner, _, dimension in configured if owner in ("", app)]
        if unknown := [name for name in named if name not in known]:
            raise InputError(f"there is no dimension {unknown[0]!r}, only {', '.join(known)}")
        wanted = set(self.dimensions) or {*named, *labelled}
        return [name for name in known if name in wanted or not wanted]


@dataclass(frozen=True, slots=True)
class Failure:
    cause: Cause
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class GateResult:
    app: str = DEFAULT_APP
    dimension: str = ""
    estimate: Estimate | None = None
    baseline: Interval | None = None
    failures: tuple[Failure, ...]
    warnings: tuple[str, ...] = ()
    worst_change: float | None = None  # The lowest change in the share of good answers that is not ruled out.

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def subject(self) -> str:
        return self.dimension if self.app == DEFAULT_APP else f"{self.app}/{self.dimension}"

    def lines(self) -> Iterator[str]:
        yield f"{'PASS' if self.passed else 'FAIL'} {self.subject}"
        if self.estimate and self.estimate.basis in ("live", "reference"):
            against = f" The baseline is {self.baseline.value:.1%}." if self.baseline else ""
            yield f"  {describe(self.estimate)}{against}"
        if self.passed and self.worst_change is not None:
            fall = f" of over {-100 * self.worst_change:.1f} points" * (self.worst_change < 0)
            yield f"  A fall{fall} is ruled out."
        yield from (f"  {failure.cause}: {failure.message}" for failure in self.failures)
        yield from (f"  warning: {warning}" for warning in self.warnings)


def rules_out(worst: float, margin: float) -> bool:
    """Whether the worst change that the evidence allows is a small enough fall to pass."""
    return worst > -margin - _BEYOND_MARGIN


def inconclusive(
    worst_with: Callable[[float], float], margin: float, count: int, unit: str, otherwise: str
) -> list[Failure]:
    """Fails unless a large fall is ruled out. `worst_with(2)` is the worst change, at twice the `count`."""
    if rules_out(worst := worst_with(1), margin):
        return []
    growth = next((each for each in _GROWTHS if rules_out(worst_with(each), margin)), None)
    # Half as much again leaves room for chance.
    enough = f"About {math.ceil(1.5 * growth * count / 10) * 10:,}" if growth else "More"
    limit = 100 * (margin + _BEYOND_MARGIN)
    doubt = f"it may have fallen by {-100 * worst:.1f} points, and a pass must rule out {limit:g}"
    return [
        Failure(
            "inconclusive", f"{doubt}. {enough} {unit}, in place of {count:,}, should settle it{otherwise}."
        )
    ]


def more_refusals(dimension: str, now: float | None, usual: float | None, margin: float) -> list[Failure]:
    """Faithfulness covers only the questions that were answered, so refusing the hard ones would raise it."""
    if dimension != ANSWER_FAITHFULNESS or now is None or usual is None or rules_out(usual - now, margin):
        return []
    return [Failure("refusals", f"it refuses {now:.1%} of the questions, and the baseline {usual:.1%}")]


def verdict(
    app: str,
    dimension: str,
    estimate: Estimate | None,
    normal: Interval | None,
    criteria: Criteria,
    settings: AnalysisSettings,
    *,
    found: Sequence[Failure] = (),
) -> GateResult:
    """Passes or fails one estimate. `normal` is the baseline's rate, which a target overrides.

    `found` are the failures that the caller knows of already.
    """
    target = settings.target(app, dimension) if criteria.baseline is None else criteria.baseline
    baseline = normal if target is None else Interval(target, target, target)
    floor = settings.floor(app, dimension) if criteria.floor is None else criteria.floor
    failures, notes, worst = list(found), [], None
    decile = estimate.bottom_decile if estimate else None
    if decile is not None and floor is not None and decile < floor:
        message = f"a tenth of the scores are {decile:g} or less, under the floor of {floor:g}"
        failures.append(Failure("bottom_decile", message))
    if not estimate or estimate.basis == "none":
        failures.append(Failure("missing", describe(estimate) if estimate else "No event has a score."))
    elif estimate.basis == "stale":
        failures.append(Failure("stale", describe(estimate)))
    elif baseline:
        worst, compared = _compare(estimate, baseline, criteria, settings)
        failures += [] if any(each.cause == "regressed" for each in failures) else compared
    elif criteria.strict or floor is None:
        failures.append(Failure("missing", "There is nothing to hold it to: give --baseline or --gold."))
    else:
        notes.append("there is no baseline or target, so only the floor was checked")
    if estimate and estimate.basis == "reference":
        notes.append("it rests on reference labels, and so assumes that the judge errs as it did on them")
    return GateResult(
        app=app,
        dimension=dimension,
        estimate=estimate,
        baseline=baseline,
        failures=tuple(failures),
        warnings=tuple(notes),
        worst_change=worst,
    )


def _compare(
    estimate: Estimate, baseline: Interval, criteria: Criteria, settings: AnalysisSettings
) -> tuple[float, list[Failure]]:
    """The worst change that is not ruled out, and the failures. Bounds of a difference are Newcombe's."""
    value, low, high = (each or 0.0 for each in (estimate.value, estimate.low, estimate.high))
    rate, margin = estimate.gate_rate or Interval(value, low, high), settings.margin
    to_gate_level = normal_quantile(2 * GATE_RISK) / normal_quantile(settings.alpha)
    own_error, baseline_error = rate.value - rate.low, (baseline.high - baseline.value) * to_gate_level
    change = rate.value - baseline.value

    def worst_with(growth: float) -> float:
        return change - math.hypot(own_error, baseline_error) / math.sqrt(growth)

    worst = worst_with(1)
    limit = f"the baseline, {baseline.value:.1%}, less the margin of {100 * margin:g} points"
    if value + math.hypot(high - value, baseline.value - baseline.low) < baseline.value - margin:
        return worst, [Failure("regressed", f"the rate is at most {high:.1%}, which is under {limit}")]
    if criteria.strict and low < baseline.value - margin:
        return worst, [Failure("strict", f"the rate may be as low as {low:.1%}, which is under {limit}")]
    if estimate.basis == "live":
        otherwise = ", with more for the baseline too" * (baseline_error > own_error / 2)
        return worst, inconclusive(worst_with, margin, estimate.labels, "random labels", otherwise)
    otherwise = f", with as many events. So may {2 * settings.min_labels} random labels on these events"
    return worst, inconclusive(worst_with, margin, estimate.labels, "rows of gold", otherwise)


def gate_store(db: Database, settings: Settings, criteria: Criteria) -> list[GateResult]:
    snapshot = load_snapshot(db, settings)
    known = sorted({each.window for each in snapshot.estimates} | {*settings.analysis.windows}, key=seconds)
    if criteria.window and criteria.window not in known:
        raise InputError(f"there is no window {criteria.window!r}, only {', '.join(known)}")
    apps = [criteria.app] if criteria.app else events.apps(db) or [DEFAULT_APP]
    verdicts = []
    for app in apps:
        labelled = {each.dimension for each in snapshot.estimates if each.app == app and each.labels}
        for dimension in criteria.gated(settings.analysis, app, dimensions(db), labelled):
            verdicts.append(_stored_verdict(db, snapshot, app, dimension, criteria, settings.analysis))
    return verdicts


def _stored_verdict(
    db: Database, snapshot: Snapshot, app: str, dimension: str, criteria: Criteria, settings: AnalysisSettings
) -> GateResult:
    estimate = snapshot.estimate(app, dimension, criteria.window, criteria.segment)
    estimate = estimate and (estimate.by_labels or estimate)  # A baseline of people's labels needs people's.
    found = [
        Failure("regressed", each.description)
        for each in snapshot.firing
        if each.app == app and each.dimension in (None, dimension) and each.severity == "critical"
        if each.segment == criteria.segment or not criteria.segment
        # That alert was raised against another baseline.
        if each.name != "RagQualityRegressed" or criteria.baseline is None
    ]
    if estimate:
        found += [Failure("stale", reason) for reason in _outdated(db, snapshot, estimate)]
        if usual := snapshot.baseline(app):
            found += more_refusals(dimension, estimate.refusal_rate, usual.refusal_rate, settings.margin)
    normal = stored_normal(snapshot, app, dimension)
    return verdict(app, dimension, estimate, normal, criteria, settings, found=found)


def _outdated(db: Database, snapshot: Snapshot, estimate: Estimate) -> Iterator[str]:
    """Why a stored estimate is not that of today. An old log that was read just now is no such reason."""
    now, app = time.time(), estimate.app
    if now - max(estimate.period[1], events.last_received(db, app)) > seconds(estimate.window):
        yield f"The window ends at {iso(estimate.period[1])}. Start `rag-monitor run`, or check its source."
    if labels.gold_version(db, app) > estimate.gold_version:
        yield "There are newer labels. Gate again once `rag-monitor run` has taken them in."
    yield from (f"The estimate is behind, as {reason}." for reason in delays(snapshot, app))
    yield from (each.description for each in snapshot.rescoring if each.dimension == estimate.dimension)


def stored_normal(snapshot: Snapshot, app: str, dimension: str) -> Interval | None:
    baseline = snapshot.baseline(app)
    norm = baseline.norm(dimension) if baseline else None
    return norm.rate if norm else None
