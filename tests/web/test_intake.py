"""Events and labels over HTTP."""

import gzip
import json
import threading
import zlib
from pathlib import Path

import pytest

from dev.harness import daemon_settings, eventually, lines, record
from monitor.labels.draw import LabelSampler
from monitor.store import labels
from monitor.web.application import TABLES
from tests.fakes import FakeJudges, store_scored
from tests.web.support import START, TOKENS, pages_alone, site, traffic

FAITHFUL = "answer_faithfulness"
CRITERION = {"criteria": {"tone": {"description": "Kind words."}}}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with site(tmp_path_factory.mktemp("intake") / "monitor.db") as client:
        yield client


@pytest.fixture
def queued(db, db_path):
    """The ids of three events that wait for one person's labels."""
    events = list(traffic(3, START, 1))
    store_scored(db, events)
    LabelSampler(daemon_settings(db_path, labels={"overlap": 0})).draw_more(db, "default", 3)
    return [event.id for event in events]


def stored_labels(db):
    return db.execute("SELECT event_id, value, annotator, picked FROM current_labels ORDER BY id").fetchall()


@pytest.mark.parametrize(
    ("first", "encode", "headers"),
    [
        (10, lines, {}),
        (20, lambda records: b"\xef\xbb\xbf" + b"\r\n\r\n".join(records), {}),
        (30, lambda records: json.dumps(list(map(json.loads, records)), indent=1).encode(), {}),
        (40, lambda records: gzip.compress(lines(records)), {"Content-Encoding": "gzip"}),
        (50, lambda records: zlib.compress(lines(records)), {"Content-Encoding": "deflate"}),
    ],
)
def test_events_are_stored_before_the_answer_and_only_once(client, first, encode, headers):
    body = encode(
        [record(first), record(first + 1, answer=None), record(first + 2, answer="Trente jours, é.")]
    )
    reply = client.post("/v1/events", body, headers=headers)
    assert reply.status == 200
    assert [each["status"] for each in reply.json["receipts"]] == ["accepted", "rejected", "accepted"]
    assert client.get(f"/v1/event?id=e{first + 2}").json["texts"]["answer"] == "Trente jours, é."
    assert client.post("/v1/events", body, headers=headers).json["duplicate"] == 2


def test_one_indented_event_without_an_id_is_given_one_and_scored(client):
    body = json.dumps(json.loads(record(1, id=None)), indent=2).encode()
    (receipt,) = client.post("/v1/events", body).json["receipts"]
    scores = eventually(lambda: client.get(f"/v1/event?id={receipt['id']}").json["scores"])
    assert scores[FAITHFUL]["value"] == 0.9


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b" ", {}, 400, "empty"),
        (b'{"query": "cut', {}, 422, "not JSON"),
        (b"\xff\xfe\xfd", {}, 422, "rejected"),
        (b"[1]", {}, 422, "not an object"),
        (b"{}\n" * 1_001, {}, 413, "up to 1,000"),
        (gzip.compress(b" " * 16_000_001), {"Content-Encoding": "gzip"}, 413, "larger than"),
        (b"not gzip", {"Content-Encoding": "gzip"}, 400, "gzip|encoded"),
    ],
    ids=range(7),
)
def test_a_bad_body_names_its_cause(client, body, headers, status, cause):
    reply = client.post("/v1/events", body, headers=headers)
    assert reply.status == status
    assert any(word in reply.text for word in cause.split("|"))


@pytest.mark.parametrize(("opening", "comma"), [(b"[\n", b",\n"), (b"[", b",\n"), (b"\xef\xbb\xbf[", b",")])
@pytest.mark.parametrize("lost", [0, 20])
def test_a_list_with_its_end_cut_off_gets_one_400_and_nothing_is_taken(client, opening, comma, lost):
    before = client.get("/v1/status").json["rejects"]
    body = opening + comma.join(record(number) for number in range(90, 94))
    reply = client.post("/v1/events", body[: len(body) - lost])
    assert (reply.status, "cut off" in reply.json["error"]) == (400, True)
    assert {client.get(f"/v1/event?id=e{number}").status for number in range(90, 94)} == {404}
    assert client.get("/v1/status").json["rejects"] == before


