"""Where else in the event each word occurs. With this as an input, a reader learns from far fewer rows."""

import math
import re
from collections.abc import Sequence
from enum import IntEnum, IntFlag
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from monitor.judges.text.numbers import NUMBER, conversions, results, value_of
from monitor.judges.text.sentences import Span, sentence_spans
from monitor.judges.text.words import FAMILIAR_WORDS, normal_form

_NO_SPACES = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}"  # Compared a character at a time.
_LETTERS = rf"[[\p{{L}}\p{{M}}]--[{_NO_SPACES}]]+"
_PIECE = regex.compile(
    rf"(?P<number>{NUMBER})|(?P<word>[{_NO_SPACES}]|{_LETTERS}(?:['’]t\b)?)|[^\s\p{{L}}\d]+", regex.V1
)
_TABLE_ROW = re.compile(r"^.*\|.*\|.*$", re.MULTILINE)
_STEM = 6  # Letters. The stemmer knows English only, and this serves other languages.
_REACH = 6  # Words. A neighbour this far away counts for about a third.
_QUESTION_WEIGHT, _TITLE_WEIGHT = 0.2, 0.5
_TWIN_SIMILARITY = 0.3  # The share of two sentences' words that both have.
_TWIN_LEAD = 2.0  # About one rare word.
_TRANSLATED = 0.7  # The share of new words from which an answer is probably in another language.
_USUAL_PIECES = 15  # Of a sentence.
_PLACE_BITS = 0x0F

Key = str | float  # A word's stem, or a number's value.
Keys = set[Key]
Table = NDArray[np.float64]


class Place(IntEnum):
    """The low four bits of a mark."""

    NONE = 0
    NEW = 1
    NEW_AMONG_NEW = 2
    NEW_NUMBER = 3
    CONVERTED = 4  # A number of the evidence in another unit.
    DERIVED = 5  # The result of arithmetic on numbers of the evidence.
    ONLY_ASKED = 6
    ELSEWHERE = 7  # In the evidence, but not in the sentences that have the words around it.
    NEAR = 8
    IN_PLACE = 9
    # These two are for the words of the evidence.
    USED = 10
    UNUSED = 11
    # Only in a sentence whose near-duplicate, in a passage that fits the answer better, says otherwise.
    IN_TWIN = 12
    IN_NAMED_TWIN = 13  # But the answer or the question names its passage, as a comparison does.


class Hint(IntFlag):
    """The high four bits of a mark."""

    FOLLOWS = 16  # The word before it is the same in the evidence.
    PRECEDES = 32
    COMPUTED = 64  # The result of arithmetic on the other numbers of the answer and the question.
    ASKED = 128


class _Word(NamedTuple):
    start: int
    end: int
    key: Key
    is_content: bool


def pieces(text: str) -> list[Span]:
    """Words, numbers and runs of signs. Together they hold everything but the spaces."""
    return [found.span() for found in _PIECE.finditer(text)]


def marks(answer: str, question: str, passages: Sequence[Sequence[str]]) -> tuple[bytes, list[list[bytes]]]:
    """A mark for each character of the answer, and of each sentence of the passages."""
    own, asking = _words(answer), _words(question)
    evidence = [[_words(sentence) for sentence in passage] for passage in passages]
    sentences = [[word.key for word in sentence] for passage in evidence for sentence in passage]
    phrases = {phrase for sentence in sentences for phrase in pairwise(sentence)}
    keys, asked = [word.key for word in own], {word.key for word in asking}
    found = _places(answer, own, asking, [[{w.key for w in words} for words in each] for each in evidence])
    for index, phrase in enumerate(pairwise(keys)):
        if phrase in phrases:
            found[index] |= Hint.PRECEDES
            found[index + 1] |= Hint.FOLLOWS
    stated = _numbers([*keys, *sorted(asked, key=str)])
    computed = {number for number in stated if number in results([n for n in stated if n != number])}
    for index, key in enumerate(keys):
        found[index] |= Hint.COMPUTED * (key in computed) | Hint.ASKED * (key in asked)
    used = set(keys)
    return _spread(answer, own, found), [
        [
            _spread(text, words, [Place.USED if word.key in used else Place.UNUSED for word in words])
            for text, words in zip(passage, read, strict=True)
        ]
        for passage, read in zip(passages, evidence, strict=True)
    ]


def doubts(found: Sequence[int]) -> tuple[float, float, float]:
    """Reasons to doubt a sentence, which readers weigh too lightly, from one mark for each of its pieces.

    They are its share of new words, a number that no sum explains, and its shortness: the worst token of a
    long sentence is lower by chance alone."""
    places = [place for mark in found if (place := mark & _PLACE_BITS)]
    new = places.count(Place.NEW) + places.count(Place.NEW_AMONG_NEW)
    unexplained = any(mark & _PLACE_BITS == Place.NEW_NUMBER and not mark & Hint.COMPUTED for mark in found)
    return new / (len(places) + FAMILIAR_WORDS), float(unexplained), math.log(_USUAL_PIECES / len(found))


