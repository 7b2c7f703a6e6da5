"""The model-written chat scenarios, from which the shipped judges learn."""

import random

from dev.written.chat import KINDS, chat_events, edited, kind_of, scenarios
from monitor.events.event import ANSWER_FAITHFULNESS

SIDES = [scenarios(side) for side in ("training", "validation", "test")]
ALL = [scenario for side in SIDES for scenario in side]


def test_no_passage_of_a_held_out_subject_is_trained_on():
    training, *held_out = ({text for each in side for text in each["contexts"]} for side in SIDES)
    assert all(texts and not texts & training for texts in held_out)


def test_every_edit_has_one_place_and_every_fault_a_span():
    for scenario in ALL:
        assert all(
            scenario["good"].count(edit["from"]) == 1 for edit in scenario["faults"] + scenario["harmless"]
        )
    for event in chat_events(ALL[::10], ANSWER_FAITHFULNESS, random.Random(0)):
        spans = event.metadata["unsupported_spans"]
        assert event.labels[ANSWER_FAITHFULNESS] == (not spans)
        assert all(event.answer[max(start, 0) : end].strip() for start, end in spans)


def test_a_span_follows_its_words_when_an_earlier_edit_moves_them():
    scenario = {"id": "1", "query": "?", "contexts": [], "good": "Hi. It costs 5 euros."}
    edits = [{"kind": "number", "from": "5 euros", "to": "75 euros"}, {"from": "Hi.", "to": "Good morning!"}]
    event = edited(scenario, [*edits, {"from": "costs 5", "to": "is 5"}])
    assert event.answer == "Good morning! It costs 75 euros."
    assert [event.answer[start:end] for start, end in event.metadata["unsupported_spans"]] == ["75"]


def test_every_side_has_every_kind():
    assert all(set(map(kind_of, side)) == set(KINDS) for side in SIDES)
