"""The daemon in this process, with fake judges."""

import json
import sqlite3
import subprocess
import threading
import time
from contextlib import closing

import pytest

from dev.harness import daemon_settings, eventually, lines, record, run_once, running, totals
from monitor.errors import InputError, MonitorError
from monitor.store import scores
from monitor.store.intake import counts, queue, rejects
from tests.brokers import require
from tests.fakes import FakeJudges, make_event


@pytest.fixture
def log(tmp_path):
    return tmp_path / "events.jsonl"


def outcomes(scored=0, sampled_out=0, rejected=0, duplicate=0):
    return {"scored": scored, "sampled_out": sampled_out, "rejected": rejected, "duplicate": duplicate}


def test_every_record_gets_one_outcome(db, db_path, log):
    repeated = record(3, id=None)
    log.write_bytes(
        lines([record(1), b"{oops", record(1), record(1, app="sales"), b"\xff", repeated, repeated])
    )
    assert run_once(daemon_settings(db_path, log)) == outcomes(scored=4, rejected=2, duplicate=1)
    assert run_once(daemon_settings(db_path, log)) == outcomes(scored=4, rejected=2, duplicate=1)
    stored = {reject.position: reject.raw for reject in rejects.newest(db, None, 10)}
    assert stored == {f"{log} line 2": b"{oops", f"{log} line 5": b"\xff"}
    assert db["scores"].count == 4 * 3
    assert db["embeddings"].count == db["texts"].count == 4


def test_gold_is_scored_but_is_not_traffic(db, db_path, log):
    queue.enqueue_gold(db, [make_event(id="e1"), make_event(id="g2")])
    log.write_bytes(lines([record(1, labels={"answer_faithfulness": 0})]))
    assert run_once(daemon_settings(db_path, log)) == outcomes(scored=1)
    assert db["events"].count_where("status = 'scored'") == 3
    assert db["labels"].count == 0


def test_the_refusal_rate_counts_repeated_questions_too(cli, db_path, log):
    log.write_bytes(lines(record(n, query="Any news?", metadata={"refusal": n == 3}) for n in range(4)))
    run_once(daemon_settings(db_path, log))
    estimates = json.loads(cli("report", "--db", db_path, "--json").stdout)["estimates"]
    assert {estimate["refusal_rate"] for estimate in estimates} == {0.25}


def test_batches_are_filled_and_the_last_goes_at_its_deadline(db_path, log):
    log.write_bytes(lines(map(record, range(25))))
    judges = FakeJudges()
    run_once(daemon_settings(db_path, log, queue={"batch_size": 10}), judges)
    assert [len(batch) for batch in judges.batches] == [10, 10, 5]


def test_a_part_of_a_batch_waits_for_the_rest(db_path, log):
    log.write_bytes(lines(map(record, range(4))))
    judges = FakeJudges()
    with running(
        daemon_settings(db_path, log, queue={"batch_size": 10, "flush_after": "1h"}), judges
    ) as daemon:
        eventually(lambda: daemon.metric("rag_pending_events") == 4 or judges.batches)
        time.sleep(0.3)  # The scorer looks at the queue several times in this time.
        with log.open("ab") as file:
            file.write(lines(map(record, range(4, 10))))
        assert len(eventually(lambda: judges.batches)[0]) == 10


@pytest.mark.slow
def test_a_full_queue_pauses_the_source(db_path, log):
    release = threading.Event()

    class Stuck(FakeJudges):
        def judge(self, events):
            release.wait(60)
            return super().judge(events)

    log.write_bytes(lines(map(record, range(200))))
    with running(daemon_settings(db_path, log, queue={"capacity": 40}), Stuck()) as daemon:
        eventually(lambda: daemon.metric("rag_consumer_lag_records") == 160)
        assert daemon.metric("rag_pending_events") == 40
        assert daemon.get("/healthz")[0] == 200
        release.set()
        eventually(lambda: daemon.metric("rag_records_total", outcome="scored") == 200)


def test_an_event_that_breaks_a_judge_is_rejected_alone_and_can_be_retried(cli, db, db_path, log):
    class Allergic(FakeJudges):
        def judge(self, events):
            if any(event.id == "e7" for event in events):
                raise ValueError(events[0].query)
            return super().judge(events)

    log.write_bytes(lines(map(record, range(20))))
    assert run_once(daemon_settings(db_path, log), Allergic()) == outcomes(scored=19, rejected=1)
    [reject] = rejects.newest(db, None, 10)
    assert (reject.event_id, reject.reason) == ("e7", "a judge failed on this event with ValueError")
    assert cli("rejects", "retry", "--db", db_path).stdout.startswith("1 queued")
    assert run_once(daemon_settings(db_path, log)) == outcomes(scored=20)


def test_broken_judges_end_the_run_and_reject_nothing(db_path, log):
    class Broken(FakeJudges):
        def judge(self, events):
            raise RuntimeError("the device fell off the bus")

    log.write_bytes(lines(map(record, range(5))))
    with pytest.raises(MonitorError, match="fell off the bus"):
        run_once(daemon_settings(db_path, log), Broken())
    assert run_once(daemon_settings(db_path, log)) == outcomes(scored=5)


