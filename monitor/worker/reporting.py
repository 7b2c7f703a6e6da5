"""From a worker's records to its reports: parsing, sampling and judging."""

import time
from collections.abc import Sequence
from hashlib import blake2b

from faust.types import Message

from monitor.config import Settings
from monitor.events.avro import with_schema_id
from monitor.events.event import DEFAULT_APP, Defaults, Event, Rejection
from monitor.events.parse import EventParser
from monitor.judges.judgement import Judges
from monitor.metrics.pipeline import WorkerMetrics
from monitor.pipeline.admission import raw_to_keep
from monitor.pipeline.isolation import Failure, judge_in_isolation
from monitor.pipeline.load_shedding import LoadShedder, is_drawn
from monitor.pipeline.worker_messages import (
    EventKey,
    Failed,
    Origin,
    Report,
    SampledOut,
    Scored,
    Spans,
    Unreadable,
)
from monitor.sources.kafka_offsets import record_id
from monitor.times import clock


class Reporter:
    """Turns Kafka messages into reports. Judging blocks the calling thread."""

    def __init__(
        self, settings: Settings, judges: Judges, shedder: LoadShedder, metrics: WorkerMetrics
    ) -> None:
        self._settings = settings
        self._judges = judges
        self._shedder = shedder
        self._metrics = metrics
        self._parser = EventParser(settings.events)
        # The same in every worker of the group, so that a redelivered event gets the same draw.
        self._key = blake2b(settings.worker.group.encode(), person=b"overload").digest()

    def reports(self, messages: Sequence[Message]) -> list[Report]:
        """Returns one report for each message, in order. Tombstones get none."""
        read = [self._parse(message) for message in messages if message.value is not None]
        judged = iter(self._judge([each for each in read if isinstance(each, tuple)]))
        return [next(judged) if isinstance(each, tuple) else each for each in read]

    def origin(self, message: Message) -> Origin:
        timestamp = message.timestamp if message.timestamp and message.timestamp > 0 else None
        app = self._settings.source.apps.get(message.topic, DEFAULT_APP)
        return Origin(f"{message.topic}/{message.partition}", message.offset, timestamp, app)

    def _parse(self, message: Message) -> tuple[Origin, Event] | Unreadable | Spans:
        origin = self.origin(message)
        raw = with_schema_id(message.value or b"", dict(message.headers or ()).items())
        name = record_id(origin.stream, origin.offset)
        parsed = self._parser.read(raw, Defaults(name, origin.timestamp or clock.now(), origin.app))
        if isinstance(parsed, Rejection):
            return Unreadable(*origin, parsed, raw_to_keep(raw, self._parser, self._settings))
        return (origin, parsed) if isinstance(parsed, Event) else Spans(*origin, parsed)

    def _judge(self, parsed: Sequence[tuple[Origin, Event]]) -> list[Report]:
        events = [event for _, event in parsed]
        probabilities = self._shedder.probabilities([(event.app, event.variant) for event in events])
        drawn = [i for i, event in enumerate(events) if is_drawn(event, probabilities[i], self._key)]
        reports: list[Report] = [
            SampledOut(*origin, EventKey(event.id, event.app, event.timestamp)) for origin, event in parsed
        ]
        if not drawn:
            return reports
        started = time.perf_counter()
        results = judge_in_isolation(self._judges, [events[i] for i in drawn])
        elapsed = time.perf_counter() - started
        self._shedder.judged(len(drawn), elapsed)
        self._metrics.batch_seconds.observe(elapsed)
        for i, result in zip(drawn, results, strict=True):
            origin, event = parsed[i]
            reports[i] = (
                Failed(*origin, event, probabilities[i], result.reason)
                if isinstance(result, Failure)
                else Scored.of(origin, event, probabilities[i], result, self._judges)
            )
        return reports
