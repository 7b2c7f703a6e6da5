"""Drives the store and the analysis through a random history. STATE_MACHINE_RUNS=200 makes it longer."""

import json
import os
import random
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from dev.harness import record
from dev.simulated import DAY, HOUR, MONDAY
from monitor.analysis.engine import Engine
from monitor.analysis.snapshot import load_snapshot
from monitor.config import Settings
from monitor.judges.judgement import Score
from monitor.labels.record import record_labels
from monitor.pipeline.admission import Admission
from monitor.pipeline.outcomes import Outcome, store_outcomes
from monitor.pipeline.retry_rejects import retry_rejects
from monitor.pipeline.watermark import Watermark
from monitor.promotion.rescoring import JudgeCandidate, rescore_history
from monitor.sources.source import Chunk, Record
from monitor.store import retention, scores
from monitor.store.database import open_database, transaction
from monitor.store.forgetting import forget
from monitor.store.intake import counts, queue
from monitor.store.labels import Label
from tests.analysis.world import FAITHFULNESS
from tests.fakes import FakeJudges

RUNS = int(os.environ.get("STATE_MACHINE_RUNS", "3"))
SECTIONS = {
    "source": {"max_apps": 2},
    "analysis": {"step": "1h", "windows": ["24h"], "baseline_events": 60, "max_segments": 2},
    "drift": {"max_age": "1h"},
    "labels": {"daily_budget": 500},
}
SETTINGS = Settings.model_validate(SECTIONS)
MENDED = Settings.model_validate(SECTIONS | {"events": {"fields": {"answer": "reply"}}})
BEHIND = {"live": 0, "nightly": DAY, "third": 0}
apps, variants = st.sampled_from(list(BEHIND)), st.sampled_from([None, "a", "b", "c"])


class Process:
    """What `run` does with one database, without its loops."""

    def __init__(self, db):
        self.db, self.judges = db, FakeJudges()
        self.judges.versions = {FAITHFULNESS: "first"}
        scores.activate(db, self.judges.versions, 0.0)
        self.restart()

    def restart(self):
        self.admission, self.engine = Admission(SETTINGS), Engine(self.db, SETTINGS)

    def read(self, raws, probability):
        chunk = Chunk([Record(raw=raw, stream="log", position="log", id="unnamed") for raw in raws])
        self.admission.admit(self.db, chunk, sampler=lambda strata: [probability] * len(strata))

    def change_judge(self, version):
        def score(events):
            return [Score(event.scores[FAITHFULNESS]) for event in events]

        rescore_history(self.db, JudgeCandidate(FAITHFULNESS, version, "", score), SETTINGS)
        self.judges.versions = {FAITHFULNESS: version}
        scores.activate(self.db, self.judges.versions, 0.0)

    def settle(self):
        db, judges, outcomes = self.db, self.judges, []
        with transaction(db):
            batch = queue.oldest(db, 10_000)
            for each, judgement in zip(batch, judges.judge([each.event for each in batch]), strict=True):
                queue.finish(db, each.seq, "scored", judgement.refusal)
                judged = scores.Judged(judgement, judges.versions, judges.embedding_version)
                outcomes.append(Outcome(each.seq, each.kind, each.event, judged))
            store_outcomes(db, outcomes, SETTINGS)
        watermark = Watermark()
        watermark.update({}, queue.depth(db))
        while self.engine.advance(watermark.mark.times(db)):
            pass
        return load_snapshot(db, SETTINGS)


