import json

import pytest

from monitor.analysis.checks.scores import watches_of
from monitor.analysis.state import AnalysisState
from monitor.store import scores
from monitor.store.analysis import results
from tests.analysis.world import FAITHFULNESS, World, at

COLLAPSED = ("RagQualityCollapsed", FAITHFULNESS)


def period(world):
    return world.analyse().baselines[0].period


def promote(world, share):
    """A stricter judge takes over, having rescored one event in every 1/share."""
    world.db.execute(
        "INSERT INTO scores SELECT seq, dimension, 'strict', score / 2, reason, ? FROM scores "
        "WHERE dimension = ? AND seq % ? = 0",
        [share, FAITHFULNESS, round(1 / share)],
    )
    scores.activate(world.db, {FAITHFULNESS: "strict"}, 0.0)


def serve_strictly(world, hours, rate):
    events = world.events(hours, rate)
    events.scores[:, 1] /= 2
    world.store(events)


def test_the_first_baseline_trails_the_traffic_until_it_spans_a_week(db):
    world = World(db, step="1h")
    world.serve(6)
    assert (period(world).end, period(world).provisional) == (at(3), True)
    for _ in range(4):
        world.skip(days=2)
        world.serve(1)
    assert (period(world).version, period(world).end, period(world).provisional) == (1, at(168), False)


@pytest.mark.slow
def test_a_provisional_baseline_learns_nothing_from_an_incident(db):
    world = World(db)
    world.serve(3)
    usual = world.analyse().baselines[0].norm(FAITHFULNESS).judge_mean
    world.serve(6, 0.4)
    assert period(world).end <= at(3)
    world.serve(16, per_hour=400)
    assert period(world).end > at(9)
    assert world.snapshot().baselines[0].norm(FAITHFULNESS).judge_mean == pytest.approx(usual, abs=0.02)


def test_more_traffic_than_the_baseline_had_shares_the_same_budget(db, db_path, cli):
    world = World(db)
    world.serve(1, per_hour=400)
    world.skip(days=14)
    world.analyse()
    cli("baseline", "set", "--db", db_path, "--from", "2026-01-05", "--to", "2026-01-19")
    world.serve(1, per_hour=1_600)
    world.analyse()
    state = AnalysisState.from_rows(results.state_rows(db, "default"))
    assert state.traffic_growth == 8

    def threshold():
        return next(watches_of(world.settings.analysis, state)).detector.threshold

    with_growth, state.traffic_growth = threshold(), 1
    assert threshold() < with_growth


def test_a_baseline_outlives_its_events(db):
    world = World(db)
    world.serve(4)
    world.analyse()
    db.execute("DELETE FROM events")
    world.restart()
    world.skip(days=100)
    world.serve(2, 0.4)
    assert COLLAPSED in world.firing()


def test_accepting_a_new_normal_ends_the_alerts_for_good(db, db_path, cli):
    world = World(db)
    world.serve(4)
    world.serve(3, 0.5)
    assert COLLAPSED in world.firing()

    result = cli("baseline", "accept", "--db", db_path, "--by", "on-call")

    assert "version 2" in result.stdout
    assert world.snapshot().firing == ()
    world.serve(3, 0.5)
    assert world.firing() == set()
    world.serve(2, 0.05)
    assert COLLAPSED in world.firing()
    listed = json.loads(cli("baseline", "list", "--db", db_path, "--json").stdout)
    assert [(each["version"], each["created_by"]) for each in listed] == [(1, None), (2, "on-call")]
    assert "replaced" in cli("baseline", "list", "--db", db_path).stdout


