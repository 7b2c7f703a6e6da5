"""The pairs of two runs: finding the same question in both, and what an LLM says of those that differ."""

import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

from monitor.config import Settings
from monitor.evaluators.contract import Assessment
from monitor.events.event import Event
from monitor.stats.paired import FAIR_LLM, WEAK_JUDGE, Run

_ROW_NUMBER = re.compile(r"record-\d+")  # What a record without an id is called.
Changes = Mapping[int, tuple[Assessment, Assessment]]  # Of the old and the new answer, by the pair's number.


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


def ask_about_changes(pairing: Pairing, settings: Settings) -> Changes:
    """Pairs whose texts are the same cannot have changed, and cost no call."""
    from monitor.evaluators.verdicts import ask_for_verdicts

    pairs = enumerate(zip(pairing.old, pairing.new, strict=True))
    changed = {row: (old, new) for row, (old, new) in pairs if _texts(old) != _texts(new)}
    said = ask_for_verdicts([event for pair in changed.values() for event in pair], settings)
    return dict(zip(changed, zip(said[::2], said[1::2], strict=True), strict=True))


def with_verdicts(old: Run, new: Run, changes: Changes, dimension: str) -> tuple[Run, Run]:
    """A pair that lacks a verdict keeps both of its scores, so a failure neither hides a fall nor is one."""
    scored = old.scored & new.scored
    rows = [row for row in changes if scored[row]]
    before, after, used = old.scores.copy(), new.scores.copy(), 0
    for row in rows:
        if None not in (verdicts := [each.scores.get(dimension) for each in changes[row]]):
            (before[row], after[row]), used = verdicts, used + 1
    seen = WEAK_JUDGE + (FAIR_LLM - WEAK_JUDGE) * used / max(1, len(rows))
    return Run(before, old.labels, seen), Run(after, new.labels, seen)


def _texts(event: Event) -> tuple[object, ...]:
    return event.query, event.answer, event.contexts, event.history, event.instructions
