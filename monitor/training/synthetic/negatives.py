"""Synthetic events whose labels are known by construction."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, Event
from monitor.judges.text.answers import read_answer
from monitor.judges.text.sentences import Span, sentences
from monitor.judges.text.words import content_keys
from monitor.training.synthetic.corruptions import Rewriter
from monitor.training.synthetic.spans import changed_span

Vectors = NDArray[np.float32]

NEIGHBOURS = 50
_SENTENCE_WORDS = range(5, 28)
_SAME_QUESTION = 0.85  # The cosine above which two questions may well share an answer.
_BLOCK = 256


def synthetic(
    source: Event,
    kind: str,
    labels: dict[str, int],
    answer: str,
    contexts: Sequence[str],
    fault: Span | None = None,
) -> Event:
    metadata = {"synthetic": kind, "group": source.metadata.get("group", source.query)}
    if fault:
        metadata["unsupported_spans"] = [list(fault)]
    return replace(
        source,
        id=f"{source.id}-{kind}",
        answer=answer,
        contexts=tuple(contexts),
        labels=labels,
        metadata=metadata,
    )


def claim_twins(event: Event, rewriter: Rewriter, rng: random.Random) -> Iterator[Event]:
    """A true one-sentence answer, and the same with one thing wrong, so that style is no clue."""
    contexts = event.contexts or ()
    context = " ".join(contexts)
    quoted = [
        sentence
        for passage in contexts
        for sentence in sentences(passage)
        if len(sentence.split()) in _SENTENCE_WORDS and sentence[0].isupper() and sentence.endswith(".")
    ]
    known = content_keys(context)
    statements = read_answer(event.answer).statements if event.labels.get(ANSWER_FAITHFULNESS) else ()
    own = [
        statement.text
        for statement in statements
        if len(statement.text.split()) in _SENTENCE_WORDS and len(content_keys(statement.text) - known) <= 3
    ]
    if own and rng.random() < 0.6:
        true = rng.choice(own)
    elif quoted:
        sentence = rng.choice(quoted)
        true = (rng.random() < 0.15 and rewriter.fragment(sentence)) or rewriter.reword(sentence)
    else:
        return
    if wrong := rewriter.corrupt(true, context):
        yield synthetic(event, "reworded", {ANSWER_FAITHFULNESS: 1}, true, contexts)
        yield synthetic(
            event, "contradicted", {ANSWER_FAITHFULNESS: 0}, wrong, contexts, changed_span(true, wrong)
        )


def nearest(vectors: Vectors, among: Vectors, count: int) -> NDArray[np.intp]:
    """For each vector, the indices of the most similar others, the closest first."""
    blocks = (vectors[start : start + _BLOCK] @ among.T for start in range(0, len(vectors), _BLOCK))
    return np.concatenate([np.argsort(-block, kind="stable")[:, :count].copy() for block in blocks])


def similar_questions(events: Sequence[Event], vectors: Vectors) -> Iterator[tuple[Event, Event]]:
    """Each event with the one whose question is most like its own, but not the same one in other words."""
    for index, (event, row) in enumerate(zip(events, nearest(vectors, vectors, NEIGHBOURS), strict=True)):
        for other in row:
            shares_passage = set(event.contexts or ()) & set(events[other].contexts or ())
            if not shares_passage and vectors[index] @ vectors[other] < _SAME_QUESTION:
                yield event, events[other]
                break


def swapped_answers(events: Sequence[Event], vectors: Vectors) -> Iterator[Event]:
    """Each event as it is, and with the answer to a similar question, as ARES builds its negatives."""
    for event, other in similar_questions(events, vectors):
        contexts = [*(event.contexts or ()), *(other.contexts or ())]
        yield synthetic(event, "own-answer", {ANSWER_RELEVANCE: 1}, event.answer, contexts)
        yield synthetic(event, "swapped-answer", {ANSWER_RELEVANCE: 0}, other.answer, contexts)
