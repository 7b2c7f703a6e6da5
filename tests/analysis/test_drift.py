import itertools
import json
import random
import re
from dataclasses import asdict
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from monitor.analysis.drift.check import check_drift, explain_drift
from monitor.config import Settings
from monitor.config.judges import JudgeSettings
from monitor.judges.judgement import Score
from monitor.judges.text.identifiers import scrambled
from tests.fakes import FakeJudges, make_event, store_scored

HOUR, DAY = 3600, 86_400
PERIOD = (0, DAY)
SETTINGS = Settings(drift={"baseline_size": 400, "window_size": 150})
CENTRES = np.random.default_rng(0).normal(size=(11, 24))
NEW = 10


class Traffic:
    def __init__(self, db):
        self.db, self.now, self.judges = db, 0.0, FakeJudges()
        self.rng = np.random.default_rng(1)

    def add(self, count, span, *, new=0.0, mix=None, **fields):
        subjects = self.rng.choice(NEW, count, p=mix)
        subjects[self.rng.permutation(count)[: round(new * count)]] = NEW
        times = self.now + span * np.arange(1, count + 1) / count
        store_scored(self.db, map(self.event, subjects, times, [fields] * count), judges=self.judges)
        self.now += span
        return self

    def event(self, subject, time, fields):
        words = "Is my drone insured" if subject == NEW else "Where is my parcel"
        usual = {
            "query": f"{words} {self.rng.integers(10**12)}?",
            "timestamp": time,
            "scores": {"context_relevance": 0.2 if subject == NEW else 0.9},
            "metadata": {"embedding": (CENTRES[subject] + 0.6 * self.rng.normal(size=24)).tolist()},
        }
        return make_event(**usual | fields)

    def check(self, period=PERIOD):
        check = check_drift(self.db, SETTINGS, "default", period, self.now)
        check.save(self.db, "default")
        return check.result


@pytest.fixture
def traffic(db):
    return Traffic(db).add(500, DAY)


def test_too_few_queries_is_insufficient_data(db):
    assert explain_drift(db, "default")["waiting_for"] == "a baseline"
    traffic = Traffic(db)
    assert "in the baseline" in traffic.check().waiting_for
    result = traffic.add(300, DAY).add(60, HOUR).check()
    assert (result.drifted, result.p_value, result.window_queries) == (False, None, 60)
    assert explain_drift(db, "default")["status"] == "insufficient data"


def test_a_new_topic_is_explained_and_then_resolves(traffic, db):
    assert not traffic.add(150, 6 * HOUR).check().drifted
    result = traffic.add(150, 6 * HOUR, new=0.2).check()
    assert (result.drifted, result.severity) == (True, "medium")
    topic = json.loads(json.dumps(explain_drift(db, "default")))["topics"][0]
    assert topic["share"] == pytest.approx(0.2, abs=0.02)
    assert topic["new"]
    assert set(topic["keywords"]) == {"drone", "insured"}
    assert [example[:11] for example in topic["examples"]] == ["Is my drone"] * 5
    assert (topic["scores"]["context_relevance"], result.scores["context_relevance"]) == pytest.approx(
        (0.2, 0.9), abs=0.05
    )
    assert not traffic.add(150, 6 * HOUR).check().drifted


def test_a_small_topic_must_last(traffic):
    assert not traffic.add(150, 6 * HOUR, new=0.11).check().drifted
    traffic.now += HOUR
    assert traffic.check().drifted


def test_one_known_subject_taking_over_is_drift_by_kl(db):
    traffic = Traffic(db).add(500, DAY, mix=[0.4, 0.3, 0.3, *[0] * 7])
    result = traffic.add(150, 6 * HOUR, mix=[1, *[0] * 9]).check()
    traffic.now += HOUR
    assert result.kl > result.kl_limit
    assert traffic.check().drifted


def test_repeats_and_one_long_chat_are_not_drift(traffic, db):
    traffic.add(120, 6 * HOUR).add(40, 60, new=1, query="Is the site down?").add(
        40, 60, new=1, conversation_id="c"
    )
    traffic.check()
    traffic.now += 2 * HOUR
    assert traffic.check().topics == ()
    assert explain_drift(db, "default")["repeats"] == [{"query": "Is the site down?", "count": 40}]


def test_a_burst_in_busy_traffic_is_weighed_against_its_hour(traffic):
    assert traffic.add(600, HOUR - 30).add(150, 30, new=1).check().share < 0.04


