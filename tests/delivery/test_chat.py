"""What the chat is told, as alerts start and end."""

import json
import re

import pytest
from yarl import URL

from monitor.analysis.diagnosis.findings import FINDING, Finding, Part
from monitor.config import Settings
from monitor.delivery.chat import Chat
from monitor.store.analysis import alert_writes, alerts, findings
from monitor.store.analysis.alerts import AlertRow
from monitor.times import DAY, HOUR, clock
from tests.fakes import make_event, store_scored

DROPPED, COLLAPSED, REGRESSED = "RagJudgeScoreDropped", "RagQualityCollapsed", "RagQualityRegressed"
NOON = 1_700_049_600.0  # 15 November 2023


class Story:
    """Changes alerts as the engine does, on a clock of its own, and reads the chat."""

    def __init__(self, db, monkeypatch):
        self.db, self.now, self.settings = db, NOON, {}
        monkeypatch.setattr(clock, "now", lambda: self.now)

    def start(self, name, *, app="shop", segment="", ago=0, measure="judge_mean"):
        at = self.now - ago
        dimension = "answer_faithfulness" if measure == "judge_mean" else None
        alert_writes.save(
            self.db, AlertRow(None, name, app, dimension, segment, at - 600, at, None, measure, 0.5, 0.9)
        )
        if not findings.of(self.db, [1]):
            self.diagnose()

    def end(self, ago=0):
        for row in alerts.firing(self.db):
            alert_writes.end(self.db, row, self.now - ago, "recovered")

    def diagnose(self, **suspect):
        figures = {"share_before": 0, "share": 0.5, "before": 0.9, "during": 0.1, "events": 50, "part": 1}
        named = [Part(**{"kind": "variant", "key": "variant"} | figures | suspect)] if suspect else []
        found = Finding(
            alerts=(1,),
            until=0,
            gold_version=0,
            cause="generation",
            basis="scores",
            looked_at=9,
            suspects=tuple(named),
        )
        findings.save(self.db, 1, FINDING.dump_json(found))

    def posts(self, after=0):
        """Each time with a new `Chat`, as after a restart."""
        self.now += after
        chat = Chat(URL("http://127.0.0.1/hook"), Settings(delivery=self.settings), "https://rag.example.org")
        texts = []
        while message := chat.next_message(self.db):
            texts += [json.loads(message.body)["text"]] if message.body else []
            message.record(self.db)
        return texts

    def openings(self, after=0):
        return [text.partition(":")[0] for text in self.posts(after)]


@pytest.fixture
def story(db, monkeypatch):
    story = Story(db, monkeypatch)
    assert story.posts() == []
    return story


def test_a_post_says_what_fell_since_when_how_surely_and_the_suspect(story):
    story.start(COLLAPSED)
    story.diagnose(value="v2")
    assert story.posts() == [
        "Critical: in `shop`, answer faithfulness fell at 15 Nov 2023 11:50 UTC. "
        "The mean score is 0.500, against 0.900. "
        "The judges' scores show it, and labels have not confirmed it. "
        "The likelier cause is generation. The top suspect is `variant v2`. "
        "<https://rag.example.org/incident?id=1|See the incident>"
    ]
    story.now += HOUR
    story.end()
    (end,) = story.posts()
    assert end.startswith(
        "Ended: in `shop`, answer faithfulness fell at 15 Nov 2023 11:50 UTC, until 15 Nov 2023 13:00"
    )
    assert story.posts(after=30 * DAY) == []


def test_many_alerts_and_suspects_make_four_posts(story):
    heard = []
    for number, name in enumerate(
        [DROPPED, "RagBottomDecileDropped", COLLAPSED, COLLAPSED, REGRESSED, REGRESSED]
    ):
        story.start(name, segment=f"variant={number}")
        story.diagnose(value=f"v{number}")
        heard += story.openings(after=60)
    story.end()
    assert [*heard, *story.openings(after=2 * HOUR)] == ["Warning", "Critical", "Confirmed", "Ended"]


def test_a_suspect_that_is_found_later_is_posted(story):
    story.start(COLLAPSED)
    assert "No suspect stands out" in story.posts()[0]
    story.diagnose(value="v2")
    assert story.openings() == ["Critical, an update"]


