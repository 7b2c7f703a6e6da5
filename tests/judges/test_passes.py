"""What the readers are shown. No model is loaded."""

import json

import numpy as np
import pytest

from monitor.events.event import ANSWER_RELEVANCE, CONTEXT_RELEVANCE, Turn
from monitor.judges.routing import all_english
from monitor.judges.text.languages import is_unknown_script
from monitor.judges.text.layout import as_prose
from monitor.judges.text.passages import Passages
from monitor.judges.text.passes import LARGE_ROOM, SMALL_ROOM, Passes, stated
from monitor.judges.text.question import LONGEST_QUERY, question, shortened
from tests.fakes import make_event

ANSWER = (
    "## Fares 🚲\nBikes go **free** [Tariffs.pdf].\n\n| Deck | Seats |\n|--|--|\n| Upper | 40 |\n\nNeed more?"
)


def no_finder():
    raise AssertionError("short contexts are read whole")


def passes(finder=no_finder, **fields):
    event = make_event(**{"query": "And bikes?", "contexts": ("Bikes go free.",), "answer": ANSWER} | fields)
    return Passes(LARGE_ROOM, finder).first(event, stated(event.answer))


def test_the_answer_is_read_as_it_was_written_after_the_question():
    (read,) = passes()
    assert read.pair.subject == f"Question: And bikes? Answer: {ANSWER}"
    judged = [read.pair.subject[start:end] for start, end in read.pair.spans]
    assert judged == [ANSWER[start:end] for start, end in read.pieces]
    assert "".join(judged) == "".join(ANSWER.split())


def test_without_a_finder_the_words_of_a_claim_choose_its_excerpts():
    lockers = [f"Locker {number} holds {number + 30} litres." for number in range(400)]
    event = make_event(
        query="How large is it?", contexts=tuple(lockers), answer="Locker 251 holds 90 litres."
    )
    (read,) = Passes(SMALL_ROOM).first(event, stated(event.answer))
    assert lockers[251] in read.pair.text
    assert len(read.pair.text) < SMALL_ROOM.evidence


def test_a_small_reader_too_is_shown_all_that_a_summary_sums_up():
    lockers = [f"Locker {number} on the lower deck holds {number + 100} litres." for number in range(60)]
    event = make_event(
        contexts=tuple(lockers), answer="Luggage space downstairs varies, and grows along the row."
    )
    (read,) = Passes(SMALL_ROOM).first(event, stated(event.answer))
    assert all(locker in read.pair.text for locker in lockers)


def test_a_long_answer_is_read_to_its_end_in_several_passes():
    answer = " ".join(f"Locker {number} is free." for number in range(400))
    found = passes(answer=answer)
    assert len(found) > 1
    judged = (read.pieces[i] for read in found for s in read.statements for i in read.within(s.start, s.end))
    assert "".join(answer[start:end] for start, end in judged) == answer.replace(" ", "")


DECKS = [f"Deck {number} has {number + 100} seats, and lies {number + 200} steps up." for number in range(70)]


def test_each_part_of_a_long_table_is_read_under_its_header_with_its_own_evidence():
    rows = [f"| Deck {number} | {number + 100} seats |" for number in range(70)]
    answer = "\n".join(["Here they are.\n", "| Deck | Seats |", "|--|--|", *rows])
    found = passes(None, answer=answer, contexts=tuple(DECKS))
    assert len(found) > 2
    assert [each for read in found for each in read.statements] == list(stated(answer).statements)
    for read in found:
        assert "| Deck | Seats |" in read.pair.subject
        assert all(
            (deck in read.pair.text) or row not in read.pair.subject
            for deck, row in zip(DECKS, rows, strict=True)
        )
        assert len(read.pair.text) < len("".join(DECKS)) / 2
        assert [read.pair.subject[a:b] for a, b in read.pair.spans] == [answer[a:b] for a, b in read.pieces]


def test_a_long_answer_in_its_own_words_is_read_at_once_with_evidence_that_fits():
    (read,) = passes(
        answer="Higher levels offer extra room, yet mean longer climbs. " * 15, contexts=tuple(DECKS)
    )
    assert all(deck in read.pair.text for deck in DECKS)


def test_the_user_and_the_instructions_are_evidence_and_the_assistants_earlier_words_are_not():
    history = (Turn("user", "I have a tandem."), Turn("assistant", "Tandems cost 5 euros."))
    (read,) = passes(history=history, instructions="Today is Monday. Bikes go free.")
    assert read.pair.text == "Today is Monday. | Bikes go free. | User: I have a tandem."


