"""Spans and Avro, through a real broker into a running daemon."""

from dev.harness import daemon_settings, eventually, running, totals
from monitor.store import texts
from monitor.store.intake import rejects
from tests.events.support import ANSWER, CONTEXTS, QUERY
from tests.events.test_avro import (
    avro,
    framed,
    registry,  # noqa: F401
)
from tests.events.traces import Recorder, as_json, as_protobuf, kind, model, record_rag, retriever


def stored(db):
    return {e.id: (e.query, e.contexts, e.answer) for e in texts.load_events(db, range(99)).values()}


def test_spans_are_joined_across_messages_partitions_and_a_restart(broker, topic, db, db_path):
    whole, rootless, unanswered = (record_rag(root=kind("CHAIN"))[1:] for _ in range(3))
    whole_id, rootless_id = (f"{trace[0].context.trace_id:032x}" for trace in (whole, rootless))
    url = f"kafka://{broker.address}/{topic}"
    patient = daemon_settings(db_path, url, source={"trace_timeout": "1h"})
    broker.produce(topic, [as_protobuf([whole[1], rootless[0], unanswered[0]])], partition=0)
    with running(patient):
        eventually(lambda: db["spans"].count == 3)
    broker.produce(topic, [as_json([whole[2], rootless[1]])], partition=1)
    broker.produce(topic, [as_protobuf([whole[0]])], partition=2)
    with running(patient):
        eventually(lambda: totals(db_path)["scored"] == 1)
        broker.produce(topic, [as_protobuf([whole[0]])], partition=2)  # The Collector sends it again.
        eventually(lambda: db["spans"].count == 4)
    assert stored(db) == {whole_id: (QUERY, tuple(CONTEXTS), ANSWER)}
    with running(daemon_settings(db_path, url, source={"trace_timeout": "300ms"})):
        eventually(lambda: totals(db_path)["scored"] == 2 and not db["spans"].count)
    assert stored(db)[rootless_id] == stored(db)[whole_id]
    assert totals(db_path) == {"scored": 2, "sampled_out": 0, "rejected": 1, "duplicate": 0}
    assert "the trace has no answer" in rejects.newest(db, None, 1)[0].reason


def test_a_trace_that_seems_complete_waits_for_what_other_partitions_hold(
    broker, topic, db, db_path, monkeypatch
):
    monkeypatch.setattr("monitor.pipeline.load_shedding.LoadShedder.plan", lambda *_, **__: 1)
    recorder = Recorder()
    with recorder.around(kind("CHAIN")):
        for step in (retriever(), retriever(["From a second index."]), model()):
            recorder.step(step)
    first, second, answer, root = recorder.spans
    broker.produce(topic, [as_protobuf([first, answer, root])], partition=0, key=None)
    broker.produce(topic, [*[b'{"resourceSpans": []}'] * 5, as_protobuf([second])], partition=1, key=None)
    with running(
        daemon_settings(db_path, f"kafka://{broker.address}/{topic}", source={"trace_timeout": "1h"})
    ):
        eventually(lambda: totals(db_path)["scored"] == 1)
    assert list(stored(db).values()) == [(QUERY, (*CONTEXTS, "From a second index."), ANSWER)]


def test_avro_waits_for_a_registry_that_is_away(broker, topic, db, db_path, registry, monkeypatch):  # noqa: F811
    monkeypatch.setattr("monitor.daemon.control._RETRY_SECONDS", (0.1, 0.1))
    healthy, registry.answers = registry.answers, {"/schemas/ids/7": (503, {})}
    broker.produce(topic, [*[avro()] * 20, framed(b"\x02a", schema_id=8)], partition=0)
    url = f"kafka://{broker.address}/{topic}"
    with running(daemon_settings(db_path, url, events={"schema_registry": registry.url})) as daemon:
        eventually(lambda: len(registry.requests) > 2 and "503" in daemon.get("/readyz")[1])
        assert not any(totals(db_path).values())
        registry.answers = healthy
        eventually(lambda: totals(db_path)["scored"] == 20 and daemon.get("/readyz")[0] == 200)
    assert totals(db_path)["rejected"] == 1
    assert set(stored(db).values()) == {(QUERY, tuple(CONTEXTS), ANSWER)}
