"""Fitting a judge's calibration on validation events."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from monitor.events.event import ANSWER_FAITHFULNESS, Event
from monitor.judges.card import Calibration
from monitor.judges.reader_scoring import ReaderJudge
from monitor.judges.scoring import Judge, answer_logit, claim_logits
from monitor.judges.text.overlap import overlap_features
from monitor.judges.text.reading import claim_checks
from monitor.training.examples import claim_examples, touches

_LEAST_SLOPE = 0.05  # Positive, so that calibration never reverses a judge's ranking.
_FEATURE_PENALTY = 1.0
_WEIGHT_STEP = 0.2  # The penalty counts in these steps, so that a few rows cannot silence either reader.


def calibrate(judge: Judge, events: Sequence[Event]) -> Calibration:
    dimension = judge.card.dimension
    if dimension == ANSWER_FAITHFULNESS:
        return (
            _calibrate_tokens(judge, events)
            if isinstance(judge, ReaderJudge)
            else _calibrate_claims(judge, events)
        )
    windows = judge.reading.windows(dimension, events, judge.answers(events))
    read = [(own, event) for own, event in zip(windows, events, strict=True) if isinstance(own, list)]
    pairs = [pair for own, _ in read for pair in own]
    logits = dict(zip(pairs, judge.scorer.logits(pairs), strict=True))
    rows = [(*max((logits[pair], pair.rank) for pair in own), event.labels[dimension]) for own, event in read]
    # Fitted together on near misses, the ranker would get a negative weight, and real traffic has easy
    # failures too. So each is calibrated alone, and only their sum is fitted.
    own, _ = platt([(logit, label) for logit, _, label in rows])
    ranker = platt([(rank, label) for _, rank, label in rows])[0] if judge.card.reader else 0.0
    scale, intercept = platt([(own * logit + ranker * rank, label) for logit, rank, label in rows])
    return Calibration(slope=round(scale * own, 4), rank_slope=round(scale * ranker, 4), intercept=intercept)


def platt(observed: Sequence[tuple[float, int]]) -> tuple[float, float]:
    """The slope and intercept for logits and their labels."""
    slope, intercept = _logistic(np.array(observed, dtype=float).reshape(-1, 2))
    return slope, intercept


def _logistic(table: NDArray[np.float64], most: float = np.inf) -> list[float]:
    """Fits a logistic regression to rows of a logit, features and a label. The intercept comes last.

    Platt's soft targets keep the weights finite. The features' weights shrink to zero, and end at `most`."""
    labels = table[:, -1]
    inputs = np.column_stack([table[:, :-1], np.ones(len(table))])
    good, bad = labels.sum(), (1 - labels).sum()
    targets = np.where(labels == 1, (good + 1) / (good + 2), 1 / (bad + 2))
    penalty = np.pad(np.full(inputs.shape[1] - 2, _FEATURE_PENALTY), 1)

    def loss_and_gradient(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        scaled = inputs @ weights
        loss = penalty @ weights**2 / 2 - targets @ log_expit(scaled) - (1 - targets) @ log_expit(-scaled)
        return float(loss), (expit(scaled) - targets) @ inputs + penalty * weights

    bounds = [(_LEAST_SLOPE, np.inf), *[(-np.inf, most)] * (len(penalty) - 2), (-np.inf, np.inf)]
    fit = minimize(loss_and_gradient, np.eye(len(penalty))[0], jac=True, bounds=bounds)
    return [round(float(weight), 4) for weight in fit.x]


def _calibrate_claims(judge: Judge, events: Sequence[Event]) -> Calibration:
    read = zip(map(claim_checks, events, judge.answers(events)), events, strict=True)
    answers = [
        (list(dict.fromkeys(claim.check for claim in claims)), claims, event)
        for claims, event in read
        if isinstance(claims, list)
    ]
    pairs = [check.pair for checks, _, _ in answers for check in checks if not check.verbatim]
    logits = dict(zip(pairs, judge.scorer.logits(pairs), strict=True))
    rows = []
    for checks, claims, event in answers:
        labels = {pair: target.label for pair, (target,) in claim_examples(event, claims, judge.scorer)}
        own = [check.pair for check in checks]
        for pair, features in zip(own, overlap_features(own), strict=True):
            if pair in labels:
                rows.append([logits[pair], *features, labels[pair]])
    slope, *overlap, intercept = _logistic(np.array(rows))
    by_claim = Calibration(slope=slope, intercept=intercept, overlap=tuple(overlap))
    return _for_answers(
        by_claim, [(claim_logits(checks, logits, by_claim), event) for checks, _, event in answers]
    )


def _calibrate_tokens(judge: ReaderJudge, events: Sequence[Event]) -> Calibration:
    read = zip(judge.sentences(events, judge.answers(events)), events, strict=True)
    answers = [(sentences, event) for sentences, event in read if isinstance(sentences, list)]
    if not answers:
        return judge.card.calibration
    rows, weight = [], judge.card.calibration.second_weight
    for sentences, event in answers:
        if event.labels[ANSWER_FAITHFULNESS]:
            rows += [(each, 1) for each in sentences]
        elif spans := event.metadata.get("unsupported_spans"):
            rows += [(each, int(not touches(each.statement, spans))) for each in sentences]
        else:
            rows.append((min(sentences, key=lambda each: each.verdict(weight)), 0))
    # The second reader has not learnt from these labels, so they may move its weight from what it was.
    table = [(each.verdict(weight), each.verdict(_WEIGHT_STEP) - each.first, label) for each, label in rows]
    slope, steps, _ = _logistic(np.array(table, dtype=float))
    fitted = round(min(max(weight + _WEIGHT_STEP * steps / slope, 0), 1), 4)
    doubted = np.array([(each.verdict(fitted), *each.doubts, label) for each, label in rows], dtype=float)
    slope, *doubts, intercept = _logistic(doubted, most=0)  # A doubt is never a reason to trust a sentence.
    by_claim = Calibration(slope=slope, intercept=intercept, doubt_slopes=tuple(doubts), second_weight=fitted)
    return _for_answers(
        by_claim, [(np.array([s.calibrated(by_claim) for s in read]), e) for read, e in answers]
    )


def _for_answers(by_claim: Calibration, answers: Sequence[tuple[NDArray[np.float64], Event]]) -> Calibration:
    """Adds the scaling of the claims' combined logit."""
    slope, intercept = platt(
        [(answer_logit(claims, by_claim), event.labels[ANSWER_FAITHFULNESS]) for claims, event in answers]
    )
    return by_claim.model_copy(update={"answer_slope": slope, "answer_intercept": intercept})
