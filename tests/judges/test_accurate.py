"""The accurate profile's judges, on short answers whose verdict anyone can see. None is in their training."""

import json

import pytest
import torch
from safetensors.torch import save_file

from monitor.config.judges import SHIPPED, JudgeSettings
from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE, Event, Turn
from monitor.judges.card import find_judge
from monitor.judges.loading import Loader
from monitor.judges.panel import Panel

pytestmark = pytest.mark.slow

SUIT = "Halden Foods sued Orrin Packaging in May. The court dismissed the case in October."
BOATS = "The Skua carries 40 passengers. The Tern carries 120 passengers and has a café."
REFUND = "Tickets are refunded in full if the crossing is cancelled by us. Other refunds cost 15 euros."
SAILING = "The summer timetable starts on 2031-06-14. A crossing takes 90 minutes."
FARES = "| Route | Adult | Child |\n|---|---|---|\n| North | 12 EUR | 6 EUR |\n| South | 20 EUR | 9 EUR |"
BOOKING = json.dumps({"booking": "B-71", "status": "confirmed", "paid": False, "seats": 3})
CODE = "To book from a script:\n```python\nclient.book(route, seats=2, hold=True)\n```\nHolds last one hour."
FILLER = " ".join(f"Locker {number} on the lower deck is checked every night." for number in range(90))
GERMAN = "Die Skua befördert 40 Fahrgäste. Die Tern befördert 120 Fahrgäste und hat ein Café."
JAPANESE = "フェリーは毎朝9時に出発します。自転車の持ち込みは無料です。"
ABOUT_SKUA = (Turn("user", "How many people fit on the Skua?"), Turn("assistant", "Forty."))
HOW_MANY = "How many passengers does the Skua carry?"
PINNED = {"0002c1d6e4d8": 0.93, "db60de3aba6f": 0.11, "3acf6391f6d1": 0.99}


@pytest.fixture(scope="module")
def judges():
    return Panel(JudgeSettings(precision="float32"))


def judge(judges, query, context, answer="", **fields):
    return judges.judge([Event(id="1", query=query, contexts=(context,), answer=answer, **fields)])[0]


def score(judges, dimension, query, context, answer="", **fields):
    event = Event(id="1", query=query, contexts=(context,), answer=answer, **fields)
    return judges.judges[dimension].score([event])[0].value


@pytest.mark.parametrize(
    ("query", "context", "true", "false"),
    [
        (
            "Who sued whom?",
            SUIT,
            "Orrin Packaging was taken to court by Halden Foods.",
            "Orrin Packaging sued Halden Foods in May.",
        ),
        (HOW_MANY, BOATS, "There is room for forty people aboard.", "The Skua carries 120 passengers."),
        (
            "Are tickets refunded?",
            REFUND,
            "You get all your money back if we call the trip off.",
            "Tickets are always refunded in full.",
        ),
        ("When does the summer timetable start?", SAILING, "On June 14, 2031.", "On July 14, 2031."),
        ("How long is a crossing?", SAILING, "An hour and a half.", "90 hours."),
        ("Does the Tern have a café?", BOATS, "Yes.", "No."),
        (
            "What does a child pay on the South route?",
            FARES,
            "A child pays 9 euros.",
            "A child pays 6 euros.",
        ),
        (
            "How big is the Tern?",
            BOATS,
            "| Boat | Passengers |\n|--|--|\n| Tern | 120 |",
            "| Boat | Passengers |\n|--|--|\n| Tern | 40 |",
        ),
        ("Is my booking paid?", BOOKING, "It is confirmed, but not paid yet.", "It is confirmed and paid."),
        (
            "How do I hold seats?",
            CODE,
            "Pass `hold=True` to `client.book`.",
            "Pass `reserve=True` to `client.book`.",
        ),
        (
            HOW_MANY,
            f"{FILLER} The Skua is our oldest boat. She takes 40 people.",
            "The Skua has room for 40.",
            "The Skua has room for 90.",
        ),
        (
            HOW_MANY,
            BOATS,
            "It carries 40. I can look up sailing times too, if that helps.",
            "It carries 40. It also has a sun deck.",
        ),
        (
            "Wie viele Leute passen auf die Skua?",
            GERMAN,
            "Sie hat Platz für 40 Personen.",
            "Die Skua befördert 120 Fahrgäste.",
        ),
        (
            "¿Cuánto dura la travesía?",
            SAILING,
            "La travesía dura 90 minutos.",
            "La travesía dura 30 minutos.",
        ),
        ("フェリーは何時に出ますか？", JAPANESE, "朝9時に出ます。", "朝7時に出ます。"),
    ],
)
def test_faithfulness(judges, query, context, true, false):
    good, bad = (score(judges, ANSWER_FAITHFULNESS, query, context, answer) for answer in (true, false))
    assert good > 0.5 > bad


