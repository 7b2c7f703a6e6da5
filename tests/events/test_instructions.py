"""The system prompt is kept as evidence, apart from the conversation."""

import json

import pytest

from monitor.events.event import Defaults
from tests.events.support import ANSWER, DEFAULTS, QUERY, RECORD, parse, parser
from tests.events.traces import as_protobuf, model, record_rag

PROMPT = "Today is Saturday. Write to desk@example.com for a card."
REDACTED = "Today is Saturday. Write to [email] for a card."
SYSTEM, USER = {"role": "system", "content": PROMPT}, {"role": "user", "content": QUERY}


@pytest.mark.parametrize(
    "fields",
    [
        {"instructions": PROMPT},
        {"System Prompt": PROMPT},
        {"system": [{"type": "text", "text": PROMPT}]},
        {"query": [SYSTEM, USER]},
        {"query": json.dumps({"messages": [SYSTEM | {"role": "developer"}, USER]})},
        {"history": [SYSTEM], "messages": [SYSTEM, USER]},
    ],
)
def test_a_system_prompt_becomes_redacted_instructions(fields):
    event = parse(RECORD | fields, redact=["email"])
    assert (event.instructions, event.query, event.answer, event.history) == (REDACTED, QUERY, ANSWER, ())


@pytest.mark.parametrize("fields", [{}, {"instructions": " "}, {"system": {"host": "a", "cores": 2}}])
def test_a_record_without_one_has_no_instructions(fields):
    assert parse(RECORD | fields).instructions is None


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.system_instructions": json.dumps([{"type": "text", "content": PROMPT}])},
        {"gen_ai.input.messages": json.dumps([SYSTEM, USER])},
    ],
)
def test_a_trace_has_the_instructions_of_the_call_that_answered(attributes):
    reader = parser(redact=["email"])
    parts = reader.read(as_protobuf(record_rag(generation=model() | attributes)), DEFAULTS)
    assert reader.join(parts, Defaults("", 1.0)).instructions == REDACTED
