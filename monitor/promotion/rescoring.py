"""Activating a judge, and rescoring the stored events that estimates and alerts are based on."""

import logging
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from sqlite_utils import Database

from monitor.config.base import seconds
from monitor.config.settings import Settings
from monitor.errors import MonitorError
from monitor.events.event import Event
from monitor.judges.card import fingerprint
from monitor.judges.judgement import Score
from monitor.stats.draws import rescoring_draw
from monitor.store import events as stored_events
from monitor.store import judges, scores, texts, verdicts
from monitor.store.analysis import baselines, rollups
from monitor.store.database import transaction
from monitor.terminal import in_batches
from monitor.times import floor_to

log = logging.getLogger(__name__)

Chances = dict[int, float]  # Each event's probability of being rescored.
ScoreEvents = Callable[[Sequence[Event]], Sequence[Mapping[str, Score]]]


class OvertakenError(MonitorError):
    """Another process changed the judge first."""


@dataclass(frozen=True, slots=True)
class JudgeCandidate:
    dimension: str
    version: str
    source: str
    score: Callable[[Sequence[Event]], list[Score]]
    trained_on: frozenset[str] = frozenset()


class Rescoring:
    """The scores that some judges lack. Each batch is committed, so a later plan goes on from there."""

    def __init__(
        self, db: Database, settings: Settings, settled: Mapping[tuple[str, str], int], new: Collection[str]
    ) -> None:
        """`settled` has each dimension and version, with the row after which another judge may have scored.

        All the judges score what is labelled, and a sample of those later rows. Those of the `new`
        dimensions also score a sample of each baseline, which goes first, and of each window.
        """
        self._versions, self._up_to = dict(settled.keys()), stored_events.last_seq(db)
        history, self._of_baselines = _history(db, settings) if new else ({}, set())
        labelled = dict.fromkeys(judges.labelled(db), 1.0)
        waiting: dict[int, dict[str, float]] = {}
        for (dimension, version), after in settled.items():
            missed = judges.unscored_traffic(db, dimension, version, after, self._up_to)
            chances = dict.fromkeys(missed, min(1.0, settings.judges.rescore_events / max(1, len(missed))))
            chances |= (history if dimension in new else {}) | labelled
            drawn = {seq: chance for seq, chance in chances.items() if rescoring_draw(seq) < chance}
            with transaction(db):
                done = judges.raise_probabilities(db, dimension, version, drawn)
            for seq in texts.still_stored(db, drawn.keys() - done):
                waiting.setdefault(seq, {})[dimension] = drawn[seq]
        self.waiting = {
            s: waiting[s] for s in sorted(waiting, key=lambda s: (s not in self._of_baselines, s))
        }

    @classmethod
    def of_active(cls, db: Database, settings: Settings, versions: Mapping[str, str]) -> "Rescoring":
        terms = {name: term for name in versions for term in judges.terms(db, name)[-1:]}
        new = {each.dimension for each in judges.rescorings(db)}
        settled = {(name, versions[name]): term.settled_seq for name, term in terms.items()}
        return cls(db, settings, settled, new)

    def next_batch(self, db: Database, score: ScoreEvents, size: int) -> None:
        batch = list(islice(self.waiting, size))
        events = texts.load_events(db, batch)
        made = dict(zip(events, score(list(events.values())), strict=True)) if events else {}
        with transaction(db):
            for seq in texts.still_stored(db, made):  # `forget` may have run meanwhile.
                for name, chance in self.waiting[seq].items():
                    scores.save_score(
                        db, seq, name, self._versions[name], made[seq][name], probability=chance
                    )
            for progress in judges.rescorings(db):
                if progress.judge_version == self._versions.get(progress.dimension):
                    self._note_progress(db, progress, set(batch))
        for seq in batch:
            del self.waiting[seq]

    def _note_progress(self, db: Database, progress: judges.Progress, batch: set[int]) -> None:
        own = {seq for seq, dimensions in self.waiting.items() if progress.dimension in dimensions}
        done, left = progress.done + len(own & batch), own - batch
        ready = left.isdisjoint(self._of_baselines)
        judges.save_progress(db, replace(progress, baselines_done=ready, done=done, total=done + len(left)))
        if not left:
            log.info(
                "%s: judge %s has rescored the stored events", progress.dimension, progress.judge_version
            )
            judges.end_rescoring(db, progress.dimension)

    def settle(self, db: Database) -> None:
        """Notes that the active judges have caught up, so that no later plan samples the same rows again."""
        with transaction(db):
            for dimension, version in self._versions.items():
                judges.settle(db, dimension, version, self._up_to)


