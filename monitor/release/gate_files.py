"""The gate on events that are in no database, such as a release candidate's answers to a test set."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlite_utils import Database

from monitor.analysis.estimates.estimator import Correction, Subject, against_gold, corrected, uncorrected
from monitor.analysis.estimates.label_arrays import clusters_of, load_book
from monitor.analysis.results import ALL_TRAFFIC
from monitor.analysis.snapshot import load_snapshot
from monitor.config import Settings
from monitor.errors import InputError
from monitor.events.event import DIMENSIONS, Event, Rejection
from monitor.events.files.reader import read_events
from monitor.judges.judgement import Judges
from monitor.judges.start import load_judges
from monitor.judges.text.answers import read_answer
from monitor.release.gate import Criteria, GateResult, gate_store, more_refusals, stored_normal, verdict
from monitor.stats.rates import Floats, Labelled, ScoreSums, labels_only_rate, variance_of_mean
from monitor.stats.tally import tally
from monitor.store import scores
from monitor.store.database import open_database
from monitor.terminal import in_batches

Records = Path | str | Iterable[Mapping[str, Any]]

_ERRORS_SHOWN = 5
_OWN_SCORES = "own"
_STORED_LABELS = 1_000


def run_gate(
    settings: Settings, criteria: Criteria, records: Records | None, gold: Records | None, db: Path | None
) -> list[GateResult]:
    """Gates the records, or the database if there are none. With both, `db` supplies labels and baseline."""
    if records is None:
        if gold is not None:
            raise InputError("gold goes with a file of events: the database has its own, from `gold import`")
        with closing(open_database(db or settings.store.path)) as store:
            return gate_store(store, settings, criteria)
    if criteria.window:
        raise InputError("a file is gated whole: windows are for the database")
    events = [
        event
        for event in read_all(records, settings)
        if criteria.app in (None, event.app) and criteria.variant in (None, event.variant)
    ]
    if not events:
        raise InputError(
            "there are no events" + " of that app or variant" * bool(criteria.app or criteria.variant)
        )
    reference = [] if gold is None else read_all(gold, settings)
    if gold is not None and not any(event.labels for event in reference):
        raise InputError(f"the gold has no labels: put 1 or 0 under {', '.join(DIMENSIONS)}")
    with closing(open_database(db)) if db else nullcontext() as lent:
        return list(_FileGate(settings, criteria, lent).verdicts(events, reference))


def read_all(records: Records, settings: Settings) -> list[Event]:
    """Reads every record or raises, as a gate must not pass on only the readable part."""
    name = str(records) if isinstance(records, Path | str) else "the records"
    events: dict[tuple[str, str, str | None], Event] = {}
    errors = []
    for position, outcome in read_events(records, settings.events):
        if not isinstance(outcome, Rejection):
            events.setdefault((outcome.app, outcome.id, outcome.variant), outcome)
        elif not outcome.is_step:
            errors.append(f"  {position}: {outcome.reason}")
    if errors:
        raise InputError(
            "\n".join([f"cannot read all of {name} ({len(errors)} at fault):", *errors[:_ERRORS_SHOWN]])
        )
    return list(events.values())


@dataclass(frozen=True)
class Scored:
    events: Sequence[Event]
    scores: Sequence[Mapping[str, float | None]]
    refusals: Sequence[bool] | None  # None where no judge of ours read them.

    def column(self, dimension: str) -> Floats:
        return np.array([each.get(dimension) for each in self.scores], dtype=np.float64)

    def labels(self, dimension: str) -> Floats:
        return np.array([event.labels.get(dimension) for event in self.events], dtype=np.float64)

    @cached_property
    def refused(self) -> NDArray[np.bool_]:
        return np.array(self.refusals or [read_answer(event.answer).refusal for event in self.events])

    @cached_property
    def clusters(self) -> NDArray[np.intp]:
        return clusters_of([(event.conversation_id, event.standalone_query) for event in self.events])

    def design_effect(self, dimension: str) -> float:
        """How far repeated questions and conversations raise the variance of the mean score."""
        given = self.column(dimension)
        kept = ~np.isnan(given)
        terms = given[kept], np.ones(kept.sum())
        plain = variance_of_mean(*terms) if kept.any() else 0.0
        return variance_of_mean(*terms, self.clusters[kept]) / plain if plain else 1.0

    def split(self, dimension: str) -> tuple[Labelled, ScoreSums]:
        """Splits the scored events into those with a label and those without."""
        given, labels = self.column(dimension), self.labels(dimension)
        kept, rest = ~np.isnan(given + labels), given[np.isnan(labels) & ~np.isnan(given)]
        labelled = Labelled(labels[kept], given[kept], np.ones(kept.sum()), self.clusters[kept])
        return labelled, ScoreSums.of(rest, np.ones(len(rest)))


class Scorer:
    """Loads the judges only if an event lacks a score of its own."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings.judges
        self._judges: Judges | None = None

    def version(self, dimension: str) -> str:
        return self._judges.versions.get(dimension, _OWN_SCORES) if self._judges else _OWN_SCORES

    def score(self, events: Sequence[Event], dimensions: Sequence[str]) -> Scored:
        judged = [dimension for dimension in dimensions if dimension in DIMENSIONS]
        if all(dimension in event.scores for event in events for dimension in judged):
            return Scored(events, [event.scores for event in events], None)
        self._judges = self._judges or load_judges(self._settings)
        judgements = []
        for batch in in_batches(events, "Scoring"):
            judgements += self._judges.judge(batch)
        given = [
            {**event.scores, **{name: score.value for name, score in each.scores.items()}}
            for event, each in zip(events, judgements, strict=True)
        ]
        return Scored(events, given, [each.refusal for each in judgements])