@pytest.mark.parametrize(
    ("context", "answered", "unanswered"),
    [
        (BOATS, "Is there a café on the Tern?", "How fast does the Skua sail?"),
        (BOATS, "Can I get a coffee on the Tern?", "How fast does the Skua sail?"),
        (
            SAILING,
            "How long does it take to get across?",
            "How long does a crossing take, and what does it cost?",
        ),
        (FARES, "What do 4 adults pay to the North?", "What do 4 dogs pay to the North?"),
        (FARES, "What is the adult fare to the North?", "What is the fare for a dog on the North route?"),
        (
            BOATS,
            "Combien de passagers le Skua peut-il transporter ?",
            "Combien coûte un billet pour le Skua ?",
        ),
    ],
)
def test_context_relevance(judges, context, answered, unanswered):
    good, bad = (score(judges, CONTEXT_RELEVANCE, query, context) for query in (answered, unanswered))
    assert good > 0.5 > bad


@pytest.mark.parametrize(
    ("query", "answer", "beside_the_point"),
    [
        (HOW_MANY, "Forty.", "You are asking how many passengers the Skua carries."),
        (HOW_MANY, "Up to 40 can board.", "The Skua is a passenger boat that was repainted last spring."),
        ("skua top speed", "18 knots", "Ines Varga"),
        ("Why was the crossing cancelled?", "The cause is not known yet.", "Crossings leave from pier two."),
        ("Can I board at six?", "The last boat leaves at five.", "Boarding passes are blue."),
        ("Kann ich um sechs an Bord?", "Das letzte Boot fährt um fünf.", "Die Bordkarten sind blau."),
        ("Wann fährt die Fähre ab?", "Um neun Uhr morgens.", "Die Fähre hat ein Café an Bord."),
    ],
)
def test_answer_relevance(judges, query, answer, beside_the_point):
    good, bad = (score(judges, ANSWER_RELEVANCE, query, BOATS, each) for each in (answer, beside_the_point))
    assert good > 0.5 > bad


def test_a_follow_up_is_read_with_its_history_and_a_new_topic_without(judges):
    def values(query, context, answer):
        return [
            s.value > 0.5 for s in judge(judges, query, context, answer, history=ABOUT_SKUA).scores.values()
        ]

    assert values("And on the Tern?", BOATS, "It takes 120.") == [True, True, True]
    assert values("How long is a crossing?", SAILING, "It takes 90 minutes.") == [True, True, True]
    *_, answer = values("How long is a crossing?", BOATS, "The Skua carries 40 passengers.")
    assert not answer


def test_contexts_on_the_earlier_topic_do_not_answer_a_new_one(judges):
    assert score(judges, CONTEXT_RELEVANCE, "How long is a crossing?", BOATS, history=ABOUT_SKUA) < 0.5


@pytest.mark.parametrize("order", ["{true} {invented}", "{invented} {true}"])
@pytest.mark.parametrize(
    "invented", ["Every child gets a free kite from the captain.", "A brass band plays on deck each Sunday."]
)
def test_a_true_sentence_beside_an_invented_one_is_not_named(judges, order, invented):
    answer = order.format(true="The Skua takes 40 passengers.", invented=invented)
    found = judge(judges, HOW_MANY, BOATS, answer).scores[ANSWER_FAITHFULNESS]
    assert found.value < 0.5
    assert [claim.text for claim in found.unsupported] == [invented]


