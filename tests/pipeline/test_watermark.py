import math

from monitor.pipeline.watermark import Seen, Watermark
from monitor.store.intake.queue import Depth
from tests.fakes import make_event, store_scored

DAY = 86_400


def depth(first_pending, last):
    return Depth(int(first_pending is not None), first_pending, last, None)


def observed(*events):
    watermark = Watermark()
    watermark.observe(Seen(*each) for each in events)
    return watermark


def test_it_follows_the_slowest_stream_that_has_more_to_give():
    watermark = observed(("fast", "a", 900), ("slow", "a", 100), ("idle", "a", 5))
    watermark.update({"fast": 3, "slow": 7, "idle": 0}, depth(None, 3))
    assert watermark.mark.limit("a") == 100
    watermark.update({"fast": 0, "slow": 0, "idle": 0}, depth(None, 3))
    assert watermark.mark.limit("a") == math.inf


def test_it_waits_for_a_stream_that_is_unread_or_unknown():
    watermark = observed(("read", "a", 100))
    watermark.update({"read": 0, "unread": 1}, depth(None, 1))
    watermark.update(None, depth(None, 1))
    assert watermark.mark is None


def test_each_apps_time_is_its_newest_event_before_which_none_waits_for_the_judges(db):
    store_scored(db, [make_event(app=app, timestamp=at) for app, at in (("a", 100), ("b", 7), ("a", 200))])
    watermark = Watermark()
    for last in (2, 3):
        watermark.update({}, depth(1, last))
    assert watermark.mark is None
    watermark.update({}, depth(3, 3))
    assert watermark.mark.times(db) == {"a": 100, "b": 7}
    watermark.update({}, depth(None, 3))
    assert watermark.mark.times(db) == {"a": 200, "b": 7}


def test_one_wrong_timestamp_does_not_move_a_stream():
    watermark = observed(*(("topic/0", "a", timestamp) for timestamp in [100, 101, 9_000, 102, 1]))
    watermark.update({"topic/0": 500}, depth(None, 5))
    assert watermark.mark.limit("a") == 101


def test_a_late_app_neither_holds_a_live_one_back_nor_is_carried_along():
    watermark = observed(("0", "live", DAY), ("1", "nightly", 10), ("2", "nightly", 11), ("2", "live", DAY))
    watermark.update({"1": 5, "2": 5}, depth(None, 4))
    assert (watermark.mark.limit("live"), watermark.mark.limit("nightly")) == (DAY - 1, 10)


def test_a_stream_that_is_behind_holds_back_an_app_that_it_may_yet_carry():
    watermark = observed(("0", "rare", 900), ("0", "busy", 900), ("1", "busy", 100))
    watermark.update({"0": 0, "1": 5}, depth(None, 3))
    assert watermark.mark.limit("rare") == 100
