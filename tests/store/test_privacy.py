"""Searches the bytes of the database and of its write-ahead log, for each way in which text gets there."""

import asyncio
import json
import random
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry

from dev.harness import daemon_settings, eventually, lines, record, run_once, totals
from monitor.analysis.drift.check import explain_drift
from monitor.audits.loop import Auditor
from monitor.config import Settings
from monitor.events.event import Rejection
from monitor.pipeline.admission import Admission
from monitor.pipeline.worker_messages import Failed, Unreadable
from monitor.store import forgetting
from monitor.store.database import transaction
from tests.analysis.test_drift import Traffic
from tests.evaluators.scripted import GRADES, ScriptedServer
from tests.events.traces import as_json, record_rag, retriever
from tests.fakes import make_event, store_scored
from tests.pipeline.test_from_workers import ORIGIN, ClaimingJudges, chunk, report, scored
from tests.web.support import site

SECRET = "xylophobia"
PRIVATE = {"query": f"Is {SECRET} insured?", "answer": f"{SECRET} is.", "metadata": {"user": "4711"}}
FORGET_USER = ("--metadata", "user=4711")


@pytest.fixture
def store(db, db_path, cli, request):
    with ExitStack() as stack:
        yield SimpleNamespace(db=db, path=db_path, cli=cli, fixture=request.getfixturevalue, stack=stack)


def on_disk(path, text=SECRET):
    """Closing a file drops this process's locks on it, which matters only to other processes."""
    return any(text.encode() in file.read_bytes() for file in path.parent.glob(f"{path.name}*"))


def read_log(store, *records):
    Path("log").write_bytes(lines(records))
    run_once(daemon_settings(store.path, "log"))


def by_file(store):
    read_log(
        store,
        record(
            1,
            **PRIVATE,
            history=[{"role": "user", "content": SECRET}],
            reference=SECRET,
            instructions=f"{SECRET} " * 20,
            contexts=[f"{SECRET}. " * 20],
        ),
    )
    return FORGET_USER


def by_kafka(store):
    broker, topic = store.fixture("broker"), store.fixture("topic")
    broker.produce(topic, [record(1, **PRIVATE)])
    run_once(daemon_settings(store.path, f"kafka://{broker.address}/{topic}"))
    return "--id", "e1"


def by_worker(store, store_text=True):
    reports = [
        scored(make_event(**PRIVATE), ClaimingJudges()),
        Failed(*ORIGIN, make_event(**PRIVATE), 1.0, "it broke a judge"),
        Unreadable(*ORIGIN, Rejection("not JSON"), record(1, **PRIVATE)[:-1]),
    ]
    Admission(Settings(store={"store_text": store_text})).admit(
        store.db, chunk(*map(report, range(3), reports))
    )
    return FORGET_USER


def by_trace(store):
    spans = record_rag(search=retriever([f"{SECRET} is insured."]))
    read_log(store, as_json(spans))
    return "--id", f"{spans[0].context.trace_id:032x}"


def by_waiting_span(store):
    span = record_rag(search=retriever([f"{SECRET} is insured."]))[1]
    store.stack.enter_context(site(store.path)).post("/v1/events", as_json([span]))
    return "--id", f"{span.context.trace_id:032x}"


def by_http(store):
    store.stack.enter_context(site(store.path)).post("/v1/events", record(1, **PRIVATE))
    eventually(lambda: totals(store.path)["scored"])
    return FORGET_USER


def by_gold(store):
    Path("gold.jsonl").write_bytes(record(1, **PRIVATE, labels={"answer_faithfulness": 1}))
    store.cli("gold", "import", "gold.jsonl", "--db", store.path)
    run_once(daemon_settings(store.path))
    return "--id", "e1"


def by_reject(store):
    read_log(store, record(1, **PRIVATE | {"answer": None}))
    return FORGET_USER


def by_cut_off_record(store):
    read_log(store, record(1, app="shop", **PRIVATE)[:-1], record(2, answer=None, follows="e1"))
    return "--id", "e1", "--app", "shop"


def by_second_opinion(store):
    store_scored(store.db, [make_event(id="e1", metadata=PRIVATE["metadata"])], kind="gold")
    store_scored(store.db, [make_event(id="e1", metadata=PRIVATE["metadata"])])
    with ScriptedServer() as server:
        server.answer = lambda prompt: GRADES | {"reason": f"It hints at {SECRET}."}
        asyncio.run(Auditor(server.settings(store.path, use=["rubric"]), CollectorRegistry()).drain())
    return FORGET_USER


def by_drift_example(store):
    class Asking(Traffic):
        def event(self, subject, time, fields):
            event = super().event(subject, time, fields)
            if "drone" not in event.query:
                return event
            private = {"query": f"{SECRET} {event.query}", "metadata": event.metadata | PRIVATE["metadata"]}
            return super().event(subject, time, private)

    Asking(store.db).add(500, 86_400).add(150, 6 * 3600, new=0.2).check()
    assert SECRET in json.dumps(explain_drift(store.db, "default")["topics"][0]["examples"])
    return FORGET_USER


