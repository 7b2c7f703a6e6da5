"""Storing the workers' reports as if this process had read and scored their events."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sqlite_utils import Database

from monitor.config import Settings
from monitor.events.event import DIMENSIONS, Event
from monitor.events.parse import Parsed
from monitor.pipeline.deliveries import Deliveries
from monitor.pipeline.outcomes import Outcome, store_outcomes
from monitor.pipeline.screening import Entry
from monitor.pipeline.worker_messages import (
    Failed,
    Lost,
    Progress,
    Report,
    SampledOut,
    Scored,
    Spans,
    Unreadable,
    WorkerResult,
)
from monitor.sources.kafka_offsets import record_id, record_position
from monitor.sources.source import Record
from monitor.store import judges, scores, state
from monitor.store.intake import counts, queue
from monitor.store.judges import Term
from monitor.store.scores import Judged

# Workers report progress every two seconds, so a partition silent for this long has lost its worker.
_SILENCE_SECONDS = 10
_FORGET_SECONDS = 600
# The state key of the last event that a worker scored with a judge other than the active one.
UNMATCHED_SEQ = "unmatched_seq"


@dataclass(frozen=True, slots=True, kw_only=True)
class Relayed(Record):
    """A record of a source topic, with a worker's result for it."""

    result: WorkerResult | None = None


def unwrap(db: Database, read: Sequence[tuple[Record, Parsed | Report]]) -> list[tuple[Record, Parsed]]:
    """Replaces each report with the source record that it is about, and drops repeated reports."""
    deliveries, irregular = Deliveries(db), Counter[tuple[str, str]]()
    unwrapped = []
    for record, report in read:
        if not isinstance(report, Report):
            unwrapped.append((record, report))
            continue
        delivered = deliveries.of(report.stream, record.report_topic_id)
        if isinstance(report, Lost):
            irregular[report.app, "lost"] += delivered.add(report.offset, report.offset + report.records)
            delivered.newest = max(delivered.newest, report.timestamp or 0)
        elif delivered.is_first(report.stream, report.offset, report.timestamp):
            unwrapped.append(source_of(report, delivered.generation))
        else:
            irregular[report.app, "redelivered"] += 1
    deliveries.save()
    counts.add(db, irregular)
    return unwrapped


def source_of(report: Report, generation: int = 0) -> tuple[Record, Parsed]:
    """Rebuilds the source record that a report is about, and what the worker parsed from it."""
    stream, offset = report.stream, report.offset
    record = Relayed(
        raw=report.raw if isinstance(report, Unreadable) else b"",
        stream=stream,
        position=record_position(stream, offset),
        id=record_id(stream, offset, generation),
        app=report.app,
        timestamp=report.timestamp,
        result=report if isinstance(report, WorkerResult) else None,
    )
    match report:
        case Scored() | Failed():
            event = report.event
        case SampledOut(event=key):
            event = Event(id=key.id, app=key.app, timestamp=key.timestamp, query="", answer="")
        case Unreadable():
            return record, report.rejection
        case _:
            return record, report.parts if isinstance(report, Spans) else []
    renamed = generation and event.id == record_id(stream, offset)
    return record, replace(event, id=record.id) if renamed else event


def worker_result(record: Record) -> WorkerResult | None:
    return record.result if isinstance(record, Relayed) else None


def store_scored(db: Database, entries: Sequence[Entry], settings: Settings, now: float) -> dict[int, Scored]:
    """Stores the entries that workers have scored, and returns the new ones by their index."""
    firsts: dict[tuple[str, str], tuple[int, Event, WorkerResult | None]] = {}
    for index, (record, event) in enumerate(entries):
        if isinstance(event, Event):
            firsts.setdefault((event.app, event.id), (index, event, worker_result(record)))
    offered = [(index, event, each) for index, event, each in firsts.values() if isinstance(each, Scored)]
    if not offered:
        return {}
    rows = [(event, each.probability, each.refusal) for _, event, each in offered]
    seqs = queue.add_scored(db, rows, received_at=now)
    new = [(seq, *each) for seq, each in zip(seqs, offered, strict=True) if seq]
    if new:
        check_worker_versions(db, [(seq, event.app, each.versions) for seq, _, event, each in new], settings)
        outcomes = [
            Outcome(seq, "traffic", event, Judged(each.judgement, each.versions, each.embedding_version))
            for seq, _, event, each in new
        ]
        store_outcomes(db, outcomes, settings)
    return {index: each for _, index, _, each in new}


class Upstream:
    """How far the workers have got with each source partition."""

    def __init__(self) -> None:
        self._latest: dict[str, Progress] = {}
        self._named_at: dict[str, float] = {}
        self._heard = False

    def observe(self, progress: Sequence[Progress], *, reports: int) -> None:
        self._heard |= bool(reports)
        self._latest |= {each.stream: each for each in progress}
        for each in {each.stream: each for each in progress}.values():
            for topic, partitions in each.partitions.items():
                for stream in (f"{topic}/{number}" for number in range(partitions)):
                    self._named_at[stream] = max(each.at, self._named_at.get(stream, 0))

    @property
    def lag(self) -> Mapping[str, int] | None:
        """Each partition's lag; None until workers report progress. A silent partition counts as behind."""
        if not self._latest:
            return None if self._heard else {}
        now = max(each.at for each in self._latest.values())
        lag = {stream: 1 for stream, at in self._named_at.items() if now - at < _FORGET_SECONDS}
        for stream in lag.keys() & self._latest.keys():
            latest = self._latest[stream]
            lag[stream] = max(latest.lag, now - latest.at > _SILENCE_SECONDS)
        return lag


def check_worker_versions(
    db: Database, scored: Sequence[tuple[int, str, Mapping[str, str]]], settings: Settings
) -> None:
    """Takes each event's row, app and judge versions, oldest first.

    A new database adopts the first event's judges. Events from other judges are marked for rescoring.
    """
    active, (_, _, first) = scores.active_versions(db), scored[0]
    for dimension in DIMENSIONS:
        if dimension not in active and first.get(dimension):
            active[dimension], source = first[dimension], getattr(settings.judges, dimension)
            term = Term(
                dimension=dimension,
                judge_version=first[dimension],
                source=source,
                configured=source,
                reason="the workers' judge",
            )
            judges.begin_term(db, term)
    if unmatched := [(seq, app) for seq, app, versions in scored if not versions.items() <= active.items()]:
        counts.add(db, Counter((app, "other_judge") for _, app in unmatched))
        state.put(db, UNMATCHED_SEQ, unmatched[-1][0])
