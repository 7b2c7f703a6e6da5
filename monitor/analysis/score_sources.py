"""Whose scores the detectors watch where only some events bring their own: those, or our judge's.

Two judges score on two scales, so a change in their mix would look like a change in quality.
"""

from collections.abc import Iterator, Sequence

from monitor.analysis.state import AnalysisState, ScoreSource
from monitor.analysis.unwatched import Unwatched
from monitor.events.event import DIMENSIONS
from monitor.store.analysis.rollups import Row

_KEPT = 0.5 ** (1 / 200)  # An event counts half as much after 200 more.
_FEWEST_EVENTS = 50
_SHARE_TO_TAKE_OVER = 2 / 3
_SHARE_OF_A_MIX = 0.05


def count(state: AnalysisState, rows: Sequence[Row]) -> None:
    """Follows each dimension's mix. A new app is watched by the commoner source among its first events."""
    for dimension in DIMENSIONS:
        brought = [own for row in rows if (own := row.brings(dimension)) is not None]
        if not brought:
            continue
        first = None if state.baseline_version else 2 * sum(brought) > len(brought)
        source = state.score_sources.setdefault(dimension, ScoreSource(first))
        for own in brought:
            source.events, source.own = _KEPT * source.events + 1, _KEPT * source.own + own


def choose(state: AnalysisState, now: float) -> None:
    """Turns to the source that has taken over. Its dimension then forms a baseline from `now` on."""
    for dimension, source in state.score_sources.items():
        if source.events < _FEWEST_EVENTS:
            continue
        limit = _SHARE_TO_TAKE_OVER
        if source.watches_own is None:  # The baseline is older than the count, so a mix may be in it too.
            source.watches_own, limit = 2 * source.own > source.events, _SHARE_OF_A_MIX
        if source.unwatched_share > limit:
            source.watches_own, source.since = 2 * source.own > source.events, now
            state.own_periods.pop(dimension, None)
            for each in (state, *state.segments.values()):
                each.profiles.pop(dimension, None)


def unwatched(state: AnalysisState, app: str) -> Iterator[Unwatched]:
    for dimension, source in state.score_sources.items():
        if source.unwatched_share > _SHARE_OF_A_MIX:
            which = "no score of their own, and the others do" if source.watches_own else "their own score"
            why = f"{source.unwatched_share:.0%} of its answers bring {which}. Only labels watch those."
            yield Unwatched(app=app, dimension=dimension, reason="mixed_scores", description=why)
