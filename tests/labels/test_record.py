import json
from dataclasses import replace
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.config import Settings
from monitor.events.event import ANSWER_FAITHFULNESS as FAITHFUL
from monitor.events.event import Rejection
from monitor.labels.draw import LabelSampler
from monitor.labels.health import label_health
from monitor.labels.messages import parse_labels
from monitor.labels.record import next_requests, record_labels, settle, undo_last
from monitor.stats import estimate_rate
from monitor.store.labels import Label, gold_version, votes
from tests.fakes import make_event, store_scored

SETTINGS = Settings(labels={"daily_budget": 1e6, "overlap": 0})


def label(event_id, value, annotator="first", **marks):
    return Label(
        app="default", event_id=event_id, dimension=FAITHFUL, value=value, annotator=annotator, **marks
    )


def draw(db, *ids, settings=SETTINGS, **fields):
    seqs = store_scored(db, [make_event(id=each, **fields) for each in ids])
    LabelSampler(settings).draw(db, seqs)
    return seqs


def values(db):
    return {vote.event_id: vote.value for vote in votes(db, "default", FAITHFUL)}


def queued(db, annotator, settings=SETTINGS):
    return {event.id for event in next_requests(db, settings, annotator, limit=None).values()}


def test_the_majority_decides_and_a_tie_is_a_half_until_settled(db):
    draw(db, "most", "tied")
    ballots = [("most", 1, "a"), ("most", 0, "b"), ("most", 0, "c"), ("tied", 1, "a"), ("tied", 0, "b")]
    record_labels(db, [label(*ballot) for ballot in ballots])
    assert values(db) == {"most": 0, "tied": 0.5}
    assert (queued(db, "c"), queued(db, "a")) == ({"tied"}, set())
    settle(db, "default", "tied", FAITHFUL, 0, "a")
    assert (values(db)["tied"], queued(db, "c")) == (0, set())
    assert votes(db, "default", FAITHFUL)[1].ballots == (("a", 1), ("b", 0))


def test_only_peoples_labels_on_drawn_events_count(db):
    draw(db, "by-model", "picked", "drawn")
    store_scored(db, [make_event(id="not-drawn")])
    unused = [label("by-model", 0, by_model=True), label("picked", 0, picked=True), label("not-drawn", 0)]
    recorded = record_labels(db, [*unused, label("drawn", 1)])
    assert (recorded.live, recorded.unused) == (1, 3)
    assert values(db) == {"drawn": 1}
    assert queued(db, "first") == {"by-model", "picked"}


def test_a_label_may_come_before_its_event(db):
    with patch("monitor.times.clock.now", return_value=5):
        assert record_labels(db, [label("early", 0)]).waiting == 1
    draw(db, "early", timestamp=100, scores={FAITHFUL: 0.25})
    (vote,) = votes(db, "default", FAITHFUL, 99, 100)
    assert (vote.value, vote.labelled_at, vote.score, vote.reference) == (0, 5, 0.25, False)
    assert votes(db, "default", FAITHFUL, 100, 200) == []


def test_reference_gold_lends_no_label_to_traffic_with_its_id(db):
    record_labels(db, [label("7", 0, kind="gold")], reference=[make_event(id="7")])
    draw(db, "7")
    assert [vote.reference for vote in votes(db, "default", FAITHFUL)] == [True]


def test_labels_are_only_appended_and_only_changes_make_a_version(db):
    draw(db, "e")
    versions = [gold_version(db, "default")]
    for value in (1, 1, 0):
        record_labels(db, [label("e", value)])
        versions.append(gold_version(db, "default"))
    assert versions == [0, 1, 1, 2]
    assert [row["value"] for row in db["labels"].rows] == [1, 0]
    assert values(db) == {"e": 0}


