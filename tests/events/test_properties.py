"""Any bytes give an event or a rejection, never an exception, and not by way of the last-resort handler."""

import json
from contextlib import suppress
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from monitor.config.events import EventField, EventSettings
from monitor.errors import InputError
from monitor.events.event import Defaults
from monitor.events.files.reader import read_events
from monitor.events.otel.joining import Trace
from tests.events.support import DEFAULTS, RECORD, assert_storable, parser
from tests.events.test_avro import avro, schema
from tests.events.test_exports import LANGFUSE, PHOENIX, RUNS
from tests.events.test_files import SAME_EVENTS
from tests.events.test_parse import SAME_EVENT
from tests.events.test_spans import CONVENTIONS
from tests.events.test_vendors import CASES, SAME
from tests.events.traces import as_json, as_protobuf, record_rag

seeded = settings(
    max_examples=300, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

WORDS = st.sampled_from(
    "role content type text user assistant messages node id choices answer_relevance query answer "  # noqa: SIM905
    "args kwargs inputs outputs delta tool parts documents tool_calls toolResult source name".split()
)
AWKWARD = st.sampled_from(
    ["\0", "\ud800", "['a' 'b']", "[f(x=1)]", "{1: 2}", "9999-12-31T23:59:59-23:59", "1e999"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | WORDS | AWKWARD,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(WORDS | AWKWARD, inner, max_size=3) | inner.map(repr)
    ),
    max_leaves=6,
)
TRACES = [record_rag(**convention) for convention in CONVENTIONS.values()]
MESSAGES = [
    *(json.dumps(record).encode() for record in SAME_EVENT.values() if isinstance(record, dict)),
    *(encode(spans) for spans in TRACES for encode in (as_json, as_protobuf)),
    *[avro()] * 5,
    *(json.dumps(case["record"]).encode() for case in CASES.values()),
]
EXPORTED = [LANGFUSE, *PHOENIX, *RUNS]
ATTRIBUTES = ["input.value", "output.value", "metadata", "rag.app", "gen_ai.retrieval.documents"]
ATTRIBUTES += ["gen_ai.input.messages", "gen_ai.output.messages", "llm.output_messages.0.message.content"]
ATTRIBUTES += ["traceloop.entity.input", "traceloop.entity.output", "rag.cost", "rag.feedback"]


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    path = tmp_path_factory.mktemp("schema") / "event.avsc"
    path.write_text(json.dumps(schema()))
    return parser(
        schema_file=path, redact=["email", "phone", "card"], fields={"reference": "contexts.*.text"}
    )


@st.composite
def damaged(draw, original):
    data = bytearray(original)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        patch = draw(st.binary(max_size=3))
        data[start : start + draw(st.sampled_from([len(patch), 0, 9]))] = patch
    return bytes(data)


def check(reader, raw):
    outcome = reader.read(raw, DEFAULTS)
    if not isinstance(outcome, list):
        assert_storable(outcome)
    elif outcome:
        assert all(part.to_json().encode() for part in outcome)
        assert Trace(outcome).is_complete in (True, False)
        assert_storable(reader.join(outcome, Defaults("", 1.0)))
    assert isinstance(reader.redact_raw(raw), bytes)


@seeded
@given(st.binary() | st.sampled_from(MESSAGES).flatmap(damaged))
def test_any_bytes(reader, raw):
    check(reader, raw)


@seeded
@given(st.sampled_from([*get_args(EventField), "labels"]), VALUES)
def test_any_value_in_any_field(reader, field, value):
    check(reader, json.dumps(RECORD | {field: value}).encode())


def places(value):
    """Each (container, key) at any depth."""
    for key in list(value if isinstance(value, dict) else range(len(value))):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@seeded
@given(
    st.sampled_from([*(case["record"] for case in CASES.values()), *SAME.values(), *EXPORTED]),
    VALUES,
    st.data(),
)
def test_any_value_anywhere_in_a_vendors_record(reader, record, value, data):
    record = json.loads(json.dumps(record))
    holder, key = data.draw(st.sampled_from(list(places(record))))
    holder[key] = value
    check(reader, json.dumps(record).encode())


@pytest.mark.slow
@seeded
@given(st.sampled_from(TRACES), st.sampled_from(ATTRIBUTES), VALUES)
def test_any_value_in_any_attribute(reader, spans, key, value):
    message = json.loads(as_json(spans))
    for span in message["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span.setdefault("attributes", []).append({"key": key, "value": {"stringValue": json.dumps(value)}})
    check(reader, json.dumps(message).encode())


@pytest.mark.slow
@seeded
@given(st.sampled_from(list(SAME_EVENTS)), st.data())
def test_any_file(name, data):
    content = SAME_EVENTS[name]
    content = content if isinstance(content, bytes) else content.encode()
    Path(name).write_bytes(data.draw(st.binary() | damaged(content)))
    with suppress(InputError):
        for _, outcome in read_events(name, EventSettings()):
            assert_storable(outcome)
