"""The jobs that take an app from one judge to the next. The earlier judge's rollups stay until the end."""

import math
from dataclasses import replace
from functools import partial

from monitor.analysis.rollups import BATCH, NO_STEPS
from monitor.analysis.state import JudgeChange
from monitor.analysis.step import Step
from monitor.config import seconds
from monitor.store.analysis import rollups
from monitor.times import DAY, HOUR, WEEK, Period, floor_to


def advance(step: Step) -> bool:
    """Takes one dimension to the next stage of its change, if any is ready for that."""
    state, active, rescoring = step.state, step.premises.judges, step.premises.rescoring
    for dimension in state.judges | dict(active):
        if state.judges.get(dimension) != active.get(dimension):
            _adopt(step, dimension, active.get(dimension))
            return True
    for dimension, change in state.judge_changes.items():
        rescored = "all" if dimension not in rescoring else "baseline" if rescoring[dimension] else None
        if rescored and change.rescored not in (rescored, "all"):
            _plan_rebuild(step, dimension, change, rescored)
            return True
        watching = change.unwatched_since is None
        if change.rescored and not change.missing and (change.rescored == "all" or not watching):
            _take_over(step, dimension, change)
            return True
    return False


def rebuild(step: Step) -> bool:
    """Adds a batch of rescored events to a new judge's rollups."""
    for dimension, change in step.state.judge_changes.items():
        if not change.missing:
            continue
        (start, end), *later = change.missing
        cursor, stop = step.cursor._replace(time=start), end
        if (last := rollups.nth_timestamp(step.db, step.app, cursor, end, BATCH)) is not None:
            whole_rounds = floor_to(last, step.settings.analysis.round_seconds)  # Repeats are found by round.
            stop = whole_rounds if whole_rounds > start else math.nextafter(last, math.inf)
        rows = rollups.rows_between(step.db, step.app, cursor, stop)
        step.rollups.add_scores(rows, step.segments.of, dimension)
        step.writes.append(
            partial(rollups.clear_late_scores, dimension=dimension, seqs=[r.seq for r in rows])
        )
        change.missing = [(stop, end), *later] if stop < end else later
        return True
    return False


def _adopt(step: Step, dimension: str, version: str | None) -> None:
    """Stops watching the dimension: until its baseline is rebuilt, or for good if it has no judge."""
    state = step.state
    under_way = state.judge_changes.pop(dimension, JudgeChange(state.judges.get(dimension), step.now, None))
    state.own_periods.pop(dimension, None)
    for each in (state, *state.segments.values()):
        each.profiles.pop(dimension, None)
        # The tests start again, but an alert that fires needs the new judge's evidence of a recovery.
        tracks = each.tracks.get(dimension, {}).items()
        each.tracks[dimension] = {name: replace(t, weight=0, bad=0) for name, t in tracks if t.cusum.firing}
    if version:
        since = under_way.unwatched_since or step.now
        state.judges[dimension] = version
        state.judge_changes[dimension] = JudgeChange(under_way.earlier, under_way.earlier_whole_to, since)
    else:
        del state.judges[dimension]
        step.writes.append(partial(rollups.delete_other_judges, series=dimension, kept=""))
        step.dropped_alerts = [row for row in step.open_alerts if row.dimension == dimension]
        for verdicts in state.round_verdicts.values():
            verdicts[:] = [each for each in verdicts if each.dimension != dimension]
    step.conclude()


def _plan_rebuild(step: Step, dimension: str, change: JudgeChange, rescored: str) -> None:
    """Clears the periods that can now be built. After a rollback, those are only what the judge missed."""
    state, baseline, version = step.state, step.keeper.baseline, step.state.judges[dimension]
    recent = change.unwatched_since or step.now
    if rescored == "all":
        recent = min(recent, floor_to(step.now - seconds(step.settings.analysis.longest_window), DAY))
    if not baseline:
        recent = min(recent, state.first_event or recent)
    periods: list[Period] = [(recent, math.inf)]
    if baseline and baseline.start < recent:
        periods.insert(0, (baseline.start, min(recent, max(baseline.end, baseline.start + WEEK))))
    first = change.earlier_whole_to if version == change.earlier else -math.inf
    change.rescored, change.missing = rescored, []
    for start, end in periods:  # In whole hours, as the widest rollups are.
        hours = floor_to(max(start, first), HOUR), step.now if math.isinf(end) else floor_to(end, HOUR)
        if hours[0] < hours[1]:
            change.missing.append(hours)
            step.writes.append(
                partial(rollups.delete_period, series=dimension, version=version, period=hours)
            )
    step.writes.append(partial(rollups.clear_late_scores, dimension=dimension))


def _take_over(step: Step, dimension: str, change: JudgeChange) -> None:
    """Fits the baseline to the new rollups, and shows the detectors what they have missed."""
    state, since, version = step.state, change.unwatched_since, step.state.judges[dimension]
    change.unwatched_since = None
    if change.rescored == "all":
        del state.judge_changes[dimension]
        step.writes.append(partial(rollups.delete_other_judges, series=dimension, kept=version))
    step.keeper.fit([dimension])
    if since is not None:
        if version != change.earlier:
            state.judges_since[dimension] = since
        step.keeper.note_new_judge(dimension)
        period = (floor_to(since, step.rollups.step), step.now)
        segments = {watch.segment for watch in step.watches if watch.series == dimension}
        missed = step.rollups.history(segments, dimension, period)
        step.rollups.unseen = NO_STEPS.plus(
            [e for e in step.rollups.stored_unseen() if e.series != dimension]
        )
        step.observe(missed)
    step.conclude()
