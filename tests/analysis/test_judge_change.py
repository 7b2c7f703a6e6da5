"""A change of judge stops neither the scoring nor the pages, and can be given up at any point."""

import json
import random
import time
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from dev.harness import daemon_settings, eventually, lines, record, run_once, running
from monitor.analysis.snapshot import load_snapshot
from monitor.config import Settings
from monitor.pipeline.from_workers import check_worker_versions
from monitor.store import judges, scores
from monitor.store.judges import Progress
from monitor.times import clock
from tests.analysis.process import NumberedJudge, Process
from tests.analysis.test_baselines import COLLAPSED, promote, serve_strictly
from tests.analysis.world import FAITHFULNESS, World, at
from tests.fakes import make_event, store_scored

pytestmark = pytest.mark.slow

ANALYSIS = {"step": "1h", "windows": ["24h"], "baseline_events": 60}
QUEUE = {"batch_size": 500, "flush_after": "1ms"}


def hours(first, last, *, good=True):
    rng, (low, high) = random.Random(first), (0.7, 1) if good else (0, 0.2)
    return [
        record(n, timestamp=at(n / 40), metadata={"score": rng.uniform(low, high)})
        for n in range(40 * first, 40 * last)
    ]


def firing(snapshot):
    return {(each.name, each.subject) for each in snapshot.firing}


@pytest.fixture
def process(db_path):
    settings = Settings.model_validate({"analysis": ANALYSIS, "queue": QUEUE})
    with patch.dict(vars(clock)), closing(Process(db_path, settings)) as process:
        process.do(lambda it: it.read(hours(0, 8)))
        yield process


def change(process, judge, rescores):
    process.judge, process.rescores = judge, rescores
    return process.do(Process.restart)


def test_a_dimension_is_watched_again_once_its_baseline_is_rescored(process, db_path, cli):
    (before,) = change(process, 0, "all").estimates
    change(process, 2, "nothing")
    blind = process.do(lambda it: it.read(hours(8, 20, good=False)))
    assert (blind.estimates, firing(blind)) == ((before,), set())
    assert [each.description for each in blind.unwatched] == [
        "It waits for its new judge to rescore the baseline."
    ]

    watching = change(process, 2, "baselines")
    assert COLLAPSED in firing(watching)
    assert (watching.estimates, watching.unwatched) == ((before,), ())
    (page,) = (each for each in watching.alerts if each.severity == "critical")
    assert at(8) < page.started_at <= at(10)
    assert "rescored 121 of 320 stored events" in cli("report", "--db", db_path).stdout
    assert json.loads(cli("report", "--db", db_path, "--json").stdout)["rescoring"][0]["baselines_done"]

    done = change(process, 2, "all")
    assert [(each.judge_version, each.events) for each in done.estimates] == [("judge-2", 800)]
    assert (done.rescoring, done.alerts) == ((), watching.alerts)
    assert {each["judge_version"] for each in process.db["rollups"].rows} == {"", "judge-2"}


@pytest.mark.parametrize("rescores", ["nothing", "baselines"])
def test_a_change_that_is_rolled_back_loses_nothing(process, rescores):
    change(process, 2, rescores)
    process.do(lambda it: it.read(hours(8, 10)))
    process.db.execute("DELETE FROM events WHERE timestamp < ?", [at(6)])  # Only the rollups know them now.

    (estimate,) = change(process, 0, "all").estimates

    assert (estimate.judge_version, estimate.events) == ("judge-0", 400)
    assert estimate.judge_mean == pytest.approx(0.85, abs=0.02)
    assert COLLAPSED in firing(process.do(lambda it: it.read(hours(10, 13, good=False))))


def test_the_events_of_a_worker_with_another_judge_are_rescored_once(process):
    def report(it):
        events = [make_event(timestamp=at(8 + n / 40), metadata={"score": 0.8}) for n in range(40)]
        seqs = store_scored(it.db, events, judges=NumberedJudge(1))
        scores.activate(it.db, NumberedJudge(0).versions, 0.0)  # `store_scored` changed that.
        check_worker_versions(
            it.db, [(seq, "default", NumberedJudge(1).versions) for seq in seqs], it.settings
        )

    for action in (report, Process.restart):
        assert [(e.judge_version, e.events) for e in process.do(action).estimates] == [("judge-0", 360)]


