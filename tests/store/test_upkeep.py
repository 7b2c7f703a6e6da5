"""Retention, backup, forget and retried rejects."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from dev.harness import daemon_settings, eventually, lines, record, run_once, running, totals
from monitor.config.daemon import StoreSettings
from monitor.events.otel.spans import SpanPart
from monitor.labels.record import record_labels
from monitor.store import retention
from monitor.store.analysis import drift, outbox
from monitor.store.analysis.alerts import AlertRow
from monitor.store.database import open_database
from monitor.store.intake import counts, queue, rejects, spans
from monitor.store.labels import Label
from tests.fakes import make_event, store_scored

DAY = 86_400


def label(db, event_id, app="default"):
    given = Label(app=app, event_id=event_id, dimension="answer_faithfulness", value=1, annotator="support-1")
    record_labels(db, [given])


def ids(db, table="events"):
    return {
        event_id
        for (event_id,) in db.execute(f"SELECT id FROM events WHERE seq IN (SELECT seq FROM {table})")
    }


def expire(db, now, **settings):
    while retention.expire(db, StoreSettings(**settings), now):
        pass


def test_retention_spares_gold_labelled_rows_baselines_and_the_queue(db):
    store_scored(db, [make_event(id="gold")], kind="gold")
    days = {"baseline": 1, "old": 3, "labelled": 3, "textless": 20, "new": 39}
    store_scored(db, [make_event(id=name, timestamp=day * DAY) for name, day in days.items()])
    queue.enqueue(db, make_event(id="pending"), received_at=0)
    label(db, "labelled")
    baseline = {"app": "default", "version": 1, "start": 0, "end": 2 * DAY, "provisional": 0}
    db["baselines"].insert(baseline | {"reason": "first", "created_at": 0, "last_alert": 0})
    expire(db, 40 * DAY, keep_text="7d")
    assert ids(db) == {"gold", "baseline", "labelled", "textless", "new", "pending"}
    assert ids(db, "scores") == ids(db, "embeddings") == ids(db) - {"pending"}
    assert ids(db, "texts") == {"gold", "labelled", "new", "pending"}
    assert counts.totals(db)["scored"] == 5


def test_the_outbox_keeps_only_alerts_that_are_open_or_ended_within_a_day(db):
    for number, ended_at in ((1, None), (2, 10 * DAY), (3, DAY)):
        alert = AlertRow(number, "RagQualityCollapsed", "shop", None, "", 0, 0, None, "mean_score", 0.1, 0.9)
        outbox.add(db, alert, 0)
        if ended_at:
            outbox.add(db, alert._replace(ended_at=ended_at), ended_at)
    expire(db, 10.5 * DAY)
    assert [each.alert.id for each in outbox.after(db, 0)] == [1, 2, 2]


def test_retention_goes_on_until_nothing_is_due(db, monkeypatch):
    monkeypatch.setattr(retention, "_ROWS_AT_ONCE", 2)
    store_scored(db, [make_event() for _ in range(5)])
    expire(db, 40 * DAY)
    assert not ids(db)


@pytest.mark.slow
def test_the_file_stops_growing(db):
    pages = []
    for day in range(12):
        store_scored(db, [make_event(timestamp=day * DAY) for _ in range(300)])
        expire(db, day * DAY + 1, keep_events="3d")
        pages.append(db.execute("PRAGMA page_count").fetchone()[0])
    assert pages[-1] < 1.1 * pages[4]


def test_only_the_newest_rejects_are_kept_but_all_are_counted(db, db_path):
    Path("log").write_bytes(lines(b"{%d" % number for number in range(5)))
    run_once(daemon_settings(db_path, "log"))
    expire(db, 0, keep_rejects=2)
    assert [reject.raw for reject in rejects.newest(db, None, 10)] == [b"{4", b"{3"]
    assert counts.totals(db)["rejected"] == 5


@pytest.mark.slow
def test_a_backup_made_while_running_can_take_the_databases_place(cli, db_path, tmp_path):
    Path("log").write_bytes(lines(record(number, id=None) for number in range(1500)))
    with running(daemon_settings(db_path, "log")):
        eventually(lambda: totals(db_path)["scored"])
        assert cli("backup", "copy.db", "--db", db_path).exit_code == 0
    assert "exists already" in cli("backup", "copy.db", "--db", db_path).stderr
    assert run_once(daemon_settings(tmp_path / "copy.db", "log"))["scored"] == 1500
    with closing(open_database(tmp_path / "copy.db")) as copy:
        assert copy.execute("PRAGMA integrity_check").fetchone() == ("ok",)


def test_rejects_are_listed_and_count_once_after_the_mapping_is_mended(cli, db_path):
    Path("log").write_bytes(lines([record(1, answer=None, reply_text="30 days"), b"\x1b[2J"]))
    assert run_once(daemon_settings(db_path, "log"))["rejected"] == 2
    listed = [
        json.loads(line) for line in cli("rejects", "list", "--json", "--db", db_path).stdout.splitlines()
    ]
    assert [each["position"] for each in listed] == ["log line 2", "log line 1"]
    assert "reply_text" in cli("rejects", "list", "--db", db_path).stdout
    assert cli("rejects", "retry", "--db", db_path).stdout.startswith("2 still rejected")
    Path("config.toml").write_text('[events.fields]\nanswer = "reply_text"')
    assert cli("rejects", "retry", "--db", db_path).stdout.startswith("1 queued")
    assert run_once(daemon_settings(db_path)) == {
        "scored": 1,
        "sampled_out": 0,
        "rejected": 1,
        "duplicate": 0,
    }


@pytest.mark.parametrize(
    "selection", [("--id", "e1", "--id", "e3"), ("--metadata", "user.id=4711"), ("--metadata", "tags=leaver")]
)
def test_forget_leaves_no_trace_in_the_file(cli, db, db_path, selection):
    private = {"query": "my secret illness", "metadata": {"user": {"id": 4711}, "tags": ["leaver"]}}
    other = {"metadata": {"user": {"id": 47110}}}
    Path("log").write_bytes(
        lines([record(1, **private), record(2, **other), record(3, answer=None, **private)])
    )
    run_once(daemon_settings(db_path, "log"))
    store_scored(db, [make_event(id="e1", **private)], kind="gold")
    label(db, "e1")
    waiting = SpanPart(trace_id="e1", span_id="s", parent_id="", role="other", start=0, end=1, fields=private)
    spans.add(db, "default", waiting, "log line 4", 0)
    drift.save_baseline(db, "default", "fake-embedding", drift.DriftBaseline(0, 1, 0, 1, True), [1, 2])
    result = cli("forget", "--db", db_path, *selection)
    assert result.stdout == "Erased 2 events, 1 labels and 1 rejected records.\n"
    assert ids(db) == ids(db, "embeddings") == {"e2"}
    assert [row["event_id"] for row in db["drift_baseline_queries"].rows] == ["e2"]
    assert not any(b"secret illness" in file.read_bytes() for file in db_path.parent.glob("monitor.db*"))


def test_forget_keeps_to_its_app_and_needs_a_selection(cli, db, db_path):
    store_scored(db, [make_event(id="e1", app=app) for app in ("sales", "support")])
    assert cli("forget", "--db", db_path).exit_code == 2
    cli("forget", "--db", db_path, "--id", "e1", "--app", "sales")
    assert db.execute("SELECT app FROM events").fetchall() == [("support",)]
