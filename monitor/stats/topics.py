"""Which topics are new, or have grown."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from monitor.stats.neighbours import Pool, standardised
from monitor.times import DAY, HOUR

_DENSITY_RATIO = 3
_GROWTH = 4  # A topic's share must be this many times its share of the baseline.
_GROWTH_OVER_PEAK = 2  # And this many times its share of its busiest day or time of day.
_GROWTH_IF_NEW = 15  # A few stray queries of the baseline border on any topic.
_TOPIC_WIDTH = 0.85  # Mean squared distance within a topic, as a share of that between all queries.
_FEWEST_QUERIES = 4
_FEWEST_IN_A_SLICE = 50
_PART_OF_DAY = 4 * HOUR


@dataclass(frozen=True, slots=True)
class Topic:
    rows: NDArray[np.intp]  # Row numbers in the window, the most typical query first.
    share: float
    baseline_share: float

    @property
    def new(self) -> bool:
        return self.share >= _GROWTH_IF_NEW * self.baseline_share


def grown_topics(pool: Pool, baseline_times: NDArray[np.float64] | None = None) -> list[Topic]:
    """Groups of similar queries that are several times as common as in the baseline, largest gain first.

    Given the baseline's timestamps, a topic that always peaks at night or at weekends is left out.
    """
    baseline_rows = pool.baseline_counts.sum()
    before, after = (int(np.count_nonzero(counts)) for counts in (pool.baseline_counts, pool.window_counts))
    topics, candidates = [], _candidates(pool, before, after)
    for members in clusters(standardised(pool.vectors)[candidates], _TOPIC_WIDTH):
        rows = pool.rows[candidates[members]]
        old, fresh = rows[rows < baseline_rows], rows[rows >= baseline_rows] - baseline_rows
        share = len(fresh) / after
        peak = 0.0 if baseline_times is None else _peak_share(old, baseline_times)
        least = max(_GROWTH * (len(old) + 1) / before, _GROWTH_OVER_PEAK * peak)
        if len(fresh) >= _FEWEST_QUERIES and share >= least:
            topics.append(Topic(fresh, share, len(old) / before))
    return sorted(topics, key=lambda topic: topic.baseline_share - topic.share)


def _candidates(pool: Pool, before: int, after: int) -> NDArray[np.intp]:
    """Queries, of either sample, around which the window is much denser than the baseline."""
    # A question that the baseline holds word for word is a repeat, not news.
    fresh = (pool.baseline_counts == 0).astype(np.float32)
    further = pool.graph @ pool.graph
    further.setdiag(0)  # A query's own side must not decide whether it belongs.
    fresh_nearby = (pool.graph @ fresh + further @ fresh) / (1 + further.sum(axis=1))
    return np.flatnonzero(fresh_nearby >= _DENSITY_RATIO * after / (_DENSITY_RATIO * after + before))


def clusters(points: NDArray[np.floating[Any]], width: float) -> list[NDArray[np.intp]]:
    """Each cluster's rows, the most typical first. `width` bounds the mean squared distance within one."""
    if len(points) < 2:
        return [np.arange(len(points))]
    lengths = np.square(points).sum(axis=1)
    distances = squareform(np.maximum(0, lengths + lengths[:, None] - 2 * points @ points.T), checks=False)
    numbers = hierarchy.fcluster(hierarchy.linkage(distances, "average"), width, "distance")
    found = (np.flatnonzero(numbers == number) for number in dict.fromkeys(numbers))
    return [
        rows[np.linalg.norm(points[rows] - points[rows].mean(axis=0), axis=1).argsort()] for rows in found
    ]


def _peak_share(rows: NDArray[np.intp], times: NDArray[np.float64]) -> float:
    # One query is subtracted, as it may be there by chance.
    return max(((inside[rows].sum() - 1) / inside.sum() for inside in time_slices(times)), default=0.0)


def time_slices(times: NDArray[np.float64]) -> list[NDArray[np.bool_]]:
    """Which rows fall on each day, and in each four hours of the day, where there are enough to tell."""
    slices = [
        numbers == number
        for numbers in (times // DAY, times % DAY // _PART_OF_DAY)
        for number in np.unique(numbers)
    ]
    return [inside for inside in slices if inside.sum() >= _FEWEST_IN_A_SLICE]
