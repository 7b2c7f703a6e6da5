"""What a reader, the large model of the accurate profile, is asked about an event.

It takes a text and a subject in one pass, and gives a verdict on each marked span of the subject."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from monitor.events.event import CONTEXT_RELEVANCE, Event
from monitor.judges.judgement import Score
from monitor.judges.text.answers import Answer, Statement, plain, read_answer
from monitor.judges.text.evidence import Check, Evidence
from monitor.judges.text.languages import is_unknown_script, width
from monitor.judges.text.layout import invented_names, is_no_claim, take_apart
from monitor.judges.text.pairs import MOST_SPANS, Pair, PairScorer
from monitor.judges.text.passages import BETWEEN_PASSAGES, Embed, Passages
from monitor.judges.text.question import SHORTENED, is_shortened, question, searches
from monitor.judges.text.reading import (
    ClaimCheck,
    claims_to_check,
    texts_read,
    usable_contexts,
    without_encoder,
)
from monitor.judges.text.sentences import sentence_spans, sentences

_DECLINES = "The writer declines or is unable to answer."
_CONTEXTS_ANSWER = "The text gives the whole answer."
_REPLY_ANSWERS = "This reply answers it."

_LONGEST_REFUSAL = 900  # Characters, as are the next two. A longer answer states something.
_CLAIMS_A_PASS = 1300
_WINDOWS_A_PASS = 1600
_CLAIMS_SHARING_EXCERPTS = 5
_OPENING_SENTENCES = 2

_UNKNOWN_LANGUAGE = Score(None, "the judge lacks the language: it does not know the script")


@dataclass(frozen=True, slots=True)
class CloseReading:
    reader: PairScorer
    ranker: Callable[[], PairScorer]  # Small models, which are loaded when they are first needed.
    finder: Callable[[], Embed]

    def answers(self, events: Sequence[Event]) -> list[Answer]:
        pairs = [refusal_pair(event.answer) for event in events]
        logits = iter(self.reader.logits([pair for pair in pairs if pair]))
        return [
            Answer((), True, False) if pair and next(logits) > 0 else stated(event.answer)
            for event, pair in zip(events, pairs, strict=True)
        ]

    def gap(self, dimension: str, event: Event) -> Score | None:
        unknown = any(texts and all(map(is_unknown_script, texts)) for texts in texts_read(dimension, event))
        return _UNKNOWN_LANGUAGE if unknown else None

    def unread(self, dimension: str, event: Event) -> str | None:
        return SHORTENED if is_shortened(event) else None

    def claims(self, event: Event, answer: Answer) -> Score | list[ClaimCheck]:
        contexts = claims_to_check(event, answer)
        if isinstance(contexts, Score):
            return contexts
        passages, asked = Passages(contexts), _before_claims(event)
        texts = list(dict.fromkeys(statement.text for statement in answer.statements))
        places = invented_names(event.answer, [*contexts, event.query, *(t.content for t in event.history)])
        invented = {s.text for s in answer.statements if any(s.start <= place < s.end for place in places)}
        checks = {}
        for claims in _groups(texts, MOST_SPANS if passages.fit else _CLAIMS_SHARING_EXCERPTS):
            evidence = passages.evidence(claims, lambda texts: self.finder()(texts))
            subject, end = " ".join([asked, *claims]), len(asked)
            for claim in claims:
                start, end = end + 1, end + 1 + len(claim)
                pair = Pair(subject, evidence, span=(start, end))
                checks[claim] = Check(pair, verbatim=False, invented=claim in invented)
        return [ClaimCheck(statement, checks[statement.text]) for statement in answer.statements]

    def evidence(self, claim: ClaimCheck) -> str:
        return (
            Evidence("", claim.check.pair.text.split(BETWEEN_PASSAGES)).check(claim.statement.text).pair.text
        )

    def alone(self, event: Event, claim: ClaimCheck) -> Pair | None:
        subject = f"{_before_claims(event)} {claim.statement.text}"
        span = (len(subject) - len(claim.statement.text), len(subject))
        return None if claim.check.invented else Pair(subject, self.evidence(claim), span=span)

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
            best = next(_groups(sorted(windows, key=lambda w: -ranks[w]), len(windows), _WINDOWS_A_PASS))
            text = BETWEEN_PASSAGES.join(window for window in windows if window in best)
            return [Pair(f"{question(event)} {hypothesis}", text, rank=ranks[best[0]])]

        return [
            windows if isinstance(windows, Score) else best_together(event, windows)
            for event, windows in zip(events, found, strict=True)
        ]


def refusal_pair(answer: str) -> Pair | None:
    """A refusal says so at once. An answer that ends with a disclaimer is still an answer."""
    if width(answer.strip()) > _LONGEST_REFUSAL:
        return None
    opening = " ".join([*filter(None, map(plain, sentences(answer)))][:_OPENING_SENTENCES])
    return Pair(_DECLINES, opening) if opening else None


def stated(answer: str) -> Answer:
    """The claims of an answer that is no refusal. A "Yes." is one, as it is read with its question."""
    prose, others = take_apart(answer)
    read = read_answer(prose, keep_yes_or_no=True)
    statements = [*read.statements, *others]
    if read.refusal and not others:  # Worded like a refusal, as in "We do not know the cause yet".
        statements = [Statement(plain(prose[start:end]), start, end) for start, end in sentence_spans(prose)]
    statements = [s for s in statements if not is_no_claim(prose[s.start : s.end])] or statements
    ended = (replace(s, text=s.text + "." * s.text[-1].isalnum()) for s in statements if s.text)
    return Answer(tuple(sorted(ended, key=lambda statement: statement.start)), False, False)


def _before_claims(event: Event) -> str:
    return f"{question(event)} Answer:"


def _windows(dimension: str, event: Event, answer: Answer) -> Score | list[str]:
    if dimension == CONTEXT_RELEVANCE:
        texts = usable_contexts(event)
    else:
        texts = without_encoder(event, answer) or [event.answer]
    return texts if isinstance(texts, Score) else Passages(texts).windows() or Score(0.0)


def _groups(texts: Sequence[str], most: int, room: int = _CLAIMS_A_PASS) -> Iterator[list[str]]:
    group: list[str] = []
    for text in texts:
        if group and (len(group) == most or sum(map(width, [*group, text])) > room):
            yield group
            group = []
        group.append(text)
    yield group
