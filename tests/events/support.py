import json
import sqlite3
from dataclasses import asdict
from pathlib import Path

from monitor.config.events import EventSettings
from monitor.events.event import Defaults, Event, Rejection
from monitor.events.parse import EventParser

VENDORS = Path(__file__).parent / "cases/vendors"
QUERY = "When does the library open on Sundays?"
CONTEXTS = ["On Sundays the library opens at noon.", "Members may borrow ten books."]
ANSWER = "It opens at noon."
RECORD = {"query": QUERY, "contexts": CONTEXTS, "answer": ANSWER}
DEFAULTS = Defaults("given", 1234.5)


def parser(**settings):
    return EventParser(EventSettings(**settings))


def parse(record, **settings):
    raw = record if isinstance(record, bytes) else json.dumps(record).encode()
    return parser(**settings).read(raw, DEFAULTS)


def reason(record, **settings):
    outcome = parse(record, **settings)
    assert isinstance(outcome, Rejection), outcome
    return outcome.reason


def texts(event):
    return event.query, None if event.contexts is None else list(event.contexts), event.answer


def assert_storable(outcome):
    assert isinstance(outcome, Event | Rejection)
    assert not (isinstance(outcome, Rejection) and "unexpected" in outcome.reason), outcome
    fields = asdict(outcome)
    json.dumps(fields, allow_nan=False, ensure_ascii=False).encode()
    connection = sqlite3.connect(":memory:")
    for text in (value for value in fields.values() if isinstance(value, str)):
        assert connection.execute("SELECT ?1, length(?1)", [text]).fetchone() == (text, len(text))
    connection.close()
