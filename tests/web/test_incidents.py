"""Incidents on the pages, in the API, in `report` and in /metrics, over a log that the daemon reads."""

import json
import re
import shutil
from contextlib import closing
from dataclasses import asdict

import pytest

from dev.harness import daemon_settings, eventually, lines, run_once, running
from monitor.events.event import ANSWER_FAITHFULNESS
from monitor.store.database import open_database
from monitor.store.forgetting import forget
from monitor.times import clock, iso
from tests.web.support import HOUR, START, SUBJECTS, pages_alone, site, traffic

pytestmark = pytest.mark.slow

SECTIONS = {"analysis": {"windows": ["24h"], "step": "15m"}, "drift": {"max_age": "1s"}}
ONSET, ROLLBACK = START + 4 * HOUR, START + 6 * HOUR
CUSTOMER = "<b>ada@example.org</b>"


def release(fields, chance):
    fields["variant"] = "v2"
    if chance.random() < 0.7:
        fields["scores"][ANSWER_FAITHFULNESS] = 0.1


def customers(fields, chance):
    fields["metadata"]["customer"] = chance.choice([CUSTOMER, "bo", "cy"])
    if fields["timestamp"] >= ONSET and fields["metadata"]["customer"] == CUSTOMER:
        fields["scores"][ANSWER_FAITHFULNESS] = 0.1


def holidays(fields, _):
    if "holiday" in fields["query"]:
        fields["scores"] = dict.fromkeys(fields["scores"], 0.1)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """One app recovered from a release, two are failing, one is calm and one is new."""
    folder = tmp_path_factory.mktemp("incidents")
    apps = {
        "shop": [*traffic(400, START, 4), *traffic(200, ONSET, 2, release), *traffic(900, ROLLBACK, 6)],
        "bank": [*traffic(400, START, 4, customers), *traffic(300, ONSET, 3, customers)],
        "trip": [*traffic(400, START, 4), *traffic(300, ONSET, 3, holidays, SUBJECTS)],
        "calm": traffic(450, START, 5),
        "new": traffic(40, START, 1),
    }
    fields = ("id", "query", "answer", "contexts", "timestamp", "variant", "metadata", "scores")
    records = [
        {name: value for name, value in asdict(event).items() if name in fields} | {"app": app}
        for app, events in apps.items()
        for event in events
    ]
    records.sort(key=lambda each: each["timestamp"])
    records.append({"app": "bank", "query": "A question that got no answer?"})
    (folder / "log.jsonl").write_bytes(lines(json.dumps(each).encode() for each in records))
    run_once(daemon_settings(folder / "monitor.db", folder / "log.jsonl", **SECTIONS))
    return folder / "monitor.db"


@pytest.fixture(scope="module")
def client(stored):
    with pages_alone(stored, **SECTIONS) as client:
        yield client


def headline(client, app):
    return client.get(f"/?app={app}").page.select_one("main > :first-child h1").text


def test_the_report_and_the_api_give_one_incident_for_each_fall(stored, client, cli):
    report = json.loads(cli("report", "--json", "--db", str(stored)).stdout)
    by_app = {each["app"]: each for each in report["incidents"]}
    assert sorted(each["app"] for each in report["incidents"]) == ["bank", "shop", "trip"]
    shop = by_app["shop"]
    assert shop["alerts"] == [each for each in report["alerts"] if each["app"] == "shop"]
    assert len(shop["alerts"]) > 1
    assert (shop["dimension"], shop["cause"]) == (ANSWER_FAITHFULNESS, "generation")
    assert iso(ONSET - HOUR / 2) <= shop["began_at"] <= iso(ONSET) < iso(ROLLBACK) < shop["ended_at"]
    named = {app: [(s["key"], s["value"]) for s in each["suspects"]] for app, each in by_app.items()}
    assert (named["shop"], named["bank"]) == ([("variant", "v2")], [("customer", CUSTOMER)])
    assert [(key, "holiday" in value) for key, value in named["trip"]] == [("topic", True)]
    assert (by_app["trip"]["dimension"], by_app["trip"]["cause"]) == ("context_relevance", "retrieval")
    assert client.get("/v1/incidents?app=shop").json == {"incidents": [shop]}
    assert client.get(f"/v1/incident?id={shop['alerts'][-1]['id']}").json["incident"] == shop
    assert "The top suspect is variant v2." in " ".join(cli("report", "--db", str(stored)).stdout.split())


