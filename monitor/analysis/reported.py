"""Summaries of the feedback, latency and cost that events report. They enter no estimate and no alert."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import get_args

import numpy as np
from pydantic import TypeAdapter
from sqlite_utils import Database

from monitor.analysis.results import ALL_TRAFFIC
from monitor.analysis.segments import segments_of
from monitor.config import seconds
from monitor.config.analysis import AnalysisSettings
from monitor.store.intake import reported
from monitor.store.intake.reported import Figure

_MOST_READ = 20_000  # For one figure in one window.


@dataclass(frozen=True, slots=True, kw_only=True)
class Reported:
    """One segment in one window. A figure that none of its events reports is None."""

    app: str
    window: str
    segment: str
    feedback: float | None = None  # The mean, from 0 to 1.
    feedback_events: int = 0
    latency_median: float | None = None
    latency_p95: float | None = None
    cost_mean: float | None = None


REPORTED = TypeAdapter(tuple[Reported, ...])


def summarise(
    db: Database, settings: AnalysisSettings, app: str, segments: Collection[str], now: float
) -> Iterator[Reported]:
    """For all traffic and each of `segments`. Events are weighted to stand for those that were not read."""
    for window in settings.windows:
        found: defaultdict[str, dict[Figure, list[tuple[float, float]]]] = defaultdict(dict)
        for figure in get_args(Figure):
            for row in reported.values(db, app, figure, (now - seconds(window), now), _MOST_READ):
                for segment in (ALL_TRAFFIC, *segments_of(row, settings.segment_by)):
                    if segment == ALL_TRAFFIC or segment in segments:
                        found[segment].setdefault(figure, []).append((row.value, 1 / row.probability))
        for segment, figures in sorted(found.items()):
            yield Reported(
                app=app,
                window=window,
                segment=segment,
                feedback=_mean(figures.get("feedback")),
                feedback_events=round(sum(weight for _, weight in figures.get("feedback", ()))),
                latency_median=_quantile(figures.get("latency"), 0.5),
                latency_p95=_quantile(figures.get("latency"), 0.95),
                cost_mean=_mean(figures.get("cost")),
            )


def _mean(weighted: list[tuple[float, float]] | None) -> float | None:
    if not weighted:
        return None
    values, weights = np.transpose(weighted)
    return float(np.average(values, weights=weights))


def _quantile(weighted: list[tuple[float, float]] | None, share: float) -> float | None:
    if not weighted:
        return None
    values, weights = np.transpose(weighted)
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))
