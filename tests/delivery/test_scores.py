"""Scores on their way to Langfuse and to a collector."""

import json
from pathlib import Path

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as gen_ai

from dev.harness import daemon_settings, lines, record, run_once
from dev.stack.inbox import Reply, open_inbox
from monitor.config import Settings
from monitor.daemon import delivery_loop
from monitor.delivery.configured import destinations
from monitor.errors import MonitorError
from monitor.judges.judgement import FROM_RECORDS, Claim, Score
from monitor.store import scores, unsent_scores
from monitor.store.forgetting import forget
from tests.fakes import make_event, store_scored

TRACE, FAITHFUL = "0af7651916cd43dd8448eb211c80319c", "answer_faithfulness"


@pytest.fixture
def send(db_path, monkeypatch):
    """Scores these records with `run --once`."""
    monkeypatch.setattr(delivery_loop, "_PAUSES", (0.001, 0.001))
    monkeypatch.setenv("RAG_MONITOR_LANGFUSE_PUBLIC_KEY", "pk")
    monkeypatch.setenv("RAG_MONITOR_LANGFUSE_SECRET_KEY", "sk")

    def sent(records, delivery=(), **urls):
        for name, url in urls.items():
            monkeypatch.setenv(f"RAG_MONITOR_{name.upper()}_URL", url)
        with Path("log").open("ab") as log:
            log.write(lines(records))
        return run_once(daemon_settings(db_path, "log", delivery=dict(delivery)))

    return sent


def log_records(server):
    requests = (ExportLogsServiceRequest.FromString(each.body) for each in server.at("/v1/logs"))
    return [each for request in requests for each in request.resource_logs[0].scope_logs[0].log_records]


def attributes(log_record):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in log_record.attributes}


def test_a_retry_sends_langfuse_the_same_ids_and_times(send):
    records = [record(number, trace_id=f"t{number}") for number in range(40)]
    with open_inbox(Reply(500), usual=Reply(202, b'{"message": "Accepted"}')) as langfuse:
        send(
            [*records, record(98), record(99, trace_id="t99", metadata={"refusal": True})],
            langfuse=langfuse.url,
        )
        send([])
    assert langfuse.requests[0].body == langfuse.requests[1].body
    assert langfuse.requests[0].headers["Authorization"] == "Basic cGs6c2s="
    sent = [score for each in langfuse.at("/api/public/scores") for score in each.json]
    # None without a trace, and none for a score that could not be made.
    assert len(sent) == len({each["id"] for each in sent}) == 3 * 40 + 2


def test_an_older_langfuse_is_named_and_then_gets_what_waited(send):
    with open_inbox(*[Reply(400)] * 4) as langfuse:
        with pytest.raises(MonitorError, match="langfuse_lists = false"):
            send([record(1, trace_id=TRACE)], langfuse=langfuse.url)
        send([], delivery={"langfuse_lists": False})
    assert [each.json["traceId"] for each in langfuse.taken] == [TRACE] * 3


def test_a_score_that_an_older_langfuse_rejects_does_not_hold_up_the_next(send):
    with open_inbox(Reply(400)) as langfuse:
        send([record(1, trace_id=TRACE)], delivery={"langfuse_lists": False}, langfuse=langfuse.url)
    assert len(langfuse.taken) == 2


def test_a_page_that_is_not_langfuse_loses_nothing(send, db):
    with (
        open_inbox(usual=Reply(200, b"<html>Sign in")) as proxy,
        pytest.raises(MonitorError, match="not Langfuse's"),
    ):
        send([record(1, trace_id=TRACE)], langfuse=proxy.url)
    assert db["unsent_scores"].count == 3


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("langfuse", Reply(207, b'{"accepted": 2, "rejected": 1, "errors": [{"message": "too old"}]}')),
        (
            "otlp",
            Reply(
                200,
                ExportLogsServiceResponse(
                    partial_success={"rejected_log_records": 1, "error_message": "too old"}
                ).SerializeToString(),
            ),
        ),
    ],
)
def test_a_partial_refusal_is_reported_and_not_sent_again(send, caplog, name, reply):
    with open_inbox(usual=reply) as server:
        send([record(1, trace_id=TRACE)], **{name: server.url})
    assert len(server.requests) == 1
    assert f"cannot send to {name}: scores were rejected: too old" in caplog.text


