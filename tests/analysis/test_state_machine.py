"""Drives the daemon's loops through a random history. STATE_MACHINE_RUNS=200 makes it longer."""

import json
import os
import random
import tempfile
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from dev.harness import record
from dev.simulated import DAY, HOUR, MONDAY
from monitor.config import Settings
from monitor.config.alert_types import ALERT_TYPES
from monitor.labels.record import record_labels
from monitor.pipeline.retry_rejects import retry_rejects
from monitor.pipeline.screening import remove_app
from monitor.store import retention
from monitor.store.analysis import alerts, outbox
from monitor.store.forgetting import forget
from monitor.store.intake import counts
from monitor.store.labels import Label
from monitor.times import clock
from tests.analysis.process import Process
from tests.analysis.world import FAITHFULNESS

RUNS = int(os.environ.get("STATE_MACHINE_RUNS", "2"))
SECTIONS = {
    "source": {"max_apps": 2},
    "analysis": {
        "step": "1h",
        "windows": ["24h"],
        "baseline_events": 60,
        "max_segments": 2,
        "min_labels": 20,
    },
    "drift": {"max_age": "1h"},
    "labels": {"daily_budget": 500, "boost": 1},  # So that the draw does not depend on alerts.
    "judges": {"rescore_events": 100_000},
    "queue": {"batch_size": 500, "flush_after": "1ms"},
}
SETTINGS = Settings.model_validate(SECTIONS)
MENDED = Settings.model_validate(SECTIONS | {"events": {"fields": {"answer": "reply"}}})
BEHIND = {"live": 0, "nightly": DAY, "third": 0}
apps, variants = st.sampled_from(list(BEHIND)), st.sampled_from([None, "a", "b", "c"])


class History(RuleBasedStateMachine):
    """Two processes get the same history, but only one of them crashes and has a clock that jumps."""

    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.folder = self.stack.enter_context(tempfile.TemporaryDirectory())
        self.stack.enter_context(patch("secrets.token_hex", return_value="00" * 16))  # So all draw alike.
        self.stack.enter_context(patch.dict(vars(clock)))
        self.both = [self.process("troubled", crashes=True), self.process("steady")]
        self.rng, self.sent, self.read = random.Random(0), [], 0
        self.now = {app: MONDAY - behind for app, behind in BEHIND.items()}
        self.learnt_a_fall = set()  # A fall that begins unwatched may become an app's baseline.
        self.snapshots, self.actions = [], []
        self.deleted = self.lost_to_a_new_judge = False

    def process(self, name, **options):
        return self.stack.enter_context(closing(Process(Path(self.folder, name), SETTINGS, **options)))

    def teardown(self):
        with self.stack:
            if self.actions and not self.lost_to_a_new_judge:
                self.compare_with_the_final_judge_alone()

    def compare_with_the_final_judge_alone(self):
        troubled = self.both[0]
        troubled.rescores = "all"
        alone = self.process("alone", judge=troubled.judge)
        for action in self.actions:
            alone.do(action)
        found = troubled.do(Process.restart)
        # An alert makes labels stale whichever judge raised it, so both estimates are shown the same ones.
        with patch.object(alerts, "recent", lambda _, *given, read=alerts.recent: read(troubled.db, *given)):
            assert judged(found) == judged(alone.do(Process.restart))

    def each(self, action, *, about_judges=False):
        self.actions += [] if about_judges else [action]
        self.snapshots = [process.do(action) for process in self.both]

    def each_without_ending_a_page(self, action, **options):
        before = self.pages()
        self.each(action, **options)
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
                metadata={"score": self.rng.uniform(0.7, 1) if good else self.rng.uniform(0, 0.2)},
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
            for good in [e["metadata"]["score"] > 0.5]
        ]
        self.each_without_ending_a_page(lambda process: record_labels(process.db, given))

    @rule(app=apps)
    def pause(self, app):
        self.now[app] += 3 * DAY

    @rule(judge=st.integers(0, 2), rescores=st.sampled_from(["nothing", "baselines", "all"]))
    def change_the_judge_in_the_settings(self, judge, rescores):
        """The same judge goes on with its rescoring, and an earlier one is a rollback."""

        def change(process):
            process.judge, process.rescores = judge, rescores
            process.restart()

        self.lost_to_a_new_judge |= self.deleted
        self.each(change, about_judges=True)

    @rule(judge=st.integers(0, 2))
    def promote(self, judge):
        self.lost_to_a_new_judge |= self.deleted
        self.each(lambda process: process.promote(judge), about_judges=True)

    @rule(app=apps)
    def remove(self, app):
        if app in counts.by_app(self.both[0].db):
            self.learnt_a_fall.discard(app)
            self.each(lambda process: remove_app(process.db, app))

    @rule(days=st.sampled_from([40, -40]))
    def jump(self, days):
        self.both[0].time.jump(days * DAY)
        self.each_without_ending_a_page(lambda process: None)

    def delete(self, action):
        """No judge can rescore what is deleted."""
        self.deleted = True
        self.lost_to_a_new_judge |= bool(self.snapshots[0].rescoring)
        self.each_without_ending_a_page(action)

    @rule()
    def expire(self):
        later = clock.now() + 1_000 * DAY
        self.delete(lambda process: retention.expire(process.db, SETTINGS.store, later))

    @rule()
    def forget(self):
        ids = [json.loads(raw)["id"] for raw in self.rng.sample(self.sent, 10)]
        self.delete(lambda process: forget(process.db, ids=ids, metadata=[], app=None))

    @invariant()
    def every_record_has_one_outcome(self):
        assert [sum(counts.totals(process.db).values()) for process in self.both] == [self.read] * 2

    @invariant()
    def crashes_and_jumps_change_no_result(self):
        troubled, steady = self.snapshots
        assert quality_alerts(troubled) == quality_alerts(steady)
        assert troubled.unwatched == steady.unwatched
        assert troubled.estimates == steady.estimates

    @invariant()
    def the_outbox_has_each_start_and_each_end_once(self):
        stored = [each for each in self.snapshots[0].alerts if not each.held]
        told = Counter((e.alert.id, e.alert.ended_at is None) for e in outbox.after(self.both[0].db, 0))
        assert set(told.values()) <= {1}
        started, ended = ({number for number, starts in told if starts == wanted} for wanted in (True, False))
        assert started >= {each.id for each in stored} | ended
        assert started - ended == {each.id for each in stored if each.ended_at is None}
        assert len({each.key for each in stored if each.ended_at is None}) == len(started - ended)

    @invariant()
    def a_page_says_why_it_ended(self):
        ended = (e for e in self.snapshots[0].alerts if e.severity == "critical" and e.ended_at is not None)
        assert {each.ending for each in ended} <= {"recovered", "withdrawn"}


