"""Words in the form in which they are compared."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, compress, pairwise
from operator import mul
from typing import NamedTuple

import regex
import Stemmer

from monitor.judges.text.once import once_a_batch

_WORD = re.compile(r"([^\W\d_]+(?:['’][^\W\d_]+)?|\d+(?:[.,]\d+)*)")
_ASCII_WORD = re.compile(r"([A-Za-z]+(?:'[A-Za-z]+)?|[0-9]+(?:[.,][0-9]+)*)")  # The same, and faster.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}ー]{2,}")
_STEMMER = Stemmer.Stemmer("english", 0)
_BYTES = [bytes([value]) for value in range(256)]

_NUMBERS = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"""
_ENGLISH = """
    a an the and or but if of at by for with about into through to from in on as is are was were be been
    being am do does did have has had having it its it's this that these those there here i me my we our
    us you your he him his she her they them their what which who whom whose when where why how so than
    then too very also just such can could will would shall should may might s"""

FAMILIAR_WORDS = 2  # Added to every sentence, so that one new word does not make a short one all new.
NEGATION = "not"
NUMBER_WORDS = dict(zip(_NUMBERS.split(), map(str, [*range(20), *range(20, 100, 10)]), strict=True))
FUNCTION_WORDS = frozenset(_ENGLISH.split())


class Words(NamedTuple):
    parts: list[str]  # The whole text. Words are at the odd places, with what lies between them at the even.
    keys: tuple[str, ...]  # Equal for "Refunds" and "refunded", "five" and "5", "never" and "isn't".
    is_content: tuple[bool, ...]
    content: frozenset[str]  # The keys of the content words.

    @property
    def spellings(self) -> list[str]:
        return self.parts[1::2]

    def spread(self, marks: Iterable[int]) -> bytes:
        """Turns a mark for each word into one for each character. Those between words are zero."""
        each = [b"\0"] * len(self.parts)
        each[1::2] = map(_BYTES.__getitem__, marks)
        return b"".join(map(mul, each, map(len, self.parts)))

    def gather(self, marks: bytes) -> list[int]:
        """Undoes `spread`."""
        return [marks[start] for start in list(accumulate(map(len, self.parts)))[:-1:2]]


@once_a_batch
def words(text: str) -> Words:
    parts = (_ASCII_WORD if text.isascii() else _WORD).split(text)
    keys, is_content = zip(*map(normal_form, parts[1::2]), strict=True) if len(parts) > 1 else ((), ())
    return Words(parts, keys, is_content, frozenset(compress(keys, is_content)))


def content_keys(text: str) -> frozenset[str]:
    return terms(text).content


def terms(text: str) -> Words:
    """The words to search by."""
    return words(spaced(text))


def spaced(text: str) -> str:
    """In a script that does not set its words apart, each pair of characters stands for a word."""
    return text if text.isascii() else _UNSPACED.sub(_pairs, text)


def _pairs(run: regex.Match[str]) -> str:
    letters = filter(str.isalpha, run[0])  # Thai's vowel signs and tone marks are none.
    return f" {' '.join(map(''.join, pairwise(letters)))} "


@lru_cache(maxsize=100_000)
def normal_form(word: str) -> tuple[str, bool]:
    word = word.lower().replace("’", "'")
    if word[0].isdigit():
        return re.sub(r"\.0+$", "", word.replace(",", "")), True
    if word in ("not", "no", "never", "cannot") or word.endswith("n't"):
        return NEGATION, True
    if word in NUMBER_WORDS:
        return NUMBER_WORDS[word], True
    is_content = word not in FUNCTION_WORDS
    if not word.isascii():
        word = "".join(c for c in unicodedata.normalize("NFKD", word) if not unicodedata.combining(c))
    return _STEMMER.stemWord(word), is_content
