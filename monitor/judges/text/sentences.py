"""Cutting text into sentences and windows of bounded length, without losing any of it."""

import re
from collections.abc import Iterable, Iterator

from monitor.judges.text.once import once_a_batch

Span = tuple[int, int]

_LONGEST_SENTENCE = 320  # Characters.
# It starts with one set of characters, as `re` then skips to the next of them without trying each branch.
_BOUNDARY = re.compile(
    r"""[\n。！？.!?।؟] (?: (?<=\n)\n* | (?<=[。！？])[。！？]*
    | ["”’')*]* (?:\ ?\[[\d,\ ]{1,20}\]){0,9} (?=\s)
    | (?<=[a-z)]{2}.)(?=[A-Z][a-z]) )""",
    re.VERBOSE,
)
_ABBREVIATION = re.compile(
    r"(?:\b(?:[A-Z]|[A-Za-z]\.[A-Za-z]|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|Inc|Ltd|Fig|vs|approx|al"
    r"|Mio|Mrd|bzw|ggf|inkl|zzgl|Sra|(?:dem|im|vom|zum) \d\d?)"
    r"|^\W*(?:Step )?\d{1,2})$"
)
_GOES_ON = re.compile(r" +[a-z]")
_SHORT_WORD = re.compile(r"\b[A-Za-z]{1,4}$")
_BEFORE_A_NUMBER = re.compile(r"(?:(?<=No|Nr)|(?<=Art|Abs|\Wca))\. \d")
_GERMAN_DAY = re.compile(
    r"(?:(?<=[\s*(–-]\d)|(?<=[\s*(–-][0-3]\d))\. "
    r"(?:bis|Januar|Februar|März|April|Mai|Ju[nl]i|August|(?:Septem|Okto|Novem|Dezem)ber)\b"
)


def sentence_spans(text: str) -> list[Span]:
    spans: list[Span] = []
    start = 0
    for match in _BOUNDARY.finditer(text):
        if not (match[0] == "." and _is_abbreviation(text, start, match.start())):
            spans.extend(_bounded(text, start, match.end()))
            start = match.end()
    spans.extend(_bounded(text, start, len(text)))
    return spans


@once_a_batch
def sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in sentence_spans(text)]


def windows(parts: Iterable[str], size: int) -> list[str]:
    return [" ".join(window) for window in window_parts(parts, size)]


def window_parts(parts: Iterable[str], size: int) -> list[list[str]]:
    """Consecutive parts up to `size` characters. Neighbours share a short part, for its context."""
    found: list[list[str]] = []
    window: list[str] = []
    for part in parts:
        if window and sum(map(len, window)) + len(part) > size:
            found.append(window)
            window = window[-1:] if len(window[-1]) < size // 4 else []
        window.append(part)
    return [*found, window] if window else found


def _is_abbreviation(text: str, start: int, dot: int) -> bool:
    before = text[max(start, dot - 12) : dot]
    return bool(
        _ABBREVIATION.search(before)
        or _BEFORE_A_NUMBER.match(text, dot)
        or _GERMAN_DAY.match(text, dot)
        or (_GOES_ON.match(text, dot + 1) and _SHORT_WORD.search(before))
    )


def _bounded(text: str, start: int, end: int) -> Iterator[Span]:
    """The span without its outer spaces, in even pieces if it is too long."""
    piece = text[start:end]
    start += len(piece) - len(piece.lstrip())
    end -= len(piece) - len(piece.rstrip())
    if end - start > _LONGEST_SENTENCE:
        cut = _middle_break(text, start, end)
        yield from _bounded(text, start, cut)
        yield from _bounded(text, cut, end)
    elif any(map(str.isalnum, piece)):
        yield start, end


def _middle_break(text: str, start: int, end: int) -> int:
    middle, reach = (start + end) // 2, (end - start) // 4
    for separator in ("; ", ", ", " "):
        found = (text.rfind(separator, middle - reach, middle), text.find(separator, middle, middle + reach))
        if places := [place for place in found if place >= 0]:
            return min(places, key=lambda place: abs(place - middle)) + 1
    return middle
