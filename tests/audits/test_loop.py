import asyncio
import math
import time
from contextlib import closing
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from prometheus_client import CollectorRegistry
from pytest import approx  # noqa: PT013

from monitor.analysis.engine import Engine
from monitor.analysis.snapshot import load_snapshot
from monitor.audits import loop
from monitor.audits.budget import AuditPace
from monitor.audits.loop import Auditor
from monitor.config.evaluators import EvaluatorSettings
from monitor.errors import InputError
from monitor.evaluators.llm.replies import Usage
from monitor.store import label_requests, scores, state
from monitor.store.database import open_database
from monitor.store.forgetting import forget
from monitor.store.label_requests import LabelRequest
from monitor.store.labels import Label, append_labels
from monitor.times import DAY, HOUR, clock
from tests.evaluators.scripted import GRADES, Raw, says
from tests.fakes import make_event, store_scored

START = 20_000.0 * DAY
POLITE = {"polite": {"description": "It is courteous.", "steps": ["Look for blame."]}}


@pytest.fixture(autouse=True)
def _brisk_and_seeded(monkeypatch, db):
    monkeypatch.setattr(loop, "_IDLE_SECONDS", 0.01)
    monkeypatch.setattr(loop, "_RETRY_SECONDS", 0.05)
    monkeypatch.setattr(clock, "now", lambda: START)
    state.put(db, "secret.evaluators", "00" * 16)


def traffic(db, count, at=START, name="e", **fields):
    return store_scored(db, [make_event(id=f"{name}{n}", timestamp=at + n, **fields) for n in range(count)])


async def drain(settings, now=START):
    registry = CollectorRegistry()
    with patch.object(clock, "now", lambda: now):
        await Auditor(settings, registry).drain()
    return lambda name, **labels: registry.get_sample_value(f"rag_evaluator_{name}", labels)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def test_metrics_count_tokens_cost_and_coverage(server, db, db_path):
    traffic(db, 4)
    server.script = ["not JSON"]
    metric = await drain(server.settings(db_path, use=["rubric", "match"], input_price=2, output_price=10))
    assert (metric("calls_total"), metric("tokens_total", direction="input")) == (4, 400)
    assert metric("cost_total") == approx(4 * 0.0004)
    assert metric("assessments_total", evaluator="rubric", outcome="failed") == 1
    assert metric("assessments_total", evaluator="match", outcome="failed") == 0
    assert metric("coverage_ratio", app="default", evaluator="rubric") == 0.75
    assert metric("score", app="default", evaluator="rubric", metric="correctness") == 1
    assert metric("score", app="default", evaluator="match", metric="token_f1") is None
    assert (metric("budget_used_ratio"), metric("sampling_ratio"), metric("up")) == (0.004, 1, 1)


@pytest.mark.parametrize(("cap", "calls"), [({"daily_calls": 6}, 6), ({"daily_tokens": 1_500}, None)])
async def test_caps_hold_across_restarts_and_open_at_midnight(server, db, db_path, cap, calls):
    label_requests.save_draws(db, [LabelRequest(seq, 0.1, 0.5, 1) for seq in traffic(db, 30)], START)
    settings = server.settings(db_path, use=["rubric"], max_tokens=20, concurrency=1, **cap)
    server.script = [Raw(500)]
    for _ in range(2):
        metric = await drain(settings)
    today = len(server.requests)
    assert today == calls if calls else 700 < (today - 1) * 120 <= 1_500
    assert 30 - today < metric("pending_events") < 30
    assert metric("coverage_ratio", app="default", evaluator="rubric") == 1
    await drain(settings, START + DAY)
    assert today < len(server.requests) <= 2 * today


async def test_text_stored_before_a_redaction_rule_is_redacted_when_sent(server, db, db_path):
    traffic(db, 1, answer="Write to kim@example.com.")
    settings = server.settings(db_path, use=["rubric"])
    await drain(settings.model_copy(update={"events": type(settings.events)(redact=["email"])}))
    assert ["[email]" in prompt and "kim@" not in prompt for prompt in server.prompts] == [True]


async def test_an_event_that_no_day_can_hold_does_not_block_the_queue(server, db, db_path):
    seqs = [*traffic(db, 1, name="long", answer="word " * 9_000), *traffic(db, 2)]
    label_requests.save_draws(db, [LabelRequest(seq, 0.1, 0.5, 1) for seq in seqs], START)
    metric = await drain(server.settings(db_path, use=["rubric"], daily_tokens=9_000))
    assert [metric("assessments_total", evaluator="rubric", outcome=o) for o in ("assessed", "failed")] == [
        2,
        1,
    ]


