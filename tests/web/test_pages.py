"""The pages and the API, over a staged incident."""

import shutil
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from dev.harness import daemon_settings, record
from monitor.analysis.engine import Engine
from monitor.config.alert_types import ALERT_TYPES, DAEMON_ALERTS
from monitor.evaluators.contract import Assessment
from monitor.judges.judgement import Claim, Score
from monitor.labels.draw import LabelSampler
from monitor.labels.record import record_labels
from monitor.store import assessments, scores
from monitor.store.analysis import alert_writes, alerts
from monitor.store.database import open_database
from monitor.store.forgetting import forget
from monitor.store.labels import Label
from monitor.times import iso
from monitor.web.views.answers import worst_answers
from tests.fakes import make_event, store_scored
from tests.web.support import HOUR, START, SUBJECTS, TOKENS, bad_release, pages_alone, site, traffic

pytestmark = pytest.mark.slow

FAITHFUL = "answer_faithfulness"
ONSET, END = START + 12 * HOUR, START + 16 * HOUR
SECTIONS = {"analysis": {"segment_by": ["tenant"], "windows": ["1h", "24h"]}, "labels": {"overlap": 0}}
MARKUP = "<img src=x>&\"'"
PAGES = ("/", "/answers", "/drift", "/label", "/evaluators", "/baseline", "/pipeline")
DROPPED = f"/alert?app=default&name=RagJudgeScoreDropped&dimension={FAITHFUL}&segment="


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    """Twelve calm hours, then a bad release and a new topic. People have labelled a sample."""
    path = tmp_path_factory.mktemp("incident") / "monitor.db"
    settings = daemon_settings(path, **SECTIONS)
    worst = make_event(
        id="worst/1?",
        timestamp=END - 60,
        query="Darf ich GRÜNE Räder zurückgeben?",
        answer="You have 30 days. We pay you double.",
        metadata={"created_at": "yesterday", "start": 3},
    )
    events = [*traffic(900, START, 12), *traffic(600, ONSET, 4, bad_release, SUBJECTS), worst]
    with closing(open_database(path, create=True)) as db:
        seqs = store_scored(db, events)
        claim = Claim("We pay you double.", 18, 36, 0.0, "Returns are open for 30 days.")
        scores.save_score(db, seqs[-1], FAITHFUL, "fake-1", Score(0.0, unsupported=(claim,)))
        LabelSampler(settings).draw_more(db, "default", 600)
        truth = {event.id: round(event.scores[FAITHFUL]) for event in events[:-1]}
        given = {"app": "default", "dimension": FAITHFUL, "annotator": "script"}
        record_labels(db, [Label(event_id=key, value=value, **given) for key, value in truth.items()])
        rubric = SimpleNamespace(name="rubric", version="1", metrics={"groundedness": FAITHFUL})
        assessments.register(db, [rubric])
        opinions = [Assessment("rubric", "1", {"groundedness": n % 5 / 4}) for n in range(len(seqs))]
        assessments.save(db, zip(seqs, map(str, seqs), opinions, strict=True))
        engine = Engine(db, settings)
        while engine.advance(END, final=True):
            pass
    return path


@pytest.fixture(scope="module")
def client(incident):
    with pages_alone(incident, **SECTIONS) as client:
        yield client


@pytest.fixture
def copy(incident, db_path):
    shutil.copy(incident, db_path)
    with closing(open_database(db_path)) as db:
        yield db


def test_the_overview_shows_intervals_charts_and_what_is_not_armed(client):
    reply, found = client.get("/?app=default"), client.get("/v1/overview").json
    estimate = next(each for each in found["estimates"] if each["dimension"] == FAITHFUL)
    card = reply.page.find(id=FAITHFUL)
    assert card.select_one(".interval").text == f"{estimate['low']:.1%} to {estimate['high']:.1%}"
    assert card.select(".band.live")
    assert card.select(".shade rect")
    assert "not the share of good answers" in reply.page.find(id="context_relevance").text
    assert "random labels" in reply.page.find(id="unarmed").text
    assert found["history"][FAITHFUL][-1]["value"] == estimate["value"]


def test_one_click_leads_from_the_overview_to_the_cause_and_the_bad_answers(client):
    links = [link["href"] for link in client.get("/").page.select(".firing a")]
    page = client.get(next(link for link in links if "RagJudgeScoreDropped" in link)).page
    assert page.select_one(".cause h2").text == "Generation"
    assert [each.b.text for each in page.select(".suspect")] == ["v2"]
    assert page.mark.text == "We pay you double."
    assert page.blockquote.text == "Returns are open for 30 days."
    every = client.get(page.select_one("#answers > a")["href"]).page
    assert every.select_one(".answer").h3 == page.select_one(".answer").h3


