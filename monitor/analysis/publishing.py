"""The jobs that read labels: estimates, the label checks, and the results that reports and pages show."""

import math
import time
from dataclasses import replace
from functools import partial

from monitor.analysis import score_sources, segment_watch
from monitor.analysis.checks.labels import LabelCheck
from monitor.analysis.checks.scores import budget_of
from monitor.analysis.estimates.estimator import Estimator
from monitor.analysis.estimates.label_arrays import (
    BASELINE_VERDICTS,
    LabelBook,
    load_book,
    load_verdict_books,
)
from monitor.analysis.reported import REPORTED, summarise
from monitor.analysis.results import ALL_TRAFFIC, AlertState, Estimate
from monitor.analysis.snapshot import BASELINE, ESTIMATES, LABELS, UNWATCHED, alert_of
from monitor.analysis.step import Step
from monitor.config import seconds
from monitor.config.alert_types import REGRESSED_BY_LLM
from monitor.config.evaluators import VERDICT
from monitor.labels.health import label_health
from monitor.store import labels
from monitor.store import verdicts as stored_verdicts
from monitor.store.analysis import alerts, results, rollups
from monitor.store.analysis.results import Point
from monitor.store.intake import counts
from monitor.times import DAY, WEEK, Period, floor_to

_LABELS_READ = 60 * DAY
_ALERTS_RECALLED = 200
_REST_PER_SECOND_OF_WORK = 20


