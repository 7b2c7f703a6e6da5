"""The recipe of the fast profile's judges: a small reader for faithfulness, and a reranker for relevance."""

import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dev import readers
from dev.asides import with_asides
from dev.near_misses import one_change
from dev.readers import EXPLANATIONS, SHORT, VALIDATION_SHARE, Part, Source
from dev.written.chat import CHAT, LONG_ANSWERS, LONG_CHAT, OWN_WORDS
from monitor.config.judges import JudgeSettings
from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE, Event
from monitor.judges.card import READER_FORMAT, RERANKER, Blueprint, Card, Reader, find_embedder, write_card
from monitor.judges.hub import locate
from monitor.judges.loading import Loader
from monitor.judges.models.embedder import Embedder
from monitor.judges.models.runtime import Runtime
from monitor.judges.text.answers import read_answer
from monitor.judges.text.sentences import sentences
from monitor.judges.text.words import content_keys
from monitor.training.calibration import calibrate
from monitor.training.datasets import read_labelled
from monitor.training.examples import split_by_group
from monitor.training.synthetic.negatives import (
    Vectors,
    similar_questions,
    swapped_answers,
    synthetic,
)

_CALIBRATION_FILES = ("ragtruth_qa_train.jsonl", "expertqa_claims.jsonl", "clapnq_dev.jsonl")
_SHORTEST_OPENING = 40  # Characters.
_SETTINGS = JudgeSettings(profile="fast")
READER = Part(
    "reader",
    ".",
    "MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33@262ae02f29173eec1c250f90804dc7edc677dcff",
    Reader(format=READER_FORMAT),
    [
        Source(ANSWER_FAITHFULNESS, CHAT, 8400, 130),
        Source(ANSWER_FAITHFULNESS, OWN_WORDS, 2480, 100),
        Source(ANSWER_FAITHFULNESS, LONG_CHAT, 190, 30),
        Source(ANSWER_FAITHFULNESS, LONG_ANSWERS, 780, 80),
        Source(ANSWER_FAITHFULNESS, "ragtruth_qa_train.jsonl", 2780, 200),
        Source(ANSWER_FAITHFULNESS, "more/ragtruth_extra_train.jsonl.gz", 60, 0),
        Source(ANSWER_FAITHFULNESS, "more/attributionbench_dev.jsonl.gz", 480, 50),
        Source(ANSWER_FAITHFULNESS, "more/factcheck_bench.jsonl.gz", 510, 0),
        Source(ANSWER_FAITHFULNESS, SHORT, 3650, 100),
        Source(ANSWER_FAITHFULNESS, EXPLANATIONS, 200, 0),
        Source(ANSWER_FAITHFULNESS, "ragtruth_qa_train.jsonl", 80, 0, one_change),
        Source(ANSWER_FAITHFULNESS, CHAT, 350, 0, with_asides),
    ],
    english_only=True,
    distilled=True,
    rank=48,
)


def one_answer_a_question(events: Sequence[Event]) -> tuple[list[Event], Vectors]:
    """Whole answers that state something, with their questions' vectors. ExpertQA's are single claims."""
    whole = (e for e in events if not e.id.startswith("expertqa") and read_answer(e.answer).statements)
    chosen = list({event.query: event for event in whole}.values())
    embedder = Embedder(find_embedder(_SETTINGS), _SETTINGS, Runtime.choose(_SETTINGS))
    return chosen, np.stack(embedder.embed([event.query for event in chosen]))


def answer_rows(events: Sequence[Event]) -> list[Event]:
    """Swapped answers, and sentences of the contexts that are true but beside the point."""
    chosen, vectors = one_answer_a_question(events)
    rows = list(swapped_answers(chosen, vectors))
    rng = random.Random(0)
    for event in chosen[::2]:
        contexts = event.contexts or ()
        asked, said = content_keys(event.query), content_keys(event.answer)
        parts = [(part, content_keys(part)) for context in contexts for part in sentences(context)]
        asides = [
            p for p, keys in parts if len(keys) > 4 and not keys & asked and 4 * len(keys & said) < len(keys)
        ]
        if asides:
            rows.append(synthetic(event, "aside", {ANSWER_RELEVANCE: 0}, rng.choice(asides), contexts))
        if (
            len(first := read_answer(event.answer).statements[0].text) > _SHORTEST_OPENING
            and first[-1] == "."
        ):
            rows.append(synthetic(event, "opening", {ANSWER_RELEVANCE: 1}, first, contexts))
    return rows


def context_rows(events: Sequence[Event]) -> list[Event]:
    """CLAPNQ as people labelled it, and faithfully answered questions with their own and others' contexts."""
    rows = [event for event in events if CONTEXT_RELEVANCE in event.labels]
    answered = [event for event in events if event.labels.get(ANSWER_FAITHFULNESS)]
    for event, other in similar_questions(*one_answer_a_question(answered)):
        rows.append(synthetic(event, "own-context", {CONTEXT_RELEVANCE: 1}, "", event.contexts or ()))
        rows.append(synthetic(event, "near-miss", {CONTEXT_RELEVANCE: 0}, "", (other.contexts or ())[:1]))
    return rows


def build(data: Path, out: Path, checkpoints: Path) -> None:
    readers.build(READER, data, out, checkpoints)
    events = [event for name in _CALIBRATION_FILES for event in read_labelled(data / name)]
    _, validation = split_by_group(events, VALIDATION_SHARE)
    for dimension, rows in ((CONTEXT_RELEVANCE, context_rows), (ANSWER_RELEVANCE, answer_rows)):
        # The reranker learnt relevance from far more data than there is here, so its weights are kept.
        card = Card(dimension=dimension, base=RERANKER, subject_first=True, english_only=True)
        start = Blueprint(card, locate(RERANKER), delta=None, version="")
        calibration = calibrate(Loader(_SETTINGS).part(start), rows(validation))
        write_card(out / dimension, card.model_copy(update={"calibration": calibration}))
