"""Gets the judges' scores and the LLM's verdicts for as much of a random sample as the time allows."""

import logging
import math
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sqlite_utils import Database

from monitor.analysis.estimates.label_arrays import clusters_of
from monitor.config import Settings
from monitor.evaluators.contract import Assessment
from monitor.evaluators.verdicts import ask_for_verdicts
from monitor.events.event import Event
from monitor.judges.judgement import Judgement, Judges, own_score
from monitor.pipeline.isolation import Failure, judge_in_isolation
from monitor.stats.rates import Interval, Labelled, labels_only_rate
from monitor.stats.windowed import allowing_for_failures
from monitor.store import assessments, labels
from monitor.terminal import progress_bar

_FIRST_BATCH, _LARGEST_BATCH = 4, 64
_SHARE_OF_TIME_LEFT = 0.25  # That one batch may take, so that a slow one does not overrun.
_ANALYSIS_SECONDS, _ANALYSIS_SECONDS_AN_EVENT = 5.0, 0.01  # Kept free for what follows.
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Scored:
    number: int  # In the file.
    event: Event
    judgement: Judgement
    assessment: Assessment | None = None  # The LLM's, if it was asked.

    def verdict(self, dimension: str) -> float:
        """1 for good, 0 for bad, and NaN for none."""
        given = self.assessment.scores.get(dimension) if self.assessment else None
        return math.nan if given is None else given

    def value(self, dimension: str) -> float | None:
        score = self.judgement.scores.get(dimension) or own_score(self.event, dimension)
        return score.value


def judge_until(
    judges: Judges, sample: Mapping[int, Event], deadline: float, needed: Collection[int] = ()
) -> list[Scored | Failure]:
    """Scores the events numbered in `needed`, however long it takes, and then others in the order given."""
    waiting = sorted(sample.items(), key=lambda entry: entry[0] not in needed)
    results: list[Scored | Failure] = []
    started, size = time.monotonic(), max(_FIRST_BATCH, min(len(needed), _LARGEST_BATCH))
    with progress_bar("Scoring", len(waiting)) as bar:
        while batch := waiting[len(results) : len(results) + size]:
            judged = zip(batch, judge_in_isolation(judges, [event for _, event in batch]), strict=True)
            results += (said if isinstance(said, Failure) else Scored(*entry, said) for entry, said in judged)
            now, done = time.monotonic(), len(results)
            left = deadline - now - _ANALYSIS_SECONDS - _ANALYSIS_SECONDS_AN_EVENT * done
            affordable = max(0.0, left / ((now - started) / done + _ANALYSIS_SECONDS_AN_EVENT))
            share = max(int(affordable * _SHARE_OF_TIME_LEFT), _FIRST_BATCH * (affordable >= _FIRST_BATCH))
            size = min(_LARGEST_BATCH, max(share, len(needed) - done))
            bar.total = min(len(waiting), max(len(needed), done + int(affordable) if size else done))
            bar.update(len(batch))
    return results


@dataclass(frozen=True, slots=True)
class ModelRate:
    """The share of answers that the LLM calls good."""

    model: str
    verdicts: int
    rate: Interval


def with_verdicts(scored: Sequence[Scored], settings: Settings, seconds: float) -> list[Scored]:
    """Asks about the first events, as many as a day's cap and the time allow. They are in random order."""
    asked = [each.event for each in scored[: settings.evaluators.daily_calls]]
    said = ask_for_verdicts(asked, settings, seconds)
    if len(said) < len(asked):
        log.warning("the time ran out after %d verdicts: a larger --budget gets more", len(said))
    return [
        *(replace(each, assessment=own) for each, own in zip(scored, said, strict=False)),
        *scored[len(said) :],
    ]


def store_verdicts(db: Database, scored: Sequence[Scored]) -> None:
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
