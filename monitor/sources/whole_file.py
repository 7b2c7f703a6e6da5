"""A table, a JSON document or a compressed log, which is read to its end and never followed."""

import asyncio
import hashlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from monitor.config.events import EventSettings
from monitor.errors import InputError, as_input_error
from monitor.events.files.reader import can_be_followed, read_raw
from monitor.sources.source import CHUNK_BYTES, Chunk, Positions, Record, Source


def is_read_whole(path: Path, settings: EventSettings) -> bool:
    with as_input_error(f"cannot read {path}"):
        return path.is_file() and not can_be_followed(path, settings)


def file_records(path: Path, settings: EventSettings) -> Iterator[Record]:
    """A row without an id is known by its content and number, so a longer export repeats none of them."""
    for number, (position, read) in enumerate(read_raw(path, settings), 1):
        raw, parsed = (read, None) if isinstance(read, bytes) else (b"", read)
        name = f"{number}-{hashlib.sha256(raw).hexdigest()[:12]}"
        yield Record(raw=raw, stream=str(path), position=f"{path.name} {position}", id=name, parsed=parsed)


class WholeFileSource(Source):
    """Its position is stored under a hash of the file, so the same content is read once under any name."""

    def __init__(self, path: Path, settings: EventSettings, positions: Positions) -> None:
        with path.open("rb") as file:
            self._stream = f"content:{hashlib.file_digest(file, 'sha256').hexdigest()}"
        self._name = str(path)
        self._read: int = positions.get(self._stream, {}).get("records", 0)
        self._total = sum(1 for _ in read_raw(path, settings))  # So a broken file fails before any is stored.
        self._records = islice(file_records(path, settings), self._read, None)

    async def read(self, limit: int) -> Chunk:
        records = await asyncio.to_thread(self._next_records, limit)
        if limit and not records and self._read < self._total:
            raise InputError(f"{self._name} was changed while it was read: run this again")
        self._read += len(records)
        self.lag, self.exhausted = {self._name: self._total - self._read}, self._read >= self._total
        return Chunk(records, {self._stream: {"records": self._read}} if records else {})

    def _next_records(self, limit: int) -> list[Record]:
        records, size = [], 0
        for record in islice(self._records, limit):
            records.append(record)
            if (size := size + len(record.raw)) > CHUNK_BYTES:
                break
        return records
