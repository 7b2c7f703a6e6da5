import json

import pytest
from pydantic import ValidationError

from monitor.config.events import EventSettings
from monitor.events.event import Event, Rejection, Turn
from tests.events.support import (
    ANSWER,
    CONTEXTS,
    DEFAULTS,
    QUERY,
    RECORD,
    assert_storable,
    parse,
    parser,
    reason,
)

PLAIN = Event(id="given", timestamp=1234.5, query=QUERY, contexts=tuple(CONTEXTS), answer=ANSWER)
DOCUMENTS = [{"page_content": text, "metadata": {"page": 1}} for text in CONTEXTS]
NODES = [{"node": {"text": text}, "score": 0.7} for text in CONTEXTS]
SAME_EVENT = {
    "own": RECORD,
    "ragas-old": {"question": QUERY, "contexts": CONTEXTS, "answer": ANSWER},
    "ragas-new": {
        "user_input": QUERY,
        "reference_contexts": ["Not retrieved."],
        "retrieved_contexts": CONTEXTS,
        "response": ANSWER,
    },
    "deepeval": {
        "input": QUERY,
        "context": ["Ideal."],
        "retrieval_context": CONTEXTS,
        "actual_output": ANSWER,
    },
    "camel-case": {"userInput": QUERY, "retrievedContexts": CONTEXTS, "Response": ANSWER},
    "langchain": {"input": QUERY, "context": DOCUMENTS, "answer": ANSWER},
    "langchain-qa": {"query": QUERY, "source_documents": DOCUMENTS, "result": ANSWER},
    "langchain-serialised": RECORD
    | {"contexts": [{"lc": 1, "id": ["langchain", "Document"], "kwargs": each} for each in DOCUMENTS]},
    "llamaindex": {"query": QUERY, "source_nodes": NODES, "response": ANSWER},
    "llamaindex-response": {"query_str": QUERY, "response": {"response": ANSWER, "source_nodes": NODES}},
    "completion": RECORD | {"answer": {"choices": [{"message": {"role": "assistant", "content": ANSWER}}]}},
    "scored-pairs": RECORD | {"contexts": [[document, 0.3] for document in DOCUMENTS]},
    "list-per-search": RECORD | {"contexts": [CONTEXTS]},
    "list-as-json": RECORD | {"contexts": json.dumps(CONTEXTS)},
    "list-from-a-web-page": RECORD | {"contexts": json.dumps(CONTEXTS).replace(" ", "\u00a0")},
    "list-as-python": RECORD | {"contexts": repr(CONTEXTS)},
    "list-as-numpy": RECORD | {"contexts": f"[{CONTEXTS[0]!r}\n {CONTEXTS[1]!r}]"},
    "list-as-documents": RECORD
    | {"contexts": "[" + ", ".join(f"Document(metadata={{}}, page_content={c!r})" for c in CONTEXTS) + "]"},
    "blanks-among-contexts": RECORD | {"contexts": ["", *CONTEXTS, None, " "]},
    "null-then-other-name": RECORD | {"query": None, "question": QUERY},
    "serialised-twice": json.dumps(RECORD),
    "kafka-connect": {"schema": {"type": "struct"}, "payload": RECORD},
    "bom": b"\xef\xbb\xbf" + json.dumps(RECORD).encode(),
    "leading-newline": b"\n" + json.dumps(RECORD).encode(),
    "broken-labels": RECORD | {"labels": {"answer_relevance": 7}},
    "labels-as-tags": RECORD | {"labels": ["beta"]},
    "retriever-scores": RECORD | {"scores": [12.5, 3.1]},
}


@pytest.mark.parametrize("shape", SAME_EVENT)
def test_every_shape_gives_the_same_event(shape):
    assert parse(SAME_EVENT[shape]) == PLAIN


@pytest.mark.parametrize("text", [CONTEXTS[0], "[1] Noon. See also [2]", "['cut off", "(see below)"])
def test_a_text_is_one_context(text):
    assert parse({"Query": QUERY, "Document": text, "Answer": ANSWER}).contexts == (text,)


def test_nothing_retrieved_differs_from_nothing_logged():
    assert parse(RECORD | {"contexts": []}).contexts == ()
    assert parse(RECORD | {"contexts": [" ", ""]}).contexts == ()
    assert parse({"query": QUERY, "answer": ANSWER}).contexts is None
    assert parse(RECORD | {"contexts": None}).contexts is None
    assert parse(RECORD | {"contexts": ["[REDACTED]"]}).contexts is None
    assert parse({"input": QUERY, "actual_output": ANSWER, "context": ["Ideal."]}).contexts is None


def test_an_empty_answer_is_an_event():
    assert parse(RECORD | {"answer": ""}).answer == ""


