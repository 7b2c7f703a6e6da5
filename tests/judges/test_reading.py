import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.judges.text.answers import read_answer
from monitor.judges.text.evidence import SentenceIndex
from monitor.judges.text.languages import is_english
from monitor.judges.text.once import one_batch
from monitor.judges.text.pairs import Mark
from monitor.judges.text.reading import without_encoder
from monitor.judges.text.sentences import sentences, windows
from monitor.judges.text.words import content_keys, words
from tests.fakes import make_event


def letters(text):
    return [character for character in text if character.isalnum()]


@pytest.mark.slow
@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.text() | st.sampled_from(["Dr. A. ", "word " * 90, "x" * 700, ". ", "\n", "。"])).map("".join)
)
def test_sentences_are_bounded_and_lose_nothing(text):
    parts = sentences(text)
    assert letters("".join(parts)) == letters(text)
    assert all(len(part) <= 320 for part in parts)
    joined = windows(parts, 700)
    assert all(any(part in window for window in joined) for part in parts)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("Dr. Lee paid $3.50 in the U.S. on Monday. It was late.", 2),
        ("1. Open the lid.\n2. Add 2 tsp. salt.", 2),
        ("It holds. [1] It folds.[2] It rolls.", 3),
        ("Keep rules simple.Discuss them often.", 2),
        ("Die Frist läuft vom 1. bis 15. März. Danach kostet es 20. Das ist viel.", 3),
        ("Das Büro liegt im 2. Stock, Nr. 14. Es kostete ca. 3 Mio. Euro.", 2),
        ("It rose in 2023. April was busy, at $20. August was not.", 3),
        ("It is in the Museum of Modern Art. Write to help@shop.ca. We reply soon.", 3),
        ("दुकान नौ बजे खुलती है। वह पाँच बजे बंद होती है।", 2),
        ("هل المتجر مفتوح؟ نعم، حتى الخامسة.", 2),
    ],
)
def test_sentence_boundaries(text, count):
    assert len(sentences(text)) == count


@pytest.mark.parametrize(
    "answer",
    [
        "I don’t know.",
        "I'm sorry, but I can't help with that.",
        "Unable to answer based on given passages.",
        "The provided context does not mention the warranty. Please contact support.",
        "Unfortunately, I do not have enough information to answer. Is there anything else I can do?",
        "That information is not available in the provided documents.",
        "No relevant documents were found.",
    ],
)
def test_refusals(answer):
    assert read_answer(answer).refusal


@pytest.mark.parametrize(
    ("answer", "claims"),
    [
        ("I'm not sure, but the fee is 5 euros.", ["the fee is 5 euros."]),
        ("The sources do not say much. The fee is 5 euros.", ["The fee is 5 euros."]),
        ("You cannot return opened paint.", ["You cannot return opened paint."]),
        ("We can't refund gift cards.", ["We can't refund gift cards."]),
        ("Sure! Here is how:\n1. **Open** the lid [2].\nI hope this helps!", ["Open the lid."]),
        ("According to the documents, it is blue (passage 2).", ["it is blue."]),
        ("No, it costs 5 euros.", ["it costs 5 euros."]),
        ("Hope this helps, and delivery takes 2 days.", ["Hope this helps, and delivery takes 2 days."]),
        ("No.", []),
        ("", []),
    ],
)
def test_claims(answer, claims):
    read = read_answer(answer)
    assert [statement.text for statement in read.statements] == claims
    assert not read.refusal


def test_the_evidence_for_a_japanese_claim_is_its_own_sentence_as_it_was_written():
    evidence = SentenceIndex("", ["売店は九時に開きます。自転車の持ち込みは無料です。犬は乗れません。"])
    assert evidence.check("自転車なら有料ですよ。").pair.text == "自転車の持ち込みは無料です。"


def test_a_thai_claim_shares_no_word_with_a_sentence_that_only_has_its_letters():
    evidence = SentenceIndex("", ["ร้านเปิดเก้าโมง"])
    assert evidence.best_sentence("ห้ามสูบบุหรี่") is None
    assert evidence.best_sentence("เปิดกี่โมง") == "ร้านเปิดเก้าโมง"


@pytest.mark.parametrize("greeting", ["Hi there!", "こんにちは", "안녕하세요"])
def test_a_greeting_is_small_talk_in_any_script(greeting):
    event = make_event(query=greeting, answer="The shop is open today.", retrieval_status="skipped")
    assert without_encoder(event, read_answer(event.answer)).value is None


def test_evidence_is_gathered_from_anywhere_and_marked():
    filler = " ".join(f"Bin {number} holds washers." for number in range(500))
    evidence = SentenceIndex("Opening hours?", ["The shop opens at nine.", filler, "It closes at five."])
    pair = evidence.check("The shop opens at 9 and closes at midnight.").pair
    assert pair.text == "The shop opens at nine. It closes at five."
    assert pair.subject_marks[pair.subject.index("9")] == Mark.PHRASE_IN_EVIDENCE
    assert pair.subject_marks[pair.subject.index("midnight")] == Mark.NOWHERE


def test_only_a_whole_sentence_is_verbatim():
    evidence = SentenceIndex("", ["It is false that the shop opens at nine. Parking is free."])
    assert evidence.check("parking is free").verbatim
    assert not evidence.check("The shop opens at nine.").verbatim


def test_words_are_compared_in_their_normal_form():
    assert content_keys("Five refunds aren't 1,000") == content_keys("5 refunded, never 1000")


@pytest.mark.parametrize(
    ("text", "foreign"),
    [
        ("Возврат возможен в течение 30 дней.", True),
        ("Die Rückgabe ist innerhalb von 30 Tagen möglich.", True),
        ("Puede pedir un reembolso en los 30 días.", True),
        ("Wie lange gilt die Garantie?", True),
        ("Quanto costa la spedizione?", True),
        ("Charles de Gaulle flew to Los Angeles.", False),
        ("The sign says 出口, which means exit.", False),
        ("30 days", False),
        ("Zuri Kamande", False),
    ],
)
def test_foreign_text(text, foreign):
    assert is_english(text) != foreign


def test_a_text_is_cut_once_in_a_batch_and_forgotten_after_it():
    text = "The shop opens at nine. It closes at five."
    with one_batch():
        first = sentences(text)
        assert sentences(text) is first
    assert sentences(text) == first
    assert sentences(text) is not first


@pytest.mark.parametrize("text", ["", "?!", "It isn't 1,200.50 EUR, 2x_y.", " Café ’til 9 "])
def test_marks_lie_on_the_characters_of_their_words(text):
    own = words(text)
    marks = list(range(1, len(own.keys) + 1))
    spread = own.spread(marks)
    marked = ["".join(c for c, m in zip(text, spread, strict=True) if m == mark) for mark in marks]
    assert marked == own.spellings == words(f"{text} é").spellings[:-1]
    assert own.gather(spread) == marks
