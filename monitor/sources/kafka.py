"""Kafka topics, read from positions that the store keeps."""

import asyncio
import logging
import time
from collections import Counter
from dataclasses import asdict, replace
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError, OffsetOutOfRangeError, TopicAuthorizationFailedError

from monitor.config import Settings, seconds
from monitor.errors import InputError, MonitorError
from monitor.events.avro import with_schema_id
from monitor.events.event import DEFAULT_APP
from monitor.sources.kafka_client import (
    REPORT_HEADER,
    REQUEST_SECONDS,
    TOPIC_ID_HEADER,
    KafkaAddress,
    LastKafkaWarning,
    client_options,
    close_consumer,
    new_consumer,
)
from monitor.sources.kafka_offsets import Offset, record_id, record_position, starting_offsets, stream_name
from monitor.sources.kafka_topics import Topics, describe, existing, outage
from monitor.sources.source import POLL_SECONDS, Chunk, Positions, Record, Source

log = logging.getLogger(__name__)

_LAG_SECONDS = 1
_LONGEST_BACKOFF_SECONDS = 30
_ATTEMPTS_WHEN_ONCE = 4


class KafkaSource(Source):
    """After any error it reconnects, and resumes where the last returned chunk ended."""

    def __init__(self, url: str, settings: Settings, positions: Positions, *, once: bool) -> None:
        self.problem = "not yet connected to Kafka"
        self._address = KafkaAddress.parse(url)
        self._options = client_options(self._address, settings.kafka)
        self._settings = settings
        self._since = dict.fromkeys(self._address.topics, settings.source.since)
        if settings.source.labels_topic:
            self._since[settings.source.labels_topic] = "earliest"
        self._once = once
        self._offsets = {
            stream: Offset(**position)
            for stream, position in positions.items()
            if not stream.startswith("file:")
        }
        self._topics = Topics({}, (), ())
        self._ends: dict[TopicPartition, int] = {}  # Of the partitions that have a leader.
        self._consumer: AIOKafkaConsumer | None = None
        self._last_warning = LastKafkaWarning()
        self._failures = 0
        self._retry_at = self._lag_due = self._partitions_due = 0.0

    async def read(self, limit: int) -> Chunk:
        chunk = await self._read(limit)
        self.lag = self._lag()
        self.exhausted = self._once and not self.problem and not any(self.lag.values())
        return chunk

    def _lag(self) -> dict[str, int]:
        names = {stream_name(partition): end for partition, end in self._ends.items()}
        return {name: max(0, end - self._offsets[name].next) for name, end in names.items()}

    async def _read(self, limit: int) -> Chunk:
        if time.monotonic() < self._retry_at:
            await asyncio.sleep(POLL_SECONDS)
            return Chunk()
        try:
            async with asyncio.timeout(2 * REQUEST_SECONDS):
                if self._consumer is None:
                    return await self._connect()
                if await self._refresh(self._consumer):
                    chunk = await self._fetch(self._consumer, limit) if limit else Chunk()
                    if chunk is not None:
                        return chunk
        except OffsetOutOfRangeError:
            log.debug("an offset is out of range, which connecting again sorts out")
        except (KafkaError, OSError, InputError) as error:
            self._back_off(error)
        await self._disconnect()
        return Chunk()

    async def close(self) -> None:
        await self._disconnect()
        self._last_warning.close()

    async def _connect(self) -> Chunk:
        self._last_warning.message = ""
        self._consumer = consumer = new_consumer(self._options)
        await consumer.start()
        topics = await existing(consumer._client, self._since)
        if not topics.readable:
            raise KafkaError("no partition has a leader")
        consumer.assign(topics.readable)
        ends = await consumer.end_offsets(topics.readable)
        offsets, lost = await starting_offsets(consumer, topics, ends, self._offsets, self._since)
        for partition in ends:
            consumer.seek(partition, offsets[partition].next)
        recreated, lag = topics.recreated_since(self._topics.ids), self._lag()
        lost |= {each: lag[stream_name(each)] for each in self._ends if each.topic in recreated}
        self._topics, self._ends = topics, ends
        self.problem, self.outage, self._failures = None, outage(topics.leaderless), 0
        self._partitions_due = time.monotonic() + seconds(self._settings.kafka.refresh)
        log.info("reading %s: %d partitions", ", ".join(self._since), len(ends))
        if self.outage:
            log.warning(self.outage)
        lost_by_app: Counter[str] = Counter()
        for partition, records in lost.items():
            lost_by_app[self._app(partition.topic)] += records
        return Chunk(positions=self._move_to(offsets), lost=+lost_by_app)

    async def _refresh(self, consumer: AIOKafkaConsumer) -> bool:
        """Updates the end offsets. Returns False if the topics, their partitions or leaders have changed."""
        now = time.monotonic()
        if now < self._lag_due:
            return True
        self._lag_due = now + _LAG_SECONDS
        topics = await existing(consumer._client, self._since)  # Also shows that the broker is there.
        if topics.ids != self._topics.ids or not self._ends.keys() <= set(topics.readable):
            return False
        if self._once:
            return True
        ends = await consumer.end_offsets(list(self._ends))
        self.arrived += max(0, sum(ends.values()) - sum(self._ends.values()))
        self._ends = ends
        if now < self._partitions_due:
            return True
        self._partitions_due = now + seconds(self._settings.kafka.refresh)
        return topics == self._topics

    async def _fetch(self, consumer: AIOKafkaConsumer, limit: int) -> Chunk | None:
        """Returns None if a topic was created anew, as the position then means nothing."""
        # aiokafka would drain one partition before the next, and event time would stall on the others.
        lag = self._lag()
        behind = [partition for partition in self._ends if lag[stream_name(partition)]]
        fetched: dict[TopicPartition, list[ConsumerRecord[Any, bytes]]] = {}
        for partition in behind:
            share = max(1, round(limit * lag[stream_name(partition)] / sum(lag.values())))
            fetched |= await consumer.getmany(partition, max_records=share)
        if not fetched:
            fetched = await consumer.getmany(timeout_ms=POLL_SECONDS * 1000, max_records=limit)
        offsets = {}
        for partition in {*behind, *fetched}:
            # The position, unlike the last record's offset, also passes transaction markers.
            before = self._offsets[stream_name(partition)]
            after = replace(before, next=await consumer.position(partition))
            if partition in fetched:
                after = replace(after, last_timestamp_ms=fetched[partition][-1].timestamp or 0)
            if after != before:
                offsets[partition] = after
        # Asked after the fetch, so that no record of a new topic can pass for one of the old.
        if offsets and (await describe(consumer._client, self._since)).recreated_since(self._topics.ids):
            return None
        records = [record for each, messages in fetched.items() for record in self._records(each, messages)]
        return Chunk(records, self._move_to(offsets))

    def _move_to(self, offsets: dict[TopicPartition, Offset]) -> Positions:
        named = {stream_name(partition): offset for partition, offset in offsets.items()}
        self._offsets |= named
        return {stream: asdict(offset) for stream, offset in named.items()}

    def _records(
        self, partition: TopicPartition, messages: "list[ConsumerRecord[Any, bytes]]"
    ) -> list[Record]:
        stream, app = stream_name(partition), self._app(partition.topic)
        generation = self._offsets[stream].generation
        is_label = partition.topic == self._settings.source.labels_topic
        return [
            Record(
                raw=with_schema_id(message.value, message.headers),
                stream=stream,
                position=record_position(stream, message.offset),
                id=record_id(stream, message.offset, generation),
                app=app,
                timestamp=message.timestamp / 1000 if message.timestamp and message.timestamp > 0 else None,
                is_label=is_label,
                is_unkeyed=message.key is None,
                report_version=dict(message.headers).get(REPORT_HEADER),
                report_topic_id=dict(message.headers).get(TOPIC_ID_HEADER),
            )
            for message in messages
            if message.value is not None  # A tombstone only marks a key for compaction.
        ]

    def _app(self, topic: str) -> str:
        return self._settings.source.apps.get(topic, DEFAULT_APP)

    def _back_off(self, error: Exception) -> None:
        if isinstance(error, TopicAuthorizationFailedError):
            error = InputError(f"no right to read the topic {error.args[0]}")
        misconfigured = isinstance(error, InputError)
        self.problem = self._last_warning.problem(error, self._address)
        self._failures += 1
        if self._once and (misconfigured or self._failures >= _ATTEMPTS_WHEN_ONCE):
            raise (InputError if misconfigured else MonitorError)(self.problem) from None
        delay = min(_LONGEST_BACKOFF_SECONDS, 2.0 ** min(self._failures - 2, 10))
        self._retry_at = time.monotonic() + delay
        log.warning("%s; trying again in %g s", self.problem, delay)

    async def _disconnect(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer:
            await close_consumer(consumer)
