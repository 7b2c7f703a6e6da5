"""The daemon's own scoring and analysis loops on one thread, each run until it would wait."""

import asyncio
import sqlite3
from contextlib import suppress
from dataclasses import replace
from functools import partial
from unittest.mock import patch

from prometheus_client import CollectorRegistry

from monitor.analysis.snapshot import load_snapshot
from monitor.daemon.analyse_loop import Analysis
from monitor.daemon.control import Control
from monitor.daemon.score_loop import Scorer
from monitor.judges.judgement import Score
from monitor.metrics.pipeline import ScoringMetrics
from monitor.pipeline.admission import Admission
from monitor.pipeline.load_shedding import LoadShedder
from monitor.pipeline.watermark import Watermark
from monitor.promotion.rescoring import JudgeCandidate, Rescoring, activate
from monitor.sources.source import Chunk, Record
from monitor.store import retention, scores
from monitor.store.database import open_database
from monitor.store.intake import queue
from monitor.times import clock
from tests.analysis.world import FAITHFULNESS
from tests.fakes import FakeJudges, FakeTime

PROGRESS = (
    "SELECT * FROM analysis_cursors",
    "SELECT * FROM results WHERE kind NOT IN ('ingest', 'baseline')",
    "SELECT * FROM rescorings",
    "SELECT * FROM active_judges",
    "SELECT * FROM alerts",
    "SELECT count(*) FROM scores",
)
NEXT_BATCH = Rescoring.next_batch


class Crash(BaseException):
    """Nothing catches it, as nothing does a kill."""


class CrashingConnection(sqlite3.Connection):
    """While `armed`, it crashes just before each commit that makes progress, and next time just after."""

    armed = False

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.crashes = set()

    def commit(self):
        progress = self.armed and hash(tuple(tuple(self.execute(query)) for query in PROGRESS))
        self.crash_once(progress, "before")
        super().commit()
        self.crash_once(progress, "after")

    def crash_once(self, *moment):
        if self.armed and moment not in self.crashes:
            self.crashes.add(moment)
            raise Crash


class NumberedJudge(FakeJudges):
    """Scores faithfulness by the `score` in an event's metadata. A higher number is stricter."""

    def __init__(self, number):
        super().__init__()
        self.number, self.versions = number, {FAITHFULNESS: f"judge-{number}"}

    def score(self, events):
        return [Score(event.metadata.get("score", 1) * (1 - self.number / 5)) for event in events]

    def judge(self, events):
        both = zip(super().judge(events), self.score(events), strict=True)
        return [replace(each, scores={FAITHFULNESS: score}) for each, score in both]

    def activate(self, db, settings, *, rescore_first):
        version, active = self.versions[FAITHFULNESS], scores.active_versions(db).get(FAITHFULNESS)
        if active != version:
            candidate = JudgeCandidate(FAITHFULNESS, version, version, self.score)
            activate(db, candidate, settings, "a test", active, rescore_first=rescore_first)
        return self


class UntilIdle(Control):
    async def pause(self, duration):
        self.stop.set()


class Process:
    """`rescores` says how far the scoring loop gets with a new judge: "nothing", "baselines" or "all"."""

    def __init__(self, path, settings, *, judge=0, crashes=False):
        with patch("sqlite3.connect", partial(sqlite3.connect, factory=CrashingConnection)):
            self.db = open_database(path, create=True)
        self.settings, self.crashes = settings, crashes
        self.judge, self.rescores = judge, "all"
        self.time, self.runner = FakeTime(), asyncio.Runner()
        self.restart()

    def close(self):
        self.runner.close()
        self.db.close()

    async def run(self, function, *arguments, **options):
        """Stands in for a `StoreThread`."""
        return function(self.db, *arguments, **options)

    def restart(self):
        settings = self.settings
        self.time.restart()
        self.clock = dict(vars(clock))
        self.control, self.watermark, self.admission = UntilIdle(once=False), Watermark(), Admission(settings)
        load = partial(NumberedJudge(self.judge).activate, rescore_first=False)
        shedder, metrics = LoadShedder(settings, enabled=False), ScoringMetrics(CollectorRegistry())
        self.scorer = Scorer(settings, self.control, self, load, shedder, metrics)
        self.analysis = Analysis(settings, self.control, self, self.watermark)

    def read(self, raws, probability=1.0):
        chunk = Chunk([Record(raw=raw, stream="log", position="log", id="unnamed") for raw in raws])
        self.admission.admit(self.db, chunk, sampler=lambda strata: [probability] * len(strata))

    def promote(self, judge):
        self.judge = judge
        NumberedJudge(judge).activate(self.db, self.settings, rescore_first=True)
        self.restart()

    def do(self, action):
        """Does the action, lets the loops catch up through any crashes, and returns the snapshot."""
        vars(clock).update(self.clock)
        action(self)
        self.time.advance(1)
        retention.expire(self.db, self.settings.store, retention.believed_time(self.db))
        self.db.conn.armed = self.crashes
        with patch.object(Rescoring, "next_batch", lambda *given, **more: self.rescore(*given, **more)):
            while not self.runner.run(self.catch_up()):
                self.restart()
        self.db.conn.armed = False
        return load_snapshot(self.db, self.settings)

    def rescore(self, plan, db, score, size):
        """In batches that do not depend on the machine's speed."""
        allowed = {"nothing": set(), "baselines": plan._of_baselines, "all": plan.waiting}[self.rescores]
        size = min(100, sum(seq in allowed for seq in plan.waiting))
        if size or not plan.waiting or self.rescores != "nothing":
            NEXT_BATCH(plan, db, score, size)
        if plan.waiting and not size and not queue.depth(db).events:
            self.control.stop.set()

    async def catch_up(self):
        with suppress(Crash):
            self.control.stop.clear()
            await self.scorer.run(lambda: False, on_demand=False)
            self.watermark.update({}, queue.depth(self.db))
            for _ in range(2):  # A held alert is released by the pass after the one that ends a backlog.
                self.control.stop.clear()
                await self.analysis.run()
            return True
        return False
