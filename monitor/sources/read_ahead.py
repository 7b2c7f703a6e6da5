"""Reading the next chunk while the last one is being stored."""

from collections import Counter

from monitor.sources.source import CHUNK_BYTES, Chunk, Source


class ReadAhead(Source):
    """Wraps a source. Records that were read ahead count as lag until `read` returns them."""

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
