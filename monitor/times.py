"""The clock, units of time in seconds, and times as seconds since the epoch."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY

Period = tuple[float, float]  # Its start and its end.


def _uptime() -> float:
    """Unlike `time.monotonic`, it goes on while the machine sleeps. On macOS, CLOCK_MONOTONIC does."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Clock:
    """The wall clock, but for its jumps of over an hour, through which the time goes on steadily."""

    def __init__(self) -> None:
        self.follow(time.time, _uptime)

    def follow(self, wall: Callable[[], float], steady: Callable[[], float]) -> None:
        """Accepts the time that `wall` gives now, as a new process does."""
        self._wall, self._steady = wall, steady
        self._offset = wall() - steady()

    def now(self) -> float:
        wall, steady = self._wall(), self._steady()
        if abs(wall - steady - self._offset) > HOUR:
            return steady + self._offset
        self._offset = wall - steady
        return wall

    @property
    def jump(self) -> float:
        """How far the wall clock is ahead, or if negative behind. 0 while it is followed."""
        difference = self._wall() - self.now()
        return difference if abs(difference) > HOUR else 0.0

    @property
    def problem(self) -> str | None:
        if not (jump := self.jump):
            return None
        how = f"{abs(jump) / HOUR:,.0f} h {'ahead' if jump > 0 else 'back'}"
        return f"the system's clock has jumped {how}, and is ignored: set it right, or restart to accept it"


clock = Clock()


def iso(at: float) -> str:
    """In ISO 8601, in UTC and to the second."""
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def floor_to(at: float, width: float) -> float:
    return at // width * width


def without(period: Period, gaps: list[Period]) -> list[Period]:
    """The parts of the period that lie in none of the gaps."""
    (start, end), parts = period, []
    for gap_start, gap_end in [*sorted(gaps), (end, end)]:
        parts.append((start, min(end, gap_start)))
        start = max(start, gap_end)
    return [(first, last) for first, last in parts if first < last]
