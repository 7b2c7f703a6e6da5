"""Tables as people save them: finding the header, reading the rows under it, and splitting CSV and TSV."""

import csv
import re
import statistics
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import IO, Any

from monitor.events.fields import KNOWN_NAMES, NAMES, folded
from monitor.events.labels import holds_labels
from monitor.events.values import LARGEST_HELD, BadRecordError, TooLargeError, is_blank, listed

_DELIMITERS = ",\t;|"
_ROWS_ABOVE_HEADER = 50
_LONGEST_NAME, _LONGEST_HEADER = 200, 100_000
_MOST_COLUMNS = 16_384  # Excel's own limit.
_BYTES_A_CELL = 64
_BYTES_A_CHARACTER = 4  # In the csv module's buffer.
_NUMBERED_CONTEXT = re.compile(r"(?:retrieved)?(?:context|document|passage|chunk)s?([0-9]{1,4})")
# A text that looks disarmed already is disarmed again, so that reading gives it back as it was.
_FORMULA = re.compile(r"'*(?:[ \n]*[\t\r]|\s*[=+\-@])")
_DISARMED_FORMULA = re.compile(rf"^'(?={_FORMULA.pattern})")
PART = re.compile(r" \(part [0-9]+\)$")  # Ends the name of a column that continues a long text.

_Grid = Sequence[Sequence[str]]  # From `top_rows`.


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
    tops = {each: top_rows(_cells(_top_lines(text), each, strict=False)) for each in _DELIMITERS}
    headers = {each: find_header(top, names) for each, top in tops.items()}
    delimiter = max(headers, key=lambda each: headers[each][0])
    if not headers[delimiter][0]:
        raise BadRecordError(no_header(tops.values()))
    split = _splitter(text, delimiter)
    _, start = find_header(top_rows(split()), names)
    return table_rows(split(), start, names, "row")


def _top_lines(text: IO[str]) -> Iterator[str]:
    """Cut short, as a wrong delimiter may make a long cell look like too many."""
    return (line[:_LONGEST_HEADER] for line in islice(_from_start(text), _ROWS_ABOVE_HEADER))


def _from_start(text: IO[str]) -> IO[str]:
    text.seek(0)
    return text


def _cells(lines: Iterable[str], delimiter: str, *, strict: bool = True) -> Iterator[list[str]]:
    """A row is weighed as it is read, since an unclosed quote makes it take in the rest of the file."""
    number, weight = 1, 0

    def weighed() -> Iterator[str]:
        nonlocal weight
        for line in lines:
            weight += _BYTES_A_CHARACTER * len(line) + _BYTES_A_CELL * line.count(delimiter)
            if weight > _BYTES_A_CHARACTER * LARGEST_HELD:
                raise TooLargeError(f"row {number} is too large to read, or has a quote that is not closed")
            yield line

    for cells in csv.reader(weighed(), delimiter=delimiter, skipinitialspace=True, strict=strict):
        number, weight = number + 1, 0
        yield cells


def _unquoted(lines: Iterable[str]) -> Iterator[list[str]]:
    return (line.rstrip("\r\n").split("\t", _MOST_COLUMNS) for line in lines)


def _splitter(text: IO[str], delimiter: str) -> Callable[[], Iterator[list[str]]]:
    """Checks the quotes of the whole text first, as a broken one shifts every row after it."""
    rows = 0
    try:
        for _ in _cells(_from_start(text), delimiter):
            rows += 1
    except (csv.Error, TooLargeError) as error:
        # Many programs write TSV with no quoting, so that a quote is only a quote.
        if delimiter == "\t" and len(set(map(len, _unquoted(_from_start(text)))) - {1}) == 1:
            return lambda: _unquoted(_from_start(text))
        if isinstance(error, TooLargeError):
            raise
        raise BadRecordError(
            f"row {rows + 1}: a quoted cell is not closed, or holds a quote that is not doubled"
        ) from None
    return lambda: _cells(_from_start(text), delimiter)


def top_rows(grid: Iterable[Sequence[Any]]) -> list[list[str]]:
    """The rows among which the header is sought, with as much of each cell as a name may have."""
    return [
        [name[: _LONGEST_NAME + 1] for name in _stripped(cells[:_MOST_COLUMNS])]
        for cells in islice(grid, _ROWS_ABOVE_HEADER)
    ]


def no_header(grids: Iterable[_Grid]) -> str:
    """The likeliest header is the first row as wide as most rows, in the grid where those are widest."""
    columns: Sequence[str] = []
    for grid in grids:
        rows = list(filter(any, grid))
        width = statistics.multimode([0, *map(len, rows)])[-1]
        likeliest = max(
            (row for row in rows if len(row) == width), key=lambda row: sum(map(bool, row)), default=[]
        )
        columns = max(columns, list(filter(None, likeliest)), key=len)
    return (
        f"found no header row with a known name. Its columns seem to be: {listed(columns)}. Map them with "
        "--field query=COLUMN --field answer=COLUMN --field contexts=COLUMN, or under [events.fields]"
    )


def _is_known(cell: str, names: Collection[str]) -> bool:
    if not cell or len(cell) > _LONGEST_NAME or re.search(r"[,;\t|]", cell):
        return False
    return folded(cell) in KNOWN_NAMES or folded(cell) in names or holds_labels(cell)


def find_header(grid: _Grid, names: Collection[str]) -> tuple[int, int]:
    """How many known names the header has, and its index: the first row with the most."""
    counts = [len({folded(cell) for cell in cells if _is_known(cell, names)}) for cells in grid]
    return (max(counts), counts.index(max(counts))) if counts else (0, 0)


def table_rows(grid: Iterator[Sequence[Any]], start: int, names: Collection[str], unit: str) -> Iterator[Row]:
    """The rows under the header, whose index is `start`."""
    if len(cells := next(islice(grid, start, None))) > _MOST_COLUMNS:
        raise TooLargeError(f"{unit} {start + 1}: the header has more than {_MOST_COLUMNS:,} columns")
    header = _stripped(cells)
    repeats = Counter(folded(name) for name in header if _is_known(name, names))
    if twice := [name for name in header if repeats[folded(name)] > 1]:
        raise BadRecordError(f"{unit} {start + 1}: the header names a column twice: {listed(twice)}")
    contexts = [name for name in header if folded(name) in NAMES["contexts"]]
    numbered = [] if contexts else [name for name in header if _NUMBERED_CONTEXT.fullmatch(folded(name))]
    parts = {name: whole for name in header if (whole := PART.sub("", name)) != name and whole in header}
    for number, cells in enumerate(grid, start + 2):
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