def test_with_no_contexts_only_instructions_can_support_an_answer():
    assert passes(contexts=()).value == 0
    (read,) = passes(contexts=(), instructions="Bikes go free.")
    assert read.pair.text == "Bikes go free."


def test_the_passage_that_contradicts_a_claim_is_shown_among_its_near_duplicates():
    rules = "Luggage is weighed at the gate. Pets travel on the lower deck. Seats are not numbered."
    contexts = [
        f"Route {'abcdefgh'[n // 8]}{'klmnopqr'[n % 8]}x. {rules} The fare is {100 + n} euros."
        for n in range(64)
    ]
    (read,) = passes(
        lambda: lambda texts: [np.zeros(1, np.float32)] * len(texts),
        query="What does route hox cost?",
        contexts=tuple(contexts),
        answer="The fare is 103 euros.",
    )
    assert "The fare is 160 euros." in read.pair.text
    assert len(read.pair.text) < len("".join(contexts)) / 2


def among_notices(claim, *own):
    notices = [
        f"Notice {number}. Aisle {number} is swept on weekdays, after closing." for number in range(90)
    ]
    chosen = Passages([*notices[:40], *own, *notices[40:]]).evidence([claim], "And bikes?", None, 4000)
    return list(map(" ".join, chosen))


def test_among_many_passages_the_one_that_bears_on_a_claim_is_read_whole_and_alone():
    rules = "Bikes go free. Chain them up. Helmets are lent out. Pumps hang by the ramp. Tandems pay."
    assert among_notices("Bikes go free on weekdays.", rules) == [rules]


@pytest.mark.parametrize(
    ("claim", "rule"),
    [
        ("自転車は無料で運べます。", "下の甲板では自転車の持ち込みが無料です。"),
        ("自行车可以免费带上船。", "携带自行车乘坐下层甲板免费。"),
        ("자전거는 무료예요.", "아래 갑판에서 자전거를 무료로 싣습니다."),
    ],
)
def test_words_find_their_passage_in_a_script_that_does_not_set_them_apart(claim, rule):
    assert among_notices(claim, rule) == [rule]


def test_a_claim_that_joins_two_passages_is_read_with_both():
    own = ["Bikes and tandems go free on the lower deck.", "Bikes must be chained."]
    assert among_notices("Chained bikes and tandems go free on the lower deck.", *own) == own


def test_a_claim_that_is_unlike_every_passage_still_gets_evidence():
    def embed(texts):
        return [np.array([1.0 if "Aisle" in text else -1.0], np.float32) for text in texts]

    aisles = [f"Aisle {number} is swept." for number in range(90)]
    assert Passages(aisles).evidence(["Bikes go free."], "Well?", lambda: embed, 400)


def second_passes(answer, doubted, **fields):
    event = make_event(**{"query": "And bikes?", "contexts": ("Bikes go free.",), "answer": answer} | fields)
    reading = Passes(LARGE_ROOM)
    first = reading.first(event, stated(answer))[0]
    chosen = [each for text in doubted for each in stated(answer).statements if each.text == text]
    return reading.second(event, chosen, first.passages)


def test_a_doubted_row_is_read_again_under_its_header_and_its_words_keep_their_places():
    rows = [f"| Deck {number} | {number}0 |" for number in range(60)]
    opening = "Good question! " * 30
    answer = "\n".join([f"{opening}\n", "| Deck | Seats |", "|--|--|", *rows, "", "Bikes cost 3 euros."])
    (read,) = second_passes(answer, ["Bikes cost 3 euros.", rows[40]])
    assert [each.text for each in read.statements] == ["Bikes cost 3 euros.", rows[40]]
    assert "Answer: | Deck | Seats |\n|--|--|\n" in read.pair.subject
    assert f"{rows[39]}\n{rows[40]}\n" in read.pair.subject
    assert len(read.pair.subject) < len(answer) / 3
    assert [read.pair.subject[start:end] for start, end in read.pair.spans] == [
        answer[start:end] for start, end in read.pieces
    ]


def test_a_sentence_is_read_again_with_its_own_evidence_and_not_all():
    contexts = [f"Locker {number} on the lower deck holds {number + 100} litres." for number in range(60)]
    answer = "Locker 7 holds 107 litres. Locker 51 holds 115 litres."
    (read,) = second_passes(answer, ["Locker 51 holds 115 litres."], contexts=tuple(contexts))
    assert contexts[51] in read.pair.text
    assert len(read.pair.text) < len("".join(contexts)) / 3


