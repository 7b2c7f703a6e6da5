"""The rows of an xlsx workbook, streamed, within limits on what it may unpack to."""

import io
import logging
import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from typing import IO, Any

from monitor.events.files.tables import Row, find_header, no_header, table_rows, top_rows
from monitor.events.values import BadRecordError, TooLargeError, is_blank

log = logging.getLogger(__name__)

_MOST_ROWS = 1 << 20  # Excel's own limit.
# A workbook may unpack to this size, or to this many times its own if that is more.
_UNPACKED_BYTES, _UNPACKED_TIMES = 100_000_000, 50
_MOST_ELEMENTS_HELD = 300_000
_MOST_TEXT_ELEMENTS = 4_000_000  # In the list of distinct texts, where each takes two.


def workbook_rows(data: bytes, names: Collection[str]) -> Iterator[Row]:
    """The rows of every visible sheet that has a header."""
    try:
        yield from _rows(_visible_sheets(data), names)
    except Exception as error:  # From the zip, XML and workbook layers alike.
        if isinstance(cause := error.__cause__ or error, BadRecordError):  # openpyxl wraps some.
            raise cause from None
        raise BadRecordError(f"it is a zip file, but not a readable xlsx workbook: {error}") from None


def _rows(sheets: list[Any], names: Collection[str]) -> Iterator[Row]:
    tops = [top_rows(_cells(sheet)) for sheet in sheets]
    headers = [find_header(top, names) for top in tops]
    # A header needs two known names if any sheet has two, as a sheet of notes may well say "Question".
    needed = min(2, max((known for known, _ in headers), default=0))
    if not needed:
        raise BadRecordError(no_header(tops))
    has_several = sum(known >= needed for known, _ in headers) > 1
    for sheet, top, (known, start) in zip(sheets, tops, headers, strict=True):
        if known >= needed:
            # Only named columns are read, as one formatted cell can make a row 16,384 wide.
            named = [column for column, name in enumerate(top[start]) if name]
            unit = f"sheet {sheet.title!r} row" if has_several else "row"
            yield from table_rows(_cells(sheet, named), start, names, unit)
        elif not all(is_blank(cell) for cells in top for cell in cells):
            log.info("left out sheet %r, which has no header of known columns", sheet.title)


def _cells(sheet: Any, columns: Sequence[int] | None = None) -> Iterator[list[Any]]:
    from openpyxl.utils.escape import unescape

    for number, row in enumerate(sheet.iter_rows(max_col=columns and columns[-1] + 1, values_only=True)):
        if number == _MOST_ROWS:
            raise TooLargeError(f"a sheet has more than {_MOST_ROWS:,} rows")
        cells = row if columns is None else (row[column] for column in columns)
        yield [unescape(cell) if isinstance(cell, str) else cell for cell in cells]


def _visible_sheets(data: bytes) -> list[Any]:
    from openpyxl.reader.excel import ExcelReader

    warnings.filterwarnings("ignore", module="openpyxl")  # They are about styles and extensions.
    reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    reader.archive = _Archive(io.BytesIO(data))
    largest = max(_UNPACKED_BYTES, _UNPACKED_TIMES * len(data))
    if sum(part.file_size for part in reader.archive.infolist()) > largest:
        raise TooLargeError(f"it unpacks to over {largest // 10**6:,} MB: split it, or save it as CSV")
    reader.read()
    sheets: list[Any] = [sheet for sheet in reader.wb.worksheets if sheet.sheet_state == "visible"]
    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs state a wrong size.
    return sheets


class _Archive(zipfile.ZipFile):
    def open(self, name: Any, *options: Any, **named: Any) -> Any:
        most = _MOST_TEXT_ELEMENTS if "sharedstrings" in str(name).lower() else _MOST_ELEMENTS_HELD
        return _Part(super().open(name, *options, **named), most)


class _Part(io.RawIOBase):
    """Counts XML elements as they are read. openpyxl builds an object for each, and frees only rows."""

    def __init__(self, part: IO[bytes], most: int) -> None:
        self._part, self._most, self._held = part, most, 0

    def readinto(self, buffer: Any) -> int:
        data = self._part.read(len(buffer))
        buffer[: len(data)] = data
        self._held = 0 if b"row>" in data else self._held + data.count(b"<") - data.count(b"</")
        if self._held > self._most:
            raise TooLargeError("it holds too many styles, texts or cells in a row: save it as CSV")
        return len(data)
