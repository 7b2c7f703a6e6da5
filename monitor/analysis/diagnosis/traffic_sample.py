"""A bounded sample of an app's scored or labelled traffic, as arrays, for describing what changed."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from sqlite_utils import Database

from monitor.analysis.segments import segments_of
from monitor.stats.rates import Floats, effective_rows
from monitor.store import browsing, labels
from monitor.store.analysis import rollups
from monitor.store.analysis.rollups import Row
from monitor.times import Period

REFUSALS, FAILED_RETRIEVALS = "refusals", "failed_retrievals"
RATES = (REFUSALS, FAILED_RETRIEVALS)  # Signals that are worse when higher. The others are dimensions.
_SIZE, _LEAD_UP, _JUST_BEFORE, _OF_A_SEGMENT = 2_000, 600, 300, 200
_SLICES, _ROWS_A_SLICE = 50, 400

Mask = NDArray[np.bool_]
Basis = Literal["scores", "labels"]


@dataclass(frozen=True, slots=True)
class Periods:
    before: Sequence[Period]  # What is normal.
    lead_up: Sequence[Period]  # From then to the fall.
    during: Period


@dataclass(frozen=True, slots=True)
class Mean:
    value: float
    variance: float  # The variance of the mean, not of the values.
    questions: int


@dataclass(frozen=True, slots=True)
class TrafficSample:
    basis: Basis
    rows: list[Row]  # Oldest first.
    before: Mask
    during: Mask
    weights: Floats
    signals: Mapping[str, Floats]  # NaN where one does not apply.
    questions: NDArray[np.int64]

    def span(self, within: Mask) -> Period | None:
        rows = np.flatnonzero(within)
        return (self.rows[rows[0]].timestamp, self.rows[rows[-1]].timestamp) if len(rows) else None

    def in_segment(self, segment: str) -> Mask:
        return np.array([_in_segment(row, segment) for row in self.rows], dtype=np.bool_)

    def share(self, group: Mask, of: Mask) -> float:
        return float(self.weights[group & of].sum() / self.weights[of].sum()) if of.any() else 0.0

    def mean(self, signal: str, within: Mask) -> Mean | None:
        """The signal's weighted mean. Repeats of a question do not lower its variance."""
        kept = within & ~np.isnan(self.signals[signal])
        if not kept.any():
            return None
        values, weights = self.signals[signal][kept], self.weights[kept]
        questions = len(np.unique(self.questions[kept]))
        value = float(np.average(values, weights=weights))
        spread = float(np.average((values - value) ** 2, weights=weights))
        size = min(questions, effective_rows(weights))
        # 1/n² keeps a few equal values from passing for certainty.
        return Mean(value, spread / size + 1 / size**2, questions)


def sample_scores(
    db: Database, app: str, periods: Periods, dimensions: Iterable[str], segment: str, round_seconds: int
) -> TrafficSample:
    """A random sample, the same on every call. A small `segment` gets more than its share."""
    pool = _shuffled(db, app, [periods.during])
    seqs = [
        *_shuffled(db, app, periods.before)[:_SIZE],
        *_shuffled(db, app, periods.lead_up)[:_LEAD_UP],
        *(seq for last in periods.lead_up[-1:] for seq in browsing.latest_seqs(db, app, last, _JUST_BEFORE)),
        *pool[:_SIZE],
    ]
    weights = dict.fromkeys(seqs, 1.0)
    if segment and len(pool) > _SIZE:
        inside = {row.seq for row in rollups.rows_of(db, pool) if _in_segment(row, segment)}
        if drawn := [seq for seq in pool if seq in inside][:_OF_A_SEGMENT]:
            weight = len(inside) / len(drawn) * _SIZE / len(pool)
            weights |= dict.fromkeys(drawn, weight) if weight < 1 else {}
    # As in the alerts, a question counts once a round.
    scored = (row for row in rollups.rows_of(db, list(weights)) if row.refusal is not None)
    rows = list(
        {(row.timestamp // round_seconds, row.query_hash, row.variant): row for row in scored}.values()
    )
    values = {name: browsing.score_values(db, [row.seq for row in rows], name) for name in dimensions}
    return _sample("scores", rows, periods, weights, values)


def sample_labels(db: Database, app: str, periods: Periods, dimensions: Iterable[str]) -> TrafficSample:
    """The latest events with a random label. Labels are few, so the lead-up counts as normal too."""
    periods = Periods([*periods.before, *periods.lead_up], [], periods.during)
    weights: dict[int, float] = {}
    values: dict[str, dict[int, float]] = {}
    for name in dimensions:
        votes = [
            vote
            for start, end in [*periods.before, periods.during]
            for vote in labels.votes(db, app, name, start - 1e-3, end, reference=False)[-_SIZE:]
        ]
        weights |= {vote.seq: 1 / vote.probability for vote in votes}
        values[name] = {vote.seq: vote.value for vote in votes}
    return _sample("labels", rollups.rows_of(db, list(weights)), periods, weights, values)


def _sample(
    basis: Basis,
    rows: Sequence[Row],
    periods: Periods,
    weights: Mapping[int, float],
    values: Mapping[str, Mapping[int, float]],
) -> TrafficSample:
    rows = sorted(rows, key=lambda row: (row.timestamp, row.seq))
    times = np.array([row.timestamp for row in rows])
    signals = {
        REFUSALS: np.array([row.refusal for row in rows], dtype=np.float64),
        FAILED_RETRIEVALS: np.array([row.retrieval_failed for row in rows], dtype=np.float64),
    }
    for name, by_seq in values.items():
        signals[name] = np.array([by_seq.get(row.seq, math.nan) for row in rows], dtype=np.float64)
    during = times >= periods.during[0]
    return TrafficSample(
        basis,
        rows,
        before=~during & (times <= max((end for _, end in periods.before), default=-math.inf)),
        during=during,
        weights=np.array([weights[row.seq] / row.probability for row in rows]),
        signals=signals,
        questions=np.array([row.query_hash for row in rows], dtype=np.int64),
    )


def _shuffled(db: Database, app: str, periods: Sequence[Period]) -> list[int]:
    """Events from all over the periods, in a random order in which any first part is a fair sample."""
    seqs: list[int] = []
    stands_for: list[float] = []
    for period in periods:
        whole = browsing.latest_seqs(db, app, period, _SLICES * _ROWS_A_SLICE // len(periods) + 1)
        if len(whole) <= _SLICES * _ROWS_A_SLICE // len(periods):
            seqs += whole
            stands_for += [1.0] * len(whole)
            continue
        # Too many to read: take the end of each slice of time, and weight it by how busy that slice was.
        for start, end in pairwise(np.linspace(*period, _SLICES + 1).tolist()):
            part = browsing.latest_seqs(db, app, (start, end), _ROWS_A_SLICE)
            covered = end - start
            if len(part) == _ROWS_A_SLICE:
                covered = max(covered / 1_000, end - rollups.rows_of(db, part[-1:])[0].timestamp)
            seqs += part
            stands_for += [(end - start) / covered if covered else 1.0] * len(part)
    order = np.argsort(np.random.default_rng(0).exponential(size=len(seqs)) / stands_for)
    return [seqs[index] for index in order.tolist()]


def _in_segment(row: Row, segment: str) -> bool:
    return not segment or segment in segments_of(
        row, [] if segment.startswith("variant=") else [segment.partition("=")[0]]
    )
