"""Which groups of events a fall comes from. Pure functions on arrays.

A group is blamed in one of two ways. The fall is concentrated in it if its events got worse than the others
of the same time, by more than they differed before. Or it took over: it grew until little is left to compare
it with, and membership of it tells bad events from good about as well as any stretch of time does.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import ndtr

from monitor.stats.rates import Floats

Mask = NDArray[np.bool_]
Pattern = Literal["concentrated", "took_over"]

FEWEST_EVENTS = 5
_MOST_STRATA, _EVENTS_A_STRATUM = 8, 150
_LEAST_PART, _LEAST_HARM, _TIMES_THE_REST = 0.2, 0.03, 2.5
_LEAST_GROWTH = 0.25  # In share of the traffic. A release needs only to have grown.
# These are in twice the log-likelihood.
_AS_GOOD_AS_TIME, _AS_GOOD_AS_THE_BEST = 16.0, 6.0
_CUTS = 400
_MOST_ROUNDS = 3


@dataclass(frozen=True, slots=True)
class Timeline:
    """Events in the order of time. Those that are neither `before` nor `during` led up to the fall."""

    harm: Floats  # From 0 to 1, where 1 is bad.
    before: Mask
    during: Mask
    usual: float  # The mean harm that is normal.


@dataclass(frozen=True, slots=True)
class Groups:
    members: csr_array  # A row for each group, and a column for each event.
    looks: Floats  # What each group's p-value is multiplied by, for the number of things looked at.
    is_release: Mask
    preference: Floats  # Orders groups that fit about equally well.


@dataclass(frozen=True, slots=True)
class Culprit:
    group: int
    pattern: Pattern
    p_value: float  # Corrected.
    fit: float  # How much better it explains the events than a fall of everything does.
    twin: bool = False  # It holds nearly the same events as the culprit before it.


def culprits(timeline: Timeline, groups: Groups, alpha: float) -> list[Culprit]:
    """Best first. Each is judged without the events of those before it, which clears mere bystanders."""
    left = np.ones(len(timeline.harm), dtype=np.bool_)
    takeovers = [each for each in _takeovers(timeline, groups) if each.p_value <= alpha]
    found: list[Culprit] = []
    for _ in range(_MOST_ROUNDS):
        passed = [each for each in _concentrations(timeline, groups, left) if each.p_value <= alpha]
        chosen = _best_and_twins([*passed, *([] if found else takeovers)], groups, left & timeline.during)
        found += chosen
        if not chosen or chosen[0].pattern == "took_over":
            break
        left &= ~row_of(groups.members, chosen[0].group)
    # A release that came with the fall is worth naming even if it harmed only one part of the traffic.
    if not any(groups.is_release[each.group] for each in found):
        found += [each for each in takeovers if groups.is_release[each.group]][:1]
    return found


def row_of(members: csr_array, group: int) -> Mask:
    mask = np.zeros(members.shape[1], dtype=np.bool_)
    mask[members.indices[members.indptr[group] : members.indptr[group + 1]]] = True
    return mask


def _best_and_twins(passed: list[Culprit], groups: Groups, counted: Mask) -> list[Culprit]:
    if not passed:
        return []
    best = max(passed, key=lambda each: each.fit)
    events = row_of(groups.members, best.group) & counted
    twins: dict[int, Culprit] = {}
    for each in sorted(passed, key=lambda each: -each.fit - groups.preference[each.group]):
        if each.fit >= best.fit - _AS_GOOD_AS_THE_BEST:
            own = row_of(groups.members, each.group) & counted
            if 2 * (own & events).sum() > (own | events).sum():
                twins.setdefault(each.group, each)
    return [replace(each, twin=index > 0) for index, each in enumerate(twins.values())]


def _concentrations(timeline: Timeline, groups: Groups, left: Mask) -> list[Culprit]:
    harm, members = timeline.harm, groups.members
    during, before = timeline.during & left, timeline.before & left
    count = int(during.sum())
    if count < 2 * FEWEST_EVENTS:
        return []
    # Events are compared within stretches of time, or whatever was new in the worst hours would be blamed.
    strata = np.array_split(np.flatnonzero(during), np.clip(count // _EVENTS_A_STRATUM, 1, _MOST_STRATA))
    residuals, spread = _centred(harm, members, strata)
    old_residuals, old_spread = _centred(harm, members, [np.flatnonzero(before)])
    variance = float(residuals[during].var())
    if not variance:
        return []
    # A group that was always worse is excused, but only as far as its old share of the traffic goes.
    carried = np.minimum(spread, old_spread * count / max(1, before.sum()))
    old_spread = np.maximum(old_spread, 1e-9)
    excused = carried * (members @ old_residuals) / old_spread
    doubt = carried**2 * (old_residuals**2).sum() / max(1, before.sum()) / old_spread
    contrast = members @ residuals - excused

    sizes = members @ during.astype(np.float64)
    usual = float(harm[before].mean()) if before.any() else timeline.usual
    excess = members @ ((harm - usual) * during) - excused
    rest = (float((harm[during] - usual).sum()) - excess) / np.maximum(1, count - sizes)
    whole = float((harm[timeline.during] - timeline.usual).sum())
    kept = np.flatnonzero(
        (sizes >= FEWEST_EVENTS)
        & (spread > 0)
        & (contrast > 0)
        & (excess >= _LEAST_PART * whole)
        & (excess >= sizes * np.maximum(_LEAST_HARM, _TIMES_THE_REST * rest))
    )
    contrast, sizes, spread = contrast[kept], sizes[kept], spread[kept]
    fits = contrast**2 / (variance * spread)
    surprise = np.minimum(fits, 2 * sizes**2 / spread * _rate_function(residuals[during], contrast / sizes))
    p_values = ndtr(-np.sqrt(surprise / (1 + doubt[kept] / (variance * spread)))) * groups.looks[kept]
    return [
        Culprit(int(group), "concentrated", float(p_value), float(fit))
        for group, p_value, fit in zip(kept, p_values, fits, strict=True)
    ]


def _centred(harm: Floats, members: csr_array, strata: list[NDArray[np.intp]]) -> tuple[Floats, Floats]:
    """The harm less its stratum's mean, and each group's sum of squares of membership within the strata."""
    residuals, spread = np.zeros(len(harm)), np.zeros(members.shape[0])
    for rows in filter(len, strata):
        residuals[rows] = harm[rows] - harm[rows].mean()
        sizes = members @ np.bincount(rows, minlength=len(harm))
        spread += sizes * (1 - sizes / len(rows))
    return residuals, spread


def _rate_function(residuals: Floats, means: Floats) -> Floats:
    """Cramér's. Bad scores are rare and far from the rest, so a normal tail would flatter small groups."""
    tilts = np.geomspace(0.02, 20, 40) / residuals.std()
    # Not scipy's logsumexp, which fails while another thread has half imported torch.
    exponents = np.outer(tilts, residuals)
    largest = exponents.max(axis=1)
    cumulants = largest + np.log(np.exp(exponents - largest[:, None]).mean(axis=1))
    rates: Floats = (np.outer(means, tilts) - cumulants).max(axis=1, initial=0.0)
    return rates


