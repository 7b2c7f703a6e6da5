"""Joining the spans of each trace across messages, partitions and restarts."""

import math
from collections import OrderedDict
from collections.abc import Iterable, Sequence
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


class TraceJoiner:
    def __init__(self, parser: EventParser, timeout: float) -> None:
        self._parser = parser
        self._timeout = timeout
        self._listening_since = clock.now()
        self._stream_times: dict[str, float] = {}
        self._exported: OrderedDict[str, Record] = OrderedDict()

    def join(self, db: Database, read: Sequence[tuple[Record, Parsed]], now: float) -> list[Entry]:
        """Stores the spans among `read`, and returns the rest with the traces that are now complete."""
        entries: list[Entry] = []
        grown: dict[str, Record] = {}
        for record, parsed in read:
            if not isinstance(parsed, list):
                entries.append((record, parsed))
                continue
            for part in _worth_storing(db, parsed):
                spans.add(db, record.app, part, record.position, now)
                # A live root ends last. An export may list it first, so its trace only seems complete.
                waiting = self._exported if part.is_exported else grown
                waiting[part.trace_id] = replace(record, raw=b"", id=part.trace_id)
                self._stream_times[record.stream] = part.end
        for trace_id, record in grown.items():
            if Trace(parts := spans.parts(db, trace_id)).is_complete:
                entries.append(self._joined(db, record, parts, now))
        oldest = [self._exported.popitem(last=False)[1] for _ in range(len(self._exported) - OPEN_TRACES)]
        return entries + self.give_up_waiting(db, oldest, now)

    def overdue(self, db: Database, now: float, behind: Iterable[str] | None, *, final: bool) -> list[Record]:
        """Returns timed-out traces. `behind` names the lagging streams; None if the source is down."""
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

    def give_up_waiting(self, db: Database, overdue: Sequence[Record], now: float) -> list[Entry]:
        entries = []
        for record in overdue:
            parts = spans.parts(db, record.id)
            # Spans may come after their trace's event was stored.
            if Trace(parts).is_rag and not queue.is_known(db, counts.by_app(db), record.id):
                entries.append(self._joined(db, record, parts, now))
            else:
                spans.remove(db, record.id)
        return entries

    def _joined(self, db: Database, record: Record, parts: Sequence[SpanPart], now: float) -> Entry:
        spans.remove(db, record.id)
        return record, self._parser.join(parts, Defaults(record.id, now, record.app))


def _worth_storing(db: Database, parts: Sequence[SpanPart]) -> list[SpanPart]:
    """Leaves out the roots of a service's other traces, such as its health checks."""
    wanted = {part.trace_id for part in parts if part.role != "other" or part.parent_id or part.is_exported}
    return [part for part in parts if part.trace_id in wanted or spans.parts(db, part.trace_id)]