def test_a_chosen_period_becomes_the_baseline(db, db_path, cli):
    world = World(db)
    world.serve(2, 0.5)
    world.serve(2, 0.95)
    world.serve(1, 0.5)
    assert world.firing() == set()
    result = cli(
        "baseline", "set", "--db", db_path, "--from", "2026-01-05T02:00Z", "--to", "2026-01-05 04:00"
    )
    assert result.exit_code == 0
    world.serve(1, 0.5)
    assert COLLAPSED in world.firing()
    assert (period(world).start, period(world).end, period(world).provisional) == (at(2), at(4), False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["set", "--from", "2026-01-05T01:30Z"], "100 distinct questions, and a baseline needs 300"),
        (["set", "--from", "2026-02-01"], "must start before"),
        (["set", "--from", "last week"], "--from 'last week'"),
        (["accept", "--app", "shop"], "no app 'shop': the database has default"),
    ],
)
def test_a_baseline_that_cannot_be_is_refused(db, db_path, cli, arguments, message):
    world = World(db)
    world.serve(2)
    world.analyse()
    result = cli("baseline", *arguments, "--db", db_path)
    assert (result.exit_code, period(world).version) == (2, 1)
    assert message in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("share", "reason"), [(0.5, "rebuilt for the same period"), (0.01, "a new baseline")]
)
def test_a_new_judge_never_looks_like_a_regression(db, share, reason):
    world = World(db)
    world.serve(6)
    before = world.estimate()
    promote(world, share)

    after = world.estimate()

    assert (after.judge_version, after.value) == ("strict", pytest.approx(before.value / 2, abs=0.05))
    assert reason in period(world).reason
    assert world.state("RagQualityCollapsed").armed == (share == 0.5)
    serve_strictly(world, 4, 0.9)
    assert world.analyse().alerts == ()
    serve_strictly(world, 2, 0.3)
    assert COLLAPSED in world.firing()


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "auroc"), [(0.78, 0.9), (0.78, 0.5), (0.96, 0.9)])
def test_a_new_variant_joins_the_growing_baseline_only_if_it_is_no_worse(db, rate, auroc):
    world = World(db, step="1h")
    world.serve(2, per_hour=600, variants="old", labelled=0.3, auroc=auroc)
    for _ in range(2):
        world.serve(4, rate, per_hour=400, variants=["old", *["new"] * 99] * 16, labelled=0.3, auroc=auroc)
    old = db.execute("SELECT avg(score) FROM scores WHERE dimension = ? AND seq <= 1200", [FAITHFULNESS])
    usual = old.fetchone()[0]
    norm = world.analyse().baselines[0].norm(FAITHFULNESS)
    if rate > 0.9:
        assert norm.judge_mean > usual + 0.005
    else:
        assert (norm.rate.value > 0.87, norm.judge_mean) == (True, pytest.approx(usual, abs=0.005))


@pytest.mark.slow
def test_a_worse_canary_stays_out_of_a_baseline_that_goes_on_growing(db):
    world = World(db, step="1h")
    world.serve(2, per_hour=400, variants="old")
    world.store(world.events(10, 0.78, start=2, per_hour=150), variants="new")
    world.serve(10, per_hour=250, variants="old")
    old = "SELECT avg(score) FROM scores JOIN events USING (seq) WHERE variant = 'old' AND timestamp < ?"
    end = period(world).end
    usual = db.execute(f"{old} AND dimension = ?", [end, FAITHFULNESS]).fetchone()[0]
    assert end >= at(5)
    assert world.snapshot().baselines[0].norm(FAITHFULNESS).judge_mean == pytest.approx(usual)
    states = {each.segment: each for each in world.snapshot().alert_states if each.key[::2] == COLLAPSED}
    assert states["variant=new"].baseline == pytest.approx(usual)
    assert world.snapshot().baselines[0].norm(FAITHFULNESS).left_out == ("variant=new",)


@pytest.mark.slow
@pytest.mark.parametrize("labelled", [0, 0.3])
def test_accepting_leaves_out_a_fall_that_is_over_and_says_first_what_it_takes(db, db_path, cli, labelled):
    """With labels made only up to its end, its confirmed alert still fires."""
    world = World(db, step="15m")
    world.serve(4, labelled=labelled, per_hour=150)
    world.serve(3, 0.2, labelled=labelled, per_hour=150)
    world.serve(10, per_hour=100)
    assert (("RagQualityRegressed", FAITHFULNESS) in world.firing()) == bool(labelled)

    shown = cli("baseline", "accept", "--db", db_path, "--dry-run").stdout
    assert period(world).version == 1
    cli("baseline", "accept", "--db", db_path)

    assert at(7) <= period(world).start <= at(8)
    mean = world.snapshot().baselines[0].norm(FAITHFULNESS).judge_mean
    assert f"Answer faithfulness: judge's mean: {mean:.2f} (was 0.6" in shown
    assert mean > 0.62
