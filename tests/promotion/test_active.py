import json
import random
import time
from pathlib import Path

import numpy as np
import pytest

from dev import simulated
from dev.harness import lines
from monitor.config.judges import JudgeSettings
from monitor.config.settings import Settings
from monitor.demo.traffic import Conditions, generate
from monitor.errors import InputError
from monitor.events.event import ANSWER_FAITHFULNESS, DIMENSIONS
from monitor.judges.card import fingerprint
from monitor.judges.judgement import Score
from monitor.promotion.active import judges_for, load_candidate, promote, roll_back
from monitor.promotion.rescoring import JudgeCandidate, OvertakenError, Rescoring
from monitor.store import judges, labels, retention, scores, state
from monitor.store.analysis import baselines
from monitor.training.datasets import gold_events, training_events
from tests.fakes import make_event, store_scored
from tests.judges.tiny import save_tiny_model

pytestmark = pytest.mark.slow

DAY = 86_400
SHORT_BASELINE = "[analysis]\nstep = '1h'\nwindows = ['24h']\nbaseline_events = 100\n"
SETTINGS = Settings(judges=JudgeSettings(rescore_events=100))


def candidate(version="new", score=lambda events: [Score(0.25)] * len(events), trained_on=()):
    return JudgeCandidate(
        ANSWER_FAITHFULNESS, version, version, score, frozenset(map(fingerprint, trained_on))
    )


def traffic(db, count, start, end, **options):
    return store_scored(
        db, (make_event(timestamp=start + (end - start) * n / count) for n in range(count)), **options
    )


def label(db, events, value=1, now=0, **marks):
    rows = (
        labels.Label(
            app=e.app, event_id=e.id, dimension=ANSWER_FAITHFULNESS, value=value, annotator="a", **marks
        )
        for e in events
    )
    labels.append_labels(db, rows, now)


def gold(db, count, value=1, now=0):
    events = [make_event() for _ in range(count)]
    store_scored(db, events, kind="gold")
    label(db, events, value, now, kind="gold")
    return events


def chances(db, seqs):
    rows = db.execute("SELECT seq, probability FROM active_scores WHERE dimension = ?", [ANSWER_FAITHFULNESS])
    wanted = set(seqs)
    return [chance for seq, chance in rows if seq in wanted]


def set_baseline(db, start, end):
    fixed = {"provisional": False, "reason": "first", "created_at": 0, "last_alert": 0}
    baselines.add(db, baselines.Baseline(app="default", start=start, end=end, **fixed))


def test_gold_and_a_weighted_sample_of_each_period_are_rescored(db):
    baseline, between = traffic(db, 1000, 0, DAY), traffic(db, 50, 5 * DAY, 6 * DAY)
    week, hour = traffic(db, 1000, 24 * DAY, 28 * DAY), traffic(db, 50, 30 * DAY, 30 * DAY + 600)
    set_baseline(db, 0, DAY)
    trained, *_ = gold(db, 20)
    promote(db, candidate(trained_on=[trained]), SETTINGS)

    votes = labels.votes(db, "default", ANSWER_FAITHFULNESS)
    assert [(vote.score, vote.trained_on) for vote in votes] == [(0.25, True)] + [(0.25, False)] * 19
    assert chances(db, hour) == [1] * 50
    assert chances(db, between) == []
    for period in (baseline, week):
        assert len(chances(db, period)) < 150
        assert sum(1 / chance for chance in chances(db, period)) == pytest.approx(1000, rel=0.25)


def test_an_interrupted_promotion_changes_nothing_and_goes_on(db):
    traffic(db, 90, 0, 60)
    seen = []

    def score(events):
        if len(seen) == 32 and not interrupted:
            raise KeyboardInterrupt
        seen.extend(event.id for event in events)
        return [Score(0.25)] * len(events)

    interrupted = False
    with pytest.raises(KeyboardInterrupt):
        promote(db, candidate(score=score), SETTINGS)
    assert scores.active_versions(db)[ANSWER_FAITHFULNESS] == "fake-1"
    interrupted = True
    promote(db, candidate(score=score), SETTINGS)
    assert len(seen) == len(set(seen)) == 90


