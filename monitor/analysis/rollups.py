"""Sums events into a tally for each step, and reads the tallies of any period."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from sqlite_utils import Database

from monitor.analysis.results import ALL_TRAFFIC
from monitor.analysis.state import AnalysisState
from monitor.config import seconds
from monitor.config.analysis import AnalysisSettings
from monitor.events.event import ANSWER_FAITHFULNESS
from monitor.stats import tally
from monitor.stats.rates import Floats
from monitor.store.analysis import rollups as stored_rollups
from monitor.store.analysis.alerts import metadata_key
from monitor.store.analysis.rollups import Rollup, Row
from monitor.times import DAY, HOUR, Period, floor_to

TRAFFIC = ""  # The series of all questions, whose value is 0 for a refusal and otherwise 1.
BATCH = 5_000  # The most events that one step takes, unless they have the same time.
_MOST_REMEMBERED = 200_000

Series = tuple[str, str]  # Segment, and dimension or TRAFFIC.
Flags = np.typing.NDArray[np.bool_]
_Shares = dict[tally.Share, Floats]
_Stored = list[tuple[float, Floats]]


class _Column(NamedTuple):
    """One series's numbers for each event."""

    weights: Floats
    values: Floats
    shares: _Shares
    unwatched: Flags  # In the estimates, but hidden from the detectors as a repeat is.


class Watched(NamedTuple):
    """What each event counts for in a detector, and that times its badness."""

    weights: Floats
    bad: Floats


