"""Which sentences the second reader gets, and how much its verdict counts. The readers are scripted."""

import random

import numpy as np
import pytest
from scipy.special import logit

from monitor.events.event import ANSWER_FAITHFULNESS
from monitor.judges.card import Calibration, Card
from monitor.judges.reader_scoring import ReaderJudge
from monitor.judges.text.passes import LARGE_ROOM, Passes, stated
from monitor.judges.text.reading import WordReading
from monitor.training.calibration import calibrate
from tests.fakes import make_event

ANSWER = "Bikes go free. Dogs pay half. Cars pay double. Prams stay below."


class Scripted:
    """Gives these words these log-odds, and is sure of all others."""

    def __init__(self, **verdicts):
        self.verdicts, self.calls = verdicts, 0

    def logits(self, pairs):
        return [-9.0] * len(pairs)

    def span_logits(self, pairs):
        self.calls += len(pairs)
        return [np.array([self.verdicts.get(p.subject[a:b], 12.0) for a, b in p.spans]) for p in pairs]


def judge(first, second, weight=0.75):
    card = Card(dimension=ANSWER_FAITHFULNESS, base="any", calibration=Calibration(second_weight=weight))
    return ReaderJudge(card, first, WordReading(), Passes(LARGE_ROOM), second)


def score(first, second):
    event = make_event(contexts=("Fares.",), answer=ANSWER)
    return judge(first, second).score([event], [stated(ANSWER)])[0]


def test_a_doubt_is_confirmed_and_the_second_readers_words_are_named():
    found = score(Scripted(Dogs=0.5), Scripted(half=-4))
    assert logit(found.value) == pytest.approx(0.25 * 0.5 + 0.75 * -4, abs=0.01)
    assert [words.text for claim in found.unsupported for words in claim.words] == ["half"]


def test_a_doubt_is_cleared():
    found = score(Scripted(Dogs=-1), Scripted(Dogs=3))
    assert logit(found.value) == pytest.approx(0.25 * -1 + 0.75 * 3, abs=0.01)
    assert found.unsupported == ()


def test_a_sentence_that_the_first_reader_condemns_can_be_cleared_too():
    assert score(Scripted(Dogs=-6), Scripted(Dogs=4)).value > 0.5


def test_what_the_first_reader_surely_passes_is_not_read_again():
    second = Scripted(Dogs=-4)
    assert logit(score(Scripted(Dogs=4), second).value) == pytest.approx(4, abs=0.01)
    assert not second.calls


def test_the_two_worst_sentences_are_read_again_in_one_pass_and_a_third_keeps_its_verdict():
    second = Scripted()
    found = score(Scripted(Bikes=-1.5, Dogs=-1, Prams=-1.8), second)
    assert [claim.text for claim in found.unsupported] == ["Dogs pay half."]
    assert second.calls == 1


def test_in_a_long_answer_a_fault_is_found_behind_several_needless_doubts():
    event = make_event(contexts=("Fares.",), answer=f"{ANSWER} Cats sleep.{' Good news.' * 19}")
    first = Scripted(Bikes=-2, Dogs=-2, Cars=-2, Prams=-2, Cats=1)
    (found,) = judge(first, Scripted(Cats=-4)).score([event], [stated(event.answer)])
    assert [claim.text for claim in found.unsupported] == ["Cats sleep."]


@pytest.mark.parametrize(
    ("knows", "rows", "low", "high"),
    [("first", 400, 0, 0.2), ("second", 400, 0.8, 1), ("second", 8, 0.4, 0.6)],
)
def test_enough_labels_give_the_weight_to_the_reader_that_agrees_with_them(knows, rows, low, high):
    rng = random.Random(0)
    labels = {str(number): number % 2 for number in range(1000, 1000 + rows)}
    right = {word: label - 1 + rng.uniform(-1, 1) for word, label in labels.items()}
    noise = {word: rng.uniform(-2, 1) for word in labels}
    readers = [Scripted(**right), Scripted(**noise)]
    events = [
        make_event(contexts=("Fares.",), answer=f"It costs {word}.", labels={ANSWER_FAITHFULNESS: label})
        for word, label in labels.items()
    ]
    own = judge(*(readers if knows == "first" else readers[::-1]), weight=0.5)
    assert low <= calibrate(own, events).second_weight <= high


@pytest.mark.parametrize("added", ["Bikes travel free with helmets.", "Bikes need helmets and locks."])
@pytest.mark.parametrize(("added_are_good", "lowers"), [(False, True), (True, False)])
def test_labels_can_make_new_words_lower_a_score_but_never_raise_it(added, added_are_good, lowers):
    kept = "Bikes travel free on ferries."  # As long as the others, since length is a doubt too.
    events = [
        make_event(contexts=(kept,), answer=answer, labels={ANSWER_FAITHFULNESS: int(good)})
        for answer, good in [(kept, not added_are_good), (added, added_are_good)] * 50
    ]
    own = judge(Scripted(Bikes=3), Scripted())
    own.card = own.card.model_copy(update={"calibration": calibrate(own, events)})
    of_kept, of_added = (each.value for each in own.score(events[:2]))
    assert of_added < 0.5 < of_kept if lowers else of_added == of_kept


def test_labels_on_answers_that_need_no_reader_leave_the_calibration_as_it_was():
    own = judge(Scripted(), Scripted())
    events = [make_event(contexts=(), answer=ANSWER, labels={ANSWER_FAITHFULNESS: 0})]
    assert calibrate(own, events) == own.card.calibration
