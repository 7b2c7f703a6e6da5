"""The one transaction in which records, and the positions that cover them, enter the store."""

import logging
import random
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from sqlite_utils import Database

from monitor.config import Settings, seconds
from monitor.events.event import Defaults, Event, Rejection
from monitor.events.parse import EventParser, Parsed
from monitor.labels.messages import parse_labels
from monitor.labels.record import record_labels
from monitor.pipeline import from_workers, worker_messages
from monitor.pipeline.from_workers import worker_result
from monitor.pipeline.isolation import Failure
from monitor.pipeline.load_shedding import is_drawn, stratified
from monitor.pipeline.outcomes import Outcome, store_outcomes
from monitor.pipeline.screening import Entry, within_app_limit, without_future_times
from monitor.pipeline.traces import TraceJoiner
from monitor.pipeline.watermark import Seen
from monitor.pipeline.worker_messages import Failed, Progress, Report, SampledOut, Scored
from monitor.sources.source import Chunk, Record
from monitor.store import state
from monitor.store.analysis import rollups
from monitor.store.database import transaction
from monitor.store.intake import counts, queue, rejects, reported
from monitor.store.labels import Label
from monitor.times import clock

log = logging.getLogger(__name__)

# Maps each event's (app, variant) to the probability that it is scored.
Sampler = Callable[[Sequence[Hashable]], list[float]]

_SECONDS_BETWEEN_WARNINGS = 10


@dataclass(frozen=True, slots=True)
class Receipt:
    id: str
    status: Literal["accepted", "sampled_out", "duplicate", "rejected"]
    reason: str | None = None


@dataclass(slots=True)
class Admitted:
    receipts: list[Receipt] = field(default_factory=list)
    times: list[Seen] = field(default_factory=list)
    scored: list[Scored] = field(default_factory=list)  # The new events that workers scored.
    progress: list[Progress] = field(default_factory=list)
    unjudged: int = 0  # The number of events that no worker has dealt with.


