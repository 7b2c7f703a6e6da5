"""Rows and events from JSONL, JSON, CSV, TSV, xlsx and Parquet. The content tells the format."""

import codecs
import gzip
import io
import json
import lzma
import re
import sys
import time
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from monitor.config.events import EventSettings
from monitor.errors import InputError
from monitor.events.event import Defaults, Event, Rejection
from monitor.events.fields import folded
from monitor.events.files.dates import Item, with_dates_settled
from monitor.events.files.documents import document_records
from monitor.events.files.encoding import END_OF_FILE, CutLine, decoded, decoded_file, lines_of
from monitor.events.files.parquet import parquet_rows
from monitor.events.files.tables import Row, delimited_rows
from monitor.events.files.workbooks import workbook_rows
from monitor.events.parse import EventParser, Parsed
from monitor.events.values import (
    LARGEST_HELD,
    MOST_VALUES,
    BadRecordError,
    TooLargeError,
    has_too_many_values,
    kind_of,
    load_json,
    plain,
    unpacked,
)

__all__ = ["Row", "can_be_followed", "is_packed", "read_events", "read_raw", "read_rows"]

STDIN = "-"

_LINES_SNIFFED, _BLANK_LINES_SNIFFED, _BYTES_SNIFFED = 8, 10_000, 8_000_000
_LIMIT = f"{LARGEST_HELD // 10**6} MB"
_TOO_LARGE_TO_UNPACK = (
    f"it must be read whole, and holds over {_LIMIT} or {MOST_VALUES:,} values: unpack it first"
)
_LIST = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[")
_NOT_TEXT = "it is not text in a known encoding: save it as UTF-8"
_JSON_LINES = (".jsonl", ".ndjson")
_XLSX, _PARQUET = b"PK\x03\x04", b"PAR1"
_COMPRESSED: dict[bytes, tuple[str, Any]] = {b"\x1f\x8b": (".gz", gzip.open), b"\xfd7zXZ": (".xz", lzma.open)}
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file: save it as xlsx or CSV",
    b"Obj\x01": "an Avro container: save it as JSONL",
    b"%PDF": "a PDF, not a table",
    b"SQLite format 3": "a database, not a table",
}


def read_rows(
    path: Path | str, settings: EventSettings | None = None, *, content: bytes | None = None
) -> Iterator[Row]:
    """Every row, in order and unredacted. Raises InputError if the file cannot be read at all.

    `settings` lets a table's header be found by the user's own column names. With `content`, as of an
    upload, `path` is only the file's name."""
    for item in _dated(Path(path), settings or EventSettings(), content):
        if isinstance(item, Row):
            yield item
            continue
        position, line = item
        try:
            yield _row(position, unpacked(load_json(line)))
        except BadRecordError as error:
            yield Row(position, error=str(error))


def read_events(
    records: Path | str | Iterable[object], settings: EventSettings, *, strict_labels: bool = True
) -> Iterator[tuple[str, Event | Rejection]]:
    """The position and outcome of each dict, or record of a file. Raises InputError if that is unreadable.

    A record without an id gets record-N, counting from 1, which is unique in this file alone. Spans are
    joined, and a trace comes after the records that follow its first span."""
    parser, now = EventParser(settings, strict_labels=strict_labels), time.time()

    def parsed(item: Item, name: str) -> tuple[str, Parsed]:
        if not isinstance(item, Row):
            return item[0], parser.read(item[1], Defaults(name, now))
        if item.error:
            return item.position, Rejection(item.error)
        return item.position, parser.read_mapping(item.fields, Defaults(name, now))

    items = _dated(Path(records), settings) if isinstance(records, Path | str) else _rows_of(records)
    read = (parsed(item, f"record-{number}") for number, item in enumerate(items, 1))
    for position, outcome, _ in parser.joined(read, now):
        yield position, outcome


def read_raw(path: Path, settings: EventSettings) -> Iterator[tuple[str, bytes | Rejection]]:
    """Each record's position and its JSON, as a stream would carry it."""
    for item in _dated(path, settings):
        if not isinstance(item, Row):
            yield item
            continue
        try:
            raw = Rejection(item.error) if item.error else json.dumps(plain(item.fields)).encode()
        except BadRecordError as error:
            raw = Rejection(str(error))
        yield item.position, raw


