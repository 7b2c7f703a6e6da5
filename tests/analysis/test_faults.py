"""No fault of one step, one app or one diagnosis ends the daemon or loses an alert."""

import sys
from types import ModuleType

import numpy as np
import pytest

from dev import simulated
from dev.harness import daemon_settings, eventually, running
from monitor.analysis import alerts, jobs
from monitor.analysis.diagnosis.review import explained, review
from monitor.analysis.engine import Engine
from monitor.analysis.incidents import incidents_of
from monitor.judges.judgement import Score
from monitor.pipeline.screening import remove_app
from monitor.store import scores
from monitor.store.analysis import outbox
from tests.analysis.test_baselines import COLLAPSED
from tests.analysis.world import FAITHFULNESS, World, at
from tests.fakes import FakeJudges


def live_world(db, **analysis):
    world = World(db, **analysis)
    world.engine = Engine(db, world.settings, live=True)
    return world


def collapse(world):
    world.serve(4)
    world.serve(2, 0.2)


def pages_told(db):
    return [e.alert.ending for e in outbox.after(db, 0) if e.alert.name == "RagQualityCollapsed"]


def meanwhile(monkeypatch, action):
    """Does the action once, between the computing and the commit of a step that adds events."""
    work, waiting = jobs.AppAnalysis.work, [action]

    def interrupted(self, premises, goal):
        step = work(self, premises, goal)
        if step and step.now > premises.cursor.time > 0 and waiting:
            waiting.pop()()
        return step

    monkeypatch.setattr(jobs.AppAnalysis, "work", interrupted)


def test_an_app_can_be_removed_before_its_last_step_is_closed(db, fake_time):
    world = live_world(db)
    collapse(world)
    world.analyse()
    world.analyse()
    remove_app(db, "default")
    fake_time.advance(3_600)
    assert world.analyse().alert_states == ()
    assert pages_told(db) == [None, "decided"]


def test_a_step_on_an_app_that_was_removed_meanwhile_is_discarded(db, monkeypatch):
    world = World(db)
    world.serve(2)
    meanwhile(monkeypatch, lambda: remove_app(db, "default"))
    world.analyse()
    assert [t.name for t in db.tables if "app" in t.columns_dict and t.count_where("app = 'default'")] == []


def test_a_score_that_comes_while_its_event_is_added_is_counted(db, monkeypatch):
    world = World(db)
    first = int(world.store(world.events(1))[0])
    db.execute("DELETE FROM scores WHERE seq = ?", [first])
    meanwhile(
        monkeypatch, lambda: scores.save_score(db, first, "answer_relevance", simulated.VERSION, Score(1))
    )
    assert world.estimate(dimension="answer_relevance").events == 200


def test_an_alert_in_a_backlog_reaches_the_outbox_only_if_its_trouble_goes_on(db):
    world = live_world(db)
    collapse(world)
    world.serve(4)
    world.serve(2, 0.2)
    world.analyse(backlog=True)
    assert (COLLAPSED in {(e.name, e.subject) for e in world.snapshot().firing}, pages_told(db)) == (True, [])
    world.analyse()
    assert pages_told(db) == [None]


def test_an_engine_that_is_always_out_of_time_still_pages(db, fake_time, monkeypatch):
    world = live_world(db)
    collapse(world)
    world.analyse(backlog=True)
    fake_time.wall = at(6)
    fake_time.restart()
    monkeypatch.setattr("monitor.analysis.engine._SECONDS_A_CALL", -1)
    world.serve(0.05, 0.2)
    assert world.engine.advance(at(world.hour))
    assert pages_told(db) == [None]


def test_the_last_step_of_an_app_that_goes_quiet_is_checked(db, fake_time):
    world = live_world(db)
    world.serve(4)
    world.serve(0.05, 0.1, per_hour=4_000)
    assert world.firing() == set()
    fake_time.advance(301)
    assert not world.analyse(backlog=True).firing
    assert COLLAPSED in world.firing()


def test_a_step_that_fails_marks_its_app_spares_the_others_and_is_retried(db, monkeypatch, caplog):
    world, record = live_world(db), alerts.record
    for app in ("broken", "sound"):
        world.store(world.events(2, start=0), app=app)
    world.hour = 2
    monkeypatch.setattr(
        alerts, "record", lambda db, app, *a, **k: record(db, app, *a, **k) or {"sound": 0}[app]
    )
    world.analyse()
    failing = world.analyse()
    assert [each.app for each in failing.unwatched if each.reason == "failed"] == ["broken"]
    assert {each.app for each in failing.estimates} == {"sound"}
    assert caplog.text.count("the analysis of broken failed with KeyError") == 1
    monkeypatch.undo()
    assert world.analyse().estimate("broken", "answer_relevance").events == 400
    assert world.snapshot().unwatched == ()


def test_a_page_stays_open_without_a_verdict(db):
    world = World(db)
    collapse(world)
    assert len(world.firing()) > 1
    alerts.record(db, "default", [], at(6))
    assert [(each.name, each.subject) for each in world.snapshot().firing] == [COLLAPSED]


def test_only_the_segments_that_changed_are_written(db):
    world = World(db)
    world.serve(4, variants=["a", "b"] * 400)
    world.analyse()
    db.execute("CREATE TEMP TABLE written (segment)")
    db.execute(
        "CREATE TEMP TRIGGER note AFTER UPDATE ON segment_states "
        "BEGIN INSERT INTO written VALUES (new.segment); END"
    )
    world.serve(0.2, variants="a")
    world.analyse()
    assert set(db.execute("SELECT * FROM written")) == {("variant=a",)}


@pytest.mark.slow
def test_a_diagnosis_that_fails_leaves_the_daemon_running_and_is_retried(db, db_path, monkeypatch, caplog):
    world = World(db)
    collapse(world)
    monkeypatch.setattr("monitor.analysis.diagnosis.diagnose.diagnose", lambda *_: 1 / 0)
    with running(
        daemon_settings(db_path, store={"keep_events": "5000d"}), FakeJudges(simulated.VERSION)
    ) as daemon:
        eventually(lambda: daemon.metric("rag_alert_firing", alert=COLLAPSED[0], dimension=FAITHFULNESS))
        assert daemon.get("/")[0] == 200
    assert "failed with ZeroDivisionError" in caplog.text
    monkeypatch.undo()
    review(db, world.settings, final=True)
    assert explained(db, world.settings, incidents_of(db, world.settings.analysis))[0].cause == "generation"


@pytest.mark.slow
def test_a_diagnosis_works_while_another_thread_has_half_imported_torch(db, monkeypatch, caplog):
    world = World(db)
    world.serve(4, variants=["a", "b"] * 400)
    bad = world.events(2, 0.0)
    bad.scores[::2] = world.events(2, start=0).scores[::2]
    world.store(bad, variants=np.resize(["a", "b"], len(bad)).tolist())
    world.analyse()
    monkeypatch.setitem(sys.modules, "torch", ModuleType("torch"))
    (incident,) = explained(db, world.settings, incidents_of(db, world.settings.analysis))
    assert ([each.name for each in incident.suspects], caplog.text) == (["variant=b"], "")
