"""Which reader a text needs, and how much of a reader's input it takes."""

import re

import py3langid
import regex

from monitor.judges.text.once import once_a_batch

_SAMPLE = 600  # Characters that are enough to tell the language.
_CLEAR_LEAD = 8.0  # In log-likelihood. A word or two can look like any language.
_LONGEST_NAME = 3  # Words. A name says nothing of the language around it.
_LIKE_ENGLISH = ("en", "pcm", "zxx")  # Terse English is often taken for Nigerian Pidgin, and code for "none".
_SCRIPTS = """
    Latin Greek Cyrillic Armenian Hebrew Arabic Devanagari Bengali Gurmukhi Gujarati Tamil Telugu Kannada
    Malayalam Sinhala Thai Lao Myanmar Georgian Hangul Ethiopic Khmer Hiragana Katakana Han Common"""
_LETTER = regex.compile(r"\p{L}")
_UNKNOWN_LETTER = regex.compile(r"[^\P{L}" + "".join(rf"\p{{Script={s}}}" for s in _SCRIPTS.split()) + "]")
_NOT_LATIN = regex.compile(r"[^\P{L}\p{Script=Latin}]")
_WIDE = re.compile("[\u3040-\u9fff\uac00-\ud7af]")


@once_a_batch
def is_english(text: str) -> bool:
    """True unless the text's beginning, middle or end is clearly in another language."""
    starts = {0, (len(text) - _SAMPLE) // 2, len(text) - _SAMPLE} if len(text) > 2 * _SAMPLE else {0}
    return all(_looks_english(text[start : start + _SAMPLE]) for start in starts)


def is_unknown_script(text: str) -> bool:
    """Mostly in a script that the multilingual reader never saw."""
    sample = text[:_SAMPLE]
    return 2 * len(_UNKNOWN_LETTER.findall(sample)) > len(_LETTER.findall(sample))


def width(text: str) -> int:
    """The length in Latin characters. A Chinese, Japanese or Korean one takes the tokens of about three."""
    return len(text) if text.isascii() else len(text) + 2 * len(_WIDE.findall(text))


def _looks_english(sample: str) -> bool:
    letters = len(_LETTER.findall(sample))
    if 10 * len(_NOT_LATIN.findall(sample)) > letters:
        return False
    if len(words := sample.split()) <= _LONGEST_NAME and sum(map(str.islower, words)) < 2:
        return True
    likelihoods = dict(py3langid.rank(sample.encode(errors="replace").decode()))
    english = max(likelihoods.get(code, -float("inf")) for code in _LIKE_ENGLISH)
    return not letters or bool(max(likelihoods.values()) - english < _CLEAR_LEAD)
