import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.gates import paired_passes, reworded_passes, runs
from monitor.config.analysis import AnalysisSettings
from monitor.events.event import DIMENSIONS, Turn
from monitor.release.gate_pairs import compare_runs
from monitor.release.pairing import pair_up
from monitor.stats.paired import Run, judged_change, labelled_change
from monitor.testing import GateWarning, assert_quality
from tests.evaluators.scripted import ScriptedServer, verdict
from tests.fakes import FakeJudges, make_event
from tests.release.test_gate import write

FAITHFULNESS = "answer_faithfulness"
REFUSAL = "Sorry, I could not find that in the documents."


def rows(change=lambda number: {}, count=100):
    """A run whose answers all score 0.9, unless `change` gives another `score` or other fields."""
    made = []
    for number in range(count):
        fields = change(number) or {}
        scores = dict.fromkeys(DIMENSIONS, 0.9) | {FAITHFULNESS: fields.pop("score", 0.9)}
        texts = {"query": f"Question {number}?", "answer": "It is red.", "contexts": ["It is red."]}
        made.append(texts | {"scores": scores} | fields)
    return made


@pytest.fixture
def gate(cli):
    def run(new, old, *options):
        files = (write("new.jsonl", new), "--against", write("old.jsonl", old), *options)
        result = cli("gate", *files, "--json")
        found = json.loads(result.stdout)
        assert result.exit_code == (not found["passed"])
        by_name = {each["dimension"]: each for each in found["results"]}
        failed = [name for name, each in by_name.items() if not each["passed"]]
        return found | by_name | {"failed": failed, "text": cli("gate", *files).stdout}

    return run


@pytest.mark.parametrize(
    ("score", "reply", "cause"),
    [
        (0.9, verdict("It is not blue.", answer_faithfulness="bad"), "regressed"),
        (0.9, verdict(), None),
        (0.1, verdict(), "regressed"),
        (0.9, "Nonsense.", None),
        (0.1, "Nonsense.", "regressed"),
    ],
)
def test_an_llm_judges_what_changed_and_hides_nothing_that_the_scores_show(gate, score, reply, cause):
    def change(number):
        return {"answer": "It is blue.", "score": score} if number < 20 else {"answer": "Red.", "score": 0.91}

    with ScriptedServer() as server:
        server.answer = lambda prompt: reply if "blue" in prompt else verdict()
        found = gate(rows(lambda number: number < 25 and change(number)), rows(), "--endpoint", server.url)
    assert len(server.requests) == 2 * 2 * 25  # The fixture runs it twice.
    result = found[FAITHFULNESS]
    assert ([each["cause"] for each in result["failures"]], result["model"]) == (
        [cause] * bool(cause),
        "judge",
    )
    assert "rests on judge alone" in found["text"]
    assert ("It is not blue." in found["text"]) == ("not blue" in str(reply))


def test_a_fall_fails_and_shows_the_change_and_the_questions(gate):
    old = rows(lambda number: number == 99 and {"score": 0.3})
    found = gate(rows(lambda number: number < 20 and {"score": 0.1 + number / 100})[::-1], old)
    assert found["failed"] == [FAITHFULNESS]
    result = found[FAITHFULNESS]
    assert result["change"]["low"] < result["change"]["value"] == pytest.approx(-0.19)
    assert [each["query"] for each in result["worse"]] == [f"Question {number}?" for number in range(20)]
    assert [(each["query"], each["old"], each["new"]) for each in result["better"]] == [
        ("Question 99?", 0.3, 0.9)
    ]
    for words in (
        "changed by -19.0 points",
        "rests on the judge alone",
        "0.90 to 0.10  record-100  Question 0?",
    ):
        assert words in found["text"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "options", "passed"),
    [
        (lambda number: {}, [], True),
        (lambda number: {"score": 0.885}, [], True),
        (lambda number: {"score": 0.6}, [], False),
        (lambda number: {"score": 0.1}, ["--dimension", "answer_relevance"], True),
        (lambda number: number < 1 and {"score": 0}, [], True),
        (lambda number: number < 1 and {"score": 0}, ["--strict"], False),
        (lambda number: number < 6 and {"score": 0}, [], False),
        (lambda number: number < 6 and {"score": 0}, ["--margin", 0.15], True),
    ],
)
def test_a_fall_must_be_significant_and_beyond_the_margin(gate, change, options, passed):
    assert gate(rows(change, 150), rows(count=150), *options)["passed"] == passed


