"""Records in the shapes that gateways and platforms log. They and their right results are model-written."""

import json
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import pytest

from dev.harness import daemon_settings, lines, record, run_once
from monitor.events.event import Rejection
from monitor.pipeline import worker_messages
from monitor.store.analysis import alerts
from monitor.store.intake import counts
from tests.events.support import ANSWER, CONTEXTS, QUERY, RECORD, VENDORS, parse, reason, texts

CASES = {case["id"]: case for case in map(json.loads, (VENDORS / "records.jsonl").read_text().splitlines())}
BARE = {"query": QUERY, "answer": ANSWER}
USER, REPLY = {"role": "user", "content": QUERY}, {"role": "assistant", "content": ANSWER}
COMPLETION = {"created": 1769851800, "choices": [{"message": REPLY | {"tool_calls": None, "refusal": None}}]}
CALL = {"id": "c", "type": "function", "function": {"name": "search", "arguments": "{}"}}


def each(key):
    return [{key: text} for text in CONTEXTS]


@pytest.mark.parametrize("name", CASES)
def test_each_case_is_right_with_no_mapping_and_keeps_our_own_fields(name):
    expected = CASES[name]["expect"]
    event = parse(CASES[name]["record"] | {"app": "ferries", "variant": "b"})
    assert event.app == "ferries"
    if expected.get("scored") is False:
        assert isinstance(event, Rejection)
        assert event.is_step == ("tool-call" in name)
        return
    assert texts(event) == (expected["query"], expected["contexts"], expected["answer"])
    assert (event.variant, event.reference) == ("b", None)
    assert expected["contexts"][0] not in json.dumps(asdict(event) | {"contexts": None})
    if "timestamp" in expected:
        assert event.timestamp == pytest.approx(
            datetime.fromisoformat(expected["timestamp"]).timestamp(), abs=1
        )


def bedrock(request, reply):
    bodies = {"input": {"inputBodyJson": request}, "output": {"outputBodyJson": reply}}
    return {"schemaType": "ModelInvocationLog", **bodies}


