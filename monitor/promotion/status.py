"""Whether each active judge is due for retraining. It does not import torch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sqlite_utils import Database

from monitor.events.event import DIMENSIONS
from monitor.stats.classification import Bootstrap, auroc
from monitor.stats.rates import Interval, Labelled, labels_only_rate
from monitor.store import events, judges, labels
from monitor.store.judges import Term
from monitor.store.labels import Vote

_LEAST_ACCURACY, _LEAST_AUROC = 0.85, 0.7
_FEWEST_LABELS, _FEWEST_OF_A_KIND = 50, 10  # With fewer, there is no accuracy, and no AUROC.
_RECENT_LABELS = 300  # Tested by themselves too, as years of older ones would hide a decline.
_MOST_LABELS = 3_000


@dataclass(frozen=True, slots=True)
class Standing:
    dimension: str
    version: str
    source: str
    reason: str  # Why it became the active one.
    since: float
    gold_rows: int
    accuracy: float | None  # At a score of 0.5, on gold that it was not trained on.
    retrain: list[str]  # The evidence that it does badly.
    does_well: bool  # The gold shows this too. With neither, it cannot tell.


def standings(db: Database) -> list[Standing]:
    return [_standing(db, history) for d in DIMENSIONS if (history := judges.terms(db, d))]


def _standing(db: Database, history: list[Term]) -> Standing:
    term = history[-1]
    since = min(each.started_at for each in history if each.judge_version == term.judge_version)
    votes = [vote for app in events.apps(db) for vote in labels.votes(db, app, term.dimension)]
    usable = [v for v in votes if v.score is not None and v.value != labels.TIE and not v.trained_on]
    usable = sorted(usable, key=lambda vote: vote.timestamp)[-_MOST_LABELS:]
    accuracy, ranking = _measures(usable)
    retrain = list(_faults(accuracy, ranking, "gold"))
    if not retrain and len(usable) > _RECENT_LABELS:
        retrain += _faults(*_measures(usable[-_RECENT_LABELS:]), f"the newest {_RECENT_LABELS} gold rows")
    well = accuracy and ranking and accuracy.low >= _LEAST_ACCURACY and ranking.low >= _LEAST_AUROC
    return Standing(
        term.dimension,
        term.judge_version,
        term.source,
        term.reason,
        since,
        len(votes),
        accuracy.value if accuracy else None,
        retrain,
        bool(well and not retrain),
    )


def _measures(votes: Sequence[Vote]) -> tuple[Interval | None, Interval | None]:
    """The accuracy and the AUROC, each with its 95% interval."""
    if len(votes) < _FEWEST_LABELS:
        return None, None
    truth, scores = np.array([(vote.value, vote.score) for vote in votes], dtype=np.float64).T
    questions = [str(vote.query_hash) for vote in votes]
    right = Labelled(1.0 * ((scores >= 0.5) == truth), scores, np.ones(len(votes)), np.array(questions))
    both_kinds = min(truth.sum(), (1 - truth).sum()) >= _FEWEST_OF_A_KIND
    ranking = Bootstrap(truth, questions).interval(auroc, scores) if both_kinds else None
    return labels_only_rate(right, 0.05), ranking


def _faults(accuracy: Interval | None, ranking: Interval | None, rows: str) -> Iterator[str]:
    if accuracy and accuracy.high < _LEAST_ACCURACY:
        yield f"its accuracy on {rows} is at most {accuracy.high:.1%}, which is under {_LEAST_ACCURACY:.0%}"
    # A judge that passes everything is accurate too, where most answers are good.
    if ranking and ranking.high < _LEAST_AUROC:
        yield f"it hardly tells good answers from bad on {rows}, with an AUROC of {ranking.value:.2f}"