@pytest.mark.parametrize(
    "way",
    [
        *(by_file, pytest.param(by_kafka, marks=pytest.mark.slow), by_worker, by_trace, by_waiting_span),
        *(by_http, by_gold, by_reject, by_cut_off_record, by_second_opinion, by_drift_example),
    ],
)
def test_forget_leaves_no_text_on_disk(store, way):
    selection = way(store)
    assert on_disk(store.path)
    result = store.cli("forget", "--db", store.path, *selection)
    assert (result.exit_code, result.stderr) == (0, "")
    assert not on_disk(store.path)
    assert store.db["rejects"].count == (way is by_cut_off_record)


@pytest.mark.slow
def test_forget_clears_the_copies_that_merged_pages_leave(store):
    chance = random.Random(0)
    events = [
        make_event(id=str(number), query=f"<{number}>", answer="a" * chance.randrange(20, 900))
        for number in range(1500)
    ]
    store_scored(store.db, events)
    gone = [event.id for event in chance.sample(events, 1200)]
    with transaction(store.db):
        for event_id in gone:
            store.db.execute("DELETE FROM events WHERE (app, id) = ('default', ?)", [event_id])
    assert "fragments" in store.cli("forget", "--db", store.path, "--id", "0", "--no-vacuum").stderr
    left = store.path.read_bytes()
    stray = [event_id for event_id in gone if f"<{event_id}>aaa".encode() in left]
    if not stray:
        pytest.skip("this SQLite left no stray copy")
    assert store.cli("forget", "--db", store.path, "--id", stray[0]).exit_code == 0
    assert not any(on_disk(store.path, f"<{event_id}>aaa") for event_id in stray)


def test_forget_fails_while_a_reader_keeps_the_text_on_disk(store, monkeypatch):
    monkeypatch.setattr(forgetting, "_LOG_WAIT_SECONDS", 0.05)
    selection = by_file(store)
    with store.db.atomic():
        store.db.execute("SELECT count(*) FROM texts").fetchone()
        result = store.cli("forget", "--db", store.path, *selection)
        assert (result.exit_code, "still on disk" in result.stderr, on_disk(store.path)) == (3, True, True)
    assert (store.cli("forget", "--db", store.path, *selection).exit_code, on_disk(store.path)) == (0, False)


def test_forget_refuses_an_app_that_does_not_exist_but_not_one_that_it_has_emptied(store):
    selection = by_file(store)
    results = [
        store.cli("forget", "--db", store.path, *selection, "--app", app)
        for app in ("defualt", "default", "default")
    ]
    assert [each.exit_code for each in results] == [2, 0, 0]
    assert "no app 'defualt' (apps: default)" in results[0].stderr


def test_forget_spares_a_rejected_record_of_a_user_with_a_longer_number(store):
    read_log(store, *(record(n, answer=None, metadata={"user": n}) for n in (4711, 47110, 14711)))
    assert "and 1 rejected" in store.cli("forget", "--db", store.path, *FORGET_USER).stdout
    assert {row["event_id"] for row in store.db["rejects"].rows} == {"e47110", "e14711"}


def test_forget_says_that_it_cannot_find_a_masked_value(store):
    Path("config.toml").write_text('[events]\nredact = ["email"]')
    result = store.cli("forget", "--db", store.path, "--metadata", "user=ann@example.org")
    assert (result.exit_code, "redaction masks" in result.stderr) == (2, True)


@pytest.mark.parametrize(("stored", "given"), [(4711.0, "4711"), ("4711 ", "4711"), (True, "true")])
def test_forget_finds_a_value_however_it_was_written(store, stored, given):
    store_scored(store.db, [make_event(metadata={"User": each}) for each in (stored, 47110, False)])
    assert "Erased 1 events" in store.cli("forget", "--db", store.path, "--metadata", f"user={given}").stdout


def test_without_store_text_nothing_from_a_worker_reaches_the_disk(store):
    by_worker(store, store_text=False)
    assert totals(store.path) == {"scored": 1, "sampled_out": 0, "rejected": 2, "duplicate": 0}
    assert not on_disk(store.path)


def test_without_store_text_the_log_forgets_the_queue_too(store, monkeypatch):
    monkeypatch.setattr("monitor.daemon.daemon._RETENTION_SECONDS", 0.1)
    with site(store.path, store={"store_text": False}) as client:
        client.post("/v1/events", lines([record(1, **PRIVATE), record(2, **PRIVATE)[:-1]]))
        eventually(lambda: totals(store.path)["scored"] and not on_disk(store.path), timeout=20)


def test_an_expired_text_leaves_the_log_too(store):
    store_scored(store.db, [make_event(**PRIVATE, contexts=(f"{SECRET}. " * 20,))])
    assert on_disk(store.path)
    with site(store.path):
        eventually(lambda: not on_disk(store.path), timeout=20)
