"""The looks of the commands' tables."""

from collections.abc import Sequence
from typing import Any, Literal

from rich import box
from rich.console import Console, ConsoleOptions, RenderResult
from rich.measure import measure_renderables
from rich.padding import Padding
from rich.styled import Styled
from rich.table import Table
from rich.text import Text

Look = Literal["compact", "titled", "ruled", "bare", "indented"]

_INDENT = 2
_RULED = {"box": box.SIMPLE_HEAD, "title_justify": "left", "title_style": "bold"}
_LOOKS: dict[Look, dict[str, Any]] = {
    "compact": _RULED | {"show_edge": False, "pad_edge": False, "collapse_padding": True},
    "titled": _RULED | {"show_edge": False},
    "ruled": _RULED,
    "bare": {"box": None, "pad_edge": False},
    "indented": {"box": None, "padding": (0, 0, 0, 2)},
}


class _WholeWords(Table):
    """Rich narrows the widest columns first, and so breaks names while other columns have room."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if _fit(self, console, options.max_width) or len(self.columns) < 2:
            yield from super().__rich_console__(console, options)
            return
        # There is no room for every word, so each row's first cell gets a line of its own.
        first, *others = self.columns
        style: dict[str, Any] = _LOOKS["compact"] | {"box": self.box}
        heading = Table(*others, **style)
        _fit(heading, console, options.max_width - _INDENT)
        rows = list(zip(self.rows, first.cells, *(each.cells for each in others), strict=True))
        yield from [Text(str(self.title), "bold")] if self.title else []
        yield Padding.indent(Table(*(each.copy() for each in others), **style), _INDENT)
        for row, name, *cells in rows:
            part = Table(*(each.copy() for each in others), show_header=False, **style)
            part.add_row(*cells, style=row.style)
            yield from [Styled(name, row.style or "")] if str(name) else []
            yield Padding.indent(part, _INDENT)


def _fit(table: Table, console: Console, width: int) -> bool:
    """Gives each column its longest word and shares out what is left. Returns whether the words fit."""
    unbounded, wanted = console.options.update_width(10_000), []
    for column in table.columns:
        least, most = measure_renderables(console, unbounded, [column.header, *column.cells])
        indent = max((len(text) - len(text.lstrip(" ")) for text in map(str, column.cells)), default=0)
        column.width = most if column.no_wrap else min(most, least + indent)
        wanted.append((most - column.width, column))
    spare = width - console.measure(table, options=unbounded).maximum
    for more, column in sorted(wanted, key=lambda pair: pair[0]):
        gain = max(0, min(spare, more))
        column.width, spare = (column.width or 0) + gain, spare - gain
    return spare >= 0


def new_table(look: Look, left: Sequence[str], right: Sequence[str] = (), title: str | None = None) -> Table:
    """An empty table, with the headings of its left-aligned columns and then of its right-aligned ones."""
    table = _WholeWords(title=title, **_LOOKS[look])
    for heading in left:
        table.add_column(heading, overflow="fold")
    for heading in right:
        table.add_column(heading, justify="right", overflow="fold", no_wrap=look == "titled")
    return table


def figure(value: float | None, form: str = ".2f") -> str:
    return "-" if value is None else format(value, form)