def test_optional_fields():
    event = parse(
        RECORD
        | {
            "id": 7.0,
            "app": " shop ",
            "variant": 2,
            "metadata": {"tenant": "a"},
            "metadata.plan": "pro",
            "trace_id": "abc",
            "session_id": "s",
            "retrieval_query": "sunday hours",
            "retrieval_status": "Skipped",
            "ground_truth": "Noon.",
            "contexts": [{"id": 1, "text": "a"}, {"id": "b", "text": "b"}],
            "reference_context_ids": "['b']",
            "scores": {"answer_relevance": 1, "context_relevance": None, "toxicity": 5},
            "labels": {"answer_faithfulness": "yes"},
        }
    )
    assert (event.id, event.app, event.variant, event.trace_id) == ("7", "shop", "2", "abc")
    assert (event.conversation_id, event.retrieval_status, event.reference) == ("s", "skipped", "Noon.")
    assert event.standalone_query == "sunday hours"
    assert (event.context_ids, event.reference_context_ids) == (("1", "b"), ("b",))
    assert event.metadata == {"tenant": "a", "plan": "pro"}
    assert event.scores == {"answer_relevance": 1.0, "context_relevance": None}
    assert event.labels == {"answer_faithfulness": 1}


EARLIER = (Turn("user", "Hours on Monday?"), Turn("assistant", "Nine."))


@pytest.mark.parametrize(
    "message",
    [
        lambda role, text: {"role": role, "content": text},
        lambda role, text: {"role": role, "content": [{"type": "image_url"}, {"type": "text", "text": text}]},
        lambda role, text: {"type": {"user": "human", "assistant": "ai"}.get(role, role), "content": text},
        lambda role, text: {"type": role, "data": {"content": text}},
        lambda role, text: {"id": ["langchain", f"{role.title()}Message"], "kwargs": {"content": text}},
        lambda role, text: {"role": role, "parts": [{"text": text}]},
        lambda role, text: [role, text],
    ],
)
def test_chat_messages_split_into_query_and_history(message):
    turns = [
        ("system", "Be brief."),
        *((turn.role, turn.content) for turn in EARLIER),
        ("user", "And Sunday?"),
    ]
    chat = [message(*turn) for turn in turns]
    asked = parse(RECORD | {"query": chat})
    assert (asked.query, asked.history, asked.answer) == ("And Sunday?", EARLIER, ANSWER)
    whole = parse({"messages": [*chat, message("assistant", ANSWER)], "contexts": CONTEXTS})
    assert whole == asked


@pytest.mark.parametrize(
    "history",
    [
        [["Hours on Monday?", "Nine."]],
        [{"question": "Hours on Monday?", "answer": "Nine."}],
        "Human: Hours on Monday?\nAI: Nine.",
        "[HumanMessage(content='Hours on Monday?'), AIMessage(content='Nine.')]",
    ],
)
def test_history_shapes(history):
    assert parse(RECORD | {"chat_history": history}).history == EARLIER


def test_dotted_paths():
    fields = {"query": "attrs.input.value", "answer": "turns.-1.say", "contexts": "search.hits.*.doc.prose"}
    record = {
        "attrs": {"input.value": QUERY},
        "turns": [{"say": "Wait."}, {"say": ANSWER}],
        "search": json.dumps({"hits": [{"doc": {"prose": text}} for text in CONTEXTS]}),
        "output": "Not the answer.",
    }
    assert parse(record, fields=fields) == PLAIN
    assert parse(RECORD, fields=fields) == PLAIN
    assert parse(record | {"search": {"hits": []}}, fields=fields).contexts == ()
    assert parse(record | {"search": {"hits": [{"renamed": "x"}]}}, fields=fields).contexts is None


def test_a_mapped_field_is_not_also_read_under_its_usual_meaning():
    assert "no answer" in reason({"query": QUERY, "result": CONTEXTS}, fields={"contexts": "result"})


