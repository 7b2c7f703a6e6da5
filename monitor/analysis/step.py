"""One step's view of an app: what it read at the start, and what the engine is to commit."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

from sqlite_utils import Database

from monitor.analysis.baseline import BaselineKeeper
from monitor.analysis.checks.late import PastTrouble
from monitor.analysis.checks.scores import Watch, observe, watches_of
from monitor.analysis.results import AlertState
from monitor.analysis.rollups import RecentHours, Rollups, Steps
from monitor.analysis.segments import TrackedSegments
from monitor.analysis.state import AnalysisState, Track
from monitor.config import Settings
from monitor.store import judges, scores
from monitor.store.analysis import alerts, baselines, rollups
from monitor.store.analysis.alerts import AlertRow
from monitor.store.analysis.baselines import Baseline
from monitor.store.analysis.results import Kind
from monitor.store.analysis.rollups import Cursor
from monitor.store.intake import apps


class Premises(NamedTuple):
    """What others can change while a step computes. If they do, its work is discarded."""

    with_events: set[str]  # Empty once the app is removed.
    cursor: Cursor
    baseline: Baseline | None
    judges: Mapping[str, str]
    rescoring: Mapping[str, bool]  # The dimensions that are being rescored, and whether the baselines are.

    @staticmethod
    def read(db: Database, app: str) -> "Premises":
        rescoring = {each.dimension: each.baselines_done for each in judges.rescorings(db)}
        cursor, baseline = rollups.cursor(db, app), baselines.current(db, app)
        return Premises(apps.with_events(db, [app]), cursor, baseline, scores.active_versions(db), rescoring)


class Step:
    def __init__(
        self,
        db: Database,
        settings: Settings,
        app: str,
        state: AnalysisState,
        premises: Premises,
        recent: RecentHours,
    ) -> None:
        self.db, self.settings, self.app, self.state, self.premises = db, settings, app, state, premises
        self.cursor = premises.cursor
        self.open_alerts = alerts.firing(db, app)
        self.rollups = Rollups(db, settings.analysis, app, state, recent)
        self.keeper = BaselineKeeper(db, settings.analysis, app, state, self.rollups, premises.baseline)
        self.segments = TrackedSegments(settings.analysis, state, {row.segment for row in self.open_alerts})

        self.verdicts: list[tuple[float, list[AlertState]]] = []  # All of the app's, at each of these times.
        self.segment_turns: list[tuple[float, AlertState]] = []  # Each starts or ends one alert.
        self.past_trouble: list[PastTrouble] = []
        self.dropped_alerts: list[AlertRow] = []
        self.release = False
        self.results: dict[Kind, bytes] = {}
        self.writes: list[Callable[[Database, str], None]] = []  # Anything else. They are given the app.

    @property
    def now(self) -> float:
        return self.cursor.time

    @cached_property
    def watches(self) -> list[Watch]:
        return list(watches_of(self.settings.analysis, self.state))

    def observe(self, steps: Steps) -> None:
        """Feeds finished steps to the detectors."""
        self.watches, turns = observe(self.watches, steps)
        for start, watches in turns.items():
            self._give_verdicts(watches, min(self.now, start + self.rollups.step))
        self.conclude()

    def end_withdrawn_variants(self) -> None:
        self.watches = [
            watch._replace(track=Track(settled_at=self.now, withdrawn=True))
            if watch.track.cusum.firing and self.segments.withdrawn(watch.segment, self.now)
            else watch
            for watch in self.watches
        ]

    def conclude(self) -> None:
        """Keeps the detectors' tracks and gives every verdict. Then the watches follow the state again."""
        self._give_verdicts(self.watches, self.now)
        for each in (self.state, *self.state.segments.values()):
            each.tracks = {}
        for watch in self.watches:
            self.state.of(watch.segment).tracks.setdefault(watch.series, {})[watch.name] = watch.track
        del self.watches

    def _give_verdicts(self, watches: list[Watch], now: float) -> None:
        of_rounds = [each for verdicts in self.state.round_verdicts.values() for each in verdicts]
        self.verdicts.append((now, [*(watch.verdict(self.app) for watch in watches), *of_rounds]))
