"""CSV, TSV and xlsx as people save them."""

import csv
import io
import logging
import re
import statistics
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import IO, Any

from monitor.events.fields import NAMES, folded
from monitor.events.labels import holds_labels
from monitor.events.values import BadRecordError, is_blank, listed

log = logging.getLogger(__name__)

_DELIMITERS = ",\t;|"
_ROWS_ABOVE_HEADER = 50
_KNOWN = frozenset(name for names in NAMES.values() for name in names)
_NUMBERED_CONTEXT = re.compile(r"(?:retrieved)?(?:context|document|passage|chunk)s?([0-9]{1,4})")
# A text that looks disarmed already is disarmed again, so that reading gives it back as it was.
_FORMULA = re.compile(r"'*(?:[ \n]*[\t\r]|\s*[=+\-@])")
_DISARMED_FORMULA = re.compile(rf"^'(?={_FORMULA.pattern})")
PART = re.compile(r" \(part [0-9]+\)$")  # Ends the name of a column that continues a long text.

_Grid = Sequence[Sequence[Any]]


@dataclass(frozen=True, slots=True)
class Row:
    position: str  # Such as "row 7" or "line 3".
    fields: dict[str, Any] = field(default_factory=dict)
    error: str | None = None  # Why it has no fields.


def disarm_formula(cell: str) -> str:
    """Puts an apostrophe before a cell that a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def delimited_rows(text: IO[str], names: Collection[str]) -> Iterator[Row]:
    """The rows of CSV or TSV text. `names` are the user's own column names, as `folded` returns them."""
    csv.field_size_limit(2**31 - 1)
    top = list(islice(_from_start(text), _ROWS_ABOVE_HEADER))
    known = {each: _find_header(list(_cells(top, each, strict=False)), names)[0] for each in _DELIMITERS}
    delimiter = max(known, key=known.__getitem__)
    if not known[delimiter]:
        raise BadRecordError(_no_header(list(_cells(top, each, strict=False)) for each in _DELIMITERS))
    return _rows(_split(text, delimiter), names, "row")


def _from_start(text: IO[str]) -> IO[str]:
    text.seek(0)
    return text


def _cells(lines: Iterable[str], delimiter: str, *, strict: bool = True) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _unquoted(lines: Iterable[str]) -> Iterator[list[str]]:
    return (line.rstrip("\r\n").split("\t") for line in lines)


def _split(text: IO[str], delimiter: str) -> Iterator[list[str]]:
    """Checks the quotes of the whole text first, as a broken one shifts every row after it."""
    rows = 0
    try:
        for _ in _cells(_from_start(text), delimiter):
            rows += 1
    except csv.Error:
        # Many programs write TSV with no quoting, so that a quote is only a quote.
        if delimiter == "\t" and len(set(map(len, _unquoted(_from_start(text)))) - {1}) == 1:
            return _unquoted(_from_start(text))
        raise BadRecordError(
            f"row {rows + 1}: a quoted cell is not closed, or holds a quote that is not doubled"
        ) from None
    return _cells(_from_start(text), delimiter)


def workbook_rows(data: bytes, names: Collection[str]) -> Iterator[Row]:
    """The rows of every visible sheet that has a header."""
    sheets = _read_sheets(data)
    known = {title: _find_header(grid, names)[0] for title, grid in sheets.items()}
    # A header needs two known names if any sheet has two, as a sheet of notes may well say "Question".
    needed = min(2, max(known.values(), default=0))
    if not needed:
        raise BadRecordError(_no_header(sheets.values()))
    tables = [title for title in sheets if known[title] >= needed]
    for title, grid in sheets.items():
        if title in tables:
            yield from _rows(iter(grid), names, f"sheet {title!r} row" if len(tables) > 1 else "row")
        elif any(not is_blank(cell) for cells in grid for cell in cells):
            log.info("left out sheet %r, which has no header of known columns", title)


