"""Which part of the passages a text is closest to, by the words that they share. No model is asked."""

from collections.abc import Sequence

import regex

from monitor.judges.text.answers import plain
from monitor.judges.text.evidence import SentenceIndex
from monitor.judges.text.once import one_batch
from monitor.judges.text.sentences import sentences

_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー]{2,}")


def spaced(text: str) -> str:
    """In a script that has no spaces, each pair of characters stands for a word."""
    return text if text.isascii() else _UNSPACED.sub(_pairs, text)


def closest(query: str, texts: Sequence[str], parts: Sequence[str]) -> list[int | None]:
    """The index of the closest part for each text, or None where no part shares a word with it."""
    with one_batch():
        parts = [spaced(part) for part in parts]
        owners = {each: index for index, part in reversed([*enumerate(parts)]) for each in sentences(part)}
        evidence = SentenceIndex(spaced(query), parts)
        return [owners.get(evidence.best_sentence(spaced(plain(text))) or "") for text in texts]


def _pairs(run: regex.Match[str]) -> str:
    return f" {' '.join(run[0][start : start + 2] for start in range(len(run[0]) - 1))} "
