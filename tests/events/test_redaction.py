import json

import pytest

from tests.events.support import DEFAULTS, RECORD, parse, parser

ALL = {"redact": ["email", "phone", "card"], "redact_patterns": [r"CUST-\d{6}"]}
ADDRESS = "some.one+tag@mail.example.com"


@pytest.mark.parametrize(
    ("private", "mask"),
    [
        *((each, "[email]") for each in (ADDRESS, "søren@exämple.org", "a%40example.com")),
        *((each, "[phone]") for each in ("+1 (202) 555-0143", "+442079460958", "+44 (0)20 7946 0958")),
        *(
            (each, "[phone]")
            for each in ("(202) 555-0143", "202.555.0143", "020 7946 0958", "01 99 00 12 34")
        ),
        *((each, "[card]") for each in ("4111111111111111", "4111 1111 1111 1111", "3782-822463-10005")),
        ("4111 1111 1111 1111 123", "[card]"),
        ("CUST-123456", "[private]"),
    ],
)
def test_private_text_is_masked(private, mask):
    assert parse(RECORD | {"query": f"Use {private}, please."}, **ALL).query == f"Use {mask}, please."


def test_matches_are_found_beside_other_digits_and_scripts():
    assert parse(RECORD | {"query": "2026 4111 1111 1111 1111"}, **ALL).query == "2026 [card]"
    assert parse(RECORD | {"query": r"a\n4111111111111111"}, **ALL).query == r"a\n[card]"
    assert parse(RECORD | {"query": "卡号4111111111111111。"}, **ALL).query == "卡号[card]。"
    assert parse(RECORD | {"query": f"请联系{ADDRESS}谢谢"}, **ALL).query == "请联系[email]谢谢"


@pytest.mark.parametrize(
    "text",
    [
        "On 2026-01-02 09:30:00 or 01.02.2026 10:30, from 1990-2005.",
        "It costs 1,234,567.89 or 1 000 000 000, and 0.0123456789 more.",
        "Order 1769851800123, 4111111111111112, host 192.168.100.200, @handle.",
    ],
)
def test_the_facts_that_answers_are_judged_on_stay(text):
    assert parse(RECORD | {"query": text}, **ALL).query == text


def test_only_the_chosen_kinds_are_masked():
    record = RECORD | {"query": f"{ADDRESS} +442079460958"}
    assert parse(record).query == record["query"]
    assert parse(record, redact=["phone"]).query == f"{ADDRESS} [phone]"


def test_every_text_is_masked():
    texts = dict.fromkeys(("query", "answer", "reference", "retrieval_query", "history"), ADDRESS)
    metadata = {ADDRESS: [{"to": ADDRESS}], "card": 4111111111111111, "json": '["a\\u0040example.com"]'}
    event = parse(texts | {"contexts": [ADDRESS], "context_ids": [ADDRESS], "metadata": metadata}, **ALL)
    assert "example.com" not in repr(event)
    assert event.history[0].content == event.reference == event.contexts[0] == "[email]"
    assert event.metadata == {"[email]": [{"to": "[email]"}], "card": "[card]", "json": '["[email]"]'}


def test_a_rejected_record_is_masked_and_can_be_retried():
    record = {
        "id": "CUST-123456",
        "query": "q",
        "said": f"Write\n{ADDRESS}",
        "contexts": json.dumps([f"x\n{ADDRESS}"]),
    }
    raw = json.dumps(record).replace("@", "\\u0040").encode()
    kept = parser(**ALL).redact_raw(raw)
    assert b"example" not in kept
    event = parser(**ALL, fields={"answer": "said"}).read(kept, DEFAULTS)
    assert (event.id, event.answer, event.contexts) == ("CUST-123456", "Write\n[email]", ("x\n[email]",))


def test_records_that_do_not_decode():
    broken = b'{"query": "a\\u0040example.com or\\n4111111111111111'
    assert parser(**ALL).redact_raw(broken) == b'{"query": "[email] or [card]'
    assert parser(**ALL).redact_raw(b"\0\0\0\0\x0704111111111111111") == b""
    assert parser().redact_raw(broken) == broken


@pytest.mark.parametrize("unit", ["a", "a@", "a.", "@a.", "1", "0 ", "4111 ", "+1(", "\\"])
def test_long_repetitive_text_does_not_hang(unit):
    text = unit * (50_000 // len(unit))
    assert parse(RECORD | {"answer": f"{text} {ADDRESS}"}, **ALL).answer.endswith("[email]")
