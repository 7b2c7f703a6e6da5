"""A reader's faithfulness: from its verdict on every token to a score, and to the words that are wrong."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import mul
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from monitor.events.event import Event
from monitor.judges.card import Calibration, Card
from monitor.judges.judgement import Claim, Score, Words
from monitor.judges.scoring import LARGEST_LOGIT, OVERFLOW, Judge, answer_logit, to_blame
from monitor.judges.text.answers import Answer, Statement
from monitor.judges.text.evidence import SentenceIndex
from monitor.judges.text.marks import doubts
from monitor.judges.text.pairs import Logits, PairScorer
from monitor.judges.text.passages import BETWEEN_PASSAGES
from monitor.judges.text.passes import Pass, Passes
from monitor.judges.text.reading import Reading
from monitor.judges.text.sentences import Span
from monitor.judges.text.words import content_keys

_NEARLY_AS_BAD = 1.5  # Log-odds. Words this close to a sentence's worst share the blame.
# The second reader takes several times as long for a token, so it gets only what the first doubts.
_SURELY_RIGHT = 2.0  # The first reader's log-odds.
_FEWEST_READ_AGAIN, _MOST_READ_AGAIN = 2, 6  # Sentences.


class Sentence(NamedTuple):
    """As the last reader to read it saw it."""

    statement: Statement
    read: Pass
    pieces: list[Span]
    logits: Logits  # One for each piece.
    first: float  # The first reader's verdict on its worst piece.
    doubts: tuple[float, ...]  # From the marks of the first pass.

    def verdict(self, second_weight: float) -> float:
        return self.first + second_weight * (_worst(self.logits) - self.first)

    def calibrated(self, by: Calibration) -> float:
        doubt: float = sum(map(mul, by.doubt_slopes, self.doubts))
        return by.slope * self.verdict(by.second_weight) + doubt + by.intercept


class ReaderJudge(Judge):
    def __init__(
        self,
        card: Card,
        scorer: PairScorer,
        reading: Reading,
        passes: Passes,
        second: PairScorer | None = None,
    ) -> None:
        super().__init__(card, scorer, reading)
        self.passes, self._second = passes, second

    def sentences(self, events: Sequence[Event], answers: Sequence[Answer]) -> list[Score | list[Sentence]]:
        """The verdicts on each answer, or the score that needs none."""
        work = list(map(self.passes.first, events, answers))
        found = _read(self.scorer, [[] if isinstance(passes, Score) else passes for passes in work])
        if self._second:
            again = _read(self._second, list(map(self._second_passes, events, found)))
            for first, second in zip(found, again, strict=True):
                for key, each in second.items():
                    first[key] = each._replace(first=first[key].first, doubts=first[key].doubts)
        return [
            passes if isinstance(passes, Score) else list(own.values())
            for passes, own in zip(work, found, strict=True)
        ]

    def _second_passes(self, event: Event, sentences: dict[Statement, Sentence]) -> list[Pass]:
        worst = sorted(sentences.values(), key=lambda each: each.first)[: read_again(len(sentences))]
        doubted = [each.statement for each in worst if each.first < _SURELY_RIGHT]
        return self.passes.second(event, doubted, worst[0].read.passages) if doubted else []

    def _faithfulness(self, events: Sequence[Event], answers: Sequence[Answer]) -> list[Score]:
        return [
            read if isinstance(read, Score) else self._score(event, read)
            for event, read in zip(events, self.sentences(events, answers), strict=True)
        ]

    def _score(self, event: Event, sentences: list[Sentence]) -> Score:
        calibration = self.card.calibration
        own = np.array([each.calibrated(calibration) for each in sentences])
        if not np.isfinite(own).all():
            return OVERFLOW
        value, support = float(expit(answer_logit(own, calibration))), expit(own).tolist()
        unsupported = (_claim(event, sentences[i], support[i]) for i in to_blame(value, support))
        return Score(value, unsupported=tuple(unsupported))


def read_again(sentences: int) -> int:
    """How many sentences the second reader may get. A wrong fact is nearly always in the worst quarter."""
    return min(max(sentences // 4, _FEWEST_READ_AGAIN), _MOST_READ_AGAIN)


def _read(reader: PairScorer, work: list[list[Pass]]) -> list[dict[Statement, Sentence]]:
    """The sentences of each answer's passes."""
    pairs = [read.pair for passes in work for read in passes]
    logits = dict(zip(pairs, reader.span_logits(pairs), strict=True))

    def sentences(passes: list[Pass]) -> Iterator[Sentence]:
        for read in passes:
            for statement in read.statements:
                if own := list(read.within(statement.start, statement.end)):
                    found = logits[read.pair][own]
                    marks = [read.pair.subject_marks[read.pair.spans[i][0]] for i in own]
                    pieces = [read.pieces[i] for i in own]
                    yield Sentence(statement, read, pieces, found, _worst(found), doubts(marks))

    return [{each.statement: each for each in sentences(passes)} for passes in work]


def _worst(logits: Logits) -> float:
    return float(logits.min(initial=LARGEST_LOGIT))


def _claim(event: Event, sentence: Sentence, support: float) -> Claim:
    answer, statement, words = event.answer, sentence.statement, []
    judged = [
        (span, logit)
        for span, logit in zip(sentence.pieces, sentence.logits, strict=True)
        if answer[span[0]].isalnum()
    ]
    worst = min((logit for _, logit in judged), default=0)
    limit = max(worst + _NEARLY_AS_BAD, worst / 2)
    for is_wrong, run in groupby(judged, lambda each: each[1] <= limit):
        if is_wrong:
            spans = [span for span, _ in run]
            words.append(Words(answer[spans[0][0] : spans[-1][1]], spans[0][0], spans[-1][1]))
    passages = sentence.read.pair.text.split(BETWEEN_PASSAGES)
    # A wrong value would find the near-duplicate that it came from, and not the sentence that corrects it.
    edges = [statement.start, *(edge for each in words for edge in (each.start, each.end)), statement.end]
    rest = " ".join(answer[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    wanted = rest if content_keys(rest) else statement.text
    evidence = SentenceIndex(event.query, passages).check(wanted).pair.text
    return Claim(statement.text, statement.start, statement.end, support, evidence, tuple(words))
