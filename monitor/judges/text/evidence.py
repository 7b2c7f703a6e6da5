"""Finding the sentences of the contexts that bear on a claim."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise, repeat

from monitor.judges.text.pairs import Mark, Pair
from monitor.judges.text.sentences import sentences
from monitor.judges.text.words import NEGATION, Words, content_keys, terms, words

_MOST_SENTENCES = 3
_MOST_CHARACTERS = 420
_QUERY_WEIGHT = 0.15
_PHRASE_WEIGHT = 0.3


@dataclass(frozen=True, slots=True)
class Check:
    """A claim beside its evidence."""

    pair: Pair
    verbatim: bool  # The claim is a whole sentence of the contexts.


class SentenceIndex:
    """Every sentence of one event's contexts, indexed by its words."""

    def __init__(self, query: str, contexts: Iterable[str]) -> None:
        self._query, self._query_words = content_keys(query), words(query).content
        self._sentences = list(dict.fromkeys(part for context in contexts for part in sentences(context)))
        self._terms = [terms(sentence) for sentence in self._sentences]
        self._sentences_with: dict[str, list[int]] = defaultdict(list)
        for index, own in enumerate(self._terms):
            for key in set(own.keys):
                self._sentences_with[key].append(index)

    def check(self, claim: str) -> Check:
        claim_words = words(claim)
        evidence = [self._sentences[index] for index in sorted(self._cover(terms(claim)))]
        evidence_words = list(map(words, evidence))
        in_claim, not_in_claim = dict.fromkeys(claim_words.keys, Mark.IN_CLAIM), repeat(Mark.NOT_IN_CLAIM)
        evidence_marks = [own.spread(map(in_claim.get, own.keys, not_in_claim)) for own in evidence_words]
        claim_marks = self._claim_marks(claim_words.keys, [*chain(*(own.keys for own in evidence_words))])
        pair = Pair(claim, " ".join(evidence), claim_words.spread(claim_marks), b"\0".join(evidence_marks))
        return Check(pair, _bare(claim) in map(_bare, evidence))

    def best_sentence(self, claim: str) -> str | None:
        """The sentence that holds most of the claim, if any holds some of it."""
        wanted = terms(claim)
        if wanted.content.isdisjoint(self._sentences_with):
            return None
        return self._sentences[self._cover(wanted)[0]]

    def shares(self, claim: str, among: Sequence[str]) -> list[float]:
        """How many of the claim's rare words each of these sentences holds, with the best as 1."""
        gains = self._gains(content_keys(claim))
        best = max(gains.values(), default=1.0)
        shares = {self._sentences[index]: gain / best for index, gain in gains.items()}
        return [shares.get(sentence, 0.0) for sentence in among]

    def _cover(self, claim: Words) -> list[int]:
        """Greedily picks the sentences that cover most of the claim's rare words, the best first."""
        if not self._sentences:
            return []
        # A negation is left out, so that it cannot be borrowed from a sentence about something else.
        missing = claim.content - {NEGATION}
        phrases = set(pairwise(claim.keys))
        overlap = self._gains(missing)
        rank = self._on_topic.copy()
        for index, gain in overlap.items():
            shared_phrases = len(phrases.intersection(pairwise(self._terms[index].keys)))
            rank[index] = rank.get(index, 0) + gain + _PHRASE_WEIGHT * shared_phrases
        chosen = [max(rank, key=lambda index: (rank[index], -index), default=0)]
        room = _MOST_CHARACTERS
        while len(chosen) < _MOST_SENTENCES:
            missing = missing.difference(self._terms[chosen[-1]].keys)
            room -= len(self._sentences[chosen[-1]])
            gains = {i: gain for i, gain in self._gains(missing).items() if len(self._sentences[i]) <= room}
            if not gains:
                break
            chosen.append(max(gains, key=lambda index: (gains[index] + 0.2 * rank[index], -index)))
        return chosen

    @cached_property
    def _on_topic(self) -> dict[int, float]:
        return {index: _QUERY_WEIGHT * gain for index, gain in self._gains(self._query).items()}

    @cached_property
    def _whole_words(self) -> set[str]:
        return {key for sentence in self._sentences for key in words(sentence).keys}

    def _gains(self, keys: Iterable[str]) -> dict[int, float]:
        gains: dict[int, float] = defaultdict(float)
        for key in sorted(keys):  # A set's order would change the sums' rounding between runs.
            if found_in := self._sentences_with.get(key):
                rarity = math.log(1 + len(self._sentences) / len(found_in))
                for index in found_in:
                    gains[index] += rarity
        return gains

    def _claim_marks(self, claim: Sequence[str], evidence: Sequence[str]) -> list[Mark]:
        phrases, in_evidence = set(pairwise(evidence)), set(evidence)
        marks = []
        for previous, key in pairwise(["", *claim]):
            if key in in_evidence:
                marks.append(Mark.PHRASE_IN_EVIDENCE if (previous, key) in phrases else Mark.IN_EVIDENCE)
            elif key in self._whole_words:
                marks.append(Mark.IN_CONTEXTS)
            else:
                marks.append(Mark.IN_QUERY if key in self._query_words else Mark.NOWHERE)
        return marks


def _bare(sentence: str) -> str:
    return " ".join(sentence.casefold().split()).rstrip(". ")
