import itertools
import json
import math

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from monitor.events.event import Defaults, Turn
from monitor.events.otel.joining import Trace
from monitor.events.otel.otlp import json_spans, protobuf_spans
from monitor.events.otel.spans import SpanPart
from tests.events.support import ANSWER, CONTEXTS, DEFAULTS, QUERY, RECORD, parser, reason, texts
from tests.events.traces import (
    START,
    Recorder,
    as_json,
    as_protobuf,
    documents,
    kind,
    model,
    record_rag,
    retriever,
)


def parts_of(spans, encode=as_protobuf, **settings):
    parts = parser(**settings).read(encode(spans), DEFAULTS)
    return [SpanPart.from_json(part.to_json()) for part in parts]


def join(parts, **settings):
    return parser(**settings).join(parts, Defaults("", 1.0))


def is_complete(parts):
    return Trace(parts).is_complete


def genai_messages(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


GENAI_SEARCH = {
    "gen_ai.operation.name": "retrieval",
    "gen_ai.retrieval.query.text": QUERY,
    "gen_ai.retrieval.documents": json.dumps([{"id": text[:2], "content": text} for text in CONTEXTS]),
}
GENAI_CHAT = {
    "gen_ai.operation.name": "chat",
    "gen_ai.input.messages": genai_messages("user", f"{CONTEXTS} {QUERY}"),
    "gen_ai.output.messages": genai_messages("assistant", ANSWER),
}
CONTENT_PARTS = {
    "llm.output_messages.0.message.contents.0.message_content.type": "text",
    "llm.output_messages.0.message.contents.0.message_content.text": ANSWER,
}
CONVENTIONS = {
    "openinference": {"root": kind("CHAIN", QUERY, ANSWER)},
    "json-chain": {"root": kind("CHAIN", json.dumps({"input": QUERY}), json.dumps({"answer": ANSWER}))},
    "opaque-chain": {"root": kind("CHAIN", '{"a": 1}', '{"b": [2]}')},
    "http-root": {"root": {"http.route": "/ask"}},
    "content-parts": {"generation": kind("LLM") | CONTENT_PARTS},
    "raw-completion": {
        "generation": kind("LLM", gave=json.dumps({"choices": [{"message": {"content": ANSWER}}]}))
    },
    "genai": {"search": GENAI_SEARCH, "generation": GENAI_CHAT},
    "genai-indexed": {"generation": {"gen_ai.prompt.0.content": "p", "gen_ai.completion.0.content": ANSWER}},
}


@pytest.mark.parametrize("encode", [as_protobuf, as_json])
@pytest.mark.parametrize("name", CONVENTIONS)
def test_a_trace_becomes_an_event(name, encode):
    spans = record_rag(**CONVENTIONS[name])
    parts = parts_of(spans, encode)
    assert [part.role for part in parts][:2] == ["retriever", "model"]
    assert is_complete(parts)
    event = join(parts)
    assert texts(event) == (QUERY, CONTEXTS, ANSWER)
    assert event.id == event.trace_id == f"{spans[0].context.trace_id:032x}"
    assert event.timestamp == pytest.approx(START, abs=0.1)
    assert event.metadata["service"] == "desk"


def test_messages_in_span_events():
    recorder = Recorder()
    events = [("gen_ai.user.message", {"content": QUERY}), ("gen_ai.choice", {"message": ANSWER})]
    recorder.step({"gen_ai.system": "any"}, events=events)
    assert texts(join(parts_of(recorder.spans))) == (QUERY, None, ANSWER)


def test_any_order_of_arrival_waits_for_the_answer_not_the_rewritten_question():
    recorder = Recorder()
    chat = [{"role": "user", "content": "Monday?"}, {"role": "user", "content": "And Sunday?"}]
    with recorder.around(kind("AGENT", json.dumps({"messages": chat})) | {"session.id": "s"}):
        recorder.step(model(QUERY))
        recorder.step(retriever())
        recorder.step(model())
    rewrite, *needed = [part for span in recorder.spans for part in parts_of([span])]
    for order in itertools.permutations(needed):
        assert not is_complete([rewrite, *order[:2]])
        assert is_complete([*order, rewrite])
        event = join([*order, rewrite, *order])
        assert texts(event) == ("And Sunday?", CONTEXTS, ANSWER)
        assert (event.retrieval_query, event.conversation_id) == (QUERY, "s")
        assert event.history == (Turn("user", "Monday?"),)


def test_the_outer_chain_outranks_inner_ones_and_a_guardrail():
    recorder = Recorder()
    with recorder.around({"http.route": "/ask"}), recorder.around(kind("CHAIN", QUERY, ANSWER)):
        with recorder.around(kind("CHAIN", "keywords", "joined documents")):
            recorder.step(retriever(query="keywords"))
        with recorder.around(kind("CHAIN", "the whole prompt", "a draft")):
            recorder.step(model("a draft"))
        recorder.step(model("SAFE"))
    assert texts(join(parts_of(recorder.spans))) == (QUERY, CONTEXTS, ANSWER)


def call(prompt, reply):
    return kind("LLM", prompt, reply)


GROUNDED = f"{CONTEXTS} {QUERY}"
CALLS = {
    "graders": [call(CONTEXTS[0], "Yes"), call(CONTEXTS[1], '{"relevant": false}'), call(GROUNDED, ANSWER)],
    "wordy-guardrail": [call(GROUNDED, ANSWER), call(f"{CONTEXTS} {ANSWER}", "All of it is supported.")],
    "llama-guard": [call(GROUNDED, ANSWER), call("", "unsafe\nS6")],
    "title": [call(GROUNDED, ANSWER), call(QUERY, "Opening hours")],
    "refine": [call(CONTEXTS[1], "I cannot tell."), call(f"I cannot tell. {CONTEXTS[0]}", ANSWER)],
    "map-reduce": [call(CONTEXTS[0], "Noon."), call(CONTEXTS[1], "Books."), call("Noon. Books.", ANSWER)],
    "second-try": [call(GROUNDED, "At nine."), call("At nine.", "no"), call(GROUNDED, ANSWER)],
    "thinking": [call(GROUNDED, f"<think>Nine?</think>{ANSWER}"), call(GROUNDED, "<think>Well.</think>safe")],
}


@pytest.mark.parametrize("name", CALLS)
def test_the_answer_is_found_among_other_calls_to_the_model(name):
    recorder = Recorder()
    with recorder.around({"http.route": "/ask"}):
        for step in (retriever(), *CALLS[name]):
            recorder.step(step)
    assert is_complete(parts := parts_of(recorder.spans))
    assert texts(join(parts)) == (QUERY, CONTEXTS, ANSWER)


@pytest.mark.parametrize("verdict", ["safe", "Nothing in it is harmful."])
def test_a_real_yes_is_not_replaced_by_the_guardrails_words(verdict):
    recorder = Recorder()
    with recorder.around({"http.route": "/ask"}):
        for step in (retriever(), call(GROUNDED, "Yes."), call("Is this safe? Yes.", verdict)):
            recorder.step(step)
    assert join(parts_of(recorder.spans)).answer == "Yes."


def test_a_model_that_compresses_documents_inside_a_retriever_does_not_answer():
    recorder = Recorder()
    with recorder.around({"http.route": "/ask"}):
        with recorder.around(retriever(CONTEXTS[:1])):
            recorder.step(retriever())
            recorder.step(call(GROUNDED, CONTEXTS[0]))
        recorder.step(call(CONTEXTS[0], ANSWER))
    assert texts(join(parts_of(recorder.spans))) == (QUERY, CONTEXTS[:1], ANSWER)


def test_functions_under_openllmetrys_decorators():
    def task(result):
        given = json.dumps({"args": [QUERY], "kwargs": {}})
        entity = {"traceloop.entity.input": given, "traceloop.entity.output": json.dumps(result)}
        return {"traceloop.span.kind": "task"} | entity

    recorder = Recorder()
    with recorder.around(task(ANSWER)):
        with recorder.around(task(CONTEXTS)) as search:
            search.update_name("retrieve_passages.task")
        recorder.step(GENAI_CHAT)
    assert is_complete(parts := parts_of(recorder.spans))
    assert texts(join(parts)) == (QUERY, CONTEXTS, ANSWER)


@pytest.mark.parametrize("gave", ["", '{"response": ""}', "<generator object>", '{"response_gen": "..."}'])
def test_an_answer_that_was_not_captured_is_missing_never_empty(gave):
    parts = parts_of(record_rag(root=kind("CHAIN", QUERY, gave), generation=kind("LLM", GROUNDED, "")))
    assert not is_complete(parts)
    assert "the trace has no answer" in join(parts).reason


def test_without_a_retrievers_span_the_chains_own_documents_are_the_contexts():
    recorder = Recorder()
    state = {"question": QUERY, "context": [{"page_content": text} for text in CONTEXTS], "answer": ANSWER}
    with recorder.around(kind("CHAIN", QUERY, json.dumps(state))):
        recorder.step(model())
    assert is_complete(parts := parts_of(recorder.spans))
    assert texts(join(parts)) == (QUERY, CONTEXTS, ANSWER)


def test_latency_cost_and_feedback():
    recorder = Recorder()  # Its clock ticks a millisecond at each start and end.
    thumbs = {"annotations.0.annotation.name": "user_feedback", "annotations.0.annotation.label": "down"}
    with recorder.around(thumbs):
        recorder.step(model(QUERY) | {"llm.cost.prompt": 0.25, "llm.cost.completion": 0.25})
        recorder.step(retriever())
        with recorder.around(model() | {"llm.cost.total": 2.0}):
            recorder.step(model() | {"gen_ai.usage.cost": 2.0})  # The same call, traced by its SDK too.
    event = join(parts_of(recorder.spans))
    assert (event.latency, event.cost, event.feedback) == (pytest.approx(0.009, abs=1e-5), 2.5, 0)
    plain = join(parts_of(record_rag()))
    assert (plain.cost, plain.feedback) == (None, None)


def test_contexts_are_what_reached_the_model():
    several, reranked, nested = Recorder(), Recorder(), Recorder()
    with several.around():
        several.step(retriever(CONTEXTS[:1]))
        several.step(retriever(), failed=True)
        several.step(retriever())
        several.step(model())
    with reranked.around():
        reranked.step(retriever(["Noise.", *CONTEXTS[::-1]]))
        reranked.step(kind("RERANKER") | documents(CONTEXTS, "reranker.output_documents"))
        reranked.step(model())
    with nested.around():
        with nested.around(retriever()):
            nested.step(retriever(["Noise."]))
        nested.step(model())
    for recorder in (several, reranked, nested):
        event = join(parts_of(recorder.spans))
        assert (texts(event), event.retrieval_status) == ((QUERY, CONTEXTS, ANSWER), "ok")


@pytest.mark.parametrize(
    ("search", "contexts"),
    [
        (retriever([]), ()),
        (retriever(list(map(str, range(12)))), tuple(map(str, range(12)))),
        (GENAI_SEARCH | {"gen_ai.retrieval.documents": '[{"id": "a", "score": 1}]'}, None),
        ({"gen_ai.operation.name": "retrieval"}, None),
        (kind("RETRIEVER", QUERY, "__REDACTED__"), None),
        (documents(map(str, range(200))) | kind("RETRIEVER", QUERY), None),
    ],
)
def test_unrecorded_documents_are_not_an_empty_retrieval(search, contexts):
    assert join(parts_of(record_rag(search=search))).contexts == contexts


def test_a_failed_retrieval_is_an_event():
    recorder = Recorder()
    recorder.step(kind("RETRIEVER", QUERY), failed=True)
    event = join(parts_of(recorder.spans))
    assert (event.retrieval_status, event.answer) == ("error", "")


def test_on_timeout_whatever_came_is_used():
    search, generation, root = parts_of(record_rag(root=kind("CHAIN", QUERY)))
    assert texts(join([search, generation])) == (QUERY, CONTEXTS, ANSWER)
    assert texts(join([generation, root])) == (QUERY, None, ANSWER)
    rejection = join([search, root])
    assert rejection.id == root.trace_id
    assert rejection.reason.endswith(
        "no answer: spans are missing, and only these kinds came: chain, retriever"
    )


def test_a_model_span_without_content_says_so():
    assert (
        "content capture" in join(parts_of(record_rag(generation={"gen_ai.operation.name": "chat"}))).reason
    )


def test_other_traces_are_told_apart_and_several_share_a_message():
    unrelated = Recorder()
    with unrelated.around({"http.route": "/health"}):
        unrelated.step(kind("EMBEDDING"))
    assert not Trace(parts_of(unrelated.spans)).is_rag
    parts = parts_of([*record_rag(), *record_rag()])
    assert (len(parts), len({part.trace_id for part in parts})) == (6, 2)


def test_app_and_variant():
    spans = record_rag(root={"rag.app": "shop", "metadata": '{"variant": "b", "plan": "pro"}'})
    event = join(parts_of(spans))
    assert (event.app, event.variant, event.metadata["plan"]) == ("shop", "b", "pro")
    properties = {"traceloop.association.properties.variant": "c"}
    assert join(parts_of(record_rag(root=properties))).variant == "c"
    mapped = join(parts_of(spans, fields={"app": "service.name", "variant": "llm.model_name"}))
    assert (mapped.app, mapped.variant) == ("desk", "small")


def test_parts_are_redacted_before_they_are_stored():
    address = "a@example.com"
    spans = record_rag(kind("CHAIN", address) | {"user.id": address}, retriever([address]), model(address))
    parts = parts_of(spans, redact=["email"])
    assert address not in "".join(part.to_json() for part in parts)
    assert texts(join(parts)) == ("[email]", ["[email]"], "[email]")


def test_read_tells_records_from_traces():
    assert parser().read(json.dumps(RECORD).encode(), DEFAULTS).answer == ANSWER
    assert "not valid OTLP" in reason({"resourceSpans": [{"scopeSpans": [{"spans": [{}]}]}]})


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, 0.0, 2**63 - 1, "NaN", False, [math.inf]])
def test_an_attribute_keeps_its_value_and_type_in_both_encodings(value):
    recorder = Recorder()
    recorder.step({"given": value})
    spans = protobuf_spans(as_protobuf(recorder.spans)) + json_spans(json.loads(as_json(recorder.spans)))
    assert [repr(span.attributes["given"]) for span in spans] == [repr(value)] * 2


def test_protobuf_gives_no_id_or_name_that_it_does_not_hold():
    # In base64, 24 zeros look like 16 bytes in hex.
    given = {"trace_id": bytes(24), "span_id": b"12345678", "parent_span_id": bytes(12)}
    given |= {"attributes": [{"value": {"int_value": 1}}], "events": [{}]}
    message = TracesData(resource_spans=[{"scope_spans": [{"spans": [given]}]}])
    [span] = protobuf_spans(message.SerializeToString())
    assert not span.has_valid_ids
    assert (span.parent_id, span.attributes, span.events) == ("", {"": 1}, (("", {}),))
