"""Rows that only the shipped judges learn from."""

import numpy as np
import pytest
import torch

from dev.distilling import taught
from dev.near_misses import among_others
from monitor.events.event import ANSWER_FAITHFULNESS
from monitor.judges.text.pairs import Pair
from monitor.training.examples import Example, Target
from monitor.training.finetune import _loss
from tests.fakes import make_event

SPANS = [[0], [1], [2]]
ROW = Example(Pair("Bikes go free", "Bikes pay."), (Target(0, (0, 1, 2)),))


def pull(row, logits):
    """Which way, and how hard, training moves each piece's log-odds."""
    own = torch.tensor(logits, requires_grad=True)
    _loss(own, SPANS, row.targets).backward()
    return (-own.grad).tolist()


def test_a_teacher_adds_nothing_where_the_student_agrees_and_takes_nothing_from_the_labels():
    logits = [3.0, 1.0, -1.0]
    assert pull(taught(ROW, np.array(logits)), logits) == pytest.approx(pull(ROW, logits), abs=1e-6)


def test_a_teacher_says_which_word_of_a_faulty_answer_is_wrong():
    right, _, wrong = pull(taught(ROW, np.array([5.0, 5.0, -5.0])), [1.0, 0.0, 1.0])
    assert wrong < 0 < right


def test_an_event_among_others_keeps_its_passage_and_gains_the_likest():
    events = [make_event(contexts=(f"Aisle {number} is swept.",)) for number in range(20)]
    events += [make_event(query="Bikes?", contexts=(text,)) for text in ("Bikes go free.", "Bikes pay.")]
    *_, last = among_others(ANSWER_FAITHFULNESS, events)
    assert {"Bikes go free.", "Bikes pay."} < set(last.contexts)
    assert len(last.contexts) < len(events)
