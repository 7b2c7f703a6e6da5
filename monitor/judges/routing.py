"""A judge in two parts: one for English, and one for every event with another language in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE, Event
from monitor.judges.judgement import Score
from monitor.judges.scoring import Judge
from monitor.judges.text.answers import Answer
from monitor.judges.text.languages import is_english

Result = TypeVar("Result")


@dataclass(frozen=True, slots=True)
class RoutedJudge:
    dimension: str
    english: Judge
    others: Callable[[], Judge]  # Not loaded until an event needs it.

    def answers(self, events: Sequence[Event]) -> list[Answer]:
        return self._route(
            ANSWER_RELEVANCE, events, lambda judge, own: judge.answers([events[i] for i in own])
        )

    def score(self, events: Sequence[Event], answers: Sequence[Answer] | None = None) -> list[Score]:
        read = answers or self.answers(events)
        return self._route(
            self.dimension,
            events,
            lambda judge, own: judge.score([events[i] for i in own], [read[i] for i in own]),
        )

    def _route(
        self, dimension: str, events: Sequence[Event], work: Callable[[Judge, list[int]], list[Result]]
    ) -> list[Result]:
        sides: tuple[list[int], list[int]] = ([], [])
        for index, event in enumerate(events):
            sides[all_english(dimension, event)].append(index)
        results: dict[int, Result] = {}
        for english, own in enumerate(sides):
            if own:
                results.update(zip(own, work(self.english if english else self.others(), own), strict=True))
        return [results[index] for index in range(len(events))]


def all_english(dimension: str, event: Event) -> bool:
    texts = [event.standalone_query]
    if dimension != CONTEXT_RELEVANCE:
        texts.append(event.answer)
    if dimension != ANSWER_RELEVANCE:
        texts += event.contexts or ()
    if dimension == ANSWER_FAITHFULNESS and event.instructions:
        texts.append(event.instructions)
    return all(map(is_english, texts))
