import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from dev import simulated
from monitor.judges.judgement import Score
from monitor.store import scores
from monitor.store.analysis import results
from monitor.store.database import open_database
from monitor.store.intake import queue
from tests.analysis.world import FAITHFULNESS, World, at
from tests.fakes import make_event, store_scored

RELEVANCE = "answer_relevance"


def events_counted(world, window=None):
    return world.estimate(window, dimension=RELEVANCE).events


@pytest.mark.slow
def test_live_with_restarts_gives_what_a_replay_gives(db, tmp_path):
    replay = World(db)
    parts = [replay.events(4), replay.events(2, 0.3), replay.events(4, per_hour=400)]
    for part in parts:
        part.questions %= 1_500
        replay.store(part)
    replayed = replay.analyse()

    with closing(open_database(tmp_path / "live.db", create=True)) as other:
        live = World(other)
        for part in parts:
            for piece in np.array_split(np.arange(len(part)), 13):
                live.store(part[piece])
                simulated.analyse(live.engine, part.times[piece[-1]])
                if live.rng.random() < 0.5:
                    live.restart()
        live.hour = replay.hour
        followed = live.analyse()

    def timeline(snapshot):
        return [(each.key, each.onset, each.started_at, each.ended_at) for each in snapshot.alerts]

    assert len(replayed.alerts) >= 2
    assert timeline(followed) == timeline(replayed)
    assert followed.baselines[0].period.end == replayed.baselines[0].period.end
    assert [each.value for each in followed.estimates] == pytest.approx(
        [each.value for each in replayed.estimates]
    )


def test_windows_end_at_the_watermark(db):
    world = World(db, windows=["1h", "24h"])
    world.serve(3, per_hour=60)
    world.hour = 2
    assert (events_counted(world, "1h"), events_counted(world, "24h")) == (60, 120)
    world.hour = 5
    assert world.estimate("1h") is None
    assert events_counted(world, "24h") == 180


def test_late_events_count_once_even_if_they_wait_for_the_judges(db):
    world = World(db)
    world.serve(3, per_hour=50)
    assert events_counted(world) == 150
    waiting = queue.enqueue(db, make_event(timestamp=at(1)), received_at=0.0)
    world.store(world.events(1, per_hour=20, start=0))
    world.serve(1, per_hour=50)
    world.analyse()
    queue.finish(db, waiting, "scored")
    scores.save_score(db, waiting, RELEVANCE, simulated.VERSION, Score(0.5))
    assert events_counted(world) == 221
    world.restart()
    assert events_counted(world) == 221


def test_an_app_whose_events_are_always_late_still_pages(db):
    world = World(db)
    for hour in range(8):
        world.hour = hour + 1.5
        world.analyse()
        world.store(world.events(1, 0.9 if hour < 5 else 0.3, start=hour))
    world.hour += 0.1
    assert ("RagQualityCollapsed", FAITHFULNESS) in world.firing()


def test_a_wrong_clock_does_not_start_the_baseline(db):
    world = World(db)
    store_scored(db, [make_event(timestamp=1.0)])
    world.serve(2)
    baseline = world.analyse().baselines[0].period
    assert (baseline.start, baseline.provisional) == (at(0), True)


def test_a_file_without_timestamps_gives_estimates_and_a_baseline(db):
    world = World(db)
    events = world.events(1, per_hour=6_000)
    events.times[:] = at(0) + 17
    world.store(events, labelled=0.02)
    simulated.analyse(world.engine, at(0) + 17, final=True)
    snapshot = world.snapshot()
    assert [(each.basis, each.events > 5_000) for each in snapshot.estimates] == [("live", True)] * 3
    assert (snapshot.baselines[0].events, snapshot.alerts) == (6_000, ())


def test_the_end_of_a_replay_checks_its_last_step(db):
    world = World(db)
    world.serve(4)
    world.serve(0.05, 0.1, per_hour=4_000)
    assert world.firing() == set()
    assert "RagQualityCollapsed" in {each.name for each in world.analyse(final=True).firing}


def test_a_pass_with_nothing_new_writes_nothing(db):
    world = World(db)
    world.serve(2.5, labelled=0.2)
    world.analyse()
    changes = db.conn.total_changes
    world.analyse()
    assert db.conn.total_changes == changes


def test_history_has_a_point_for_each_round(db):
    world = World(db, windows=["1h"])
    world.serve(2, labelled=0.5)
    world.serve(1.5, 0.5, labelled=0.5)
    world.analyse()
    points = results.history(db, "default", FAITHFULNESS, "1h")
    assert [point.time for point in points] == pytest.approx([at(1), at(2), at(3), at(3.5)])
    assert points[1].low > points[2].high


@pytest.mark.slow
def test_late_events_reach_the_hours_that_the_engine_keeps_in_memory(db):
    world = World(db)
    world.serve(5, variants="a")
    before = [world.estimate(segment=name).judge_mean for name in ("", "variant=a")]
    world.store(world.events(1, 0.1, start=2), variants="a")
    after = world.analyse().estimates
    world.restart()
    assert after == world.analyse().estimates
    assert world.estimate().judge_mean < before[0]
    assert world.estimate(segment="variant=a").judge_mean < before[1]


def test_reading_a_snapshot_loads_neither_scipy_nor_torch():
    code = "import sys, monitor.metrics.quality; print({'scipy', 'torch'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