ANTHROPIC_STREAM = [
    {"type": "message_start", "message": {"role": "assistant", "content": []}},
    *({"type": "content_block_delta", "delta": {"text": piece}} for piece in ("It op", "ens at noon.")),
]
SEARCH_RESULTS = [
    {"type": "search_result", "source": "a", "content": [{"type": "text", "text": text}]} for text in CONTEXTS
]
GEMINI = {
    "content": {"role": "model", "parts": [{"text": ANSWER}]},
    "groundingMetadata": {"groundingChunks": [{"retrievedContext": chunk} for chunk in each("text")]},
}
FILEBEAT = {
    "@timestamp": "2026-01-31T09:30:00.000Z",
    "@metadata": {"beat": "filebeat", "type": "_doc"},
    "log": {"offset": 0, "file": {"path": "/var/log/rag.jsonl"}},
    "input": {"type": "filestream"},
    "ecs": {"version": "8.0.0"},
}
SAME = {
    "bedrock-stream": bedrock(
        {"messages": [{"role": "user", "content": [*SEARCH_RESULTS, {"type": "text", "text": QUERY}]}]},
        ANTHROPIC_STREAM,
    ),
    "bedrock-system": bedrock(
        {"system": [{"text": "<context>\n" + "\n\n".join(CONTEXTS) + "\n</context>"}], "messages": [USER]},
        {"output": {"message": REPLY | {"content": [{"reasoningContent": {}}, {"text": ANSWER}]}}},
    ),
    "bedrock-cited-twice": {
        "request": {"input": {"text": QUERY}},
        "response": {
            "output": {"text": ANSWER},
            "citations": [{"retrievedReferences": [{"content": text} for text in each("text")]}] * 2,
        },
    },
    "anthropic-results-of-a-tool": {
        "request": {
            "messages": [
                USER,
                {"role": "user", "content": [{"type": "tool_result", "content": SEARCH_RESULTS}]},
            ]
        },
        "response": REPLY,
    },
    "anthropic-pdf": {
        "messages": [
            {
                "role": "user",
                "content": [
                    {"type": "document", "source": {"type": "base64", "data": "JVBERi0="}},
                    {"type": "text", "text": QUERY},
                ],
            }
        ],
        "stop_reason": "end_turn",
        "content": [{"type": "text", "text": ANSWER, "citations": each("cited_text")}],
    },
    "azure-stream": {
        "messages": [USER],
        "response": [
            {"choices": [{"delta": {"context": {"citations": each("content")}}}]},
            {"choices": [{"delta": {"content": ANSWER}}]},
        ],
    },
    "azure-demo-flat": {"messages": [USER], "message": REPLY, "context": {"data_points": CONTEXTS}},
    "responses-in-a-batch": {
        "request": {"body": {"input": [USER]}},
        "response": {"body": {"output": [{"type": "file_search_call", "results": each("text")}, REPLY]}},
    },
    "merged-completion": {"messages": [USER], "documents": CONTEXTS, **COMPLETION},
    "gateway-table": {
        "request_body": json.dumps({"messages": [USER], "documents": [{"data": d} for d in each("text")]}),
        "response_body": json.dumps(COMPLETION),
    },
    "gemini": {"contents": [{"role": "user", "parts": [{"text": QUERY}]}], "candidates": [GEMINI]},
    "gemini-paired": {
        "request": {"contents": [{"parts": [{"text": QUERY}]}]},
        "response": {"candidates": [GEMINI]},
    },
    "litellm-vector-store": {
        "call_type": "acompletion",
        "messages": [USER],
        "response": COMPLETION,
        "metadata": {
            "vector_store_request_metadata": [
                {"vector_store_search_response": {"data": [{"content": [part]} for part in each("text")]}}
            ]
        },
    },
    "ollama": {"prompt": QUERY, "response": ANSWER, "documents": CONTEXTS, "done": True},
    "ollama-chat": {"prompt": QUERY, "message": REPLY, "documents": CONTEXTS, "done": True},
    "completion": {"prompt": QUERY, "model": "m", "choices": [{"text": ANSWER}], "documents": CONTEXTS},
    "dify-history": BARE | {"inputs": {}, "retriever_resources": each("content")},
    "dify-paired": {
        "request": {"inputs": {}, "query": QUERY},
        "response": {"answer": ANSWER, "metadata": {"retriever_resources": each("content")}},
    },
    "ragflow-reply": {
        "question": QUERY,
        "code": 0,
        "data": {"answer": ANSWER, "reference": {"chunks": each("content_with_weight")}},
    },
    "open-webui-chat": {"messages": [USER, REPLY | {"sources": [{"source": {}, "document": CONTEXTS}]}]},
    "langsmith-model": {
        "run_type": "llm",
        "inputs": {"messages": [[{"type": "human", "content": QUERY}]], "context": CONTEXTS},
        "outputs": {"generations": [[{"text": ANSWER}]]},
    },
    "fluent-bit": {"kubernetes": {"pod_name": "a"}, "log": RECORD},
    "cloudwatch-around-docker": {"logStreamName": "a", "message": json.dumps({"log": json.dumps(RECORD)})},
    "filebeat": FILEBEAT | {"message": json.dumps(RECORD)},
    "filebeat-in-elasticsearch": {"_source": FILEBEAT | {"message": json.dumps(RECORD)}},
    "filebeat-with-its-json-parser": FILEBEAT | RECORD,
    "cloud-logging": {"severity": "INFO", "jsonPayload": RECORD},
    "tools-that-were-used": RECORD | {"answer": {"text": ANSWER, "tool_calls": [CALL]}},
    "final-result": RECORD
    | {"answer": [{"type": "tool_use", "name": "final_result", "input": {"response": ANSWER}}]},
    "chunks": RECORD | {"answer": [{"content": "It o"}, {"content": "pens at noon."}]},
    "chunks-in-a-cell": RECORD | {"answer": json.dumps([{"content": "It o"}, {"content": "pens at noon."}])},
    "chunks-with-roles": RECORD
    | {"answer": [REPLY | {"content": p} for p in ("It o", "pens at noon.", None)]},
    "text-chunks": RECORD | {"answer": [{"text": "It o"}, {"text": "pens at noon."}]},
}


