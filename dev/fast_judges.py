"""The recipe of the fast profile's judges."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from monitor.config.judges import JudgeSettings
from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE, DIMENSIONS, Event
from monitor.judges.card import RERANKER, Blueprint, Card, find_embedder, write_card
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
from monitor.training.finetune import Recipe
from monitor.training.synthetic.corruptions import Rewriter
from monitor.training.synthetic.negatives import (
    Vectors,
    claim_twins,
    similar_questions,
    swapped_answers,
    synthetic,
)
from monitor.training.train import TrainingPlan, train_judge

FILES = ("ragtruth_qa_train.jsonl", "expertqa_claims.jsonl", "clapnq_dev.jsonl")
VALIDATION_SHARE = 0.15
_SHORTEST_OPENING = 40  # Characters.
_SETTINGS = JudgeSettings(profile="fast")


def withheld_evidence(event: Event, rng: random.Random) -> Iterator[Event]:
    """Makes an unfaithful event by removing the passage that supports one sentence of the answer."""
    contexts = event.contexts or ()
    statements = read_answer(event.answer).statements if event.labels.get(ANSWER_FAITHFULNESS) else ()
    if len(contexts) < 2 or not statements:
        return
    claim = rng.choice(statements).text
    said = content_keys(claim) - content_keys(event.query)
    source, *others = sorted(contexts, key=lambda context: -len(said & content_keys(context)))
    lost = (said & content_keys(source)) - content_keys(" ".join(others))
    if len(lost) >= 3 and 2 * len(lost) >= len(said):
        yield synthetic(event, "withheld", {ANSWER_FAITHFULNESS: 0}, claim, others, (0, len(claim)))


def split_data(folder: Path) -> tuple[list[Event], list[Event]]:
    """The training and validation events. No test file is opened."""
    events = [event for name in FILES for event in read_labelled(folder / name)]
    return split_by_group(events, VALIDATION_SHARE)


def twins(events: Sequence[Event], seed: int) -> list[Event]:
    rng = random.Random(seed)
    rewriter = Rewriter([context for event in events for context in event.contexts or ()], rng)
    return [twin for event in events for twin in claim_twins(event, rewriter, rng)]


def faithfulness_plan(training: list[Event], validation: list[Event]) -> TrainingPlan:
    # CLAPNQ's answers were written from their passages, so they are faithful by construction.
    training = [
        replace(event, labels={ANSWER_FAITHFULNESS: 1}) if ANSWER_FAITHFULNESS not in event.labels else event
        for event in training
    ]
    # Only RAGTruth's labels say which sentence is at fault, so only they are worth a second pass.
    marked = [event for event in training if event.id.startswith("ragtruth")]
    others = [event for event in training if not event.id.startswith("ragtruth")]
    rng = random.Random(0)
    epochs = []
    for half in (0, 1):
        withheld = [row for event in marked[half::2] for row in withheld_evidence(event, rng)]
        epochs.append([*marked, *others[half::2], *twins(training[half::2], seed=half + 1), *withheld])
    return TrainingPlan(epochs, [*validation, *twins(validation[::3], seed=0)], Recipe(learning_rate=1e-4))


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
    training, validation = split_data(data)
    for dimension in DIMENSIONS:
        card = Card(dimension=dimension, base=RERANKER, subject_first=True, english_only=True)
        start = Blueprint(card, locate(RERANKER), delta=None, version="")
        if dimension == ANSWER_FAITHFULNESS:
            train_judge(
                start, faithfulness_plan(training, validation), out / dimension, checkpoints, _SETTINGS
            )
        else:
            # The reranker learnt relevance from far more data than there is here, so its weights are kept.
            rows = context_rows if dimension == CONTEXT_RELEVANCE else answer_rows
            calibration = calibrate(Loader(_SETTINGS).part(start), rows(validation))
            write_card(out / dimension, card.model_copy(update={"calibration": calibration}))
