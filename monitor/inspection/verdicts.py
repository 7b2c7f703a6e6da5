"""The LLM's verdicts on a log's sample."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sqlite_utils import Database

from monitor.analysis.estimates.label_arrays import clusters_of
from monitor.config import Settings
from monitor.inspection.judging import Scored
from monitor.stats.rates import Labelled, RateEstimate, labels_only_rate
from monitor.stats.windowed import allowing_for_failures
from monitor.store import assessments, labels

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ModelRate:
    """The share of answers that the LLM calls good."""

    model: str
    verdicts: int
    rate: RateEstimate


def with_verdicts(scored: Sequence[Scored], settings: Settings, seconds: float) -> list[Scored]:
    """Asks about the first events, as many as a day's cap and the time allow. They are in random order."""
    from monitor.evaluators.verdicts import ask_for_verdicts

    asked = [each.event for each in scored[: settings.evaluators.daily_calls]]
    said = ask_for_verdicts(asked, settings, seconds)
    if len(said) < len(asked):
        log.warning("the time ran out after %d verdicts: a larger --budget gets more", len(said))
    return [
        *(replace(each, assessment=own) for each, own in zip(scored, said, strict=False)),
        *scored[len(said) :],
    ]


def store(db: Database, scored: Sequence[Scored]) -> None:
    """So that each answer is shown with its verdict."""
    results = [
        (target.seq, "", each.assessment)
        for each in scored
        if each.assessment and (target := labels.find_target(db, each.event.app, each.event.id, "traffic"))
    ]
    assessments.save(db, results)


def model_rate(scored: Sequence[Scored], dimension: str, settings: Settings) -> ModelRate | None:
    asked = [each for each in scored if each.assessment and each.value(dimension) is not None]
    given = [each for each in asked if not math.isnan(each.verdict(dimension))]
    if len(given) < settings.analysis.min_labels or not (first := given[0].assessment):
        return None
    failed = sum(bool(each.assessment and each.assessment.failures) for each in asked)
    verdicts, ones = np.array([each.verdict(dimension) for each in given]), np.ones(len(given))
    clusters = clusters_of([(each.event.conversation_id, each.event.standalone_query) for each in given])
    rate = labels_only_rate(Labelled(verdicts, ones, ones, clusters), settings.analysis.alpha)
    rate = allowing_for_failures(rate, failed / (failed + len(given)))
    return ModelRate(first.metadata["model"], len(given), rate)
