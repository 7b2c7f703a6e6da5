"""The Overview over months, and links out to traces."""

import pytest

from dev.harness import daemon_settings
from dev.simulated import analyse
from monitor.analysis.engine import Engine
from monitor.store import retention
from monitor.store.analysis import results
from monitor.times import DAY
from tests.fakes import make_event, store_scored
from tests.web.support import START, pages_alone, traffic

SECTIONS = {"analysis": {"step": "1h", "windows": ["7d"], "baseline_events": 200}, "drift": {"max_age": "1s"}}


@pytest.mark.slow
def test_the_overview_shows_90_days_after_the_events_have_expired(db, db_path):
    settings, end = daemon_settings(db_path, **SECTIONS), START + 100 * DAY
    store_scored(db, [each for day in range(0, 100, 4) for each in traffic(60, START + day * DAY, 1)])
    analyse(Engine(db, settings), end, final=True)
    while retention.expire(db, settings.store, end):
        pass
    assert not db["events"].count_where("timestamp BETWEEN ? AND ?", [START + 40 * DAY, end - 31 * DAY])
    labelled = [end - 12 * DAY]  # The shorter charts start at the first rate.
    db.execute("UPDATE estimate_history SET basis = 'live', low = 0.8, high = 1 WHERE time > ?", labelled)
    with pages_alone(db_path, **SECTIONS) as client:
        tabs = {each.text: each["href"] for each in client.get("/").page.select("[aria-label=Charts] a")}
        charted = {
            span: len(client.get(link).page.select("#answer_faithfulness .tip"))
            for span, link in tabs.items()
        }
        assert client.get("/?span=1y").status == 400
    assert charted == {"7d": 2, "30d": 4, "90d": 23}  # A point for every fourth day, and one at the end.


def test_old_points_of_short_rounds_are_thinned_to_one_an_hour(db):
    for minute in range(20, 260, 20):
        point = results.Point(minute, "none", 0.9, None, None, 0.9)
        results.save_points(db, "shop", START + 60 * minute, [("tone", "1h", point)])
    results.expire_history(db, "shop", before=START + 61 * 60, hourly_before=START + 181 * 60)
    assert [each.time for each in results.history(db, "shop", "tone", "1h")] == [120, 180, 200, 220, 240]


@pytest.mark.parametrize("path", ["/answers?show=all", "/event?id=traced"])
def test_a_trace_id_becomes_a_link(db, db_path, path):
    store_scored(
        db, [make_event(id="traced", trace_id='a/../"b"?&', timestamp=START), make_event(timestamp=START)]
    )
    with pages_alone(db_path, web={"trace_url": "https://traces.example.org/{trace_id}?q={all}"}) as client:
        links = {each["href"] for each in client.get(path).page.select("a[href^=https]")}
    assert links == {"https://traces.example.org/a%2F..%2F%22b%22%3F%26?q={all}"}
    with pages_alone(db_path) as client:
        assert client.get(path).page.select("a[href^=https]") == []
