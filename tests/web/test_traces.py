"""OTLP over HTTP."""

import gzip
import json
import threading
import tracemalloc
import zlib
from contextlib import closing
from http.client import HTTPConnection

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from dev.harness import eventually, lines, record, totals
from tests.events.support import ANSWER
from tests.events.test_properties import damaged, seeded
from tests.events.traces import SAVED, Recorder, as_json, as_protobuf, kind, record_rag
from tests.fakes import FakeJudges
from tests.web.support import SECRETS, TOKENS, site

PROTOBUF, JSON = "application/x-protobuf", "application/json"
REQUESTS = {path.stem: path.read_bytes() for path in sorted(SAVED.iterdir())}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    path = tmp_path_factory.mktemp("traces") / "monitor.db"
    with site(path, source={"trace_timeout": "1h"}) as client:
        yield client


def export(client, body, content_type=PROTOBUF, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    with closing(HTTPConnection(client.url.removeprefix("http://"), timeout=60)) as connection:
        connection.request("POST", "/v1/traces", body, {"Content-Type": content_type} | headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def texts(client, spans):
    return client.get(f"/v1/event?id={spans[0].context.trace_id:032x}").json.get("texts")


@pytest.mark.parametrize("name", REQUESTS)
def test_a_real_request_is_an_event_at_once(client, name):
    assert export(client, REQUESTS[name])[::2] == (200, b"")
    span = ExportTraceServiceRequest.FromString(REQUESTS[name]).resource_spans[0].scope_spans[0].spans[0]
    found = client.get(f"/v1/event?id={span.trace_id.hex()}").json["texts"]
    assert (found["query"], found["answer"]) == (
        "When do you open on Sundays?",
        "We open at noon on Sundays.",
    )
    assert sorted(found["contexts"]) == ["On Sundays we open at noon.", "Returns take 30 days."]


@pytest.mark.parametrize(
    ("encode", "content_type", "success"), [(as_protobuf, PROTOBUF, b""), (as_json, JSON, b"{}")]
)
def test_spans_sent_one_by_one_and_gzipped_are_joined_at_the_last(client, encode, content_type, success):
    spans = record_rag(root={"http.route": "/ask"})
    for span in spans:
        assert texts(client, spans) is None
        body = gzip.compress(encode([span]))
        status, headers, reply = export(client, body, content_type, Content_Encoding="gzip")
        assert (status, headers.get_content_type(), reply) == (200, content_type, success)
    assert texts(client, spans)["answer"] == ANSWER
    assert export(client, success, content_type)[::2] == (200, success)


def test_partial_success_counts_the_spans_that_were_not_taken(client):
    good, withheld = record_rag(), record_rag(root=kind("CHAIN", "__REDACTED__", ANSWER))
    reply = ExportTraceServiceResponse.FromString(export(client, as_protobuf([*good, *withheld]))[2])
    assert reply.partial_success.rejected_spans == len(withheld)
    assert "redacted" in reply.partial_success.error_message
    assert texts(client, good)

    message = json.loads(as_json(good := record_rag()))
    message["resourceSpans"][0]["scopeSpans"][0]["spans"].append({"traceId": "?", "spanId": ""})
    partial = json.loads(export(client, json.dumps(message), JSON)[2])["partialSuccess"]
    assert (partial["rejectedSpans"], "trace id" in partial["errorMessage"]) == ("1", True)
    assert texts(client, good)


def test_a_bad_request_gets_its_cause_in_the_encoding_that_it_used(client):
    status, _, reply = export(client, b"\n\xff")
    assert (status, "not an OTLP" in ExportTracePartialSuccess.FromString(reply).error_message) == (400, True)
    status, _, reply = export(client, record(1), JSON)
    assert (status, "/v1/events" in json.loads(reply)["message"]) == (400, True)
    assert export(client, b"", "text/plain")[0] == 415


def test_it_needs_the_ingest_role_and_a_full_queue_answers_429(db_path, monkeypatch):
    monkeypatch.setenv("RAG_MONITOR_TOKENS", TOKENS)
    released, body = threading.Event(), as_protobuf(record_rag())

    class Slow(FakeJudges):
        def judge(self, events):
            released.wait(60)
            return super().judge(events)

    def send(role):
        return export(client, body, Authorization=f"Bearer {SECRETS[role]}")

    with site(db_path, Slow(), queue={"capacity": 2, "batch_size": 1}, sampling={"enabled": False}) as client:
        client.post("/v1/events", lines([record(1), record(2)]), role="ingest")
        unnamed, reader, (status, headers, _) = export(client, body), send("read"), send("ingest")
        released.set()
        assert (unnamed[0], reader[0], status, headers["Retry-After"]) == (401, 403, 429, "5")
        eventually(lambda: send("ingest")[0] == 200)
        eventually(lambda: totals(db_path)["scored"] == 3)


def test_at_the_timeout_other_work_is_dropped_and_a_lost_answer_is_rejected(db, db_path):
    other = Recorder()
    other.step({"http.route": "/health"})
    other.step(kind("CHAIN", '{"nodes": []}', "[]"))
    with site(db_path, source={"trace_timeout": "100ms"}) as client:
        export(client, as_protobuf([*other.spans, *record_rag(generation=kind("LLM"))]))
        eventually(lambda: not db["spans"].count)
    assert [row["reason"].split(":")[0] for row in db["rejects"].rows] == ["the trace has no answer"]


def test_a_batch_may_be_larger_than_a_record(db_path):
    spans = [span for _ in range(5) for span in record_rag()]
    with site(db_path, events={"max_record_bytes": 500}) as client:
        assert export(client, as_protobuf(spans))[::2] == (200, b"")
        assert export(client, as_json(spans), JSON)[::2] == (200, b"{}")
        assert texts(client, spans)


BODIES = [as_json(record_rag()), as_protobuf(record_rag()), REQUESTS["openllmetry-steps_under_http"]]


@pytest.mark.slow
@settings(seeded, max_examples=200)
@given(
    body=st.binary() | st.sampled_from(BODIES).flatmap(damaged),
    packing=st.sampled_from(["none", "none", "gzip", "claimed"]),
    as_labelled=st.booleans() | st.just(True),
)
def test_any_bytes_give_an_event_a_rejection_or_a_4xx(client, body, packing, as_labelled):
    content_type = JSON if body.startswith(b"{") == as_labelled else PROTOBUF
    headers = {} if packing == "none" else {"Content_Encoding": "gzip"}
    status, _, reply = export(
        client, gzip.compress(body) if packing == "gzip" else body, content_type, **headers
    )
    assert status in (200, 400)
    assert b"unexpected" not in reply


@pytest.mark.slow
def test_a_gzip_bomb_is_refused_in_bounded_memory(client):
    packer = zlib.compressobj(wbits=31)
    opening, block = (packer.compress(bytes(1_000_000)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    bomb = opening + block * 500  # Half a megabyte that holds 500.
    tracemalloc.start()
    try:
        status = export(client, bomb, Content_Encoding="gzip")[0]
        assert client.get("/healthz").status == 200
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (status, peak < 40_000_000) == (413, True)
