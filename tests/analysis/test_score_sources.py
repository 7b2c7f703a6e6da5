"""Scores that come with the events: a blank one is missing, and a changing mix of two judges pages nobody."""

import numpy as np
import pytest

from monitor.config.events import EventSettings
from monitor.events.event import DIMENSIONS
from monitor.events.files.reader import read_events
from monitor.judges.card import Card
from monitor.judges.scoring import Judge
from monitor.judges.text.reading import WordReading
from monitor.store import texts
from tests.analysis.world import FAITHFULNESS, World
from tests.events.support import RECORD, parse
from tests.fakes import store_scored

FALLS = {"RagQualityCollapsed", "RagJudgeScoreDropped", "RagBottomDecileDropped"}


class Confident:
    def logits(self, pairs):
        return [5.0] * len(pairs)


def judged(event):
    judge = Judge(Card(dimension="answer_relevance", base=""), Confident(), WordReading(english_only=True))
    return judge.score([event])[0]


@pytest.mark.parametrize("blank", [None, float("nan"), "", " ", "NaN", "null"])
def test_a_blank_own_score_is_missing_and_a_dimension_without_a_key_is_judged(db, blank):
    event = parse(RECORD | {"scores": {"answer_relevance": blank}})
    (stored,) = texts.load_events(db, store_scored(db, [event])).values()
    assert (judged(stored).value, judged(stored).reason) == (None, "the record brings no score for it")
    assert judged(parse(RECORD | {"scores": {FAITHFULNESS: blank}})).value > 0.9
    assert db.execute("SELECT own_scores FROM events").fetchall() == [("answer_relevance",)]


def test_a_blank_cell_of_a_score_column_is_missing(tmp_path):
    (file := tmp_path / "log.csv").write_text(
        "query,answer,scores.answer_relevance\nWhy?,So.,0.3\nHow?,So.,\n"
    )
    assert [judged(event).value for _, event in read_events(file, EventSettings())] == [0.3, None]


def serve(world, hours, own_share, rate=0.9, *, recorded=True):
    """The app's own judge is as sharp as ours, but gives half the score."""
    events = world.events(hours, rate, per_hour=100)
    own = world.rng.random(len(events)) < own_share
    events.scores[own, DIMENSIONS.index(FAITHFULNESS)] /= 2
    seqs = world.store(events)
    marks = zip(np.where(own, FAITHFULNESS, "").tolist(), seqs.tolist(), strict=True)
    world.db.conn.executemany("UPDATE events SET own_scores = ? WHERE seq = ?", marks if recorded else ())
    snapshot = world.analyse()
    unwatched = {each.reason for each in snapshot.unwatched if each.dimension == FAITHFULNESS}
    return {alert.name for alert in snapshot.alerts} & FALLS, unwatched


@pytest.mark.parametrize(
    ("before", "after", "unwatched"),
    [(0.1, 0.55, {"mixed_scores"}), (0, 1, set()), (0.3, 0.9, {"mixed_scores"}), (1, 0, set())],
)
def test_a_change_in_the_mix_raises_no_alert_and_a_collapse_still_pages(db, before, after, unwatched):
    world = World(db)
    serve(world, 12, before)
    assert serve(world, 20, after) == (set(), unwatched)
    assert "RagQualityCollapsed" in serve(world, 6, after, rate=0.1)[0]


def test_a_mix_in_a_baseline_from_before_the_upgrade_raises_no_alert(db):
    world = World(db)
    serve(world, 12, 0.7, recorded=False)
    assert serve(world, 12, 0.7) == (set(), {"mixed_scores"})
    assert "RagQualityCollapsed" in serve(world, 6, 0.7, rate=0.1)[0]


def test_after_the_upgrade_an_app_with_one_judge_keeps_its_baseline(db):
    world = World(db)
    serve(world, 12, 1, recorded=False)
    assert "RagQualityCollapsed" in serve(world, 4, 1, rate=0.1)[0]
