"""How bad a signal usually is, hour by hour, as learnt from a baseline period."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from monitor.config.alert_types import Signal
from monitor.stats import tally
from monitor.stats.rates import Floats
from monitor.times import DAY, HOUR, WEEK

_WEEK = np.arange(0.0, WEEK, HOUR)
_HOURS_FOR_A_WAVE = 16
_CLEAR_Z = 3
_BEYOND_A_CYCLE = 0.05  # Standard deviations: 4 or 5 points to a judge of AUROC 0.8.
_PRIOR_HOURS = 3  # Imagined hours of independent events, which steady a short baseline's dispersion.


@dataclass(frozen=True, kw_only=True)
class Profile:
    signal: Signal
    mean: float
    variance: float
    events: float  # The effective sample size.
    events_per_day: float
    dispersion: float = 1.0  # How much more whole hours vary than independent events would let them.
    by_hour: tuple[float, ...] = (0.0,) * 24  # Offsets from the mean, in UTC.
    by_weekend: tuple[float, ...] = (0.0, 0.0)
    low_bins: int = 0

    def expected(self, times: Floats) -> Floats:
        return self._by_hour_of_week[(times // HOUR).astype(np.intp) % len(_WEEK)]

    @cached_property
    def _by_hour_of_week(self) -> Floats:
        offsets: Floats = np.take(self.by_hour, _hours(_WEEK)) + np.take(self.by_weekend, _weekends(_WEEK))
        return self.mean + offsets

    def exceeded_by(self, badness: float, events: int) -> bool:
        """Whether a mean of so many events is clearly worse, and by more than a daily cycle makes it."""
        error = math.sqrt(self.dispersion * (1 / events + 1 / self.events))
        return badness - self.mean > math.sqrt(self.variance) * max(_CLEAR_Z * error, _BEYOND_A_CYCLE)


def fit_profile(times: Floats, tallies: Floats, signal: Signal, span: float) -> Profile | None:
    """Fits a profile to tallies that start at `times`, each within an hour. None if they hold no signal."""
    total = tallies.sum(axis=0)
    low_bins = tally.bins_in_bottom_decile(total) if signal == "low" else 0
    starts, rows = np.unique(times // HOUR * HOUR, return_inverse=True)
    sums = [np.bincount(rows, each) for each in tally.signal_sums(tallies, signal, low_bins)]
    weights, squares, bad = np.array(sums, dtype=np.float64)
    if not weights.any():
        return None
    starts, weights, squares, bad = (each[weights > 0] for each in (starts, weights, squares, bad))
    mean = float(bad.sum() / weights.sum())
    events = float(weights.sum() ** 2 / squares.sum())
    mean_square = total[tally.BAD_SQUARES] / weights.sum() if signal == "bad" else mean
    # One more event, as bad as can be, stands for a rare kind that the baseline happened to miss.
    variance = max(0.0, float(mean_square) - mean**2) + max(mean, 1 - mean) ** 2 / events

    sizes, residuals = weights**2 / squares, bad / weights - mean
    by_weekend, weekend_terms = _offsets(_weekends(starts), 2, residuals, sizes, variance)
    residuals = residuals - by_weekend[_weekends(starts)]
    hours = _hours(starts)
    wave, wave_terms = _daily_wave(hours, residuals, sizes, variance)
    by_hour, hour_terms = _offsets(hours, 24, residuals - wave[hours], sizes, variance)
    by_hour = by_hour + wave
    residuals = residuals - by_hour[hours]
    freedom = max(0.0, len(starts) - 1 - weekend_terms - wave_terms - hour_terms)
    dispersion = (float(sizes @ residuals**2) / variance + _PRIOR_HOURS) / (freedom + _PRIOR_HOURS)
    return Profile(
        signal=signal,
        mean=mean,
        variance=variance,
        events=events,
        events_per_day=float(sizes.sum()) * DAY / max(span, HOUR),
        dispersion=max(1.0, dispersion),
        by_hour=tuple(by_hour.tolist()),
        by_weekend=tuple(by_weekend.tolist()),
        low_bins=low_bins,
    )


def _daily_wave(
    hours: NDArray[np.intp], residuals: Floats, sizes: Floats, variance: float
) -> tuple[Floats, float]:
    """A sine by the hour of the day, which takes far fewer events to learn than 24 hours do one by one."""
    if len(np.unique(hours)) < _HOURS_FOR_A_WAVE:
        return np.zeros(24), 0.0
    angles = 2 * np.pi * np.arange(24) / 24
    terms = np.column_stack([np.sin(angles), np.cos(angles)])
    terms -= np.average(terms[hours], axis=0, weights=sizes)
    root = np.sqrt(sizes)
    wave = terms @ np.linalg.lstsq(root[:, None] * terms[hours], root * residuals)[0]
    explained = float(sizes @ wave[hours] ** 2)
    kept = max(0.0, 1 - 2 * variance / explained) if explained else 0.0
    return kept * wave, 2 * kept


def _offsets(
    groups: NDArray[np.intp], group_count: int, residuals: Floats, sizes: Floats, variance: float
) -> tuple[Floats, float]:
    """Each group's mean, shrunk by as much as noise could explain it, and the degrees of freedom spent."""
    events = np.bincount(groups, sizes, group_count)
    means = np.bincount(groups, sizes * residuals, group_count) / np.maximum(events, 1e-9)
    spread = max(0.0, (events @ means**2 - np.count_nonzero(events) * variance) / events.sum())
    kept = spread * events / (spread * events + variance)
    return kept * means, float(kept.sum())


def _hours(times: Floats) -> NDArray[np.intp]:
    return (times // HOUR % 24).astype(np.intp)


def _weekends(times: Floats) -> NDArray[np.intp]:
    return ((times // DAY + 3) % 7 >= 5).astype(np.intp)  # The epoch was a Thursday.