def test_everything_else_pages_while_one_dimension_is_rescored(db):
    world = World(db)
    world.serve(4)
    world.analyse()
    scores.activate(db, {FAITHFULNESS: "strict"}, 0.0)
    judges.save_progress(db, Progress(FAITHFULNESS, "strict"))
    events = world.events(3, refusals=lambda _: 0.6, failures=lambda _: 0.6)
    events.scores /= 4
    world.store(events)
    assert world.firing() >= {
        ("RagQualityCollapsed", ""),
        ("RagQualityCollapsed", "answer_relevance"),
        ("RagRetrievalFailing", ""),
    }
    assert COLLAPSED not in world.firing()


def test_events_that_come_while_rollups_are_rebuilt_count_once(db, monkeypatch):
    world = World(db)
    world.serve(4)
    world.analyse()
    promote(world, 1)
    monkeypatch.setattr("monitor.analysis.judge_change.BATCH", 100)
    monkeypatch.setattr("monitor.analysis.engine._SECONDS_A_CALL", 0)
    for hour in (3, 0, 2, 1, 3, 0):
        serve_strictly(world, 0.1, 0.9)
        world.store(world.events(1, per_hour=10, start=hour))
        for _ in range(4):
            world.engine.advance(at(world.hour))
    stored = db.execute("SELECT count(score) FROM active_scores WHERE dimension = ?", [FAITHFULNESS])
    assert world.estimate().events == stored.fetchone()[0]


def test_a_dimension_that_is_taken_away_takes_its_page_with_it(db):
    world = World(db)
    world.serve(4)
    world.serve(2, 0.2)
    assert COLLAPSED in world.firing()
    db.execute("DELETE FROM active_judges WHERE dimension = ?", [FAITHFULNESS])
    assert world.firing() == set()
    assert {each.ending for each in world.snapshot().alerts} == {"decided"}
    assert world.estimate() is None


class SlowJudge(NumberedJudge):
    def judge(self, events):
        time.sleep(0.2 * len(events))
        return super().judge(events)


def test_the_daemon_scores_new_events_first_and_stops_when_it_is_told_to(db, db_path, tmp_path):
    log = tmp_path / "log.jsonl"
    log.write_bytes(lines(hours(0, 8)))
    settings = daemon_settings(db_path, log, analysis=ANALYSIS, queue=QUEUE)
    run_once(settings, NumberedJudge(0))
    new = SlowJudge(1).activate(db, settings, rescore_first=False)
    with running(settings, new) as daemon:
        with log.open("ab") as more:
            more.write(lines(hours(8, 9)[:2]))
        eventually(lambda: daemon.metric("rag_records_total", outcome="scored") == 322)
        eventually(lambda: "of 320 stored events" in daemon.get("/")[1])
    (stopped,) = judges.rescorings(db)
    assert 0 < stopped.done < 320

    resumed = NumberedJudge(1)
    run_once(settings, resumed)
    assert sum(map(len, resumed.batches)) == 320 - stopped.done
    assert [(e.judge_version, e.events) for e in load_snapshot(db, settings).estimates] == [("judge-1", 322)]


def test_slow_judges_that_are_never_idle_give_rescoring_half_of_their_time(
    db, db_path, tmp_path, monkeypatch
):
    log = tmp_path / "log.jsonl"
    log.write_bytes(lines(hours(0, 8)))
    settings = daemon_settings(db_path, log, analysis=ANALYSIS, queue={"batch_size": 20})
    run_once(settings, NumberedJudge(0))
    log.write_bytes(lines(hours(0, 8) + hours(8, 10)))
    new = NumberedJudge(1).activate(db, settings, rescore_first=False)

    def spent():
        return 3.0 * sum(map(len, new.batches))

    monkeypatch.setattr(
        "monitor.daemon.score_loop.time", SimpleNamespace(monotonic=spent, perf_counter=spent)
    )
    run_once(settings, new)
    live = [n for n, batch in enumerate(new.batches) if int(batch[0].removeprefix("e")) >= 320]
    assert max(len(new.batches[n + 1]) for n in live if n + 1 not in live) == 20
