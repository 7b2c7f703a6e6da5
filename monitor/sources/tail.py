"""One open file of a log, read line by line from a stored place, and finding it after a rotation."""

import math
import os
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import BinaryIO

from monitor.sources.lines import READ_BYTES, Line, LineBuffer
from monitor.sources.source import CHUNK_BYTES, Record

_FINGERPRINT_BYTES = 1024


@dataclass(slots=True, kw_only=True)
class Place:
    # Names the file whatever its path, so that ids made from offsets stay unique.
    generation: str = field(default_factory=lambda: secrets.token_hex(4))
    inode: int = 0
    offset: int = 0
    line: int = 1
    fingerprint: str = ""
    reported_size: int = 0  # The size of a rejected, half-written last line that may yet be finished.

    def is_in(self, path: Path) -> bool:
        """Whether this is the very file that was read. The fingerprint is needed as inodes are reused."""
        try:
            if path.stat().st_ino != self.inode:
                return False
            with path.open("rb") as file:
                return fingerprint(file, self.offset) == self.fingerprint
        except FileNotFoundError:
            return False


class Tail:
    """Moves `place` past each line that it returns."""

    def __init__(self, file: BinaryIO, place: Place, name: Path, stream: str) -> None:
        self.place = place
        self.drained = False
        self._file = file
        self._name = name
        self._stream = stream
        self._buffer = LineBuffer(str(name), place.line)
        status = os.fstat(file.fileno())
        self._size = status.st_size
        place.inode, place.fingerprint = status.st_ino, fingerprint(file, place.offset)
        file.seek(place.offset)

    def close(self) -> None:
        self._file.close()

    @property
    def intact(self) -> bool:
        """False once the file was truncated or overwritten."""
        return fingerprint(self._file, self.place.offset) == self.place.fingerprint

    @property
    def modified_ns(self) -> int:
        return os.fstat(self._file.fileno()).st_mtime_ns

    def read(self, limit: int) -> list[Record]:
        lines, place, at_end = self._buffer.lines, self.place, False
        full = self._file.tell() + CHUNK_BYTES
        while not at_end and (not lines or (len(lines) < limit and self._file.tell() < full)):
            data = self._file.read(READ_BYTES)
            self._buffer.feed(data)
            at_end = not data
        if at_end:
            self._buffer.finish_if_whole()
        records: list[Record] = []
        while lines and len(records) < limit:
            line = lines.popleft()
            records += self._record(line)
            place.offset += line.size
            place.line = lines[0].number if lines else self._buffer.next_number
            place.reported_size = 0
        place.fingerprint = fingerprint(self._file, place.offset)
        self.drained = at_end and not lines
        return records

    def unfinished(self) -> list[Record]:
        """A half-written last line, once. The place stays before it, so it is read again once finished."""
        line = self._buffer.unfinished
        records = self._record(line)
        self.place.reported_size = line.size
        return records

    def measure(self) -> tuple[int, float]:
        """Estimates the lines left, and those written since the last call."""
        size, read = os.fstat(self._file.fileno()).st_size, self._file.tell()
        lines_a_byte = self._buffer.next_number / max(read, READ_BYTES if size > read else 1)
        grown, self._size = max(0, size - self._size), size
        return len(self._buffer.lines) + math.ceil(max(0, size - read) * lines_a_byte), grown * lines_a_byte

    def _record(self, line: Line) -> list[Record]:
        if not line.text.strip() or len(line.text) == self.place.reported_size:
            return []
        return [
            Record(
                raw=line.text,
                stream=self._stream,
                position=f"{self._name} line {line.number}",
                id=f"{self.place.generation}:{self.place.offset}",
            )
        ]


def place_at_end(path: Path) -> Place:
    """The place after the file's last whole line."""
    place = Place()
    with path.open("rb") as file:
        while block := file.read(READ_BYTES):
            if b"\n" in block:
                place.offset = file.tell() - len(block) + block.rindex(b"\n") + 1
                place.line += block.count(b"\n")
    return place


def fingerprint(file: BinaryIO, offset: int) -> str:
    """Hashes the file's first bytes and the last bytes before `offset`."""
    size = min(offset, _FINGERPRINT_BYTES)
    ends = os.pread(file.fileno(), size, 0) + os.pread(file.fileno(), size, offset - size)
    return blake2b(ends, digest_size=8).hexdigest()


def find_file(path: Path, inode: int, offset: int, expected: str) -> BinaryIO | None:
    """The file that was read up to `offset`: under its own name, renamed, or as a copy."""
    same_inode_first = sorted(log_files(path).items(), key=lambda member: member[1].st_ino != inode)
    for candidate, status in same_inode_first:
        if not offset and status.st_ino != inode:
            break  # At offset 0 every file has the same fingerprint.
        with suppress(OSError):
            file = candidate.open("rb")
            if fingerprint(file, offset) == expected:
                return file
            file.close()
    return None


def is_at(path: Path, inode: int) -> bool:
    try:
        return path.stat().st_ino == inode
    except FileNotFoundError:
        return False


def successors(path: Path, inode: int | None, modified: int) -> list[Path]:
    """The files that a writer has begun since this one, in order. `modified` is in nanoseconds."""
    if inode is not None and is_at(path, inode):
        return []
    later = [
        (member == path, status.st_mtime_ns, member)
        for member, status in log_files(path).items()
        if status.st_size and status.st_ino != inode and (member == path or status.st_mtime_ns > modified)
    ]
    return [member for _, _, member in sorted(later)]


def log_files(path: Path) -> dict[Path, os.stat_result]:
    """Lists a log and its rotated files, such as NAME.1, NAME-20260101 and NAME.old.

    Those of a symbolic link may lie beside it or beside its target."""
    members = [path]
    for each in {path.parent.resolve() / path.name, path.resolve()}:
        rotated = re.compile(re.escape(each.name) + r"[-._](?:\d[-._\dT]*|old)")
        with suppress(OSError):
            members += [other for other in each.parent.iterdir() if rotated.fullmatch(other.name)]
    files = {}
    for member in members:
        with suppress(OSError):
            files[member] = member.stat()
    return files