def _places(answer: str, own: list[_Word], asking: list[_Word], passages: list[list[Keys]]) -> list[int]:
    sentences = [sentence for passage in passages for sentence in passage]
    titles = [passage[0] for passage in passages for _ in passage]

    def weighted(keys: Sequence[Key]) -> Table:
        held = _holding(keys, sentences)
        rarity = np.log1p(len(sentences) / held.sum(1, keepdims=True).clip(1))
        return np.asarray(rarity * np.maximum(held, _TITLE_WEIGHT * _holding(keys, titles)))

    keys, asked = [word.key for word in own], {word.key for word in asking}
    held = _holding(keys, sentences)
    # For each word and sentence of the evidence: how many of the words around it that sentence has.
    fit = _neighbours(answer, own) @ weighted(keys)
    fit += _QUESTION_WEIGHT * weighted(sorted(asked, key=str)).sum(0)
    share = ((fit * held).max(1, initial=0) + 0.1) / (fit.max(1, initial=0) + 0.1)
    in_twins = _in_twins(own, asking, passages, held, fit) if len(passages) > 1 else {}
    is_new = (held.sum(1) == 0).tolist()
    content = [new for new, word in zip(is_new, own, strict=True) if word.is_content]
    new = Place.NEW_AMONG_NEW if sum(content) > _TRANSLATED * len(content) else Place.NEW
    nearest_first = [sentences[index] for index in np.argsort(-fit.sum(0), kind="stable")]
    given = _numbers([key for each in (asked, *nearest_first) for key in sorted(each, key=str)])
    converted, derived = conversions(given), results(given)
    places: list[int] = []
    for index, word in enumerate(own):
        if not is_new[index]:
            place = in_twins.get(index) or Place.ELSEWHERE + int(share[index] > 0.6) + int(
                share[index] > 0.95
            )
        elif word.key in asked:
            place = Place.ONLY_ASKED
        elif isinstance(word.key, str):
            place = new
        else:
            in_reach = Place.DERIVED if word.key in derived else Place.NEW_NUMBER
            place = Place.CONVERTED if word.key in converted else in_reach
        places.append(place if word.is_content else Place.NONE)
    return places


def _in_twins(
    own: list[_Word], asking: list[_Word], passages: list[list[Keys]], held: Table, fit: Table
) -> dict[int, Place]:
    """The words that seem to come from another plan's page, or last year's, by their index."""
    sentences = [sentence for passage in passages for sentence in passage]
    passage_of = np.repeat(np.arange(len(passages)), list(map(len, passages)))
    asked = {word.key for word in asking}
    said = list(dict.fromkeys(word.key for word in own + asking if word.is_content))
    used = _holding(said, [set().union(*passage) for passage in passages])
    in_title = _holding(said, [passage[0] for passage in passages])[:, passage_of]
    telling = used * np.log((len(passages) + 1) / used.sum(1, keepdims=True).clip(1))
    telling = telling[:, passage_of] * np.array([1 + (key in asked) for key in said])[:, None]
    total = telling.sum(0)
    found: dict[int, Place] = {}
    for index, word in enumerate(own):
        if not (word.is_content and held[index].any()):
            continue
        topic = total - telling[said.index(word.key)]  # How well each passage fits all the other words.
        source = int(np.where(held[index], fit[index] + 0.05 * topic, -1).argmax())
        for other in np.flatnonzero((held[index] == 0) & (topic > topic[source] + _TWIN_LEAD)):
            one, two = sentences[source], sentences[other]
            if len(one & two) >= _TWIN_SIMILARITY * len(one | two) and found.get(index) != Place.IN_TWIN:
                is_named = (in_title[:, source] > in_title[:, other]).any()
                found[index] = Place.IN_NAMED_TWIN if is_named else Place.IN_TWIN
    return found


def _holding(keys: Sequence[Key], sets: Sequence[Keys]) -> Table:
    return np.array([[key in each for each in sets] for key in keys], float).reshape(len(keys), len(sets))


def _neighbours(answer: str, own: list[_Word]) -> Table:
    """How much each word says about each other: those of its sentence, or the headings of its table cell."""
    starts = np.array([word.start for word in own], int)
    sentence = np.searchsorted([start for start, _ in sentence_spans(answer)], starts, "right")
    order = np.arange(len(own))
    weights: Table = np.exp(-abs(order[:, None] - order) / _REACH)
    weights *= sentence[:, None] == sentence
    head, head_columns, last_end = order[:0], order[:0], -2
    for row in _TABLE_ROW.finditer(answer):
        inside = order[(row.start() <= starts) & (starts < row.end())]
        columns = np.array([answer[row.start() : start].lstrip().count("|", 1) for start in starts[inside]])
        if row.start() > last_end + 1:
            head, head_columns = inside, columns
        else:
            weights[inside] = 0
            weights[np.ix_(inside, inside)] = (columns[:, None] == columns) | (columns == 0)
            weights[np.ix_(inside, head)] = columns[:, None] == head_columns
        last_end = row.end()
    keys = np.array([str(word.key) for word in own])
    weights *= (keys[:, None] != keys) & np.array([word.is_content for word in own], bool)
    return weights


def _words(text: str) -> list[_Word]:
    words = []
    for found in _PIECE.finditer(text):
        if found["number"]:
            words.append(_Word(*found.span(), value_of(found[0]), True))
        elif found["word"]:
            key, is_content = normal_form(found[0])
            words.append(_Word(*found.span(), float(key) if key.isdecimal() else key[:_STEM], is_content))
    return words


def _numbers(keys: Sequence[Key]) -> list[float]:
    return [key for key in dict.fromkeys(keys) if isinstance(key, float)]


def _spread(text: str, words: Sequence[_Word], found: Sequence[int]) -> bytes:
    spread = bytearray(len(text))
    for word, mark in zip(words, found, strict=True):
        spread[word.start : word.end] = bytes([mark]) * (word.end - word.start)
    return bytes(spread)
