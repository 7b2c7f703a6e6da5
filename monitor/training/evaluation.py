"""Compares a judge with the current one, on labelled events that neither was trained on."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from sqlite_utils import Database

from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.events.event import Event
from monitor.judges.card import fingerprint
from monitor.promotion.active import load_candidate, wanted_source
from monitor.promotion.rescoring import JudgeCandidate
from monitor.stats.classification import MEASURES, Bootstrap, auroc
from monitor.stats.rates import Floats, Interval
from monitor.store.judges import terms
from monitor.terminal import in_batches
from monitor.training.datasets import gold_events, read_labelled

_FEWEST_OF_A_CLASS = 5


@dataclass(frozen=True, slots=True)
class Slice:
    rows: int
    error_rate: float
    bias: float  # The mean score less the share of good labels.


@dataclass(frozen=True, slots=True)
class Result:
    source: str
    version: str
    measures: dict[str, Interval]
    by_answer_length: dict[str, Slice]
    by_variant: dict[str, Slice]


@dataclass(frozen=True, slots=True)
class Evaluation:
    dimension: str
    rows: int
    bad_rows: int
    trained_on: int  # Rows left out because a judge was trained on them.
    unscored: int  # Rows left out as a judge gave them no score.
    judges: list[Result]  # The current one first.
    auroc_gain: Interval | None


def run_trials(
    trials: Sequence[tuple[str, str | None]],
    db: Database | None,
    data: Path | None,
    settings: Settings,
    seed: int,
) -> list[Evaluation]:
    """Evaluates each trial: a dimension and, optionally, a judge to compare with its current one."""
    given = read_labelled(data, settings.events) if data else []
    results = []
    for dimension, source in trials:
        events = gold_events(db, dimension) if db and not data else given
        if source or any(dimension in event.labels for event in events):
            current = wanted_source(terms(db, dimension) if db else [], getattr(settings.judges, dimension))
            judges = [load_candidate(dimension, each, settings.judges) for each in (current, source) if each]
            results.append(evaluate(judges, events, seed))
    if not results:
        raise InputError("there are no labels to measure a judge on: run `gold import`, or give --data")
    return results


def evaluate(judges: Sequence[JudgeCandidate], events: Sequence[Event], seed: int = 0) -> Evaluation:
    dimension = judges[0].dimension
    labelled = [event for event in events if dimension in event.labels]
    unseen = [e for e in labelled if not any(fingerprint(e) in judge.trained_on for judge in judges)]
    table = np.array([score_all(judge, unseen) for judge in judges])
    scored = ~np.isnan(table).any(axis=0)
    kept, table = [event for event, has in zip(unseen, scored, strict=True) if has], table[:, scored]
    labels = np.array([event.labels[dimension] for event in kept], dtype=float)
    good, bad = int(labels.sum()), int((1 - labels).sum())
    if min(good, bad) < _FEWEST_OF_A_CLASS:
        raise InputError(
            f"{dimension} has {good} good and {bad} bad labelled rows that were scored and not trained on, "
            f"and needs {_FEWEST_OF_A_CLASS} of each"
        )
    bootstrap = Bootstrap(labels, [event.conversation_id or event.query for event in kept], seed)
    results = [
        Result(
            judge.source,
            judge.version,
            {name: bootstrap.interval(measure, scores) for name, measure in MEASURES.items()},
            _slices(
                sorted(zip(kept, labels, scores, strict=True), key=lambda r: len(r[0].answer.split())),
                _length,
            ),
            _slices(list(zip(kept, labels, scores, strict=True)), lambda event: event.variant or "none"),
        )
        for judge, scores in zip(judges, table, strict=True)
    ]
    gain = bootstrap.interval(_auroc_gain, *table) if len(judges) == 2 else None
    return Evaluation(
        dimension, len(kept), bad, len(labelled) - len(unseen), len(unseen) - len(kept), results, gain
    )


def score_all(judge: JudgeCandidate, events: Sequence[Event]) -> Floats:
    """The judge's score for each event, or NaN. Scores that came with the events are ignored."""
    batches = in_batches([replace(event, scores={}) for event in events], f"Scoring with {judge.version}")
    return np.array([score.value for batch in batches for score in judge.score(batch)], dtype=float)


def _auroc_gain(labels: Floats, current: Floats, new: Floats) -> float:
    return auroc(labels, new) - auroc(labels, current)


def _length(event: Event) -> str:
    words = len(event.answer.split())
    return "under 25 words" if words < 25 else "25 to 99 words" if words < 100 else "100 words or more"


def _slices(rows: Sequence[tuple[Event, float, float]], name_of: Callable[[Event], str]) -> dict[str, Slice]:
    gaps = defaultdict(list)
    for event, label, score in rows:
        gaps[name_of(event)].append(((score >= 0.5) != label, score - label))
    return {name: Slice(len(each), *map(float, np.mean(each, axis=0))) for name, each in gaps.items()}
