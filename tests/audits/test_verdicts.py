"""The LLM's verdicts in the daemon, on its pages and in training."""

import asyncio
import json
import time
from pathlib import Path

import pytest

from dev import simulated
from dev.harness import daemon_settings, eventually, lines, record, running
from monitor.analysis.chosen_baseline import set_baseline
from monitor.analysis.engine import Engine
from monitor.audits import loop
from monitor.config import Settings
from monitor.events.event import ANSWER_FAITHFULNESS
from monitor.promotion.active import promote
from monitor.store import label_requests, verdicts
from monitor.store.analysis import alerts, rollups
from monitor.store.label_requests import LabelRequest
from monitor.times import DAY, HOUR
from monitor.training.datasets import LABELLED_BY, verdict_events
from tests.audits.test_loop import START, drain, traffic
from tests.evaluators.scripted import Raw, says, verdict
from tests.fakes import store_scored
from tests.promotion.test_active import candidate
from tests.web.support import Client, pages_alone
from tests.web.support import traffic as varied_traffic

UNFAITHFUL = verdict("The <b>30</b> is made up.", ["30 days"], answer_faithfulness="bad")
TOO_LARGE = Raw(429, {"error": {"message": "Request too large for judge on tokens per min (TPM)"}})


@pytest.fixture(autouse=True)
def _brisk(monkeypatch):
    monkeypatch.setattr(loop, "_IDLE_SECONDS", 0.01)
    monkeypatch.setattr(loop, "_RETRY_SECONDS", 0.02)


def live(server, db, db_path, events=6, **options):
    Path("events.jsonl").write_bytes(lines(map(record, range(events))))
    evaluators = {"use": ["verdict"], "endpoint": server.url, "retries": 0, "daily_calls": 10**6}
    evaluators |= {"daily_tokens": 10**10} | options
    return running(daemon_settings(db_path, "events.jsonl", evaluators=evaluators))


def status(daemon):
    return json.loads(daemon.get("/v1/status")[1])


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        (Raw(503), "answered 503"),
        (Raw(401), "RAG_MONITOR_LLM_API_KEY"),
        (says(verdict(), delay=2), "no reply within 100ms"),
        (says("Lorem ipsum."), "the reply is not JSON"),
    ],
)
def test_an_endpoint_that_refuses_hangs_or_talks_nonsense_is_shown(server, db, db_path, reply, shown):
    server.answer = lambda _: reply
    with live(server, db, db_path, timeout="100ms" if reply.delay else "1m") as daemon:
        eventually(lambda: shown in (status(daemon)["evaluators_problem"] or ""))
        for path in ("/", "/pipeline", "/evaluators"):
            words = Client(daemon.url).get(path).words
            assert shown.casefold() in words.casefold()
            assert "--endpoint" not in words
        assert daemon.get("/readyz")[0] == 200
        assert not verdicts.of_events(db, range(10))

        server.answer = lambda _: verdict()
        Client(daemon.url).post("/v1/events", record(99))
        eventually(lambda: not status(daemon)["evaluators_problem"])


@pytest.mark.parametrize("refusal", [TOO_LARGE, Raw(429), Raw(502)])
def test_an_event_that_is_always_refused_fails_alone(server, db, db_path, refusal):
    server.answer = lambda prompt: refusal if "order 0" in prompt else verdict()
    with live(server, db, db_path):
        eventually(lambda: db["assessments"].count == 6 and not db["assessment_queue"].count)
    assert len(verdicts.of_events(db, range(10))) == 5
    assert sum("order 0" in prompt for prompt in server.prompts) == (1 if refusal is TOO_LARGE else 3)


def test_another_model_behind_the_endpoint_is_another_version(server, db, db_path):
    server.answer = lambda _: verdict()
    with live(server, db, db_path, events=1) as daemon:
        eventually(lambda: verdicts.of_events(db, [1]))
        first, server.models = verdicts.in_use(db), ["successor"]
        Client(daemon.url).post("/v1/events", record(99))
        eventually(lambda: verdicts.of_events(db, [2]))
    assert [each.model for each in verdicts.of_events(db, [1, 2]).values()] == ["judge", "successor"]
    assert verdicts.in_use(db).version != first.version