def test_events_that_arrive_during_a_promotion_are_rescored(db):
    seqs = traffic(db, 10, 0, 60)

    def score(events):
        if len(seqs) == 10:
            seqs.extend(traffic(db, 5, 60, 120))
        return [Score(0.25)] * len(events)

    promote(db, candidate(score=score), SETTINGS)
    assert chances(db, seqs) == [1] * 15


def test_the_later_of_two_promotions_gives_way(db):
    traffic(db, 5, 0, 60)

    def score(events):
        promote(db, candidate("quicker"), SETTINGS)
        return [Score(0.5)] * len(events)

    with pytest.raises(OvertakenError):
        promote(db, candidate(score=score), SETTINGS)
    assert scores.active_versions(db)[ANSWER_FAITHFULNESS] == "quicker"


def test_an_expired_baseline_is_reported(db, caplog):
    old = traffic(db, 20, 0, DAY)
    traffic(db, 20, 29 * DAY, 30 * DAY)
    set_baseline(db, 0, DAY)
    db.execute("DELETE FROM texts WHERE seq <= ?", [old[-1]])
    promote(db, candidate(), SETTINGS)
    assert "20 events of the baseline has expired" in caplog.text
    assert "a new one forms" in caplog.text
    assert chances(db, old) == []


def test_the_daemon_follows_promotions_rollbacks_settings_and_upgrades(db, tmp_path):
    first, second, third = (save_tiny_model(tmp_path / str(seed), seed=seed) for seed in range(3))
    settings = Settings(judges=JudgeSettings(embedding=first, **dict.fromkeys(DIMENSIONS, first)))

    def reload(settings):
        loaded = judges_for(db, settings)
        assert loaded.versions == scores.active_versions(db)
        rescoring = Rescoring.of_active(db, settings, loaded.versions)
        rescoring.next_batch(db, lambda events: [each.scores for each in loaded.judge(events)], 100)
        assert chances(db, seqs) == [1] * len(seqs)
        return loaded, judges.terms(db, ANSWER_FAITHFULNESS)[-1].reason

    seqs = []
    original, _ = reload(settings)
    with pytest.raises(InputError, match="no earlier"):
        roll_back(db, ANSWER_FAITHFULNESS, settings)
    seqs += traffic(db, 3, 0, 60, judges=original)
    new = load_candidate(ANSWER_FAITHFULNESS, second, settings.judges)
    promote(db, new, settings)
    seqs += traffic(db, 2, 60, 120, judges=original)  # The batch that the daemon was scoring.
    scores.activate(db, {ANSWER_FAITHFULNESS: new.version}, 0)  # `store_scored` undid that.
    promoted, _ = reload(settings)
    assert promoted.versions[ANSWER_FAITHFULNESS] == new.version

    seqs += traffic(db, 2, 120, 180, judges=promoted)
    roll_back(db, ANSWER_FAITHFULNESS, settings)
    assert reload(settings)[0].versions == original.versions

    changed = Settings(judges=settings.judges.model_copy(update={ANSWER_FAITHFULNESS: third}))
    assert reload(changed)[1] == "the settings changed"
    save_tiny_model(third, seed=9)
    assert "changed" in reload(changed)[1]
    with pytest.raises(InputError, match="no longer version"):
        roll_back(db, ANSWER_FAITHFULNESS, changed)


