"""A worker's membership of its consumer group: the records that it is given, its commits and its lag."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, cast

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import CommitFailedError, KafkaError
from faust import EventT, Stream, StreamT

from monitor.config import Settings, seconds
from monitor.errors import InputError, MonitorError
from monitor.sources.kafka_client import close_consumer, new_consumer
from monitor.sources.kafka_offsets import Offset, starting_offsets, stream_name
from monitor.sources.kafka_topics import Topics, describe, existing, outage
from monitor.worker.faust_app import LARGEST_TAKE, App, Consumer, ConsumerThread

# The records that one call of Faust's `noack_take` hands over.
Take = Sequence[EventT[Any]]


async def set_starting_offsets(
    options: dict[str, Any], settings: Settings, names: Collection[str], since: str | None = None
) -> Mapping[str, str]:
    """Commits where `since` begins, unless the group has offsets, and returns the topics' ids.

    Raises if a topic is missing."""
    consumer = new_consumer(options, settings.worker.group)
    since = since or settings.source.since
    try:
        await consumer.start()
        await existing(consumer._client, [*names, settings.worker.scores_topic])
        topics = await existing(consumer._client, names)
        consumer.assign(topics.readable)
        committed = {partition: await consumer.committed(partition) for partition in topics.readable}
        known = {
            stream_name(each): Offset(offset) for each, offset in committed.items() if offset is not None
        }
        if new := [partition for partition in topics.readable if committed[partition] is None]:
            ends = await consumer.end_offsets(new)
            starts, _ = await starting_offsets(consumer, topics, ends, known, dict.fromkeys(names, since))
            with suppress(CommitFailedError):  # Other workers have joined the group already.
                await consumer.commit({partition: starts[partition].next for partition in new})
        return topics.ids
    finally:
        await close_consumer(consumer)


class Group:
    def __init__(self, options: dict[str, Any], settings: Settings, topic_ids: Mapping[str, str]) -> None:
        self.arrived = 0
        self.partitions: dict[str, int] = {}  # The number of partitions in each topic.
        self.outage: str | None = None
        self._app = App(settings.worker, options, topic_ids)
        self._settings = settings
        self._topics = topic_ids
        self._recreated: list[str] = []
        self._flush_after = seconds(settings.queue.flush_after)
        self._epoch: int | None = None
        self._next: dict[Any, int] = {}  # The first offset that is not yet published.
        self._ends: dict[Any, int] = {}

    @property
    def epoch(self) -> int | None:
        """A number that changes with each rebalance, and is None during one."""
        app = self._app
        epoch = app.rebalancing_count if app.rebalancing_count and not app.rebalancing else None
        if epoch != self._epoch:
            self._epoch, self._next, self._ends = epoch, {}, {}
        return epoch

    @property
    def backlog(self) -> int | None:
        """The number of records still to publish; None just after a rebalance."""
        if not self._ends:
            return None
        return sum(max(0, end - self._next.get(partition, end)) for partition, end in self._ends.items())

    async def consume(self, handle: Callable[[Take, int], Awaitable[None]]) -> None:
        """Calls `handle` with each take and its epoch, until something fails. Never returns."""
        app = self._app
        failure: asyncio.Future[None] = asyncio.Future()

        async def score(stream: StreamT[Any]) -> None:
            try:
                takes = cast("Stream[Any]", stream).noack_take(LARGEST_TAKE, within=self._flush_after)
                async for events in takes:
                    await self._confirm_topics()
                    current = [e for e in events if e.message.generation_id == app.consumer_generation_id]
                    if current and (epoch := self.epoch):
                        await handle(current, epoch)
            except Exception as error:
                failure.set_exception(error)
                await asyncio.Future()  # Faust would restart the agent past the records that it held.

        app.agent(app.topic(*self._topics, allow_empty=True))(score)
        starting = asyncio.create_task(app.start())
        try:
            while not (app.crashed or failure.done() or (starting.done() and starting.exception())):
                await asyncio.wait([failure], timeout=0.2)
        finally:
            starting.cancel()
        cause = failure.exception() if failure.done() else app.crash_reason or starting.exception()
        if failure.done() and not isinstance(cause, KafkaError):
            failure.result()
        raise MonitorError(f"the consumer failed with {cause!r}. Nothing is lost: start the worker again")

    def acknowledge(self, events: Take, epoch: int) -> None:
        """Marks records as done, unless a rebalance has happened since they were read."""
        if epoch == self.epoch:
            for event in events:
                event.ack()
                self._next[event.message.tp] = event.message.offset + 1

    async def leave(self) -> None:
        """Commits, and hands the partitions over at once."""
        await self._app.stop()
        if self._recreated:
            # All of a new topic is unread, whatever `source.since` says. The last worker to leave succeeds.
            with suppress(InputError):
                options = self._app.client_options
                await set_starting_offsets(options, self._settings, self._recreated, "earliest")

    async def _described(self) -> Topics:
        """Raises if a topic was created anew, as Faust would go on from its position in the old one."""
        topics = await self._thread.call(lambda consumer: describe(consumer._client, self._topics))
        self._recreated += topics.recreated_since(self._topics)
        if self._recreated:
            raise MonitorError(
                f"the topic {self._recreated[0]} was created anew: start the worker again, to read all of it"
            )
        return topics

    async def _confirm_topics(self) -> None:
        """Waits for the broker's word that the records in hand are of the topics that it began with."""
        while True:
            with suppress(KafkaError):
                await self._described()
                return
            await asyncio.sleep(1)

    async def deleted_before(self, events: Take) -> dict[int, range]:
        """Maps a record's index to the offsets just before it that Kafka's retention deleted unread."""
        partitions = {event.message.tp for event in events}
        expected = {partition: await self._next_offset(partition) for partition in partitions}
        gaps = {}
        for index, message in enumerate(event.message for event in events):
            if (start := expected[message.tp]) is not None and start < message.offset:
                gaps[index] = range(start, message.offset)
            expected[message.tp] = message.offset + 1
        if not gaps:
            return {}
        asked = [TopicPartition(*partition) for partition in partitions]
        firsts = await self._thread.call(lambda consumer: consumer.beginning_offsets(asked))
        cut = {i: range(gap.start, min(gap.stop, firsts[events[i].message.tp])) for i, gap in gaps.items()}
        return {index: gap for index, gap in cut.items() if gap}

    async def lag(self) -> dict[str, int] | None:
        """Returns the lag of this worker's partitions, or None during a rebalance."""
        if (epoch := self.epoch) is None:
            return None
        topics = await self._described()
        self.outage = outage(topics.leaderless)
        read_offsets = partial(self._read_offsets, leaderless=topics.leaderless)
        ends, positions, self.partitions = await self._thread.call(read_offsets)
        lag = dict.fromkeys(map(stream_name, topics.leaderless), 0)  # So that they hold no watermark back.
        for partition, end in ends.items():
            waiting_from = await self._next_offset(partition) or 0
            # If all fetched records are published, use the position, which skips transaction markers.
            pending = self._thread.last_fetched.get(partition, -1) >= waiting_from
            lag[stream_name(partition)] = max(0, end - (waiting_from if pending else positions[partition]))
        if epoch != self.epoch:
            return None
        self.arrived += sum(max(0, end - self._ends.get(partition, end)) for partition, end in ends.items())
        self._ends = ends
        return lag

    @property
    def _thread(self) -> ConsumerThread:
        return cast(Consumer, self._app.consumer).thread

    async def _read_offsets(
        self, consumer: AIOKafkaConsumer, leaderless: Collection[TopicPartition]
    ) -> tuple[dict[Any, int], dict[Any, int], dict[str, int]]:
        held = [partition for partition in consumer.assignment() if partition not in leaderless]
        positions = {partition: await consumer.position(partition) for partition in held}
        counts = {topic: len(consumer.partitions_for_topic(topic) or ()) for topic in self._topics}
        return await consumer.end_offsets(held), positions, counts

    async def _next_offset(self, partition: Any) -> int | None:
        known = self._next  # A rebalance meanwhile replaces it, and so drops the answer.
        if partition not in known:
            committed = await self._thread.call(
                lambda consumer: consumer.committed(TopicPartition(*partition))
            )
            if committed is not None:
                known.setdefault(partition, committed)
        return known.get(partition)
