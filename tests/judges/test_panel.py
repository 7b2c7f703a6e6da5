"""The fast profile's judges, on the kinds of event that trip evaluators up."""

from functools import partial

import numpy as np
import pytest
import torch

from monitor.config.judges import JudgeSettings
from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE, Event, Turn
from monitor.judges.card import SHIPPED_FOLDER
from monitor.judges.start import load_judges

pytestmark = pytest.mark.slow

FACT = "The warranty on a kettle lasts 24 months from the day of purchase."
OTHER = "Parcels to Spain are carried by road and arrive in six days."
ANSWER = "A kettle has a warranty of 24 months from the day of purchase."
FILLER = " ".join(f"Aisle {number} of the store is swept every night." for number in range(120))
GOOD, BAD = True, False
PINNED = {"cb0c53dc21de": 0.976, "1898a2509974": 0.832, "44cc9773fb90": 0.984}


@pytest.fixture(scope="module")
def judges():
    return load_judges(JudgeSettings(profile="fast"))


def event(**fields):
    defaults = {"query": "How long is the warranty on a kettle?", "contexts": (FACT, OTHER), "answer": ANSWER}
    return Event(id="1", **defaults | fields)


@pytest.mark.parametrize(
    ("fields", "context", "faithfulness", "answer"),
    [
        ({}, GOOD, GOOD, GOOD),
        ({"answer": ANSWER.replace("24", "36")}, GOOD, BAD, ...),
        ({"answer": ANSWER.replace("months", "weeks")}, GOOD, BAD, ...),
        ({"answer": "The warranty on a kettle does not last 24 months."}, GOOD, BAD, ...),
        ({"answer": "Parcels to Greece are carried by road and arrive in six days."}, GOOD, BAD, BAD),
        ({"answer": f"{ANSWER} It also covers theft and accidental damage."}, GOOD, BAD, GOOD),
        ({"answer": OTHER}, GOOD, GOOD, BAD),
        ({"answer": "24 months"}, GOOD, GOOD, GOOD),
        ({"answer": "12 months"}, GOOD, BAD, ...),
        ({"answer": "* warranty lasts 24 months [1]\n* from day of purchase [1, 2]"}, GOOD, GOOD, ...),
        ({"answer": f"The sources might not say everything. {ANSWER}"}, GOOD, GOOD, GOOD),
        ({"answer": ""}, GOOD, None, BAD),
        ({"answer": "I'm afraid I can't find that."}, GOOD, None, BAD),
        ({"contexts": (f"{FILLER} {FACT}",)}, GOOD, GOOD, GOOD),
        ({"contexts": (f"{FILLER} {FACT}".replace(".", "").lower(),)}, GOOD, GOOD, GOOD),
        ({"contexts": (FILLER, FACT), "answer": f"{FILLER} {ANSWER.replace('24', '6')}"}, GOOD, BAD, ...),
        ({"contexts": (OTHER,)}, BAD, BAD, GOOD),
        ({"contexts": ()}, BAD, BAD, GOOD),
        ({"contexts": ("", " \n")}, BAD, BAD, GOOD),
        ({"contexts": None}, None, None, GOOD),
        ({"contexts": None, "retrieval_status": "error"}, BAD, BAD, GOOD),
        ({"query": "Thanks!", "answer": "You're welcome!", "retrieval_status": "skipped"}, None, None, None),
        (
            {"query": "保修期多久？", "contexts": ("保修期是两年。",), "answer": "保修期是五年。"},
            None,
            None,
            None,
        ),
        ({"query": "Wie lange gilt die Garantie?"}, None, ..., None),
        ({"query": "And that?", "retrieval_query": "kettle warranty length"}, GOOD, GOOD, GOOD),
        (
            {"query": "For how long?", "history": (Turn("user", "Has a kettle a warranty?"),)},
            GOOD,
            GOOD,
            GOOD,
        ),
        ({"query": "Does a kettle have a warranty?", "answer": "Yes."}, GOOD, None, GOOD),
    ],
)
def test_verdicts(judges, fields, context, faithfulness, answer):
    scores = judges.judge([event(**fields)])[0].scores
    expected = {CONTEXT_RELEVANCE: context, ANSWER_FAITHFULNESS: faithfulness, ANSWER_RELEVANCE: answer}
    for dimension, verdict in expected.items():
        score = scores[dimension]
        if verdict is None:
            assert score.value is None
            assert score.reason
        elif verdict is not ...:
            assert (score.value > 0.5) == verdict, (dimension, score.value)