def causes(found):
    return [each["cause"] for each in found[FAITHFULNESS]["failures"]]


def test_a_few_pairs_cannot_pass(gate):
    assert causes(gate(rows(lambda number: {"score": 0.9 - number / 10 - 0.1}, 8), rows(count=8))) == [
        "regressed"
    ]
    same = gate(rows(count=8), rows(count=8))
    assert causes(same) == ["inconclusive"]
    advised = int(same["text"].partition("About ")[2].split()[0])
    assert gate(rows(count=advised), rows(count=advised))["passed"]


def test_the_margin_is_a_share_of_answers_however_little_their_scores_move(gate):
    found = gate(
        rows(lambda number: {"score": 0.4 if number < 40 else 0.7}, 700), rows(lambda _: {"score": 0.7}, 700)
    )
    assert causes(found) == ["regressed"]
    assert found[FAITHFULNESS]["change"]["value"] == pytest.approx(-40 / 700)


def test_a_wrong_fact_in_a_sixth_fails_and_rewording_passes():
    assert reworded_passes(100, wrong=33) == 0
    assert reworded_passes(100, noise=0.3, lowered=0.025) >= 0.9


@pytest.mark.parametrize("hidden", [{"score": None}, {"answer": REFUSAL, "score": 1.0}])
def test_refusing_or_not_scoring_the_hard_questions_fails(gate, hidden):
    old = rows(lambda number: number < 30 and {"score": 0.4})
    found = gate(rows(lambda number: number < 30 and dict(hidden)), old)
    assert FAITHFULNESS in found["failed"]
    assert "context_relevance" not in found["failed"]
    assert found[FAITHFULNESS]["missing"] == {"old": 0, "new": 30}


def test_no_number_of_missing_scores_turns_a_failure_into_a_pass():
    rng, settings, clusters, failures = np.random.default_rng(1), AnalysisSettings(), np.arange(200), 0
    for _ in range(40):
        old, new = runs(rng, 200, 0.77, 0.5, 0.5)
        if compare_runs([(old, new)], clusters, settings, False)[0].failures:
            failures += 1
            for hidden in (1, 5, 40, 200):
                scores = np.where(new.scores.argsort().argsort() < hidden, np.nan, new.scores)
                assert compare_runs([(old, replace(new, scores=scores))], clusters, settings, False)[
                    0
                ].failures
    assert failures > 10


@pytest.mark.parametrize(("score", "passed"), [(0.1, False), (0.9, True)])
def test_answers_in_place_of_refusals_pass_only_if_they_are_good(gate, score, passed):
    old = rows(lambda number: number < 30 and {"answer": REFUSAL})
    assert gate(rows(lambda number: number < 30 and {"score": score}), old)["passed"] == passed


def test_labels_overrule_the_judge_where_both_files_have_enough(gate):
    def labelled(bad, count=100, score=0.9):
        return rows(lambda n: {"score": score, "labels": {FAITHFULNESS: int(n >= bad)} if n < count else {}})

    unseen = gate(labelled(30), labelled(5))
    assert unseen["failed"] == [FAITHFULNESS]
    assert unseen[FAITHFULNESS]["change"]["value"] == pytest.approx(-0.25)
    assert "corrected by 200 labels" in unseen["text"]
    assert gate(labelled(5, score=0.7), labelled(5))["passed"]
    assert not gate(labelled(5, count=49, score=0.7), labelled(5))["passed"]


def test_the_corrected_interval_covers_the_true_change():
    rng, covered = np.random.default_rng(2), 0
    for _ in range(400):
        old, new = runs(rng, 200, 0.7, 0.5, 0.5, labelled=60)
        new = Run(new.scores**2, new.labels)  # The judge also turns harsher.
        change = labelled_change(old, new, np.arange(200), missing_is_bad=True).interval(0.025)
        covered += change.low <= -0.2 <= change.high
    assert covered >= 0.92 * 400


@pytest.mark.slow
def test_few_falls_of_10_points_pass_and_most_unchanged_runs_do():
    assert max(paired_passes(300, size, 0.8, (1.0, 0.5), auroc=0.8) for size in (8, 100, 500)) <= 0.1
    assert paired_passes(300, 500, 0.9, (1.0, 0.5), auroc=0.95) >= 0.9


