"""The contexts as a reader is shown them: whole if they fit, and else the parts that bear on some claims."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import convolve1d

from monitor.judges.text.evidence import SentenceIndex
from monitor.judges.text.languages import width
from monitor.judges.text.layout import as_prose
from monitor.judges.text.sentences import sentence_spans, windows
from monitor.judges.text.words import FAMILIAR_WORDS, content_keys

Embed = Callable[[Sequence[str]], Sequence[NDArray[np.float32]]]

BETWEEN_PASSAGES = " | "
_WINDOW = 750  # Characters.
_MOST_ROUNDS = 30
_PASSAGE_WEIGHT = 0.4
# A passage is read if its fit is this share of the best one's: any passage, or one that adds a missing word.
_RIVAL, _SUPPLEMENT = 0.8, 0.4
_NEARBY = np.array([0.2, 0.4, 1, 0.4, 0.2]) / 2.2  # The weights of a sentence and of its neighbours.


class Passages:
    def __init__(self, contexts: Iterable[str]) -> None:
        self._passages = [parts for context in dict.fromkeys(contexts) if (parts := _sentences(context))]
        self._places = [(p, s) for p, parts in enumerate(self._passages) for s in range(len(parts))]
        self._sentences = [part for parts in self._passages for part in parts]
        self._vectors: NDArray[np.float32] | None = None
        self.width = sum(map(width, self._sentences))

    def windows(self) -> list[str]:
        """Each passage, or its pieces if it is long."""
        found = []
        for parts in self._passages:
            found += windows(parts, _WINDOW * sum(map(len, parts)) // sum(map(width, parts)))
        return list(dict.fromkeys(found))

    def new_share(self, claim: str) -> float:
        """The share of the claim's content words that no passage holds."""
        own = content_keys(claim)
        return len(own.difference(*self._keys)) / (len(own) + FAMILIAR_WORDS)

    def evidence(
        self, claims: Sequence[str], query: str, finder: Callable[[], Embed] | None, room: int
    ) -> list[list[str]]:
        """The passages that bear on the claims. If too long, the claims take turns to pick from them.

        A wrong value matches the near-duplicate that it came from. The passage that contradicts it is
        the one that the question and the rest of the answer match."""
        if self.width <= room:
            return self._by_passage(self._places)
        texts = [query, *claims]
        match = np.array([self._index.shares(text, self._sentences) for text in texts], np.float32)
        if finder:
            if self._vectors is None:
                self._vectors = np.stack(finder()(self._sentences))
            match += np.stack(finder()(texts)) @ self._vectors.T
        starts = [index for index, (_, sentence) in enumerate(self._places) if not sentence]
        passage_of = [passage for passage, _ in self._places]
        best = np.maximum.reduceat(match, starts, axis=1)
        on_topic = _PASSAGE_WEIGHT * (best[0] + best[1:].mean(0))
        bearing = self._bearing(texts, (best + on_topic).clip(0))[passage_of]
        if sum(map(width, compress(self._sentences, bearing))) <= room:
            return self._by_passage(compress(self._places, bearing))
        if finder:  # A claim that sums up a stretch of text matches only some of its sentences.
            match = np.hstack(
                [convolve1d(m, _NEARBY, mode="nearest") for m in np.split(match, starts[1:], 1)]
            )
        ranked = np.argsort(-(match[1:] + on_topic[passage_of])[:, bearing], kind="stable")
        choices = np.flatnonzero(bearing)[ranked[:, :_MOST_ROUNDS]]
        chosen: set[tuple[int, int]] = set()
        for turn, index in enumerate(choices.T.flat):
            passage, sentence = self._places[index]
            parts = self._passages[passage]
            # The opening and the sentence before say whom "it" or "she" stands for.
            around = {(passage, s) for s in (0, sentence - 1, sentence) if s >= 0} - chosen
            needed = sum(width(parts[s]) for _, s in around)
            if needed <= room or turn < len(claims):
                chosen |= around
                room -= needed
        return self._by_passage(sorted(chosen))

    def _bearing(self, texts: Sequence[str], fits: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Which passages to read. Among others, a wrong word is easily found somewhere and taken for true."""
        tops = fits.max(1, keepdims=True)
        bearing: NDArray[np.bool_] = (fits >= _RIVAL * tops).any(0)
        for text, fit, top in zip(texts, fits, tops, strict=True):
            missing = content_keys(text).difference(*compress(self._keys, bearing))
            for passage in np.argsort(-fit, kind="stable"):
                if fit[passage] >= _SUPPLEMENT * top and missing & self._keys[passage]:
                    bearing[passage] = True
                    missing -= self._keys[passage]
        return bearing

    @cached_property
    def _keys(self) -> list[set[str]]:
        return [{key for part in parts for key in content_keys(part)} for parts in self._passages]

    @cached_property
    def _index(self) -> SentenceIndex:
        return SentenceIndex("", self._sentences)

    def _by_passage(self, places: Iterable[tuple[int, int]]) -> list[list[str]]:
        passages: dict[int, list[str]] = {}
        for passage, sentence in places:
            passages.setdefault(passage, []).append(self._passages[passage][sentence])
        return list(passages.values())


def _sentences(context: str) -> list[str]:
    """Tokenizers drop line breaks, so a heading or list item gets a full stop."""
    text = as_prose(context)
    return [
        text[start:end] + "." * (text[end - 1].isalnum() and "\n" in text[end : end + 2])
        for start, end in sentence_spans(text)
    ]
