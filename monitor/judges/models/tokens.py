"""A model's input for a pair of texts."""

from collections.abc import Sequence
from typing import NamedTuple

from tokenizers import Encoding, Tokenizer


class MarkedText(NamedTuple):
    text: str
    marks: bytes  # One byte a character, or empty.


class Tokens(NamedTuple):
    ids: Sequence[int]
    types: Sequence[int]
    marks: Sequence[int]
    spans: Sequence[Sequence[int]] = ((0,),)  # For each verdict, its places in the model's output.


def tokenize(tokenizer: Tokenizer, pairs: Sequence[tuple[MarkedText, MarkedText]]) -> list[Tokens]:
    encodings = tokenizer.encode_batch([(left.text, right.text) for left, right in pairs])
    return [
        Tokens(encoding.ids, encoding.type_ids, token_marks(encoding, pair))
        for pair, encoding in zip(pairs, encodings, strict=True)
    ]


def token_marks(encoding: Encoding, pair: tuple[MarkedText, MarkedText]) -> list[int]:
    """Each token takes the mark of its last character."""
    return [
        pair[side].marks[end - 1] if side is not None and end and pair[side].marks else 0
        for side, (_, end) in zip(encoding.sequence_ids, encoding.offsets, strict=True)
    ]
