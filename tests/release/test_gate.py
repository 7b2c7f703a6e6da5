import json
import time
from pathlib import Path

import numpy as np
import pytest

from benchmarks.gates import gold_passes
from dev import simulated
from monitor.analysis.snapshot import UNWATCHED
from monitor.analysis.unwatched import after_failure
from monitor.errors import InputError
from monitor.store import judges
from monitor.store.analysis import results
from monitor.store.database import transaction
from monitor.testing import GateWarning, assert_quality
from tests.analysis.world import FAITHFULNESS, World
from tests.fakes import FakeJudges


def records(count, rate, *, labelled):
    rng = np.random.default_rng(count)
    labels = rng.permutation(np.arange(count) < rate * count)
    return [
        {
            "query": f"Question {number}?",
            "answer": "Yes.",
            "contexts": ["Yes."],
            "scores": {FAITHFULNESS: score},
        }
        | ({"labels": {FAITHFULNESS: int(label)}} if number < labelled else {})
        for number, (label, score) in enumerate(zip(labels, simulated.judge(rng, labels, 0.9), strict=True))
    ]


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


@pytest.fixture
def gate(cli):
    def run(*arguments):
        result = cli("gate", *arguments, "--json")
        causes = [
            failure["cause"] for each in json.loads(result.stdout)["results"] for failure in each["failures"]
        ]
        assert result.exit_code == bool(causes)
        return causes

    return run


@pytest.mark.parametrize(
    ("rate", "labelled", "options", "causes"),
    [
        (0.9, 150, [], []),
        (0.87, 400, [], []),
        (0.84, 50, [], ["inconclusive"]),
        (0.87, 150, ["--strict"], ["strict"]),
        (0.98, 150, ["--strict"], []),
        (0.7, 150, [], ["regressed"]),
        (0.78, 150, ["--margin", 0.15], []),
        (0.9, 150, ["--floor", 0.5], ["bottom_decile"]),
        (0.9, 49, [], ["missing"]),
    ],
)
def test_a_file_with_its_own_labels(gate, rate, labelled, options, causes):
    assert (
        gate(write("run.jsonl", records(400, rate, labelled=labelled)), "--baseline", 0.9, *options) == causes
    )


@pytest.mark.parametrize(
    ("rate", "labelled", "causes"), [(0.9, 0, []), (0.6, 0, ["stale"]), (0.6, 99, ["regressed"])]
)
def test_a_file_against_gold(gate, rate, labelled, causes):
    gold = write("gold.jsonl", records(300, 0.9, labelled=300))
    assert gate(write("run.jsonl", records(400, rate, labelled=labelled)), "--gold", gold) == causes


def test_a_file_too_small_to_rule_out_a_fall_fails_and_says_what_would_settle_it(cli):
    gold = write("gold.jsonl", records(300, 0.9, labelled=300))
    result = cli("gate", write("run.jsonl", records(20, 0.9, labelled=0)), "--gold", gold)
    assert result.exit_code == 1
    assert "a pass must rule out 10" in result.stdout
    assert "random labels on these events" in result.stdout


def test_repeats_of_a_few_questions_are_no_evidence_against_a_fall(gate):
    gold = write("gold.jsonl", records(300, 0.9, labelled=300))
    assert gate(write("run.jsonl", records(10, 0.9, labelled=0) * 50), "--gold", gold) == ["inconclusive"]


def test_refusing_the_hard_questions_does_not_pass(gate):
    refusal = {"query": "Why?", "answer": "Sorry, I could not find that.", "scores": {FAITHFULNESS: 0.7}}
    run = write("run.jsonl", [*records(400, 0.9, labelled=400), *[refusal] * 200])
    gold = records(300, 0.9, labelled=300)
    assert gate(run, "--gold", write("gold.jsonl", gold)) == ["refusals"]
    assert gate(run, "--gold", write("gold.jsonl", [*gold, *[refusal] * 150])) == []


def test_with_nothing_to_hold_it_to_there_is_no_pass(gate):
    run = write("run.jsonl", records(200, 0.3, labelled=200))
    assert (gate(run), gate(run, "--floor", 0.01)) == (["missing"], [])


@pytest.mark.slow
def test_gold_passes_few_falls_of_10_points_and_most_unchanged_runs():
    assert max(gold_passes(300, size, 0.8, auroc=0.8) for size in (8, 500)) <= 0.1
    assert gold_passes(300, 500, 0.9, auroc=0.95, gold_rows=500) >= 0.9


@pytest.fixture
def world(db):
    """Its old traffic counts as read just now, as after `run --once`."""
    db.execute(
        "CREATE TEMP TRIGGER replayed AFTER INSERT ON events "
        f"BEGIN UPDATE events SET received_at = {time.time()} WHERE seq = new.seq; END"
    )
    return World(db)