def test_a_summary_in_other_words_is_read_again_with_all_that_it_sums_up():
    contexts = [f"Locker {number} on the lower deck holds {number + 100} litres." for number in range(60)]
    answer = "Luggage space downstairs varies, and grows along the row."
    (read,) = second_passes(answer, [answer], contexts=tuple(contexts))
    assert all(context in read.pair.text for context in contexts)


def test_the_sentences_of_a_summary_of_long_contexts_do_not_share_their_excerpts():
    lockers = [f"Locker {number} on the lower deck holds {number + 100} litres." for number in range(60)]
    cabins = [f"Cabin {number} by the stern sleeps {number + 200} guests." for number in range(60)]
    claims = ["Each locker offers generous luggage space.", "Any cabin accommodates a whole crowd."]
    one, other = second_passes(" ".join(claims), claims, contexts=(" ".join(lockers), " ".join(cabins)))
    assert [[each.text for each in read.statements] for read in (one, other)] == [claims[:1], claims[1:]]
    assert [("Locker" in read.pair.text, "Cabin" in read.pair.text) for read in (one, other)] == [
        (1, 0),
        (0, 1),
    ]


def test_what_follows_a_matching_sentence_is_shown_before_text_that_is_far_from_it():
    filler = [f"Aisle {number} is swept every night." for number in range(150)]
    text = " ".join([*filler[:90], "Shall we repaint the Skua?", "Agreed, in May.", *filler[90:]])

    def embed(texts):
        return [np.zeros(1, np.float32) for _ in texts]

    (chosen,) = Passages([text]).evidence(["They will repaint the Skua."], "Well?", lambda: embed, 400)
    assert "Agreed, in May." in chosen


def test_json_becomes_sentences_and_broken_json_stays_text():
    result = {"order_id": 7, "paid": False, "items": [{"name": "bell", "note": None}]}
    assert as_prose(json.dumps(result)) == "order id: 7, paid: no.\nitems - name: bell, note: not given."
    assert as_prose("[1] A source") == "[1] A source"


def test_a_date_in_digits_is_spelled_out_and_a_code_that_looks_like_one_is_not():
    assert as_prose("Due 2031-06-04.") == "Due 2031-06-04 (4 June 2031)."
    assert as_prose('{"at": "2031-12-24T09:30:00Z"}') == "at: 2031-12-24T09:30:00Z (24 December 2031)."
    for text in ("Part 2031-44-04", "Order A-2031-06-04", "See /logs/2031-06-04/app"):
        assert as_prose(text) == text


def test_evidence_in_a_long_text_is_found_by_meaning_with_what_its_pronoun_stands_for():
    filler = [f"Aisle {number} is swept every night." for number in range(150)]
    text = " ".join([*filler[:90], "The Skua is our oldest boat.", "She sails at dawn.", *filler[90:]])

    def embed(texts):
        return [np.array([5.0 * ("dawn" in text or "sunrise" in text)], np.float32) for text in texts]

    (chosen,) = Passages([text]).evidence(["Departure: sunrise."], "When?", lambda: embed, 4000)
    evidence = " ".join(chosen)
    assert "The Skua is our oldest boat. She sails at dawn." in evidence
    assert len(evidence) < len(text) / 1.5


def test_a_long_query_keeps_its_question_wherever_it_stands():
    log = [f"Line {number} of the log is fine." for number in range(600)]
    kept = shortened(" ".join([*log[:300], "Why did the upload fail?", *log[300:]]))
    assert "Why did the upload fail?" in kept
    assert len(kept) <= LONGEST_QUERY


def test_earlier_turns_are_marked_unless_the_query_was_rewritten():
    history = (Turn("user", "Is the Skua fast?"), Turn("assistant", "Very."))
    assert question(make_event(query="And the Tern?", history=history)) == (
        "(Earlier: Is the Skua fast? Very.) Question: And the Tern?"
    )
    assert question(make_event(history=history, retrieval_query="Tern speed")) == "Question: Tern speed"


@pytest.mark.slow
def test_a_dimension_is_routed_by_the_texts_that_it_reads():
    event = make_event(query="When do we sail?", answer="At 9.", contexts=("Die Fähre legt um neun Uhr ab.",))
    assert all_english(ANSWER_RELEVANCE, event)
    assert not all_english(CONTEXT_RELEVANCE, event)


def test_only_scripts_that_no_reader_knows_are_unknown():
    assert [is_unknown_script(text) for text in ("ᏣᎳᎩ ᎦᏬᏂᎯᏍᏗ", "フェリーは九時", "12:30")] == [
        True,
        False,
        False,
    ]
