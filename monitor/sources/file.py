"""A JSONL file, followed as it grows and rotates."""

import asyncio
import logging
import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from monitor.errors import InputError, as_input_error
from monitor.sources.source import POLL_SECONDS, Chunk, Positions, Record, Source
from monitor.sources.tail import Place, Tail, find_file, is_at, log_files, place_at_end, successors

log = logging.getLogger(__name__)

_PREFIX = "file:"
_GRACE_SECONDS = 300
_ROTATED_FILES_REMEMBERED = 20


class FileSource(Source):
    """A rotated file stays open until it has been quiet for `grace` seconds, as it may have a second writer.

    Its place is kept after that, so it is never read twice, and is looked at again at each rotation."""

    def __init__(
        self,
        path: Path,
        positions: Positions,
        *,
        once: bool,
        skip_existing: bool = False,
        grace: float = _GRACE_SECONDS,
    ) -> None:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file: name a JSONL file, or pipe events to --source -")
        if once and not path.exists():
            raise InputError(f"there is no file {path}")
        self._path = path
        self._stream = f"{_PREFIX}{path.absolute()}"
        self._once = once
        self._grace = grace
        self._skip_existing = skip_existing and not positions and path.exists()
        self._stored = {name: each for name, each in positions.items() if name.startswith(_PREFIX)}
        self._saved = positions.get(self._stream)
        self._places: list[Place] = []  # The rotated files, oldest first, and then the current one.
        self._elsewhere: list[Place] = []  # Files that were only read under other paths.
        self._modified = 0  # A rotated file without a place is unread if it changed after this.
        self._current: Tail | None = None
        self._rotated: dict[Tail, float] = {}  # Those that are open, and when each was left.

    async def read(self, limit: int) -> Chunk:
        with as_input_error(f"cannot read {self._path}"):
            chunk = await asyncio.to_thread(self._read, limit)
        if limit and not (chunk.records or self.exhausted or any(self.lag.values())):
            await asyncio.sleep(POLL_SECONDS)
        return chunk

    async def close(self) -> None:
        for tail in filter(None, [*self._rotated, self._current]):
            tail.close()

    def _read(self, limit: int) -> Chunk:
        current = self._current_file()
        if current is None:
            if self._once:
                self.exhausted = True
            elif not self.problem and not self._path.exists():
                self.problem = f"waiting for {self._path} to appear"
                log.warning(self.problem)
            return Chunk()
        self.problem = None
        records = self._read_rotated(limit)
        records += current.read(max(0, limit - len(records)))
        modified = current.modified_ns
        if is_at(self._path, current.place.inode):
            self._modified = modified
            del self._places[: -_ROTATED_FILES_REMEMBERED - 1]
        else:  # A second writer may change it after the files that followed it.
            self._modified = min(self._modified, modified)
        if limit and current.drained and all(tail.drained for tail in self._rotated):
            records += self._after_last_line(current)
        measured = [tail.measure() for tail in filter(None, [*self._rotated, self._current])]
        self.lag = {self._stream: sum(left for left, _ in measured)}
        self.arrived += sum(written for _, written in measured)
        *rotated, place = map(asdict, self._places)
        position = place | {"modified": self._modified, "rotated": rotated}
        if position == self._saved:
            return Chunk(records)
        self._saved = position
        return Chunk(records, {self._stream: position})

    def _read_rotated(self, limit: int) -> list[Record]:
        records: list[Record] = []
        for tail, left_at in list(self._rotated.items()):
            if tail.intact:
                records += tail.read(max(0, limit - len(records)))
                quiet = time.time() - max(left_at, tail.modified_ns / 1e9)
                if not (limit and tail.drained and quiet >= self._grace):
                    continue
                records += tail.unfinished()
            tail.close()
            del self._rotated[tail]
        return records

    def _current_file(self) -> Tail | None:
        if self._current and self._current.intact:
            return self._current
        if not self._places:
            self._restore()
        if not self._places:
            if self._path.exists():
                self._begin(self._path)
            return self._current
        if self._current:
            self._current.close()
            self._current = None
        place = self._places[-1]
        if found := find_file(self._path, place.inode, place.offset, place.fingerprint):
            self._current = Tail(found, place, self._path, self._stream)
            self._reopen_rotated()
        elif following := self._successor(None):
            log.warning("%s was replaced, and no copy is beside it: lines not yet read are gone", self._path)
            self._places.pop()
            self._begin(following)
        return self._current

    def _restore(self) -> None:
        """Takes up the log's stored position, and the furthest place in each file under whatever path."""
        files = log_files(self._path)
        stored = {stream: _places_in(position) for stream, position in self._stored.items()}
        every = sorted((place for places in stored.values() for place in places), key=lambda p: p.offset)
        furthest = {place.generation: place for place in every}
        aliases = [
            stream
            for stream, places in stored.items()
            if Path(stream.removeprefix(_PREFIX)).resolve() == self._path.resolve()
            or any(places[-1].is_in(file) for file in files)
        ]
        if aliases:
            stream = self._stream if self._stream in aliases else aliases[0]
            self._modified = self._stored[stream]["modified"]
            self._places = [furthest.pop(place.generation) for place in stored[stream]]
        self._elsewhere = list(furthest.values())

    def _after_last_line(self, current: Tail) -> list[Record]:
        if following := self._successor(current.place.inode):
            log.info("%s was rotated: going on with %s", self._path, following)
            self._rotated[current] = time.time()
            self._begin(following)
        elif self._once:
            self.exhausted = True
            return [record for tail in (*self._rotated, current) for record in tail.unfinished()]
        return []

    def _successor(self, inode: int | None) -> Path | None:
        for file in successors(self._path, inode, self._modified):
            if file == self._path or not any(place.is_in(file) for place in self._places):
                return file
        return None

    def _begin(self, path: Path) -> None:
        file = path.open("rb")
        place = next((each for each in (*self._places, *self._elsewhere) if each.is_in(path)), None)
        if place is None:
            place = place_at_end(path) if self._skip_existing else Place()
        self._skip_existing = False
        self._elsewhere = [each for each in self._elsewhere if each is not place]
        self._places = [*(each for each in self._places if each is not place), place]
        self._current = Tail(file, place, self._path, self._stream)
        self._reopen_rotated()

    def _reopen_rotated(self) -> None:
        """Opens the rotated files that lie beside the log, and forgets those that are gone."""
        *rotated, current = self._places
        for tail in [tail for tail in self._rotated if tail.place.inode == current.inode]:
            tail.close()
            del self._rotated[tail]
        files, self._places = log_files(self._path), [current]
        for place in rotated:
            if not any(tail.place is place for tail in self._rotated):
                file = next((file for file in files if place.is_in(file)), None)
                if file is None or place.inode == current.inode:
                    continue
                self._rotated[Tail(file.open("rb"), place, self._path, self._stream)] = 0.0
            self._places.insert(-1, place)


def _places_in(position: Mapping[str, Any]) -> list[Place]:
    current = {name: value for name, value in position.items() if name not in ("modified", "rotated")}
    return [Place(**each) for each in (*position.get("rotated", ()), current)]
