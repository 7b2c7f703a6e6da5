"""Training rows that differ from true ones in a single detail, which public labels seldom show a reader."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from monitor.events.event import ANSWER_RELEVANCE, CONTEXT_RELEVANCE, Event
from monitor.judges.text.languages import is_english, width
from monitor.judges.text.layout import as_prose
from monitor.judges.text.sentences import sentence_spans, sentences
from monitor.judges.text.words import content_keys
from monitor.training.synthetic.corruptions import Rewriter
from monitor.training.synthetic.negatives import synthetic
from monitor.training.synthetic.spans import changed_span

_LONGEST_CLAIM = 260
_LONGEST_PASSAGE = 1000
_RETRIEVED = 8  # Passages of other events.
_CHANGED_SHARE = 0.6
_DIGITS = re.compile(r"[0-9]+")
_CODE = re.compile(r"`[^`\n]+`")
_IDENTIFIER = re.compile(r"[a-z][a-z_]{3,}")


def one_change(task: str, events: Sequence[Event]) -> Iterator[Event]:
    """Faithful answers, most of them with one sentence made wrong."""
    rng = random.Random(0)
    faithful = [event for event in events if event.labels[task]]
    rewriter = Rewriter([context for event in faithful for context in event.contexts or ()], rng)
    names = [name for e in faithful for code in _CODE.findall(e.answer) for name in _IDENTIFIER.findall(code)]
    for event in faithful:
        answer, context = event.answer, " ".join(map(as_prose, event.contexts or ()))
        spans, any_word = sentence_spans(answer), is_english(answer) and rng.random() < 0.65
        changes = [
            (start, end, wrong)
            for start, end in rng.sample(spans, len(spans))
            if (claim := answer[start:end])
            and (
                wrong := _renamed(claim, context, names, rng)
                or (rewriter.corrupt(claim, context) if any_word else _renumbered(claim, context, rng))
            )
        ]
        if not changes or rng.random() > _CHANGED_SHARE:
            yield event
            continue
        start, end, wrong = max(changes[:2], key=lambda change: bool(re.search(r"[0-9`]", change[2])))
        metadata = {
            **event.metadata,
            "unsupported_spans": [[start + at for at in changed_span(answer[start:end], wrong)]],
        }
        yield replace(
            event, answer=answer[:start] + wrong + answer[end:], labels={task: 0}, metadata=metadata
        )


def among_others(task: str, events: Sequence[Event]) -> Iterator[Event]:
    """With the other events' passages that a search would find too, where a wrong word may well occur."""
    rng = random.Random(0)
    keys = {context: content_keys(context) for event in events for context in event.contexts or ()}
    for event in events:
        own, said = event.contexts or (), content_keys(f"{event.query} {event.answer}")
        others = sorted((text for text in keys if text not in own), key=lambda text: -len(keys[text] & said))
        contexts = [*own, *others[:_RETRIEVED]]
        yield replace(event, contexts=tuple(rng.sample(contexts, len(contexts))))


def across_languages(task: str, events: Sequence[Event]) -> Iterator[Event]:
    """XQuAD's passages are translations of each other, so a sentence of one answers from all of them."""
    rng = random.Random(0)
    translations, neighbours = defaultdict(list), defaultdict(list)
    for event in events:
        translations[event.id.split("-", 2)[2]].append(event)
        if "short_answer" in event.metadata:
            neighbours[event.contexts].append(event.metadata["short_answer"])
    for event in events:
        versions = translations[event.id.split("-", 2)[2]]
        in_english = [each for each in versions if each.metadata["language"] == "en"]
        contexts = rng.choice(rng.choice([[event], in_english or versions, versions])).contexts or ()
        if width(contexts[0]) > _LONGEST_PASSAGE:
            continue
        if task == CONTEXT_RELEVANCE:
            yield replace(event, contexts=contexts)
        elif short := event.metadata.get("short_answer"):
            passage = (event.contexts or ())[0]
            parts = [part for part in sentences(passage) if width(part) <= _LONGEST_CLAIM]
            true = rng.choice([short, *[part for part in parts if short in part][:1] * 3])
            if task == ANSWER_RELEVANCE:
                false = [part for part in parts if short not in part]
            else:
                false = [
                    true.replace(short, other)
                    for other in neighbours[event.contexts]
                    if other not in true and short not in other and _is_number(other) == _is_number(short)
                ]
                false = [wrong] if (wrong := _renumbered(true, passage, rng)) else false
            if false:
                label = int(rng.random() < 0.55)
                yield synthetic(
                    event, "translated", {task: label}, true if label else rng.choice(false), contexts
                )


def _is_number(text: str) -> bool:
    return bool(_DIGITS.search(text))


def _renumbered(claim: str, context: str, rng: random.Random) -> str | None:
    known = _DIGITS.findall(context)
    if not (found := [match for match in _DIGITS.finditer(claim) if match[0] in known]):
        return None
    match = rng.choice(found)
    value = int(match[0])
    near = [value + rng.randint(1, 9), abs(value - rng.randint(1, 9)), value * rng.choice((2, 3, 10))]
    others = [str(other) for other in (*near, *rng.sample(known, 1)) if str(other) not in claim]
    return claim[: match.start()] + rng.choice(others) + claim[match.end() :] if others else None


def _renamed(claim: str, context: str, names: Sequence[str], rng: random.Random) -> str | None:
    own = [name for code in _CODE.findall(claim) for name in _IDENTIFIER.findall(code) if name in context]
    others = [name for name in names if name not in context] if own else []
    return claim.replace(rng.choice(own), rng.choice(others)) if others else None
