"""What a reader is shown of an event, so that it can give a verdict on each word of the answer."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from monitor.events.event import Event
from monitor.judges.judgement import Score
from monitor.judges.text.answers import Answer, Statement
from monitor.judges.text.languages import width
from monitor.judges.text.marks import marks, pieces
from monitor.judges.text.pairs import Pair
from monitor.judges.text.passages import BETWEEN_PASSAGES, Embed, Passages
from monitor.judges.text.question import LONGEST_QUERY, shortened
from monitor.judges.text.reading import claims_to_check
from monitor.judges.text.sentences import Span, sentence_spans


class Room(NamedTuple):
    """The characters of one pass."""

    evidence: int
    answer: int
    part: int  # Of an answer that is read in parts.
    summary: int  # In place of `part`, for a summary: each of its sentences needs many excerpts.


LARGE_ROOM = Room(4000, 2000, 400, 300)
SMALL_ROOM = Room(2000, 1200, 600, 600)
# Characters, as are the next two. In a longer pass, a reader loses track of which evidence is whose.
_LONGEST_PASS = 2400
_SHORT_ANSWER, _PART_EVIDENCE = 600, 2200
_SECOND_EVIDENCE, _SECOND_ANSWER = 600, 150  # For each sentence. One alone gets as much as two.
# The shares of new words from which a sentence, or a whole answer, may sum up much of the contexts.
_OWN_SENTENCE, _OWN_ANSWER = 0.2, 0.3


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
class Passes:
    room: Room
    finder: Callable[[], Embed] | None = None  # Without one, excerpts are chosen by their words alone.

    def first(self, event: Event, answer: Answer) -> Score | list[Pass]:
        """The evidence, then the question, then the answer as it was written: whole, unless it is long."""
        contexts = claims_to_check(event, answer)
        if isinstance(contexts, Score):
            return contexts
        said = [turn.content for turn in event.history if turn.role == "user"]
        said += [event.query] * (width(event.query) > LONGEST_QUERY)
        passages = Passages([*contexts, *(f"User: {text}" for text in said)])
        room, evidence = self._first_room(event, passages)
        every, done, found = stated(event.answer).statements, 0, []
        starts = [statement.start for statement in every]
        for claims in groups([statement.text for statement in every], room):
            statements, opening = every[done : done + len(claims)], _opening(event.answer, starts, done)
            shown = [(starts[opening], starts[opening + 1])] if opening < done else []
            shown.append((statements[0].start, statements[-1].end))
            found.append(self._pass(event, statements, shown, passages, evidence))
            done += len(claims)
        return found

    def _first_room(self, event: Event, passages: Passages) -> tuple[int, int]:
        """For the answer and for the evidence."""
        if _sums_up_more_than(self.room.evidence, event, passages):
            # With less evidence, even a small reader fails most true summaries.
            return self.room.summary, LARGE_ROOM.evidence
        is_short = width(event.answer) <= max(_SHORT_ANSWER, _LONGEST_PASS - passages.width)
        if is_short or _sums_up_more_than(_PART_EVIDENCE, event, passages):
            return self.room.answer, self.room.evidence
        return self.room.part, min(self.room.evidence, _PART_EVIDENCE)

    def second(self, event: Event, doubted: Sequence[Statement], passages: Passages) -> list[Pass]:
        """Over these sentences and their own evidence.

        A few excerpts serve a sentence that keeps close to them, but make a true summary look invented."""
        parts, room = [doubted], min(self.room.evidence, _SECOND_EVIDENCE * max(2, len(doubted)))
        if any(passages.new_share(each.text) >= _OWN_SENTENCE for each in doubted):
            room = self.room.evidence
            if _sums_up_more_than(room, event, passages):
                parts = [[each] for each in doubted]
        return [self._pass(event, own, _with_lead_ins(event.answer, own), passages, room) for own in parts]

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


def stated(answer: str) -> Answer:
    """Every sentence, as it was written. The reader knows which of them claim nothing."""
    spans = sentence_spans(answer)
    return Answer(tuple(Statement(answer[start:end], start, end) for start, end in spans), False, False)


def _sums_up_more_than(room: int, event: Event, passages: Passages) -> bool:
    """Whether the answer is in its own words, and its evidence does not fit this room."""
    return passages.width > room and passages.new_share(event.answer) >= _OWN_ANSWER


def _opening(answer: str, starts: Sequence[int], index: int) -> int:
    """The sentence that opens this one's paragraph. In a table, that is the header."""
    return bisect_left(starts, answer.rfind("\n\n", 0, starts[index]))


def _with_lead_ins(answer: str, statements: Sequence[Statement]) -> list[Span]:
    """These sentences, and as room allows those that say what they are about.

    First comes the opening of the paragraph, and then the nearest before."""
    starts = [*(start for start, _ in sentence_spans(answer)), len(answer)]
    chosen = {bisect_left(starts, statement.start) for statement in statements}
    openings = [_opening(answer, starts, index) for index in sorted(chosen)]
    before = sorted(range(max(chosen)), key=lambda index: min(own - index for own in chosen if own > index))
    room = _SECOND_ANSWER * max(2, len(chosen)) - sum(starts[index + 1] - starts[index] for index in chosen)
    for index in (*openings, *before):
        if index not in chosen and room > 0:
            chosen.add(index)
            room -= starts[index + 1] - starts[index]
    return [(starts[index], starts[index + 1]) for index in sorted(chosen)]


def groups(texts: Sequence[str], room: int) -> Iterator[list[str]]:
    group: list[str] = []
    for text in texts:
        if group and sum(map(width, [*group, text])) > room:
            yield group
            group = []
        group.append(text)
    yield group