async def test_the_sample_stores_its_probability_and_holds_all_that_people_label(server, db, db_path):
    seqs = traffic(db, 600)
    label_requests.save_draws(db, [LabelRequest(seq, 0.01, 0.5, 1) for seq in seqs[:5]], START)
    gold = store_scored(db, [make_event() for _ in range(5)], kind="gold")
    server.answer = lambda _: {"score": 5}
    await drain(server.settings(db_path, criteria=POLITE, daily_calls=70))
    stored = dict(db.execute("SELECT seq, probability FROM active_scores WHERE dimension = 'polite'"))
    assert {stored.pop(seq) for seq in [*seqs[:5], *gold]} == {1}
    assert set(stored.values()) == {0.1}
    assert 40 < len(stored) <= 60


async def test_gold_leaves_room_for_traffic(server, db, db_path):
    store_scored(db, [make_event() for _ in range(50)], kind="gold")
    settings, stop = server.settings(db_path, use=["rubric"], daily_calls=20, concurrency=1), asyncio.Event()
    running = asyncio.create_task(Auditor(settings, CollectorRegistry()).run(stop))
    await until(lambda: db["assessments"].count >= 10)
    [seq] = traffic(db, 1)
    label_requests.save_draws(db, [LabelRequest(seq, 0.1, 0.5, 1)], START)
    await until(lambda: db["assessments"].count_where("seq = ?", [seq]))
    stop.set()
    await running
    assert len(server.requests) <= 12


def test_pacing_spends_the_day_evenly_and_keeps_the_estimate_unbiased():
    settings, random = EvaluatorSettings(daily_calls=1000), np.random.default_rng(0)
    pace, chances, estimate, total = AuditPace(START, calls=1, tokens=500), [], 0, 0
    for day in range(3):
        calls = 0
        for minute in range(1440):
            surge = 10 if (day, minute // 60) == (2, 9) else 1
            events = random.poisson(surge * (30 - 25 * math.cos(minute / 1440 * 2 * math.pi)))
            pace.record_traffic(events, START + day * DAY + minute * 60)
            spent = Usage(calls, 500 * calls)
            chance = pace.probability(settings, spent, unseen=max(1, events), queued=0, more_to_come=True)
            drawn = random.binomial(events, chance)
            calls, estimate, total = calls + drawn, estimate + drawn / chance, total + events
            chances.append(chance)
        assert 800 < calls <= 1000
    assert min(chances) > 1000 / (30 * 1440) / 20
    assert estimate == approx(total, rel=0.06)
    assert pace.probability(settings, Usage(calls=1000), unseen=1, queued=50, more_to_come=True) > 0


async def test_it_outlasts_an_outage_and_stops_at_once(server, db, db_path):
    seqs = traffic(db, 1)
    label_requests.save_draws(db, [LabelRequest(seqs[0], 1, 0.5, 1)], START)
    server.answer = lambda _: Raw(401)
    registry, stop = CollectorRegistry(), asyncio.Event()
    auditor = Auditor(server.settings(db_path, use=["rubric"]), registry)
    running = asyncio.create_task(auditor.run(stop))
    await until(lambda: registry.get_sample_value("rag_evaluator_up") == 0)
    server.answer = lambda _: GRADES
    await until(lambda: registry.get_sample_value("rag_evaluator_last_success_timestamp_seconds"))
    assert registry.get_sample_value("rag_evaluator_up") == 1

    server.answer = lambda _: says(GRADES, delay=900)
    traffic(db, 1, name="slow")
    await until(lambda: server.in_flight)
    traffic(db, 5, name="stream")  # The store is not held while the model thinks.
    stop.set()
    await running
    assert (db["assessments"].count, db["assessment_queue"].count) == (1, 1)


@pytest.mark.slow
@pytest.mark.parametrize(("status", "charged"), [(503, 0), (429, 0), (500, 3)])
async def test_an_outage_keeps_the_budget_and_the_events_for_later(server, db, db_path, status, charged):
    label_requests.save_draws(db, [LabelRequest(seq, 1, 0.5, 1) for seq in traffic(db, 5)], START)
    server.answer = lambda _: Raw(status)
    settings = server.settings(db_path, use=["rubric"], daily_calls=8, retries=1, concurrency=1)
    registry, stop = CollectorRegistry(), asyncio.Event()
    running = asyncio.create_task(Auditor(settings, registry).run(stop))
    await until(lambda: len(server.requests) > 12)
    assert (registry.get_sample_value("rag_evaluator_up"), db["assessment_queue"].count) == (0, 5)
    assert server.times[12] - server.times[6] >= 3 * loop._RETRY_SECONDS
    server.answer = lambda _: GRADES
    await until(lambda: not db["assessment_queue"].count)
    stop.set()
    await running
    metric = await drain(settings)
    assert metric("coverage_ratio", app="default", evaluator="rubric") == 1
    assert metric("budget_used_ratio") == (charged + 5) / 8


async def test_an_event_that_crashes_the_endpoint_does_not_block_the_rest(server, db, db_path):
    traffic(db, 1, name="bad", answer="Poison.")
    traffic(db, 1)
    server.answer = lambda prompt: Raw(500) if "Poison" in prompt else GRADES
    metric = await drain(server.settings(db_path, use=["rubric"], retries=0))
    assert metric("coverage_ratio", app="default", evaluator="rubric") == 0.5
    assert metric("pending_events") == 0


async def test_an_event_that_is_forgotten_under_way_leaves_nothing(server, db, db_path):
    traffic(db, 1)

    def forget_then_answer(_):
        with closing(open_database(db_path)) as other:
            forget(other, ids=["e0"], metadata=[], app=None)
        return {"score": 5}

    server.answer = forget_then_answer
    await drain(server.settings(db_path, criteria=POLITE))
    assert len(server.requests) == 1
    assert [db[table].count for table in ("assessments", "assessment_details", "scores")] == [0, 0, 0]


async def test_a_criterion_follows_the_settings(server, db, db_path):
    traffic(db, 1)
    store_scored(db, [make_event()], kind="gold")
    server.answer = lambda prompt: {"steps": [str(time.time())], "score": 5}
    versions = []
    for description in ("Courteous.", "Courteous.", "Kind."):
        await drain(server.settings(db_path, criteria={"polite": {"description": description}}))
        versions.append(scores.active_versions(db)["polite"])
    assert versions[0] == versions[1] != versions[2]
    assert len(server.requests) == (1 + 2) + 0 + (1 + 1)  # Steps and events, then steps and the gold again.
    await drain(server.settings(db_path, use=["match"]))
    assert len(scores.active_versions(db)) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"use": ["rubrik"]}, "no evaluator"),
        ({"use": ["rubric"], "endpoint": None}, "evaluators.endpoint"),
        ({"use": ["rubric"], "daily_tokens": 100}, "above max_tokens"),
    ],
)
def test_settings_that_cannot_work_fail_at_the_start(server, options, message):
    with pytest.raises(InputError, match=message):
        Auditor(server.settings(**options), CollectorRegistry())


