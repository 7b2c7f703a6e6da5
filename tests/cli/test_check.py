import re
import time
from pathlib import Path

import pytest

from dev.harness import daemon_settings, lines, record, run_once
from tests.events.traces import SAVED, as_json, record_rag
from tests.fakes import FakeJudges


def test_shows_real_records_and_the_backlog_and_stores_nothing(cli, broker, topic, tmp_path):
    broker.produce(topic, [b"{oops"], partition=0)
    broker.produce(topic, [record(number) for number in range(250)])
    result = cli("check", "--source", f"kafka://{broker.address}/{topic}")
    assert result.exit_code == 0
    assert "Backlog: about 251 records" in result.stdout
    assert re.search(rf"{topic}/0 offset 0\n  rejected .*JSON", result.stdout)
    assert "query     How long do I have to return order" in result.stdout
    assert list(tmp_path.iterdir()) == []


def test_a_mapping_that_reads_nothing_exits_2(cli):
    Path("log").write_bytes(lines([record(1, answer=None, reply_text="30 days")]))
    result = cli("check", "--source", "log")
    assert result.exit_code == 2
    assert "reply_text" in result.stdout


@pytest.mark.parametrize("setting", ["answer_faithfulness", "embedding"])
@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("https://example.org/v1", "is a URL"),
        ("localhost:8000", "neither a folder nor a model's name"),
        ("./missing", "no model folder"),
        (".", "is no model"),
    ],
)
def test_a_judge_that_can_be_no_model_is_not_called_valid(cli, setting, model, cause):
    Path("config.toml").write_text(f'[judges]\n{setting} = "{model}"')
    result = cli("check")
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"judges.{setting}" in result.stderr
    assert cause in result.stderr


def test_a_model_that_is_not_downloaded_is_named_as_not_checked_and_a_bad_token_fails(cli, monkeypatch):
    Path("config.toml").write_text('[judges]\nanswer_relevance = "team/own-judge"')
    assert "Not checked: team/own-judge" in cli("check").stdout
    monkeypatch.setenv("RAG_MONITOR_TOKENS", "on-call:admin:short")
    assert cli("check").exit_code == 2


def test_shows_how_a_trace_would_be_read_and_from_which_spans(cli):
    shown = cli("check", "--source", SAVED / "llamaindex-chat_stream.pb").stdout
    assert "answer    We open at noon on Sundays." in shown
    assert re.search(r"query from CondensePlusContextChatEngine.stream_chat \([0-9a-f]{16}\)", shown)
    assert "contexts from VectorIndexRetriever.retrieve" in shown
    assert "answer from L.stream_complete" in shown


def test_joins_a_trace_across_records_and_says_what_another_lacks(cli):
    spans = [*record_rag(), *record_rag(generation={"gen_ai.operation.name": "chat"})]
    Path("log").write_bytes(lines(as_json([span]) for span in spans))
    shown = cli("check", "--source", "log").stdout
    assert "of 2 traces, 1 would be rejected" in shown
    assert ("content capture" in shown, shown.count("would wait")) == (True, 1)


def test_the_disk_that_it_foretells_is_about_what_a_run_takes(cli, db_path):
    texts = [record(n, contexts=[f"{n} words " * 170], timestamp=time.time() - 86_400) for n in range(500)]
    Path("log").write_bytes(lines(texts))
    foretold = re.search(r"Disk: up to ([\d.]+)MB", cli("check", "--source", "log").stdout)[1]
    run_once(daemon_settings(db_path, "log"), FakeJudges(width=384))
    assert db_path.stat().st_size / 1e6 == pytest.approx(float(foretold), rel=0.3)
    assert "Backlog: about 0 records from where" in cli("check", "--source", "log", "--db", db_path).stdout
