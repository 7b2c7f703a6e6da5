"""Finding the same question in two runs."""

import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from monitor.events.event import Event

_ROW_NUMBER = re.compile(r"record-\d+")  # What a record without an id is called.


@dataclass(frozen=True, slots=True)
class Pairing:
    old: list[Event]
    new: list[Event]  # In the same order as `old`.
    only_old: list[Event]
    only_new: list[Event]


def pair_up(old: Sequence[Event], new: Sequence[Event]) -> Pairing:
    """Pairs by the surest key first. An id alone comes last, as two files may each number their rows."""
    # The output of a test run seldom names its app, so apps count only where both files do.
    by_app = all(len({event.app for event in events}) > 1 for events in (old, new))
    left_old, left_new = dict(enumerate(old)), dict(enumerate(new))
    pairs = {}
    for key in _KEYS:
        waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for index, event in left_old.items():
            if found := key(event):
                waiting[by_app and event.app, found].append(index)
        for index, event in list(left_new.items()):
            if partners := waiting.get((by_app and event.app, key(event))):
                pairs[index] = (left_old.pop(partners.popleft()), left_new.pop(index))
    ordered = [pairs[index] for index in sorted(pairs)]
    return Pairing(
        [before for before, _ in ordered],
        [after for _, after in ordered],
        list(left_old.values()),
        list(left_new.values()),
    )


def question(event: Event) -> tuple[str, ...]:
    """The user's turns, whatever their case and spacing."""
    asked = [*(turn.content for turn in event.history if turn.role == "user"), event.query]
    return tuple(" ".join(unicodedata.normalize("NFKC", text).casefold().split()) for text in asked)


def _own_id(event: Event) -> str | None:
    return None if _ROW_NUMBER.fullmatch(event.id) else event.id


_KEYS: tuple[Callable[[Event], Hashable], ...] = (
    lambda event: _own_id(event) and (event.id, question(event)[-1]),
    question,
    lambda event: question(event)[-1],
    _own_id,
)
