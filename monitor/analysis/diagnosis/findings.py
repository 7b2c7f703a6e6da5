"""An incident's cause and suspects, as they are stored and as they are shown.

What is stored holds no user text. A topic's words, and the value of a key outside `segment_by`, are read from
the events when they are shown, so they go when those expire or are forgotten.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar

from pydantic import TypeAdapter
from sqlite_utils import Database

from monitor.analysis.drift.keywords import keywords
from monitor.analysis.segments import segment_value
from monitor.store import answer_groups, browsing

Cause = Literal["retrieval", "generation", "both", "unclear"]
Kind = Literal["variant", "segment", "document", "topic"]
Item = TypeVar("Item")

_NEW_SHARE = 0.02
_QUERY_LENGTH = 200
_KEYWORDS, _EXAMPLES = 3, 60
_LONGEST_LABEL = 120


@dataclass(frozen=True, slots=True, kw_only=True)
class Part:
    """How one variant, metadata value, document or topic changed during a fall."""

    kind: Kind
    key: str  # "variant", "document", "topic" or a metadata key.
    value: str | None  # None where it is private and not yet read, or its events are gone.
    example: str | None = None  # A topic's most typical query.
    share_before: float  # Its share of the traffic.
    share: float
    before: float | None  # The signal's mean.
    during: float | None
    events: int  # Its sampled events during the fall.
    part: float | None  # Its share of the whole harm. None if there is no clear harm.
    pattern: Literal["concentrated", "took_over"] | None = None  # Why it is a suspect, if it is one.
    p_value: float | None = None  # Corrected for the number of things looked at.
    twin: bool = False  # It holds nearly the same events as the suspect before it.
    group: str = ""  # The id of a topic's `events`, in an incident's or an alert's own report.
    # Events to read a private value from, and those of other topics, which a topic's words set it apart from.
    # A topic's own begin with all of its `events`.
    seqs: tuple[tuple[int, ...], tuple[int, ...]] = ((), ())
    name: str = field(init=False, default="")  # Such as "variant=b", or a topic's keywords.

    def __post_init__(self) -> None:
        name = (self.value or "a topic") if self.kind == "topic" else f"{self.key}={self.value or ''}"
        object.__setattr__(self, "name", name)

    @property
    def suspect(self) -> bool:
        return self.pattern is not None

    @property
    def is_new(self) -> bool:
        return self.share_before < _NEW_SHARE <= self.share

    @property
    def label(self) -> str:
        """As a sentence names it."""
        if self.value is None:
            return "one topic of questions" if self.kind == "topic" else f"one value of {self.key}"
        return f"{self.key} {self.value}"

    @property
    def description(self) -> str:
        if self.pattern == "took_over":
            grew = f"from {self.share_before:.0%} to {self.share:.0%}"
            return f"The fall came with it, as it went {grew} of the traffic."
        has = f"It {'is new, and ' if self.is_new else ''}has {self.share:.0%} of the traffic"
        if self.part is None:
            return f"{has}."
        return f"{has} and {'all' if self.part > 0.995 else format(self.part, 'z.0%')} of the fall."


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    alerts: tuple[int, ...]  # The incident's, when it was diagnosed.
    until: float  # The end of the traffic that was looked at.
    fall_from: float | None = None
    fall_until: float | None = None  # Earlier than `until` if the fall had ended. Older findings lack it.
    gold_version: int
    cause: Cause = "unclear"
    basis: Literal["scores", "labels"] = "scores"
    looked_at: int = 0  # How many variants, values, documents and topics were tested.
    suspects: tuple[Part, ...] = ()

    @property
    def top_suspect(self) -> str:
        """For /metrics, and so on one short line. Empty if there is none."""
        return " ".join(self.suspects[0].label.split())[:_LONGEST_LABEL] if self.suspects else ""


FINDING = TypeAdapter(Finding)


def with_values(db: Database, parts: Sequence[Part]) -> tuple[Part, ...]:
    """Reads the private values from the events that are still stored."""
    return tuple(_with_value(db, part) if part.value is None else part for part in parts)


def with_groups(db: Database, parts: Sequence[Part]) -> tuple[Part, ...]:
    """A topic's words would find other questions than those that its figures are of."""
    return tuple(
        replace(part, group=answer_groups.save(db, part.seqs[0][: part.events]))
        if part.kind == "topic" and part.events
        else part
        for part in parts
    )


def thinned(items: Sequence[Item], most: int = _EXAMPLES) -> tuple[Item, ...]:
    return tuple(items[:: max(1, math.ceil(len(items) / most))])


def _with_value(db: Database, part: Part) -> Part:
    if part.kind != "topic":
        stored = (each.metadata.get(part.key) for each in browsing.facts(db, part.seqs[0]).values())
        return replace(part, value=next(map(segment_value, stored), None))
    read = thinned(part.seqs[0]), part.seqs[1]
    queries = {seq: query for seq, query, _ in browsing.openings(db, sum(read, ()), _QUERY_LENGTH)}
    # Distinct, so that one much-asked question does not name its topic.
    inside, outside = (list(dict.fromkeys(queries[seq] for seq in seqs if seq in queries)) for seqs in read)
    example = next(iter(inside), None)
    return replace(part, value=", ".join(keywords(inside, outside)[:_KEYWORDS]) or example, example=example)
