"""Joining the spans of each trace across messages, partitions and restarts."""

import math
from collections import OrderedDict
from collections.abc import Collection, Sequence
from dataclasses import replace

from sqlite_utils import Database

from monitor.events.event import Defaults
from monitor.events.otel.joining import OPEN_TRACES, Trace
from monitor.events.otel.spans import SpanPart
from monitor.events.parse import EventParser, Parsed
from monitor.pipeline.screening import Entry
from monitor.sources.source import Record
from monitor.store.intake import counts, queue, spans
from monitor.times import clock

_SPANS_AT_ONCE = 1_000
_LAG_KNOWN_SECONDS = 2  # By then the source has asked what the other partitions hold.


class TraceJoiner:
    def __init__(self, parser: EventParser, timeout: float) -> None:
        self._parser = parser
        self._timeout = timeout
        self._listening_since = clock.now()
        self._stream_times: dict[str, float] = {}
        self._exported: OrderedDict[str, Record] = OrderedDict()
        # Traces that seem complete, with their arrival and end. Those past its limit wait for the timeout.
        self._held: dict[str, tuple[Record, float, float]] = {}

    def join(self, db: Database, read: Sequence[tuple[Record, Parsed]], now: float) -> list[Entry]:
        """Stores the spans among `read`, and returns the rest with the traces that are now complete."""
        entries: list[Entry] = []
        grown: dict[str, Record] = {}
        for record, parsed in read:
            if not isinstance(parsed, list):
                entries.append((record, parsed))
                self._stream_times.setdefault(record.stream, math.inf)
                continue
            for part in _worth_storing(db, parsed):
                spans.add(db, record.app, part, record.position, now)
                # A live root ends last. An export may list it first, so its trace only seems complete.
                waiting = self._exported if part.is_exported else grown
                waiting[part.trace_id] = replace(record, raw=b"", id=part.trace_id)
                self._stream_times[record.stream] = part.end
        for trace_id, record in grown.items():
            if not Trace(parts := spans.parts(db, trace_id)).is_complete:
                continue
            if not record.is_unkeyed:
                entries.append(self._joined(db, record, parts, now))
            elif len(self._held) < OPEN_TRACES:
                self._held[trace_id] = record, now, max(part.end for part in parts)
        oldest = [self._exported.popitem(last=False)[1] for _ in range(len(self._exported) - OPEN_TRACES)]
        return entries + self.give_up_waiting(db, oldest, now)

    def overdue(
        self, db: Database, now: float, behind: Collection[str] | None, *, final: bool
    ) -> list[Record]:
        """Traces whose wait is over. `behind` names the lagging streams; None if the source is down."""
        due = self._timed_out(db, now, behind, final=final)
        due += [] if behind is None else self._released(now, behind)
        return list({record.id: record for record in due}.values())

    def _timed_out(
        self, db: Database, now: float, behind: Collection[str] | None, *, final: bool
    ) -> list[Record]:
        received_before = ended_before = math.inf
        if not final:
            if behind is None:
                self._listening_since = now
            if behind is None or now - self._listening_since < self._timeout:
                return []
            # In a backlog, the rest of a trace may lie further on in a slower partition.
            slowest = min((self._stream_times.get(stream, math.inf) for stream in behind), default=math.inf)
            received_before, ended_before = now - self._timeout, slowest - self._timeout
        due = spans.waiting(
            db, received_before=received_before, ended_before=ended_before, limit=_SPANS_AT_ONCE
        )
        return [
            Record(raw=b"", stream="traces", position=position, id=trace_id, app=app)
            for trace_id, (app, position) in due.items()
        ]

    def _released(self, now: float, behind: Collection[str]) -> list[Record]:
        """The held traces past which every partition has been read, so that no span is still to come."""
        slowest = min((self._stream_times.get(stream, -math.inf) for stream in behind), default=math.inf)
        due = [
            trace_id
            for trace_id, (_, arrival, end) in self._held.items()
            if end < slowest and arrival <= now - _LAG_KNOWN_SECONDS
        ]
        return [self._held.pop(trace_id)[0] for trace_id in due[:_SPANS_AT_ONCE]]

    def give_up_waiting(self, db: Database, overdue: Sequence[Record], now: float) -> list[Entry]:
        entries = []
        for record in overdue:
            parts = spans.parts(db, record.id)
            # Spans may come after their trace's event was stored. A whole trace, held, counts as a duplicate.
            if Trace(parts).is_rag and (
                record.is_unkeyed or not queue.is_known(db, counts.by_app(db), record.id)
            ):
                entries.append(self._joined(db, record, parts, now))
            else:
                spans.remove(db, record.id)
        return entries

    def _joined(self, db: Database, record: Record, parts: Sequence[SpanPart], now: float) -> Entry:
        spans.remove(db, record.id)
        self._held.pop(record.id, None)
        return record, self._parser.join(parts, Defaults(record.id, now, record.app))


def _worth_storing(db: Database, parts: Sequence[SpanPart]) -> list[SpanPart]:
    """Leaves out the roots of a service's other traces, such as its health checks."""
    wanted = {part.trace_id for part in parts if part.role != "other" or part.parent_id or part.is_exported}
    return [part for part in parts if part.trace_id in wanted or spans.parts(db, part.trace_id)]
