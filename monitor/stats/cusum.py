"""Page's CUSUM, with a threshold that keeps a false-alarm budget although the baseline is only estimated."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from monitor.stats.rates import Floats

_OVERSHOOT = 1 / 3  # How far a walk in 0/1 steps overshoots its barriers (Reynolds and Stoumbos, 1999).
_TILTS = np.concatenate([-np.geomspace(200, 1e-4, 300), np.geomspace(1e-4, 600, 300)])
_ROOM_FOR_DOUBT = 1.25  # Gave the quickest alarms in simulations.
_LEAST_THRESHOLD = 2.0  # So that no two events can raise an alarm by themselves.


@dataclass(slots=True)
class Cusum:
    """Adds up evidence of harm, as a share of its threshold, and forgets a healthy past.

    It fires at 1, where it is capped, and resolves at 0: recovery takes as much evidence as the alarm did.
    """

    level: float = 0.0
    firing: bool = False
    onset: float | None = None  # When it last left 0.

    def add(self, evidence: float, time: float) -> bool:
        """Adds evidence, and returns whether that starts or ends an alarm."""
        self.level = min(1.0, max(0.0, self.level + evidence))
        was_firing = self.firing
        if self.level == 0:
            self.firing, self.onset = False, None
        else:
            self.firing = was_firing or self.level == 1
            self.onset = time if self.onset is None else self.onset
        return self.firing != was_firing


@dataclass(frozen=True, slots=True)
class Design:
    """Each event adds its badness, less the baseline's and `allowance`. A sum of `threshold` is an alarm."""

    allowance: float
    threshold: float


@lru_cache(maxsize=16_384)
def calibrate(*, rate: float, rows: float, events: float, budget: float, allowance: float) -> Design:
    """Designs a CUSUM for a bad `rate` that was estimated from `rows` events (infinity for a fixed target).

    While nothing changes, `events` more raise an alarm with probability `budget`, averaged over what the true
    rate may be. A baseline too rough for the wanted allowance gets a wider one.
    """
    rates, chances = _plausible_rates(rate, rows)
    doubt = float(rates[np.searchsorted(np.cumsum(chances), 1 - budget / 2)]) - rate
    allowance = min(max(allowance, _ROOM_FOR_DOUBT * doubt), 0.9 * (1 - rate))
    reference = rate + allowance
    # The tilt t of a true rate solves E exp(t (bad - reference)) = 1.
    tilts = np.interp(-rates, -np.expm1(_TILTS * reference) / np.expm1(_TILTS), _TILTS)
    low, high = _LEAST_THRESHOLD, max(_LEAST_THRESHOLD, events)
    while high > 1.005 * low:
        middle = math.sqrt(low * high)
        alarms = events / _run_length(middle, tilts, rates - reference)
        low, high = (middle, high) if chances @ -np.expm1(-alarms) > budget else (low, middle)
    return Design(allowance, high)


def _plausible_rates(rate: float, rows: float) -> tuple[Floats, Floats]:
    """Jeffreys's posterior, on a grid of log-odds."""
    if math.isinf(rows):
        return np.array([rate]), np.ones(1)
    bad, good = rate * rows + 0.5, (1 - rate) * rows + 0.5
    odds = math.log(bad / good) + math.sqrt(1 / bad + 1 / good) * np.linspace(-6, 6, 241)
    rates = 1 / (1 + np.exp(-odds))
    density = bad * np.log(rates) + good * np.log1p(-rates)
    chances = np.exp(density - density.max())
    return rates, chances / chances.sum()


def _run_length(threshold: float, tilts: Floats, drifts: Floats) -> Floats:
    """Siegmund's approximation of the mean number of events to an alarm."""
    reach = np.minimum(tilts * (threshold + _OVERSHOOT), 500)
    lengths: Floats = (np.expm1(reach) - reach) / np.maximum(np.abs(tilts * drifts), 1e-300)
    return np.clip(lengths, 1, 1e200)