async def test_the_reason_is_shown_but_not_to_someone_who_has_yet_to_vote(server, db, db_path):
    [seq] = traffic(db, 1)
    label_requests.save_draws(db, [LabelRequest(seq, 1, 0.5, 1)], START)
    server.answer = lambda _: UNFAITHFUL
    await drain(server.settings(db_path, use=["verdict"]))
    await asyncio.to_thread(_read_as_a_labeller, db_path)


def _read_as_a_labeller(db_path):
    with pages_alone(db_path) as client:
        assert "judge: " in client.get("/event?id=e0").words
        assert "The <b>30</b> is made up. Unsupported: 30 days" in client.get("/answers").words
        assert client.get("/v1/event?id=e0").json["verdict"]["unsupported"][0]["start"] == 9
        cookie = client.submit("/label/name", {"annotator": "a", "app": "default"}).headers["Set-Cookie"]
        person = {"headers": {"Cookie": cookie.partition(";")[0]}}
        for path in ("/label", "/event?id=e0", "/answers"):
            words = client.get(path, **person).words
            assert "30 days" in words
            assert "made up" not in words
        vote = {"id": "e0", "annotator": "a", "labels": dict.fromkeys(UNFAITHFUL["verdicts"], 1)}
        assert client.post("/v1/labels", vote).status < 300
        assert "made up" in client.get("/event?id=e0", **person).words


async def test_a_judge_learns_from_half_of_the_verdicts_which_then_leave_its_estimates(server, db, db_path):
    seqs = traffic(db, 40)
    label_requests.save_draws(db, [LabelRequest(seq, 1, 0.5, 1) for seq in seqs[:10]], START)
    server.answer = lambda _: UNFAITHFUL
    await drain(server.settings(db_path, use=["verdict"]))
    rows = verdict_events(db, ANSWER_FAITHFULNESS)
    assert 4 < len(rows) < 26
    assert not {row.id for row in rows} & {f"e{number}" for number in range(10)}
    assert rows[0].labels == {ANSWER_FAITHFULNESS: 0}
    assert rows[0].metadata == {LABELLED_BY: "judge", "unsupported_spans": [[9, 16]]}
    promote(db, candidate(trained_on=rows), Settings())
    assert len(rollups.scores_of(db, seqs, ANSWER_FAITHFULNESS, "new")) == 40 - len(rows)


async def test_a_long_logs_old_label_requests_leave_calls_for_its_last_days(server, db, db_path):
    old, new = traffic(db, 60, at=START, name="old"), traffic(db, 5, at=START + 20 * DAY, name="new")
    label_requests.save_draws(db, [LabelRequest(seq, 1, 0.5, 1) for seq in old + new], START)
    server.answer = lambda _: verdict()
    await drain(server.settings(db_path, use=["verdict"], daily_calls=30))
    assert verdicts.of_events(db, new).keys() == set(new)
    assert db["assessment_queue"].count < 20  # And not every request.


@pytest.mark.slow
def test_a_drop_spends_the_reserve_at_once_and_the_llm_confirms_it(server, db, db_path, monkeypatch):
    """The LLM is turned on only after the drop, so it is asked about the baseline too."""
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_SUSPICIONS", 0.05)
    start = time.time() - 5 * HOUR

    def worse(fields, chance):
        if chance.random() < 0.6:
            fields["answer"], fields["scores"][ANSWER_FAITHFULNESS] = "It is made up.", 0.1

    store_scored(db, varied_traffic(500, start, 3))
    fallen = store_scored(db, varied_traffic(300, start + 3 * HOUR, 0.9, worse))
    simulated.analyse(Engine(db, Settings()), start + 3 * HOUR)
    set_baseline(db, Settings().analysis, "default", (start, start + 2.5 * HOUR), "someone")
    server.answer = lambda prompt: UNFAITHFUL if "made up" in prompt else verdict()
    with live(server, db, db_path, events=1, daily_calls=2_000):
        eventually(lambda: [each for each in alerts.firing(db) if each.model == "judge"])
    sample = verdicts.sample(db, verdicts.in_use(db).version, "default", recent=0, start=0, most=0)
    assert len(server.requests) <= 0.3 * 2_000 + 1
    weight = sum(1 / each.probability for each in sample if each.seq in fallen)
    assert weight == pytest.approx(300, rel=0.6)