@dataclass(frozen=True, slots=True)
class Steps:
    """Tallies for the steps that start at `starts`."""

    starts: Floats
    tallies: Mapping[Series, Floats]

    def rollups(self, width: int) -> Iterator[Rollup]:
        """Sums the steps into periods of `width` seconds. A width of 0 keeps each step separate."""
        starts, firsts = np.unique(self.starts // width * width if width else self.starts, return_index=True)
        for (segment, series), tallies in self.tallies.items():
            totals = tallies if len(firsts) == len(tallies) else np.add.reduceat(tallies, firsts)
            for index in np.flatnonzero(totals.any(axis=1)).tolist():
                yield Rollup(width, segment, series, float(starts[index]), totals[index])

    def split(self, time: float) -> tuple["Steps", "Steps"]:
        """The steps that start before `time`, and the others."""
        cut = int(np.searchsorted(self.starts, time))
        before, after = (
            Steps(self.starts[part], {series: tallies[part] for series, tallies in self.tallies.items()})
            for part in (slice(cut), slice(cut, None))
        )
        return before if cut else NO_STEPS, after if len(after.starts) else NO_STEPS

    def plus(self, rollups: Sequence[Rollup]) -> "Steps":
        if not rollups:
            return self
        starts = np.union1d(self.starts, [rollup.start for rollup in rollups])
        tallies: defaultdict[Series, Floats] = defaultdict(lambda: np.zeros((len(starts), tally.SIZE)))
        for series, own in self.tallies.items():
            tallies[series][np.searchsorted(starts, self.starts)] = own
        for rollup in rollups:
            tallies[rollup.segment, rollup.series][np.searchsorted(starts, rollup.start)] += rollup.tally
        return Steps(starts, dict(tallies))


NO_STEPS = Steps(np.empty(0), {})


class RepeatFinder:
    """Finds events that are not independent: their question or conversation came earlier in the round."""

    def __init__(self, round_seconds: int) -> None:
        self.last_contexts: int | None = None
        self._round_seconds = round_seconds
        self._round = math.nan
        self._questions: set[tuple[int, str | None]] = set()
        self._turns = Counter[str]()

    def mark(self, rows: Sequence[Row]) -> Floats:
        """For each row: whether it is a repeat, its earlier turns, and whether its contexts repeat."""
        marks = []
        for row in rows:
            this_round = row.timestamp // self._round_seconds
            if this_round != self._round or len(self._questions) > _MOST_REMEMBERED:
                self._round, self._questions, self._turns = this_round, set(), Counter()
            repeat = (row.query_hash, row.variant) in self._questions
            self._questions.add((row.query_hash, row.variant))
            turns, identical = 0, math.nan
            if row.conversation_id and not repeat:
                turns = self._turns[row.conversation_id]
                self._turns[row.conversation_id] += 1
            # A follow-up may well get the same contexts.
            if row.contexts_hash is not None and not repeat and not turns:
                identical, self.last_contexts = row.contexts_hash == self.last_contexts, row.contexts_hash
            marks.append((repeat, turns, identical))
        return np.array(marks, dtype=np.float64).reshape(-1, 3)


class RecentHours:
    """Keeps the longest window's hourly rollups from step to step, as every estimate reads them."""

    def __init__(self, settings: AnalysisSettings) -> None:
        self._length = seconds(settings.longest_window) + HOUR
        self._kept: dict[object, tuple[Period, _Stored]] = {}

    def rows(self, key: object, period: Period, read: Callable[[float, float], _Stored]) -> _Stored:
        start, end = period
        (first, last), rows = self._kept.get(key, ((start, start), []))
        if start < first and end < last:
            return read(start, end)
        if not first <= start <= last:
            first, last, rows = start, start, []
        if end > last:
            first, rows = max(first, end - self._length), rows + read(last, end)
            self._kept[key] = (first, end), [row for row in rows if row[0] >= first]
        return [row for row in rows if start <= row[0] < end]

    def forget(self, hour: float = -math.inf) -> None:
        """Before rollups change from this hour on. What has not been read up to it lately goes too."""
        self._kept = {key: each for key, each in self._kept.items() if hour - HOUR <= each[0][1] <= hour}


class Rollups:
    """An app's rollups of the state's judges. Reading them includes what has been added and not yet saved."""

    def __init__(
        self,
        db: Database,
        settings: AnalysisSettings,
        app: str,
        state: AnalysisState,
        recent: RecentHours | None = None,
    ) -> None:
        self._db, self._app, self._round = db, app, settings.round_seconds
        self._judges, self._sources = state.judges, state.score_sources
        self.step = int(seconds(settings.step))
        self._widths = sorted({HOUR, self._round, self.step}, reverse=True)
        self._added = NO_STEPS
        self._recent = recent or RecentHours(settings)
        self._unscored: dict[str, list[int]] = {}  # The added events that had no score yet, by dimension.
        self.watched: dict[str, Watched] = {}  # The added events, by series.
        self.unseen: Steps | None = None  # If set, it replaces what the detectors have yet to see.

    def add_events(
        self,
        rows: Sequence[Row],
        segments: Sequence[Sequence[str]],
        repeats: RepeatFinder,
        unbuilt: Mapping[str, Sequence[Period]],
    ) -> Steps:
        """Adds each row to its own `segments`, but not its scores in a dimension's `unbuilt` periods."""
        if not rows:
            return NO_STEPS
        marks = repeats.mark(rows)
        weights, refused = _outcomes(rows)
        failed = np.array([row.retrieval_failed for row in rows], dtype=np.float64)
        columns = {
            TRAFFIC: _Column(
                weights,
                np.where(refused, 0.0, 1.0),
                {"failed": failed, "identical": marks[:, 2]},
                np.zeros(len(rows), np.bool_),
            )
        }
        times = np.array([row.timestamp for row in rows])
        for dimension in self._judges:
            columns[dimension] = self._scores(rows, dimension)
            for start, end in unbuilt.get(dimension, ()):
                columns[dimension].weights[(times >= start) & (times < end)] = 0
        return self._add(rows, segments, marks, columns)

    def add_scores(self, rows: Sequence[Row], segments_of: Callable[[Row], list[str]], series: str) -> Steps:
        """Adds one dimension's scores of events that were added before."""
        if not rows:
            return NO_STEPS
        marks, columns = RepeatFinder(self._round).mark(rows), {series: self._scores(rows, series)}
        return self._add(rows, list(map(segments_of, rows)), marks, columns)

    def _scores(self, rows: Sequence[Row], dimension: str) -> _Column:
        weights, refused = _outcomes(rows)
        errors = np.array([row.retrieval_status == "error" for row in rows])
        retrieved = np.array([row.retrieval_failed is not None for row in rows])
        seqs = [row.seq for row in rows]
        found = stored_rollups.scores_of(self._db, seqs, dimension, self._judges[dimension])
        self._unscored[dimension] = [seq for seq in seqs if seq not in found]
        scores, chances = np.array([found.get(seq, (None, math.inf)) for seq in seqs], dtype=np.float64).T
        missing = np.isnan(scores)
        shares: _Shares = {"unscored": np.where(retrieved & ~errors & ~refused, missing, np.nan)}
        if dimension == ANSWER_FAITHFULNESS:
            shares["answered"] = np.where(retrieved | refused | ~missing, ~missing & ~refused, np.nan)
        source = self._sources.get(dimension)
        hidden = () if not source or source.watches_own is None else (not source.watches_own,)
        unwatched = np.array([row.brings(dimension) in hidden for row in rows])
        return _Column(weights / chances, scores, shares, unwatched)

    def _add(
        self,
        rows: Sequence[Row],
        segments: Sequence[Sequence[str]],
        marks: Floats,
        columns: Mapping[str, _Column],
    ) -> Steps:
        starts, steps = np.unique([floor_to(row.timestamp, self.step) for row in rows], return_inverse=True)
        members = defaultdict(list, {ALL_TRAFFIC: list(range(len(rows)))})
        for index, names in enumerate(segments):
            for name in names:
                members[name].append(index)
        # One pass for all segments: an event is listed once for each of its own, in a group for its step.
        listed = np.concatenate(list(members.values()))
        numbers = np.repeat(np.arange(len(members)), [len(each) for each in members.values()])
        groups, tallies = numbers * len(starts) + steps[listed], {}
        for series, (weights, values, shares, unwatched) in columns.items():
            hidden = (weights == 0) | np.isnan(values) | unwatched | (marks[:, 0] > 0)
            distinct = ~hidden / (1 + marks[:, 1])
            self.watched[series] = Watched(distinct, distinct * np.nan_to_num(1 - values))
            counted = weights[listed] > 0
            kept = listed[counted]
            sums = tally.tally(
                groups[counted],
                len(members) * len(starts),
                values=values[kept],
                weights=weights[kept],
                repeats=(marks[kept, 0] > 0) | unwatched[kept],
                earlier_turns=marks[kept, 1],
                shares={name: share[kept] for name, share in shares.items()},
            )
            for segment, own in zip(members, sums.reshape(len(members), len(starts), -1), strict=True):
                tallies[segment, series] = own
        self._added = Steps(starts, tallies)
        return self._added

    def outdated(self) -> bool:
        """Whether an added event has got a score since it was read, which would be counted nowhere."""
        return any(
            stored_rollups.scores_of(self._db, seqs, dimension, self._judges[dimension])
            for dimension, seqs in self._unscored.items()
            if seqs
        )

    def save(self) -> None:
        added = [rollup for width in self._widths for rollup in self._added.rollups(width)]
        if self.unseen is not None:
            stored_rollups.delete_unseen(self._db, self._app)
            added += self.unseen.rollups(0)
        if len(self._added.starts):
            self._recent.forget(floor_to(self._added.starts[0], HOUR))
        stored_rollups.add_rollups(self._db, self._app, added, self._judges)

    def stored_unseen(self) -> list[Rollup]:
        return stored_rollups.unseen(self._db, self._app, self._judges)

    def read(self, segment: str, series: str, *periods: Period) -> tuple[Floats, Floats]:
        """The starts and tallies of the steps that these periods touch, in as few rows as can be."""
        rows = [
            row
            for start, end in periods
            for width, part in _cover(floor_to(start, self.step), end, self._widths)
            for row in self._rows(width, segment, series, part)
        ]
        tallies = np.concatenate([np.empty(0), *(row[1] for row in rows)]).reshape(-1, tally.SIZE)
        return np.array([row[0] for row in rows]), tallies

    def history(self, segments: Iterable[str], series: str, period: Period) -> Steps:
        """These segments beside all traffic: by the hour at first, and step by step for the last day."""
        start, end = period
        split = min(max(start, floor_to(end - DAY, HOUR)), end)
        return NO_STEPS.plus(
            [
                Rollup(width, name, series, *row)
                for name in {*segments, ALL_TRAFFIC}
                for width, part in [*_cover(start, split, self._widths), (self.step, (split, end))]
                for row in self._rows(width, name, series, part)
            ]
        )

    def total(self, segment: str, series: str, *periods: Period) -> Floats:
        total: Floats = self.read(segment, series, *periods)[1].sum(axis=0)
        return total

    def distinct_questions(self, period: Period) -> int:
        return round(tally.distinct_events(self.total(ALL_TRAFFIC, TRAFFIC, period)))

    def _rows(self, width: int, segment: str, series: str, period: Period) -> _Stored:
        version = self._judges.get(series, "")
        read = partial(
            stored_rollups.read_rollups, self._db, self._app, width, segment, series, version=version
        )
        kept = width == HOUR and not metadata_key(segment)  # Tenants would take too much memory.
        rows = self._recent.rows((segment, series, version), period, read) if kept else read(*period)
        if (tallies := self._added.tallies.get((segment, series))) is not None:
            added = Steps(self._added.starts, {(segment, series): tallies}).rollups(width)
            rows += [(each.start, each.tally) for each in added if period[0] <= each.start < period[1]]
        return rows


def _outcomes(rows: Sequence[Row]) -> tuple[Floats, Flags]:
    """Each event's weight, and whether it was refused."""
    return 1 / np.array([row.probability for row in rows]), np.array([bool(row.refusal) for row in rows])


def _cover(start: float, end: float, widths: Sequence[int]) -> list[tuple[int, Period]]:
    if start >= end:
        return []
    width, *narrower = widths
    if not narrower:
        return [(width, (start, end))]
    first, last = -floor_to(-start, width), floor_to(end, width)
    if first >= last:
        return _cover(start, end, narrower)
    return [*_cover(start, first, narrower), (width, (first, last)), *_cover(last, end, narrower)]