def test_a_database_takes_the_accurate_judges_as_a_promotion_without_an_alert(cli, db, db_path):
    def run(profile, first, last):
        with Path("log.jsonl").open("ab") as log:
            log.write(lines(json.dumps(record).encode() for record in records[first:last]))
        Path("config.toml").write_text(f"[judges]\nprofile = '{profile}'\n{SHORT_BASELINE}")
        assert cli("run", "--once", "--source", "log.jsonl", "--db", db_path).exit_code == 0
        return scores.active_versions(db)

    chance, start = random.Random(0), time.time() - 5 * DAY
    few = [generate(chance, Conditions(hallucinated=0.1)) for _ in range(12)]  # Repeats come from the cache.
    records = [chance.choice(few) | {"id": f"e{n}", "timestamp": start + 600 * n} for n in range(600)]
    fast, accurate = run("fast", 0, 300), run("accurate", 300, 600)
    assert not set(fast.values()) & set(accurate.values())
    assert "judges.profile" in judges.terms(db, ANSWER_FAITHFULNESS)[-1].reason
    report = json.loads(cli("report", "--db", db_path, "--json").stdout)
    assert report["alerts"] == []
    assert {"RagJudgeScoreDropped", "RagQualityCollapsed"} <= {
        state["name"] for state in report["alert_states"] if state["armed"]
    }
    assert "change judges.profile" in cli("judge", "rollback", ANSWER_FAITHFULNESS, "--db", db_path).stderr


def test_training_spares_gold_and_takes_picked_labels(db):
    gold(db, 120)
    picked = [make_event() for _ in range(3)]
    store_scored(db, picked)
    label(db, picked, 0, picked=True)
    taken = training_events(db, ANSWER_FAITHFULNESS)
    assert [event.labels[ANSWER_FAITHFULNESS] for event in taken] == [0] * 3 + [1] * 20
    assert len(gold_events(db, ANSWER_FAITHFULNESS)) == 120


@pytest.mark.parametrize(
    ("rows", "advice"),
    [
        ([(250, 0.9, 1), (26, 0.1, 0), (4, 0.9, 0), (20, 0.1, 1)], "It does well"),
        ([(300, None, 1)], "More labels would show"),
        ([(41, 0.9, 1), (9, 0.1, 1)], "More labels would show"),
        ([(140, 0.9, 1), (60, 0.1, 1)], "Retrain: its accuracy on gold"),
        ([(180, 0.9, 1), (20, 0.9, 0)], "Retrain: it hardly tells good answers from bad"),
        ([(400, 0.9, 1), (220, 0.1, 0), (80, 0.1, 1)], "Retrain: its accuracy on the newest 300"),
    ],
)
def test_status_advises_retraining_only_on_evidence_that_the_judge_does_badly(db, db_path, cli, rows, advice):
    store_scored(db, [make_event()])
    promote(db, candidate("fake-2", lambda events: [Score(0.9)] * len(events)), SETTINGS)
    counts, given, truth = zip(*rows, strict=True)
    given, truth = (np.repeat(np.array(each, float), counts)[:, None].repeat(3, 1) for each in (given, truth))
    numbers, never = np.arange(len(given)), np.zeros(len(given), bool)
    seqs = simulated.store_traffic(
        db, simulated.Traffic(numbers, numbers, truth, given, never, never), kind="gold"
    )
    simulated.store_labels(db, seqs, truth, kind="gold", dimensions=[ANSWER_FAITHFULNESS])
    said = cli("judge", "status", "--db", db_path).stdout
    assert advice in said


def test_past_retention_a_baseline_keeps_the_texts_of_its_sample_alone(db, monkeypatch):
    def expire():
        while retention.expire(db, SETTINGS.store, 40 * DAY, SETTINGS.judges.rescore_events):
            pass
        return {seq for (seq,) in db.execute("SELECT seq FROM texts")}

    monkeypatch.setattr(retention, "_ROWS_AT_ONCE", 300)
    baseline, later = traffic(db, 1000, 0, DAY), traffic(db, 20, 39 * DAY, 40 * DAY)
    set_baseline(db, 0, DAY)
    state.put(db, "retention.events", baseline[500])  # As the first release left it.
    sample = expire() - set(later)
    assert 70 < len(sample) < 130
    assert db["events"].count == 1020

    promote(db, candidate(), Settings(judges=JudgeSettings(rescore_events=500)))
    assert chances(db, baseline) == [0.1] * len(sample)
    set_baseline(db, 39 * DAY, 40 * DAY)
    assert expire() == set(later)