def test_a_renamed_field_lists_what_was_seen_and_the_setting():
    rejection = parse({"id": "x", "app": "shop", "query": QUERY, "said": ANSWER})
    assert (rejection.id, rejection.app) == ("x", "shop")
    assert "id, app, query, said" in rejection.reason
    assert "events.fields.answer" in rejection.reason


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"query": "__REDACTED__"}, "query was redacted"),
        ({"answer": "<redacted>"}, "answer was redacted"),
        ({"query": " "}, "query is empty"),
        ({"answer": None}, "answer is null"),
        ({"query": [{"role": "system", "content": "SECRET"}]}, "none from the user"),
        ({"contexts": [{"source": "SECRET"}]}, "contexts is an object with source"),
        ({"contexts": [17, 18]}, "contexts holds a number"),
        ({"scores": {"answer_relevance": 4}}, "scores.answer_relevance"),
        ({"scores": {"answer_relevance": "SECRET"}}, "scores.answer_relevance"),
        ({"retrieval_status": "SECRET"}, "retrieval_status"),
        ({"timestamp": "SECRET"}, "timestamp"),
        ({"id": ["SECRET"]}, "id is a list"),
        ({"id": 1.2345678901234568e18}, "lost digits"),
        ({"app": "SECRET" * 20}, "app is longer than 100"),
        ({"variant": "SECRET" * 20}, "variant is longer than 100"),
        ({"variant": "SECRET\x1b"}, "control characters"),
        ({"contexts": ["SECRET"] * 1001}, "events.max_contexts"),
        ({"contexts": repr(["SECRET"] * 100_000)}, "too long to read"),
        ({"answer": "SECRET" * 1_400_000}, "events.max_record_bytes"),
        ({"unread": json.loads("[" * 64 + "]" * 64)}, "nested more than 64"),
    ],
)
def test_a_reason_names_the_cause_and_quotes_nothing(change, cause):
    given = reason(RECORD | change)
    assert cause in given
    assert "SECRET" not in given


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"", "empty"),
        (b'{"query": "cut', "not JSON"),
        (b'{"query": "\xff"}', "byte 12"),
        (b"[1]", "a list, not an object"),
        (b"[" * 100_000, "nested"),
        (b"9" * 10_000, "digits"),
    ],
    ids=range(6),
)
def test_bytes_that_are_no_record(raw, cause):
    assert cause in reason(raw)


def test_what_sqlite_or_json_would_refuse_is_mended():
    event = parse(
        b'{"id": 123456789012345678901234567890, "query": "a\\ud83d b\\u0000c \\ud83d\\ude00", "answer": "x",'
        b' "metadata": {"k\\udc00": [NaN, 1e999, 99999999999999999999]}, "scores": {"answer_relevance": NaN}}'
    )
    assert_storable(event)
    assert (event.id, event.query) == ("123456789012345678901234567890", "a\ufffd bc 😀")
    assert event.metadata == {"k\ufffd": [None, None, "99999999999999999999"]}
    assert event.scores == {"answer_relevance": None}


def test_an_unforeseen_failure_is_a_rejection_that_leaks_nothing(caplog):
    class Hostile:
        def __str__(self):
            raise RuntimeError(ANSWER)

    outcome = parser().read_mapping(RECORD | {"answer": Hostile()}, DEFAULTS)
    assert outcome == Rejection("the record could not be read: unexpected RuntimeError")
    assert "RuntimeError" in caplog.text
    assert ANSWER not in caplog.text


@pytest.mark.parametrize(
    "written",
    [
        *(1769851800 * 10**power for power in (0, 3, 6, 9)),
        "1769851800.0",
        "1769851800000",
        "2026-01-31T09:30:00Z",
        "2026-01-31T09:30:00",
        "2026-01-31T10:30:00.000000000+01:00",
        "2026-01-31 09:30:00,000",
        "2026-01-31 09:30:00 +0000 UTC",
        "Sat Jan 31 2026 10:30:00 GMT+0100 (Central European Standard Time)",
        "46053.3958333333",
        "20260131093000",
        "2026/01/31 09:30",
        "31.01.2026 09:30",
        "1/31/2026 9:30 AM",
        "Sat, 31 Jan 2026 09:30:00 GMT",
    ],
)
def test_timestamps(written):
    assert parse(RECORD | {"timestamp": written}).timestamp == 1769851800


def test_the_configured_zone_applies_only_where_none_is_named():
    for written in ("2026-01-31T10:30:00", "2026-01-31T09:30:00Z"):
        assert parse(RECORD | {"timestamp": written}, timezone="Europe/Oslo").timestamp == 1769851800


@pytest.mark.parametrize("unset", [None, "", 0, "0001-01-01T00:00:00Z"])
def test_an_unset_timestamp_takes_the_default(unset):
    assert parse(RECORD | {"timestamp": unset}).timestamp == 1234.5


@pytest.mark.parametrize("written", ["01/02/2026 10:00", "10:00", "2026-01-31 09:30 CST", True, 1e30, [1]])
def test_a_doubtful_timestamp_is_not_guessed(written):
    assert "ISO 8601" in reason(RECORD | {"timestamp": written})


@pytest.mark.parametrize(
    "setting",
    [
        {"fields": {"answr": "a"}},
        {"fields": {"answer": "choices[0].text"}},
        {"timezone": "Mars/Olympus"},
        {"redact_patterns": ["("]},
        {"redact_patterns": ["a*"]},
        {"schema_registry": "localhost:8081"},
        {"schema_registry": "http://name:word@localhost:8081"},
    ],
)
def test_bad_settings_are_refused(setting):
    with pytest.raises(ValidationError):
        EventSettings(**setting)
