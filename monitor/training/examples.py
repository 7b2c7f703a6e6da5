"""Labelled events as the pairs that an encoder learns from."""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import NamedTuple

from monitor.events.event import ANSWER_FAITHFULNESS, Event
from monitor.judges.judgement import Score
from monitor.judges.reader_scoring import ReaderJudge
from monitor.judges.scoring import Judge
from monitor.judges.text.answers import Answer, Statement
from monitor.judges.text.close_reading import DECLINES, ONLY_CHATS, CloseReading, opening
from monitor.judges.text.pairs import Pair, PairScorer
from monitor.judges.text.passes import Pass
from monitor.judges.text.reading import ClaimCheck, claim_checks

_LEAST_OVERLAP = 3  # Characters that a claim must share with an unsupported span.
_ON_ALL = 0.3
_ON_THE_REST = 0.1  # Of a faulty sentence. It only keeps the blame on the wrong words.


class Target(NamedTuple):
    """A label for some of a pair's spans, and how much it counts for their worst token and for all."""

    label: float  # 1 is good and 0 is bad. A teacher's verdict lies between.
    spans: tuple[int, ...] = (0,)
    on_worst: float = 1.0
    on_all: float = 0.0


class Example(NamedTuple):
    pair: Pair
    targets: tuple[Target, ...]


def labelled(pair: Pair, label: int) -> Example:
    return Example(pair, (Target(label),))


def split_by_group(events: Iterable[Event], share: float) -> tuple[list[Event], list[Event]]:
    """Training and validation events. Those of one `metadata.group`, or else one query, stay together."""
    sides: tuple[list[Event], list[Event]] = ([], [])
    for event in events:
        group = str(event.metadata.get("group", event.query)).encode(errors="replace")
        sides[int.from_bytes(hashlib.sha256(group).digest()[:4]) < share * 2**32].append(event)
    return sides


def examples(judge: Judge, events: Sequence[Event], answers: Sequence[Answer] | None = None) -> list[Example]:
    """Makes training pairs. If no claim or window is marked as a label's cause, the judge picks one."""
    dimension, read = judge.card.dimension, answers or judge.answers(events)
    if dimension == ANSWER_FAITHFULNESS and isinstance(judge, ReaderJudge):
        passes = map(judge.passes.first, events, read)
        made = (token_examples(*each, judge.scorer) for each in zip(events, passes, strict=True))
    elif dimension == ANSWER_FAITHFULNESS:
        claims = map(claim_checks, events, read)
        made = (claim_examples(e, own, judge.scorer) for e, own in zip(events, claims, strict=True))
    else:
        windows = judge.reading.windows(dimension, events, read)
        labels = (event.labels[dimension] for event in events)
        made = (
            _window_examples(label, own, judge.scorer) for label, own in zip(labels, windows, strict=True)
        )
    return list(dict.fromkeys(example for own in made for example in own))


def refusal_examples(judge: Judge, events: Sequence[Event]) -> list[Example]:
    """The own verdicts of a reader that finds refusals and small talk. It would unlearn that without them."""
    if not isinstance(judge.reading, CloseReading):
        return []
    texts = dict.fromkeys(filter(None, (opening(event.answer) for event in events)))
    pairs = [
        Pair(hypothesis, text) for text, hypothesis in zip(texts, cycle([DECLINES, DECLINES, ONLY_CHATS]))
    ]
    return [
        labelled(pair, int(logit > 0)) for pair, logit in zip(pairs, judge.scorer.logits(pairs), strict=True)
    ]


def claim_examples(event: Event, claims: Score | list[ClaimCheck], scorer: PairScorer) -> list[Example]:
    if isinstance(claims, Score):
        return []
    claims = [claim for claim in claims if not claim.check.verbatim]
    if event.labels[ANSWER_FAITHFULNESS]:
        return [labelled(claim.check.pair, 1) for claim in claims]
    if spans := event.metadata.get("unsupported_spans"):
        return [labelled(claim.check.pair, int(not touches(claim.statement, spans))) for claim in claims]
    return _likeliest_cause([claim.check.pair for claim in claims], 0, scorer)


def token_examples(event: Event, passes: Score | list[Pass], scorer: PairScorer) -> list[Example]:
    """Some token of each fault must be bad, and every token of each clean sentence good."""
    if isinstance(passes, Score):
        return []
    faults = [] if event.labels[ANSWER_FAITHFULNESS] else event.metadata.get("unsupported_spans") or []
    if not (faults or event.labels[ANSWER_FAITHFULNESS]):
        if len(passes) > 1:
            worst = [logits.min() for logits in scorer.span_logits([each.pair for each in passes])]
            passes = [passes[worst.index(min(worst))]]
        return [Example(read.pair, (Target(0, tuple(range(len(read.pieces)))),)) for read in passes]
    found = []
    for read in passes:
        targets = [
            Target(0, own, on_all=_ON_ALL) for start, end in faults if (own := read.within(start, end))
        ]
        wrong = {index for target in targets for index in target.spans}
        for statement in read.statements:
            own = read.within(statement.start, statement.end)
            if rest := tuple(index for index in own if index not in wrong):
                targets.append(
                    Target(1, own, on_all=_ON_ALL) if rest == own else Target(1, rest, 0, _ON_THE_REST)
                )
        found.append(Example(read.pair, tuple(targets)))
    return found


def _window_examples(label: int, pairs: Score | list[Pair], scorer: PairScorer) -> list[Example]:
    if isinstance(pairs, Score):
        return []
    return _likeliest_cause(pairs, 1, scorer) if label else [labelled(pair, 0) for pair in pairs[:3]]


def _likeliest_cause(pairs: list[Pair], label: int, scorer: PairScorer) -> list[Example]:
    if len(pairs) > 1:
        logits = scorer.logits(pairs)
        pairs = [pairs[logits.index(max(logits) if label else min(logits))]]
    return [labelled(pair, label) for pair in pairs]


def touches(statement: Statement, spans: Sequence[Sequence[int]]) -> bool:
    first, last = statement.start, statement.end
    return any(
        min(end, last) - max(start, first) >= min(_LEAST_OVERLAP, last - first, end - start)
        for start, end in spans
    )
