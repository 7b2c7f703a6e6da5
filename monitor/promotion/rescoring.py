"""Rescoring, with a new judge, the stored events that estimates and alerts are based on."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from sqlite_utils import Database

from monitor.config.base import seconds
from monitor.config.settings import Settings
from monitor.events.event import Event
from monitor.judges.card import fingerprint
from monitor.judges.judgement import Score
from monitor.stats.draws import rescoring_draw
from monitor.store import events as stored_events
from monitor.store import judges, scores, texts, verdicts
from monitor.store.analysis import baselines
from monitor.store.database import transaction
from monitor.terminal import progress_bar

log = logging.getLogger(__name__)

_BATCH = 32


@dataclass(frozen=True, slots=True)
class JudgeCandidate:
    dimension: str
    version: str
    source: str
    score: Callable[[Sequence[Event]], list[Score]]
    trained_on: frozenset[str] = frozenset()


def rescore_history(db: Database, candidate: JudgeCandidate, settings: Settings) -> None:
    """Scores what is labelled, and a sample of the baseline and of each window."""
    size = settings.judges.rescore_events
    chances: dict[int, float] = {}
    for app, newest in stored_events.newest_times(db).items():
        spans = {
            f"{window} window": (newest - seconds(window), newest) for window in settings.analysis.windows
        }
        if baseline := baselines.current(db, app):
            spans["baseline"] = (baseline.start, baseline.end)
        for name, span in spans.items():
            period = judges.traffic_between(db, app, *span)
            # Where retention left a sample, each of its events stands for several.
            represented = sum(1 / kept for kept in period.kept.values())
            for seq, kept in period.kept.items():
                chances[seq] = max(min(kept, size / represented), chances.get(seq, 0))
            if period.expired and represented == len(period.kept):
                log.warning("%s: the text of %d events of the %s has expired", app, period.expired, name)
            if name == "baseline" and not period.kept:
                log.warning(
                    "%s: no text of the baseline is left, so a new one forms for %s", app, candidate.dimension
                )
    labelled = judges.labelled(db)
    if expired := len(labelled) - len(judges.with_texts(db, labelled)):
        log.warning("%d labelled events cannot be rescored, as their text has expired", expired)
    _rescore(db, candidate, chances | dict.fromkeys(labelled, 1.0))


def catch_up(db: Database, candidate: JudgeCandidate, after: int, up_to: int, settings: Settings) -> None:
    """Rescores the events that the previous judge scored while the promotion was under way."""
    missed = judges.unscored_traffic(db, candidate.dimension, candidate.version, after, up_to)
    labelled = judges.labelled(db)
    _rescore(
        db, candidate, _even_chances(missed, settings.judges.rescore_events) | dict.fromkeys(labelled, 1.0)
    )
    if candidate.trained_on:
        events = texts.load_events(db, [*labelled, *verdicts.judged(db)])
        seen = [seq for seq, event in events.items() if fingerprint(event) in candidate.trained_on]
        with transaction(db):
            judges.mark_trained_on(db, candidate.dimension, candidate.version, seen)


def _even_chances(seqs: Sequence[int], size: int) -> dict[int, float]:
    return dict.fromkeys(seqs, min(1.0, size / len(seqs))) if seqs else {}


def _rescore(db: Database, candidate: JudgeCandidate, chances: dict[int, float]) -> None:
    """Each batch is committed, so an interrupted promotion goes on where it stopped."""
    dimension, version = candidate.dimension, candidate.version
    drawn = {seq: chance for seq, chance in chances.items() if rescoring_draw(seq) < chance}
    with transaction(db):
        done = judges.raise_probabilities(db, dimension, version, drawn)
    waiting = sorted(judges.with_texts(db, drawn.keys() - done))
    with progress_bar(f"Rescoring {dimension}", len(waiting)) as bar:
        for batch in _batches(waiting):
            events = texts.load_events(db, batch)
            made = dict(zip(events, candidate.score(list(events.values())), strict=True))
            with transaction(db):
                for seq in judges.with_texts(db, made):  # `forget` may have run meanwhile.
                    scores.save_score(db, seq, dimension, version, made[seq], probability=drawn[seq])
            bar.update(len(batch))


def _batches(seqs: list[int]) -> Iterable[list[int]]:
    return (seqs[start : start + _BATCH] for start in range(0, len(seqs), _BATCH))
