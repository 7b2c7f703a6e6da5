"""Every value of a key in `segment_by` is watched for collapse."""

import json

import numpy as np
import pytest

from benchmarks import tenants
from monitor.analysis import segment_watch
from monitor.analysis.incidents import incidents_of
from tests.analysis.test_baselines import promote
from tests.analysis.test_paging import pages, unwatched
from tests.analysis.world import FAITHFULNESS, World, at
from tests.web.support import pages_alone

pytestmark = pytest.mark.slow

NAMES = [f"t{number}" for number in range(25)]
OF_T24 = f"{FAITHFULNESS}, tenant=t24"


def serve(world, hours, rates=(), *, rate=0.9, names=NAMES, per_hour=400, scale=1):
    """The tenants take turns, and `rates` has those that differ from the rest."""
    events = world.events(hours, rate, per_hour=per_hour)
    members = np.resize(names, len(events))
    for name, own in dict(rates).items():
        other = world.events(hours, own, per_hour=per_hour, start=0)
        events.scores[members == name, 1] = other.scores[members == name, 1]
    events.scores[:, 1] *= scale
    world.store(events, tenants=members)


@pytest.fixture
def world(db):
    world = World(db, segment_by=["tenant"], max_segments=2)
    serve(world, 2)
    world.analyse()
    return world


def test_a_small_tenants_collapse_is_named_everywhere_and_recovers(world, db_path, cli):
    serve(world, 2, {"t24": 0.0})
    assert unwatched(world) == set()
    world.restart()
    serve(world, 2, {"t24": 0.0})
    assert pages(world) == [(OF_T24, "firing")]
    report = json.loads(cli("report", "--db", db_path, "--json").stdout)
    assert [each["segment"] for each in report["alerts"] if each["severity"] == "critical"] == ["tenant=t24"]
    assert report["apps"] == [{"app": "default", "status": "falling"}]
    with pages_alone(db_path, analysis={"segment_by": ["tenant"], "windows": ["24h"]}) as client:
        overview = client.get("/")
        assert "answer faithfulness fell in tenant t24" in overview.words
        for link in overview.page.select("#health a, .firing a.critical"):
            assert "t24" in client.get(link["href"]).words
    serve(world, 5)
    assert pages(world) == [(OF_T24, "recovered")]
    assert [each.firing for each in world.snapshot().exported_states if each.segment] == [False]


def test_a_fall_of_the_whole_app_names_no_tenant(world):
    serve(world, 5, rate=0.1)
    assert pages(world) == [(FAITHFULNESS, "firing")]


def test_a_newcomer_is_held_to_the_apps_baseline_and_an_old_tenant_to_its_own(db):
    world = World(db, segment_by=["tenant"], baseline_events=1_000)
    serve(world, 4, {"t0": 0.1}, names=NAMES[:20])
    serve(world, 6, {"t0": 0.1, "t24": 0.1, "t23": 0.65})
    assert pages(world) == [(OF_T24, "firing")]


def test_each_tenant_has_its_own_incident_and_accepting_ends_them_for_good(world, db_path, cli):
    bad = {"t23": 0.1, "t24": 0.1}
    serve(world, 4, bad)
    assert len(pages(world)) == 2
    leads = {each.lead.segment for each in incidents_of(world.db, world.settings.analysis)}
    assert leads == {"tenant=t23", "tenant=t24"}
    assert f"{OF_T24}: judge's mean: 0.3" in cli("baseline", "accept", "--db", db_path).stdout
    serve(world, 6, bad)
    assert [ending for _, ending in pages(world)] == ["decided"] * 2


def test_a_page_outlasts_a_backfill_and_a_change_of_judge_and_ends_with_its_tenant(world):
    serve(world, 4, {"t24": 0.0})
    world.analyse()
    world.store(world.events(1, start=0), tenants="t24")
    assert pages(world) == [(OF_T24, "firing")]
    promote(world, 1)
    world.analyse()
    serve(world, 2, {"t24": 0.0}, scale=0.5)
    world.skip(days=8)
    serve(world, 1, names=NAMES[:20], scale=0.5)
    assert pages(world) == [(OF_T24, "firing")]
    serve(world, 1, names=NAMES[:20], scale=0.5, per_hour=2_000)
    assert pages(world) == [(OF_T24, "withdrawn")]


def test_a_tenant_whose_events_come_late_pages_until_its_key_is_taken_out(world):
    serve(world, 5, per_hour=50)
    world.analyse()
    world.store(world.events(1, 0.0, start=2, per_hour=50), tenants="nightly")
    assert pages(world) == [(f"{FAITHFULNESS}, tenant=nightly", "firing")]
    assert pages(World(world.db)) == [(f"{FAITHFULNESS}, tenant=nightly", "decided")]


def test_values_past_the_limit_are_shown_as_unwatched_and_metrics_stay_bounded(world, monkeypatch):
    monkeypatch.setattr(segment_watch, "MOST_VALUES", 50)
    for number in range(30):
        world.store(world.events(1, 0.0, start=2, per_hour=60), tenants=f"new{number}")
    serve(world, 1, per_hour=6_000)
    assert unwatched(world) == {(None, "tenant=(others)", "no_place")}
    snapshot = world.snapshot()
    assert sum(bool(each.segment) for each in snapshot.firing) > 20
    assert sum(bool(each.segment) for each in snapshot.exported_states) == 20
    assert all(at(2) < each.started_at <= at(3) for each in snapshot.firing)


def test_among_200_tenants_a_collapse_is_named_soon_and_their_usual_levels_page_nobody():
    assert np.median([tenants.delay(run) for run in range(9)]) <= 40
    assert not tenants.healthy_month(0, lowest=0.6)[0]
