import json
from dataclasses import replace
from pathlib import Path

import pytest

from monitor.judges.judgement import Claim, Score
from tests.evaluators.scripted import ScriptedServer, verdict
from tests.fakes import FakeJudges

RECORD = {"query": "When?", "contexts": ["At noon."], "answer": "At one."}


@pytest.fixture
def judges(monkeypatch):
    fake = FakeJudges()
    monkeypatch.setattr("monitor.judges.start.load_panel", lambda settings: fake)
    return fake


def printed(result):
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_one_line_a_record_in_order_across_batches(cli, judges):
    records = [
        RECORD | {"id": number, "scores": {"answer_relevance": number / 100 if number % 7 else 5}}
        for number in range(100)
    ]
    lines = printed(cli("score", "-", input="\n".join(map(json.dumps, records))))
    assert [line["id"] for line in lines] == list(map(str, range(100)))
    assert [line["scores"]["answer_relevance"] for line in lines] == [
        number / 100 if number % 7 else None for number in range(100)
    ]
    assert len(judges.batches) > 1
    assert lines[0].keys() == lines[1].keys()
    assert (lines[0]["status"], lines[0]["position"]) == ("rejected", "line 1")
    assert "scores.answer_relevance" in lines[0]["reason"]
    assert (lines[1]["status"], lines[1]["reason"], lines[1]["refusal"]) == ("scored", None, False)


def test_an_endpoint_adds_its_verdicts_and_nothing_is_sent_without_one(cli, judges):
    records = "\n".join(map(json.dumps, [RECORD, {"id": "x"}, RECORD, RECORD | {"answer": "Poison."}]))
    with ScriptedServer() as server:
        bad = verdict("Noon.", ["one"], answer_faithfulness="bad")
        server.answer = lambda prompt: "Hm." if "Poison" in prompt else bad
        Path("config.toml").write_text(f'[evaluators]\nendpoint = "{server.url}"\nuse = ["rubric"]')
        assert "verdict" not in printed(cli("score", "-", input=records))[0]
        assert not server.requests
        result = cli("score", "-", "--endpoint", server.url, input=records)
    first, rejected, repeat, failed = printed(result)
    assert first["verdict"]["unsupported"] == [{"text": "one", "start": 3, "end": 6}]
    assert (repeat["verdict"], rejected["verdict"], failed["verdict"]) == (first["verdict"], None, None)
    assert (failed["status"], failed["verdict_failure"]) == ("scored", "the reply is not JSON")
    assert "in 2 calls" in result.stderr
    assert len(server.requests) == 2


def test_an_endpoint_that_only_talks_nonsense_is_given_up(cli, judges):
    records = "\n".join(json.dumps(RECORD | {"answer": f"At {hour}."}) for hour in range(50))
    with ScriptedServer() as server:
        server.answer = lambda _: "Hm."
        result = cli("score", "-", "--endpoint", server.url, input=records)
    assert (result.exit_code, len(server.requests) < 20) == (3, True)
    assert "the reply is not JSON" in result.stderr


def test_a_null_score_has_its_reason(cli, judges):
    [line] = printed(cli("score", "-", input=json.dumps(RECORD | {"metadata": {"refusal": True}})))
    assert (line["status"], line["refusal"], line["scores"]["answer_faithfulness"]) == ("scored", True, None)
    assert line["null_reasons"] == {"answer_faithfulness": "refusal"}
    assert line["reason"] == "answer_faithfulness: refusal"


def test_unsupported_sentences(cli, judges):
    judge = judges.judge
    unfaithful = {"answer_faithfulness": Score(0.1, unsupported=(Claim("At one.", 0, 7, 0.1, "At noon."),))}
    judges.judge = lambda events: [replace(each, scores=each.scores | unfaithful) for each in judge(events)]
    [line] = printed(cli("score", "-", input=json.dumps(RECORD)))
    assert line["unsupported"] == [
        {"text": "At one.", "start": 0, "end": 7, "support": 0.1, "evidence": "At noon.", "words": []}
    ]


def test_a_table_with_mapped_columns_and_a_broken_label(cli, judges):
    Path("config.toml").write_text('[events.fields]\nanswer = "said"\n')
    Path("a.csv").write_text("query;said;answer_relevance\nWhen?;At one.;perhaps\n")
    [line] = printed(cli("score", "a.csv"))
    assert (line["id"], line["status"], line["position"]) == ("record-1", "scored", "row 2")


@pytest.mark.parametrize("name", ["absent.csv", "headless.csv"])
def test_an_unreadable_file_exits_2(cli, judges, name):
    Path("headless.csv").write_text("a,b\n")
    result = cli("score", name)
    assert (result.exit_code, result.stdout) == (2, "")
    assert name in result.stderr
