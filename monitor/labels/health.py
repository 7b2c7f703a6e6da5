"""Whether an app has enough labels, fresh enough, from people who agree."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sqlite_utils import Database

from monitor.config import Settings, seconds
from monitor.events.labels import definitions
from monitor.stats.agreement import Agreement, agreement
from monitor.stats.rates import effective_rows, normal_quantile
from monitor.store import events as stored_events
from monitor.store import label_requests, labels
from monitor.store.label_requests import QueueLength
from monitor.store.labels import TIE, Vote

FEW_LABELS = 150
LOW_KAPPA = 0.6


@dataclass(frozen=True, slots=True)
class DimensionHealth:
    dimension: str
    live: int  # Labelled events of the longest window.
    older: int  # Labelled live events before it.
    reference: int
    newest_label_at: float | None
    ties: int
    agreement: Agreement | None
    labels_needed: int  # Further labels needed for an interval of the wanted width.


@dataclass(frozen=True, slots=True)
class LabelHealth:
    app: str
    gold_version: int
    queue: QueueLength
    dimensions: tuple[DimensionHealth, ...]
    warnings: tuple[str, ...]


def label_health(
    db: Database, settings: Settings, app: str, *, end: float | None = None, width: float | None = None
) -> LabelHealth:
    """The longest window closes at `end`, or else at the app's newest event. Holds no user text."""
    if end is None:
        end = stored_events.newest_time(db, app) or 0.0
    width = width or settings.labels.target_width
    start = end - seconds(settings.analysis.longest_window)
    found = tuple(
        _dimension(dimension, labels.votes(db, app, dimension), start, settings, width)
        for dimension in definitions(settings)
    )
    return LabelHealth(
        app=app,
        gold_version=labels.gold_version(db, app),
        queue=label_requests.queue_length(db, app, max_wait=seconds(settings.labels.max_wait)),
        dimensions=found,
        warnings=tuple(warning for each in found for warning in _warnings(each)),
    )


def _dimension(
    dimension: str, votes: Sequence[Vote], start: float, settings: Settings, width: float
) -> DimensionHealth:
    reference = [vote for vote in votes if vote.reference]
    live = [vote for vote in votes if not vote.reference and vote.timestamp > start]
    in_use = live if len(live) >= min(settings.analysis.min_labels, len(reference)) else reference
    needed = max(settings.analysis.min_labels, _labels_for(in_use, width, settings.analysis.alpha))
    return DimensionHealth(
        dimension=dimension,
        live=len(live),
        older=len(votes) - len(live) - len(reference),
        reference=len(reference),
        newest_label_at=max((vote.labelled_at for vote in votes), default=None),
        ties=sum(vote.value == TIE for vote in votes),
        agreement=agreement([dict(vote.ballots) for vote in votes]),
        labels_needed=max(0, needed - len(in_use)),
    )


def _labels_for(votes: Sequence[Vote], width: float, alpha: float) -> int:
    """How many labels like these give an interval this wide. A judge with correlation r saves r²."""
    rate = (sum(vote.value for vote in votes) + 2) / (len(votes) + 4)
    variance = rate * (1 - rate)
    pairs = np.array(
        [(vote.value, vote.score) for vote in votes if vote.score is not None and not vote.trained_on]
    )
    if len(pairs) >= 30 and np.ptp(pairs, axis=0).all():
        variance *= 1 - max(0.0, np.corrcoef(pairs.T)[0, 1]) ** 2
    if votes:
        variance *= len(votes) / effective_rows(1 / np.array([vote.probability for vote in votes]))
    # The interval also allows 1/n² for an error too rare to have been seen: solve v/n + 1/n² = (w/2z)².
    allowed = (width / 2 / normal_quantile(alpha)) ** 2
    return math.ceil((variance + math.sqrt(variance**2 + 4 * allowed)) / (2 * allowed))


def _warnings(health: DimensionHealth) -> list[str]:
    warnings = []
    if (usable := max(health.live + health.older, health.reference)) < FEW_LABELS:
        warnings.append(
            f"{health.dimension} has {usable} labels: under {FEW_LABELS} are too few for a tight interval"
        )
    agreed = health.agreement
    if agreed and agreed.kappa is not None and agreed.kappa < LOW_KAPPA:
        warnings.append(
            f"{health.dimension} has a kappa of {agreed.kappa:.2f} on {agreed.rows} events: "
            f"under {LOW_KAPPA}, annotators read its definition differently"
        )
    return warnings