@pytest.mark.slow
async def test_a_criterion_is_a_dimension_with_labels_estimates_and_alerts(server, db, db_path):
    """Every score arrives after the analysis has passed its event."""
    random = np.random.default_rng(0)
    settings = server.settings(db_path, criteria=POLITE, concurrency=16)
    server.answer = lambda prompt: {"score": 1 if "Your fault" in prompt else 5}
    await drain(settings)
    with closing(open_database(db_path)) as own:
        engine = Engine(own, settings)

        def analyse(watermark):
            while engine.advance(watermark):
                pass
            return load_snapshot(db, settings)

        def arrive(name, start, count, good_share):
            good = random.random(count) < good_share
            events = [
                make_event(
                    id=f"{name}{n}", timestamp=start + n * 20, answer="Gladly." if ok else "Your fault."
                )
                for n, ok in enumerate(good)
            ]
            return events, store_scored(db, events), good

        events, seqs, good = arrive("calm", START, 360, 0.9)
        label_requests.save_draws(db, [LabelRequest(seq, 1 / 6, 0.5, 1) for seq in seqs[::6]], START)
        label = Label(app="default", event_id="", dimension="polite", value=1, annotator="a")
        pairs = zip(events[::6], good[::6], strict=True)
        append_labels(db, [replace(label, event_id=event.id, value=int(ok)) for event, ok in pairs], START)
        analyse(START + 2 * HOUR)
        await drain(settings)
        snapshot = analyse(START + 4 * HOUR)
        estimate = snapshot.estimate("default", "polite")
        assert (estimate.basis, estimate.labels, estimate.events) == ("live", 60, 360)
        assert estimate.low < good.mean() < estimate.high
        assert not [alert for alert in snapshot.firing if alert.dimension]

        arrive("rude", START + 4 * HOUR, 180, 0.2)
        analyse(START + 5 * HOUR)
        await drain(settings)
        firing = analyse(START + 5.2 * HOUR).firing
        assert {alert.dimension for alert in firing if alert.name == "RagJudgeScoreDropped"} == {"polite"}