def can_be_followed(path: Path, settings: EventSettings) -> bool:
    """Whether the file is a plain log of lines, or could grow into one, and not a table or an archive."""
    with path.open("rb") as file:
        if file.peek().startswith((*_COMPRESSED, _XLSX, _PARQUET, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return False
        top = _top(lines_of(file, b"", LARGEST_HELD))
    lines, ends = list(filter(bytes.strip, top)), {line[-1:] for line in top}
    if len(lines) > 1 and b"\r" in ends and b"\n" not in ends:  # A followed log is split at line feeds alone.
        return False
    if path.suffix.lower() in _JSON_LINES and len(lines) > 1 and any(map(_is_object, lines)):
        return True
    try:
        first = list(islice(_items(path, settings), 2))
    except InputError:
        return path.suffix.lower() not in (".csv", ".tsv", ".json")
    if not first:  # An empty file may grow into a log, but not a table that has only its header.
        return not lines
    return not isinstance(first[0], Row) or len(first) == len(lines) == 1


def is_packed(start: bytes) -> bool:
    return start.startswith(tuple(_COMPRESSED))


def _dated(path: Path, settings: EventSettings, content: bytes | None = None) -> Iterator[Item]:
    is_pipe = content is None and not path.is_file()
    return with_dates_settled(_items(path, settings, content), settings, is_endless=is_pipe)


def _items(path: Path, settings: EventSettings, content: bytes | None = None) -> Iterator[Item]:
    names = {folded(name) for dotted in settings.fields.values() for name in (dotted, dotted.split(".")[0])}
    try:
        with ExitStack() as stack:
            if content is None:
                stream = sys.stdin.buffer if str(path) == STDIN else stack.enter_context(path.open("rb"))
            else:
                stream = io.BytesIO(content)
            stream, start = _peeked(stream)
            name, packed = path.name.lower(), is_packed(start)
            for magic, (ending, decompress) in _COMPRESSED.items():
                if start.startswith(magic):
                    stream, start = _peeked(stack.enter_context(decompress(stream)))
                name = name.removesuffix(ending)
            yield from _stream_items(stream, start, Path(name).suffix, names, packed=packed)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, BadRecordError, UnicodeDecodeError) as error:
        name = "standard input" if str(path) == STDIN else str(path)
        cause = _NOT_TEXT if isinstance(error, UnicodeDecodeError) else getattr(error, "strerror", None)
        raise InputError(f"cannot read {name}: {cause or error}") from None


def _peeked(stream: Any) -> tuple[IO[bytes], bytes]:
    """A stream that can be read from its start, even if it is a pipe, and its first bytes."""
    buffered = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
    return buffered, buffered.peek(16)


def _stream_items(
    stream: IO[bytes], start: bytes, suffix: str, names: Collection[str], *, packed: bool
) -> Iterator[Item]:
    """A plain file takes memory in step with its size. A packed one may unpack to any, so it is limited."""
    blocks = iter(lambda: stream.read(1 << 20), b"")
    if start.startswith(_XLSX):
        return workbook_rows(_joined(blocks, packed=packed), names)
    if start.startswith(_PARQUET):
        is_file = isinstance(stream, io.BufferedReader) and stream.seekable()
        return parquet_rows(stream if is_file else io.BytesIO(_joined(blocks, packed=packed)))
    for magic, what in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise BadRecordError(f"it is {what}")
    may_be_one_line = not packed and (suffix == ".json" or _LIST.match(start))
    lines = lines_of(stream, start, None if may_be_one_line else LARGEST_HELD)
    return _text_items(lines, suffix, names, packed=packed)


def _top(lines: Iterator[bytes]) -> list[bytes]:
    """The first lines, by which the format is told."""
    top, filled, size = [], 0, 0
    for line in islice(lines, _BLANK_LINES_SNIFFED):
        top.append(line)
        filled, size = filled + (not line.isspace()), size + len(line)
        if filled == _LINES_SNIFFED or (filled > 1 and size > _BYTES_SNIFFED):
            break
    return top


def _text_items(
    lines: Iterator[bytes], suffix: str, names: Collection[str], *, packed: bool
) -> Iterator[Item]:
    top = _top(lines)
    lines = chain(top, lines)
    if not (filled := list(filter(bytes.strip, top))):
        return _json_lines(lines)
    opening = filled[0].lstrip()[:1]
    mostly_objects = 2 * sum(map(_is_object, filled)) >= len(filled)
    if len(filled) > 1 and opening != b"[" and (mostly_objects or _is_object(filled[0])):
        return _json_lines(lines)
    may_be_lines = suffix != ".json" and (suffix in _JSON_LINES or mostly_objects)
    if (opening in b"[{" and (suffix not in (".csv", ".tsv") or mostly_objects)) or suffix == ".json":
        whole = _joined(_uncut(lines), packed=packed)
        if packed and has_too_many_values(whole):
            raise TooLargeError(_TOO_LARGE_TO_UNPACK)
        try:
            records = document_records(decoded(whole.rstrip(END_OF_FILE)))
            if not may_be_lines or len(records) > 1 or len(filled) > 1:
                return _rows_of(records)
        except (BadRecordError, UnicodeDecodeError):
            if not may_be_lines:
                raise
        lines = lines_of(io.BytesIO(whole), b"")
    return _json_lines(lines) if may_be_lines else _table_rows(_uncut(lines), names)


def _uncut(lines: Iterable[bytes]) -> Iterator[bytes]:
    for number, line in enumerate(lines, 1):
        if isinstance(line, CutLine):
            raise TooLargeError(
                f"line {number} is longer than {_LIMIT}: if it is a JSON document, save it unpacked as .json"
            )
        yield line


def _joined(pieces: Iterable[bytes], *, packed: bool) -> bytes:
    whole = io.BytesIO()
    for count, piece in enumerate(pieces):
        whole.write(piece)
        if packed and (whole.tell() > LARGEST_HELD or count > MOST_VALUES):
            raise TooLargeError(_TOO_LARGE_TO_UNPACK)
    return whole.getvalue()


def _table_rows(lines: Iterator[bytes], names: Collection[str]) -> Iterator[Row]:
    with decoded_file(lines) as text:
        yield from delimited_rows(text, names)


def _is_object(line: bytes) -> bool:
    line = line.strip()
    return line.startswith((b"{", b'"{')) and line.endswith((b"}", b'}"'))


def _json_lines(lines: Iterator[bytes]) -> Iterator[Item]:
    for number, line in enumerate(lines, 1):
        if isinstance(line, CutLine):
            yield Row(f"line {number}", error=f"the record is larger than {_LIMIT}")
        elif line := line.strip().rstrip(END_OF_FILE):
            with suppress(UnicodeDecodeError):  # Then the parser says which byte is wrong.
                line = line if line.isascii() or not _is_object(line) else decoded(line).encode()
            yield f"line {number}", line


def _rows_of(records: Iterable[object]) -> Iterator[Row]:
    return (_row(f"record {number}", each) for number, each in enumerate(records, 1))


def _row(position: str, record: Any) -> Row:
    if isinstance(record, Mapping):
        return Row(position, dict(record))
    return Row(position, error=f"the record is {kind_of(record)}, not an object")
