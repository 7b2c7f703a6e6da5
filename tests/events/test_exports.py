"""Tracing tools' exports and the traces of their SDKs."""

import json

import pandas as pd
import pytest

from dev.harness import daemon_settings, run_once
from monitor.config import Settings
from monitor.config.events import EventSettings
from monitor.events.files.reader import read_events
from monitor.pipeline.admission import Admission
from monitor.sources.source import Chunk, Record
from tests.daemon.test_formats import stored
from tests.events.support import ANSWER, CONTEXTS, DEFAULTS, QUERY, VENDORS, parse, parser, texts
from tests.events.test_files import outcomes
from tests.events.test_spans import is_complete, join, parts_of
from tests.events.traces import START, Recorder, kind, model, record_rag

FERRY = json.loads((VENDORS / "records.jsonl").read_text().splitlines()[0])["expect"]
PHOENIX = [json.loads(line) for line in (VENDORS / "phoenix-spans.jsonl").read_text().splitlines()]
LANGFUSE = json.loads((VENDORS / "langfuse-trace-download.json").read_text())


def is_the_ferry(event):
    return texts(event) == (FERRY["query"], FERRY["contexts"], FERRY["answer"])


@pytest.mark.parametrize("name", ["phoenix-spans.jsonl", "langfuse-trace-download.json"])
def test_an_export_is_one_event(name, db_path):
    [(_, event)] = read_events(VENDORS / name, EventSettings())
    assert is_the_ferry(event)
    assert (event.timestamp, event.latency) == (1772618400, None)
    counted = run_once(daemon_settings(db_path, VENDORS / name))
    assert (counted["scored"], sum(counted.values())) == (1, 1)


def nested(row):
    documents = row["attributes.retrieval.documents"] or ()
    attributes = {name: {"value": row[f"attributes.{name}.value"]} for name in ("input", "output")}
    attributes["retrieval"] = {
        "documents": [{"document": {"content": d["document.content"]}} for d in documents]
    }
    context = {name: row[f"context.{name}"] for name in ("trace_id", "span_id")}
    return {
        "span_kind": row["span_kind"],
        "parent_id": row["parent_id"],
        "context": context,
        "attributes": attributes,
    }


RUNS = [
    {"id": each["id"], "trace_id": "o1g", "parent_run_id": each["parentObservationId"], "run_type": run_type}
    | {"inputs": {"input": each["input"]}, "outputs": {"output": each["output"]}}
    for each, run_type in zip(LANGFUSE["observations"], ("chain", "retriever", "llm"), strict=True)
]
FILES = {
    "phoenix.csv": pd.DataFrame(PHOENIX[::-1]).to_csv(),
    "phoenix-api.json": json.dumps({"data": list(map(nested, PHOENIX)), "next_cursor": None}),
    "langfuse-api.json": json.dumps([LANGFUSE["trace"] | {"observations": LANGFUSE["observations"]}]),
    "observations.csv": pd.DataFrame(LANGFUSE["observations"]).to_csv(index=False),
    "langsmith.json": json.dumps({"runs": RUNS}),
    "langsmith-tree.json": json.dumps(RUNS[0] | {"child_runs": RUNS[1:]}),
}


@pytest.mark.parametrize("name", FILES)
def test_other_ways_to_export(name):
    [event] = outcomes(name, FILES[name])
    assert is_the_ferry(event), event


def test_interleaved_traces_keep_their_order_and_our_own_fields():
    rows = [row | {"context.trace_id": name, "app": name} for row in PHOENIX for name in "ab"]
    events = outcomes("a.json", json.dumps(rows))
    assert [(event.id, event.app, is_the_ferry(event)) for event in events] == [
        ("a", "a", True),
        ("b", "b", True),
    ]


def step(name, kind, given, gave, start, end, parent=None):
    times = {"startTime": START + start, "endTime": START + end}
    ids = {"id": name, "name": name, "traceId": "t", "parentObservationId": parent}
    return {"type": kind, "input": given, "output": gave, **ids, **times}


def test_an_export_that_lists_its_root_first_is_joined_whole_across_reads(db, monkeypatch):
    monkeypatch.setattr("monitor.pipeline.traces.OPEN_TRACES", 1)
    rows = [
        step("ask", "CHAIN", QUERY, ANSWER, 0, 9),
        step("first", "RETRIEVER", QUERY, CONTEXTS[:1], 1, 2, "ask"),
        step("grade", "GENERATION", "Is it enough?", "no", 3, 4, "ask"),
        step("second", "RETRIEVER", QUERY, CONTEXTS[1:], 5, 6, "ask"),
        step("write", "GENERATION", QUERY, ANSWER, 7, 8, "ask"),
        PHOENIX[0],
    ]
    admission = Admission(Settings())
    for row in rows:
        admission.admit(db, Chunk([Record(raw=json.dumps(row).encode(), stream="s", position="p", id="i")]))
    assert stored(db) == {"t": (QUERY, tuple(CONTEXTS), ANSWER)}


def test_of_steps_side_by_side_none_is_the_whole_trace():
    rows = [
        step("clean", "SPAN", QUERY, "library sunday hours", 0, 1),
        step("write_search_queries", "SPAN", QUERY, ["sunday hours"], 1, 2),
        step("search", "SPAN", "sunday hours", CONTEXTS, 2, 3),
        step("write", "GENERATION", QUERY, ANSWER, 3, 4),
    ]
    [event] = outcomes("a.json", json.dumps(rows))
    assert texts(event) == (QUERY, CONTEXTS, ANSWER)


