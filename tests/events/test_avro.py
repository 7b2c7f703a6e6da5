import base64
import io
import json
import threading
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest.mock import Mock

import fastavro
import pytest

from dev.harness import daemon_settings, run_once
from monitor.errors import InputError
from monitor.events.avro import RegistryUnavailableError
from monitor.pipeline.load_shedding import LoadShedder
from monitor.worker.reporting import Reporter
from tests.events.support import ANSWER, CONTEXTS, DEFAULTS, QUERY, RECORD, parse, parser, reason
from tests.fakes import FakeJudges

DOCUMENT = {"type": "record", "name": "Document", "fields": [{"name": "text", "type": "string"}]}


def schema(document=DOCUMENT):
    fields = {
        "query": "string",
        "contexts": {"type": "array", "items": document},
        "answer": ["null", "string"],
        "timestamp": {"type": "long", "logicalType": "timestamp-millis"},
    }
    return {"type": "record", "name": "Event", "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def framed(payload, schema_id=7):
    return b"\0" + schema_id.to_bytes(4) + payload


def avro(**changes):
    stream = io.BytesIO()
    record = RECORD | {"contexts": [{"text": text} for text in CONTEXTS]} | changes
    fastavro.schemaless_writer(stream, schema(), record | {"timestamp": datetime(2026, 1, 31, tzinfo=UTC)})
    return framed(stream.getvalue())


def assert_read(event):
    assert (event.query, event.contexts, event.answer) == (QUERY, tuple(CONTEXTS), ANSWER)
    assert event.timestamp == 1769817600


class ScriptedRegistry(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        status, body = self.server.answers.get(self.path, (404, {"error_code": 40403}))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), ScriptedRegistry) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/"
        server.requests = []
        server.answers = {"/schemas/ids/7": (200, {"schema": json.dumps(schema())})}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_schema_is_fetched_once_with_credentials(registry, monkeypatch):
    monkeypatch.setenv("RAG_MONITOR_SCHEMA_REGISTRY_USERNAME", "key")
    monkeypatch.setenv("RAG_MONITOR_SCHEMA_REGISTRY_PASSWORD", "word")
    reader = parser(schema_registry=registry.url)
    for _ in range(2):
        assert_read(reader.read(avro(), DEFAULTS))
    assert registry.requests == [("/schemas/ids/7", f"Basic {base64.b64encode(b'key:word').decode()}")]


def test_schema_references(registry):
    references = [{"name": "Document", "subject": "docs/value", "version": 2}]
    registry.answers = {
        "/schemas/ids/7": (200, {"schema": json.dumps(schema("Document")), "references": references}),
        "/subjects/docs%2Fvalue/versions/2?deleted=true": (200, {"schema": json.dumps(DOCUMENT)}),
    }
    assert_read(parse(avro(), schema_registry=registry.url))


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((503, {}), "503"),
        ((401, {}), "_PASSWORD"),
        ((404, "no such page"), "404"),
        ((200, "login"), "no schema"),
    ],
)
def test_a_registry_in_trouble_is_not_the_records_fault(registry, answer, cause):
    reader = parser(schema_registry=registry.url)
    healthy, registry.answers = registry.answers, {"/schemas/ids/7": answer}
    with pytest.raises(RegistryUnavailableError, match=cause):
        reader.read(avro(), DEFAULTS)
    registry.answers = healthy
    assert_read(reader.read(avro(), DEFAULTS))


def test_a_registry_that_is_down(registry):
    registry.shutdown()
    registry.server_close()
    with pytest.raises(RegistryUnavailableError, match="cannot be reached"):
        parse(avro(), schema_registry=registry.url)


def test_an_unknown_schema_is_a_rejection_and_is_not_asked_for_again(registry):
    reader = parser(schema_registry=registry.url)
    for _ in range(2):
        assert "does not have schema 8" in reader.read(framed(b"\x02a", 8), DEFAULTS).reason
    assert len(registry.requests) == 1


@pytest.mark.parametrize(
    ("entry", "cause"),
    [({"schemaType": "PROTOBUF", "schema": ""}, "PROTOBUF"), ({"schema": "{"}, "not a valid Avro schema")],
)
def test_schemas_that_cannot_be_used(registry, entry, cause):
    registry.answers = {"/schemas/ids/7": (200, entry)}
    assert cause in reason(avro(), schema_registry=registry.url)


def test_framed_json_needs_no_registry():
    assert parse(framed(json.dumps(RECORD).encode())) == parse(RECORD)


def test_avro_without_a_schema_names_the_settings():
    assert "events.schema_registry or events.schema_file" in reason(avro())


def test_a_local_schema():
    Path("event.avsc").write_text(json.dumps(schema()))
    assert_read(parse(avro(), schema_file="event.avsc"))
    assert "does not fit" in reason(avro()[:-9], schema_file="event.avsc")
    assert "left over" in reason(avro() + b"\x02", schema_file="event.avsc")
    kept = parser(schema_file="event.avsc", redact=["email"]).redact_raw(avro(answer="a@example.com"))
    assert parse(kept).answer == "[email]"


def test_a_bad_schema_file_fails_at_the_start():
    with pytest.raises(InputError, match="No such file"):
        parser(schema_file="event.avsc")
    Path("event.avsc").write_text('{"type": "nonsense"}')
    with pytest.raises(InputError, match="not a valid Avro schema"):
        parser(schema_file="event.avsc")


@pytest.mark.parametrize("reader", ["run", "worker"])
def test_the_schema_id_may_be_in_a_header(broker, topic, registry, cli, db, db_path, reader):
    guid = uuid.UUID(int=7)
    registry.answers[f"/schemas/guids/{guid}"] = registry.answers["/schemas/ids/7"]
    body, plain = avro()[5:], json.dumps(RECORD).encode()
    sent = [(b"\1" + guid.bytes, body), (framed(b""), body), (b"\1" + guid.bytes, plain), (None, avro())]
    if reader == "worker":
        settings = daemon_settings(db_path, events={"schema_registry": registry.url})
        reporter = Reporter(settings, FakeJudges(), LoadShedder(settings, enabled=False), Mock())
        where = {"topic": topic, "partition": 0, "offset": 0, "timestamp": 1.0}
        messages = [Mock(value=value, headers=[("__value_schema_id", id_)], **where) for id_, value in sent]
        assert [report.event.answer for report in reporter.reports(messages)] == [ANSWER] * 4
        return
    for header, value in sent:
        broker.produce(topic, [value], headers=[("__value_schema_id", header)])
    assert run_once(daemon_settings(db_path, f"kafka://{broker.address}/{topic}"))["rejected"] == 3
    Path("config.toml").write_text(f'[events]\nschema_registry = "{registry.url}"')
    assert cli("rejects", "retry", "--db", db_path).stdout.startswith("3 queued")
    assert db.execute("SELECT query, answer FROM texts").fetchall() == [(QUERY, ANSWER)] * 4