def _takeovers(timeline: Timeline, groups: Groups) -> list[Culprit]:
    if not timeline.before.any() or not timeline.during.any():
        return []
    members = groups.members
    growth = members @ (timeline.during / timeline.during.sum() - timeline.before / timeline.before.sum())
    releases = {each: row_of(members, each) for each in np.flatnonzero(groups.is_release).tolist()}
    found = []
    for group in np.flatnonzero((growth >= _LEAST_GROWTH) | groups.is_release & (growth > 0)).tolist():
        inside = row_of(members, group)
        # A later release may or may not have mended this one's fault, so its events say nothing.
        later = [each for each in releases.values() if group in releases and each.argmax() > inside.argmax()]
        kept = ~np.any(later, axis=0) if later else np.ones_like(inside)
        harm, inside = timeline.harm[kept], inside[kept]
        if min(inside.sum(), (~inside).sum()) < FEWEST_EVENTS or not harm.var():
            continue
        gap = harm[inside].mean() - harm[~inside].mean()
        explained = gap**2 * inside.sum() * (1 - inside.mean())
        fit = (explained - _explained_by_time(harm)) / max(harm.var(), harm[inside].var())
        # Its own events must be bad during the fall, not only before it.
        now = harm[inside & timeline.during[kept]]
        if min(gap, now.mean() - timeline.usual) >= _LEAST_HARM and fit >= -_AS_GOOD_AS_TIME:
            p_value = ndtr(-np.sqrt(explained / harm.var())) * groups.looks[group]
            found.append(Culprit(int(group), "took_over", float(p_value), float(fit)))
    return sorted(found, key=lambda each: -each.fit)


def _explained_by_time(harm: Floats) -> float:
    """The sum of squares that the worst stretch of time explains."""
    cuts = np.unique(np.linspace(0, len(harm), _CUTS).astype(np.intp))
    sums = np.concatenate([[0], np.cumsum(harm - harm.mean())])[cuts]
    lengths, excess = cuts - cuts[:, None], np.maximum(0, sums - sums[:, None])
    spread = lengths * (1 - lengths / len(harm))
    return float((excess[spread > 0] ** 2 / spread[spread > 0]).max(initial=0.0))
