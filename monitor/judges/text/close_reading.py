"""What a reader, the large model of the accurate profile, is asked about an event.

It takes a text and a subject in one pass, and gives a verdict on the subject or on each of its words."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from monitor.events.event import CONTEXT_RELEVANCE, Event
from monitor.judges.judgement import Score
from monitor.judges.text.answers import Answer, Statement
from monitor.judges.text.languages import is_unknown_script, width
from monitor.judges.text.marks import marks, pieces
from monitor.judges.text.pairs import Pair, PairScorer
from monitor.judges.text.passages import BETWEEN_PASSAGES, Embed, Passages
from monitor.judges.text.question import LONGEST_QUERY, SHORTENED, is_shortened, question, searches, shortened
from monitor.judges.text.reading import claims_to_check, texts_read, usable_contexts, without_encoder
from monitor.judges.text.sentences import Span, sentence_spans, sentences

DECLINES = "The writer declines or is unable to answer."
ONLY_CHATS = "The writer only greets, thanks or offers help."
_CONTEXTS_ANSWER = "The text gives the whole answer."
_REPLY_ANSWERS = "This reply answers it."

_LONGEST_REFUSAL = 900  # Characters, as are the next eight. A longer answer states something.
_OPENING = 200
_EVIDENCE_A_PASS = 4000
_ANSWER_A_PASS = 2000
_ANSWER_SHARING_EXCERPTS = 1000
_EVIDENCE_READ_AGAIN = 1200
_ANSWER_READ_AGAIN = 300
_WINDOWS_A_PASS = 1600
_RANKED_WELL = 300  # A ranker fails "Forty." and passes an echo, so it counts for less in a shorter text.
# Log-odds. An answer that is taken for a refusal or for small talk goes unjudged, so doubt counts against it.
_POSSIBLE, _LIKELY, _SURE = -2.0, 0.5, 2.0

_UNKNOWN_LANGUAGE = Score(None, "the judge lacks the language: it does not know the script")


class Pass(NamedTuple):
    """One pass over some of an answer's sentences."""

    pair: Pair
    statements: Sequence[Statement]  # Those that are judged.
    pieces: list[Span]  # Where each of the pair's spans is in the answer.
    passages: Passages  # What its evidence was chosen from.

    def within(self, start: int, end: int) -> tuple[int, ...]:
        """The indices of the spans that overlap this range of the answer."""
        return tuple(index for index, (low, high) in enumerate(self.pieces) if low < end and start < high)


@dataclass(frozen=True, slots=True)
class CloseReading:
    reader: PairScorer
    ranker: Callable[[], PairScorer]  # Small models, which are loaded when they are first needed.
    finder: Callable[[], Embed]

    def answers(self, events: Sequence[Event]) -> list[Answer]:
        """A refusal says so at once and states nothing else, so its opening is read and then all of it."""
        texts = [text for event in events if (text := event.answer.strip())]
        openings = {text: opening(text) for text in texts if width(text) <= _LONGEST_REFUSAL}
        declining = self._holding(DECLINES, list(openings.values()))
        longer = [text for text, start in openings.items() if start in declining and start != text]
        refusals = declining | self._holding(DECLINES, longer)
        short = [text for text in texts if width(text) <= _OPENING and text not in refusals]
        no_claims = self._stating_nothing(
            refusals.intersection(texts) | self._holding(ONLY_CHATS, short, _SURE)
        )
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

    def passes(self, event: Event, answer: Answer) -> Score | list[Pass]:
        """The evidence, then the question, then the answer as it was written: whole, unless it is long."""
        contexts = claims_to_check(event, answer)
        if isinstance(contexts, Score):
            return contexts
        said = [turn.content for turn in event.history if turn.role == "user"]
        said += [event.query] * (width(event.query) > LONGEST_QUERY)
        passages = Passages([*contexts, *(f"User: {text}" for text in said)])
        room = _ANSWER_A_PASS if passages.width <= _EVIDENCE_A_PASS else _ANSWER_SHARING_EXCERPTS
        found, done = [], 0
        for claims in _groups([statement.text for statement in answer.statements], room):
            statements, done = answer.statements[done : done + len(claims)], done + len(claims)
            shown = [(statements[0].start, statements[-1].end)]
            found.append(self._pass(event, statements, shown, passages, _EVIDENCE_A_PASS))
        return found

    def second_pass(self, event: Event, doubted: Sequence[Statement], passages: Passages) -> Pass:
        """A short one, over these sentences and their own evidence."""
        shown = _with_lead_ins(event.answer, doubted)
        return self._pass(event, doubted, shown, passages, _EVIDENCE_READ_AGAIN)

    def _pass(
        self, event: Event, judged: Sequence[Statement], shown: list[Span], passages: Passages, room: int
    ) -> Pass:
        claims, asked = [statement.text for statement in judged], shortened(event.query)
        evidence = passages.evidence(claims, shortened(event.standalone_query), self.finder, room)
        text = "".join(event.answer[start:end] for start, end in shown).rstrip()
        before, spans = f"Question: {asked} Answer: ", pieces(text)
        own_marks, evidence_marks = marks(text, asked, evidence)
        pair = Pair(
            before + text,
            BETWEEN_PASSAGES.join(map(" ".join, evidence)),
            bytes(len(before)) + own_marks,
            bytes(len(BETWEEN_PASSAGES)).join(map(b"\0".join, evidence_marks)),
            tuple((len(before) + start, len(before) + end) for start, end in spans),
        )
        places = [place for span in shown for place in range(*span)]
        return Pass(pair, judged, [(places[start], places[end - 1] + 1) for start, end in spans], passages)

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
            best = next(_groups(sorted(windows, key=lambda w: -ranks[w]), _WINDOWS_A_PASS))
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


def stated(answer: str) -> Answer:
    """Every sentence, as it was written. The reader knows which of them claim nothing."""
    spans = sentence_spans(answer)
    return Answer(tuple(Statement(answer[start:end], start, end) for start, end in spans), False, False)


def _with_lead_ins(answer: str, statements: Sequence[Statement]) -> list[Span]:
    """These sentences, and as room allows those that say what they are about.

    First comes the opening of the paragraph, which is a table's header too, and then the nearest before."""
    starts = [*(start for start, _ in sentence_spans(answer)), len(answer)]
    chosen = {bisect_left(starts, statement.start) for statement in statements}
    openings = [bisect_left(starts, answer.rfind("\n\n", 0, starts[index])) for index in sorted(chosen)]
    before = sorted(range(max(chosen)), key=lambda index: min(own - index for own in chosen if own > index))
    room = _ANSWER_READ_AGAIN - sum(starts[index + 1] - starts[index] for index in chosen)
    for index in (*openings, *before):
        if index not in chosen and room > 0:
            chosen.add(index)
            room -= starts[index + 1] - starts[index]
    return [(starts[index], starts[index + 1]) for index in sorted(chosen)]


def _windows(dimension: str, event: Event, answer: Answer) -> Score | list[str]:
    if dimension == CONTEXT_RELEVANCE:
        texts = usable_contexts(event)
    else:
        texts = without_encoder(event, answer) or [event.answer]
    return texts if isinstance(texts, Score) else Passages(texts).windows() or Score(0.0)


def _groups(texts: Sequence[str], room: int) -> Iterator[list[str]]:
    group: list[str] = []
    for text in texts:
        if group and sum(map(width, [*group, text])) > room:
            yield group
            group = []
        group.append(text)
    yield group
