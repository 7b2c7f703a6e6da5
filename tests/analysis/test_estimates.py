import numpy as np
import pytest

from benchmarks import intervals
from dev import simulated
from monitor.analysis.wording import describe
from monitor.judges.judgement import Score
from monitor.stats import estimate_rate
from monitor.store import labels, scores
from monitor.store.labels import Label
from tests.analysis.world import FAITHFULNESS, World, at
from tests.fakes import make_event, store_scored


def faithfulness(events):
    return events.scores[:, simulated.FAITHFULNESS]


def test_with_too_few_labels_there_is_only_the_judges_mean(db):
    world = World(db)
    events = world.serve(2, labelled=0.05)
    estimate = world.estimate()
    assert (estimate.basis, estimate.method, estimate.low, estimate.high) == (
        "none",
        "judge_mean",
        None,
        None,
    )
    assert estimate.value == pytest.approx(np.nanmean(faithfulness(events)))
    assert estimate.bottom_decile == pytest.approx(np.nanquantile(faithfulness(events), 0.1), abs=0.01)
    assert estimate.refusal_rate == pytest.approx(events.refusals.mean())
    assert estimate.coverage == pytest.approx(1 - events.refusals.mean())
    assert estimate.labels + estimate.labels_needed == 50
    assert "not a rate" in describe(estimate)


@pytest.mark.parametrize("method", ["ppi++", "ppi"])
def test_a_live_estimate_is_ppi_with_labelled_events_kept_apart(db, method):
    world = World(db, method=method)
    events = world.events(1, 0.8, per_hour=900, refusals=lambda _: 0)
    seqs, drawn = world.store(events), np.arange(900) % 9 == 0
    simulated.store_draws(db, seqs[drawn], 1 / 9)
    simulated.store_labels(db, seqs[drawn], events.labels[drawn])

    estimate = world.estimate()

    given, truth = faithfulness(events), events.labels[:, simulated.FAITHFULNESS]
    expected = estimate_rate(truth[drawn], given[drawn], given[~drawn], method=method)
    assert (estimate.basis, estimate.method, estimate.labels) == ("live", method, 100)
    assert (estimate.value, estimate.low) == pytest.approx((expected.value, expected.low))
    assert estimate.labels_only.value == pytest.approx(truth[drawn].mean())
    assert (estimate.judge_version, estimate.gold_version) == (simulated.VERSION, 300)


def test_weights_undo_overload_sampling_and_a_boosted_draw(db):
    world = World(db)
    world.serve(3, 0.95, per_hour=400, labelled=0.1)
    world.store(world.events(3, 0.45, per_hour=100), probability=0.25, labelled=0.8)
    estimate = world.estimate()
    assert estimate.low < 0.7 < estimate.high
    assert estimate.value == pytest.approx(0.7, abs=0.04)


@pytest.mark.parametrize(("rate", "basis"), [(0.9, "live"), (0.4, "stale")])
def test_a_live_interval_names_the_labelled_span_unless_later_traffic_scores_otherwise(db, rate, basis):
    world = World(db)
    world.serve(4, labelled=0.3)
    late = world.events(3, rate)
    simulated.store_draws(db, world.store(late)[::3], 1 / 3)
    estimate = world.estimate()
    assert estimate.basis == basis
    assert estimate.low < (4 * 0.9 + 3 * rate) / 7 < estimate.high
    assert ("to 2026-01-05T04:00:00Z" in describe(estimate)) == (basis == "live")


@pytest.mark.parametrize("auroc", [0.9, 0.5])
def test_labels_made_only_during_a_bad_release_are_stale_after_the_rollback(db, auroc):
    world = World(db)
    world.serve(3, 0.92, variants="a", auroc=auroc)
    world.serve(1, 0.4, variants="b", labelled=0.5, auroc=auroc)
    world.serve(3, 0.92, variants="a", auroc=auroc)
    estimate = world.estimate()
    assert estimate.basis == "stale"
    assert estimate.low < (6 * 0.92 + 0.4) / 7 < estimate.high
    assert estimate.labels_needed > 25


def test_labels_count_as_they_come_while_the_watermark_stands_still(db):
    world = World(db)
    events = world.events(1)
    seqs = world.store(events)
    simulated.store_draws(db, seqs[::2], 0.5)
    assert world.estimate().basis == "none"
    simulated.store_labels(db, seqs[::2], events.labels[::2])
    before = world.estimate()
    event_id = str(seqs[::2][~events.refusals[::2] & (events.labels[::2, 1] == 1)][0])
    second = Label(app="default", event_id=event_id, dimension=FAITHFULNESS, value=0, annotator="other")
    labels.append_labels(db, [second], 0.0)
    assert world.estimate().labels_only.value == pytest.approx(before.labels_only.value - 0.5 / before.labels)


def test_labels_on_events_that_were_not_drawn_enter_no_estimate(db):
    world = World(db)
    events = world.events(1)
    simulated.store_labels(db, world.store(events), events.labels)
    assert (world.estimate().basis, world.estimate().labels) == ("none", 0)


