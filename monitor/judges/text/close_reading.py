"""What the accurate profile's reader is asked about refusals and relevance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from monitor.events.event import CONTEXT_RELEVANCE, Event
from monitor.judges.judgement import Score
from monitor.judges.text.answers import Answer
from monitor.judges.text.languages import is_english, is_unknown_script, width
from monitor.judges.text.pairs import Pair, PairScorer
from monitor.judges.text.passages import BETWEEN_PASSAGES, Passages
from monitor.judges.text.passes import groups, stated
from monitor.judges.text.question import SHORTENED, is_shortened, question, searches
from monitor.judges.text.reading import texts_read, usable_contexts, without_encoder
from monitor.judges.text.sentences import sentence_spans, sentences

DECLINES = "The writer declines or is unable to answer."
ONLY_CHATS = "The writer only greets, thanks or offers help."
_STATES_A_FACT = "The text states a fact."
_CONTEXTS_ANSWER = "The text gives the whole answer."
_REPLY_ANSWERS = "This reply answers it."

_LONGEST_REFUSAL = 900  # Characters, as are the next three. A longer answer states something.
_OPENING = 200
_WINDOWS_A_PASS = 1600
_RANKED_WELL = 300  # A ranker fails "Forty." and passes an echo, so it counts for less in a shorter text.
# Log-odds. An answer that is taken for a refusal or for small talk goes unjudged, so doubt counts against it.
_POSSIBLE, _EVEN, _LIKELY, _SURE = -3.0, 0.0, 0.5, 2.0

_UNKNOWN_LANGUAGE = Score(None, "the judge lacks the language: it does not know the script")


@dataclass(frozen=True, slots=True)
class CloseReading:
    reader: PairScorer
    ranker: Callable[[], PairScorer]  # A small model, which is loaded when it is first needed.

    def answers(self, events: Sequence[Event]) -> list[Answer]:
        """A refusal says so at once and states nothing else, so its opening is read and then all of it."""
        texts = [text for event in events if (text := event.answer.strip())]
        openings = {text: opening(text) for text in texts if width(text) <= _LONGEST_REFUSAL}
        declining = self._holding(DECLINES, list(openings.values()))
        longer = [text for text, start in openings.items() if start in declining and start != text]
        refusals = declining | self._holding(DECLINES, longer)
        short = [text for text in texts if width(text) <= _OPENING and text not in refusals]
        chats = self._holding(ONLY_CHATS, short, _SURE)
        # The English reader takes "We offer support by phone" for an offer of help, yet it can be wrong.
        chats -= self._holding(_STATES_A_FACT, sorted(filter(is_english, chats)), _EVEN)
        no_claims = self._stating_nothing(refusals.intersection(texts) | chats)
        return [
            Answer((), text in refusals, False)
            if (text := event.answer.strip()) in no_claims
            else stated(event.answer)
            for event in events
        ]

    def _stating_nothing(self, texts: set[str]) -> set[str]:
        """Read whole, a refusal or a courtesy can hide a fact beside it. So each sentence is read alone."""
        parts = sorted({part for text in texts for part in sentences(text)})
        empty = self._holding(DECLINES, parts, _POSSIBLE)
        empty |= self._holding(ONLY_CHATS, [part for part in parts if part not in empty], _POSSIBLE)
        return {text for text in texts if empty.issuperset(sentences(text))}

    def _holding(self, hypothesis: str, texts: Sequence[str], least: float = _LIKELY) -> set[str]:
        logits = self.reader.logits([Pair(hypothesis, text) for text in texts])
        return {text for text, logit in zip(texts, logits, strict=True) if logit > least}

    def gap(self, dimension: str, event: Event) -> Score | None:
        unknown = any(texts and all(map(is_unknown_script, texts)) for texts in texts_read(dimension, event))
        return _UNKNOWN_LANGUAGE if unknown else None

    def unread(self, dimension: str, event: Event) -> str | None:
        return SHORTENED if is_shortened(event) else None

    def windows(
        self, dimension: str, events: Sequence[Event], answers: Sequence[Answer]
    ) -> list[Score | list[Pair]]:
        """The ranker reads every window, and the reader the best ones together: an answer may be split."""
        found = [_windows(dimension, event, answer) for event, answer in zip(events, answers, strict=True)]
        pairs = [
            Pair(search, window)
            for event, windows in zip(events, found, strict=True)
            if isinstance(windows, list)
            for search in searches(event)
            for window in windows
        ]
        logits = dict(zip(pairs, self.ranker().logits(pairs), strict=True)) if pairs else {}
        hypothesis = _CONTEXTS_ANSWER if dimension == CONTEXT_RELEVANCE else _REPLY_ANSWERS

        def best_together(event: Event, windows: list[str]) -> list[Pair]:
            wordings = searches(event)
            ranks = {window: max(logits[Pair(search, window)] for search in wordings) for window in windows}
            best = next(groups(sorted(windows, key=lambda w: -ranks[w]), _WINDOWS_A_PASS))
            text = BETWEEN_PASSAGES.join(window for window in windows if window in best)
            rank = ranks[best[0]] * min(1, width(text) / _RANKED_WELL)
            return [Pair(f"{question(event)} {hypothesis}", text, rank=rank)]

        return [
            windows if isinstance(windows, Score) else best_together(event, windows)
            for event, windows in zip(events, found, strict=True)
        ]


def opening(answer: str) -> str:
    """The sentences that begin within the first characters."""
    later = (start for start, _ in sentence_spans(answer) if width(answer[:start]) > _OPENING)
    return answer[: next(later, None)].strip()


def _windows(dimension: str, event: Event, answer: Answer) -> Score | list[str]:
    if dimension == CONTEXT_RELEVANCE:
        texts = usable_contexts(event)
    else:
        texts = without_encoder(event, answer) or [event.answer]
    return texts if isinstance(texts, Score) else Passages(texts).windows() or Score(0.0)