def quality_alerts(snapshot):
    """Ingest alerts go by the clock."""
    return [replace(each, id=0) for each in snapshot.alerts if ALERT_TYPES[each.name].kind != "ingest"]


def judged(snapshot):
    """Every field of every estimate. Rollups that were built in other batches differ by rounding."""
    text = json.dumps([asdict(each) for each in snapshot.estimates])
    return json.loads(text, parse_float=lambda digits: round(float(digits), 9))


@pytest.mark.slow
def test_a_history_with_every_kind_of_trouble():
    """A few random histories may miss some of these."""
    history = History()
    try:
        for action, *arguments in [
            (history.begin,),
            (history.serve, "third", None, 1, 1.0),
            (history.jump, 40),
            (history.change_the_judge_in_the_settings, 1, "nothing"),
            (history.fall, "live", "a", True),
            (history.backfill, "live", None, 2, True),
            (history.change_the_judge_in_the_settings, 1, "baselines"),
            (history.label,),
            (history.jump, -40),
            (history.change_the_judge_in_the_settings, 0, "all"),
            (history.remove, "nightly"),
            (history.serve, "nightly", "b", 2, 0.5),
            (history.change_the_judge_in_the_settings, 2, "baselines"),
        ]:
            action(*arguments)
            history.every_record_has_one_outcome()
            history.crashes_and_jumps_change_no_result()
            history.the_outbox_has_each_start_and_each_end_once()
            history.a_page_says_why_it_ended()
        assert history.pages() == {("live", ""), ("live", "variant=a")}
        assert len(history.both[0].db.conn.crashes) > 100
        assert history.unwatched("third", None)
        assert history.snapshots[0].estimate("live", FAITHFULNESS).low is not None
    finally:
        history.teardown()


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
