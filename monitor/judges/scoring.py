"""One dimension's judge: from the encoder's logits to a calibrated score."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from monitor.events.event import ANSWER_FAITHFULNESS, Event
from monitor.judges.card import Calibration, Card
from monitor.judges.judgement import Claim, Score, own_score
from monitor.judges.text.answers import Answer
from monitor.judges.text.evidence import Check
from monitor.judges.text.overlap import overlap_features
from monitor.judges.text.pairs import Pair, PairScorer
from monitor.judges.text.reading import ClaimCheck, Reading, claim_checks

_VERBATIM_LOGIT = 8.0
LARGEST_LOGIT = 15.0
_CONFIDENT = 0.9  # A window this likely to answer the query ends the search.
OVERFLOW = Score(None, "the model's output was not a number")


class Judge:
    def __init__(self, card: Card, scorer: PairScorer, reading: Reading) -> None:
        self.card = card
        self.scorer = scorer
        self.reading = reading

    def answers(self, events: Sequence[Event]) -> list[Answer]:
        return self.reading.answers(events)

    def score(self, events: Sequence[Event], answers: Sequence[Answer] | None = None) -> list[Score]:
        """Scores each event that brings no score of its own. `answers` avoids reading the answers again."""
        dimension = self.card.dimension
        known = [
            own_score(event, dimension) if dimension in event.scores else self.reading.gap(dimension, event)
            for event in events
        ]
        indices = [index for index, score in enumerate(known) if score is None]
        ours = [events[index] for index in indices]
        read = [answers[index] for index in indices] if answers else self.answers(ours)
        judge = self._faithfulness if dimension == ANSWER_FAITHFULNESS else self._relevance
        made = (
            score if score.value is None else replace(score, reason=self.reading.unread(dimension, event))
            for event, score in zip(ours, judge(ours, read), strict=True)
        )
        return [score or next(made) for score in known]

    def _faithfulness(self, events: Sequence[Event], answers: Sequence[Answer]) -> list[Score]:
        work = list(map(claim_checks, events, answers))
        checks = [claim.check for claims in work if isinstance(claims, list) for claim in claims]
        doubtful = [check.pair for check in checks if not check.verbatim]
        logits = dict(zip(doubtful, self.scorer.logits(doubtful), strict=True))
        return [
            claims if isinstance(claims, Score) else self._verdict(event, claims, logits)
            for event, claims in zip(events, work, strict=True)
        ]

    def _verdict(self, event: Event, claims: list[ClaimCheck], logits: dict[Pair, float]) -> Score:
        calibration = self.card.calibration
        checks = list(dict.fromkeys(claim.check for claim in claims))  # A repeated claim counts once.
        own = claim_logits(checks, logits, calibration)
        if not np.isfinite(own).all():
            return OVERFLOW
        value = float(expit(answer_logit(own, calibration)))
        support = [float(expit(own[checks.index(claim.check)])) for claim in claims]
        unsupported = (
            Claim(
                event.answer[s.start : s.end], s.start, s.end, support[index], claims[index].check.pair.text
            )
            for index in to_blame(value, support)
            if (s := claims[index].statement)
        )
        return Score(value, unsupported=tuple(unsupported))

    def _relevance(self, events: Sequence[Event], answers: Sequence[Answer]) -> list[Score]:
        """The best window's score. Windows are read in growing rounds until one is sure or all are read."""
        work = self.reading.windows(self.card.dimension, events, answers)
        unread = {index: pairs for index, pairs in enumerate(work) if isinstance(pairs, list)}
        best = dict.fromkeys(unread, 0.0)
        rounds = 0
        while unread:
            size = 2 ** max(0, rounds - 1)
            turn = [(index, pair) for index, pairs in unread.items() for pair in pairs[:size]]
            for (index, pair), logit in zip(
                turn, self.scorer.logits([pair for _, pair in turn]), strict=True
            ):
                best[index] = float(
                    np.maximum(best[index], probability(logit, pair.rank, self.card.calibration))
                )
            unread = {i: pairs[size:] for i, pairs in unread.items() if pairs[size:] and best[i] < _CONFIDENT}
            rounds += 1
        found = {index: OVERFLOW if math.isnan(value) else Score(value) for index, value in best.items()}
        return [pairs if isinstance(pairs, Score) else found[index] for index, pairs in enumerate(work)]


def to_blame(value: float, support: Sequence[float]) -> list[int]:
    """No claim of an answer that passes. Of one that fails, those that fail, or else the weakest."""
    limit = max(0.5, min(support))
    return [index for index, each in enumerate(support) if each <= limit and value < 0.5]


def probability(logit: float, rank: float, calibration: Calibration) -> float:
    return float(expit(calibration.slope * logit + calibration.rank_slope * rank + calibration.intercept))


def claim_logits(
    checks: Sequence[Check], logits: Mapping[Pair, float], calibration: Calibration
) -> NDArray[np.float64]:
    """The log-odds that each claim of one answer holds."""
    own = (
        calibration.slope * np.array([logits.get(check.pair, 0) for check in checks]) + calibration.intercept
    )
    if calibration.overlap:
        own += overlap_features([check.pair for check in checks]) @ calibration.overlap
    return np.where([check.verbatim for check in checks], _VERBATIM_LOGIT, own)


def answer_logit(claims: NDArray[np.float64], calibration: Calibration) -> float:
    """The log-odds that every claim holds.

    Risks are squared because faults are correlated: many slight doubts weigh less than a grave one."""
    risks = expit(-np.clip(claims, -LARGEST_LOGIT, LARGEST_LOGIT))
    risk = math.sqrt(-math.expm1(np.log1p(-(risks**2)).sum()))
    odds = max(1 - risk, math.exp(-LARGEST_LOGIT)) / risk
    return calibration.answer_slope * math.log(odds) + calibration.answer_intercept
