"""Rewriting a sentence so that it stays true, or so that one small thing in it is wrong."""

import random
import re
from collections.abc import Callable, Sequence

from monitor.judges.text.words import FUNCTION_WORDS, NUMBER_WORDS, content_keys, words
from monitor.training.synthetic.lexicon import CONTRASTS, OPENERS, SYNONYMS

_SPELLED = {digits: word for word, digits in NUMBER_WORDS.items()}
_NUMBER = re.compile(rf"\b(?:\d+(?:[.,]\d+)*|{'|'.join(w for w in NUMBER_WORDS if w != 'one')})\b", re.I)
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{2,}\b")
_TOKEN = re.compile(r"[A-Za-z]+(?:'t)?")
_LONG_WORD = re.compile(r"\b[a-z]{5,}\b")
_AUXILIARY = re.compile(r"\b(?:is|are|was|were|can|will|should|must|does|do|did|may|could|would)\b(?!'| not)")
_NEGATED = re.compile(r"\b(?:can't|cannot|won't)|n't\b| (?:not|never)\b(?! only)")
_AFFIRMED = {"can't": "can", "cannot": "can", "won't": "will"}
_QUANTITY = re.compile(
    r"[$€£]?\b\d+(?:[.,]\d+)*%?(?: [a-z]{3,}s\b)?|(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)+"
)
_JOINT = re.compile(r" (?:is|are|was|were|has|have|can|will|in|for|by|with) ")