def test_the_api_tells_the_same(client):
    found = client.get(f"/v1{DROPPED}").json
    assert (found["alert"]["ended_at"], found["diagnosis"]["cause"]) == (None, "generation")
    assert [each["name"] for each in found["diagnosis"]["changes"] if each["suspect"]] == ["variant=v2"]
    assert found["trend"][FAITHFUL][0]["value"] > 0.8 > found["trend"][FAITHFUL][-1]["value"]
    worst = found["answers"][0]
    assert worst["scores"][FAITHFUL]["unsupported"][0]["start"] == 18
    assert (worst["timestamp"], worst["metadata"]) == (iso(END - 60), {"created_at": "yesterday", "start": 3})
    assert client.get(f"/v1/answers?{urlencode(found['answers_query'])}").json["answers"][0] == worst


def test_a_confirmed_regression_shows_what_people_labelled_bad(client):
    assert (
        "script: bad" in client.get("/alert?name=RagQualityRegressed").words.split("people labelled bad")[1]
    )


@pytest.mark.parametrize("name", [*ALERT_TYPES, "Unheard", ""])
def test_any_alert_has_a_page(client, name):
    for app in ("default", "unknown"):
        reply = client.get(f"/alert?app={app}&name={name}&dimension=&segment=&utm_source=pager")
        assert reply.status == 200
        if name in {*ALERT_TYPES, "Unheard"} - {*DAEMON_ALERTS} | {"RagMappingBroken", "RagIngestSilent"}:
            assert "Latest rejects" in reply.words


def test_the_firing_alert_is_chosen_or_else_the_latest(db, db_path):
    for dimension, started, ended in [("a", 1, 2), ("b", 3, None), ("a", 5, 6)]:
        times = (START, START + started, ended and START + ended)
        row = ("RagJudgeScoreDropped", "default", dimension, "", *times, "judge_mean", 0.5, 0.9)
        alert_writes.save(db, alerts.AlertRow(None, *row))
    with pages_alone(db_path) as client:
        asked = [
            f"/alert?name=RagJudgeScoreDropped&{query}"
            for query in ("", "dimension=a", "id=1", "dimension=c")
        ]
        assert [client.get(f"/v1{path}").json["alert"]["id"] for path in asked] == [2, 3, 1, 2]
        assert "Resolved" in client.get(asked[1]).words


def test_worst_answers_are_the_bottom_tenth_in_order(client):
    first, second = (client.get(f"/v1/answers?limit=100&offset={offset}").json for offset in (0, 100))
    values = [each["scores"][FAITHFUL]["value"] for each in first["answers"] + second["answers"]]
    assert (first["events"], first["total"], len(values)) == (1_501, 151, 151)
    assert values == sorted(values)


def test_worst_answers_are_filtered_and_searched(client):
    def listed(**query):
        return client.get(f"/v1/answers?{urlencode(query)}").json["answers"]

    assert {each["metadata"]["tenant"] for each in listed(segment="tenant=east")} == {"east"}
    assert {each["variant"] for each in listed(until=iso(ONSET - 1))} == {"v1"}
    assert min(each["timestamp"] for each in listed(since=END - HOUR)) >= iso(END - HOUR)
    assert [each["id"] for each in listed(search="double grüne")] == ["worst/1?"]
    assert [each["id"] for each in listed(search="worst/1?", segment="variant=none")] == ["worst/1?"]
    assert listed(search="%") == listed(show="refusals") == listed(show="failed_retrievals") == []


def test_a_long_period_is_ranked_a_part_at_a_time(client, monkeypatch):
    monkeypatch.setattr(worst_answers, "__defaults__", (1_000,))
    reply = client.get("/answers")
    assert "the latest 1,000 events" in reply.words
    assert "from 501 events" in client.get(reply.page.find("a", string="Look further back ›")["href"]).words


def test_repeats_are_listed_once(db, db_path):
    store_scored(db, [make_event(query="Why?", timestamp=START + number) for number in range(3)])
    with pages_alone(db_path) as client:
        assert [each["repeats"] for each in client.get("/v1/answers?show=all").json["answers"]] == [3]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/v1/answers?since=soon", 400, "bad parameter since"),
        ("/v1/answers?limit=1000", 400, "bad parameter limit"),
        ("/v1/answers?dimension=tone", 400, FAITHFUL),
        ("/v1/answers?variant=v1", 400, "unknown parameter variant"),
        ("/v1/labels/next?skip=1,x", 400, "bad parameter skip"),
        ("/v1/overview?window=2h", 400, "1h, 24h"),
        ("/v1/overview?app=other", 404, "the database has default"),
        ("/v1/event?id=%00%ff", 404, "forgotten"),
        ("/v1/events", 405, "POST"),
    ],
)
def test_a_bad_request_names_its_cause(client, path, status, cause):
    reply = client.get(path)
    assert (reply.status, cause in reply.json["error"]) == (status, True)


