"""What the judges say of an event. Free of torch, so that the store and reports can use it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from monitor.events.event import Event

FROM_RECORDS = "records"  # The judge version of a dimension whose scores come with the records.


@dataclass(frozen=True, slots=True)
class Words:
    text: str
    start: int  # Their character range in the answer.
    end: int


@dataclass(frozen=True, slots=True)
class Claim:
    """A sentence of the answer that the contexts do not support."""

    text: str
    start: int  # Its character range in the answer.
    end: int
    support: float
    evidence: str
    words: tuple[Words, ...] = ()  # Those that are wrong, if the judge can tell.

    def stored(self) -> dict[str, object]:
        """Its fields for JSON. Most judges name no words, and an empty list would only take room."""
        return {name: value for name, value in asdict(self).items() if value != ()}


@dataclass(frozen=True, slots=True)
class Score:
    """The probability that the label is 1, or None with the reason."""

    value: float | None
    reason: str | None = None
    unsupported: tuple[Claim, ...] = ()


@dataclass(frozen=True, slots=True)
class Judgement:
    scores: Mapping[str, Score]  # Holds every dimension.
    refusal: bool
    embedding: NDArray[np.float32]  # The standalone query as a unit vector.


class Judges(Protocol):
    @property
    def versions(self) -> Mapping[str, str]:
        """Dimension to the version of its judge."""

    @property
    def embedding_version(self) -> str: ...

    @property
    def device(self) -> str: ...

    def judge(self, events: Sequence[Event]) -> list[Judgement]:
        """One judgement an event, in order. Blocks, and is called from one thread at a time."""


def own_score(event: Event, dimension: str) -> Score:
    value = event.scores.get(dimension)
    return Score(value, "the record brings no score for it" if value is None else None)


def given_scores(event: Event, dimensions: Iterable[str]) -> dict[str, Score]:
    """The event's own scores on the user's dimensions, which no judge here reads."""
    return {name: own_score(event, name) for name in dimensions}
