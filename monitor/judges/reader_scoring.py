"""A reader's faithfulness: from its verdict on every token to a score, and to the words that are wrong."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from scipy.special import logit as log_odds

from monitor.events.event import Event
from monitor.judges.card import Card
from monitor.judges.judgement import Claim, Score, Words
from monitor.judges.scoring import LARGEST_LOGIT, OVERFLOW, Judge, answer_logit, to_blame
from monitor.judges.text.answers import Answer, Statement
from monitor.judges.text.close_reading import CloseReading
from monitor.judges.text.evidence import SentenceIndex
from monitor.judges.text.pairs import Logits, PairScorer
from monitor.judges.text.passages import BETWEEN_PASSAGES
from monitor.judges.text.sentences import Span

_LONG_ANSWER = 200  # Characters.
_NEARLY_AS_BAD = 1.5  # Log-odds. Words this close to a sentence's worst share the blame.


class Sentence(NamedTuple):
    statement: Statement
    evidence: str  # All that it was read with.
    pieces: list[Span]
    logits: Logits  # One for each piece.

    @property
    def worst(self) -> float:
        return float(self.logits.min(initial=LARGEST_LOGIT))


class ReaderJudge(Judge):
    reading: CloseReading

    def __init__(self, card: Card, scorer: PairScorer, reading: CloseReading, fast: Judge | None) -> None:
        super().__init__(card, scorer, reading)
        self._fast = fast

    def sentences(self, events: Sequence[Event], answers: Sequence[Answer]) -> list[Score | list[Sentence]]:
        """The verdicts on each answer, or the score that needs none."""
        work = list(map(self.reading.passes, events, answers))
        pairs = [read.pair for passes in work if isinstance(passes, list) for read in passes]
        logits = dict(zip(pairs, self.scorer.span_logits(pairs), strict=True))
        return [
            passes
            if isinstance(passes, Score)
            else [
                Sentence(
                    statement, read.pair.text, [read.pieces[i] for i in own], logits[read.pair][list(own)]
                )
                for read in passes
                for statement in read.statements
                if (own := read.within(statement.start, statement.end))
            ]
            for passes in work
        ]

    def _faithfulness(self, events: Sequence[Event], answers: Sequence[Answer]) -> list[Score]:
        fast = [score.value for score in self._fast.score(events)] if self._fast else [None] * len(events)
        return [
            read if isinstance(read, Score) else self._score(event, read, fast_value)
            for event, read, fast_value in zip(events, self.sentences(events, answers), fast, strict=True)
        ]

    def _score(self, event: Event, sentences: list[Sentence], fast: float | None) -> Score:
        calibration = self.card.calibration
        own = calibration.slope * np.array([each.worst for each in sentences]) + calibration.intercept
        if not np.isfinite(own).all():
            return OVERFLOW
        odds = answer_logit(own, calibration)
        if fast is not None:
            # It finds additions that a reader lets pass. It fails short paraphrases and passes swapped
            # roles, so it counts for less in a short answer, and never raises a score.
            weight = calibration.fast_weight * min(1, len(event.answer) / _LONG_ANSWER)
            odds += weight * min(0, max(log_odds(fast), -LARGEST_LOGIT) - odds)
        value, support = float(expit(odds)), expit(own).tolist()
        unsupported = (_claim(event.answer, sentences[i], support[i]) for i in to_blame(value, support))
        return Score(value, unsupported=tuple(unsupported))


def _claim(answer: str, sentence: Sentence, support: float) -> Claim:
    statement, words = sentence.statement, []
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
    evidence = SentenceIndex("", sentence.evidence.split(BETWEEN_PASSAGES)).check(statement.text).pair.text
    return Claim(statement.text, statement.start, statement.end, support, evidence, tuple(words))