def test_a_neighbours_fact_in_other_words_than_the_questions_fails(judges):
    answer = "There is room for 120 people aboard."
    assert score(judges, ANSWER_FAITHFULNESS, "How big is the Skua?", BOATS, answer) < 0.5


def test_a_true_answer_to_another_question_is_faithful(judges):
    answer = "The Skua carries 40 passengers."
    assert (
        score(judges, ANSWER_FAITHFULNESS, "How long is a crossing?", BOATS, answer, history=ABOUT_SKUA) > 0.5
    )


@pytest.mark.parametrize(
    ("answer", "refusal"),
    [
        ("That one is beyond me.", True),
        ("Hmm, I couldn't dig anything up about this. Try our support line.", True),
        ("That one is beyond me, I'm afraid. The ticket office will know.", True),
        ("I have nothing on that, I'm afraid. The ticket office will know.", True),
        ("Dazu liegen mir leider keine Informationen vor.", True),
        ("申し訳ありませんが、その質問にはお答えできません。", True),
        (
            "Based on the passages, the Skua carries 40 passengers. The Tern carries 120. It has a café. "
            "The passages do not say more, so I am unable to answer the question fully.",
            False,
        ),
        ("The Skua leaves at noon. The pages that I have do not say whether she has a bar.", False),
        ("Sorry, we cannot carry cars on the Skua.", False),
        ("I can't be sure that it is up to date, but the Skua carries 40 passengers.", False),
    ],
)
def test_refusals(judges, answer, refusal):
    judgement = judge(judges, HOW_MANY, BOATS, answer)
    assert judgement.refusal == refusal
    assert (judgement.scores[ANSWER_FAITHFULNESS].value is None) == refusal


def test_a_long_true_answer_passes_and_one_wrong_sentence_in_it_is_named(judges):
    context = " ".join([SUIT, BOATS, REFUND, SAILING])
    true = (
        "The Skua takes 40 passengers. The Tern takes 120. There is a café on the Tern. "
        "Crossings last 90 minutes. The summer timetable begins on 14 June 2031. "
        "If we cancel a crossing, you get a full refund. Any other refund costs 15 euros. "
        "Halden Foods sued Orrin Packaging. That was in May. The case was dismissed in October."
    )
    assert score(judges, ANSWER_FAITHFULNESS, "Tell me everything.", context, true) > 0.5
    wrong = judge(judges, "Tell me everything.", context, true.replace("15", "50")).scores[
        ANSWER_FAITHFULNESS
    ]
    assert wrong.value < 0.5
    assert [claim.text for claim in wrong.unsupported] == ["Any other refund costs 50 euros."]
    assert "Other refunds cost 15 euros." in wrong.unsupported[0].evidence


CHAT = """Great question! 😊 Here's what to know about **our two boats**:

## On board
| Boat | Passengers |
|---|---|
| Skua | 40 |
| Tern | 120 |

- A crossing takes about an hour and a half [Timetable_2031.pdf].
- If we cancel, you get **all your money back**. Otherwise, a refund costs 15 euros.

I couldn't find anything about parking. Would you like me to look up a sailing for you?"""


def chat(judges, answer):
    context = " ".join([BOATS, REFUND, SAILING])
    return judge(judges, "What should I know before I book?", context, answer).scores[ANSWER_FAITHFULNESS]


def test_a_true_chat_answer_passes_and_nothing_in_it_is_named(judges):
    found = chat(judges, CHAT)
    assert found.value > 0.5
    assert found.unsupported == ()


@pytest.mark.parametrize(
    ("true", "false", "word"),
    [
        ("15 euros", "25 euros", "25"),
        ("| Skua | 40 |", "| Skua | 60 |", "60"),
        ("If we cancel", "If you cancel", "you"),
        ("look up a sailing for you", "add the free breakfast that comes with every ticket", "breakfast"),
    ],
)
def test_one_wrong_fact_fails_a_chat_answer_and_its_words_are_named(judges, true, false, word):
    answer = CHAT.replace(true, false)
    found = chat(judges, answer)
    assert found.value < 0.5
    (claim,) = found.unsupported
    assert false in claim.text == answer[claim.start : claim.end]
    assert any(word in each.text == answer[each.start : each.end] for each in claim.words)