def _read_sheets(data: bytes) -> dict[str, _Grid]:
    import openpyxl
    from openpyxl.utils.escape import unescape

    sheets: dict[str, _Grid] = {}
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions.
            workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            for sheet in workbook.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs state a wrong size.
                    rows = [
                        [unescape(cell) if isinstance(cell, str) else cell for cell in cells]
                        for cells in sheet.iter_rows(values_only=True)
                    ]
                    width = max(map(len, rows), default=0)
                    sheets[sheet.title] = [cells + [None] * (width - len(cells)) for cells in rows]
    except Exception as error:  # From the zip, XML and workbook layers alike.
        raise BadRecordError(f"it is a zip file, but not a readable xlsx workbook: {error}") from None
    return sheets


def _no_header(grids: Iterable[_Grid]) -> str:
    """The likeliest header is the first row as wide as most rows, in the grid where those are widest."""
    columns: list[str] = []
    for grid in grids:
        rows = [names for cells in grid[:_ROWS_ABOVE_HEADER] if any(names := _stripped(cells))]
        width = statistics.multimode([0, *map(len, rows)])[-1]
        likeliest = max(
            (row for row in rows if len(row) == width), key=lambda row: sum(map(bool, row)), default=[]
        )
        columns = max(columns, list(filter(None, likeliest)), key=len)
    return (
        f"found no header row with a known name. Its columns seem to be: {listed(columns)}. Map them with "
        "--field query=COLUMN --field answer=COLUMN --field contexts=COLUMN, or under [events.fields]"
    )


def _is_known(cell: object, names: Collection[str]) -> bool:
    if not isinstance(cell, str) or len(cell) > 200 or re.search(r"[,;\t|]", cell.strip()):
        return False
    return folded(cell) in _KNOWN or folded(cell) in names or holds_labels(cell)


def _find_header(grid: _Grid, names: Collection[str]) -> tuple[int, int]:
    """How many known names the header has, and its index: the first row with the most."""
    counts = [
        len({folded(cell) for cell in cells if _is_known(cell, names)}) for cells in grid[:_ROWS_ABOVE_HEADER]
    ]
    return (max(counts), counts.index(max(counts))) if counts else (0, 0)


def _rows(grid: Iterator[Sequence[Any]], names: Collection[str], unit: str) -> Iterator[Row]:
    top = list(islice(grid, _ROWS_ABOVE_HEADER))
    start = _find_header(top, names)[1]
    header = _stripped(top[start])
    repeats = Counter(folded(name) for name in header if _is_known(name, names))
    if twice := [name for name in header if repeats[folded(name)] > 1]:
        raise BadRecordError(f"{unit} {start + 1}: the header names a column twice: {listed(twice)}")
    contexts = [name for name in header if folded(name) in NAMES["contexts"]]
    numbered = [] if contexts else [name for name in header if _NUMBERED_CONTEXT.fullmatch(folded(name))]
    parts = {name: whole for name in header if (whole := PART.sub("", name)) != name and whole in header}
    for number, cells in enumerate(chain(top[start + 1 :], grid), start + 2):
        if all(map(is_blank, cells)) or _stripped(cells) == header:
            continue
        position = f"{unit} {number}"
        if not all(map(is_blank, cells[len(header) :])):
            cause = "quote any cell that holds the separator, and give every column a name"
            yield Row(position, error=f"the row has more cells than the header's {len(header)}: {cause}")
            continue
        fields = {name: _cell(cell) for name, cell in zip(header, cells, strict=False) if name}
        for name, whole in parts.items():
            fields[whole] = f"{fields.get(whole, '')}{fields.pop(name, '')}"
        for name in contexts:
            if is_blank(fields.get(name)):  # A blank means not recorded. An empty search is written [].
                fields.pop(name, None)
        if numbered:
            fields["contexts"] = [str(fields.pop(name, "")) for name in numbered]
        yield Row(position, fields)


def _stripped(cells: Sequence[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in cells]


def _cell(cell: Any) -> Any:
    if isinstance(cell, str):
        return _DISARMED_FORMULA.sub("", cell, count=1)
    return "" if cell is None else cell