def test_a_batch_judged_during_a_promotion_is_judged_again(db, db_path, log):
    class Promoted(FakeJudges):
        def judge(self, events):
            if not self.batches:
                scores.activate(db, dict.fromkeys(self.versions, "fake-2"), time.time())
            return super().judge(events)

    log.write_bytes(lines([record(1)]))
    judges = Promoted()
    assert run_once(daemon_settings(db_path, log), judges) == outcomes(scored=1)
    assert judges.batches == [["e1"], ["e1"]]


def test_a_second_run_on_the_database_is_refused(db_path):
    with running(daemon_settings(db_path)), pytest.raises(InputError, match="another `rag-monitor run`"):
        run_once(daemon_settings(db_path))


def test_a_port_in_use_is_named(db_path, tmp_path):
    with running(daemon_settings(db_path)) as first:
        taken = {"listen": first.url.removeprefix("http://")}
        with (
            pytest.raises(InputError, match="cannot listen"),
            running(daemon_settings(tmp_path / "b.db", web=taken)),
        ):
            pass


def test_a_locked_database_is_waited_out(db, db_path, log, monkeypatch):
    monkeypatch.setattr("monitor.store.database._BUSY_TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr("monitor.daemon.control._RETRY_SECONDS", (0.1, 0.1))
    log.touch()
    with running(daemon_settings(db_path, log)) as daemon, closing(sqlite3.connect(db_path)) as other:
        eventually(lambda: daemon.get("/readyz")[0] == 200)
        other.execute("BEGIN IMMEDIATE")
        log.write_bytes(lines(map(record, range(5))))
        eventually(lambda: "intake is waiting: database is locked" in daemon.get("/readyz")[1])
        other.rollback()
        eventually(lambda: totals(db_path) == outcomes(scored=5) and daemon.get("/readyz")[0] == 200)


def test_apps_beyond_the_limit_are_rejected(db, db_path, log):
    log.write_bytes(lines(record(number, app=f"app-{number % 4}") for number in range(8)))
    assert run_once(daemon_settings(db_path, log, source={"max_apps": 2})) == outcomes(scored=4, rejected=4)
    assert set(counts.by_app(db)) == {"app-0", "app-1", "default"}


def test_an_event_from_the_future_cannot_move_a_replayed_logs_windows(db, db_path, log):
    start = 1_700_000_000
    times = [start, start + 60, 4_000_000_000, start + 120]
    log.write_bytes(lines(record(number, timestamp=each) for number, each in enumerate(times)))
    assert run_once(daemon_settings(db_path, log)) == outcomes(scored=4)
    assert db.execute("SELECT max(timestamp) FROM events").fetchone()[0] == start + 120
    assert counts.by_app(db)["default"]["future"] == 1


@pytest.mark.slow
def test_a_late_event_is_counted_and_scored(db_path, log):
    now = time.time()
    log.write_bytes(lines([record(1, timestamp=now)]))
    with running(daemon_settings(db_path, log)) as daemon:
        eventually(lambda: daemon.metric("rag_watermark_timestamp_seconds"))
        with log.open("ab") as file:
            file.write(lines([record(2, timestamp=now - 7200)]))
        eventually(lambda: daemon.metric("rag_records_total", outcome="scored") == 2)
        assert daemon.metric("rag_late_records_total") == 1
        assert daemon.metric("rag_watermark_timestamp_seconds") == pytest.approx(now, abs=0.01)


def test_without_store_text_only_scores_and_gold_remain(db, db_path, log):
    queue.enqueue_gold(db, [make_event(query="Is gold kept?")])
    log.write_bytes(lines([record(1), record(2, answer=None)]))
    run_once(daemon_settings(db_path, log, store={"store_text": False}))
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    assert db["scores"].count == 2 * 3
    assert [row["query"] for row in db["texts"].rows] == ["Is gold kept?"]
    assert b"return order" not in db_path.read_bytes()


def test_redaction_reaches_rejected_records(db, db_path, log):
    query = "Write to someone@example.com"
    log.write_bytes(lines([record(1, query=query), record(2, query=query, answer=None)]))
    assert run_once(daemon_settings(db_path, log, events={"redact": ["email"]})) == outcomes(1, rejected=1)
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    assert b"Write to" in db_path.read_bytes()
    assert b"someone@" not in db_path.read_bytes()


@pytest.mark.slow
def test_metrics_start_at_zero_leave_out_what_does_not_exist_and_pass_promtool(db_path, log):
    require("promtool")
    log.touch()
    with running(daemon_settings(db_path, log)) as daemon:
        assert daemon.metric("rag_records_total", app="default", outcome="rejected") == 0
        log.write_bytes(lines(map(record, range(100))))
        eventually(lambda: daemon.metric("rag_quality_events", window="7d") == 300)
        assert daemon.metric("rag_quality_estimate") is None  # There are no labels.
        assert daemon.metric("rag_judge_score_count", dimension="answer_relevance") == 100
        assert daemon.metric("rag_device_info", device="cpu") == 1
        assert daemon.metric("rag_judge_info", version="fake-1") == 3
        exposition = daemon.get("/metrics")[1]
    lint = subprocess.run(["promtool", "check", "metrics"], input=exposition, capture_output=True, text=True)
    assert (lint.returncode, lint.stdout + lint.stderr) == (0, "")