def test_a_full_queue_answers_429_and_stores_nothing(db_path):
    released = threading.Event()

    class Slow(FakeJudges):
        def judge(self, events):
            released.wait(60)
            return super().judge(events)

    with site(db_path, Slow(), queue={"capacity": 2, "batch_size": 1}, sampling={"enabled": False}) as client:
        client.post("/v1/events", lines([record(1), record(2)]))
        refused, missing = client.post("/v1/events", record(3)), client.get("/v1/event?id=e3")
        released.set()
        assert (refused.status, refused.headers["Retry-After"], missing.status) == (429, "5", 404)
        assert eventually(lambda: client.post("/v1/events", record(3)).json.get("accepted")) == 1


def test_labels_carry_the_tokens_name_and_may_precede_their_event(db, db_path, queued, monkeypatch):
    monkeypatch.setenv("RAG_MONITOR_TOKENS", TOKENS)
    messages = [
        {"id": queued[0], "labels": {FAITHFUL: 1}},
        {"id": queued[1], "annotator": "admin-1", "labels": {"tone": 0}},
        {"id": queued[2], "picked": True, "labels": {FAITHFUL: 0}},
        {"id": "later", "labels": {FAITHFUL: "no"}},
    ]
    with pages_alone(db_path, evaluators=CRITERION) as client:
        reply = client.post("/v1/labels", messages, role="label")
        assert reply.json == {"live": 2, "unused": 1, "waiting": 1, "unchanged": 0, "replaced": 0}
        assert client.post("/v1/labels", messages, role="label").json["unchanged"] == 4
        assert "Kind words" in client.get("/label", role="admin").words
    assert [row[2] for row in stored_labels(db)] == ["label-1", "label-1/admin-1", "label-1", "label-1"]


def test_one_bad_label_stores_none(db, db_path, queued):
    with pages_alone(db_path) as client:
        reply = client.post("/v1/labels", [{"id": queued[0], FAITHFUL: 1}, {"id": queued[1], FAITHFUL: 7}])
    assert (reply.status, "message 2" in reply.json["error"], stored_labels(db)) == (400, True, [])


def test_the_queue_hides_scores_and_serves_skip_and_undo(db, db_path, queued):
    with pages_alone(db_path) as client:
        first = client.get("/v1/labels/next?annotator=a").json
        assert (first["waiting"], first["next"].keys()) == (3, {"number", "app", "id", "texts"})
        assert "score" not in json.dumps(first)
        event = first["next"]
        assert client.get(f"/v1/labels/next?skip={event['number']}").json["next"]["id"] != event["id"]

        client.post("/v1/labels", {"id": event["id"], "annotator": "a", FAITHFUL: 0})
        assert client.get("/v1/labels/next?annotator=a").json["waiting"] == 2
        assert client.post("/v1/labels/undo", {"annotator": "b"}).json == {"undone": []}
        assert client.post("/v1/labels/undo", {"annotator": "a", "app": "other"}).json == {"undone": []}
        assert client.post("/v1/labels/undo", {"annotator": "a"}).json["undone"][0]["id"] == event["id"]
        assert client.get("/v1/labels/next?annotator=a").json == first


def test_a_label_from_the_worst_answers_is_picked_and_enters_no_estimate(db, db_path, queued):
    with pages_alone(db_path) as client:
        form = client.get("/answers").page.select_one(".answer form")
        fields = {each["name"]: each["value"] for each in (*form("input"), form.find("button", value="0"))}
        assert client.submit(form["action"], fields).headers["Location"].startswith("/answers#")
        assert "local: bad, picked" in client.get("/answers").words
        assert client.submit(form["action"], fields | {"id": "forgotten"}).status == 404
        assert client.submit(form["action"], fields | {f"label.{FAITHFUL}": "2"}).status == 400
    assert stored_labels(db) == [(fields["id"], 0, "local", 1)]
    assert labels.votes(db, "default", FAITHFUL) == []


def test_every_api_route_is_documented():
    manual = (Path(__file__).parents[2] / "docs/reference/api.md").read_text(encoding="utf-8")
    routes = [f"{route.method} {route.path}`" for table in TABLES for route in table.definitions]
    assert [route for route in routes if "/v1/" in route and route not in manual] == []
