"""JSON lines from a pipe."""

import asyncio
import os
import select
import uuid

from monitor.sources.lines import READ_BYTES, LineBuffer
from monitor.sources.source import POLL_SECONDS, Chunk, Record, Source


class StdinSource(Source):
    """A pipe cannot be read again, so a read returns every line that it took, whatever the limit."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._buffer = LineBuffer("stdin")

    async def read(self, limit: int) -> Chunk:
        return await asyncio.to_thread(self._read) if limit and not self.exhausted else Chunk()

    def _read(self) -> Chunk:
        if select.select([self._descriptor], [], [], POLL_SECONDS)[0]:
            data = os.read(self._descriptor, READ_BYTES)
            self._buffer.feed(data)
            if not data:
                self._buffer.finish()
                self.exhausted = True
        else:
            self._buffer.finish_if_whole()
        records = [
            Record(raw=line.text, stream="stdin", position=f"stdin line {line.number}", id=uuid.uuid4().hex)
            for line in self._buffer.lines
            if line.text.strip()
        ]
        self._buffer.lines.clear()
        return Chunk(records)
