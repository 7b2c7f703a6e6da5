"""The parts of an app's traffic that get estimates of their own. Those with traffic now are tracked."""

import json
from collections.abc import Collection, Iterator, Sequence

from monitor.analysis.state import AnalysisState, SegmentState
from monitor.analysis.unwatched import Unwatched
from monitor.config import seconds
from monitor.config.analysis import AnalysisSettings
from monitor.store.analysis.rollups import Row
from monitor.store.intake.reported import Value
from monitor.times import DAY, HOUR

VARIANT = "variant="
_LONGEST_VALUE = 80
_HALF_LIFE = 1_000  # In the app's events. Older traffic counts for less when places are given.
# A newcomer needs this many times a holder's traffic, plus a little, so that two do not keep swapping.
_ADVANTAGE, _LEAST_ADVANTAGE = 2, 0.5
# A segment is withdrawn after a round, this many of the app's events, and several of its own longest gaps.
_EVENTS_WITHOUT_IT, _GAPS_WITHOUT_IT = 200, 3
_LONGEST_GAP, _GAP_KEPT = 2_000, 0.998
_LATE_ROUNDS = 3
_MOST_WAITING, _MOST_NAMED = 100, 10
_SHOWN_FOR = 2 * DAY


def segments_of(row: Row | Value, keys: Sequence[str]) -> Iterator[str]:
    if row.variant:
        yield f"{VARIANT}{segment_value(row.variant)}"
    if keys:
        metadata = json.loads(row.metadata)
        for key in keys:
            if key != "variant" and (value := segment_value(metadata.get(key))):
                yield f"{key}={value}"


def variants(state: AnalysisState) -> list[str]:
    return [name for name in state.segments if name.startswith(VARIANT)]


def segment_value(given: object) -> str | None:
    """A variant or a metadata value as it stands in a segment's name. None if it makes no segment."""
    if not isinstance(given, str | int | float):
        return None
    value = (given if isinstance(given, str) else json.dumps(given))[:_LONGEST_VALUE]
    if not value.isprintable():
        value = "".join(character if character.isprintable() else " " for character in value)
    return value or None


class TrackedSegments:
    """Gives out the places that `max_segments` allows. The segments in `paging` keep theirs."""

    def __init__(self, settings: AnalysisSettings, state: AnalysisState, paging: Collection[str]) -> None:
        self._settings, self._state, self._paging = settings, state, paging

    def of(self, row: Row) -> list[str]:
        return [name for name in segments_of(row, self._settings.segment_by) if name in self._state.segments]

    def admit(self, row: Row) -> Iterator[str]:
        """Notes a new event, and yields its segments that hold a place."""
        state = self._state
        now = state.last_event or row.timestamp
        # A backfill says nothing of what has traffic now.
        timely = now - row.timestamp <= self._settings.round_seconds
        state.events += timely
        for name in segments_of(row, self._settings.segment_by):
            seen = state.segments.get(name) or state.untracked.get(name)
            if seen is None:
                self._shorten_waiting_list()
                seen = SegmentState(row.timestamp, row.timestamp, state.events, recent=0.0)
                state.untracked[name] = seen
            if row.timestamp >= seen.last_at:
                seen.late_at = now if self._is_long_before(row.timestamp, now) else None
                gap = min(state.events - seen.last_number, _LONGEST_GAP)
                seen.longest_gap = max(gap, _GAP_KEPT * seen.longest_gap)
                seen.recent = self._traffic(seen) + 1
                seen.last_at, seen.last_number = row.timestamp, state.events
            if name in state.segments or self._place(name, now, displace=timely):
                yield name

    def long_gone(self, name: str, now: float) -> bool:
        return bool(name) and self._is_long_before(self._state.segments[name].last_at, now)

    def _is_long_before(self, time: float, now: float) -> bool:
        return now - time > _LATE_ROUNDS * self._settings.round_seconds

    def withdrawn(self, name: str, now: float) -> bool:
        """Whether the app's traffic has gone on without the segment, for longer than chance explains."""
        if not (seen := self._state.segments.get(name)):
            return False
        needed = max(_EVENTS_WITHOUT_IT, _GAPS_WITHOUT_IT * seen.longest_gap)
        quiet = now - seen.last_at > self._settings.round_seconds
        return quiet and self._state.events - seen.last_number >= needed

    def expire(self, now: float) -> None:
        state, oldest = self._state, now - seconds(self._settings.longest_window)
        for name, seen in list(state.segments.items()):
            if seen.late_at is not None and seen.late_at < now - _SHOWN_FOR:
                seen.late_at = None
            if seen.last_at < oldest and seen.late_at is None and name not in self._paging:
                del state.segments[name]
        for name, seen in list(state.untracked.items()):
            if (seen.late_at or seen.last_at) < now - _SHOWN_FOR:
                del state.untracked[name]

    def unwatched(self, app: str) -> Iterator[Unwatched]:
        """Only a variant needs a place to be watched."""
        names = self._waiting().get(VARIANT, [])
        why = f"All {self._settings.max_segments} places (analysis.max_segments) are held by other values."
        for name in names[:_MOST_NAMED] + [f"{VARIANT}(others)"] * (len(names) > _MOST_NAMED):
            yield Unwatched(app=app, segment=name, reason="no_place", description=why)
        for name, seen in self._state.segments.items():
            if seen.late_at is not None and name.startswith(VARIANT):
                why = (
                    f"Its latest events came {(seen.late_at - seen.last_at) / HOUR:,.1f} hours after the "
                    "app's others, so its trouble is only listed. As an app of its own, it would page."
                )
                yield Unwatched(app=app, segment=name, reason="late", description=why)

    def _waiting(self) -> dict[str, list[str]]:
        """The segments without a place, by key and busiest first."""
        untracked = self._state.untracked
        by_key: dict[str, list[str]] = {}
        for name in sorted(untracked, key=lambda name: -self._traffic(untracked[name])):
            by_key.setdefault(_key(name), []).append(name)
        return by_key

    def _place(self, name: str, now: float, *, displace: bool) -> bool:
        state, key = self._state, _key(name)
        holders = [other for other in state.segments if other.startswith(key)]
        if len(holders) >= self._settings.max_segments:
            busy = {
                other: 0.0 if self.withdrawn(other, now) else self._traffic(state.segments[other])
                for other in holders
                if displace and other not in self._paging
            }
            weakest = min(busy, key=lambda other: (busy[other], state.segments[other].last_at), default="")
            if not busy or state.untracked[name].recent <= _ADVANTAGE * busy[weakest] + _LEAST_ADVANTAGE:
                return False
            del state.segments[weakest]  # If it still has traffic, its next event joins the waiting list.
        state.segments[name] = state.untracked.pop(name)
        return True

    def _traffic(self, seen: SegmentState) -> float:
        return float(seen.recent * 0.5 ** ((self._state.events - seen.last_number) / _HALF_LIFE))

    def _shorten_waiting_list(self) -> None:
        """A key may have a value for each user, so only the busier half of a full list is kept."""
        if len(self._state.untracked) >= _MOST_WAITING:
            by_key = self._waiting()
            for names in by_key.values():
                for name in names[_MOST_WAITING // 2 // len(by_key) :]:
                    del self._state.untracked[name]


def _key(name: str) -> str:
    return name[: name.index("=") + 1]