class _FileGate:
    def __init__(self, settings: Settings, criteria: Criteria, db: Database | None) -> None:
        self._settings, self._criteria, self._db = settings, criteria, db
        self._snapshot = load_snapshot(db, settings) if db else None
        self._scorer = Scorer(settings)

    def verdicts(self, events: Sequence[Event], gold: Sequence[Event]) -> Iterator[GateResult]:
        apps = sorted({event.app for event in events})
        for app in apps:
            own = [event for event in events if event.app == app]
            own_gold = [event for event in gold if event.app == app or len(apps) == 1]
            # A refusal has no label for faithfulness, and shows how often the baseline refuses.
            own_gold = [event for event in own_gold if event.labels or read_answer(event.answer).refusal]
            labelled = {name for event in (*own, *own_gold) for name in event.labels}
            if self._snapshot:
                labelled |= {
                    each.dimension for each in self._snapshot.estimates if each.app == app and each.labels
                }
            known = (*DIMENSIONS, *self._settings.events.dimensions)
            dimensions = self._criteria.gated(self._settings.analysis, app, known, labelled)
            scored, scored_gold = (
                self._scorer.score(own, dimensions),
                self._scorer.score(own_gold, dimensions),
            )
            yield from (self._verdict(app, dimension, scored, scored_gold) for dimension in dimensions)

    def _verdict(self, app: str, dimension: str, scored: Scored, gold: Scored) -> GateResult:
        settings, events = self._settings.analysis, scored.events
        count, needed = len(events), settings.min_labels
        column = scored.column(dimension)
        total = tally(np.zeros(count, dtype=np.intp), 1, values=column, weights=np.ones(count))[0]
        times = [event.timestamp for event in events]
        version = self._scorer.version(dimension)
        subject = Subject(
            app, dimension, "file", self._criteria.segment, (min(times), max(times)), version, 0
        )
        refusal_rate = None if scored.refusals is None else float(np.mean(scored.refusals))
        (own, rest), effect = scored.split(dimension), scored.design_effect(dimension)
        reference = gold.split(dimension)[0] if gold.events else self._stored_labels(app, dimension, version)
        has_reference = reference is not None and len(reference.labels) >= needed
        estimate = uncorrected(subject, total, refusal_rate, settings)
        estimate = replace(estimate, labels=len(own.labels), labels_needed=max(0, needed - len(own.labels)))
        if len(own.labels) >= needed:
            estimate = corrected(estimate, Correction(own, rest, "live"), settings, effect)
        elif reference and has_reference and estimate.events:
            traffic = ScoreSums.of(own.scores, own.weights) if rest.empty else rest
            estimate = corrected(estimate, against_gold(reference, traffic, effect, None), settings, effect)
        normal = stored_normal(self._snapshot, app, dimension) if self._snapshot else None
        if reference and has_reference and (gold.events or not normal):
            normal = labels_only_rate(reference, settings.alpha)
        baseline = self._snapshot.baseline(app) if self._snapshot else None
        usual = float(gold.refused.mean()) if gold.events else baseline.refusal_rate if baseline else None
        found = more_refusals(dimension, float(scored.refused.mean()), usual, settings.margin)
        return verdict(app, dimension, estimate, normal, self._criteria, settings, found=found)

    def _stored_labels(self, app: str, dimension: str, version: str) -> Labelled | None:
        active = scores.active_versions(self._db).get(dimension) if self._db else None
        if not self._db or not active:
            return None
        if version not in (active, _OWN_SCORES):
            raise InputError(
                f"the database's labels were scored by the {dimension} judge {active}, and these "
                f"settings load {version}: use the daemon's settings, or give the labelled rows with --gold"
            )
        book = load_book(self._db, self._settings.analysis, app, dimension, active, [(-math.inf, math.inf)])
        drawn = book.drawn.scored(ALL_TRAFFIC)
        drawn = drawn.where(drawn.returned).where(slice(-_STORED_LABELS, None))
        return max(drawn, book.reference.scored(ALL_TRAFFIC), key=len).labelled()