class History(RuleBasedStateMachine):
    """Two processes get the same history, but only one of them is ever restarted."""

    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        folder = self.stack.enter_context(tempfile.TemporaryDirectory())
        self.stack.enter_context(patch("secrets.token_hex", return_value="00" * 16))  # So both draw alike.
        self.both = [
            Process(self.stack.enter_context(closing(open_database(Path(folder, name), create=True))))
            for name in ("restarted", "steady")
        ]
        self.rng, self.sent, self.read, self.judges = random.Random(0), [], 0, 0
        self.now = {app: MONDAY - behind for app, behind in BEHIND.items()}
        self.learnt_a_fall = set()  # A fall that begins unwatched may become an app's baseline.
        self.snapshots = []

    def teardown(self):
        self.stack.close()

    def each(self, action):
        for process in self.both:
            action(process)
        self.snapshots = [process.settle() for process in self.both]

    def each_without_ending_a_page(self, action):
        before = self.pages()
        self.each(action)
        assert before <= self.pages()

    def pages(self):
        firing = self.snapshots[0].firing
        return {(each.app, each.segment) for each in firing if each.name == "RagQualityCollapsed"}

    def unwatched(self, app, variant):
        subjects = {(each.app, each.segment) for each in self.snapshots[0].unwatched}
        return bool(subjects & {(app, ""), (app, f"variant={variant}")})

    def events(self, app, variant, start, hours, *, good=True, per_hour=40, **fields):
        """In no order."""
        first = len(self.sent)
        self.sent += [
            record(
                first + number,
                app=app,
                variant=variant,
                timestamp=start + hours * HOUR * self.rng.random(),
                scores={FAITHFULNESS: self.rng.uniform(0.7, 1) if good else self.rng.uniform(0, 0.2)},
                **fields,
            )
            for number in range(hours * per_hour)
        ]
        return self.sent[first:]

    def send(self, raws, probability=1.0):
        self.read += len(raws)
        self.each(lambda process: process.read(raws, probability))

    @initialize()
    def begin(self):
        for app in ("live", "nightly"):
            self.serve(app, None, 3, 1.0)
        self.fall("nightly", None, beside_others=False)  # So that even a short history has a page to lose.
        assert self.pages() == {("nightly", "")}

    @rule(app=apps, variant=variants, hours=st.integers(1, 3), probability=st.sampled_from([1.0, 0.5]))
    def serve(self, app, variant, hours, probability):
        self.send(self.events(app, variant, self.now[app], hours), probability)
        self.now[app] += hours * HOUR

    @rule(app=apps, variant=variants, beside_others=st.booleans())
    def fall(self, app, variant, beside_others):
        if self.unwatched(app, None) or self.snapshots[0].baseline(app) is None:
            self.learnt_a_fall.add(app)
        raws = self.events(app, variant, self.now[app], 3, good=False)
        self.send(raws + (self.events(app, None, self.now[app], 3) if beside_others else []))
        self.now[app] += 3 * HOUR
        paged = self.pages() & {(app, ""), (app, f"variant={variant}")}
        assert paged or self.unwatched(app, variant) or app in self.learnt_a_fall

    @rule(app=apps, variant=variants, hours_ago=st.sampled_from([1, 2, 30]), good=st.booleans())
    def backfill(self, app, variant, hours_ago, good):
        if not good and self.unwatched(app, None):
            self.learnt_a_fall.add(app)
        self.send(self.events(app, variant, self.now[app] - hours_ago * HOUR, 1, good=good, per_hour=10))

    @rule()
    def repeat(self):
        self.send(self.rng.sample(self.sent, 10))

    @rule(app=apps, retry=st.booleans())
    def break_the_mapping(self, app, retry):
        self.send([*self.events(app, None, self.now[app], 1, per_hour=3, answer=None, reply="Yes."), b"{"])
        if retry:
            self.each(lambda process: retry_rejects(process.db, MENDED, None))

    @rule()
    def label(self):
        given = [
            Label(app=e["app"], event_id=e["id"], dimension=FAITHFULNESS, value=int(good), annotator="a")
            for e in map(json.loads, self.sent[-100:])
            for good in [e["scores"][FAITHFULNESS] > 0.5]
        ]
        self.each_without_ending_a_page(lambda process: record_labels(process.db, given))

    @rule(app=apps)
    def pause(self, app):
        self.now[app] += 3 * DAY

    @rule()
    def change_judge(self):
        self.judges += 1
        self.each_without_ending_a_page(lambda process: process.change_judge(f"judge-{self.judges}"))

    @rule()
    def expire(self):
        later = time.time() + 1_000 * DAY
        self.each_without_ending_a_page(lambda process: retention.expire(process.db, SETTINGS.store, later))

    @rule()
    def forget(self):
        ids = [json.loads(raw)["id"] for raw in self.rng.sample(self.sent, 10)]
        self.each_without_ending_a_page(lambda process: forget(process.db, ids=ids, metadata=[], app=None))

    @invariant()
    def every_record_has_one_outcome(self):
        assert [sum(counts.totals(process.db).values()) for process in self.both] == [self.read] * 2

    @invariant()
    def a_restart_changes_no_result(self):
        restarted, steady = self.snapshots
        assert (restarted.alerts, restarted.unwatched) == (steady.alerts, steady.unwatched)
        assert restarted.estimates == steady.estimates
        self.both[0].restart()

    @invariant()
    def a_page_says_why_it_ended(self):
        ended = (e for e in self.snapshots[0].alerts if e.severity == "critical" and e.ended_at is not None)
        assert {each.ending for each in ended} <= {"recovered", "withdrawn"}


@pytest.mark.slow
def test_no_history_loses_a_record_or_a_page():
    quick = RUNS < 10
    run_state_machine_as_test(
        seed(0)(History),
        settings=settings(
            max_examples=RUNS,
            stateful_step_count=15 if quick else 40,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
            phases=[Phase.generate] if quick else [Phase.generate, Phase.shrink],
        ),
    )
