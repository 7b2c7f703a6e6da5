"""Several apps in one daemon: each has its own time, and a place for as long as it has events."""

import json
import random
import time

import pytest

from dev.harness import daemon_settings, eventually, lines, record, run_once, running, totals
from monitor.pipeline.admission import Admission
from monitor.sources.source import Chunk, Record
from monitor.store import retention
from monitor.store.intake import counts
from monitor.times import DAY, HOUR
from tests.analysis.world import FAITHFULNESS, World


@pytest.mark.slow
def test_a_nightly_batch_beside_a_live_app_pages(db_path, tmp_path):
    rng, now, log = random.Random(0), time.time(), tmp_path / "events.jsonl"
    log.write_bytes(lines([record("live", app="live", timestamp=now)]))
    batch = [
        record(
            number,
            app="nightly",
            timestamp=now - 2 * DAY + number * HOUR / 60,
            scores={FAITHFULNESS: rng.uniform(0.7, 1) if number < 120 else rng.uniform(0, 0.2)},
        )
        for number in range(180)
    ]
    settings = daemon_settings(db_path, log, analysis={"baseline_events": 60}, drift={"max_age": "1h"})
    with running(settings) as daemon:
        eventually(lambda: daemon.metric("rag_unwatched", app="live", reason="no_baseline"))
        with log.open("ab") as file:
            file.write(lines(batch))
        eventually(lambda: daemon.metric("rag_alert_firing", app="nightly", alert="RagQualityCollapsed"))
        assert daemon.metric("rag_late_records_total") == 0
        assert daemon.metric("rag_quality_events", app="nightly", window="1h", dimension=FAITHFULNESS) >= 60
        assert "Not watched" in daemon.get("/?app=live")[1]
        unwatched = json.loads(daemon.get("/v1/overview?app=live")[1])["unwatched"]
        assert {(each["app"], each["reason"]) for each in unwatched} == {("live", "no_baseline")}


def send(db, settings, *apps):
    records = [Record(raw=record(app, app=app), stream="log", position="log", id="") for app in apps]
    return [each.status for each in Admission(settings).admit(db, Chunk(records)).receipts]


def test_an_app_without_events_gives_up_its_place(db, db_path, tmp_path, cli):
    log = tmp_path / "events.jsonl"
    log.write_bytes(lines(record(app, app=app) for app in ("test-1", "test-2", "real")))
    settings = daemon_settings(db_path, log, source={"max_apps": 2})
    run_once(settings)
    unwatched = json.loads(cli("report", "--db", db_path, "--json").stdout)["unwatched"]
    assert ("real", "no_place") in {(each["app"], each["reason"]) for each in unwatched}
    assert "real: 1 of its records" in cli("report", "--db", db_path).stdout

    retention.expire(db, settings.store, time.time() + 1_000 * DAY)
    db.execute("DELETE FROM events")  # Those drawn for labelling may be kept.

    assert send(db, settings, "real", "other", "one too many") == ["accepted", "accepted", "rejected"]
    assert set(counts.by_app(db)) == {"real", "other", "default"}
    assert totals(db_path)["scored"] == 2


def test_an_admin_removes_an_app_while_it_is_analysed(db, db_path, cli):
    world, settings = World(db), daemon_settings(db_path, source={"max_apps": 2})
    for app in ("kept", "old"):
        world.store(world.events(2, start=0), app=app, labelled=0.1)
    world.hour = 2
    world.analyse()
    assert send(db, settings, "old", "real") == ["accepted", "rejected"]
    listed = json.loads(cli("app", "list", "--db", db_path, "--json").stdout)
    assert {each["app"]: each["place"] for each in listed}.items() >= {
        "old": "held",
        "real": "refused",
    }.items()
    assert "there is no app 'odl'" in cli("app", "remove", "odl", "--db", db_path).stderr
    assert cli("app", "remove", "old", "--db", db_path, input="").exit_code == 2

    assert "401 events" in cli("app", "remove", "old", "--db", db_path, input="y\n").stdout

    assert [t.name for t in db.tables if "app" in t.columns_dict and t.count_where("app = 'old'")] == []
    assert sum(totals(db_path).values()) == 802
    world.store(world.events(1, per_hour=50), app="old")
    assert world.analyse().estimate("old", "answer_relevance").events == 50
    assert world.snapshot().estimate("kept", "answer_relevance").events == 400
    cli("app", "remove", "old", "--db", db_path, "--yes")
    assert send(db, settings, "real") == ["accepted"]
