"""Each window's estimate, on the best basis that its labels allow."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from sqlite_utils import Database

from monitor.analysis.estimates.by_llm import by_model, worth
from monitor.analysis.estimates.label_arrays import LabelBook, load_book, load_verdict_books
from monitor.analysis.results import ALL_TRAFFIC, GATE_RISK, Basis, Estimate
from monitor.analysis.rollups import TRAFFIC, Rollups
from monitor.analysis.segments import VARIANT, variants
from monitor.analysis.state import AnalysisState
from monitor.config import Settings, seconds
from monitor.config.alert_types import ALERT_TYPES
from monitor.config.analysis import AnalysisSettings
from monitor.stats import tally
from monitor.stats.rates import (
    Floats,
    Labelled,
    ScoreSums,
    Verdicts,
    label_shift_rate,
    labels_only_rate,
    ppi_moments,
)
from monitor.stats.windowed import (
    LabelArrays,
    frozen_rate,
    live_terms,
    matched_verdicts,
    on_days_of,
    rest_differs,
    returned_sample,
    scores_differ,
    unlabelled_sums,
)
from monitor.store import labels
from monitor.store.analysis import alerts, results
from monitor.store.analysis.alerts import AlertRow
from monitor.times import HOUR, Period, floor_to

_OLDER_LABELS = 300  # The most earlier labels to use for a window that has too few of its own.
_ALERTS_READ = 5_000
_SCORES_DIFFER = "the judge scores this traffic otherwise than the labelled rows"
_REST_DIFFERS = "the judge scores the rest of the window otherwise than its labelled part"
# The share of a window's traffic that live labels must stand for: always, and if it has changed outside them.
_LEAST_COVERED, _LEAST_COVERED_AFTER_CHANGE = 0.5, 0.9


@dataclass(frozen=True, slots=True)
class Correction:
    """Labels to correct the judge by, and the scores that they correct."""

    gold: Labelled
    traffic: ScoreSums
    basis: Basis
    stale_because: str | None = None
    verdicts: Verdicts | None = None


class Subject(NamedTuple):
    app: str
    dimension: str
    window: str
    segment: str
    period: Period
    judge_version: str
    gold_version: int


def uncorrected(
    subject: Subject, total: Floats, refusal_rate: float | None, settings: AnalysisSettings
) -> Estimate:
    """The estimate from the judge's scores alone, without labels."""
    sums = tally.sums_of(total)
    mean = None if sums.empty else min(1.0, sums.mean)
    return Estimate(
        **subject._asdict(),
        basis="none",
        method="judge_mean",
        value=mean,
        confidence=1 - settings.alpha,
        labels=0,
        events=round(sums.count),
        judge_mean=mean,
        bottom_decile=None if sums.empty else tally.bottom_decile(total),
        coverage=tally.coverage(total),
        refusal_rate=refusal_rate,
        answered_share=tally.share_of(total, "answered"),
    )


def against_gold(gold: Labelled, traffic: ScoreSums, design_effect: float, change: str | None) -> Correction:
    """A correction by labels on other traffic. It is stale after a `change`, or if the scores differ."""
    reason = change or (_SCORES_DIFFER if scores_differ(gold, traffic, design_effect) else None)
    return Correction(gold, traffic, "stale" if reason else "reference", reason)


