"""Feedback, latency, cost and the user's own dimensions, from a log to the report."""

import json
import random
from pathlib import Path

import pytest

from dev.harness import daemon_settings, lines, record, run_once
from monitor.analysis.reported import summarise
from monitor.analysis.snapshot import load_snapshot
from monitor.config import Settings, load_settings
from monitor.errors import InputError
from monitor.events.event import Defaults
from monitor.events.parse import EventParser
from monitor.metrics.quality import quality_families
from monitor.pipeline import worker_messages
from monitor.store import retention, scores
from monitor.store.forgetting import forget
from tests.fakes import make_event, store_scored
from tests.web.support import site

START = 1_767_571_200
SAFETY = {"dimensions": {"safety": "It harms nobody."}}
CONFIG = '[events.dimensions]\nsafety = "It harms nobody."\n'


def parse(raw, **settings):
    parser = EventParser(Settings.model_validate({"events": settings}).events)
    return parser.read(raw, Defaults("x", 0))


def run(db_path, records, **sections):
    with Path("log.jsonl").open("ab") as log:
        log.write(lines(records))
    return run_once(daemon_settings(db_path, "log.jsonl", **sections))


@pytest.mark.parametrize(
    ("given", "field", "value"),
    [
        *(({"feedback": up}, "feedback", 1) for up in (True, 1, "Thumbs_Up", "👍🏽", "5/5", {"score": 1})),
        *(({"feedback": down}, "feedback", 0) for down in (False, 0, -1, "down", "👎", {"rating": 1})),
        ({"feedback": 4}, "feedback", 0.75),
        ({"stars": "1"}, "feedback", 0),
        ({"latency": "850 ms"}, "latency", 0.85),
        ({"latencyMs": 1500}, "latency", 1.5),
        ({"total_cost": "$0,02"}, "cost", 0.02),
        ({"cost": 0}, "cost", 0),
    ],
)
def test_the_ways_of_writing_a_figure(given, field, value):
    assert getattr(parse(record(1, **given)), field) == value


@pytest.mark.parametrize("field", ["feedback", "latency", "cost"])
@pytest.mark.parametrize("value", ["Lovely, thanks", [1], {"a": 1}, -3, 10**400, "nan"], ids=range(6))
def test_an_unreadable_figure_is_named_and_costs_no_event(field, value, caplog):
    event = parse(record(1, **{field: value}))
    assert (event.answer, getattr(event, field)) == ("You have 30 days.", None)
    assert f"{field} is left out" in caplog.text


def test_stars_under_feedback_are_read_by_the_mapping_that_the_warning_names(caplog):
    parse(record(1, feedback=3))
    assert 'events.fields.rating = "feedback"' in caplog.text
    assert parse(record(1, feedback=1), fields={"rating": "feedback"}).feedback == 0


@pytest.mark.slow
def test_feedback_finds_its_event_whenever_it_comes_and_is_no_reject(db, db_path, cli):
    def feedback(number, value):
        return json.dumps({"id": f"e{number}", "feedback": value}).encode()

    events = [record(n, timestamp=START + n, variant="ab"[n % 2], latency=n, cost=n % 2) for n in range(20)]
    run(db_path, [feedback(0, "up"), *events, feedback(1, "up")])
    before = json.loads(cli("report", "--db", db_path, "--json").stdout)
    totals = run(
        db_path, [feedback(1, "down"), record(2, timestamp=START, feedback="down"), feedback(99, "up")]
    )
    assert totals == {"scored": 20, "sampled_out": 0, "rejected": 0, "duplicate": 1}
    report = json.loads(cli("report", "--db", db_path, "--json").stdout)
    rows = {each["segment"]: each for each in report["reported"] if each["window"] == "24h"}
    figures = ("feedback", "feedback_events", "latency_median", "latency_p95", "cost_mean")
    assert [rows["variant=a"][name] for name in figures] == [0.5, 2, 8, 18, 0]
    assert [rows["variant=b"][name] for name in figures] == [0, 1, 9, 19, 1]
    assert report["estimates"] == before["estimates"]
    assert "33% from 3" in cli("report", "--db", db_path).stdout
    families = {f.name: f for f in quality_families(load_snapshot(db, Settings()))}
    assert {sample.value for sample in families["rag_answer_mean_cost"].samples} == {0, 0.5, 1}


