"""What a reader is told about each word of an answer. No model is loaded."""

import pytest

from monitor.judges.text.marks import Hint, Place, doubts, marks, pieces
from monitor.judges.text.numbers import value_of
from monitor.training.synthetic.spans import changed_span

PLANS = [
    ["Core costs 32 euros a month."],
    ["Summit costs 89 euros a month."],
    ["Notice is 14 days, by 18:00."],
]


def mark(answer, word, question="What does it cost?", passages=PLANS):
    return marks(answer, question, passages)[0][answer.index(word)]


@pytest.mark.parametrize(
    ("answer", "word", "place"),
    [
        ("Core costs 32 euros.", "32", Place.IN_PLACE),
        ("Core is 89.", "89", Place.ELSEWHERE),
        ("Core costs 37.15 euros.", "37.15", Place.NEW_NUMBER),
        ("Core costs 32 euros, with towels.", "towels", Place.NEW),
        ("Notice is two weeks.", "two", Place.CONVERTED),
        ("Give notice by 6 pm.", "6", Place.CONVERTED),
        ("Summit costs 57 euros more.", "57", Place.DERIVED),
        ("Die Kündigungsfrist beträgt vierzehn Tage.", "Tage", Place.NEW_AMONG_NEW),
        ("| | Core | Summit |\n|-|-|-|\n| Price | 32 | 89 |", "89", Place.IN_PLACE),
        ("| | Core | Summit |\n|-|-|-|\n| Price | 89 | 32 |", "89", Place.ELSEWHERE),
        ("| Plan | Price |\n|-|-|\n| Core | 89 |", "89", Place.ELSEWHERE),
    ],
)
def test_a_words_place_in_the_evidence(answer, word, place):
    assert mark(answer, word) % 16 == place


@pytest.mark.parametrize(("total", "place"), [("115", Place.DERIVED), ("125", Place.NEW_NUMBER)])
def test_a_rate_with_a_fee_is_worked_out(total, place):
    passages = [["A van costs 30 euros a day, and cleaning costs 25."]]
    assert mark(f"You pay {total} euros.", total, "What do 3 days cost?", passages) % 16 == place


def test_new_words_an_unexplained_number_and_shortness_are_each_a_doubt():
    def doubts_of(answer):
        found, _ = marks(answer, "What do 3 months cost?", PLANS)
        return doubts([found[start] for start, _ in pieces(answer)])

    new_words, number, shortness = doubts_of("Core costs 96 euros.")
    assert (new_words, number) == (0, 0)
    assert doubts_of("Core costs 97 euros.") == (0, 1, shortness)
    more_words, _, longer = doubts_of("Core costs 96 euros, with towels.")
    assert more_words > 0
    assert longer < shortness


@pytest.mark.parametrize(("total", "computed"), [("160", True), ("170", False)])
def test_a_total_is_checked_against_the_numbers_beside_it(total, computed):
    found = mark(f"That is {total} euros, at 32 each.", total, "What do five months cost?")
    assert bool(found & Hint.COMPUTED) == computed


@pytest.mark.parametrize(
    ("answer", "word", "place"),
    [
        ("It has 9 seats, and cover is by phone.", "9", Place.IN_TWIN),
        ("It has 4 seats, and cover is by phone.", "4", Place.NEAR),
        ("It has 4 seats, and cover is by phone. Gold has 9 seats.", "9", Place.IN_NAMED_TWIN),
    ],
)
def test_a_value_from_another_plans_page(answer, word, place):
    pages = [
        [f"{plan} plan.", f"The price includes {seats} seats.", f"Cover is by {way}."]
        for plan, seats, way in [("Silver", 4, "phone"), ("Gold", 9, "chat"), ("Iron", 2, "post")]
    ]
    assert mark(answer, word, "What does Silver include?", pages) % 16 == place


def test_a_script_without_spaces_is_compared_by_its_characters():
    passages = [["自転車は無料です。"]]
    assert mark("自転車は有料です。", "有", "?", passages) % 16 == Place.NEW
    assert mark("自転車は有料です。", "転", "?", passages) & Hint.FOLLOWS


@pytest.mark.parametrize("answer", ["", "...", "| |\n| |", "9" * 400, "½ ² Ⅷ ٣", "\ud83d"])
@pytest.mark.parametrize("passages", [[], PLANS])
def test_every_character_of_an_odd_answer_gets_a_mark(answer, passages):
    assert len(marks(answer, "", passages)[0]) == len(answer)


@pytest.mark.parametrize(
    ("spellings", "value"),
    [(["1,500.50", "1.500,50", "1 500,5"], 1500.5), (["4.90", "4,9"], 4.9), (["0.125", "0,125"], 0.125)],
)
def test_a_number_has_one_value_in_every_countrys_spelling(spellings, value):
    assert set(map(value_of, spellings)) == {value}


@pytest.mark.parametrize(
    ("before", "after", "changed"),
    [
        ("It costs 32 euros.", "It costs 35 euros.", "35"),
        ("Bikes go free.", "Bikes and cars go free.", "and cars"),
        ("You may not bring a dog.", "You may bring a dog.", "You may bring a"),
    ],
)
def test_a_synthetic_fault_is_marked_by_its_changed_words(before, after, changed):
    assert after[slice(*changed_span(before, after))] == changed
