"""What the daemon needs of a source."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from monitor.events.event import DEFAULT_APP, Event, Rejection

# A read waits this long for records, so that the daemon notices soon when it should stop.
POLL_SECONDS = 0.2
CHUNK_BYTES = 8_000_000  # A read of a file ends here, however few records that is.

Positions = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    raw: bytes
    stream: str  # Its partition or file.
    position: str  # Where a person can find the record, such as a line number.
    id: str  # The id to use if the event has none.
    app: str = DEFAULT_APP
    timestamp: float | None = None
    parsed: Event | Rejection | None = None  # Set where the source has already made this of it.
    is_label: bool = False
    is_unkeyed: bool = False  # From Kafka without a key, so other partitions may hold more of its traces.
    report_version: bytes | None = None  # The format's version, if this is a worker's report.
    report_topic_id: bytes | None = None  # The id of the topic that this worker read.


@dataclass(frozen=True, slots=True)
class Chunk:
    """Records, in the order of each stream. Storing `positions` with them makes each count once."""

    records: list[Record] = field(default_factory=list)
    positions: Positions = field(default_factory=dict)
    lost: Mapping[str, int] = field(default_factory=dict)  # App to records deleted before they were read.


class Source:
    """Each read updates the attributes. By itself it gives nothing, for a daemon that is only sent events."""

    problem: str | None = None  # Why nothing can be read at the moment.
    outage: str | None = None  # Why some streams cannot be read, while others are. `lag` leaves them out.
    lag: Mapping[str, int] = MappingProxyType({})  # Unread records by stream: an estimate for files.
    arrived: float = 0  # Records written since the source was opened, from which the rate is measured.
    exhausted = False  # No more records will come.

    async def read(self, limit: int) -> Chunk:
        """Reads up to about `limit` records. A limit of 0 only updates the attributes."""
        self.exhausted = True
        return Chunk()

    async def close(self) -> None:
        """Closes what the source has opened."""


class ReadAhead(Source):
    """Reads the next chunk while the last is being stored. It counts as lag until `read` returns it."""

    def __init__(self, source: Source) -> None:
        self._source, self.lag = source, dict(source.lag)
        self._held: Chunk | None = None

    async def read(self, limit: int) -> Chunk:
        if self._held and not limit:
            return Chunk()
        source = self._source
        chunk, self._held = self._held or await source.read(limit), None
        self.problem, self.outage, self.lag = source.problem, source.outage, dict(source.lag)
        self.arrived, self.exhausted = source.arrived, source.exhausted
        return chunk

    async def read_ahead(self, limit: int) -> None:
        """Takes up to `limit` of the records that are known to wait."""
        while any(self._source.lag.values()) and len((held := self._held or Chunk()).records) < limit:
            chunk = await self._source.read(limit - len(held.records))
            lost = Counter(held.lost) + Counter(chunk.lost)
            self._held = Chunk(held.records + chunk.records, {**held.positions, **chunk.positions}, lost)
            if not chunk.records or sum(len(record.raw) for record in self._held.records) > CHUNK_BYTES:
                break
