from unittest.mock import patch

import numpy as np
import pytest

from dev import simulated
from monitor.store.intake import queue
from tests.analysis.world import FAITHFULNESS, World, at
from tests.fakes import make_event, store_scored

DROPPED, COLLAPSED, REGRESSED = (
    (name, FAITHFULNESS) for name in ("RagJudgeScoreDropped", "RagQualityCollapsed", "RagQualityRegressed")
)


@pytest.fixture
def world(db):
    world = World(db)
    world.serve(6, per_hour=400)
    return world


def test_unarmed_alerts_say_what_they_wait_for(db):
    world = World(db)
    world.serve(1, per_hour=120)
    assert "300 distinct questions (120 so far)" in world.state("RagQualityCollapsed").waiting_for
    assert world.state("RagRetrievalFailing", None).armed
    world.serve(2)
    assert world.state("RagQualityCollapsed").armed
    assert world.state("RagQualityRegressed").description == (
        "Not armed: it waits for 50 random labels within 24h (0 so far)."
    )


@pytest.mark.slow
def test_a_collapse_pages_unconfirmed_and_resolves_by_itself(world):
    assert world.firing() == set()
    world.serve(2, 0.5)
    assert {DROPPED, COLLAPSED, ("RagBottomDecileDropped", FAITHFULNESS)} <= world.firing()
    assert {subject for _, subject in world.firing()} == {FAITHFULNESS}
    state = world.state("RagQualityCollapsed")
    assert "unconfirmed" in state.description
    assert state.value < state.baseline - 0.08
    assert at(5.5) < state.onset < state.started_at < at(7)
    world.serve(8, per_hour=500)
    assert world.firing() == set()
    assert all(alert.ended_at > at(8) for alert in world.snapshot().alerts)


@pytest.mark.slow
def test_labels_confirm_a_regression_that_the_judge_cannot_see(db):
    world = World(db)
    world.serve(4, labelled=0.4, auroc=0.5)
    assert world.firing() == set()
    world.serve(3, 0.6, labelled=0.4, auroc=0.5)
    assert world.firing() == {REGRESSED}
    state = world.state("RagQualityRegressed")
    assert (state.value, state.baseline) == pytest.approx((0.6, 0.9), abs=0.08)
    for _ in range(7):
        world.serve(1, labelled=0.4, auroc=0.5)
        world.analyse()
    assert [(each.name, each.ended_at > at(8)) for each in world.snapshot().alerts] == [(REGRESSED[0], True)]


def test_without_fresh_labels_a_confirmed_regression_neither_resolves_nor_looks_armed(db):
    world = World(db, targets={f"default/{FAITHFULNESS}": 0.9})
    world.serve(1, 0.6, labelled=0.5)
    assert REGRESSED in world.firing()
    world.skip(days=2)
    world.serve(1)
    state = world.state("RagQualityRegressed")
    assert (state.firing, state.armed, state.baseline) == (True, False, 0.9)


def test_labels_that_come_days_late_still_page(db):
    world = World(db, windows=["7d"])
    events = [world.events(4), world.events(2, 0.6)]
    seqs = [world.store(part) for part in events]
    for part in seqs:
        simulated.store_draws(db, part[::3], 1 / 3)
    world.skip(days=3)
    assert REGRESSED not in world.firing()
    for part, rows in zip(events, seqs, strict=True):
        simulated.store_labels(db, rows[::3], part.labels[::3])
    assert REGRESSED in world.firing()


@pytest.mark.slow
def test_a_bad_canary_pages_by_name_until_it_is_withdrawn(world):
    world.store(world.events(2, 0.2, per_hour=60, start=world.hour), variants="canary")
    world.serve(2, per_hour=900)
    assert {each for each in world.firing() if each[0] == COLLAPSED[0]} == {
        (COLLAPSED[0], f"{FAITHFULNESS}, variant=canary")
    }
    world.serve(2)
    assert COLLAPSED[0] not in dict(world.firing())


def test_a_variant_that_is_all_the_traffic_pages_once(world):
    world.serve(2, 0.3, variants="only")
    assert [each for each in world.firing() if each[0] == COLLAPSED[0]] == [COLLAPSED]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trouble", "expected"),
    [
        ({"refusals": lambda _: 0.14}, {"RagRefusalsRose"}),
        ({"refusals": lambda _: 0.6}, {"RagRefusalsRose", "RagQualityCollapsed"}),
        ({"failures": lambda _: 0.5}, {"RagRetrievalFailing"}),
    ],
)
def test_refusals_and_failed_retrieval(world, trouble, expected):
    world.serve(3, **trouble)
    assert world.firing() == {(name, "") for name in expected}