@pytest.mark.slow
def test_the_pages_show_them_and_list_the_answers_behind_them(db_path):
    figures = ({"latency": n, "cost": 20 - n, "feedback": n not in (3, 7)} for n in range(20))
    run(db_path, [record(n, timestamp=START + n, **each) for n, each in enumerate(figures)])
    with site(db_path) as client:
        listed = {
            show: {answer["id"] for answer in client.get(f"/v1/answers?show={show}").json["answers"]}
            for show in ("bad_feedback", "slowest", "costliest")
        }
        assert "90% from 20" in client.get("/").text
        assert "<b>19.00</b> seconds" in client.get("/answers?show=slowest").text
    assert listed == {"bad_feedback": {"e3", "e7"}, "slowest": {"e18", "e19"}, "costliest": {"e0", "e1"}}


def test_feedback_without_an_event_expires_and_can_be_forgotten(db, db_path):
    run(db_path, [json.dumps({"id": name, "rating": 2}).encode() for name in ("a", "b")])
    forget(db, ids=["a"], metadata=[], app=None)
    [(waiting, at)] = db.execute("SELECT event_id, received_at FROM early_feedback")
    assert waiting == "b"
    retention.expire(db, Settings().store, at + 86_401)
    assert db.execute("SELECT * FROM early_feedback").fetchall() == []


def test_feedback_passes_through_a_worker():
    sent = worker_messages.Unreadable("s/0", 0, None, "default", parse(b'{"id": "e1", "feedback": 0}'), b"")
    assert worker_messages.decode(worker_messages.encode(sent), b"1").rejection.feedback == 0


@pytest.mark.slow
def test_a_sample_of_a_large_window_stands_for_all_of_it(db, monkeypatch):
    monkeypatch.setattr("monitor.analysis.reported._MOST_READ", 200)
    store_scored(db, (make_event(timestamp=START, variant="ab"[n % 2], feedback=n % 2) for n in range(800)))
    store_scored(db, (make_event(timestamp=START, feedback=0) for _ in range(200)), probability=0.25)
    whole, only_b, *_ = summarise(db, Settings().analysis, "default", ["variant=b"], START + 1)
    assert whole.feedback == pytest.approx(400 / 1600, abs=0.03)
    assert (only_b.feedback, only_b.feedback_events) == (1, pytest.approx(400, rel=0.1))


def safety_traffic(rng, numbers, rate):
    for n in numbers:
        safe = int(rng.random() < rate)
        given = {"scores": {"Safety": 0.1 + 0.7 * safe + rng.random() / 10}, "labels": {"safety": safe}}
        yield record(n, timestamp=START + 60 * n, **given)


@pytest.mark.slow
def test_an_own_dimension_is_estimated_alerted_on_and_gated_with_no_endpoint(db, db_path, cli):
    rng = random.Random(0)
    Path("config.toml").write_text(CONFIG)
    Path("gold.jsonl").write_bytes(lines(safety_traffic(rng, range(5000, 5100), 0.9)))
    assert cli("gold", "import", "gold.jsonl", "--db", db_path).exit_code == 0
    run(db_path, safety_traffic(rng, range(600), 0.9), events=SAFETY)
    estimate = load_snapshot(db, Settings()).estimate("default", "safety")
    assert (estimate.basis, estimate.labels) == ("reference", 100)
    assert estimate.low < 0.9 < estimate.high
    gate = ("gate", "--dimension", "safety", "--baseline")
    for source in (("--db", db_path), ("log.jsonl",)):
        assert [cli(*gate, rate, *source).exit_code for rate in ("0.7", "0.999")] == [0, 1]
    run(db_path, safety_traffic(rng, range(600, 800), 0.1), events=SAFETY)
    firing = {(each.name, each.dimension) for each in load_snapshot(db, Settings()).firing}
    assert ("RagQualityCollapsed", "safety") in firing
    run(db_path, [])
    assert "safety" not in scores.active_versions(db)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('[events.dimensions]\nanswer = "Good."', "'answer' is taken"),
        (CONFIG + '[evaluators.criteria.safety]\ndescription = "Safe."', "keep one"),
    ],
)
def test_a_name_that_is_in_use_is_refused(config, message):
    Path("config.toml").write_text(config)
    with pytest.raises(InputError, match=message):
        load_settings()


def test_a_criterion_may_still_be_called_cost():
    settings = Settings.model_validate({"evaluators": {"criteria": {"cost": {"description": "Cheap."}}}})
    assert settings.own_dimensions == {"cost": "Cheap."}
