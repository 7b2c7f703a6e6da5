"""Storing what the judges made of events, whether they ran in this process or in a worker."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sqlite_utils import Database

from monitor.config import Settings
from monitor.events.event import Event
from monitor.judges.judgement import FROM_RECORDS, given_scores
from monitor.labels.draw import LabelSampler
from monitor.pipeline.isolation import Failure
from monitor.store import retention, scores
from monitor.store.intake import counts, rejects
from monitor.store.labels import Kind
from monitor.store.scores import Judged
from monitor.times import clock

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    seq: int
    kind: Kind
    event: Event
    result: Judged | Failure
    position: str = "the queue"  # Where `rejects list` says that a failed event came from.


def store_outcomes(db: Database, outcomes: Sequence[Outcome], settings: Settings) -> None:
    """Stores scores and failures, counts them, draws events for labelling and erases unwanted texts.

    It is part of the transaction that gives the events their final status. Gold only gets its result.
    """
    scores.save_judgements(db, {seq: each for seq, _, _, each, _ in outcomes if isinstance(each, Judged)})
    counted, scored = Counter[tuple[str, str]](), []
    for seq, kind, event, result, position in outcomes:
        if isinstance(result, Judged):
            for dimension, score in given_scores(event, settings.events.dimensions).items():
                scores.save_score(db, seq, dimension, FROM_RECORDS, score)
        if isinstance(result, Failure):
            log.warning("rejected the event %r: %s", event.id, result.reason)
            reject = rejects.Reject(
                app=event.app,
                event_id=event.id,
                kind=kind,
                position=position,
                reason=result.reason,
                seq=seq,
                timestamp=event.timestamp,
                received_at=clock.now(),
            )
            rejects.add(db, reject)
            counted[event.app, "rejected"] += kind == "traffic"
        elif kind == "traffic":
            counted[event.app, "scored"] += 1
            scored.append(seq)
    counts.add(db, +counted)
    LabelSampler(settings).draw(db, scored)
    if not settings.store.store_text:
        retention.erase_texts(db, [each.seq for each in outcomes if each.kind == "traffic"])