def test_retrieval_that_never_worked_pages_without_a_baseline(db):
    world = World(db)
    world.serve(1, per_hour=100, failures=lambda _: 1)
    assert world.firing() == {("RagRetrievalFailing", "")}


def test_the_same_contexts_for_every_question_page(world):
    seqs = world.store(world.events(1))
    world.db.execute("UPDATE events SET contexts_hash = 1 WHERE seq >= ?", [int(seqs[0])])
    assert world.firing() == {("RagRetrievalFailing", "")}
    assert world.state("RagRetrievalFailing", None).measure == "identical_contexts_rate"


def test_one_question_asked_over_and_over_is_no_trend(world):
    burst = world.events(1, 0.0, per_hour=500, start=world.hour)
    burst.questions[:] = 42
    world.store(burst)
    world.serve(1)
    assert world.firing() == set()


def test_answers_without_a_score_degrade_the_judge(world):
    events = world.events(1)
    events.scores[::2, simulated.FAITHFULNESS] = np.nan
    world.store(events)
    assert world.firing() == {("RagJudgeDegraded", FAITHFULNESS)}


@pytest.mark.slow
def test_a_judge_that_stops_agreeing_with_labels_is_degraded(db):
    world = World(db, windows=["3h"])
    world.serve(3, 0.7, labelled=0.5, auroc=0.95)
    assert not world.state("RagJudgeDegraded").firing
    events = world.events(3, 0.7, auroc=0.95)
    world.rng.shuffle(events.labels[:, simulated.FAITHFULNESS])
    world.store(events, labelled=0.5)
    state = world.state("RagJudgeDegraded")
    assert (state.firing, state.measure) == (True, "judge_auroc")


@pytest.mark.slow
def test_a_new_topic_raises_drift_and_makes_gold_stale(db):
    world = World(db, windows=["1h"])
    simulated.store_gold(db, world.rng, 100)
    db.execute("UPDATE scores SET score = 0.9")
    db.execute("UPDATE active_judges SET judge_version = 'fake-1'")
    db.execute("UPDATE scores SET judge_version = 'fake-1'")

    def serve(hours, new_share):
        vectors = world.rng.normal(size=(hours * 150, 16))
        new = world.rng.random(len(vectors)) < new_share
        vectors[new] = 0.2 * vectors[new] + 1
        times = at(world.hour + hours * np.arange(len(vectors)) / len(vectors))
        rows = zip(times.tolist(), vectors.tolist(), strict=True)
        store_scored(db, [make_event(timestamp=time, metadata={"embedding": row}) for time, row in rows])
        world.hour += hours

    serve(5, 0)
    assert (world.firing(), world.estimate().basis) == (set(), "reference")
    serve(2, 0.5)
    assert ("RagQueryDrift", "") in world.firing()
    assert world.snapshot().drift[0].severity in ("medium", "high")
    assert world.estimate().stale_because == "the queries have drifted since"


def test_a_missing_contexts_field_is_an_ingest_alert_and_no_quality_alert(world):
    events = world.events(2)
    events.scores[:, :2] = np.nan
    first = int(world.store(events)[0])
    world.db.execute("UPDATE events SET context_count = NULL, contexts_hash = NULL WHERE seq >= ?", [first])
    world.engine.check_ingest(at(world.hour))
    assert world.firing() == {("RagMappingBroken", "")}


def test_gold_that_waits_for_the_judges_holds_nothing_up(world):
    queue.enqueue_gold(world.db, [make_event()])
    world.serve(1, 0.3)
    assert COLLAPSED in world.firing()


def test_labels_need_more_evidence_while_their_baseline_grows(db):
    world = World(db)
    world.serve(4, 0.9, labelled=0.5)
    world.serve(0.5, 0.5, labelled=0.25)
    growing = world.state("RagQualityRegressed").evidence
    with patch("monitor.stats.budget._WHILE_GROWING", 1):
        world.restart()
        assert 0 < growing < world.state("RagQualityRegressed").evidence


def test_a_restart_within_a_round_changes_no_label_alert(db):
    world = World(db)
    world.serve(3.1, labelled=0.3)
    world.analyse()
    world.serve(0.8, 0.2, per_hour=1_000)
    running = world.firing()
    world.restart()
    assert ("RagGoldStale", FAITHFULNESS) in running == world.firing()
