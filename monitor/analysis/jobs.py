"""The jobs that a step can do for one app. Each returns whether it was due, and none writes to the store."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from sqlite_utils import Database

from monitor.analysis import judge_change, score_sources, segment_watch
from monitor.analysis.checks.late import LateCheck
from monitor.analysis.drift.check import check_drift
from monitor.analysis.publishing import Publisher
from monitor.analysis.results import AlertState
from monitor.analysis.rollups import BATCH, NO_STEPS, RecentHours, RepeatFinder, Steps
from monitor.analysis.state import AnalysisState
from monitor.analysis.step import Premises, Step
from monitor.config import Settings, seconds
from monitor.store import events
from monitor.store.analysis import results, rollups, segment_tracks
from monitor.store.analysis.rollups import Cursor, Row
from monitor.times import DAY, HOUR, WEEK, clock, floor_to

# An app whose time is this near the clock's, or moves no more in one pass, is not working off a backlog.
GRACE_SECONDS = 300
_REREAD = 50_000  # The most events of the current round to reread after a restart, to recognise repeats.
_HOURS_KEPT = 90 * DAY
_STEPS_KEPT = 2 * DAY  # In addition to the longest window.
_ROUNDS_OF_HISTORY = 720


@dataclass(slots=True)
class Goal:
    """How far one pass over an app is to get."""

    until: float
    final: bool = False  # No more events will come, so the unfinished step and round are checked too.
    live: bool = False
    backlog: bool = False  # Much traffic still waits to be read or scored.
    out_of_time: bool = False  # All that is left to do is to publish what there is, and to let it page.


class AppAnalysis:
    def __init__(self, db: Database, settings: Settings, app: str, cursor: Cursor) -> None:
        self._db, self._settings, self._app = db, settings, app
        self._round = settings.analysis.round_seconds
        self.cursor, self.rows = cursor, results.state_rows(db, app)  # As they are stored.
        self.state = AnalysisState.from_rows(self.rows)
        self._publisher, self._recent_hours = Publisher(), RecentHours(settings.analysis)
        self._goal, self._began_at, self._settled_seq = Goal(-math.inf), cursor.time, 0
        self._moved_at, self._finished = clock.now(), False
        self._late_scores_turn = True
        self._repeats = RepeatFinder(self._round)
        if math.isfinite(cursor.time):
            start = cursor._replace(time=floor_to(cursor.time, self._round))
            end = rollups.nth_timestamp(db, app, start, cursor.time, _REREAD)
            self._repeats.mark(rollups.rows_between(db, app, start, end or cursor.time))
        self._repeats.last_contexts = self.state.last_contexts

    def work(self, premises: Premises, goal: Goal) -> Step | None:
        """Does the first job that is due. It changes `state`, and returns what else is to be stored."""
        step = Step(self._db, self._settings, self._app, self.state, premises, self._recent_hours)
        publisher = self._publisher
        if goal is not self._goal:
            self._goal, self._began_at = goal, step.now
            self._settled_seq = events.settled_traffic_seq(self._db, max(goal.until, step.now))
            publisher.look_for_labels(live=goal.live)
        if math.isinf(step.now):
            return step if self._start(step) else None
        if goal.out_of_time:
            return step if publisher.publish(step, caught_up=False) or self._release_alerts(step) else None
        # Live traffic goes before a new judge's rollups. A backlog waits for them, to be watched by it.
        behind = goal.final or goal.until - step.now > self._round
        if (
            self._adopt_baseline(step)
            or self._add_late_scores(step)
            or judge_change.advance(step)
            or segment_watch.learn(step)
            or (behind and judge_change.rebuild(step))
        ):
            publisher.start_again()
            self._recent_hours.forget()  # A change of judge deletes rollups.
            return step
        jobs: Sequence[Callable[[Step], bool]] = (
            self._check_drift,
            self._check_labels,
            self._add_late_events,
            self._add_new_events,
            self._close_open_step,
            partial(publisher.publish, caught_up=True),
            self._release_alerts,
            partial(publisher.summarise_reported, final=goal.final),
            judge_change.rebuild,
        )
        return step if any(job(step) for job in jobs) else None

    def _start(self, step: Step) -> bool:
        nowhere = Cursor(seq=self._settled_seq)
        if (first := rollups.nth_timestamp(step.db, step.app, nowhere, self._goal.until, 1)) is None:
            return False
        step.cursor = nowhere._replace(time=first)
        step.state.judges.update(step.premises.judges)
        return True

    def _adopt_baseline(self, step: Step) -> bool:
        if adopted := step.keeper.adopt():
            step.conclude()
        return adopted

    def _check_drift(self, step: Step) -> bool:
        state, baseline = step.state, step.keeper.baseline
        if state.round_due is None or state.round_due > step.now or state.drift_checked:
            return False
        verdict = AlertState(name="RagQueryDrift", app=step.app, measure="drifted_share")
        if baseline:
            check = check_drift(step.db, step.settings, step.app, (baseline.start, baseline.end), step.now)
            step.writes.append(check.save)
            # Drift is detected some time after it begins, so its onset is put one round earlier.
            found, since = check.result, check.result.suspect_since
            verdict = replace(verdict, value=found.share, firing=found.drifted, waiting_for=found.waiting_for)
            verdict = replace(verdict, onset=None if since is None else since - self._round)
        state.round_verdicts["drift"] = [verdict if baseline else replace(verdict, waiting_for="a baseline")]
        state.drift_checked = True
        step.segments.expire(step.now)
        self._expire_rollups(step)
        step.end_withdrawn_variants()
        step.conclude()
        return True

    def _expire_rollups(self, step: Step) -> None:
        state, now, baseline = step.state, step.now, step.keeper.baseline
        if baseline and (state.tidied_at is None or now - state.tidied_at >= DAY):
            state.tidied_at, state.traffic_growth = now, step.keeper.traffic_growth(now)
            longest = seconds(step.settings.analysis.longest_window)
            expire = partial(rollups.expire_rollups, kept=(floor_to(baseline.start, HOUR), baseline.end))
            step.writes += [
                partial(segment_tracks.expire, before=now - segment_watch.KEPT_FOR),
                partial(expire, widest=HOUR - 1, before=now - longest - _STEPS_KEPT),
                partial(expire, widest=HOUR, before=now - max(_HOURS_KEPT, longest + DAY)),
                partial(
                    results.expire_history,
                    before=now - _HOURS_KEPT,
                    hourly_before=now - _ROUNDS_OF_HISTORY * self._round,
                ),
            ]

    def _check_labels(self, step: Step) -> bool:
        """Ends the round, and grows the baseline up to the start of any possible trouble."""
        if not step.state.drift_checked:
            return False
        step.state.round_due, step.state.drift_checked = None, False
        self._publisher.check_round(step)
        # The evidence of a withdrawn variant would never be cleared.
        onsets = [w.suspected_since for w in step.watches if not step.segments.withdrawn(w.segment, step.now)]
        verdicts = step.state.round_verdicts
        onsets += [e.onset for e in verdicts["labels"] if e.name == "RagQualityRegressed" and e.firing]
        onsets += [each.onset for each in verdicts["llm"] if each.firing]
        # A topic began somewhere in the window. A baseline that held its start would hide the rest.
        window = step.keeper.time_for(step.settings.drift.window_size)
        onsets += [each.onset - window for each in verdicts["drift"] if each.onset is not None]
        score_sources.choose(step.state, step.now)
        step.keeper.grow(step.now, min((each for each in onsets if each is not None), default=step.now))
        del step.watches
        step.conclude()
        return True

    def _add_late_scores(self, step: Step) -> bool:
        """They take turns with new events, which a steady trickle of them would else hold up."""
        if not self._late_scores_turn:
            return False
        for dimension in sorted(step.state.judges.keys() - step.state.judge_changes.keys()):
            if seqs := rollups.late_scores(step.db, step.app, dimension, BATCH):
                step.writes.append(partial(rollups.clear_late_scores, dimension=dimension, seqs=seqs))
                rows = rollups.rows_of(step.db, seqs)
                self._observe(step, step.rollups.add_scores(rows, step.segments.of, dimension), late=True)
                self._late_scores_turn = len(seqs) == BATCH or self._goal.final
                return True
        return False

    def _add_late_events(self, step: Step) -> bool:
        if step.cursor.seq >= self._settled_seq:
            return False
        last_seq = min(self._settled_seq, step.cursor.seq + BATCH)
        rows = rollups.late_rows(step.db, step.app, step.cursor, last_seq)
        step.cursor = step.cursor._replace(seq=last_seq)
        if rows:
            for change in step.state.judge_changes.values():
                change.earlier_whole_to = min(change.earlier_whole_to, rows[0].timestamp)
            self._observe(step, self._add(step, rows, RepeatFinder(self._round)), late=True)
        return True

    def _add_new_events(self, step: Step) -> bool:
        """Moves towards the goal by at most a batch, and no further than the end of the round."""
        state, width, end = step.state, step.rollups.step, self._goal.until
        self._late_scores_turn = True
        if step.now >= end:
            return False
        nth_time = partial(rollups.nth_timestamp, step.db, step.app, step.cursor)
        if state.round_due is None and (first := nth_time(end, 1)) is not None:
            state.round_due = floor_to(first, self._round) + self._round
        end = end if state.round_due is None else min(end, state.round_due)
        if (last := nth_time(end, BATCH)) is not None:
            end = math.nextafter(last, math.inf)
        missing = max(1, step.settings.analysis.baseline_events - state.events_for_baseline)
        if not step.keeper.baseline and (last := nth_time(end, missing)) is not None:
            end = min(end, floor_to(last, width) + width)  # This step may complete the first baseline.
        rows = rollups.rows_between(step.db, step.app, step.cursor, end)
        closes_a_step, step.cursor = floor_to(end, width) > step.now, step.cursor._replace(time=end)
        if rows or closes_a_step:
            self._observe(step, self._add(step, rows, self._repeats))
        state.last_contexts, self._moved_at = self._repeats.last_contexts, clock.now()
        return True

    def _close_open_step(self, step: Step) -> bool:
        """Checks the last step of a log, or of an app gone quiet, which else waits for the next event."""
        goal, waited = self._goal, clock.now() - self._moved_at
        quiet = goal.live and not goal.backlog and waited > step.rollups.step
        if self._finished or not (goal.final or quiet):
            return False
        self._observe(step, NO_STEPS, closed_to=step.now)
        self._finished = True
        if goal.final:
            step.state.round_due = step.now
        return True

    def _release_alerts(self, step: Step) -> bool:
        """An app that is analysed as far as it can be is in no backlog, so its trouble still goes on."""
        goal, near = self._goal, GRACE_SECONDS + step.rollups.step
        steady = not goal.backlog and not goal.out_of_time and step.now - self._began_at < near
        current = steady or clock.now() - step.now < near
        step.release = goal.live and current and any(row.held for row in step.open_alerts)
        return step.release

    def _add(self, step: Step, rows: Sequence[Row], repeats: RepeatFinder) -> Steps:
        state, baseline, segments = step.state, step.keeper.baseline, []
        for row in rows:
            gap = 0.0 if state.last_event is None else row.timestamp - state.last_event
            # A week's gap before the first baseline means that the earlier events had a wrong clock.
            if state.first_event is None or (not baseline and gap > WEEK):
                state.first_event = row.timestamp
            elif gap > state.longest_gap and (not baseline or baseline.provisional):
                state.longest_gap = gap
            if gap >= 0:
                state.last_event = row.timestamp
            segments.append(list(step.segments.admit(row)))
        score_sources.count(state, rows)
        unbuilt = {dimension: change.missing for dimension, change in state.judge_changes.items()}
        added = step.rollups.add_events(rows, segments, repeats, unbuilt)
        segment_watch.watch(step, rows)
        return added

    def _observe(
        self, step: Step, added: Steps, *, late: bool = False, closed_to: float | None = None
    ) -> None:
        """Shows the detectors the steps that are finished, and keeps the open one for later."""
        closed_to = floor_to(step.now, step.rollups.step) if closed_to is None else closed_to
        if late:
            long_gone = partial(step.segments.long_gone, now=closed_to)
            check = LateCheck(step.app, closed_to, step.rollups.step, step.rollups.history, long_gone)
            past, added = added.split(closed_to)
            for index, watch in enumerate(step.watches):
                step.watches[index], trouble = check.review(watch, past)
                step.past_trouble += trouble
        finished, step.rollups.unseen = added.plus(step.rollups.stored_unseen()).split(closed_to)
        step.observe(finished)
        if step.keeper.form(closed_to, step.now):
            step.conclude()
            self._publisher.start_again()
        self._publisher.outdated, self._finished = True, False
