"""Which part of the passages a text is closest to, by the words that they share. No model is asked."""

from collections.abc import Sequence

from monitor.judges.text.answers import plain
from monitor.judges.text.evidence import SentenceIndex
from monitor.judges.text.once import one_batch
from monitor.judges.text.sentences import sentences


def closest(query: str, texts: Sequence[str], parts: Sequence[str]) -> list[int | None]:
    """The index of the closest part for each text, or None where no part shares a word with it."""
    with one_batch():
        owners = {each: index for index, part in reversed([*enumerate(parts)]) for each in sentences(part)}
        evidence = SentenceIndex(query, parts)
        return [owners.get(evidence.best_sentence(plain(text)) or "") for text in texts]