class Publisher:
    """It remembers one app's labels, and what has been published of that app."""

    def __init__(self) -> None:
        self.outdated = True
        self._live = False
        self._books: dict[str, LabelBook] = {}
        self._books_mark: object = None  # It changes with the labels.
        self._books_current = False
        self._verdict_books: dict[str, LabelBook] = {}
        self._verdicts_mark: object = None
        self._verdicts_rest_until = 0.0
        self._gold_version = 0
        self._checked: object = None  # What the label checks saw, if they ran on the published estimates.
        self._health_round: float | None = None  # When the health of the labels in the books was published.
        self._summarised: object = None
        self._rests_until = 0.0

    def look_for_labels(self, *, live: bool) -> None:
        self._books_current, self._live = False, live

    def start_again(self) -> None:
        """Reads the labels again, as their scores or their baseline have changed."""
        self.outdated, self._books_current, self._books_mark = True, False, None
        self._verdicts_mark = None

    def check_round(self, step: Step) -> None:
        self._read_labels(step)
        self._check_labels(step, self._estimate(step, [ALL_TRAFFIC]))
        self.outdated = True

    def publish(self, step: Step, *, caught_up: bool) -> bool:
        settings, this_round = step.settings, floor_to(step.now, step.settings.analysis.round_seconds)
        self._read_labels(step)
        seen = (self._books_mark, self._verdicts_mark, step.open_alerts)
        if not self.outdated and (not caught_up or seen == self._checked):
            return False
        found = self._estimate(step, [ALL_TRAFFIC, *sorted(step.state.segments)])
        # In a backlog, labels are checked only once a round, so alerts do not depend on processing speed.
        if caught_up:
            self._check_labels(step, found)
            step.conclude()
        if caught_up and self._health_round != this_round:
            self._health_round = this_round
            step.results["labels"] = LABELS.dump_json(label_health(step.db, settings, step.app, end=step.now))
        if changing := step.state.judge_changes:  # The earlier judge's last estimates stand until the end.
            earlier = ESTIMATES.validate_json(results.result(step.db, "estimates", step.app) or "[]")
            found += [each for each in earlier if each.dimension in changing]
            found.sort(key=lambda each: (each.segment, seconds(each.window), each.dimension))
        step.results["estimates"] = ESTIMATES.dump_json(tuple(found))
        step.results["baseline"] = BASELINE.dump_json(step.keeper.describe(self._books, step.now))
        unwatched = (
            *step.segments.unwatched(step.app),
            *segment_watch.unwatched(step.state, step.app, step.now),
            *score_sources.unwatched(step.state, step.app),
        )
        step.results["unwatched"] = UNWATCHED.dump_json(unwatched)
        self.outdated, self._checked = False, seen if caught_up else None
        return True

    def summarise_reported(self, step: Step, *, final: bool) -> bool:
        """Summarises feedback, latency and cost, in a twentieth of the analysis's time at most."""
        began = time.monotonic()
        # Late events and late feedback leave the time as it is, but they change the counts.
        mark = (step.now, counts.by_app(step.db).get(step.app))
        if mark == self._summarised or (began < self._rests_until and not final):
            return False
        found = summarise(step.db, step.settings.analysis, step.app, step.state.segments, step.now)
        step.results["reported"], self._summarised = REPORTED.dump_json(tuple(found)), mark
        self._rests_until = began + _REST_PER_SECOND_OF_WORK * (time.monotonic() - began)
        return True

    def _read_labels(self, step: Step) -> None:
        if self._books_current:
            return
        db, app, settings, baseline = step.db, step.app, step.settings.analysis, step.keeper.baseline
        self._books_current, self._gold_version = True, labels.gold_version(db, app)
        self._read_verdicts(step)
        mark = (self._gold_version, rollups.labelling_mark(db, app))
        if mark == self._books_mark:
            return
        recent = step.now - max(_LABELS_READ, seconds(settings.longest_window) + DAY)
        periods: list[Period] = [(recent, math.inf)]
        if baseline and baseline.start <= recent:
            end = min(recent, max(baseline.end, baseline.start + _LABELS_READ))
            periods.insert(0, (baseline.start - 1, end))
        judges = step.state.judges.items()
        self._books = {name: load_book(db, settings, app, name, version, periods) for name, version in judges}
        self._books_mark, self._health_round = mark, None

    def _read_verdicts(self, step: Step) -> None:
        """Verdicts come all day, so reading them again takes a twentieth of the analysis's time at most."""
        mark, baseline, began = stored_verdicts.mark(step.db), step.keeper.baseline, time.monotonic()
        resting = self._live and self._verdicts_mark and began < self._verdicts_rest_until
        if mark == self._verdicts_mark or resting:
            return
        self._verdict_books = load_verdict_books(
            step.db,
            step.settings,
            step.app,
            step.state.judges,
            recent=step.now - max(WEEK, seconds(step.settings.analysis.longest_window)) - DAY,
            start=baseline.start if baseline else math.inf,
        )
        self._verdicts_mark = mark
        self._verdicts_rest_until = began + _REST_PER_SECOND_OF_WORK * (time.monotonic() - began)

    def _estimate(self, step: Step, segments: list[str]) -> list[Estimate]:
        """Estimates these segments, and adds the points for charts."""
        estimator = Estimator(
            settings=step.settings.analysis,
            app=step.app,
            now=step.now,
            rollups=step.rollups,
            state=step.state,
            books=self._books,
            verdict_books=self._verdict_books,
            gold_version=self._gold_version,
            alerts=alerts.recent(step.db, _ALERTS_RECALLED, step.app),
        )
        found = [each for segment in segments for each in estimator.estimates(segment)]
        points = [
            (e.dimension, e.window, Point(step.now, e.basis, e.value, e.low, e.high, e.judge_mean))
            for e in found
            if e.segment == ALL_TRAFFIC and e.value is not None and e.judge_mean is not None
        ]
        round_end = -floor_to(-step.now, step.settings.analysis.round_seconds)
        step.writes.append(partial(results.save_points, round_end=round_end, points=points))
        return found

    def _check_labels(self, step: Step, estimates: list[Estimate]) -> None:
        settings, state, verdicts = step.settings.analysis, step.state, []
        budget = budget_of(settings, sum(len(book.stream) > 0 for book in self._books.values()))
        longest = {
            e.dimension: e.by_labels or e
            for e in estimates
            if (e.window, e.segment) == (settings.longest_window, "")
        }
        for dimension, book in self._books.items():
            check = _check(step, dimension, book)
            regressed, settled_to = check.regressed(budget, state.labels_settled_to.get(dimension, -math.inf))
            if math.isfinite(settled_to):
                state.labels_settled_to[dimension] = settled_to
            verdicts.append(regressed)
            if dimension in state.judge_changes:  # The other checks need scores, so they stay as they are.
                own = (each for each in state.round_verdicts.get("labels", []) if each.dimension == dimension)
                verdicts += [replace(e, waiting_for="its new judge to rescore the labels") for e in own][1:]
                continue
            if (estimate := longest.get(dimension)) is None or estimate.basis == "none":
                state.stale_at.pop(dimension, None)
            elif estimate.basis == "stale":
                state.stale_at[dimension] = (step.now, self._gold_version)
            stale_at, gold_version = state.stale_at.get(dimension, (-math.inf, 0))
            stale_at = stale_at if gold_version == self._gold_version else -math.inf
            verdicts += [check.degraded(), check.stale(estimate, stale_at)]
        state.round_verdicts["labels"] = verdicts
        self._check_llm(step)
        unchecked = AlertState(name="RagQueryDrift", app=step.app, measure="drifted_share")
        state.round_verdicts.setdefault("drift", [replace(unchecked, waiting_for="its first check")])

    def _check_llm(self, step: Step) -> None:
        settings, settled, found = step.settings.analysis, step.state.verdicts_settled_to, []
        books = self._verdict_books if VERDICT in step.settings.evaluators.use else {}
        labelled = any(
            e.name == "RagQualityRegressed" and e.armed for e in step.state.round_verdicts["labels"]
        )
        for dimension, book in books.items():
            check = _check(step, dimension, book, BASELINE_VERDICTS)
            budget = budget_of(settings, len(books))
            state, settled_to = check.regressed_by_llm(
                book.model, budget, settled.get(dimension, -math.inf), beside_labels=labelled
            )
            if math.isfinite(settled_to):
                settled[dimension] = settled_to
            found.append(state)
        step.state.round_verdicts["llm"] = found
        if VERDICT not in step.settings.evaluators.use:  # Someone has turned the LLM off.
            step.dropped_alerts += [row for row in step.open_alerts if row.name == REGRESSED_BY_LLM]


def _check(step: Step, dimension: str, book: LabelBook, wanted: int = 0) -> LabelCheck:
    before, after = step.keeper.split_labels(dimension, book, step.now, wanted)
    return LabelCheck(
        settings=step.settings.analysis,
        app=step.app,
        dimension=dimension,
        now=step.now,
        stream=book.stream.between(-math.inf, step.now),
        before=before,
        after=after,
        growing=step.keeper.awaits_more(before),
        open_alerts={alert.key: alert for alert in map(alert_of, step.open_alerts)},
    )