def test_the_raw_attributes_in_langfuses_metadata_are_not_kept():
    metadata = {"tenant": "a", "attributes": {"gen_ai.prompt.0.content": QUERY}}
    row = step("write", "GENERATION", QUERY, ANSWER, 0, 1) | {"metadata": metadata}
    assert [event.metadata for event in outcomes("a.json", json.dumps([row]))] == [{"tenant": "a"}]


def test_an_exported_trace_that_cannot_be_read_does_not_vanish():
    [rejection] = outcomes("a.json", json.dumps([RUNS[0] | {"inputs": {"x": "y"}, "outputs": {"z": "y"}}]))
    assert "the trace has no answer" in rejection.reason


def test_a_row_that_was_mapped_or_made_an_event_is_no_span():
    assert parse(PHOENIX[0] | {"contexts": CONTEXTS}).contexts == tuple(CONTEXTS)
    assert parse(PHOENIX[0] | {"Retrieval Context": CONTEXTS}).contexts == tuple(CONTEXTS)
    assert parse({"input": QUERY, "output": ANSWER, "id": 1, "trace_id": "t", "run_type": "live"}).id == "1"
    assert parse(PHOENIX[0] | {"answer_relevance": 1}).labels == {"answer_relevance": 1}
    assert parse(PHOENIX[0], fields={"query": "name"}).query == "query"


@pytest.mark.parametrize(
    "name", [*sorted(p.name for p in VENDORS.glob("*.pb")), "vercel-ai.json", "openllmetry-chroma.json"]
)
def test_a_saved_request_is_one_event_at_once(name):
    parts = parser().read((VENDORS / name).read_bytes(), DEFAULTS)
    assert is_complete(parts)
    event = join(parts)
    assert event.query in ("When do you open on Sundays?", "When on Sundays?")
    assert event.answer in ("We open at noon on Sundays.", "At noon on Sundays.")
    assert event.contexts in (
        ("On Sundays the shop opens at noon and closes at five.",),
        ("On Sundays we open at noon.",),
    )


def observation(kind, given, gave):
    values = {"type": kind, "input": json.dumps(given), "output": json.dumps(gave)}
    return {f"langfuse.observation.{name}": value for name, value in values.items()}


def test_functions_under_langfuses_decorator():
    recorder, arguments = Recorder(), {"args": [QUERY], "kwargs": {}}
    root = observation("span", arguments, ANSWER)
    with recorder.around(root | {"langfuse.trace.metadata.variant": "b"}):
        with recorder.around(observation("span", arguments, CONTEXTS)) as search:
            search.update_name("search_docs")
        reply = observation("generation", [["user", QUERY]], {"role": "assistant", "content": ANSWER})
        recorder.step(reply | {"langfuse.observation.cost_details": '{"total": 0.5}'})
    event = join(parts_of(recorder.spans))
    assert (texts(event), event.variant, event.cost) == ((QUERY, CONTEXTS, ANSWER), "b", 0.5)


def test_a_placeholder_in_a_trace_is_rejected_as_one():
    root = observation("chain", QUERY, "<truncated due to size exceeding limit>")
    assert join(parts_of(record_rag(root=root))).reason.startswith("answer was redacted or left out")


def test_vercels_stream_with_its_sources_in_the_system_prompt():
    recorder, system = Recorder(), "Be brief.\nContext:\n" + "\n\n".join(CONTEXTS)
    messages = [{"role": "system", "content": system}, {"role": "user", "content": QUERY}]
    prompt = json.dumps({"system": system, "messages": messages[1:]})
    with recorder.around(
        {"ai.operationId": "ai.streamText", "ai.prompt": prompt, "ai.response.text": ANSWER}
    ):
        call = {"ai.operationId": "ai.streamText.doStream", "ai.response.text": ANSWER}
        recorder.step(call | {"ai.prompt.messages": json.dumps(messages)})
    event = join(parts_of(recorder.spans))
    assert (texts(event), event.instructions) == ((QUERY, CONTEXTS, ANSWER), "Be brief.")


@pytest.mark.parametrize("has_text", [True, False])
def test_a_vector_store_with_its_text_in_the_metadata_or_only_in_the_prompt(has_text):
    recorder = Recorder()
    found = [{"db.query.result.metadata": str({"text": text} if has_text else {})} for text in CONTEXTS]
    prompt = QUERY if has_text else "Context:\n" + "\n\n".join([*CONTEXTS, f"Question: {QUERY}"])
    with recorder.around(kind("CHAIN", QUERY)):
        recorder.step({"db.system": "pinecone"}, events=[("db.query.result", each) for each in found])
        recorder.step(kind("LLM", prompt, ANSWER))
    assert texts(join(parts_of(recorder.spans))) == (QUERY, CONTEXTS, ANSWER)


def test_a_call_in_an_unknown_convention_is_rejected_with_a_cause_and_an_embedding_is_not():
    for attributes, lost in (({}, 1), ({"gen_ai.operation.name": "embeddings"}, 0)):
        recorder = Recorder()
        with recorder.around({"http.route": "/ask"}):
            recorder.step({"gen_ai.request.model": "m", "acme.reply": ANSWER} | attributes)
        read = [("place", parts_of(recorder.spans))]
        reasons = [outcome.reason for _, outcome, _ in parser().joined(read, START)]
        assert ["no answer: the model's span does not hold it" in each for each in reasons] == [True] * lost


def test_a_trace_that_only_asks_for_a_tool():
    asking = model("Let me look.") | {"llm.output_messages.0.message.tool_calls.0.tool_call.id": "c"}
    recorder = Recorder()
    recorder.step(asking)
    assert join(parts_of(recorder.spans)).is_step
    unfinished = join(parts_of(record_rag(generation=asking)))
    assert (unfinished.is_step, "asked for a tool" in unfinished.reason) == (False, True)