@pytest.mark.slow
def test_a_database_that_is_out_of_date_does_not_pass(db, db_path, gate, world):
    options = ("--db", db_path, "--dimension", FAITHFULNESS, "--baseline", 0.9)
    world.serve(3, labelled=0.5)
    world.analyse()
    assert gate(*options) == []
    simulated.store_gold(db, world.rng, 5)
    assert gate(*options) == ["stale"]
    world.analyse()
    assert gate(*options) == []
    db.execute("UPDATE events SET received_at = timestamp")
    db.conn.commit()
    assert gate(*options) == ["stale"]


def test_estimates_that_stand_still_do_not_pass(db, db_path, gate, world):
    options = ("--db", db_path, "--dimension", FAITHFULNESS, "--baseline", 0.9)
    world.serve(1, labelled=0.5)
    world.analyse()
    with transaction(db):
        judges.save_progress(db, judges.Progress("answer_relevance", simulated.VERSION))
    assert gate(*options) == []
    with transaction(db):
        judges.save_progress(db, judges.Progress(FAITHFULNESS, simulated.VERSION))
    assert gate(*options) == ["stale"]
    with transaction(db):
        judges.end_rescoring(db, FAITHFULNESS)
        results.save_result(
            db, "unwatched", "default", UNWATCHED.dump_json(after_failure("default", KeyError()))
        )
    assert gate(*options) == ["stale"]


@pytest.mark.slow
def test_a_critical_alert_fails_the_gate_before_labels_confirm_it(db_path, gate, world):
    world.serve(6, labelled=0.3)
    world.serve(1, labelled=0.3, failures=lambda _: 0.9)
    world.analyse()
    assert gate("--db", db_path, "--dimension", FAITHFULNESS) == ["regressed"]


@pytest.mark.slow
def test_a_file_borrows_the_labels_of_a_database_with_the_same_judge(db, db_path, gate, cli, monkeypatch):
    world = World(db)
    world.serve(3, labelled=0.5)
    world.analyse()
    options = ("--db", db_path, "--dimension", FAITHFULNESS)
    assert gate(write("good.jsonl", records(300, 0.9, labelled=0)), *options) == []
    assert gate(write("bad.jsonl", records(300, 0.5, labelled=0)), *options) == ["stale"]
    monkeypatch.setattr("monitor.judges.start.load_panel", lambda _: FakeJudges("other"))
    result = cli("gate", "good.jsonl", "--db", db_path)
    assert result.exit_code == 2
    assert "these settings load other" in result.stderr


@pytest.mark.slow
def test_the_store_passes_then_fails_on_a_confirmed_regression(db_path, gate, world):
    assert gate("--db", db_path) == ["missing"] * 3
    world.serve(4, labelled=0.3)
    world.analyse()
    assert gate("--db", db_path) == []
    world.serve(2, 0.5, labelled=0.3, variants="b")
    world.analyse()
    assert set(gate("--db", db_path)) == {"regressed"}
    assert gate("--db", db_path, "--dimension", "answer_relevance") == []
    assert set(gate("--db", db_path, "--baseline", 0.75, "--variant", "b")) == {"regressed"}


def test_reference_gold_passes_with_a_warning_until_it_is_stale(db, db_path, cli, world):
    world = World(db, windows=["2h"])
    simulated.store_gold(db, world.rng, 400, auroc=0.9)
    world.serve(4)
    world.analyse()
    options = ("gate", "--db", db_path, "--dimension", FAITHFULNESS)
    assert (cli(*options).exit_code, "warning: it rests on reference labels" in cli(*options).stdout) == (
        0,
        True,
    )
    world.serve(2, 0.6)
    world.analyse()
    assert (cli(*options).exit_code, "stale: Unverified" in cli(*options).stdout) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["broken.jsonl"], "line 61"),
        (["run.jsonl", "--dimension", "faithfulness"], "no dimension 'faithfulness'"),
        (["run.jsonl", "--variant", "b"], "no events of that app or variant"),
        (["run.jsonl", "--gold", "unlabelled.jsonl"], "the gold has no labels"),
        (["--db", "monitor.db", "--window", "3h"], "no window '3h'"),
        (["--db", "absent.db"], "there is no database"),
    ],
)
def test_bad_usage_exits_2_and_not_1(db, cli, arguments, message):
    rows = records(60, 0.9, labelled=60)
    write("run.jsonl", rows)
    write("broken.jsonl", [*rows, {"query": "?"}])
    write("unlabelled.jsonl", records(5, 0.9, labelled=0))
    result = cli("gate", *arguments)
    assert result.exit_code == 2
    assert message in result.stderr


def test_the_pytest_helper_passes_fails_and_warns():
    (verdict,) = assert_quality(records(200, 0.9, labelled=200), baseline=0.9)
    assert verdict.estimate.value == pytest.approx(0.9)
    with pytest.raises(AssertionError, match=r"FAIL answer_faithfulness\n.*\n  regressed"):
        assert_quality(write("run.jsonl", records(200, 0.6, labelled=200)), baseline=0.9)
    with pytest.warns(GateWarning, match="reference labels"):
        assert_quality(records(400, 0.9, labelled=0), gold=records(300, 0.9, labelled=300))
    with pytest.raises(InputError, match="between 0 and 1"):
        assert_quality("run.jsonl", baseline=90)
