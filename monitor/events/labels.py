"""What a label means, and how people write labels in gold files."""

import difflib
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any

from monitor.config import Settings
from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE, DIMENSIONS
from monitor.events.fields import folded
from monitor.events.values import BadRecordError, is_blank, kind_of, listed, unpacked

_DEFINITIONS = {
    CONTEXT_RELEVANCE: "1 if the contexts hold what is needed to answer the query, else 0.",
    ANSWER_FAITHFULNESS: "1 if the contexts support every claim of the answer, else 0. "
    "Blank if it claims nothing. The assistant's instructions and the user's own words count as contexts.",
    ANSWER_RELEVANCE: "1 if the answer addresses the query, rightly or wrongly, else 0.",
}
# A spreadsheet saves TRUE and FALSE in its own language.
_WORDS = {
    **dict.fromkeys(("yes", "y", "true", "t", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), 1),
    **dict.fromkeys(("no", "n", "false", "f", "falsch", "faux", "falso", "onwaar"), 0),
}
_MISSING = frozenset(("", "-", "–", "—", "n/a", "#n/a", "na", "<na>", "nan", "null", "none"))
_DIMENSIONS = {folded(dimension): dimension for dimension in DIMENSIONS}
# The added names count only in a column marked as a label. Unmarked, they hold another evaluator's scores.
_MARKED_DIMENSIONS = _DIMENSIONS | {
    "faithfulness": ANSWER_FAITHFULNESS,
    "answerrelevancy": ANSWER_RELEVANCE,
    "contextrelevancy": CONTEXT_RELEVANCE,
}
_LONGEST_NAME = 60
_OBJECT = "labels"


def definitions(settings: Settings) -> dict[str, str]:
    """What a label of 1 means on each dimension, the user's own included."""
    return _DEFINITIONS | {
        name: f"1 if this holds, else 0: {description}"
        for name, description in settings.own_dimensions.items()
    }


def is_missing(cell: object) -> bool:
    """Blank, or a word that a program writes for a blank, such as NaN."""
    return is_blank(cell) or (isinstance(cell, str) and cell.strip().casefold() in _MISSING)


def read_label(cell: object, column: str = "the label") -> int | None:
    """1, 0, or None for a blank. Raises BadRecordError for anything else."""
    if is_blank(cell):
        return None
    if isinstance(cell, str):
        word = cell.strip().lstrip("'").strip("[]. ").casefold()
        if word in _MISSING:
            return None
        if word in _WORDS:
            return _WORDS[word]
        try:
            cell = float(word.replace(",", ".") if not word.endswith(",000") else word)
        except ValueError:
            cell = word
    if cell in (0, 1):
        return int(cell == 1)
    raise BadRecordError(f"{column} must be 1 or 0, yes or no, true or false, or blank")


def read_labels(fields: Mapping[str, Any], own: Collection[str] = ()) -> dict[str, int]:
    """A row's labels, from a `labels` object or from columns. Raises BadRecordError.

    `own` are the user's dimensions, which are read beside the built-in ones."""
    labels: dict[str, int] = {}
    for dimension, column, cell in _cells(fields, tuple(own)):
        label = read_label(cell, column)
        if label is not None and labels.setdefault(dimension, label) != label:
            raise BadRecordError(f"{dimension} is labelled twice, as both 1 and 0")
    return labels


def holds_labels(column: str) -> bool:
    return _meaning(column, ()) is not None


def _cells(fields: Mapping[str, Any], own: tuple[str, ...]) -> Iterator[tuple[str, str, object]]:
    for column, cell in fields.items():
        meaning = _meaning(column, own) if len(str(column)) <= _LONGEST_NAME else None
        if meaning == _OBJECT and not is_blank(cell):
            yield from _object_cells(unpacked(cell), own)
        elif meaning and meaning != _OBJECT:
            yield meaning, listed([column]), cell


def _object_cells(labels: object, own: tuple[str, ...]) -> Iterator[tuple[str, str, object]]:
    if not isinstance(labels, Mapping):
        raise BadRecordError(f"labels is {kind_of(labels)}, not an object of dimensions")
    for key, cell in labels.items():
        name = folded(key).removesuffix("label")
        if dimension := _among(own, folded(key), name) or _MARKED_DIMENSIONS.get(name):
            yield dimension, f"labels.{dimension}", cell
        elif close := difflib.get_close_matches(name[:_LONGEST_NAME], _DIMENSIONS, n=1, cutoff=0.7):
            raise BadRecordError(
                f"labels.{listed([key])} is not a dimension: did you mean {_DIMENSIONS[close[0]]}?"
            )


@lru_cache(maxsize=1024)
def _meaning(column: str, own: tuple[str, ...]) -> str | None:
    name = folded(column)
    if name == _OBJECT:
        return _OBJECT
    bare = name.removeprefix("labels").removeprefix("label").removesuffix("label")
    return _among(own, name, bare) or (_DIMENSIONS if bare == name else _MARKED_DIMENSIONS).get(bare)


def _among(dimensions: tuple[str, ...], *folded_names: str) -> str | None:
    return next((dimension for dimension in dimensions if folded(dimension) in folded_names), None)