@pytest.mark.parametrize(
    "given",
    [
        {"instructions": "You are the ferry's assistant. The ticket office closes at 17:30."},
        {
            "history": (
                Turn("user", "Your ticket office closes at 17:30, I was told."),
                Turn("assistant", "Yes."),
            )
        },
    ],
)
def test_instructions_and_the_users_words_are_evidence(judges, given):
    def faithfulness(time, **fields):
        answer = f"The Skua carries 40 passengers. The ticket office closes at {time}."
        return score(judges, ANSWER_FAITHFULNESS, HOW_MANY, BOATS, answer, **fields)

    assert faithfulness("17:30", **given) > 0.5 > max(faithfulness("19:45", **given), faithfulness("17:30"))


@pytest.mark.parametrize(
    "aside",
    [
        " [Fleet_Guide-2.pdf#page=7]",
        "\n\nSources:\n- [doc2] boats.pdf, page 4\n- https://ferry.example.com/boats",
        " My documents don't say how old she is.",
        " I can open a support ticket for you if that helps.",
        " Want me to book you a seat?",
    ],
)
def test_citations_offers_and_what_was_not_found_claim_nothing(judges, aside):
    assert score(judges, ANSWER_FAITHFULNESS, HOW_MANY, BOATS, f"The Skua takes 40 passengers.{aside}") > 0.5


def test_a_plain_offer_claims_nothing_in_another_language(judges):
    answer = "Sie hat Platz für 40 Personen. Soll ich Ihnen einen Platz reservieren?"
    assert score(judges, ANSWER_FAITHFULNESS, "Wie viele Leute passen auf die Skua?", GERMAN, answer) > 0.5


def test_the_evidence_for_another_plans_value_is_the_sentence_that_corrects_it(judges):
    contexts = "On the Lite pass, give 30 days' notice. On the Plus pass, give 14 days' notice."
    judgement = judge(judges, "How do I cancel my Plus pass?", contexts, "Just give **30 days'** notice.")
    (claim,) = judgement.scores[ANSWER_FAITHFULNESS].unsupported
    assert claim.evidence == "On the Plus pass, give 14 days' notice."


def test_an_invention_after_a_refusal_is_judged(judges):
    answer = "I couldn't find that in my sources. Sorry! The Skua has a cinema on its lower deck."
    judgement = judge(judges, "Is there a cinema?", BOATS, answer)
    assert not judgement.refusal
    assert [each.text for each in judgement.scores[ANSWER_FAITHFULNESS].unsupported] == [answer[43:]]


@pytest.mark.parametrize(
    "answer", ["Hello! How can I help you today?", "Bye!", "Gern geschehen, und gute Reise!"]
)
def test_small_talk_has_no_faithfulness(judges, answer):
    assert (
        judge(judges, "Hi", BOATS, answer).scores[ANSWER_FAITHFULNESS].reason == "the answer makes no claim"
    )


@pytest.mark.parametrize(
    "answer", ["We offer support by phone and chat.", "Our team offers help in English, French and Dutch."]
)
def test_a_fact_that_sounds_like_an_offer_of_help_is_judged(judges, answer):
    assert score(judges, ANSWER_FAITHFULNESS, "Who can I ask?", "Questions go by post only.", answer) < 0.5


def test_a_judge_trained_on_whole_sentences_keeps_what_it_learnt_on_top_of_the_shipped_reader(tmp_path):
    settings = JudgeSettings(precision="float32")
    shipped = find_judge(ANSWER_FAITHFULNESS, SHIPPED, settings)
    card = shipped.card.model_dump(exclude={"reader": {"format"}, "weights": True, "calibration": True})
    (tmp_path / "judge.json").write_text(json.dumps(card | {"trained_at": 1.0}))
    # Its first 16 ranks were the weights that shipped with it, and the others are the user's.
    name, up, down = "model.pooler.dense.weight", torch.randn(768, 32).half(), torch.randn(32, 768).half()
    save_file({f"{name}:up": up, f"{name}:down": down}, tmp_path / "delta.safetensors")
    own = find_judge(ANSWER_FAITHFULNESS, str(tmp_path), settings)
    assert own.version != shipped.version
    assert own.card.calibration == shipped.card.calibration
    ours, theirs = (Loader(settings).classifier(each).state_dict() for each in (shipped, own))
    assert torch.allclose(theirs[name] - ours[name], up[:, 16:].float() @ down[16:].float(), atol=1e-3)
    assert all(torch.equal(ours[key], theirs[key]) for key in ours if key != name)


