"""What an admin changes from the page: the baseline, and rejected records."""

import pytest

from dev.harness import eventually, lines, record
from monitor.store.analysis import alerts, baselines
from tests.analysis.world import World
from tests.web.support import TOKENS, pages_alone, site


@pytest.fixture(autouse=True)
def _tokens(_away_from_the_users_settings, monkeypatch):
    monkeypatch.setenv("RAG_MONITOR_TOKENS", TOKENS)


def test_accepting_says_what_will_change_and_a_second_press_changes_nothing(db, db_path):
    world = World(db)
    world.serve(6)
    world.analyse()
    world.serve(4, 0.2)
    assert world.firing()
    old, firing = baselines.current(db, "default"), alerts.firing(db, "default")
    with pages_alone(db_path) as client:
        button = client.get("/baseline", role="admin").page.find("form", action="/baseline/accept")
        assert not button.get("method")
        preview = client.get("/baseline/accept?app=default", role="admin")
        assert all(alert.name in preview.words for alert in firing)
        _, old_mean, new_mean = preview.page.find(string="Answer faithfulness: judge's mean").parent.parent(
            "td"
        )
        assert float(new_mean.text) < 0.45 < 0.6 < float(old_mean.text)
        assert (baselines.current(db, "default"), alerts.firing(db, "default")) == (old, firing)

        fields = {each["name"]: each["value"] for each in preview.page.main("input")}
        client.submit("/baseline/accept", fields, role="admin")
        accepted = client.get("/v1/baselines", role="admin").json["baselines"][0]
        announced = [each["datetime"] for each in preview.page.main("time")[2:]]
        assert (announced, alerts.firing(db, "default")) == ([accepted["start"], accepted["end"]], [])

        repeated = client.submit("/baseline/accept", fields, role="admin")
        again = client.get(repeated.headers["Location"], role="admin")
        assert "Nothing was changed" in again.words
        assert "admin-1 set the present baseline" in again.words
        assert client.post("/v1/baselines/accept", fields, role="admin").status == 409
    assert baselines.current(db, "default").version == accepted["version"] == old.version + 1


def test_rejects_are_grouped_with_their_setting_and_retried_once_it_is_mended(db_path):
    unmapped = [record(number, answer=None, reply_text="Yes.", **{f"x{number}": 1}) for number in range(3)]
    broken = [b'{"query": "cut', b'{"answer": "a", "query": "cut']
    others = [record(5, timestamp="soon"), record(6, contexts=["a", "b"])]
    with site(db_path, events={"max_contexts": 1}) as client:
        for body in (lines(unmapped), *broken, *others):
            client.post("/v1/events", body, role="ingest")
        groups = client.get("/v1/status", role="read").json["reject_groups"]
        assert [(each["records"], each["settings"]) for each in groups] == [
            (3, ["events.fields.answer"]),
            (2, []),
            (1, ["events.max_contexts"]),
            (1, ["events.fields.timestamp"]),
        ]
        shown = client.get("/pipeline", role="read")
        assert "Mend it with events.fields.answer" in shown.words
        assert not shown.page.main.button
        assert client.post("/v1/rejects/retry", role="admin").json["still_rejected"] == 7
    with site(db_path, events={"max_contexts": 2, "fields": {"answer": "reply_text"}}) as client:
        form = client.get("/pipeline", role="admin").page.main.button.find_parent("form")
        assert "4 records read, and queued" in client.submit(form["action"], {}, role="admin").words
        eventually(lambda: client.get("/v1/event?id=e0", role="read").json["scores"])
        groups = client.get("/v1/status", role="read").json["reject_groups"]
        assert [each["records"] for each in groups] == [2, 1]
