"""What each dimension's encoder must read of an event, or the score that needs no encoder."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE, Event
from monitor.judges.judgement import Claim, Score
from monitor.judges.text.answers import Answer, Statement, read_answer
from monitor.judges.text.evidence import Check, SentenceIndex
from monitor.judges.text.languages import is_english
from monitor.judges.text.pairs import Pair
from monitor.judges.text.question import QUESTION_MARKS, SHORTENED, shortened
from monitor.judges.text.sentences import sentences, window_parts, windows
from monitor.judges.text.words import content_keys, spaced, words

_CONTEXT_WINDOW = 1200  # Characters. Most passages fit, and a whole one is judged best.
_ANSWER_WINDOW = 320
_LONGEST_WHOLE_QUERY = 2000  # A longer one leaves no room for a window in the encoder's input.
_SHORTENED_QUERY = 200
_SHORT_ANSWER_WORDS = 4
_ASKS_YES_OR_NO = re.compile(
    r"(?:^|[,.?!] )(?:is|are|am|was|were|do|does|did|can|could|will|would|should|may|must|has|have)\b", re.I
)

_NO_RETRIEVAL = Score(None, "retrieval was skipped")
_NO_CONTEXTS_FIELD = Score(None, "the record has no contexts field")
_NOT_ENGLISH = Score(None, "the judge lacks the language: it reads English only")


@dataclass(frozen=True, slots=True)
class ClaimCheck:
    statement: Statement
    check: Check


class Reading(Protocol):
    """How a judge turns events into pairs of texts."""

    def answers(self, events: Sequence[Event]) -> list[Answer]: ...

    def gap(self, dimension: str, event: Event) -> Score | None:
        """A null score if the judge lacks the event's language."""

    def unread(self, dimension: str, event: Event) -> str | None:
        """Says what is left unread, if anything is."""

    def windows(
        self, dimension: str, events: Sequence[Event], answers: Sequence[Answer]
    ) -> list[Score | list[Pair]]:
        """For each event, the windows that may answer the query, the likeliest first."""


@dataclass(frozen=True, slots=True)
class WordReading:
    """For any classifier of pairs: short texts, which are chosen by the words that they share."""

    english_only: bool = False

    def answers(self, events: Sequence[Event]) -> list[Answer]:
        return [read_answer(event.answer) for event in events]

    def gap(self, dimension: str, event: Event) -> Score | None:
        groups = texts_read(dimension, event) if self.english_only else ()
        return _NOT_ENGLISH if any(texts and not any(map(is_english, texts)) for texts in groups) else None

    def unread(self, dimension: str, event: Event) -> str | None:
        is_cut = dimension != ANSWER_FAITHFULNESS and len(event.standalone_query) > _LONGEST_WHOLE_QUERY
        return SHORTENED if is_cut else None

    def windows(
        self, dimension: str, events: Sequence[Event], answers: Sequence[Answer]
    ) -> list[Score | list[Pair]]:
        found: list[Score | list[Pair]] = []
        for event, answer in zip(events, answers, strict=True):
            asked = _asked(event)
            texts = (
                _context_windows(event, asked)
                if dimension == CONTEXT_RELEVANCE
                else _answer_windows(event, asked, answer)
            )
            if isinstance(texts, Score):
                found.append(texts)
            else:
                found.append([Pair(asked, text) for text in texts] or Score(0.0))
        return found


def claim_checks(event: Event, answer: Answer) -> Score | list[ClaimCheck]:
    """Each claim with the few sentences that share its words, for a judge that is no reader."""
    contexts = claims_to_check(event, answer)
    if isinstance(contexts, Score):
        return contexts
    evidence = SentenceIndex(event.standalone_query, contexts)
    return [ClaimCheck(statement, evidence.check(statement.text)) for statement in answer.statements]


def claims_to_check(event: Event, answer: Answer) -> Score | Sequence[str]:
    """The contexts and instructions to check the answer against, or the score that needs no encoder."""
    contexts = usable_contexts(event)
    if isinstance(contexts, Score):
        return contexts
    if answer.refusal:
        return Score(None, "the answer is a refusal")
    if not answer.statements:
        return Score(
            None, "the answer is a bare yes or no" if answer.yes_or_no else "the answer makes no claim"
        )
    if not (contexts or event.instructions):
        claims = (Claim(event.answer[s.start : s.end], s.start, s.end, 0.0, "") for s in answer.statements)
        return Score(0.0, unsupported=tuple(claims))
    instructions = event.instructions or ""
    for context in contexts if instructions else ():
        instructions = instructions.replace(context, "")  # A prompt often holds the contexts too.
    return [instructions, *contexts] if instructions else contexts


def without_encoder(event: Event, answer: Answer) -> Score | None:
    """The answer relevance of a refusal or of small talk."""
    if answer.refusal:
        return Score(0.0)
    is_chat = len(words(event.query).content) <= 2 or not answer.statements
    if event.retrieval_status == "skipped" and is_chat and event.answer.strip():
        return Score(None, "small talk: nothing was asked")
    return None


def texts_read(dimension: str, event: Event) -> list[list[str]]:
    """Those of the query, the answer and the contexts that a dimension is about."""
    left_out = {
        ANSWER_FAITHFULNESS: [event.standalone_query],
        CONTEXT_RELEVANCE: [event.answer],
        ANSWER_RELEVANCE: [context for context in event.contexts or () if context.strip()],
    }
    return [texts for other, texts in left_out.items() if other != dimension]


def usable_contexts(event: Event) -> Score | Sequence[str]:
    if event.retrieval_status == "skipped":
        return _NO_RETRIEVAL
    if event.contexts is None:
        return () if event.retrieval_status == "error" else _NO_CONTEXTS_FIELD
    return [context for context in event.contexts if any(map(str.isalnum, context))]


def _asked(event: Event) -> str:
    """Of a very long query, the questions alone. Pasted text beside them misleads a small encoder."""
    if len(query := event.standalone_query) <= _LONGEST_WHOLE_QUERY:
        return query
    questions = " ".join(part for part in sentences(query) if part.endswith(QUESTION_MARKS))
    return shortened(questions or query, _SHORTENED_QUERY)


def _context_windows(event: Event, asked: str) -> Score | list[str]:
    contexts = usable_contexts(event)
    if isinstance(contexts, Score):
        return contexts
    wanted = content_keys(asked)

    def likeliest_first(parts: list[str]) -> tuple[int, int, str]:
        text = " ".join(parts)
        return len(wanted.difference(*map(content_keys, parts))), len(text), text

    found: list[list[str]] = []
    for parts in map(sentences, contexts):
        found += (cut := window_parts(parts, _CONTEXT_WINDOW))
        if len(cut) > 1:  # A long document's other topics can hide its most relevant sentence.
            found.append(min(([part] for part in parts), key=likeliest_first))
    return list(dict.fromkeys(map(" ".join, sorted(found, key=likeliest_first))))


def _answer_windows(event: Event, asked: str, answer: Answer) -> Score | list[str]:
    if known := without_encoder(event, answer):
        return known
    parts = [statement.text for statement in answer.statements]
    if answer.yes_or_no and not parts and _ASKS_YES_OR_NO.search(event.query):
        parts.insert(0, f"Yes or no: {asked}")
    elif len(parts) == 1 and len(spaced(parts[0]).split()) <= _SHORT_ANSWER_WORDS:
        # "30 days" says what it is about only through the sentence that it comes from.
        source = SentenceIndex(event.standalone_query, event.contexts or ()).best_sentence(parts[0])
        parts += [source] if source else []
    return windows(parts, _ANSWER_WINDOW)