def test_reference_gold_stands_in_until_scores_drop_and_fresh_labels_end_that(db):
    world = World(db, windows=["4h"])
    simulated.store_gold(db, world.rng, 400, auroc=0.9)
    world.serve(4)
    assert world.estimate().basis == "reference"
    world.serve(4, 0.7)
    stale = world.estimate()
    assert (stale.basis, stale.method) == ("stale", "ppi")
    assert stale.low < 0.7 < stale.value < stale.high
    assert ("RagGoldStale", FAITHFULNESS) in world.firing()
    world.serve(3, 0.7, labelled=0.2)
    assert world.estimate().basis == "live"
    assert ("RagGoldStale", FAITHFULNESS) not in world.firing()


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.8, 0.7])
def test_frozen_gold_turns_stale_and_its_bounds_hold(rate):
    found = [intervals.frozen_gold(rate, run) for run in range(3)]
    assert all(each.basis == "stale" and each.low <= rate <= each.high for each in found)


@pytest.mark.slow
def test_the_bounds_of_frozen_gold_hold_a_fall_that_nothing_shows():
    found = [intervals.frozen_gold(0.8, run, healthy_first=False) for run in range(4)]
    assert any(each.basis == "reference" for each in found)
    assert all(each.low <= 0.8 <= each.high for each in found)


def test_gold_that_the_judge_scores_otherwise_is_stale_from_the_start(db):
    world = World(db)
    simulated.store_gold(db, world.rng, 300, rate=0.5, auroc=0.9)
    world.serve(1)
    assert "scores this traffic otherwise" in world.estimate().stale_because


@pytest.mark.slow
def test_older_labels_stand_in_for_a_short_window_until_a_new_variant(db):
    world = World(db, windows=["1h", "24h"])
    world.serve(3, labelled=0.2, variants="a")
    world.serve(2, variants="a")
    assert (world.estimate("1h").basis, world.estimate("24h").basis) == ("reference", "live")
    world.serve(1, variants="b")
    assert world.estimate("1h").stale_because == "variant=b has appeared since"


def test_rows_that_the_judge_was_trained_on_stay_out(db):
    world = World(db)
    simulated.store_gold(db, world.rng, 120, auroc=0.9)
    db.execute(
        "INSERT INTO trained_on SELECT seq, ?, ? FROM events LIMIT 40", [FAITHFULNESS, simulated.VERSION]
    )
    world.serve(1)
    assert (world.estimate().labels, world.estimate(dimension="answer_relevance").labels) == (80, 120)


def test_refusals_lower_the_share_answered_faithfully(db):
    world = World(db)
    events = world.serve(2, 0.95, labelled=0.6, refusals=lambda _: 0.5)
    estimate = world.estimate()
    assert estimate.value > 0.9
    assert estimate.answered_faithfully[0] == pytest.approx(estimate.value * (1 - events.refusals.mean()))


def test_a_window_of_refusals_has_no_value(db):
    world = World(db)
    world.serve(1, refusals=lambda _: 1)
    estimate = world.estimate()
    assert (estimate.value, estimate.coverage, estimate.refusal_rate) == (None, 0, 1)


def test_segments_are_allow_listed_capped_and_expire(db):
    world = World(db, segment_by=["tenant"], max_segments=2)

    def serve(*tenants):
        store_scored(
            db, [make_event(timestamp=at(world.hour), metadata={"tenant": t, "user": "u"}) for t in tenants]
        )
        world.hour += 1
        return {each.segment for each in world.analyse().estimates}

    assert serve("a", 7, "c", None, ["d"]) == {"", "tenant=a", "tenant=7"}
    world.skip(days=2)
    serve("a")
    assert serve("c") == {"", "tenant=a", "tenant=c"}


@pytest.mark.slow
def test_each_variant_and_app_has_its_own_labels(db):
    world = World(db)
    world.store(world.events(2, 0.95, start=0), variants="a", labelled=0.4)
    world.store(world.events(2, 0.2, start=0), app="other", labelled=0.4)
    world.serve(2, 0.55, variants="b", labelled=0.4)
    found = {
        (each.app, each.segment): each for each in world.analyse().estimates if each.dimension == FAITHFULNESS
    }
    rates = {
        ("default", ""): 0.75,
        ("default", "variant=a"): 0.95,
        ("default", "variant=b"): 0.55,
        ("other", ""): 0.2,
    }
    assert {key: each.value for key, each in found.items()} == pytest.approx(rates, abs=0.07)


def test_a_dimension_scored_late_and_on_a_sample_gets_an_estimate(db):
    world = World(db)
    seqs = world.store(world.events(2))
    scores.activate(db, {"politeness": "llm-1"}, 0.0)
    assert world.estimate(dimension="politeness") is None
    for seq, score, probability in ((seqs[0], 1.0, 0.1), (seqs[1], 0.0, 0.4), (seqs[1], 0.0, 0.4)):
        scores.save_score(db, int(seq), "politeness", "llm-1", Score(score), probability=probability)
        estimate = world.estimate(dimension="politeness")
    assert (estimate.events, estimate.value, estimate.coverage) == (2, pytest.approx(0.8), 1)