@pytest.mark.parametrize("name", SAME)
def test_other_shapes_of_the_same_kinds(name):
    event = parse(SAME[name])
    assert not isinstance(event, Rejection), event
    assert (texts(event), event.metadata) == ((QUERY, CONTEXTS, ANSWER), {})


def test_a_vendors_names_are_read_in_its_sense():
    assert parse(CASES["langsmith-run"]["record"]).conversation_id is None
    assert parse(CASES["bedrock-invocation-log"]["record"]).id == "r-g"
    assert parse(CASES["litellm-start-time"]["record"] | {"timestamp": 1769851800}).timestamp == 1769851800
    assert parse(SAME["dify-history"] | {"feedback": {"rating": "dislike"}}).feedback == 0
    assert parse({"request": {"system": "Be brief.", "messages": [USER]}, "response": REPLY}).instructions


def test_an_empty_search_differs_from_no_citations():
    assert parse(BARE | {"retriever_resources": []}).contexts == ()
    assert parse(BARE | {"citations": [], "sources": ["guide.pdf"], "reference": {}}).contexts is None


def test_a_log_drivers_line():
    line = {"log": json.dumps(RECORD) + "\n", "time": "2026-01-31T09:30:00Z"}
    assert parse(line).timestamp == 1769851800
    assert parse(line | {"log": json.dumps(RECORD | {"timestamp": 5})}).timestamp == 5
    assert parse(line, fields={"query": "log.answer", "answer": "log.query"}).query == ANSWER
    assert "cut off" in reason(line | {"log": line["log"][:40]})


STEPS = {
    "openai": {"choices": [{"message": {"role": "assistant", "content": None, "tool_calls": [CALL]}}]},
    "announced": REPLY | {"content": [{"type": "text", "text": "Let me look."}, {"type": "tool_use"}]},
    "responses": {"output": [{"type": "reasoning", "summary": []}, {"type": "function_call", "name": "a"}]},
    "bedrock": {"output": {"message": REPLY | {"content": [{"toolUse": {"name": "search"}}]}}},
    "gemini": {"candidates": [{"content": {"role": "model", "parts": [{"functionCall": {"name": "a"}}]}}]},
    "langchain": json.dumps({"type": "ai", "content": "", "tool_calls": [{"name": "search", "args": {}}]}),
    "stream": "".join(
        f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n" for delta in ({"tool_calls": [CALL]}, {})
    ),
}


@pytest.mark.parametrize(
    "logged",
    [
        *({"query": QUERY, "response": reply} for reply in STEPS.values()),
        {"messages": [USER, STEPS["announced"]]},
        {"call_type": "aembedding", "messages": QUERY, "response": {"data": [{"embedding": [0.5]}]}},
        bedrock({"inputText": QUERY}, {"embedding": [0.5]}),
    ],
)
def test_a_step_is_no_answer(logged):
    assert parse(logged).is_step


@pytest.mark.parametrize("field", ["query", "answer"])
@pytest.mark.parametrize(
    "text",
    [
        "redacted-by-litellm",
        "[Filtered]",
        "[Scrubbed due to 'auth']",
        "<truncated due to size limit>",
        "****",
    ],
)
def test_a_placeholder_is_never_judged(field, text):
    assert reason(RECORD | {field: text}).startswith(f"{field} was redacted or left out")
    assert parse(RECORD | {"contexts": [text]}).contexts is None


@pytest.mark.parametrize(
    "text", ["Hidden.", "**Filtered**", "(Omitted for brevity) It opens at noon.", "[private]"]
)
def test_an_answer_that_only_looks_like_a_placeholder(text):
    assert parse(RECORD | {"answer": text}).answer == text