def test_undo_walks_back_and_puts_events_in_the_queue_again(db):
    draw(db, "one", "two")
    record_labels(db, [label("one", 1)])
    record_labels(db, [label("two", 1), replace(label("two", 0), dimension="answer_relevance")])
    assert len(undo_last(db, SETTINGS, "first")) == 2
    assert (values(db), queued(db, "first")) == ({"one": 1}, {"two"})
    assert [each.event_id for each in undo_last(db, SETTINGS, "first")] == ["one"]
    assert undo_last(db, SETTINGS, "first") == []


def test_a_shared_event_waits_for_another_person_and_hides_its_scores(db):
    both = Settings(labels={"daily_budget": 1e6, "overlap": 1})
    (seq,) = draw(db, "e", settings=both, scores={FAITHFUL: 0.1})
    record_labels(db, [label("e", 1)])
    assert next_requests(db, both, "first") == {}
    assert next_requests(db, both, "second")[seq].scores == {}


def test_a_backlogs_old_events_leave_the_queue_but_a_wrong_clock_ages_nothing(db):
    draw(db, "old", timestamp=0)
    draw(db, "new", timestamp=8 * 86_400)
    (seq,) = draw(db, "future", timestamp=1e10)
    db.execute("UPDATE events SET received_at = ? WHERE seq = ?", [8 * 86_400, seq])
    assert queued(db, "first") == {"new", "future"}


def test_health_warns_of_few_labels_and_low_agreement(db):
    ids = [str(number) for number in range(20)]
    draw(db, *ids)
    record_labels(db, [label(each, int(each) % 2, "a") for each in ids])
    record_labels(db, [label(each, int(each) // 2 % 2, "b") for each in ids])
    health = label_health(db, SETTINGS, "default")
    faithful = health.dimensions[1]
    assert (faithful.live, faithful.ties, faithful.agreement.kappa) == (20, 10, 0)
    assert health.queue.second_opinions == 10
    assert sum(FAITHFUL in warning for warning in health.warnings) == 2


def test_the_labels_said_to_be_needed_give_the_wanted_width(db):
    pattern = [(1, 0.9)] * 6 + [(1, 0.5)] * 2 + [(0, 0.5), (0, 0.2)]
    for number, (value, score) in enumerate(pattern * 10):
        draw(db, str(number), scores={FAITHFUL: score})
        record_labels(db, [label(str(number), value)])
    more = label_health(db, SETTINGS, "default", width=0.06).dimensions[1].labels_needed
    labels, scores = zip(*pattern * ((100 + more) // 10), strict=True)
    estimate = estimate_rate(labels, scores, scores * 200)
    assert estimate.high - estimate.low == pytest.approx(0.06, rel=0.08)


def test_a_message_becomes_labels_under_its_annotators_name():
    message = {"ID": 7, "annotator": "claimed", "by_model": "yes", "labels": {FAITHFUL: "[[No]]"}}
    assert parse_labels(json.dumps(message).encode()) == [label("7", 0, "claimed", by_model=True)]


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (b"{", "not JSON"),
        (b"[1]", "not an object"),
        ({FAITHFUL: 1}, "no id"),
        ({"id": "e", "thumbs": "down"}, "no labels"),
        ({"id": "e", FAITHFUL: 0.5}, "must be 1 or 0"),
    ],
)
def test_a_bad_message_is_rejected_with_its_cause(message, reason):
    assert (
        reason in parse_labels(message if isinstance(message, bytes) else json.dumps(message).encode()).reason
    )


KEYS = st.sampled_from(["id", "app", "labels", "annotator", "picked", FAITHFUL])
ATOMS = st.none() | st.integers() | st.floats() | st.text(max_size=4)
VALUES = st.recursive(ATOMS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=4)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, database=None)
@given(st.binary() | st.dictionaries(KEYS, VALUES).map(lambda message: json.dumps(message).encode()))
def test_any_message_gives_labels_or_a_rejection(message):
    assert isinstance(parse_labels(message), list | Rejection)
