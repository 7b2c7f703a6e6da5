"""Scores as much of a random sample as the time allows."""

import math
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from monitor.evaluators.contract import Assessment
from monitor.events.event import Event
from monitor.judges.judgement import Judgement, Judges, own_score
from monitor.pipeline.isolation import Failure, judge_in_isolation
from monitor.terminal import progress_bar

_FIRST_BATCH, _LARGEST_BATCH = 4, 64
_SHARE_OF_TIME_LEFT = 0.25  # That one batch may take, so that a slow one does not overrun.
_ANALYSIS_SECONDS, _ANALYSIS_SECONDS_AN_EVENT = 5.0, 0.01  # Kept free for what follows.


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
            results += _judged(judges, batch)
            now, done = time.monotonic(), len(results)
            left = deadline - now - _ANALYSIS_SECONDS - _ANALYSIS_SECONDS_AN_EVENT * done
            affordable = max(0.0, left / ((now - started) / done + _ANALYSIS_SECONDS_AN_EVENT))
            share = max(int(affordable * _SHARE_OF_TIME_LEFT), _FIRST_BATCH * (affordable >= _FIRST_BATCH))
            size = min(_LARGEST_BATCH, max(share, len(needed) - done))
            bar.total = min(len(waiting), max(len(needed), done + int(affordable) if size else done))
            bar.update(len(batch))
    return results


def _judged(judges: Judges, batch: Sequence[tuple[int, Event]]) -> Iterator[Scored | Failure]:
    results = judge_in_isolation(judges, [event for _, event in batch])
    for (number, event), result in zip(batch, results, strict=True):
        yield result if isinstance(result, Failure) else Scored(number, event, result)
