import json

import numpy as np
import pytest

from monitor.events.event import ANSWER_FAITHFULNESS as FAITHFUL
from monitor.labels.record import record_labels
from monitor.store import label_requests
from monitor.store.labels import Label
from tests.fakes import make_event, store_scored

DAY = 86_400


@pytest.fixture
def compare(cli, db_path):
    return lambda *arguments: cli("compare", *arguments, "--db", db_path)


def serve(db, variant, rate, *, bias=0.0, day=0, count=900, drawn=0.4, **fields):
    rng = np.random.default_rng([day, *variant.encode()])
    good = rng.permutation(count) < rate * count
    scores = np.clip(0.3 + bias + 0.3 * good + rng.normal(0, 0.1, count), 0, 1)
    times = DAY * (day + rng.random(count))
    events = [
        make_event(variant=variant, timestamp=time, scores={FAITHFUL: score}, **fields)
        for time, score in zip(times, scores, strict=True)
    ]
    seqs = store_scored(db, events)
    chosen = np.flatnonzero(rng.random(count) < drawn)
    label_requests.save_draws(db, [label_requests.LabelRequest(seqs[row], drawn, 0, 1) for row in chosen], 0)
    label = {"app": events[0].app, "dimension": FAITHFUL, "annotator": "first"}
    record_labels(db, [Label(event_id=events[row].id, value=int(good[row]), **label) for row in chosen])


@pytest.mark.slow
def test_labels_overrule_a_judge_that_favours_the_worse_variant(db, compare):
    serve(db, "old", 0.7, bias=0.2)
    serve(db, "new[1]", 0.9)
    result = json.loads(compare("old", "new[1]", "--json").stdout)
    unlabelled, faithful, _ = result["dimensions"]
    assert faithful["score_test"]["cohens_d"] < 0
    assert (faithful["verdict"], result["warnings"]) == ("b is better", [])
    assert faithful["difference"]["low"] < 0.2 < faithful["difference"]["high"]
    assert (unlabelled["verdict"], unlabelled["difference"]) == ("too few labels", None)
    assert f"{FAITHFUL}: new[1] is better" in compare("old", "new[1]").stdout
    assert f"{FAITHFUL}: old is worse" in compare("new[1]", "old").stdout


@pytest.mark.slow
def test_more_labels_on_a_bad_day_do_not_count_for_more(db, compare):
    for variant, drawn in (("a", (0.1, 0.9)), ("b", (0.9, 0.1))):
        serve(db, variant, 0.95, drawn=drawn[0])
        serve(db, variant, 0.55, drawn=drawn[1], day=1)
    faithful = json.loads(compare("a", "b", "--json").stdout)["dimensions"][1]
    assert faithful["verdict"] == "undecided"
    assert [faithful[side]["rate"]["value"] for side in "ab"] == pytest.approx([0.75, 0.75], abs=0.04)


@pytest.mark.slow
def test_a_variant_does_not_win_by_refusing_more(db, compare):
    serve(db, "a", 0.7)
    serve(db, "b", 0.95)
    store_scored(db, [make_event(variant="b", timestamp=1.0, metadata={"refusal": True}) for _ in range(400)])
    faithful = json.loads(compare("a", "b", "--json").stdout)["dimensions"][1]
    assert (faithful["difference"]["low"] > 0, faithful["verdict"]) == (True, "undecided")


def test_warns_of_other_times_and_of_refusals_and_since_sets_the_start(db, compare):
    serve(db, "a", 0.9, count=30, day=20_000)
    serve(db, "a", 0.9, count=100, day=20_002)
    serve(db, "b", 0.9, count=100, day=20_002, metadata={"refusal": True})
    assert "ran at different times" in compare("a", "b").stdout
    result = json.loads(compare("a", "b", "--since", "2024-10-06", "--json").stdout)
    assert result["dimensions"][0]["a"]["scores"]["count"] == 100
    assert result["refusal_rates"] == {"a": 0, "b": 1}
    assert ["refuse" in warning for warning in result["warnings"]] == [True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a", "typo"], "'typo': it has 'a'"),
        (["a", "a"], "two different"),
        (["a", "b", "--app", "other"], "the database has default"),
        (["a", "b", "--since", "lately"], "not a time"),
    ],
)
def test_bad_usage_says_what_there_is(db, compare, arguments, message):
    serve(db, "a", 0.9, count=3)
    result = compare(*arguments)
    assert (result.exit_code, message in result.stderr) == (2, True)