def test_an_incident_that_flaps_has_four_posts_and_the_last_is_its_end(story):
    heard = []
    for _ in range(6):
        story.start(COLLAPSED)
        heard += story.openings(after=600)
        story.end()
        heard += story.openings(after=900)
    assert [*heard, *story.openings(after=HOUR)] == ["Critical", "Ended", "Critical again", "Ended"]


def test_a_replay_posts_only_what_is_still_open(story):
    story.start(COLLAPSED, ago=9 * HOUR)
    story.end(ago=8 * HOUR)
    story.start(COLLAPSED, app="bank", ago=2 * HOUR)
    assert [re.search("`(.*?)`", text)[1] for text in story.posts(after=120)] == ["bank"]


@pytest.mark.parametrize(("away", "heard"), [(HOUR, ["Ended"]), (3 * DAY, [])])
def test_what_came_and_went_while_the_chat_was_away_is_one_post_unless_it_is_old(story, away, heard):
    story.start(COLLAPSED)
    story.now += HOUR
    story.end()
    assert story.openings(after=away) == heard


def test_a_new_chat_hears_only_of_what_is_open(db, monkeypatch):
    story = Story(db, monkeypatch)
    story.start(COLLAPSED)
    story.now += HOUR
    story.end()
    story.start(DROPPED, app="bank")
    assert [*story.openings(), *story.openings(after=120)] == ["Warning"]


def test_a_post_waits_a_minute_for_its_diagnosis_and_no_longer(story, db):
    story.start(COLLAPSED)
    db.execute("DELETE FROM findings")
    assert (story.openings(after=30), story.openings(after=31)) == ([], ["Critical"])


def test_records_that_stop_are_posted_and_drift_is_not(story):
    story.start("RagQueryDrift", measure="drifted_share")
    story.start("RagIngestSilent", measure="silent_seconds")
    assert [text.partition(".")[0] for text in story.posts()] == ["Warning: in `shop`, no records arrive"]
    story.end()
    assert story.openings() == ["Ended"]


def test_removing_an_app_ends_its_incident(story, db, db_path, cli):
    store_scored(db, [make_event(app="shop")])
    story.start(COLLAPSED)
    story.posts()
    assert cli("app", "remove", "shop", "--yes", "--db", db_path).exit_code == 0
    assert story.posts() == ["Ended: `shop` is no longer watched."]


@pytest.mark.parametrize(
    "name",
    ["<!channel>", "@here", "<@U123>", "` @all `", "[a](http://b)", "<http://a|b>", "a\n# b *c*", "&lt;"],
)
def test_names_stay_text(story, name):
    story.start(COLLAPSED, app=name, segment=f"variant={name}")
    story.diagnose(value=name)
    (text,) = story.posts()
    words, link = text.rsplit(" <", 1)
    assert link.startswith("https://rag.example.org/")
    assert not re.search(r"[<>\n]|@\w|&(?!amp;|lt;|gt;)", words)
    assert words.count("`") == 6
    assert re.fullmatch(r"[\w .,:']+", "".join(words.split("`")[::2]))


@pytest.mark.parametrize("quote", [False, True])
def test_a_question_is_quoted_only_where_that_is_allowed(story, db, quote):
    seqs = store_scored(db, [make_event(query=f"Is my divorce {word}?") for word in ("final", "valid")])
    story.settings = {"quote_text": quote}
    story.start(COLLAPSED)
    story.diagnose(kind="topic", key="topic", value=None, seqs=(tuple(seqs), ()))
    (text,) = story.posts()
    assert ("`Is my divorce final?`" in text, "divorce" in text) == (quote, quote)


def test_each_tenants_collapse_is_posted_and_so_is_the_apps_later_one(story):
    for segment in ("tenant=acme", "tenant=bolt", ""):
        story.start(COLLAPSED, segment=segment)
        (post,) = story.posts() or story.posts(after=120)
        assert (f"fell in `{segment.replace('=', ' ')}`" if segment else "faithfulness fell at") in post
        story.now += DAY
