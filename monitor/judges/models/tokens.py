"""A model's input for a pair of texts."""

from collections.abc import Sequence
from typing import NamedTuple

from tokenizers import Tokenizer


class MarkedText(NamedTuple):
    text: str
    marks: bytes  # One `Mark` a character, or empty.


class Tokens(NamedTuple):
    ids: Sequence[int]
    types: Sequence[int]
    marks: Sequence[int]
    pairs: list[int]  # The indices of the pairs that this one input scores.
    spans: Sequence[Sequence[int]] = ()  # For a reader, the positions of the tokens of each pair's span.


def tokenize(tokenizer: Tokenizer, pairs: Sequence[tuple[MarkedText, MarkedText]]) -> list[Tokens]:
    """Each token takes the mark of its last character."""
    tokens = []
    encodings = tokenizer.encode_batch([(left.text, right.text) for left, right in pairs])
    for index, (pair, encoding) in enumerate(zip(pairs, encodings, strict=True)):
        marks = [0] * len(encoding)
        if any(side.marks for side in pair):
            marks = [
                0 if side is None or not end else pair[side].marks[end - 1]
                for side, (_, end) in zip(encoding.sequence_ids, encoding.offsets, strict=True)
            ]
        tokens.append(Tokens(encoding.ids, encoding.type_ids, marks, [index]))
    return tokens
