import json
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from rich.console import Console
from scipy.stats import spearmanr

from monitor.audits.agreement import which_to_believe
from monitor.cli.output.evaluators import render_opinions
from monitor.evaluators.contract import Assessment
from monitor.stats.classification import auroc, spearman_interval
from monitor.store import assessments
from monitor.store.labels import Label, append_labels
from tests.fakes import make_event, store_scored

FAITHFULNESS = "answer_faithfulness"


def test_worked_examples():
    assert spearman_interval([1, 2, 3, 4, 5], [2, 1, 4, 3, 5]).value == approx(1 - 6 * 4 / (5 * 24))
    tied = ([0.2, 0.2, 0.6, 0.8, 0.8, 1], [0, 1, 0, 1, 1, 1])
    assert spearman_interval(*tied).value == approx(spearmanr(*tied).statistic)
    assert auroc(*np.array(tied)[::-1]) == approx(6.5 / 8)
    assert spearman_interval([1, 1, 1], [0, 1, 0]) is spearman_interval([], []) is None


def grades(random, size, good_share):
    labels = random.random(size) < good_share
    return np.clip(np.round(3 + 1.2 * labels + random.normal(size=size)), 0, 5), labels


def nearly_perfect(random, size, good_share):
    labels = random.random(size) < good_share
    return labels ^ (random.random(size) < 0.05), labels


@pytest.mark.slow
@pytest.mark.parametrize(
    ("draw", "good_share", "repeats"),
    [(grades, 0.5, 1), (grades, 0.85, 1), (nearly_perfect, 0.5, 1), (grades, 0.5, 4)],
)
def test_the_interval_covers_with_fifty_labels(draw, good_share, repeats):
    random = np.random.default_rng(0)
    truth = spearmanr(*draw(random, 100_000, good_share)).statistic
    clusters = np.repeat(np.arange(50), repeats).tolist()
    found = [
        spearman_interval(*np.repeat(draw(random, 50, good_share), repeats, axis=1), clusters)
        for _ in range(150)
    ]
    assert np.mean([each.low <= truth <= each.high for each in found]) >= 0.92
    assert np.median([each.high - each.low for each in found]) < 0.7


def assess_all(db, name, seqs, values, version="1"):
    assessments.register(db, [SimpleNamespace(name=name, version=version, metrics={"m": FAITHFULNESS})])
    made = (Assessment(name, version, {"m": float(value)}) for value in values)
    assessments.save(db, [(seq, f"{name}{seq}", each) for seq, each in zip(seqs, made, strict=True)])


def test_each_evaluator_stands_alone_against_the_labels(db):
    assert which_to_believe(db) == []
    truth = np.arange(60) % 2
    events = [make_event(scores={FAITHFULNESS: 0.2 + 0.6 * good}) for good in truth]
    seqs = store_scored(db, events, kind="gold")
    given = [
        Label(
            app="default", event_id=e.id, kind="gold", dimension=FAITHFULNESS, value=int(good), annotator="a"
        )
        for e, good in zip(events, truth, strict=True)
    ]
    append_labels(db, given, 0)
    assess_all(db, "sharp", seqs, 1 - truth, version="old")
    assess_all(db, "sharp", seqs, [1, *truth[1:]])
    assess_all(db, "blunt", seqs, 0.4 + 0.2 * (np.arange(60) % 3 == 0))
    assess_all(db, "new", seqs[1:50], truth[1:50])

    [opinions] = which_to_believe(db)

    found = {each.evaluator: each for each in opinions.agreements}
    verdicts = {name: each.verdict for name, each in found.items()}
    assert verdicts == {"classifiers": "good", "sharp": "good", "blunt": "weak", "new": "uncalibrated"}
    assert found["sharp"].low < found["sharp"].rho == approx(spearmanr([1, *truth[1:]], truth).statistic)
    assert found["blunt"].classifiers_rho == approx(1)
    pairs = {(each.first, each.second): each for each in opinions.pairings}
    assert (len(pairs), pairs["classifiers", "new.m"].events) == (6, 49)
    worst = opinions.disagreements[0]
    assert (worst.event_id, worst.query, worst.label) == (events[0].id, events[0].query, 0)
    assert worst.scores == approx({"classifiers": 0.2, "sharp.m": 1, "blunt.m": 0.6})
    assert json.loads(json.dumps(asdict(opinions), allow_nan=False))["app"] == "default"
    assert which_to_believe(db, "another") == []
    console = Console(width=80, record=True)
    console.print(render_opinions(opinions))
    assert all(word in console.export_text(clear=False) for word in ("uncalibrated", "weak", events[0].id))


def test_a_tie_between_annotators_is_no_label(db):
    events = [make_event(), make_event()]
    assess_all(db, "sharp", store_scored(db, events, kind="gold"), [1, 0])
    given = [
        Label(
            app="default", event_id=event.id, kind="gold", dimension=FAITHFULNESS, value=value, annotator=who
        )
        for event, value, who in ((events[0], 1, "a"), (events[1], 1, "a"), (events[1], 0, "b"))
    ]
    append_labels(db, given, 0)
    [opinions] = which_to_believe(db)
    assert {each.labels for each in opinions.agreements} == {1}
