"""Synthetic training rows from a corpus, after ARES (Saad-Falcon et al., 2024)."""

import csv
import json
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from monitor.config.judges import JudgeSettings
from monitor.errors import MonitorError
from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE, DIMENSIONS, Event
from monitor.events.files.tables import disarm_formula
from monitor.judges.card import find_embedder
from monitor.judges.models.embedder import Embedder
from monitor.judges.models.runtime import Runtime
from monitor.judges.text.evidence import SentenceIndex
from monitor.judges.text.words import content_keys
from monitor.terminal import progress_bar
from monitor.training.synthetic.corpus import FEWEST_PASSAGES
from monitor.training.synthetic.corruptions import Rewriter
from monitor.training.synthetic.drafts import Draft, Shot, write_drafts
from monitor.training.synthetic.negatives import (
    NEIGHBOURS,
    Vectors,
    claim_twins,
    nearest,
    swapped_answers,
    synthetic,
)
from monitor.training.synthetic.writers import Writer

_SAMPLE_OF_EACH_KIND = 5
_GROUNDED = 0.7  # The share of an answer's words that its passage and question must hold.
_TERSE_WORDS = 6
_EMBEDDED_AT_ONCE = 256


@dataclass(frozen=True, slots=True)
class Outcome:
    kept: int
    kinds: Counter[str]
    sample: Path


def synthesise(
    passages: Sequence[str],
    writer: Writer,
    out: Path,
    settings: JudgeSettings,
    *,
    questions: int,
    shots: Sequence[Shot] = (),
    seed: int = 0,
) -> Outcome:
    rng = random.Random(seed)
    order = rng.sample(range(len(passages)), len(passages))
    journal = out.with_name(f"{out.stem}.journal")
    drafts = write_drafts(
        passages, [order[n % len(order)] for n in range(questions)], writer, shots, seed, journal
    )
    drafts = list(
        {draft.query.casefold(): draft for draft in drafts if _is_grounded(draft, passages)}.values()
    )
    embedder = Embedder(find_embedder(settings), settings, Runtime.choose(settings))
    vectors = _embed(embedder, [draft.query for draft in drafts])
    retrieved = nearest(vectors, _embed(embedder, passages), NEIGHBOURS) if drafts else np.empty((0, 1), int)
    kept = [index for index, draft in enumerate(drafts) if retrieved[index, 0] == draft.passage]
    if not kept:
        raise MonitorError(f"none of {questions} questions retrieved its own passage: try a better --model")

    rewriter = Rewriter(passages, rng)
    events = [_event(index, drafts[index], passages[drafts[index].passage], rewriter) for index in kept]
    rows = list(swapped_answers(events, vectors[kept]))
    for index, event in zip(kept, events, strict=True):
        near = [passages[other] for other in retrieved[index, 1:]]
        rows += _context_rows(event, drafts[index], near, passages, rng)
        rows += _answer_rows(event, drafts[index], rewriter, rng)
    _write_rows(out, rows)
    sample = out.with_name(f"{out.stem}-sample.csv")
    _write_sample(sample, rows, rng)
    journal.unlink()
    return Outcome(len(kept), Counter(row.metadata["synthetic"] for row in rows), sample)


def _is_grounded(draft: Draft, passages: Sequence[str]) -> bool:
    said, asked = content_keys(draft.answer), content_keys(draft.query)
    held = content_keys(passages[draft.passage])
    return bool(asked and (said - asked) & held) and len(said & (held | asked)) >= _GROUNDED * len(said)


def _embed(embedder: Embedder, texts: Sequence[str]) -> Vectors:
    vectors = []
    with progress_bar("Embedding", len(texts), "texts") as bar:
        for start in range(0, len(texts), _EMBEDDED_AT_ONCE):
            vectors += embedder.embed(texts[start : start + _EMBEDDED_AT_ONCE])
            bar.update(len(vectors) - bar.n)
    return np.array(vectors, dtype=np.float32)


def _event(number: int, draft: Draft, passage: str, rewriter: Rewriter) -> Event:
    """Makes an event of a draft. An answer of a few words is replaced by the sentence that it comes from."""
    answer = draft.answer
    if len(answer.split()) < _TERSE_WORDS:
        answer = rewriter.reword(SentenceIndex(draft.query, [passage]).best_sentence(answer) or answer)
    return Event(
        id=f"synthetic-{number}",
        query=draft.query,
        answer=answer,
        contexts=(passage,),
        labels={ANSWER_FAITHFULNESS: 1},
        metadata={"group": f"passage-{draft.passage}"},
    )


def _context_rows(
    event: Event, draft: Draft, near: Sequence[str], passages: Sequence[str], rng: random.Random
) -> Iterator[Event]:
    yield synthetic(event, "own-context", {CONTEXT_RELEVANCE: 1}, "", event.contexts or ())
    answer = content_keys(draft.answer) - content_keys(draft.query)
    for kind, others in (("near-miss", near), ("random-context", rng.sample(passages, FEWEST_PASSAGES))):
        if wrong := next((other for other in others if not answer <= content_keys(other)), None):
            yield synthetic(event, kind, {CONTEXT_RELEVANCE: 0}, "", [wrong])


def _answer_rows(event: Event, draft: Draft, rewriter: Rewriter, rng: random.Random) -> Iterator[Event]:
    contexts = event.contexts or ()
    yield synthetic(event, "answer", {ANSWER_FAITHFULNESS: 1, ANSWER_RELEVANCE: 1}, draft.answer, contexts)
    yield from claim_twins(event, rewriter, rng)
    if len(content_keys(draft.guess) - content_keys(" ".join([*contexts, draft.query]))) >= 2:
        rewritten = f"{event.answer.rstrip('.')}. {draft.guess}"
        fault = len(rewritten) - len(draft.guess), len(rewritten)
        yield synthetic(event, "unfaithful-rewrite", {ANSWER_FAITHFULNESS: 0}, rewritten, contexts, fault)


def _write_rows(out: Path, rows: Sequence[Event]) -> None:
    fields = ("id", "query", "contexts", "answer", "labels", "metadata")
    out.write_text("".join(json.dumps({name: getattr(row, name) for name in fields}) + "\n" for row in rows))


def _write_sample(path: Path, rows: Sequence[Event], rng: random.Random) -> None:
    shown: Counter[str] = Counter()
    with path.open("w", newline="", encoding="utf-8-sig", errors="replace") as file:
        table = csv.writer(file)
        table.writerow(["id", "synthetic", "query", "context", "answer", *(f"{d}_label" for d in DIMENSIONS)])
        for row in rng.sample(rows, len(rows)):
            kind = row.metadata["synthetic"]
            shown[kind] += 1
            if shown[kind] <= _SAMPLE_OF_EACH_KIND:
                texts = map(disarm_formula, (row.query, "\n\n".join(row.contexts or ()), row.answer))
                table.writerow([row.id, kind, *texts, *(row.labels.get(d) for d in DIMENSIONS)])