@pytest.mark.parametrize(
    ("name", "counted", "firing"),
    [("litellm-tool-call-step", "step", []), ("litellm-redacted", "rejected", ["RagMappingBroken"])],
)
def test_placeholders_break_the_mapping_and_steps_do_not(db, db_path, name, counted, firing):
    Path("log").write_bytes(lines([record(0), *[json.dumps(CASES[name]["record"]).encode()] * 25]))
    run_once(daemon_settings(db_path, "log"))
    assert +counts.by_app(db)["default"] == {"scored": 1, counted: 25}
    assert [alert.name for alert in alerts.firing(db)] == firing


def test_a_step_stays_one_in_a_workers_report():
    report = worker_messages.Unreadable(
        "t/0", 0, None, "a", parse({"messages": [USER, STEPS["announced"]]}), b""
    )
    assert worker_messages.decode(worker_messages.encode(report), worker_messages.VERSION) == report


@pytest.mark.parametrize(
    "logged",
    [
        BARE | {"answer": {"reply": ANSWER, "tool_calls": [CALL]}},
        BARE | {"answer": {"output_text": ANSWER, "tool_calls": [CALL]}},
        RECORD | {"answer": REPLY | {"tool_calls": [CALL]}},
        {"messages": [USER, REPLY | {"content": ANSWER * 30, "tool_calls": [CALL]}]},
    ],
)
def test_an_answer_beside_a_call_is_no_step(logged):
    assert parse(logged).answer.startswith(ANSWER)


@pytest.mark.parametrize("name", STEPS)
def test_a_step_beside_contexts_is_still_one(name):
    assert parse(RECORD | {"answer": STEPS[name]}).is_step


def test_an_answer_under_an_unknown_name_is_a_fault_and_no_step():
    chat = [USER, STEPS["announced"], {"role": "tool", "content": CONTEXTS[0]}]
    assert reason({"messages": chat, "said": ANSWER}).startswith("no answer among the fields")


@pytest.mark.parametrize(
    "more",
    [
        {"run_type": "live", "start_time": "morning"},
        {"call_type": "inbound", "startTime": "morning", "response_time": 1200},
        {"choices": ["nine", "noon"], "created": "by hand"},
        {"sources": [{"document": "guide.pdf", "page": 3}]},
        {"sources": [{"document": 12}]},
        {"sources": [{"text": "Opening hours", "url": "/hours"}]},
        {"answer": [{"content": ANSWER, "image": "door.png"}]},
    ],
)
def test_a_plain_record_with_one_of_a_vendors_names(more):
    plain = BARE | {"session_id": "s"}
    assert parse(plain | more) == parse(plain)


def test_a_choice_is_no_answer():
    assert reason({"question": QUERY, "choices": ["nine", "noon"], "answer": None}) == "answer is null"


def test_our_own_fields_win_over_a_vendors_false_names():
    assert parse(CASES["langsmith-run"]["record"] | {"conversation_id": "c"}).conversation_id == "c"
    assert parse(SAME["azure-demo-flat"] | {"contexts": ["Ours."]}).contexts == ("Ours.",)


@pytest.mark.parametrize(
    "row",
    [
        {"district": "North", "candidates": ["Ann", "Bo"]},
        {"visa": "North", "refusal": "Ann"},
        {"type": "customer", "name": "Ann", "region": "North", "value": 500},
        {"type": "document", "source": "North", "summary": "Ann"},
    ],
)
def test_a_row_of_data_keeps_all_its_fields(row):
    result = {"role": "tool", "content": json.dumps([row])}
    for event in (parse(BARE | {"contexts": [row]}), parse({"messages": [USER, result, REPLY]})):
        assert all(word in event.contexts[0] for word in ("North", "Ann"))
    assert parse(BARE | {"answer": json.dumps(row)}).answer == json.dumps(row)