def corrected(
    raw: Estimate, evidence: Correction, settings: AnalysisSettings, design_effect: float
) -> Estimate:
    gold, traffic, alpha = evidence.gold, evidence.traffic, settings.alpha
    stale = evidence.basis == "stale"
    tuned = settings.method == "ppi++" and not stale
    if evidence.basis == "live":
        moments = ppi_moments(gold, traffic, evidence.verdicts, tuned=tuned, design_effect=design_effect)
        rate, gate_rate = (moments.rate(gold.effective_rows, level) for level in (alpha, 2 * GATE_RISK))
    else:
        rate = frozen_rate(gold, traffic, alpha, design_effect, tuned=tuned, stale=stale)
        gate_rate = label_shift_rate(gold, traffic, 2 * GATE_RISK, design_effect)
    return replace(
        raw,
        basis=evidence.basis,
        method="ppi++" if tuned else "ppi",
        value=rate.value,
        low=rate.low,
        high=rate.high,
        labels=len(gold.labels),
        labels_only=labels_only_rate(gold, alpha),
        gate_rate=None if stale else gate_rate,
        stale_because=evidence.stale_because,
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class Estimator:
    """Makes the estimates of one app at one moment."""

    settings: AnalysisSettings
    app: str
    now: float
    rollups: Rollups
    state: AnalysisState
    books: Mapping[str, LabelBook]
    verdict_books: Mapping[str, LabelBook]
    gold_version: int
    alerts: Sequence[AlertRow]

    def estimates(self, segment: str) -> Iterator[Estimate]:
        for window in self.settings.windows:
            period = (floor_to(self.now - seconds(window), self.rollups.step), self.now)
            refusal_rate = tally.bad_rate(self.rollups.total(segment, TRAFFIC, period))
            for dimension, version in self.state.judges.items():
                starts, tallies = self.rollups.read(segment, dimension, period)
                total = tallies.sum(axis=0)
                if not total.any() or dimension in self.state.judge_changes:
                    continue
                subject = Subject(self.app, dimension, window, segment, period, version, self.gold_version)
                raw = uncorrected(subject, total, refusal_rate, self.settings)
                effect = tally.design_effect(total)
                found = self._with_labels(raw, starts, tallies, effect) if raw.events else raw
                yield found if found.basis == "live" else self._by_model(found, starts, tallies, effect)

    def _asked(self, raw: Estimate, period: Period) -> LabelArrays | None:
        """The events of this period that the LLM was asked about, if any."""
        book = self.verdict_books.get(raw.dimension)
        return (book and book.drawn.scored(raw.segment).between(*period)) or None

    def _span(self, sample: LabelArrays) -> Period:
        step = self.rollups.step
        first, last = floor_to(sample.times[0], step), floor_to(sample.times[-1], step)
        return float(first), float(min(self.now, last + step))

    def _by_model(self, found: Estimate, starts: Floats, tallies: Floats, design_effect: float) -> Estimate:
        """The LLM's estimate, if it has enough verdicts, and they did not stop before the traffic changed."""
        asked = self._asked(found, found.period)
        if not asked or len(sample := returned_sample(asked)) < self.settings.min_labels:
            return found
        span = self._span(sample)
        span_starts, span_tallies = self.rollups.read(found.segment, found.dimension, span)
        part, later = span_tallies.sum(axis=0), tallies[starts >= span[1]].sum(axis=0)
        if part[tally.WEIGHT] < _LEAST_COVERED_AFTER_CHANGE * (part + later)[tally.WEIGHT] and (
            rest_differs(part, part + later) or any(at >= span[1] for at, _ in self._changes(found, ()))
        ):
            return found
        model, terms = (
            self.verdict_books[found.dimension].model,
            live_terms(sample, span_starts, span_tallies),
        )
        return by_model(found, model, asked.between(*span), terms, span, design_effect)

    def _live(
        self, raw: Estimate, sample: LabelArrays, evidence: Correction, design_effect: float
    ) -> Estimate:
        span, gold = self._span(sample), evidence.gold
        live = replace(raw, labelled_span=span)
        if not (asked := self._asked(raw, span)):
            return corrected(live, evidence, self.settings, design_effect)
        verdicts = matched_verdicts(sample, gold, asked)
        live = corrected(live, replace(evidence, verdicts=verdicts), self.settings, design_effect)
        tuned = self.settings.method == "ppi++"
        moments = partial(ppi_moments, gold, evidence.traffic, tuned=tuned, design_effect=design_effect)
        model = self.verdict_books[raw.dimension].model
        return replace(live, llm=worth(live, model, asked, gold, verdicts, (moments(verdicts), moments())))

    def _with_labels(self, raw: Estimate, starts: Floats, tallies: Floats, design_effect: float) -> Estimate:
        book, needed = self.books[raw.dimension], self.settings.min_labels
        drawn = book.drawn.scored(raw.segment).between(-math.inf, self.now)
        sample = returned_sample(drawn.between(*raw.period))
        if len(sample) >= needed:
            return self._with_own_labels(raw, sample, tallies.sum(axis=0), design_effect)

        older, gold = drawn.where(drawn.returned), book.reference.scored(raw.segment)
        raw = replace(raw, labels=len(older) + len(gold), labels_needed=needed - len(sample))
        if raw.labels < needed:
            return raw
        traffic = unlabelled_sums(starts, tallies, older)
        if traffic.empty:
            traffic = tally.sums_of(tallies.sum(axis=0))
        options = [
            against_gold(earlier, traffic, design_effect, change)
            for earlier, change in self._options(raw, older, gold)
        ]
        best = max(options, key=lambda option: (option.basis == "reference", len(option.gold.labels)))
        return corrected(raw, best, self.settings, design_effect)

    def _with_own_labels(
        self, raw: Estimate, sample: LabelArrays, whole: Floats, design_effect: float
    ) -> Estimate:
        """Live if the labelled span stands for the window. Otherwise these are labels on other traffic."""
        step, span = self.rollups.step, self._span(sample)
        span_starts, span_tallies = self.rollups.read(raw.segment, raw.dimension, span)
        part = span_tallies[on_days_of(sample, span_starts)].sum(axis=0)
        covered = float(part[tally.WEIGHT] / whole[tally.WEIGHT])
        reason = _REST_DIFFERS if rest_differs(part, whole) else None
        if covered < _LEAST_COVERED_AFTER_CHANGE:
            since = span[1] - step if covered >= _LEAST_COVERED else raw.period[0]
            changes = (change for at, change in self._changes(raw, ()) if at >= since)
            reason = reason or next(changes, None)
        gold, rest = live_terms(sample, span_starts, span_tallies)
        if covered >= _LEAST_COVERED and not reason:
            return self._live(raw, sample, Correction(gold, rest, "live"), design_effect)
        raw = replace(raw, labels_needed=max(1, math.ceil(self.settings.min_labels * (1 - covered))))
        evidence = against_gold(gold, tally.sums_of(whole), design_effect, reason)
        return corrected(raw, evidence, self.settings, design_effect)

    def _options(
        self, raw: Estimate, older: LabelArrays, gold: LabelArrays
    ) -> Iterator[tuple[Labelled, str | None]]:
        """The sets of earlier labels that could be used, each with the reason it is stale, if any."""
        needed = self.settings.min_labels
        if len(older) >= needed:
            since, change = max(self._changes(raw, ()), default=(-math.inf, None))
            unchanged = older.between(since, math.inf)
            if len(unchanged) >= needed:
                older, change = unchanged, None
            yield older.where(slice(-_OLDER_LABELS, None)).labelled(), change
        if len(gold) >= needed:
            yield gold.labelled(), self._change_since_gold(raw, gold)
        if max(len(older), len(gold)) < needed:
            both = older.weighted(np.ones(len(older))).joined(gold)
            yield both.labelled(), self._change_since_gold(raw, both)

    def _change_since_gold(self, raw: Estimate, gold: LabelArrays) -> str | None:
        # Gold with no timestamps is dated by its import, which may be long after it was collected.
        for alert, reason in self._staling_alerts(raw):
            if alert.ended_at is None and ALERT_TYPES[alert.name].kind != "drift":
                return reason
        # The baseline has far more scores than the gold, and shows a fall that is too small yet for an alert.
        usual = self.state.of(raw.segment).profiles.get(raw.dimension, {}).get("bad")
        if usual and raw.judge_mean is not None and usual.exceeded_by(1 - raw.judge_mean, raw.events):
            return "the judge scores this traffic lower than the baseline's"
        known = [name for name in self.books[raw.dimension].reference.members if name.startswith(VARIANT)]
        if known and (unknown := [name for name in self._variants_in(raw) if name not in known]):
            return f"they hold nothing of {unknown[0]}"
        made_at = float(np.median(gold.times))
        since, change = max(self._changes(raw, known), default=(-math.inf, None))
        undated = made_at > self.now + self.rollups.step
        return change if undated or since > made_at else None

    def _changes(self, raw: Estimate, known_variants: Sequence[str]) -> Iterator[tuple[float, str]]:
        """The time and description of each change in the traffic. An alert's end is a change too."""
        for alert, reason in self._staling_alerts(raw):
            yield alert.onset if alert.ended_at is None else alert.ended_at, reason
        for name in self._variants_in(raw):
            first_at = self.state.segments[name].first_at
            if name not in known_variants and first_at > (self.state.first_event or 0) + HOUR:
                yield first_at, f"{name} has appeared since"

    def _staling_alerts(self, raw: Estimate) -> Iterator[tuple[AlertRow, str]]:
        for alert in self.alerts:
            same_segment = ALL_TRAFFIC in (alert.segment, raw.segment) or alert.segment == raw.segment
            reason = ALERT_TYPES[alert.name].stale_because
            if reason and alert.dimension in (None, raw.dimension) and same_segment:
                yield alert, reason

    def _variants_in(self, raw: Estimate) -> list[str]:
        if raw.segment.startswith(VARIANT):
            return []
        return [name for name in variants(self.state) if self.state.segments[name].last_at >= raw.period[0]]


def estimates_until(
    db: Database, settings: Settings, app: str, length: str, end: float
) -> dict[str, Estimate]:
    """By dimension, for all traffic in a period that is none of the windows, with today's labels."""
    analysis = settings.analysis.model_copy(update={"windows": (length,)})
    state = AnalysisState.from_rows(results.state_rows(db, app))
    estimator = Estimator(
        settings=analysis,
        app=app,
        now=end,
        rollups=Rollups(db, analysis, app, state),
        state=state,
        books={
            name: load_book(db, analysis, app, name, version, [(-math.inf, end)])
            for name, version in state.judges.items()
        },
        verdict_books=load_verdict_books(db, settings, app, state.judges, recent=end - seconds(length)),
        gold_version=labels.gold_version(db, app),
        alerts=[each for each in alerts.recent(db, _ALERTS_READ, app) if each.onset < end],
    )
    return {each.dimension: each for each in estimator.estimates(ALL_TRAFFIC) if each.value is not None}
