import pytest

from dev.simulated import HOUR
from monitor.store.intake import counts, rejects
from monitor.store.intake.rejects import Reject
from tests.analysis.world import World, at


def reject(db, records, now):
    for _ in range(records):
        fields = {"app": "default", "event_id": "1", "position": "1", "reason": "no answer"}
        rejects.add(db, Reject(kind="traffic", timestamp=now, received_at=now, **fields))
    counts.add(db, {("default", "rejected"): records})


def firing_at(world, now):
    world.engine.check_ingest(now)
    return {state.name for state in world.snapshot().firing}


@pytest.fixture
def world(db):
    world = World(db)
    world.serve(1)
    world.analyse()
    return world


def test_a_run_of_rejects_breaks_the_mapping_until_events_return(world):
    reject(world.db, 10, at(1))
    assert firing_at(world, at(1)) == set()
    reject(world.db, 120, at(1) + 60)
    assert firing_at(world, at(1) + 60) == {"RagMappingBroken"}
    world.serve(1)
    assert firing_at(world, at(2)) == set()


def test_silence_fires_survives_a_restart_and_ends_with_a_record(world):
    assert firing_at(world, at(1)) == firing_at(world, at(1.9)) == set()
    assert firing_at(world, at(2)) == {"RagIngestSilent"}
    world.restart()
    assert firing_at(world, at(3)) == {"RagIngestSilent"}
    counts.add(world.db, {("default", "sampled_out"): 1})
    assert firing_at(world, at(3) + 1) == set()
    assert len(world.snapshot().alerts) == 1


def test_an_app_that_sleeps_at_night_may_be_quiet_for_longer(world):
    world.hour += 10
    world.serve(1)
    world.analyse()
    assert firing_at(world, at(12)) == firing_at(world, at(12) + 14 * HOUR) == set()
    assert firing_at(world, at(12) + 16 * HOUR) == {"RagIngestSilent"}


def test_a_source_that_never_spoke_is_silent_until_any_app_does(db):
    world = World(db)
    assert firing_at(world, at(0)) == set()
    assert firing_at(world, at(1)) == {"RagIngestSilent"}
    world.store(world.events(1), app="shop")
    assert firing_at(world, at(1.5)) == set()
    assert {state.app for state in world.snapshot().alert_states} == {"shop"}
