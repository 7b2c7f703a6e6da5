"""Where a rise began and ended, by maximum likelihood, as for an epidemic change point."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from monitor.stats.rates import Floats

_CLEAR_Z = 3.5  # Over 3, as the best of many ends is taken.
_LEAST_RISE = 0.03  # In heavy traffic, a daily cycle would be clear too.
_LEAST_VARIANCE = 1e-4


@dataclass(frozen=True, slots=True)
class Series:
    """The means of consecutive steps, from where the rise began."""

    ends: Floats
    means: Floats
    sizes: Floats  # Effective numbers of events.
    variance: float  # Of one event.
    usual: float
    usual_size: float

    def z(self, difference: float, size: float, other_size: float) -> float:
        return difference / math.sqrt(max(self.variance, _LEAST_VARIANCE) * (1 / size + 1 / other_size))

    def after(self, time: float) -> "Series":
        return self._only(self.ends > time)

    def until(self, time: float) -> "Series":
        return self._only(self.ends <= time)

    def _only(self, kept: NDArray[np.bool_]) -> "Series":
        return replace(self, ends=self.ends[kept], means=self.means[kept], sizes=self.sizes[kept])


@dataclass(frozen=True, slots=True)
class _Rise:
    series: Series
    end: float
    mean: float
    size: float

    @property
    def z(self) -> float:
        return self.series.z(self.mean - self.series.usual, self.size, self.series.usual_size)


def start_of_rise(found: Sequence[Series]) -> float:
    """The end of the usual steps that the clearest series opens with. Minus infinity if there are none."""
    if not (clear := [rise for each in found if (rise := _first_rise(each))]):
        return -math.inf
    rise = max(clear, key=lambda rise: rise.z)
    series = rise.series.until(rise.end)
    # A third of the rise, not half, so that a gradual one keeps more of its beginning.
    excess = np.cumsum((series.means - series.usual - (rise.mean - series.usual) / 3) * series.sizes)
    start = float(series.ends[np.argmin(excess)])
    return start if excess.min() < 0 and not any(_first_rise(s.until(start)) for s in found) else -math.inf


def end_of_rise(found: Sequence[Series], *, closed: bool) -> float:
    """Infinity if it has not clearly ended. With `closed`, a series that stops has ended there.

    The clearest series decides. Any that is still clearly raised after that, even mildly, prolongs the rise.
    """
    rises: list[_Rise] = []
    while clear := [rise for each in found if (rise := _first_rise(each))]:
        rises.append(max(clear, key=lambda rise: rise.z))
        found = [each.after(rises[-1].end) for each in found]
    if not rises:
        return math.inf
    last = rises[-1]
    rest = last.series.after(last.end)
    if not len(rest.ends):
        return last.end if closed else math.inf
    fall = last.mean - float(np.average(rest.means, weights=rest.sizes))
    is_back = fall > (last.mean - rest.usual) * 2 / 3
    return (
        last.end
        if is_back and (closed or rest.z(fall, last.size, rest.sizes.sum()) >= _CLEAR_Z)
        else math.inf
    )


def _first_rise(series: Series) -> _Rise | None:
    if not len(series.ends):
        return None
    sizes = np.cumsum(series.sizes)
    means = np.cumsum(series.means * series.sizes) / sizes
    best = int(np.argmax((means - series.usual) * np.sqrt(sizes)))
    rise = _Rise(series, float(series.ends[best]), float(means[best]), float(sizes[best]))
    return rise if rise.z >= _CLEAR_Z and rise.mean - series.usual >= _LEAST_RISE else None