def activate(
    db: Database,
    candidate: JudgeCandidate,
    settings: Settings,
    reason: str,
    active: str | None,
    undoing: Sequence[judges.Term] = (),
    *,
    rescore_first: bool = True,
) -> None:
    """Replaces the `active` judge. Without `rescore_first`, it is marked for the daemon to rescore with."""
    dimension, settled = candidate.dimension, stored_events.settled_seq(db)
    if replaces := active not in (None, candidate.version):
        log.info("%s: judge %s replaces %s (%s)", dimension, candidate.version, active, reason)
        mark_trained_on(db, candidate)
    if replaces and rescore_first:
        _rescore(db, candidate, settings, settled, new=True)
        after, settled = settled, stored_events.settled_seq(db)
        _rescore(db, candidate, settings, after, new=False)  # What the active judge has scored meanwhile.
    term = judges.Term(
        dimension=dimension,
        judge_version=candidate.version,
        source=candidate.source,
        configured=getattr(settings.judges, dimension),
        reason=reason,
        settled_seq=settled,
    )
    with transaction(db):
        if scores.active_versions(db).get(dimension) != active:
            raise OvertakenError(f"another {dimension} judge was promoted meanwhile: see `judge status`")
        judges.begin_term(db, term, undoing=undoing)
        if replaces and rescore_first:
            judges.end_rescoring(db, dimension)
        elif replaces:
            judges.save_progress(db, judges.Progress(dimension, candidate.version))


def mark_trained_on(db: Database, candidate: JudgeCandidate) -> None:
    known = (
        texts.load_events(db, [*judges.labelled(db), *verdicts.judged(db)]) if candidate.trained_on else {}
    )
    seen = [seq for seq, event in known.items() if fingerprint(event) in candidate.trained_on]
    with transaction(db):
        judges.mark_trained_on(db, candidate.dimension, candidate.version, seen)


def _rescore(db: Database, candidate: JudgeCandidate, settings: Settings, after: int, *, new: bool) -> None:
    """Does all of a candidate's `Rescoring` at once."""
    name = candidate.dimension
    plan = Rescoring(db, settings, {(name, candidate.version): after}, [name] if new else [])
    for batch in in_batches(list(plan.waiting), f"Rescoring {name}"):
        plan.next_batch(db, lambda events: [{name: each} for each in candidate.score(events)], len(batch))


def _history(db: Database, settings: Settings) -> tuple[Chances, set[int]]:
    """A sample of each app's baseline and windows, and the baselines' events."""
    size, analysis = settings.judges.rescore_events, settings.analysis
    chances: Chances = {}
    of_baselines: set[int] = set()
    for app, newest in stored_events.newest_times(db).items():
        spans = {}
        for window in analysis.windows:
            # The analysis may be behind the newest event, and its windows start on its grid.
            analysed = rollups.cursor(db, app).time if window == analysis.longest_window else math.inf
            end = min(newest, analysed) if math.isfinite(analysed) else newest
            spans[f"{window} window"] = (floor_to(end - seconds(window), seconds(analysis.step)), newest)
        if baseline := baselines.current(db, app):
            spans["baseline"] = (baseline.start, baseline.end)
        for name, span in spans.items():
            stored, expired = judges.traffic_between(db, app, *span)
            # Where retention left a sample, each of its events stands for several.
            represented = sum(1 / kept for kept in stored.values())
            for seq, kept in stored.items():
                chances[seq] = max(min(kept, size / represented), chances.get(seq, 0))
            if expired and represented == len(stored):
                log.warning("%s: the text of %d events of the %s has expired", app, expired, name)
            if name == "baseline":
                of_baselines.update(stored)
                if not stored:
                    log.warning("%s: no text of the baseline is left, so a new one forms", app)
    labelled = judges.labelled(db)
    if expired := len(labelled) - len(texts.still_stored(db, labelled)):
        log.warning("%d labelled events cannot be rescored, as their text has expired", expired)
    return chances, of_baselines