@pytest.mark.parametrize(("shape", "auroc"), [("calibrated", 0.9), ("overconfident", 0.8)])
@pytest.mark.parametrize("likeness", [(1.0, 0.5), (0.0, 0.0)])
def test_a_judge_shows_as_much_of_a_fall_as_is_assumed(shape, auroc, likeness):
    old, new = runs(np.random.default_rng(0), 400_000, 0.8, *likeness, auroc=auroc, shape=shape)
    change = judged_change(old, new, np.arange(400_000), missing_is_bad=True)
    assert change.value / change.seen <= -0.1


def test_repeats_of_one_question_count_once(gate):
    def run(score):
        return rows(lambda number: number < 20 and {"query": "The same?", "score": score})

    assert causes(gate(run(0.1), run(0.9))) == ["inconclusive"]


def test_pairing_prefers_the_question_to_a_mere_number():
    def events(*named):
        return [make_event(id=name, query=query) for name, query in named]

    chat = make_event(id="c", query="And Norway?", history=(Turn("user", "Shipping to Sweden?"),))
    other_chat = replace(chat, id="d", history=(Turn("user", "Tax in Sweden?"),))
    old = [*events(("1", "A?"), ("2", "Ö?"), ("k", "Old wording"), ("record-4", "Gone")), chat, other_chat]
    new = events(("1", " o\u0308? "), ("2", "A?"), ("k", "New wording"), ("record-4", "Added"))
    pairing = pair_up(old, [*new, replace(other_chat, id="e", app="other")])
    assert [(a.id, b.id) for a, b in zip(pairing.old, pairing.new, strict=True)] == [
        ("2", "1"),
        ("1", "2"),
        ("k", "k"),
        ("d", "e"),
    ]
    assert [each.query for each in (*pairing.only_old, *pairing.only_new)] == ["Gone", "And Norway?", "Added"]


def test_unpaired_rows_are_reported_and_fail_a_strict_gate(gate):
    found = gate(rows(count=102)[3:], rows())
    assert (found["passed"], found["pairs"]) == (True, 97)
    assert [each["query"] for each in found["unpaired"]["new"]] == ["Question 100?", "Question 101?"]
    assert 'left out 3 unpaired rows of the old file, such as "Question 0?"' in found["text"]
    assert not gate(rows()[3:], rows(), "--strict")["passed"]
    assert "inconclusive: the new file lacks 20 questions" in gate(rows()[20:], rows())["text"]


@pytest.mark.slow
def test_one_judge_scores_both_files_whatever_their_formats(cli, monkeypatch):
    monkeypatch.setattr("monitor.judges.start.load_panel", lambda _: FakeJudges())
    with Path("new.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["Question", "Response"], *([row["query"], "Red."] for row in rows())])
    result = cli("gate", "new.csv", "--against", write("old.jsonl", rows(lambda number: {"score": 1})))
    assert result.exit_code == 0
    assert "only one file has its own scores of answer_faithfulness" in result.stdout


def test_copied_scores_are_noticed_and_no_scores_at_all_fail(gate, monkeypatch):
    copied = gate(rows(lambda number: {"answer": "It is blue."}), rows())
    assert (copied["passed"], "Remove `scores`" in copied["text"]) == (False, True)
    refusals = rows(lambda number: {"answer": REFUSAL})
    assert "missing: No answer has a score" in gate(refusals, refusals, "--dimension", FAITHFULNESS)["text"]
    assert "PASS answer_faithfulness" not in gate(refusals, refusals)["text"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "needs a file of new answers"),
        (["other.jsonl"], "share no id and no query"),
        (["old.jsonl", "--baseline", 0.9], "compares two files"),
        (["old.jsonl", "--variant", "b"], "the new file has no events of that app or variant"),
    ],
)
def test_bad_usage_exits_2(cli, arguments, message):
    write("other.jsonl", rows(lambda number: {"query": f"Other {number}"}))
    result = cli("gate", *arguments, "--against", write("old.jsonl", rows()))
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_the_pytest_helper_takes_against():
    assert [each.change.value for each in assert_quality(rows(), against=rows())] == [0, 0, 0]
    with pytest.raises(AssertionError, match=r"FAIL answer_faithfulness\n.*-100.0 points"):
        assert_quality(rows(lambda number: {"score": 0.5}), against=write("old.jsonl", rows()))
    with pytest.warns(GateWarning, match="1 unpaired row"):
        assert_quality(rows()[1:], against=rows())
