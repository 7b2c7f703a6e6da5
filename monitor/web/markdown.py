"""Users' Markdown as HTML that can run and fetch nothing, with marks on ranges of its source."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

_WEB_ADDRESS = re.compile(r"https?://|mailto:", re.IGNORECASE)
_LINE_END = re.compile(r"\r\n?|\n")
_LINK_TARGET = re.compile(r"\]\((?:[^()]|\([^()]*\))*\)")


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        """Any other link stays text. A relative one would lead to the daemon's own routes."""
        return bool(_WEB_ADDRESS.match(url))


def _parser(*without: str) -> MarkdownIt:
    # A reference's definition would vanish, and a joined escape could not be found in the source.
    rules = ["reference", "code", "text_join", *without]
    return _Parser("js-default", {"html": False, "breaks": True}).disable(rules)


_PARSER, _WITHOUT_TABLES = _parser(), _parser("table")


@dataclass(frozen=True, slots=True)
class Mark:
    """An element around a range of the source. It is repeated wherever the Markdown divides that range."""

    start: int
    end: int
    opening: Markup
    closing: Markup
    label: str = ""  # Goes before its first part.
    must_show: bool = False  # Even within a link's address.


def render(source: str, marks: Sequence[Mark] = ()) -> Markup:
    """Earlier marks go around later ones. The source is parsed as it is, so no mark can change the layout."""
    parser = _PARSER if _most_cells(source) <= len(source) else _WITHOUT_TABLES
    tokens, writer = parser.parse(source), _Writer(source, marks)
    blocks = [each for token in tokens for each in writer.block(token)]
    return Markup(_PARSER.renderer.render(blocks, _PARSER.options, {}))


def _most_cells(source: str) -> int:
    """Short rows are padded to their heading's width, so a few characters can make very many cells."""
    cells = width = 0
    for line in _LINE_END.split(source):
        width = max(width, line.count("|")) if line.strip(" \t") else 0
        cells += width
    return cells


def _html(content: str) -> Token:
    return Token("html_inline", "", 0, content=content)


class _Writer:
    """Tokens know only their lines, so this follows their texts through the source, in order."""

    def __init__(self, source: str, marks: Sequence[Mark]) -> None:
        self._source, self._marks = source, marks
        self._lines = [0, *(each.end() for each in _LINE_END.finditer(source)), len(source)]
        self._position = self._limit = 0
        self._cuts = sorted({0, *(place for mark in marks for place in (mark.start, mark.end))})
        self._after_cut: defaultdict[int, list[Mark]] = defaultdict(list)
        for mark in marks:
            for index in range(bisect_right(self._cuts, mark.start), bisect_right(self._cuts, mark.end)):
                self._after_cut[index].append(mark)
        self._labelled: set[Mark] = set()

    def block(self, token: Token) -> Iterator[Token]:
        if token.map and token.type in ("inline", "fence"):
            first, last = token.map[0] + (token.type == "fence"), token.map[1]
            self._position, self._limit = max(self._position, self._lines[first]), self._lines[last]
        if style := token.attrs.pop("style", None):  # The page's policy allows no inline style.
            token.attrs["class"] = str(style).replace("text-align:", "align-")
        match token.type:
            case "inline":
                token.children = [each for child in token.children or () for each in self._inline(child)]
            case "fence":
                token = _html(f"<pre>{''.join(map(self._text, token.content.splitlines(True)))}</pre>")
            case "heading_open" | "heading_close":  # They are no part of the page's own outline.
                token.tag, token.attrs = "p", {"class": "title"} if token.nesting > 0 else {}
            case "table_open":
                yield _html('<div class="scroll">')
            case "table_close":
                token = _html("</table></div>")
            case "tr_close":  # Markdown drops the cells that have no heading.
                rest = self._source[self._position : self._limit].partition("|")[2].strip("| \r\n")
                if any(map(str.isalnum, rest)):
                    yield _html(f"<td>{self._text(rest)}</td>")
        yield token

    def _inline(self, token: Token) -> Iterator[Token]:
        match token.type:
            case "text":
                yield _html(self._text(token.content))
            case "text_special":
                yield _html(self._text(token.content, written=token.markup))
            case "code_inline":
                yield _html(f"<code>{self._text(token.content)}</code>")
            case "image":
                address, name = escape(token.attrs["src"]), self._text(token.content)
                yield _html(f'<span class="tag" title="{address}">Image {name}</span>{self._link_target()}')
            case "link_open":
                token.attrs |= {"title": token.attrs["href"], "target": "_blank", "rel": "noreferrer"}
                yield token
            case "link_close" if token.markup != "autolink":
                yield _html(f"</a>{self._link_target()}")
            case _:
                yield token

    def _link_target(self) -> str:
        start = self._source.find("](", self._position, self._limit)
        if start < 0 or not (target := _LINK_TARGET.match(self._source, start, self._limit)):
            return ""
        start, self._position = start + 1, target.end()
        shown = any(mark.must_show and mark.start < target.end() and start < mark.end for mark in self._marks)
        return f" {self._marked(target[0][1:], start)}" if shown else ""

    def _text(self, text: str, written: str = "") -> str:
        start = self._source.find(written or text, self._position, self._limit)
        if start >= 0:
            self._position = start + len(written or text)
            return self._marked(text, start)
        parts = re.split(r"(\s+|\|)", text)  # The parser rewrites line ends, tabs and a table's \|.
        return str(escape(text)) if len(parts) == 1 else "".join(map(self._part, parts))

    def _part(self, part: str) -> str:
        return self._marked(part, self._position) if part.isspace() or part == "|" else self._text(part)

    def _marked(self, text: str, start: int) -> str:
        html, index = [], bisect_right(self._cuts, start)
        while text:
            length = self._cuts[index] - start if index < len(self._cuts) else len(text)
            piece = escape(text[:length])
            for mark in reversed(self._after_cut[index]):
                label = "" if mark in self._labelled else mark.label
                self._labelled.add(mark)
                piece = label + mark.opening + piece + mark.closing
            html.append(piece)
            text, start, index = text[length:], start + length, index + 1
        return "".join(html)
