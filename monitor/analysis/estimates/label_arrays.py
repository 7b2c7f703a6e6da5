"""One dimension's labels and verdicts, as arrays beside the active judge's scores."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from sqlite_utils import Database

from monitor.analysis.results import ALL_TRAFFIC
from monitor.analysis.segments import segments_of
from monitor.config import Settings
from monitor.config.analysis import AnalysisSettings
from monitor.stats.rates import Floats
from monitor.stats.regression import stream_weights
from monitor.stats.windowed import LabelArrays
from monitor.store import labels, verdicts
from monitor.store.analysis import rollups
from monitor.times import Period

BASELINE_VERDICTS = 7_000  # A week's, at the default cap.


@dataclass(frozen=True, slots=True)
class Rows:
    """Drawn or reference events, oldest first. A score that may not be used is NaN."""

    draw: LabelArrays
    members: Mapping[str, list[int]]  # By segment.
    overload_weights: Floats
    judged_null: NDArray[np.bool_]  # The judge gave no score, as for a refusal. Rates leave these out.

    def scored(self, segment: str) -> LabelArrays:
        draw = self.draw
        if segment != ALL_TRAFFIC:
            draw = draw.where(np.array(self.members.get(segment, []), dtype=np.intp))
        return draw.where(~np.isnan(draw.scores))


@dataclass(frozen=True, slots=True)
class LabelBook:
    """People's labels, or in their place the random verdicts of a `model`, which are NaN where it failed."""

    drawn: Rows
    reference: Rows
    stream: LabelArrays  # Every random label, weighted for the sequential test, which ignores scores.
    model: str = ""


def load_book(
    db: Database,
    settings: AnalysisSettings,
    app: str,
    dimension: str,
    version: str,
    periods: Sequence[Period],
) -> LabelBook:
    """Reads the random labels of these periods, which must not overlap, and all reference gold."""
    drawn_votes = {
        vote.seq: vote.value
        for period in periods
        for vote in labels.votes(db, app, dimension, *period, reference=False)
    }
    chances: dict[int, float] = {}
    for period in periods if drawn_votes else ():
        chances |= rollups.drawn_between(db, app, *period)
    gold_votes = {vote.seq: vote.value for vote in labels.votes(db, app, dimension, reference=True)}

    rows = partial(_rows, db, settings, dimension, version)
    drawn, reference = rows(chances, drawn_votes), rows(dict.fromkeys(gold_votes, 1.0), gold_votes)
    return LabelBook(drawn, reference, _stream(drawn, drawn.draw.returned, settings))


def load_verdict_books(
    db: Database,
    settings: Settings,
    app: str,
    judges: Mapping[str, str],
    *,
    recent: float,
    start: float = math.inf,
) -> dict[str, LabelBook]:
    """By dimension: the verdicts since `recent`, and the first ones of a baseline that begins at `start`."""
    if not (llm := verdicts.in_use(db)):
        return {}
    sample = verdicts.sample(db, llm.version, app, recent=recent, start=start, most=BASELINE_VERDICTS)
    books = {}
    for name in (name for name in judges if name not in settings.evaluators.criteria):
        given = {each.seq: value for each in sample if (value := each.scores.get(name)) is not None}
        # An event with neither a verdict nor a failure is one to which the dimension does not apply.
        chances = {each.seq: each.probability for each in sample if each.seq in given or each.failed}
        rows = partial(_rows, db, settings.analysis, name, judges[name])
        drawn = rows(chances, given)
        stream = _stream(drawn, np.ones(len(drawn.draw), dtype=np.bool_), settings.analysis)
        books[name] = LabelBook(drawn, rows({}, {}), stream, llm.model)
    return books


def _stream(drawn: Rows, counted: NDArray[np.bool_], settings: AnalysisSettings) -> LabelArrays:
    counted = counted & ~drawn.judged_null
    rows = drawn.draw.where(counted)
    overload = drawn.overload_weights[counted]
    return rows.weighted(stream_weights(rows.times, overload, rows.clusters, settings.round_seconds))


def _rows(
    db: Database,
    settings: AnalysisSettings,
    dimension: str,
    version: str,
    chances: Mapping[int, float],
    votes: Mapping[int, float],
) -> Rows:
    events = rollups.rows_of(db, list(chances))
    found = rollups.scores_of(db, list(chances), dimension, version)
    scores, scored = np.array([found.get(e.seq, (None, 1.0)) for e in events], np.float64).reshape(-1, 2).T
    sampled = np.array([event.probability for event in events])
    members = defaultdict(list)
    for index, event in enumerate(events):
        for name in segments_of(event, settings.segment_by):
            members[name].append(index)
    draw = LabelArrays(
        times=np.array([event.timestamp for event in events]),
        labels=np.array([votes.get(event.seq, math.nan) for event in events]),
        scores=scores,
        event_weights=1 / (sampled * scored),
        weights=1 / (sampled * scored * [chances[event.seq] for event in events]),
        clusters=clusters_of([(event.conversation_id, event.query_hash) for event in events]),
        seqs=np.array([event.seq for event in events], dtype=np.intp),
    )
    return Rows(
        draw,
        dict(members),
        1 / sampled,
        np.isnan(scores) & np.array([e.seq in found for e in events], dtype=np.bool_),
    )


def clusters_of(events: Sequence[tuple[str | None, object]]) -> NDArray[np.intp]:
    """Numbers the groups of dependent events: those of one conversation, or else of one question."""
    numbers: dict[object, int] = {}
    turns = Counter(conversation for conversation, _ in events if conversation)
    keys = [(True, chat) if chat and turns[chat] > 1 else (False, question) for chat, question in events]
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.intp)