class Rewriter:
    """Rewords and corrupts sentences. Wrong names and words are taken from the `unrelated` texts."""

    def __init__(self, unrelated: Sequence[str], rng: random.Random) -> None:
        self._rng = rng
        self._unrelated = unrelated

    def corrupt(self, sentence: str, context: str) -> str | None:
        """A version that `context` no longer supports, or None if the sentence has nothing to change."""
        kinds: list[tuple[Callable[[str, str], str | None], float]] = [
            (self._number, 6), (self._contrast, 3), (self._name, 2.5), (self._negation, 1.5),
            (self._word, 0.5), (self._addition, 0.5), (self._splice, 0.3),
        ]  # fmt: skip
        for kind, _ in sorted(kinds, key=lambda kind: self._rng.expovariate(kind[1])):
            wrong = kind(sentence, context)
            if wrong and wrong != sentence and wrong.lower().rstrip(".") not in context.lower():
                return wrong
        return None

    def reword(self, sentence: str) -> str:
        """Paraphrases or shortens a sentence, keeping it true."""
        rng = self._rng
        if rng.random() < 0.5:
            sentence = re.sub(r" \([^()]*\)", "", sentence)
        if rng.random() < 0.3:
            sentence = _NUMBER.sub(lambda m: _SPELLED.get(m[0]) or NUMBER_WORDS.get(m[0], m[0]), sentence)
        sentence = _TOKEN.sub(
            lambda m: rng.choice(SYNONYMS[m[0]]) if m[0] in SYNONYMS and rng.random() < 0.5 else m[0],
            sentence,
        )
        style = rng.random()
        if style < 0.15:
            return f"{rng.choice(OPENERS)} {_lowered(sentence)}"
        if style < 0.3:
            return re.sub(r"\b(?:the|a|an|is|are|was|were) ", "", _lowered(sentence)).rstrip(".")
        if style < 0.5 and (
            tail := re.search(r" ((?:in|within|after|during|for|if|when) [^,]{5,45})\.$", sentence)
        ):
            return f"{tail[1][0].upper()}{tail[1][1:]}, {_lowered(sentence[: tail.start()])}."
        if style < 0.7 and (clause := re.match(r"(.{35,}?),? (?:which|and|but|because|while) ", sentence)):
            return f"{clause[1]}."
        return sentence

    def fragment(self, sentence: str) -> str | None:
        """A quantity or a name from the sentence, as a terse answer would give."""
        match = self._pick(list(_QUANTITY.finditer(sentence)))
        return match[0] if match else None

    def _pick(self, matches: Sequence[re.Match[str]], context: str | None = None) -> re.Match[str] | None:
        """Picks a match at random. Given `context`, only a word in it, since changing that one is wrong."""
        if context is not None and matches:
            known = set(words(context).keys)
            matches = [match for match in matches if words(match[0]).keys[0] in known]
        return self._rng.choice(matches) if matches else None

    def _number(self, sentence: str, context: str) -> str | None:
        if not (match := self._pick(list(_NUMBER.finditer(sentence)), context)):
            return None
        old, rng = match[0].lower(), self._rng
        nearby = [n for n in _NUMBER.findall(context) if not content_keys(n) & content_keys(sentence)]
        if nearby and rng.random() < 0.35:
            return _replaced(match, rng.choice(nearby))
        if old in NUMBER_WORDS:
            return _replaced(match, rng.choice([word for word in NUMBER_WORDS if word != old]))
        if old.isdigit() and 0 < int(old) < 1000 and rng.random() < 0.6:
            value = int(old)
            return _replaced(
                match, str(rng.choice([value * 2, value * 3, value * 10, value + 1, value // 2]))
            )
        place = rng.choice([index for index, character in enumerate(old) if character.isdigit()])
        digit = rng.choice([digit for digit in "123456789" if digit != old[place]])
        return _replaced(match, old[:place] + digit + old[place + 1 :])

    def _contrast(self, sentence: str, context: str) -> str | None:
        match = self._pick([m for m in _TOKEN.finditer(sentence) if m[0].lower() in CONTRASTS], context)
        return _replaced(match, self._rng.choice(CONTRASTS[match[0].lower()])) if match else None

    def _name(self, sentence: str, context: str) -> str | None:
        match = self._pick(list(_NAME.finditer(sentence)), context)
        source = context if self._rng.random() < 0.4 else self._unrelated_text()
        names = [n for n in _NAME.findall(source) if n not in sentence and n.lower() not in FUNCTION_WORDS]
        return _replaced(match, self._rng.choice(names)) if match and names else None

    def _negation(self, sentence: str, context: str) -> str | None:
        if match := _NEGATED.search(sentence):
            return _replaced(match, _AFFIRMED.get(match[0], ""))
        if not (match := _AUXILIARY.search(sentence)):
            return None
        short = {"can": "cannot", "will": "won't", "may": "may not"}.get(match[0], f"{match[0]}n't")
        return _replaced(
            match, self._rng.choice([short, f"{match[0]} not", f"{match[0]} not", f"{match[0]} never"])
        )

    def _word(self, sentence: str, context: str) -> str | None:
        match = self._pick([m for m in _LONG_WORD.finditer(sentence) if content_keys(m[0])], context)
        if not match:
            return None
        others = _LONG_WORD.findall(self._unrelated_text())
        alike = [w for w in others if w[-2:] == match[0][-2:] and w not in context and content_keys(w)]
        return _replaced(match, self._rng.choice(alike)) if alike else None

    def _addition(self, sentence: str, context: str) -> str | None:
        tails = re.findall(
            r" (?:and|with|for|after|if|at|by) [^.,;:()]{12,60}(?=[.,])", self._unrelated_text()
        )
        new = [tail for tail in tails if len(content_keys(tail) - content_keys(context)) >= 2]
        return f"{sentence.rstrip('.')}{self._rng.choice(new)}." if new else None

    def _splice(self, sentence: str, context: str) -> str | None:
        """This sentence's subject, with what the context says of something else."""
        if not (joint := _JOINT.search(sentence, 10)):
            return None
        tails = re.findall(rf"{joint[0]}[^.,;:()]{{12,80}}(?=[.,])", context)
        other = [tail for tail in tails if not content_keys(tail) & content_keys(sentence)]
        return f"{sentence[: joint.start()]}{self._rng.choice(other)}." if other else None

    def _unrelated_text(self) -> str:
        return " ".join(self._rng.choices(self._unrelated, k=3))


def _replaced(match: re.Match[str], new: str) -> str:
    new = new[:1].upper() + new[1:] if match[0][0].isupper() else new
    return match.string[: match.start()] + new + match.string[match.end() :]


def _lowered(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]
