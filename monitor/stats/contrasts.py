"""Which groups of values lie clearly under others, by a permutation test of the largest contrast.

Westfall and Young's max-t (1993). It holds for skewed values, small groups and any number of contrasts.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.stats.rates import Floats

_SHUFFLES = 1_999


def clear_falls(
    values: Floats, sizes: NDArray[np.intp], usual: Floats, tested: Floats, alpha: float
) -> Floats:
    """The z value of each contrast whose tested mean is clearly under its usual one, and 0 for the others.

    `values` lie in consecutive groups of these `sizes`. `usual` and `tested` have a row for each contrast,
    with a 1 for each group on that side. With no real difference, any is clear `alpha` of the time.
    """
    if not np.ptp(values):
        return np.zeros(len(usual))
    usual_size, tested_size = usual @ sizes, tested @ sizes
    weights = usual / usual_size[:, None] - tested / tested_size[:, None]
    weights /= values.std() * np.sqrt(1 / usual_size + 1 / tested_size)[:, None]
    starts, rng = np.cumsum(sizes) - sizes, np.random.default_rng(0)
    found = weights @ np.add.reduceat(values, starts)
    by_chance = [(weights @ np.add.reduceat(rng.permutation(values), starts)).max() for _ in range(_SHUFFLES)]
    return np.where(found > np.quantile(by_chance, 1 - alpha, method="higher") + 1e-9, found, 0.0)