def test_a_collector_gets_evaluation_events_while_langfuse_is_away(send, monkeypatch):
    monkeypatch.setenv("RAG_MONITOR_OTLP_HEADERS", "Authorization=Bearer%20a=,x-team=b")
    refused = record(1, trace_id=TRACE, timestamp=1_700_000_000.5, metadata={"refusal": True})
    with (
        open_inbox() as collector,
        open_inbox(usual=Reply(503)) as away,
        pytest.raises(MonitorError, match="503"),
    ):
        send([refused, record(2, trace_id="not hex")], otlp=f"{collector.url}/v1/logs/", langfuse=away.url)
    headers = collector.requests[0].headers
    assert (headers["Authorization"], headers["Content-Type"]) == ("Bearer a=", "application/x-protobuf")
    found = log_records(collector)
    assert {each.event_name for each in found} == {"gen_ai.evaluation.result"}
    assert [each.trace_id.hex() for each in found] == [TRACE] * 3 + [""] * 3
    assert found[0].time_unix_nano == 1_700_000_000_500_000_000
    by_name = {each[gen_ai.GEN_AI_EVALUATION_NAME]: each for each in map(attributes, found[:3])}
    assert by_name["answer_relevance"][gen_ai.GEN_AI_EVALUATION_SCORE_VALUE] == 0.9
    assert gen_ai.GEN_AI_EVALUATION_SCORE_VALUE not in by_name[FAITHFUL]
    assert by_name[FAITHFUL][gen_ai.GEN_AI_EVALUATION_EXPLANATION] == "Not scored: refusal."


def test_only_the_first_score_of_our_own_on_traffic_is_queued(db):
    store_scored(db, [make_event()])
    unsent_scores.queue_for(db, ["otlp"])
    seq, _ = store_scored(db, [make_event(), make_event(id="forgotten")])
    store_scored(db, [make_event()], kind="gold")
    scores.save_score(db, seq, FAITHFUL, "a later judge", Score(0.1))
    scores.save_score(db, seq, "tone", FROM_RECORDS, Score(0.1))
    scores.save_score(db, seq, "brevity", "an LLM, hours later", Score(0.1))
    forget(db, ids=["forgotten"], metadata=[], app=None)
    queued = [(each.seq, each.judge_version) for each in unsent_scores.oldest(db, "otlp", 100)]
    assert sorted(queued) == [(seq, "an LLM, hours later"), *[(seq, "fake-1")] * 3]


@pytest.mark.parametrize(("quote", "named"), [(False, "characters 0 to 17"), (True, "“You have 90 days.”")])
def test_the_reason_quotes_the_answer_only_where_that_is_allowed(send, db, monkeypatch, quote, named):
    monkeypatch.setenv("RAG_MONITOR_LANGFUSE_URL", "http://127.0.0.1")
    unsent_scores.queue_for(db, ["langfuse"])
    (seq,) = store_scored(db, [make_event(trace_id=TRACE)])
    claim = Claim("You have 90 days.", 0, 17, 0.0, "30 days.")
    scores.save_score(db, seq, FAITHFUL, "fake-1", Score(0.1, unsupported=(claim,)))
    (langfuse,) = destinations(Settings(delivery={"quote_text": quote}))
    comments = {each["name"]: each["comment"] for each in json.loads(langfuse.next_message(db).body)}
    assert comments[FAITHFUL] == f"The contexts do not support 1 sentence of the answer: {named}"