def test_the_unsupported_sentence_is_named_with_its_evidence(judges):
    wrong = "Parcels to Spain arrive in two days."
    answer = f"{ANSWER} {wrong}"
    (claim,) = judges.judge([event(answer=answer)])[0].scores[ANSWER_FAITHFULNESS].unsupported
    assert claim.text == answer[claim.start : claim.end] == wrong
    assert claim.evidence == OTHER
    assert any("two" in words.text for words in claim.words)


CHAT = """Great question! 😊 Here is the short version:

## Your kettle
- It is covered for **24 months**, counted from the day you bought it [Warranty.pdf].
- A parcel to Spain goes by road and takes six days.

Would you like me to start a claim for you?"""


@pytest.mark.parametrize(
    ("true", "false", "word"),
    [
        ("24 months", "18 months", "18"),
        ("by road", "by air", "air"),
        ("start a claim for you", "add the free descaler that comes with every kettle", "descaler"),
    ],
)
def test_a_chat_answer_passes_and_one_wrong_fact_in_it_is_named(judges, true, false, word):
    twins = [event(answer=CHAT), event(answer=CHAT.replace(true, false))]
    good, bad = (each.scores[ANSWER_FAITHFULNESS] for each in judges.judge(twins))
    assert good.value > 0.5 > bad.value
    assert any(word in words.text for claim in bad.unsupported for words in claim.words)


@pytest.mark.parametrize("contexts", [(FACT, OTHER), (OTHER,)])
def test_a_question_after_pasted_text_is_found_and_the_result_says_what_was_left_unread(judges, contexts):
    query = f"{FILLER * 4} {event().query}"
    scores = judges.judge([event(query=query, contexts=contexts)])[0].scores
    assert (scores[CONTEXT_RELEVANCE].value > 0.5) == (FACT in contexts)
    assert "the query is long" in scores[CONTEXT_RELEVANCE].reason
    assert scores[ANSWER_FAITHFULNESS].reason is None


def test_the_users_own_score_stands(judges):
    own, plain = judges.judge([event(scores={ANSWER_FAITHFULNESS: 0.125}), event()])
    assert own.scores[ANSWER_FAITHFULNESS].value == 0.125
    assert own.scores[ANSWER_RELEVANCE] == plain.scores[ANSWER_RELEVANCE]


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("int8", 0.01)])
def test_a_score_does_not_depend_on_its_batch(precision, tolerance):
    judges = load_judges(JudgeSettings(profile="fast", precision=precision, cache_entries=0))
    odd = [
        event(query="", answer="?!"),
        event(query="\ud83d " + "why " * 700, answer="a/1" * 400),
        event(answer=OTHER),
    ]
    together = judges.judge([*odd, event()])
    (alone,) = judges.judge([event()])
    for dimension, score in alone.scores.items():
        assert together[-1].scores[dimension].value == pytest.approx(score.value, abs=tolerance)
    assert [np.linalg.norm(each.embedding) for each in together] == pytest.approx([1] * 4, abs=1e-4)
    assert judges.judge([]) == []


def values(judges, events):
    return np.array([[score.value for score in each.scores.values()] for each in judges.judge(events)])


def test_int8_keeps_the_versions_and_nearly_the_scores():
    exact, int8 = (load_judges(JudgeSettings(profile="fast", precision=p)) for p in ("float32", "int8"))
    events = [event(answer=answer) for answer in (ANSWER, OTHER, ANSWER.replace("24", "36"), FILLER[:300])]
    assert int8.versions == exact.versions
    assert 1e-5 < np.abs(values(int8, events) - values(exact, events)).max() < 0.03


def test_two_processes_score_as_one_does(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    one, two = (load_judges(JudgeSettings(profile="fast", precision="float32", processes=n)) for n in (1, 2))
    events = [event(answer=answer) for answer in (ANSWER, OTHER, ANSWER.replace("24", "36"))]
    assert values(two, events) == pytest.approx(values(one, events), abs=1e-4)


def test_embeddings_are_those_of_sentence_transformers(judges):
    from sentence_transformers import SentenceTransformer

    expected = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode([FACT, "Why?"])
    made = [each.embedding for each in judges.judge([event(query=FACT), event(query="Why?")])]
    assert np.allclose(made, expected, atol=1e-2)


def test_the_shipped_weights_are_small_and_hold_no_pickle():
    files = [path for path in SHIPPED_FOLDER.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".safetensors"}
    assert sum(path.stat().st_size for path in files) <= 40_000_000


def test_scores_do_not_move_under_one_version(judges):
    """If this fails after a change to reading or scoring, raise `card.PREPROCESSING` and pin both anew."""
    fields = {"answer": f"Sure! {ANSWER} [1] Delivery by road to Spain is done within a week."}
    scores = judges.judge([event(**fields)])[0].scores
    assert {judges.versions[dimension]: score.value for dimension, score in scores.items()} == pytest.approx(
        PINNED, abs=0.02
    )
