"""The top line says what is known of an app, and never that all is well."""

from dataclasses import replace

import pytest

from monitor.analysis.health import health, status
from monitor.analysis.results import Alert, AlertState
from monitor.analysis.unwatched import after_failure
from monitor.times import DAY, clock, iso
from tests.analysis.world import World, at
from tests.web.support import pages_alone

SECTIONS = {"analysis": {"windows": ["24h"]}}


@pytest.fixture
def world(db, monkeypatch):
    """It has always been 26% faithful."""
    world = World(db)
    world.serve(3, 0.26, labelled=0.5)
    world.analyse()
    monkeypatch.setattr(clock, "now", lambda: at(3))
    return world


def test_a_poor_level_is_said_and_old_events_tell_nothing_of_today(world, db_path, cli, monkeypatch):
    level = f"{world.estimate().value:.0%} good"
    with pages_alone(db_path, **SECTIONS) as client:
        for days, state, words in (
            (0, "steady", "is steady"),
            (90, "unknown", "newest analysed event"),
        ):
            monkeypatch.setattr(clock, "now", lambda days=days: at(3) + days * DAY)
            line = client.get("/").page.find(id="health")
            assert line["class"] == ["notice", "health", state]
            assert client.get("/baseline").page.find(id="status").text == state.title()
            for said in (line.text, " ".join(cli("report", "--db", db_path).stdout.split())):
                assert (words in said, level in said, "healthy" in said) == (True, True, False)


def test_whatever_would_hide_a_fall_makes_the_status_unknown(world):
    snapshot = world.snapshot()
    assert status(snapshot, "default") == "steady"

    def firing(name, measure):
        state = AlertState(name=name, app="default", measure=measure, firing=True)
        return {"alert_states": (*snapshot.alert_states, state)}

    times = {"started_at": at(1), "ended_at": at(2), "ending": "lapsed"}
    lapsed = Alert(id=1, name="RagJudgeScoreDropped", app="default", measure="judge_mean", **times)
    unarmed = tuple(replace(e, waiting_for="scores") if e.dimension else e for e in snapshot.alert_states)
    for change, why in (
        ({"unwatched": after_failure("default", ValueError())}, "its analysis failed"),
        ({"waiting_since": at(2)}, "events have waited"),
        ({"rescoring": (object(),)}, "its judge is being changed"),
        ({"alert_states": unarmed}, "too few scores"),
        (firing("RagIngestSilent", "silent_seconds"), "no records arrive"),
        (firing("RagJudgeDegraded", "judge_auroc"), "the judge has degraded"),
        ({"alerts": (lapsed,)}, "could not be followed"),
    ):
        found = health(replace(snapshot, **change), "default", [], iso)
        assert (found.status, why in found.headline) == ("unknown", True)