def test_user_text_goes_with_the_texts(traffic, db):
    result = traffic.add(150, 6 * HOUR, new=0.2).check()
    db.execute("DELETE FROM texts")
    assert "drone" not in json.dumps([asdict(result), explain_drift(db, "default"), *db["drift_checks"].rows])
    assert explain_drift(db, "default")["topics"][0]["share"] == result.topics[0].share


def test_the_baseline_outlives_its_events(traffic, db):
    traffic.add(150, 6 * HOUR).check()
    db.execute("DELETE FROM events WHERE timestamp <= ?", [DAY])
    result = traffic.add(150, 6 * HOUR, new=0.3).check()
    assert (result.drifted, result.baseline_queries) == (True, 400)


def test_a_new_baseline_period_accepts_the_new_topic(traffic):
    assert traffic.add(400, DAY, new=0.3).check().drifted
    assert not traffic.add(150, 6 * HOUR, new=0.3).check((DAY, 2 * DAY)).drifted


def test_another_embedding_model_rebuilds_the_baseline(traffic):
    traffic.add(150, 6 * HOUR).check()
    changed_at, traffic.judges.embedding_version = traffic.now, "other"
    assert traffic.add(50, 2 * HOUR, new=0.5).check().waiting_for
    result = traffic.add(400, 16 * HOUR, new=0.5).check()
    assert (result.embedding_version, result.waiting_for, result.drifted) == ("other", None, False)
    assert result.baseline_period[0] > changed_at


def test_another_embedding_takes_no_usual_topic_for_new_before_it_has_seen_those_hours(db):
    traffic = Traffic(db)

    def day():
        for new in (0, 0, 0.4):  # One subject only comes in the evening.
            yield traffic.add(220, 8 * HOUR - 1, new=new).check()

    list(day())
    traffic.judges.embedding_version = "other"
    checks = [check for _ in range(3) for check in day()]
    assert not any(check.drifted for check in checks)
    assert ("to cover these hours" in checks[2].waiting_for, checks[-1].waiting_for) == (True, None)


def test_another_embedding_ends_no_drift_before_it_has_compared(traffic):
    assert traffic.add(150, 6 * HOUR, new=0.3).check().drifted
    traffic.judges.embedding_version = "other"
    assert [traffic.add(20, HOUR, new=0.3).check().drifted for _ in range(2)] == [True, True]


@pytest.mark.parametrize(
    ("query", "masked"),
    [
        ("Where is order 104523?", "Where is order N?"),
        ("Ticket #INC0012345 of 2026-03-02, ORD-2026-77.", "Ticket #N of N, ORD-N."),
        ("订单104523在哪里", "订单N在哪里"),
        ("Is the iPhone 15 sold in 2 sizes?", "Is the iPhone 15 sold in 2 sizes?"),
    ],
)
def test_long_numbers_are_scrambled_before_they_are_embedded(query, masked):
    assert re.sub("[0-9]{5}", "N", scrambled(query)) == masked


@pytest.mark.slow
def test_rising_order_numbers_are_no_drift_and_a_new_question_with_them_is(db):
    from monitor.judges.panel import Panel

    panel, chance, traffic = Panel(JudgeSettings(profile="fast")), random.Random(0), Traffic(db)
    panel.judges = dict.fromkeys(
        panel.judges,
        SimpleNamespace(
            answers=lambda events: [Mock(refusal=False)] * len(events),
            score=lambda events, _: [Score(0.9)] * len(events),
        ),
    )
    numbers = itertools.count(100_000, 7)

    def ask(count, span, forms):
        times = traffic.now + span * np.arange(1, count + 1) / count
        queries = (chance.choice(forms).format(next(numbers)) for _ in times)
        store_scored(
            db, (make_event(query=q, timestamp=t) for q, t in zip(queries, times, strict=True)), judges=panel
        )
        traffic.now += span
        return traffic.check()

    usual = ["Where is my order {}?", "Status of ticket {}", "Can I return order {}?"]
    ask(250, DAY, usual)
    assert (ask(150, DAY, usual).share, traffic.check().drifted) == (0, False)
    assert ask(150, DAY, [*usual, "Why was I charged twice for {}?"]).drifted


@pytest.mark.slow
def test_the_work_does_not_grow_with_the_store(traffic, db):
    def steps_of_a_check():
        steps = []
        db.conn.set_progress_handler(lambda: steps.append(1), 100)
        traffic.check()
        db.conn.set_progress_handler(None, 0)
        return len(steps)

    traffic.add(700, DAY).check()
    traffic.add(700, DAY)
    before = steps_of_a_check()
    traffic.add(4200, 6 * DAY)
    assert steps_of_a_check() < 1.2 * before
