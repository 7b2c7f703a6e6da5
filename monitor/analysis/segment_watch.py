"""Watches each value of the keys in `segment_by` for collapse, whether or not it has estimates."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from monitor.analysis.checks.scores import budget_of
from monitor.analysis.results import AlertState
from monitor.analysis.rollups import TRAFFIC, RepeatFinder, Rollups, Watched
from monitor.analysis.segments import segment_value
from monitor.analysis.state import AnalysisState
from monitor.analysis.step import Step
from monitor.analysis.unwatched import Unwatched
from monitor.config.alert_types import COLLAPSED, Ending
from monitor.stats import segment_collapse
from monitor.stats.detectors import segment_detector
from monitor.stats.segment_collapse import TRACK, Events, Tracks, Turn
from monitor.store import browsing
from monitor.store.analysis import rollups, segment_tracks
from monitor.store.analysis.rollups import Row
from monitor.times import DAY, WEEK

MOST_VALUES = 1_000
KEPT_FOR = 30 * DAY  # After its last event, a value keeps its baseline and its place for this long.
_MOST_REREAD = 50_000
_EVENTS_WITHOUT_IT = 2_000  # After these and a week, a value that pages counts as withdrawn.
_RULES = {rule.on_scores: rule for rule in COLLAPSED.rules}


def learn(step: Step) -> bool:
    """Takes each value's baseline from the app's, whenever that has been replaced or has other scores."""
    state, keys = step.state, _keys(step)
    step.dropped_alerts = [row for row in step.open_alerts if row.key_of_segment not in (None, *keys)]
    due = {name: mark for name, mark in _marks(step).items() if state.segments_learnt.get(name) != mark}
    if not due:
        return bool(step.dropped_alerts)
    for series, mark in due.items():
        state.segments_learnt[series] = mark
        step.writes.append(partial(segment_tracks.clear, series=series))
    read: dict[object, tuple[list[Row], Mapping[str, Watched]]] = {}
    for series in due if keys else ():
        if (periods := tuple(step.keeper.periods_of(series))) not in read:
            latest = partial(browsing.latest_seqs, step.db, step.app, limit=_MOST_REREAD)
            seqs = [seq for period in reversed(periods) for seq in latest(period)]
            rows = [row for row in rollups.rows_of(step.db, seqs[:_MOST_REREAD]) if row.refusal is not None]
            unsaved = Rollups(step.db, step.settings.analysis, step.app, state)
            unsaved.add_events(rows, [()] * len(rows), RepeatFinder(step.settings.analysis.round_seconds), {})
            read[periods] = rows, unsaved.watched
        rows, watched = read[periods]
        for key, values in _values(rows, keys):
            own = _KeyWatch(step, series, key, values, anew=True)
            segment_collapse.learn(own.tracks, own.events(rows, watched[series]))
            own.save()
    return True


def watch(step: Step, rows: Sequence[Row]) -> None:
    """Shows the detectors the events that the step has just added."""
    for key, values in _values(rows, _keys(step)):
        for series in _marks(step):
            _KeyWatch(step, series, key, values).watch(rows, step.rollups.watched[series])


def unwatched(state: AnalysisState, app: str, now: float) -> Iterator[Unwatched]:
    why = f"Only {MOST_VALUES:,} values of a key are watched, and it has more."
    for key, refused_at in state.crowded_keys.items():
        if refused_at > now - 2 * DAY:
            yield Unwatched(app=app, segment=f"{key}=(others)", reason="no_place", description=why)


class _KeyWatch:
    """One series's tracks of the values of one key that have events or fire. The first is the app's."""

    def __init__(
        self, step: Step, series: str, key: str, values: Sequence[str | None], *, anew: bool = False
    ) -> None:
        self._step, self._series, self._key, self._values = step, series, key, values
        paging = [
            row.segment.removeprefix(f"{key}=")
            for row in step.open_alerts
            if (row.key_of_segment, row.dimension or TRAFFIC) == (key, series)
        ]
        names = list(dict.fromkeys(["", *paging, *filter(None, values)]))
        stored = {} if anew else segment_tracks.read(step.db, step.app, series, key, names)
        if new := [name for name in names[1 + len(paging) :] if name not in stored]:
            held = len(paging) if anew else segment_tracks.count(step.db, step.app, series, key)
            if refused := set(new[max(0, MOST_VALUES - held) :]):
                step.state.crowded_keys[key] = step.now
                names = [name for name in names if name not in refused]
        self._names, blank = names, bytes(TRACK.itemsize)
        self.tracks: Tracks = np.frombuffer(b"".join(stored.get(n, blank) for n in names), TRACK).copy()
        self._firing = np.zeros(len(names), np.bool_)
        self._firing[1 : 1 + len(paging)] = True
        # A page outlasts its track, as it does a change of judge, and still needs a recovery.
        lost = self._firing & (self.tracks["level"] == 0)
        self.tracks["level"][lost], self.tracks["last_at"][lost] = 1, step.now

    def events(self, rows: Sequence[Row], watched: Watched) -> Events:
        places = {name: place for place, name in enumerate(self._names)}
        members = np.array([places.get(value, -1) if value else -1 for value in self._values])
        times, width = np.array([row.timestamp for row in rows]), self._step.rollups.step
        # A backfill says nothing of how a value is doing now.
        settings = self._step.settings.analysis
        members[times < self.tracks["last_at"][members] - settings.round_seconds] = -1
        kept = watched.weights > 0
        return Events(times[kept] // width * width, members[kept], watched.weights[kept], watched.bad[kept])

    def watch(self, rows: Sequence[Row], watched: Watched) -> None:
        step, state, tracks, app = self._step, self._step.state, self.tracks, self.tracks[0]
        budget = budget_of(step.settings.analysis, len(state.judges), state.traffic_growth)
        profile, events = state.profiles[self._series]["bad"], self.events(rows, watched)
        if not len(events.steps):
            return
        detector = segment_detector(_RULES[bool(self._series)], profile, budget, len(_keys(step)))
        before = (app["weight"], app["bad"])
        for turn in segment_collapse.watch(detector, tracks, self._firing, events, before):
            self._tell(turn, "recovered")
        app["weight"], app["bad"] = before[0] + events.weights.sum(), before[1] + events.bad.sum()
        gone = self._firing & (tracks["last_at"] < step.now - WEEK)
        for member in np.flatnonzero(gone & (app["weight"] - tracks["seen_weight"] > _EVENTS_WITHOUT_IT)):
            self._tell(Turn(int(member), step.now, False, step.now, math.nan, math.nan), "withdrawn")
            for name in ("level", "weight", "bad"):
                tracks[name][member] = 0
        self.save()

    def save(self) -> None:
        times = self.tracks["last_at"].tolist()
        data, size = self.tracks.tobytes(), TRACK.itemsize
        rows = [(name, times[i], data[i * size : (i + 1) * size]) for i, name in enumerate(self._names)]
        self._step.writes.append(partial(segment_tracks.save, series=self._series, key=self._key, rows=rows))

    def _tell(self, turn: Turn, ending: Ending) -> None:
        step, rule = self._step, _RULES[bool(self._series)]
        value, baseline = (1 - each if rule.in_score_units else each for each in (turn.bad, turn.usual))
        verdict = AlertState(
            name=COLLAPSED.name,
            app=step.app,
            dimension=self._series or None,
            segment=f"{self._key}={self._names[turn.member]}",
            measure=rule.measure,
            value=value,
            baseline=baseline,
            onset=turn.onset,
            firing=turn.firing,
            ending=None if turn.firing else ending,
        )
        step.segment_turns.append((min(step.now, turn.step + step.rollups.step), verdict))


def _keys(step: Step) -> list[str]:
    return [key for key in dict.fromkeys(step.settings.analysis.segment_by) if key != "variant"]


def _marks(step: Step) -> dict[str, str]:
    """For each series that has a baseline, a text that changes when its values' baselines no longer hold."""
    state, marks = step.state, {}
    for series in (TRAFFIC, *state.judges):
        if "bad" in state.profiles.get(series, {}):
            source = state.score_sources.get(series)
            parts = (state.baseline_version, state.judges.get(series), source and source.since, _keys(step))
            marks[series] = json.dumps(parts)
    return marks


def _values(rows: Sequence[Row], keys: Sequence[str]) -> Iterator[tuple[str, list[str | None]]]:
    if rows and keys:
        metadata = [json.loads(row.metadata) for row in rows]
        yield from ((key, [segment_value(each.get(key)) for each in metadata]) for key in keys)
