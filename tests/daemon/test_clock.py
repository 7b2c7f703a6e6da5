"""A wall clock that jumps deletes nothing, and freezes no estimate."""

import time
from urllib.request import urlopen

import pytest

from dev.harness import daemon_settings, eventually, lines, record, running
from monitor.store.retention import believed_time
from monitor.times import DAY, HOUR, MINUTE, WEEK, clock


@pytest.mark.parametrize("jump", [40 * DAY, -40 * DAY, HOUR + 1])
def test_time_goes_on_steadily_through_a_jump(fake_time, jump):
    start = clock.now()
    fake_time.jump(jump)
    fake_time.advance(10)
    assert clock.now() == pytest.approx(start + 10, abs=1e-3)
    assert ("ahead" if jump > 0 else "back") in clock.problem
    fake_time.jump(-jump + 3)
    assert (clock.now(), clock.problem) == (fake_time.wall, None)


def test_small_corrections_and_a_restart_are_followed(fake_time):
    for _ in range(3):
        fake_time.jump(50 * MINUTE)
        assert (clock.now(), clock.problem) == (fake_time.wall, None)
    fake_time.jump(40 * DAY)
    fake_time.restart()
    assert (clock.now(), clock.problem) == (fake_time.wall, None)


def test_after_a_long_gap_retention_waits_an_hour_however_often_it_restarts(fake_time, db):
    before = believed_time(db)
    fake_time.jump(40 * DAY)
    for _ in range(3):
        fake_time.restart()
        assert believed_time(db) == before
        fake_time.advance(25 * MINUTE)
    assert believed_time(db) == fake_time.wall


def test_retention_never_believes_a_clock_that_was_wrong_at_the_start_and_is_then_set_right(fake_time, db):
    believed_time(db)
    fake_time.jump(40 * DAY)
    fake_time.restart()
    believed_time(db)
    fake_time.jump(-40 * DAY)
    fake_time.advance(2 * HOUR)
    assert believed_time(db) == pytest.approx(fake_time.wall, abs=1e-3)


def test_weekly_runs_expire_by_the_time_of_the_run_before(fake_time, db):
    believed_time(db)
    for _ in range(3):
        last_run = fake_time.wall
        fake_time.advance(WEEK)
        assert believed_time(db) == last_run


@pytest.mark.slow
@pytest.mark.usefixtures("fake_time")
def test_a_daemon_keeps_its_events_and_estimates_through_a_jump_of_40_days(db, db_path, monkeypatch):
    jump, wall = 0, time.time
    monkeypatch.setattr(time, "time", lambda: wall() + jump)
    clock.follow(time.time, time.monotonic)
    monkeypatch.setattr("monitor.daemon.daemon._RETENTION_SECONDS", 0.05)

    def send_and_see(first):
        """Events without a time of their own, which take the clock's."""
        urlopen(daemon.url + "/v1/events", lines(map(record, range(first, first + 20)))).close()
        counted = {"window": "1h", "dimension": "answer_relevance"}
        eventually(lambda: daemon.metric("rag_quality_events", **counted) == first + 20)

    with running(daemon_settings(db_path, analysis={"step": "1s"})) as daemon:
        send_and_see(0)
        jump = 40 * DAY
        send_and_see(20)
        assert "clock has jumped 960 h ahead" in daemon.get("/readyz")[1]
        jump = 0
        send_and_see(40)
        assert daemon.get("/readyz")[0] == 200
    assert db.execute("SELECT count(*) FROM events").fetchone() == (60,)
