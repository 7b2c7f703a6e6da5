"""What the daemon needs of a source."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from monitor.events.event import DEFAULT_APP, Event, Rejection

# A read waits this long for records, so that the daemon notices soon when it should stop.
POLL_SECONDS = 0.2
CHUNK_BYTES = 32_000_000  # A read of a file ends here, however few records that is.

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
    report_version: bytes | None = None  # The format's version, if this is a worker's report.
    report_topic_id: bytes | None = None  # The id of the topic that this worker read.


@dataclass(frozen=True, slots=True)
class Chunk:
    """Records, in the order of each stream. Storing `positions` with them makes each count once."""

    records: list[Record] = field(default_factory=list)
    positions: Positions = field(default_factory=dict)
    lost: Mapping[str, int] = field(default_factory=dict)  # App to records deleted before they were read.


class Source(Protocol):
    @property
    def problem(self) -> str | None:
        """Why nothing can be read at the moment."""

    @property
    def outage(self) -> str | None:
        """Why some streams cannot be read, while the others are. They are left out of `lag`."""

    @property
    def lag(self) -> Mapping[str, int]:
        """The number of unread records in each stream: an estimate for files, and empty if unknown."""

    @property
    def arrived(self) -> float:
        """The number of records written since the source was opened, from which the rate is measured."""

    @property
    def exhausted(self) -> bool:
        """Whether no more records will come."""

    async def read(self, limit: int) -> Chunk:
        """Reads up to about `limit` records. A limit of 0 only updates `problem` and `lag`."""

    async def close(self) -> None: ...


class NoSource:
    """For a daemon that gets its events over HTTP, or only scores imported gold."""

    problem = outage = None
    arrived = 0
    exhausted = True

    def __init__(self) -> None:
        self.lag: dict[str, int] = {}

    async def read(self, limit: int) -> Chunk:
        return Chunk()

    async def close(self) -> None:
        """Nothing was opened."""