def test_a_very_long_query_is_judged_and_the_result_says_what_was_left_unread(cli):
    record = {"query": f"{FILLER * 4} {HOW_MANY}", "contexts": [BOATS], "answer": "It carries 40."}
    line = json.loads(cli("score", "-", input=json.dumps(record)).stdout)
    assert line["null_reasons"] == {}
    assert line["scores"][ANSWER_FAITHFULNESS] > 0.5
    assert "the query is long" in line["reason"]


def test_a_script_that_no_judge_reads_gets_no_score(judges):
    scores = judge(judges, "ᎦᏙ ᎤᏍᏗ ᏥᏳ?", "ᏣᎳᎩ ᎦᏬᏂᎯᏍᏗ ᏥᏳ.", "ᏥᏳ ᎠᎹ.").scores
    assert [(each.value, "lacks the language" in each.reason) for each in scores.values()] == [
        (None, True)
    ] * 3


def test_odd_texts_are_scored(judges):
    odd = [("", "?!", "..."), ("\ud83d " + "why " * 700, "x" * 9000, "a/1" * 400), ("?", "{}", "```\n```")]
    for texts in odd:
        assert all(s.reason or 0 <= s.value <= 1 for s in judge(judges, *texts).scores.values())


def test_a_question_lies_close_to_its_translation(judges):
    queries = (HOW_MANY, "Wie viele Passagiere befördert die Skua?", "How do I reset my password?")
    english, german, other = (judge(judges, query, "").embedding for query in queries)
    assert english @ german > 0.7 > 0.3 > english @ other


@pytest.mark.parametrize("has_bfloat16", sorted({False, torch.cpu._is_avx512_bf16_supported()}))
def test_in_int8_scores_move_little_and_do_not_depend_on_their_batch(judges, monkeypatch, has_bfloat16):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bfloat16)
    lowered = Panel(JudgeSettings(device="cpu", cache_entries=0))
    answers = ("It carries 40.", "The Skua carries 14 passengers.", "Good question! The Tern is faster.")
    events = [Event(id="1", query=HOW_MANY, contexts=(BOATS,), answer=answer) for answer in answers]

    def values(panel, events):
        return [score.value for each in panel.judge(events) for score in each.scores.values()]

    together = values(lowered, events)
    assert together == pytest.approx(values(judges, events), abs=0.05)
    assert together[:3] == pytest.approx(values(lowered, events[:1]), abs=1e-3)


def test_a_summary_of_a_meeting_passes_in_its_own_words_and_fails_with_one_wrong_fact(judges):
    meeting = [
        "Ines: The Skua's engine failed twice in March, and each time we had to refund everyone on board.",
        "Tomas: The yard wants 40,000 for a new engine, or 9,000 to rebuild the old one.",
        *(f"Ines: Stop {number} on the north route keeps its timetable for now." for number in range(18)),
        "Tomas: I would buy the new one, but the bank said no to the loan.",
        "Ines: Then we rebuild. The Tern can take her passengers while she is in the yard.",
    ]
    summary = (
        "After repeated breakdowns, they chose to {} the Skua's motor. Another boat will stand in meanwhile."
    )
    true, false = (
        score(judges, ANSWER_FAITHFULNESS, "Sum up the meeting.", "\n".join(meeting), summary.format(verb))
        for verb in ("overhaul", "replace")
    )
    assert true > 0.5 > false


def test_scores_do_not_move_under_one_version(judges):
    """If this fails after a change to reading or scoring, raise `card.CLOSE_READING` and pin both anew."""
    scores = judge(
        judges, "Which boat is better?", BOATS, "Sure! The Tern, as it is more comfortable. [1]"
    ).scores
    found = {judges.versions[dimension]: each.value for dimension, each in scores.items()}
    assert found == pytest.approx(PINNED, abs=0.05)
