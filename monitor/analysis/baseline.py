"""Forms and grows the period that counts as normal, and fits the detectors' profiles to it."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from sqlite_utils import Database

from monitor.analysis.estimates.label_arrays import LabelBook
from monitor.analysis.results import ALL_TRAFFIC, AppBaseline, Norm
from monitor.analysis.rollups import TRAFFIC, Rollups
from monitor.analysis.segments import variants
from monitor.analysis.state import AnalysisState
from monitor.config.alert_types import ALERT_RULES, ALERT_TYPES
from monitor.config.analysis import AnalysisSettings
from monitor.stats import tally
from monitor.stats.profile import Profile, fit_profile
from monitor.stats.rates import Floats, Interval, labels_only_rate, ppi_rate
from monitor.stats.windowed import LabelArrays
from monitor.store.analysis import alerts
from monitor.store.analysis.baselines import Baseline
from monitor.times import DAY, HOUR, WEEK, Period, clock, floor_to, without

# The most to use when the baseline's own period has too few. By default a week's, as weekends differ.
BASELINE_LABELS = 350
_LEAST_GROWTH = 0.1
# A shorter warning may be the daily cycle, which the baseline must learn or it would warn every day.
_DAILY_DIP = 0.75 * DAY
# A new variant that is worse by this many standard deviations stays out of the baseline. That is 2 points of
# labels, or about 4 to a judge of AUROC 0.8.
_WORSE = 0.05


@dataclass
class BaselineKeeper:
    """Changes `baseline` and the state's profiles in memory. The engine saves them."""

    _db: Database
    _settings: AnalysisSettings
    _app: str
    _state: AnalysisState
    _rollups: Rollups
    baseline: Baseline | None

    def adopt(self) -> bool:
        """Switches to a baseline that a person has chosen, if any, and resets the detectors."""
        state = self._state
        if not self.baseline or self.baseline.version == state.baseline_version:
            return False
        state.baseline_version, state.own_periods, state.labels_settled_to = self.baseline.version, {}, {}
        state.verdicts_settled_to = {}
        state.founded_at, state.new_variants = None, []
        for each in (state, *state.segments.values()):
            each.tracks = {}
        labels = state.round_verdicts.get("labels", [])
        state.round_verdicts = {"labels": [e for e in labels if not e.rests_on_baseline(self._settings)]}
        self.fit([TRAFFIC, *state.judges])
        return True

    def form(self, closed_to: float, now: float) -> bool:
        """Forms the first baseline, once the closed steps hold enough distinct questions."""
        state, rollups = self._state, self._rollups
        if self.baseline or state.first_event is None:
            return False
        start = floor_to(state.first_event, rollups.step)
        state.events_for_baseline = rollups.distinct_questions((start, now))
        if rollups.distinct_questions((start, closed_to)) < self._settings.baseline_events:
            return False
        self.baseline = Baseline(
            app=self._app,
            version=1,
            start=start,
            end=closed_to,
            provisional=closed_to - start < WEEK,
            reason="the first traffic",
            created_at=clock.now(),
            last_alert=alerts.last_id(self._db),
        )
        state.baseline_version = 1
        self.fit([TRAFFIC, *state.judges])
        return True

    def grow(self, now: float, limit: float) -> None:
        """Extends a provisional baseline up to `limit`. It lags, so that detectors see a change first."""
        state = self._state
        if not self.baseline or any(each.unwatched_since for each in state.judge_changes.values()):
            return  # It could take in a fall that no detector can see now.
        changed = set()
        period = (self.baseline.start, self.baseline.end)
        if self.baseline.provisional:
            founded_at = state.founded_at = state.founded_at or period[1]
            came = [name for name in variants(state) if state.segments[name].first_at >= founded_at]
            state.new_variants = list(dict.fromkeys(state.new_variants + came))
        if self.baseline.provisional and (end := self._grown_end(period, now, limit)):
            self.baseline = replace(self.baseline, end=end, provisional=end - period[0] < WEEK)
            changed = {TRAFFIC, *state.judges}
        for series in state.judges.keys() - state.judge_changes.keys():
            own = state.own_periods.get(series)
            if own and (end := self._grown_end(own, now, limit)):
                state.own_periods[series] = (own[0], end)
                changed.add(series)
            elif not own and not self._has_profile(series) and self._start_own_period(series, now):
                changed.add(series)
        self.fit(changed)

    def note_new_judge(self, dimension: str) -> None:
        """Records a change of judge as a new version of the baseline."""
        if not self.baseline:
            return
        outcome = (
            "its scores were rebuilt for the same period"
            if self._has_profile(dimension)
            else "too little was rescored, so its scores get a new baseline from the traffic that follows"
        )
        reason = f"the judge of {dimension} became {self._state.judges[dimension]}: {outcome}"
        version = self._state.baseline_version = self.baseline.version + 1
        self.baseline = replace(
            self.baseline, version=version, reason=reason, created_by=None, created_at=clock.now()
        )

    def describe(self, books: Mapping[str, LabelBook], now: float) -> AppBaseline:
        traffic = self._total(TRAFFIC)
        return AppBaseline(
            app=self._app,
            period=self.baseline,
            events=round(tally.sums_of(traffic).count),
            refusal_rate=tally.bad_rate(traffic),
            norms=tuple(self._norm(dimension, book, now) for dimension, book in books.items()),
        )

    def _norm(self, dimension: str, book: LabelBook, now: float) -> Norm:
        settings = self._settings
        total = self._total(dimension)
        scores = tally.sums_of(total)
        norm = Norm(
            dimension=dimension,
            rate=None,
            source=None,
            labels=0,
            judge_mean=None if scores.empty else scores.mean,
            bottom_decile=None if scores.empty else tally.bottom_decile(total),
            left_out=tuple(self._state.worse_variants.get(dimension, ())),
        )
        if (target := settings.target(self._app, dimension)) is not None:
            return replace(norm, rate=Interval(target, target, target), source="target")
        if len(before := self.split_labels(dimension, book, now)[0]) >= settings.min_labels:
            rate = labels_only_rate(before.labelled(), settings.alpha)
            return replace(norm, rate=rate, source="random labels", labels=len(before))
        if len(gold := book.reference.scored(ALL_TRAFFIC)) >= settings.min_labels:
            rate = ppi_rate(gold.labelled(), scores, settings.alpha)
            return replace(norm, rate=rate, source="reference gold", labels=len(gold))
        return norm

    def split_labels(
        self, dimension: str, book: LabelBook, now: float, wanted: int = 0
    ) -> tuple[LabelArrays, LabelArrays]:
        """The random labels that make the baseline, and those after them.

        A baseline that still grows, or had too few labels, takes no more than the older half, as it would
        otherwise absorb a regression that the judge cannot see. It goes on to `wanted`, if later ones allow.
        """
        baseline, needed = self.baseline, self._settings.min_labels
        stream = book.stream.between(baseline.start if baseline else math.inf, now)
        if not baseline or not len(stream):
            return stream, stream
        inside = np.zeros(len(stream), dtype=np.bool_)
        for start, end in self.healthy_parts((baseline.start, math.inf)):
            inside |= (stream.times >= start) & (stream.times < end)
        healthy = self._without_worse_variants(dimension, book, stream.where(inside))
        count, half = len(healthy.between(baseline.start, baseline.end)), len(stream) // 2
        if count < needed:
            count = max(needed, min(half, BASELINE_LABELS))
        elif baseline.provisional:
            count = max(needed, min(half, count))
        before = healthy.where(slice(max(count, min(half, wanted))))
        return before, stream.where(stream.times > before.times.max(initial=-math.inf))

    def awaits_more(self, before: LabelArrays) -> bool:
        """Whether these labels of the baseline are not yet all that it will take."""
        if not self.baseline or self.baseline.provisional:
            return True
        return 0 < len(before) < BASELINE_LABELS and before.times[-1] >= self.baseline.end

    def _without_worse_variants(self, dimension: str, book: LabelBook, rows: LabelArrays) -> LabelArrays:
        """Those that the scores show to be worse, or these labels do, as the judge may not see it."""
        seqs, members, state = book.drawn.draw.seqs, book.drawn.members, self._state
        if not state.new_variants:
            return rows
        assert seqs is not None
        assert rows.seqs is not None
        new = {name: np.isin(rows.seqs, seqs[members.get(name, [])]) for name in state.new_variants}
        kept = np.ones(len(rows), dtype=np.bool_)
        norm = rows.labels[rows.returned & ~np.any([~kept, *new.values()], axis=0)]
        for name, own in new.items():
            labels = rows.labels[own & rows.returned]
            compared = len(labels) and len(norm) >= self._settings.min_labels
            worse = compared and labels.mean() < norm.mean() - _WORSE * norm.std()
            if worse or name in state.worse_variants.get(dimension, ()):
                kept &= ~own
        return rows.where(kept)

    def traffic_growth(self, now: float) -> float:
        """The ratio of last week's traffic to the baseline's, rounded to a power of two and at least 1."""
        recent = self._rollups.distinct_questions((now - WEEK, now)) * DAY / WEEK
        return 2.0 ** round(math.log2(max(1, recent / self._usual_questions_a_day)))

    def time_for(self, questions: int) -> float:
        """The seconds in which the baseline's traffic asks this many distinct questions."""
        return questions / self._usual_questions_a_day * DAY

    @property
    def _usual_questions_a_day(self) -> float:
        usual = self._state.profiles.get(TRAFFIC, {}).get("bad")
        return usual.events_per_day if usual else math.inf

    def healthy_parts(self, period: Period) -> list[Period]:
        """The parts of the period in which no serious or lasting quality alert fired."""
        last_alert, troubled = self.baseline.last_alert if self.baseline else 0, []
        for alert in alerts.after(self._db, self._app, last_alert, period[1]):
            ended_at = math.inf if alert.ended_at is None else alert.ended_at
            alert_type = ALERT_TYPES[alert.name]
            brief = not alert_type.critical and ended_at - alert.onset < _DAILY_DIP
            if alert_type.kind == "quality" and not brief:
                troubled.append((floor_to(alert.onset, self._rollups.step), ended_at))
        return without(period, troubled)

    def periods_of(self, series: str) -> list[Period]:
        if not self.baseline:
            return []
        start, end = self._state.own_periods.get(series, (self.baseline.start, self.baseline.end))
        return self.healthy_parts((max(start, self._source_since(series)), end))

    def _source_since(self, series: str) -> float:
        source = self._state.score_sources.get(series)
        return (source and source.since) or -math.inf

    def _grown_end(self, period: Period, now: float, limit: float) -> float | None:
        start, end = period
        new_end = floor_to(min(limit, now - min(DAY, (now - start) / 2), start + WEEK), self._rollups.step)
        worthwhile = new_end - end >= _LEAST_GROWTH * (end - start) or new_end - start >= WEEK
        return new_end if new_end > end and worthwhile else None

    def _has_profile(self, series: str) -> bool:
        return "bad" in self._state.profiles.get(series, {})

    def _start_own_period(self, series: str, now: float) -> bool:
        """Starts a separate baseline period for a judge with too few scores in the app's baseline."""
        since = self.baseline.start if self.baseline else now
        since = max(
            since, now - 4 * WEEK, self._state.judges_since.get(series, since), self._source_since(series)
        )
        starts, tallies = self._rollups.read(ALL_TRAFFIC, series, *self.healthy_parts((since, now)))
        if tally.distinct_events(tallies.sum(axis=0)) < self._settings.baseline_events // 2:
            return False
        self._state.own_periods[series] = (float(starts[0]), now)
        return True

    def fit(self, all_series: Iterable[str]) -> None:
        """Leaves out a new judge whose rollups are not ready. It is fitted once they are."""
        for series in all_series:
            change, periods = self._state.judge_changes.get(series), self.periods_of(series)
            if change and (change.missing or change.unwatched_since is not None):
                continue
            worse = self._state.worse_variants[series] = self._worse_variants(series, periods)
            for segment in [ALL_TRAFFIC, *variants(self._state)]:
                own = {} if segment in worse else self._profiles(segment, series, periods)
                self._state.of(segment).profiles[series] = own

    def _worse_variants(self, series: str, periods: list[Period]) -> list[str]:
        """The new variants that are worse than the traffic that the baseline began with."""
        if not (new := self._state.new_variants):
            return []
        starts, tallies = self._read_without(new, series, periods)
        norm = fit_profile(starts, tallies, "bad", HOUR)
        if not norm or norm.events < self._settings.baseline_events // 2:
            return []
        limit = norm.mean + _WORSE * math.sqrt(norm.variance)
        # All its traffic so far tells more than the little that the baseline has reached.
        since = self.healthy_parts((periods[0][0], periods[-1][1] + DAY))
        totals = {name: self._rollups.total(name, series, *since) for name in new}
        return [name for name, total in totals.items() if (tally.share_of(total, "bad") or 0) > limit]

    def _read_without(self, names: list[str], series: str, periods: list[Period]) -> tuple[Floats, Floats]:
        """The steps of all traffic, less these variants' part."""
        parts = [self._rollups.read(name, series, *periods) for name in (ALL_TRAFFIC, *names)]
        if not names:
            return parts[0]
        starts = np.unique(np.concatenate([own for own, _ in parts]))
        rest = np.zeros((len(starts), tally.SIZE))
        for index, (own, tallies) in enumerate(parts):
            np.add.at(rest, np.searchsorted(starts, own), -tallies if index else tallies)
        return starts, np.where(rest > 1e-6, rest, 0)  # Rounding leaves crumbs.

    def _total(self, series: str) -> Floats:
        worse = self._state.worse_variants.get(series, [])
        total: Floats = self._read_without(worse, series, self.periods_of(series))[1].sum(axis=0)
        return total

    def _profiles(self, segment: str, series: str, periods: list[Period]) -> dict[str, Profile]:
        starts, tallies = self._rollups.read(segment, series, *periods)
        offered = tally.distinct_events(tallies.sum(axis=0))
        if not segment and (worse := self._state.worse_variants[series]):
            starts, tallies = self._read_without(worse, series, periods)
        # What is left out must not lower the rate of events, which the thresholds allow for.
        kept = tally.distinct_events(tallies.sum(axis=0)) / offered if offered else 1
        span = kept * sum(end - start for start, end in periods)
        signals = {
            rule.signal
            for _, rule in ALERT_RULES
            if rule.on_scores == bool(series) and (rule.per_variant or not segment)
        }
        fitted = (fit_profile(starts, tallies, signal, span) for signal in sorted(signals))
        # Half the usual number of events is enough, as refusals and skipped retrievals have no score.
        return {
            each.signal: each
            for each in fitted
            if each and each.events >= self._settings.baseline_events // 2
        }
