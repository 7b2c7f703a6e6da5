"""Only an event that kills the process is given up on, and none that was merely there."""

import asyncio
import threading
from contextlib import closing
from pathlib import Path

import pytest

from dev.harness import daemon_settings, eventually, lines, loader, record, run_once
from monitor.daemon.daemon import Daemon
from monitor.errors import MonitorError
from monitor.judges.judgement import Judgement
from monitor.pipeline.isolation import judge_in_isolation
from monitor.store.database import back_up, open_database
from monitor.store.intake import queue
from tests.fakes import FakeJudges, make_event

ALL_SCORED = {"scored": 3, "sampled_out": 0, "rejected": 0, "duplicate": 0}


@pytest.fixture
def settings(db_path):
    Path("log").write_bytes(lines(map(record, range(3))))
    return daemon_settings(db_path, "log")


def killed(settings, when):
    """One life of the daemon. All that is left of it is what it had stored when the judges met `when`."""
    left = Path("left.db")

    class Watched(FakeJudges):
        def judge(self, events):
            if when([event.id for event in events]) and not left.exists():
                with closing(open_database(settings.store.path)) as db:
                    back_up(db, left)
            return super().judge(events)

    run_once(settings, Watched())
    if left.exists():
        left.replace(settings.store.path)


@pytest.mark.slow
def test_a_killers_neighbour_survives_further_restarts(settings):
    for victim in ["e1"] * 2 + ["e0"] * 4:
        killed(settings, when=lambda ids, victim=victim: victim in ids)
    assert run_once(settings) == ALL_SCORED


@pytest.mark.slow
def test_a_process_that_dies_on_any_event_blames_none(settings):
    for _ in range(8):
        killed(settings, when=lambda ids: True)
    assert run_once(settings) == ALL_SCORED


def test_judges_that_fail_at_each_start_blame_no_event(settings):
    class Broken(FakeJudges):
        def judge(self, events):
            raise RuntimeError("the device fell off the bus")

    for _ in range(8):
        with pytest.raises(MonitorError):
            run_once(settings, Broken())
    assert run_once(settings) == ALL_SCORED


def test_an_event_that_breaks_the_gpu_at_each_start_is_rejected_alone(settings):
    class Asserting(FakeJudges):
        broken = False

        def judge(self, events):
            self.broken |= any(event.id == "e1" for event in events)
            if self.broken:
                raise RuntimeError("CUDA error: device-side assert triggered")
            return super().judge(events)

    for _ in range(7):
        with pytest.raises(MonitorError, match="device-side assert"):
            run_once(settings, Asserting())
    assert run_once(settings, Asserting()) == ALL_SCORED | {"scored": 2, "rejected": 1}


async def test_a_kill_after_sigterm_counts_against_no_event(settings, db):
    judging, released = threading.Event(), threading.Event()

    class Slow(FakeJudges):
        def judge(self, events):
            judging.set()
            released.wait()
            return super().judge(events)

    def suspected():
        return any(each.attempts for each in queue.oldest(db, 3))

    daemon = Daemon(settings, loader(Slow()), listen=False)
    running = asyncio.create_task(daemon.run())
    try:
        await asyncio.to_thread(judging.wait, 60)
        assert suspected()
        daemon.control.stop.set()
        await asyncio.to_thread(eventually, lambda: not suspected(), 20)
    finally:
        released.set()
        await running


def test_one_failure_rejects_no_event_that_was_alone_in_its_batch():
    class KilledOnce(FakeJudges):
        def judge(self, events):
            judgements = super().judge(events)
            if len(self.batches) == 1:
                raise MonitorError("the judges' process died")
            return judgements

    assert isinstance(judge_in_isolation(KilledOnce(), [make_event()])[0], Judgement)
