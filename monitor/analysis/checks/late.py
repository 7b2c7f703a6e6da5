"""What late events mean for a detector: it is run again, in the order of event time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from monitor.analysis.checks.scores import Watch
from monitor.analysis.results import AlertState
from monitor.analysis.rollups import Steps
from monitor.analysis.state import Track
from monitor.config.alert_types import Ending
from monitor.stats.cusum import Cusum
from monitor.times import DAY, HOUR, Period, floor_to

# Under this level, the events since the trouble speak against it. The rest of its recovery may yet arrive.
_STILL_GOING = 0.8

PastTrouble = tuple[AlertState, float]  # An alert as it would have started, and when it would have ended.


@dataclass(frozen=True, slots=True)
class LateCheck:
    app: str
    now: float  # Where the detectors stand.
    step: int
    history: Callable[[list[str], str, Period], Steps]  # Of segments and a series, late events included.
    long_gone: Callable[[str], bool]  # Whether a segment has had no traffic for some rounds.

    def review(self, watch: Watch, late: Steps) -> tuple[Watch, list[PastTrouble]]:
        tallies = late.tallies.get((watch.segment, watch.series))
        if not watch.detector or tallies is None or not tallies.any():
            return watch, []
        first, last = late.starts[tallies.any(axis=1)][[0, -1]].tolist()
        watch, past = self._look_for_trouble(self._look_for_recovery(watch, last), first, last)
        # Only what the late events bear on, as the rest was judged in its time, by the baseline of then.
        return watch, [(fired, end) for fired, end in past if (fired.onset or first) <= last and end > first]

    def _look_for_recovery(self, watch: Watch, last: float) -> Watch:
        """Only events dated after the latest harm can end an alert, so a backfill cannot."""
        track = watch.track
        if not track.cusum.firing or track.peak_at is None or last <= track.peak_at:
            return watch
        rerun = replace(track, cusum=Cusum(1.0, True, track.cusum.onset))
        for step in watch.inputs(self._since(watch, track.peak_at + self.step)):
            rerun.add(step)
        if rerun.cusum.firing and rerun.cusum.onset == track.cusum.onset:
            rerun.weight, rerun.bad = track.weight, track.bad  # It had counted some of these steps already.
        return watch._replace(track=rerun)

    def _look_for_trouble(self, watch: Watch, first: float, last: float) -> tuple[Watch, list[PastTrouble]]:
        track, rerun, past = watch.track, Track(), []
        fired: AlertState | None = None
        # A backfill comes in batches, so its trouble may have begun in an earlier one.
        start = first - min(DAY, self.now - first)
        if not track.cusum.firing and track.cusum.onset is not None:
            start = min(start, track.cusum.onset)
        start = floor_to(start, HOUR if start < self.now - DAY else self.step)
        for step in watch.inputs(self._since(watch, start)):
            if not rerun.add(step):
                continue
            if fired:
                past.append((replace(fired, ending="recovered"), step.start + self.step))
            verdict = watch._replace(track=rerun).verdict(self.app)
            fired = None if fired else replace(verdict, started_at=step.start + self.step)
        if track.cusum.firing:
            return watch, past
        if fired and (ending := self._why_over(watch, rerun)):
            return watch, [*past, (replace(fired, ending=ending), (rerun.peak_at or last) + self.step)]
        return watch._replace(track=replace(rerun, settled_at=track.settled_at)), past

    def _why_over(self, watch: Watch, rerun: Track) -> Ending | None:
        if self.long_gone(watch.segment):
            return "withdrawn"
        settled = (rerun.peak_at or math.inf) <= (watch.track.settled_at or -math.inf)
        return "recovered" if settled or rerun.cusum.level < _STILL_GOING else None

    def _since(self, watch: Watch, start: float) -> Steps:
        return self.history([watch.segment], watch.series, (start, self.now))
