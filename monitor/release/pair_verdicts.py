"""An LLM's verdicts in place of the scores of two runs."""

from collections.abc import Mapping

from monitor.config import Settings
from monitor.evaluators.contract import Assessment
from monitor.events.event import Event
from monitor.release.pairing import Pairing
from monitor.stats.paired import FAIR_LLM, WEAK_JUDGE, Run

Changes = Mapping[int, tuple[Assessment, Assessment]]  # Of the old and the new answer, by the pair's number.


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
