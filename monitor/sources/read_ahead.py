"""Reading the next chunk while the last one is being stored."""

from collections import Counter
from collections.abc import Mapping

from monitor.sources.source import CHUNK_BYTES, Chunk, Source


class ReadAhead:
    """Wraps a source. Records that were read ahead count as lag until `read` returns them."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._held: Chunk | None = None
        self._lag_before: Mapping[str, int] = {}

    @property
    def problem(self) -> str | None:
        return self._source.problem

    @property
    def outage(self) -> str | None:
        return self._source.outage

    @property
    def lag(self) -> Mapping[str, int]:
        return self._lag_before if self._held else self._source.lag

    @property
    def arrived(self) -> float:
        return self._source.arrived

    @property
    def exhausted(self) -> bool:
        return not self._held and self._source.exhausted

    async def read(self, limit: int) -> Chunk:
        if not self._held:
            return await self._source.read(limit)
        if not limit:
            return Chunk()
        held, self._held = self._held, None
        return held

    async def read_ahead(self, limit: int) -> None:
        """Takes up to `limit` of the records that are known to wait."""
        self._lag_before = dict(self.lag)
        while any(self._source.lag.values()) and len((held := self._held or Chunk()).records) < limit:
            chunk = await self._source.read(limit - len(held.records))
            self._held = _joined(held, chunk)
            if not chunk.records or sum(len(record.raw) for record in self._held.records) > CHUNK_BYTES:
                break


def _joined(first: Chunk, second: Chunk) -> Chunk:
    lost = Counter(first.lost) + Counter(second.lost)
    return Chunk(first.records + second.records, {**first.positions, **second.positions}, lost)
