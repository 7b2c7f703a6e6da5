"""The charts' geometry. Positions are percentages, so a chart fits any width and keeps its font size."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import dropwhile, groupby, pairwise

from monitor.analysis.diagnosis.review import Explained
from monitor.analysis.diagnosis.trend import Release
from monitor.analysis.results import Norm
from monitor.store.analysis.results import Point
from monitor.times import DAY, HOUR, MINUTE, Period
from monitor.web import wording

_TIME_STEPS = (
    1,
    5,
    15,
    30,
    *(n * MINUTE for n in (1, 2, 5, 15, 30)),
    *(n * HOUR for n in (1, 2, 3, 6, 12, 24, 48)),
)
_MOST_TIME_TICKS = 4
_MOST_TIPS = 60
_ROOM_FOR_A_NAME = 18  # In percent of the width.

Position = tuple[float, float]


@dataclass(slots=True)
class Chart:
    times: tuple[float, float]
    low: float  # The bottom of the value axis. Its top is always 1.
    step: float
    as_percent: bool
    bands: list[tuple[str, str]] = field(default_factory=list)  # CSS class and path.
    lines: list[tuple[str, str]] = field(default_factory=list)
    dots: list[tuple[str, float, float]] = field(default_factory=list)
    shades: list[tuple[float, float]] = field(default_factory=list)  # Left edge and width.
    tips: list[tuple[float, float, str]] = field(default_factory=list)
    releases: list[tuple[float, str, bool]] = field(default_factory=list)  # With whether the name has room.
    level: float | None = None  # The baseline's height.

    def x(self, time: float) -> float:
        start, end = self.times
        return round(100 * min(1, max(0, (time - start) / (end - start))), 2)

    def y(self, value: float) -> float:
        return round(100 * (1 - value) / (1 - self.low), 2)

    def path(self, positions: Iterable[Position]) -> str:
        return "M" + "L".join(f"{self.x(time)} {self.y(value)}" for time, value in positions)

    def shade(self, falls: Iterable[tuple[float, float | None]]) -> None:
        for start, ended_at in falls:
            if (end := ended_at or math.inf) >= self.times[0] and start <= self.times[1]:
                self.shades.append((self.x(start), max(0.5, round(self.x(end) - self.x(start), 2))))

    def mark(self, releases: Sequence[Release]) -> None:
        """Where releases crowd, the later ones get the room for their names."""
        taken = math.inf
        for each in reversed(releases):
            if self.times[0] <= each.began_at <= self.times[1]:
                x = self.x(each.began_at)
                named = taken - x >= _ROOM_FOR_A_NAME
                taken = x if named else taken
                self.releases.append((x, each.variant, named))

    @property
    def value_ticks(self) -> list[tuple[float, str]]:
        values = (1 - self.step * each for each in range(round((1 - self.low) / self.step) + 1))
        return [(self.y(value), f"{value:.0%}" if self.as_percent else f"{value:.2f}") for value in values]

    @property
    def time_ticks(self) -> list[tuple[float, str]]:
        start, end = self.times
        least = (end - start) / _MOST_TIME_TICKS
        step = next((each for each in _TIME_STEPS if each >= least), math.ceil(least / DAY) * DAY)
        ticks = []
        for time in range(math.ceil(start / step) * step, math.floor(end) + 1, step):
            form = "%d %b" if time % DAY == 0 else "%H:%M" if step >= 60 else "%H:%M:%S"
            if 4 <= self.x(time) <= 94:
                ticks.append((self.x(time), datetime.fromtimestamp(time, UTC).strftime(form)))
        return ticks


def estimate_chart(
    history: Mapping[str, Sequence[Point]],
    dimension: str,
    norm: Norm | None,
    incidents: Iterable[Explained],
    releases: Sequence[Release],
    *,
    whole: bool = False,
) -> Chart | None:
    """A line and a band for each run of one basis. Without labels, the line is the judge's mean.

    All dimensions share one scale, so that their charts can be compared. Unless `whole`, a chart starts
    at its first rate.
    """
    if not whole:
        history = {name: _since_labelled(each) for name, each in history.items()}
    if not (points := history[dimension]):
        return None
    rated = any(point.basis != "none" for point in points)
    level = _baseline_level(norm, rated=rated) if norm else None
    every = [point for each in history.values() for point in each]
    values = [value for point in every for value in (point.value, point.low, level) if value is not None]
    chart = _empty_chart([point.time for point in points], values, as_percent=rated)
    chart.level = None if level is None else chart.y(level)
    runs = [list(run) for _, run in groupby(points, key=lambda point: point.basis)]
    for run, following in pairwise([*runs, []]):
        basis = run[0].basis
        # An estimate stands until the next replaces it.
        held = [*run, run[-1]._replace(time=following[0].time)] if following else run
        if len(held) == 1:
            held = [held[0]._replace(time=held[0].time - (chart.times[1] - chart.times[0]) / 50), held[0]]
        chart.lines.append((basis, chart.path((point.time, point.value) for point in held)))
        if basis != "none":
            edge = [(p.time, p.high or 0) for p in held] + [(p.time, p.low or 0) for p in reversed(held)]
            chart.bands.append((basis, chart.path(edge) + "Z"))
    chart.dots.append((points[-1].basis, chart.x(points[-1].time), chart.y(points[-1].value)))
    chart.shade(falls_of(incidents, dimension))
    chart.mark(releases)
    tipped = points[:: -math.ceil(len(points) / _MOST_TIPS)][::-1]
    _add_tips(chart, [(point.time, wording.point(point)) for point in tipped])
    return chart


def trend_chart(
    trend: Mapping[str, Sequence[Position]],
    falls: Iterable[tuple[float, float | None]],
    releases: Sequence[Release],
    period: Period | None = None,
) -> Chart | None:
    positions = [position for each in trend.values() for position in each]
    times = sorted({time for time, _ in positions})
    if len(times) < 2:
        return None
    chart = _empty_chart(period or times, [value for _, value in positions], as_percent=False)
    for number, series in enumerate(trend.values()):
        if series:
            chart.lines.append((f"series-{number}", chart.path(series)))
            chart.dots.append((f"series-{number}", chart.x(series[-1][0]), chart.y(series[-1][1])))
    chart.shade(falls)
    chart.mark(releases)
    tips = [
        [f"{wording.title(name)} {_nearest(trend[name], time):.2f}" for name in trend if trend[name]]
        for time in times
    ]
    _add_tips(chart, [(time, ", ".join(tip)) for time, tip in zip(times, tips, strict=True)])
    return chart


def falls_of(incidents: Iterable[Explained], dimension: str) -> list[tuple[float, float | None]]:
    return [(i.began_at, i.fall_ended_at) for i in incidents if dimension in i.dimensions or not i.dimensions]


def _since_labelled(points: Sequence[Point]) -> Sequence[Point]:
    """Drops the points before the first labelled one, if any, as mean scores would distort the scale."""
    return list(dropwhile(lambda point: point.basis == "none", points)) or points


def _nearest(series: Sequence[Position], time: float) -> float:
    return min(series, key=lambda position: abs(position[0] - time))[1]


def _baseline_level(norm: Norm, *, rated: bool) -> float | None:
    if not rated:
        return norm.judge_mean
    return norm.rate.value if norm.rate else None


def _empty_chart(times: Sequence[float], values: Sequence[float], *, as_percent: bool) -> Chart:
    """An empty chart whose value axis ends at 1 and spans at least 0.2, so that noise looks small."""
    lowest = min(*values, 0.8)
    step = 0.05 if lowest > 0.799 else 0.1 if lowest > 0.499 else 0.25
    low = max(0.0, math.floor(lowest / step + 1e-9) * step)
    return Chart((min(times[0], times[-1] - 1), times[-1]), low, step, as_percent)


def _add_tips(chart: Chart, tips: Sequence[tuple[float, str]]) -> None:
    middles = [(chart.x(first) + chart.x(second)) / 2 for (first, _), (second, _) in pairwise(tips)]
    for (left, right), (time, text) in zip(pairwise([0, *middles, 100]), tips, strict=True):
        chart.tips.append((round(left, 2), round(right - left, 2), f"{wording.moment(time)}: {text}"))