class Admission:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._parser = EventParser(settings.events)
        self._traces = TraceJoiner(self._parser, seconds(settings.source.trace_timeout))
        self._warned_at = 0.0

    def read(self, record: Record, now: float) -> Parsed:
        """Parses a record without storing it. For a worker's report, it returns the reported event."""
        read = self._read(record, now)
        if isinstance(read, Report):
            return from_workers.source_of(read)[1]
        return [] if isinstance(read, Progress | tuple) else read

    def _read(self, record: Record, now: float) -> Parsed | Report | Progress | tuple[Label, ...]:
        if record.parsed:
            return record.parsed
        if record.is_label:
            labels = parse_labels(record.raw, default_app=record.app, own=self._settings.own_dimensions)
            return replace(labels, app=record.app) if isinstance(labels, Rejection) else tuple(labels)
        if record.report_version is not None:
            return worker_messages.decode(record.raw, record.report_version)
        return self._parser.read(record.raw, Defaults(record.id, record.timestamp or now, record.app))

    def admit(
        self,
        db: Database,
        chunk: Chunk,
        *,
        sampler: Sampler = lambda strata: [1.0] * len(strata),
        before_commit: Callable[[], object] = lambda: None,
    ) -> Admitted:
        """Stores a chunk with its positions, so that a crash loses no record and counts none twice."""
        now = clock.now()
        read = [(record, self._read(record, now)) for record in chunk.records]
        with transaction(db):
            traffic = [(record, each) for record, each in read if not isinstance(each, Progress | tuple)]
            admitted = self._store(
                db, self._traces.join(db, from_workers.unwrap(db, traffic), now), now, sampler
            )
            admitted.progress = [each for _, each in read if isinstance(each, Progress)]
            if labels := [label for _, each in read if isinstance(each, tuple) for label in each]:
                record_labels(db, labels)
            counts.add(db, {(app, "lost"): records for app, records in chunk.lost.items()})
            state.save_positions(db, chunk.positions)
            before_commit()
        return admitted

    def admit_overdue_traces(
        self,
        db: Database,
        behind: Collection[str] | None,
        *,
        final: bool,
        sampler: Sampler,
    ) -> Admitted | None:
        """Stores the traces that waited too long for spans, if any. With `final`, all traces are overdue."""
        now = clock.now()
        if not (overdue := self._traces.overdue(db, now, behind, final=final)):
            return None
        with transaction(db):
            return self._store(db, self._traces.give_up_waiting(db, overdue, now), now, sampler)

    def _store(self, db: Database, entries: Sequence[Entry], now: float, sampler: Sampler) -> Admitted:
        entries = without_future_times(db, within_app_limit(db, entries, self._settings.source, now), now)
        strata = [
            (each.app, each.variant)
            for record, each in entries
            if isinstance(each, Event) and not worker_result(record)
        ]
        probabilities = iter(sampler(strata))
        key = state.secret(db, "overload")
        step = seconds(self._settings.analysis.step)
        late_before = {app: rollups.cursor(db, app).time - step for app in {each.app for _, each in entries}}
        scored = from_workers.store_scored(db, entries, self._settings, now)
        admitted = Admitted(scored=list(scored.values()), unjudged=len(strata))
        counted: Counter[tuple[str, str]] = Counter()
        for index, (record, parsed) in enumerate(entries):
            if isinstance(parsed, Rejection):
                outcome, receipt = self._store_non_event(db, record, parsed, now)
                counted[parsed.app, outcome] += 1
                admitted.receipts.append(receipt)
                continue
            match worker_result(record):
                case Scored():
                    receipt = Receipt(parsed.id, "accepted" if index in scored else "duplicate")
                case Failed() as failed:
                    receipt = self._store_failed(db, record, parsed, failed, now)
                case SampledOut():
                    receipt = _sample_out(db, parsed, now)
                case None:
                    receipt = _enqueue(db, parsed, next(probabilities), key, now)
            admitted.receipts.append(receipt)
            admitted.times.append(Seen(record.stream, parsed.app, parsed.timestamp))
            is_new = receipt.status != "duplicate"
            if not is_new and parsed.feedback is not None:
                reported.add_feedback(db, parsed.app, parsed.id, parsed.feedback, now)
            counted[parsed.app, "late"] += is_new and parsed.timestamp < late_before[parsed.app]
            if receipt.status in ("sampled_out", "duplicate"):  # `store_outcomes` counts the others.
                counted[parsed.app, receipt.status] += 1
        counts.add(db, counted)
        return admitted

    def _store_failed(
        self, db: Database, record: Record, event: Event, failed: Failed, now: float
    ) -> Receipt:
        seq = queue.enqueue(db, event, received_at=now, probability=failed.probability, status="rejected")
        if seq is None:
            return Receipt(event.id, "duplicate")
        outcome = Outcome(seq, "traffic", event, Failure(failed.reason), record.position)
        store_outcomes(db, [outcome], self._settings)
        return Receipt(event.id, "rejected", failed.reason)

    def _store_non_event(
        self, db: Database, record: Record, rejection: Rejection, now: float
    ) -> tuple[str, Receipt]:
        """Returns what to count it as, and its receipt."""
        name = rejection.id or record.id
        if rejection.feedback is not None:
            reported.add_feedback(db, rejection.app, name, rejection.feedback, now)
            return "feedback", Receipt(name, "accepted")
        if rejection.is_step:
            return "step", Receipt(name, "accepted", rejection.reason)
        if now - self._warned_at > _SECONDS_BETWEEN_WARNINGS:
            self._warned_at = now
            log.warning("rejected %s: %r (see `rag-monitor rejects list`)", record.position, rejection.reason)
        reject = rejects.Reject(
            app=rejection.app,
            event_id=name,
            kind="label" if record.is_label else "traffic",
            position=record.position,
            reason=rejection.reason,
            raw=raw_to_keep(record.raw, self._parser, self._settings) or None,
            timestamp=record.timestamp or now,
            received_at=now,
        )
        rejects.add(db, reject)
        return "rejected_label" if record.is_label else "rejected", Receipt(
            name, "rejected", rejection.reason
        )


def thin_queue(db: Database, share_to_keep: Callable[[int], float]) -> None:
    """Samples the traffic that waits. The weights of the events that stay make up for those that go."""
    with transaction(db):
        waiting = queue.untried_traffic(db)
        if (share := share_to_keep(len(waiting))) == 1:
            return
        strata = [(app, variant) for _, app, _, variant in waiting]
        counted: Counter[tuple[str, str]] = Counter()
        for (seq, app, name, _), chance in zip(
            waiting, stratified(strata, Counter(strata), share), strict=True
        ):
            queue.sample_again(db, seq, chance, drawn=(drawn := random.random() < chance))
            counted[app, "sampled_out"] += not drawn and queue.sample_out(
                db, app, name, received_at=clock.now()
            )
        counts.add(db, counted)


def raw_to_keep(raw: bytes, parser: EventParser, settings: Settings) -> bytes:
    """The redacted bytes to keep for a rejected record; empty if none may be kept."""
    may_be_kept = settings.store.store_text and len(raw) <= settings.events.max_record_bytes
    return parser.redact_raw(raw) if may_be_kept else b""


def _sample_out(db: Database, event: Event, now: float) -> Receipt:
    new = queue.sample_out(db, event.app, event.id, received_at=now)
    return Receipt(event.id, "sampled_out" if new else "duplicate")


def _enqueue(db: Database, event: Event, probability: float, key: bytes, now: float) -> Receipt:
    if not is_drawn(event, probability, key):
        return _sample_out(db, event, now)
    new = queue.enqueue(db, event, received_at=now, probability=probability) is not None
    return Receipt(event.id, "accepted" if new else "duplicate")