def test_drift_shows_the_new_topic_with_examples(client):
    (topic,) = client.get("/v1/drift").json["topics"]
    assert "holiday" in topic["keywords"]
    for path in ("/drift", "/alert?name=RagQueryDrift"):
        example = client.get(path).page.select_one(".examples a")
        assert example.text == topic["examples"][0]
    assert "holiday" in client.get(example["href"]).page.select_one(".answer h3").text
    link = client.get("/drift").page.select_one(".counted")
    listed = client.get(f"/v1{link['href']}").json
    assert listed["total"] > 150
    assert all("holiday" in each["texts"]["query"] for each in listed["answers"])


def test_which_to_believe_sets_each_evaluator_against_labels(client):
    verdicts = {
        each["evaluator"]: each["verdict"] for each in client.get("/v1/evaluators").json["agreements"]
    }
    assert verdicts["rubric"] == "weak"
    reply = client.get("/evaluators")
    assert "rubric.groundedness Weak" in reply.words
    assert client.get(reply.page.select_one(".item a")["href"]).status == 200


def test_an_admin_changes_the_baseline_under_the_tokens_name(copy, db_path, monkeypatch):
    monkeypatch.setenv("RAG_MONITOR_TOKENS", TOKENS)
    with pages_alone(db_path, **SECTIONS) as client:
        short = client.post("/v1/baselines/set", {"start": START, "end": START + HOUR}, role="admin")
        assert (short.status, "distinct questions" in short.json["error"]) == (400, True)
        assert client.submit("/baseline/accept", {"app": "default"}, role="admin").status == 303
        assert not client.get("/", role="read").page.select(".firing")
        assert client.post("/v1/baselines/accept", role="admin").json["version"] == 3
        client.submit("/baseline/set", {"start": iso(START)[:16], "end": iso(ONSET)[:16]}, role="admin")
        newest, *older = client.get("/v1/baselines", role="read").json["baselines"]
        assert (newest["start"], newest["end"]) == (iso(START), iso(ONSET))
        assert [each["created_by"] for each in (newest, *older)] == ["admin-1"] * 3 + [None]
        assert "admin-1" in client.get("/baseline", role="read").words

        store_scored(copy, [make_event(app="other", timestamp=END)])
        assert client.post("/v1/baselines/accept", role="admin").json == {
            "error": "name the app: default, other"
        }


def test_every_page_copes_with_expired_and_forgotten_text(copy, db_path):
    copy.execute("DELETE FROM texts")
    forget(copy, ids=["worst/1?"], metadata=[("tenant", "east")], app=None)
    with pages_alone(db_path, **SECTIONS) as client:
        replies = {path: client.get(path) for path in (*PAGES, DROPPED, "/alert?name=RagQueryDrift")}
        assert {reply.status for reply in replies.values()} == {200}
        assert not [path for path, reply in replies.items() if "What about" in reply.text]
        assert (
            "text has expired" in client.get(replies["/answers"].page.select_one(".answer a")["href"]).words
        )
        assert "Generation" in replies[DROPPED].words
        assert client.get("/event?id=worst/1%3F").status == 404


def test_every_page_works_on_an_empty_store_and_shows_a_reject(db_path):
    with site(db_path) as client:
        assert {client.get(path).status for path in PAGES} == {200}
        assert "POST /v1/events" in client.get("/").words
        client.post("/v1/events", record(1, answer=None, reply_text=MARKUP))
        reply = client.get("/alert?name=RagRejectsRising")
    assert "events.fields.answer" in reply.words
    assert ("<img src=x>" in reply.page.pre.text, reply.page.main.img) == (True, None)


def test_user_text_stays_text(db, db_path):
    texts = dict.fromkeys(("id", "app", "query", "answer", "variant", "trace_id"), MARKUP)
    metadata = {MARKUP: MARKUP, "nested": [MARKUP]}
    store_scored(db, [make_event(**texts, contexts=(MARKUP,), metadata=metadata, timestamp=START)])
    settings = daemon_settings(db_path)
    LabelSampler(settings).draw_more(db, MARKUP, 1)
    Engine(db, settings).advance(START + HOUR, final=True)
    query = urlencode(dict.fromkeys(("app", "id", "search", "name"), MARKUP))
    with pages_alone(db_path) as client:
        for path in (*PAGES, "/event", "/alert"):
            reply = client.get(f"{path}?{query.replace('&id=', '&other=') if path == '/alert' else query}")
            assert (reply.status, "<img src=x" in reply.text, MARKUP in reply.page.text) == (200, False, True)
            assert all(link["href"].startswith(("/", "#")) for link in reply.page("a"))
            assert not reply.page.select("[style], style, script:not([src^='/static/'])")
