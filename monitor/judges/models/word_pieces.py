"""A faster way to use BERT's tokenizer. It never looks across a space, so each word is tokenized once."""

from array import array
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, filterfalse

import numpy as np
from tokenizers import Tokenizer
from tokenizers.normalizers import BertNormalizer
from tokenizers.pre_tokenizers import BertPreTokenizer

from monitor.judges.models.tokens import MarkedText, Tokens

_ID, _ID_BYTES = "i", 4
_CHARACTERS_AN_ENTRY = 8  # Words of this many characters take about the memory of one cached score.


class _Known:
    def __init__(self) -> None:
        self.ids: dict[str, bytes] = {}  # Packed, as joining bytes is much faster than joining lists.
        self.ends: dict[str, bytes] = {}  # For each character of a word, how many tokens end with it.
        self.characters = 0


class WordPieces:
    def __init__(self, tokenizer: Tokenizer, cache_entries: int) -> None:
        self._tokenizer = tokenizer
        first, _, separator, *_ = tokenizer.encode("a", "a").ids
        self._first, self._separator = (array(_ID, [each]).tobytes() for each in (first, separator))
        self._most_characters = _CHARACTERS_AN_ENTRY * cache_entries
        self._known = _Known()

    def __call__(self, pairs: Sequence[tuple[MarkedText, MarkedText]]) -> list[Tokens]:
        known = self._known  # Another thread may replace it meanwhile.
        words = {text: text.split(" ") for text in {side.text for pair in pairs for side in pair}}
        self._learn(known, set(filterfalse(known.ids.__contains__, chain.from_iterable(words.values()))))
        if known.characters > self._most_characters:
            self._known = _Known()

        def encoded(text: str, marks: bytes) -> tuple[bytes, bytes]:
            ids = b"".join(map(known.ids.__getitem__, words[text]))
            if not marks:
                return ids, bytes(len(ids) // _ID_BYTES)
            ends = b"\0".join(map(known.ends.__getitem__, words[text]))
            return ids, np.frombuffer(marks, np.uint8).repeat(np.frombuffer(ends, np.uint8)).tobytes()

        tokens = []
        for left, right in pairs:
            (left_ids, left_marks), (right_ids, right_marks) = encoded(*left), encoded(*right)
            ids = array(_ID, b"".join([self._first, left_ids, self._separator, right_ids, self._separator]))
            types = bytearray(len(left_marks) + 2).ljust(len(ids), b"\1")
            tokens.append(Tokens(ids, types, bytearray(b"\0%b\0%b\0" % (left_marks, right_marks))))
        return tokens

    def _learn(self, known: _Known, words: set[str]) -> None:
        """Tokenizes the words as one text, which costs much less than a call for each."""
        text = " ".join(words)
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        ids = array(_ID, encoding.ids).tobytes()
        last_characters = np.array([end - 1 for _, end in encoding.offsets], dtype=np.intp)
        ends = np.bincount(last_characters, minlength=len(text)).astype(np.uint8).tobytes()
        character = start = 0
        for word in words:
            own = known.ends[word] = ends[character : character + len(word)]
            known.ids[word] = ids[start : (start := start + _ID_BYTES * sum(own))]
            character += len(word) + 1
        known.characters += len(text)


def word_pieces(tokenizer: Tokenizer, cache_entries: int) -> WordPieces | None:
    """None for another kind of tokenizer. Judges with the same one share their words."""
    is_bert = (
        isinstance(tokenizer.normalizer, BertNormalizer)
        and isinstance(tokenizer.pre_tokenizer, BertPreTokenizer)
        and all(token.special for token in tokenizer.get_added_tokens_decoder().values())
        and (probe := tokenizer.encode("a", "a")).special_tokens_mask == [1, 0, 1, 0, 1]
        and (probe.type_ids, probe.ids[2]) == ([0, 0, 0, 1, 1], probe.ids[4])
    )
    return _shared(tokenizer.to_str(), cache_entries) if is_bert else None


@lru_cache(maxsize=4)
def _shared(definition: str, cache_entries: int) -> WordPieces:
    return WordPieces(Tokenizer.from_str(definition), cache_entries)
