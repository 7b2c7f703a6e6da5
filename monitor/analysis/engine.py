"""Runs the analysis in steps. A step does one job for one app, and commits all of it or nothing."""

import math
import sqlite3
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from sqlite_utils import Database

from monitor.analysis import alerts
from monitor.analysis.checks.ingest import LATEST_RECORDS, MAPPING, SILENT, mapping, silence
from monitor.analysis.jobs import AppAnalysis, Goal
from monitor.analysis.results import AlertState
from monitor.analysis.snapshot import UNWATCHED
from monitor.analysis.step import Premises, Step
from monitor.analysis.unwatched import after_failure
from monitor.config import Settings, seconds
from monitor.events.event import DEFAULT_APP
from monitor.store import events
from monitor.store.analysis import baselines, results, rollups, states
from monitor.store.analysis.alerts import firing, last_id, recent_arrivals, recent_rejects
from monitor.store.database import transaction
from monitor.store.intake import counts
from monitor.terminal import log_error_once
from monitor.times import DAY

_SECONDS_A_CALL = 2.0
_INGEST_REFRESH_SECONDS = 60


class Engine:
    """Analyses every app. It blocks, and needs a connection of its own."""

    def __init__(self, db: Database, settings: Settings, *, live: bool = False) -> None:
        """A `live` engine follows a source. It holds alerts back in a backlog, and outlasts a failed step."""
        self._db, self._settings, self._live = db, settings, live
        rollups.relax_durability(db)
        self._apps: dict[str, AppAnalysis] = {}
        self._last_change: dict[str, tuple[int, float]] = {}  # Each app's count of records, and since when.
        self._ingest_recorded: object = None

    def advance(
        self, watermark: float | Mapping[str, float], *, final: bool = False, backlog: bool = False
    ) -> bool:
        """Analyses the traffic up to `watermark`, all of which must be scored, and any new labels.

        The watermark is each app's own time, or one time for them all. It stops after a few seconds, and
        returns whether more remains. `Goal` explains the options.
        """
        apps, more = events.apps(self._db), False
        times = watermark if isinstance(watermark, Mapping) else dict.fromkeys(apps, watermark)
        self._apps = {app: each for app, each in self._apps.items() if app in apps}
        for app in apps:
            until = math.nextafter(times.get(app, -math.inf), math.inf)
            goal = Goal(until, final=final, live=self._live, backlog=backlog)
            deadline = time.monotonic() + _SECONDS_A_CALL / len(apps)
            try:
                while not goal.out_of_time and self.step(app, goal):
                    goal.out_of_time = time.monotonic() > deadline
                more |= goal.out_of_time
                while goal.out_of_time and self.step(app, goal):
                    pass
            except Exception as error:
                self._outlast(error, f"the analysis of {app}")
                failed = UNWATCHED.dump_json(after_failure(app, error))
                results.save_result(self._db, "unwatched", app, failed)
        return more

    def _outlast(self, error: Exception, work: str) -> None:
        """Logs an error in live work. One of the database itself, such as a full disk, is the caller's."""
        if not self._live or type(error) in (sqlite3.OperationalError, sqlite3.DatabaseError):
            raise error
        log_error_once(f"{work} failed with {type(error).__name__}, and is retried")

    def step(self, app: str, goal: Goal) -> bool:
        """Does the app's first job that is due, and returns whether there was one.

        The app's state is in memory only between steps that succeed. After any other, it is read again.
        """
        db, premises = self._db, Premises.read(self._db, app)
        analysis = self._apps.pop(app, None)
        if not analysis or analysis.cursor != premises.cursor:
            analysis = AppAnalysis(db, self._settings, app, premises.cursor)
        step = analysis.work(premises, goal)
        if step:
            rows = step.state.to_rows()
            with transaction(db):
                if Premises.read(db, app) != premises or step.rollups.outdated():
                    return True
                self._write(step)
                states.save(db, app, step.cursor, rows, analysis.rows)
            analysis.cursor, analysis.rows = step.cursor, rows
        self._apps[app] = analysis
        return step is not None

    def _write(self, step: Step) -> None:
        db, app, baseline = self._db, step.app, step.keeper.baseline
        for write in step.writes:
            write(db, app)
        step.rollups.save()
        for fired, ended_at in step.past_trouble:
            alerts.list_past_trouble(db, fired, ended_at)
        alerts.end_by_decision(db, step.dropped_alerts)
        for now, verdicts in step.verdicts:
            alerts.record(db, app, verdicts, now, held=self._live)
        for now, verdict in step.segment_turns:
            alerts.turn(db, verdict, now, held=self._live)
        if step.release:
            alerts.release(db, app)
        if baseline and not step.premises.baseline:  # No alert so far is left out of the first baseline.
            baseline = replace(baseline, last_alert=last_id(db))
        if baseline and baseline != step.premises.baseline:
            baselines.save(db, baseline)
        for kind, json_text in step.results.items():
            results.save_result(db, kind, app, json_text)

    def newest_time(self) -> float | None:
        """The time of the newest event that has been analysed."""
        time = max((each.cursor.time for each in self._apps.values()), default=-math.inf)
        return None if math.isinf(time) else math.nextafter(time, -math.inf)

    def check_ingest(self, now: float) -> None:
        """Watches the records that arrive. It goes by the wall clock, as silence stops event time."""
        db = self._db
        try:
            found = self._ingest_verdicts(now)
        except Exception as error:
            self._outlast(error, "the check of the records that arrive")
            return
        outcome = [(each.key, each.firing, each.armed) for own in found.values() for each in own]
        if (recorded := (outcome, now // _INGEST_REFRESH_SECONDS)) == self._ingest_recorded:
            return
        with transaction(db):
            for app in sorted({*results.results(db, "ingest"), *found}):
                alerts.record(db, app, found.get(app, []), now, ingest=True)
                if app not in found:
                    results.delete_result(db, "ingest", app)
        self._ingest_recorded = recorded

    def _ingest_verdicts(self, now: float) -> dict[str, list[AlertState]]:
        db, before, self._last_change, found = self._db, self._last_change, {}, {}
        gaps = {app: each.state.longest_gap for app, each in self._apps.items()}
        least_silence = seconds(self._settings.analysis.silence)
        onsets = {(row.app, row.name): row.onset for row in firing(db)}
        by_app = counts.by_app(db) or {DEFAULT_APP: Counter()}  # It stands in until a record names another.
        for app, outcomes in by_app.items():
            records = sum(outcomes[outcome] for outcome in counts.OUTCOMES)
            # The time for which the daemon was down does not count.
            known, since = before.get(app, (records, onsets.get((app, SILENT), now)))
            _, since = self._last_change[app] = records, since if records == known else now
            rejects = recent_rejects(db, app, now - DAY, LATEST_RECORDS)
            events = recent_arrivals(db, app, now - DAY, LATEST_RECORDS)
            found[app] = list(mapping(app, rejects, events, firing=(app, MAPPING) in onsets))
            # Records that cannot be read name no app, so the default one may hold nothing else.
            if outcomes["scored"] or len(by_app) == 1:
                found[app].append(silence(app, since, now, least_silence, gaps.get(app, 0.0)))
        return found