def test_the_top_line_says_what_fell_since_when_how_surely_and_whether_it_recovered(client, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: START + 13 * HOUR)
    assert headline(client, "shop").startswith("shop is steady again: its lowest mean score is 0.")
    assert "Earlier, answer faithfulness fell at 15 Nov 2023 0" in client.get("/?app=shop").words
    assert headline(client, "bank").startswith("bank is falling: answer faithfulness fell at 15 Nov 2023 0")
    assert headline(client, "bank").endswith("and it has not recovered.")
    assert "labels have not confirmed it" in client.get("/?app=bank").page.find(id="health").text
    assert headline(client, "calm").startswith("calm is steady: its lowest mean score is 0.")


def test_a_new_app_says_what_it_lacks(client, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: START + 13 * HOUR)
    found = client.get("/v1/overview?app=new").json["health"]
    assert (found["status"], found["headline"]) == (
        "unknown",
        "It is not known how new is doing: it has no baseline yet.",
    )
    said = client.get("/?app=new").page.find(id="health").text
    assert "a baseline of 300 distinct questions" in said
    assert "50 random labels" in said


def test_charts_mark_incidents_and_releases(client):
    page = client.get("/?app=shop").page
    fell, calm = (page.find(id=name) for name in (ANSWER_FAITHFULNESS, "answer_relevance"))
    assert (len(fell.select(".shade rect")), len(calm.select(".shade rect"))) == (1, 0)
    assert [each.text for each in fell.select(".release")] == ["v2"]
    assert client.get("/v1/overview?app=shop").json["releases"] == [{"variant": "v2", "began_at": iso(ONSET)}]


def test_a_suspect_leads_to_its_answers_and_stays_text(client):
    for app, words in [("bank", CUSTOMER), ("trip", "holiday")]:
        (incident,) = client.get(f"/v1/incidents?app={app}").json["incidents"]
        page = client.get(f"/incident?id={incident['id']}").page
        (suspect,) = page.select(".suspect a")
        assert words in suspect.text
        answers = client.get(f"/v1{suspect['href']}").json["answers"]
        assert answers
        assert all(words in f"{each['metadata']} {each['texts']['query']}" for each in answers)
    alert = client.get(page.select_one("#alerts a")["href"]).page
    assert client.get(alert.select_one(".lead a[href^='/incident']")["href"]).page.h1 == page.h1


def test_an_unknown_incident_or_another_apps_is_not_found(client):
    (incident,) = client.get("/v1/incidents?app=bank").json["incidents"]
    paths = ("/incident?id=999", f"/v1/incident?app=calm&id={incident['id']}", "/v1/incident")
    assert [client.get(path).status for path in paths] == [404, 404, 400]
    assert client.get(f"/incident?id={incident['id']}").page.select_one(".menu summary").text == "bank"


def test_metrics_name_the_cause_and_the_suspect_but_no_users_text(stored, db_path):
    shutil.copy(stored, db_path)
    with running(daemon_settings(db_path, **SECTIONS)) as daemon:
        name = "rag_alert_cause_info"
        assert eventually(
            lambda: daemon.metric(name, app="bank", cause="generation", suspect="one value of customer")
        )
        assert daemon.metric(name, app="trip", cause="retrieval", suspect="one topic of questions")
        assert daemon.metric(name, app="shop") is None
        text = daemon.get("/metrics")[1]
    assert ("ada@" in text, "holiday" in text) == (False, False)


def test_a_forgotten_suspect_is_gone_and_a_public_one_outlives_its_events(stored, db_path):
    shutil.copy(stored, db_path)
    with closing(open_database(db_path)) as db:
        forget(db, ids=[], metadata=[("customer", CUSTOMER)], app=None)
        db.execute("DELETE FROM events WHERE app = 'shop'")
    assert b"ada@" not in db_path.read_bytes()
    with pages_alone(db_path, **SECTIONS) as client:
        bank, shop = (client.get(f"/v1/incidents?app={app}").json["incidents"][0] for app in ("bank", "shop"))
        assert (bank["suspects"][0]["key"], bank["suspects"][0]["value"]) == ("customer", None)
        assert "Top suspect: variant v2" in client.get(f"/incident?id={shop['id']}").words


def test_no_page_of_one_app_shows_anothers_counts_or_problems(stored, db_path):
    shutil.copy(stored, db_path)
    paths = ("/", "/pipeline", "/alert", "/answers", "/documents", "/drift", "/baseline", "/label")
    with site(db_path, **SECTIONS) as client:
        eventually(lambda: "bank700" in client.get("/pipeline").words)
        assert "no answer among the fields" in client.get("/pipeline?app=bank").words
        for path in (*(f"{path}?" for path in paths), "/alert?name=RagRejectsRising&"):
            reply = client.get(f"{path}app=calm")
            assert not re.search(r"bank|shop|trip|no answer among", reply.words), path
            assert not reply.page.select(".critical:not(.pip), .firing"), path
