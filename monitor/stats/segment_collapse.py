"""A CUSUM for each of many segments, such as tenants, which learns each one's usual level as it goes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.stats.detectors import Detector
from monitor.stats.rates import Floats

# `weight` and `bad` are sums since the `onset`, the "own" sums are the segment's baseline, and the "seen"
# sums are the app's when the rest of it was last looked at. `shared` is how far the rest had then fallen.
_FIELDS = "level weight bad onset last_at own_weight own_bad seen_weight seen_bad shared"
TRACK = np.dtype([(name, "<f8") for name in _FIELDS.split()])
Tracks = NDArray[np.void]

_BORROWED = 50  # The app's baseline counts for as much as this many of a segment's own events.
_ON_TRIAL = 60  # A collapse fires within this many events. A newcomer that is merely poor does not.
_MOST_LEARNT = 500  # Its baseline then stands, so that a slow decline is not followed down.
_FEWEST_OTHERS = 20


class Events(NamedTuple):
    """One series's events. `members` says which track each belongs to, and is -1 for none."""

    steps: Floats
    members: NDArray[np.intp]
    weights: Floats
    bad: Floats  # Times the weight.


class Turn(NamedTuple):
    """An alarm starts or ends."""

    member: int
    step: float
    firing: bool
    onset: float
    bad: float
    usual: float


def learn(tracks: Tracks, events: Events) -> None:
    """Takes these events as each segment's baseline, whatever they show."""
    inside = events.members >= 0
    for name, values in (("own_weight", events.weights), ("own_bad", events.bad)):
        tracks[name] = np.bincount(events.members[inside], values[inside], len(tracks))
    np.maximum.at(tracks["last_at"], events.members[inside], events.steps[inside])


def watch(
    detector: Detector, tracks: Tracks, firing: NDArray[np.bool_], events: Events, before: tuple[float, float]
) -> list[Turn]:
    """Moves `tracks` and `firing` on. `before` has the sums of all the app's earlier events."""
    turns, mean, allowance = [], detector.profile.mean, detector.allowance
    for members, steps, weight, bad, app_weight, app_bad in _in_turns(events):
        track, fired = tracks[members], firing[members]
        # A fall that the rest of the app shares is for the app's alerts, or every segment would page.
        others = before[0] + app_weight - weight - track["seen_weight"]
        others_bad = before[1] + app_bad - bad - track["seen_bad"]
        enough = others >= _FEWEST_OTHERS
        fall = np.maximum(0, others_bad / np.maximum(others, 1) - mean - allowance / 2)
        track["shared"] = np.where(enough, fall, track["shared"])
        track["seen_weight"] += weight + enough * others
        track["seen_bad"] += bad + enough * others_bad

        usual = _usual(detector, track)
        excess = bad - weight * (usual + allowance + ~fired * track["shared"])
        level = np.clip(track["level"] + excess / detector.threshold, 0, 1)
        track["onset"], track["last_at"] = np.where(track["weight"] > 0, track["onset"], steps), steps
        track["weight"] += weight
        track["bad"] += bad
        fires = (level == 1) | (fired & (level > 0))
        for at in np.flatnonzero(fires != fired):
            figures = (track["onset"][at], track["bad"][at] / track["weight"][at], usual[at])
            turns.append(Turn(int(members[at]), float(steps[at]), bool(fires[at]), *map(float, figures)))

        # Events join its baseline once they are no longer under suspicion.
        passed = (track["own_weight"] < _BORROWED) & (track["weight"] >= _ON_TRIAL)
        cleared = ~fires & ((level == 0) | passed)
        learnt = cleared & ~fired & (track["shared"] == 0) & (track["own_weight"] < _MOST_LEARNT)
        for name in ("weight", "bad"):
            track[f"own_{name}"] += learnt * track[name]
            track[name] *= ~cleared
        track["level"] = level * ~cleared
        tracks[members], firing[members] = track, fires
    return sorted(turns, key=lambda turn: turn.step)


def _usual(detector: Detector, track: Tracks) -> Floats:
    """Its own mean, drawn towards the app's, but by no more than two standard errors if it is worse."""
    profile, events = detector.profile, np.maximum(track["own_weight"], 1e-9)
    drawn = (track["own_bad"] + _BORROWED * profile.mean) / (events + _BORROWED)
    at_least = track["own_bad"] / events - 2 * math.sqrt(profile.variance) / np.sqrt(events)
    usual: Floats = np.maximum(drawn, at_least)
    return usual


def _in_turns(events: Events) -> Iterator[tuple[NDArray[np.intp], Floats, Floats, Floats, Floats, Floats]]:
    """Every segment's first step, then every second one, and so on, with the app's sums up to each."""
    starts, steps = np.unique(events.steps, return_inverse=True)
    cells, in_cell = np.unique(events.members * len(starts) + steps, return_inverse=True)
    members, at = np.divmod(cells, len(starts))
    weight, bad = (np.bincount(in_cell, each).astype(np.float64) for each in (events.weights, events.bad))
    app_weight, app_bad = (np.bincount(steps, each).cumsum()[at] for each in (events.weights, events.bad))
    ranks = np.arange(len(cells)) - np.searchsorted(members, members)
    order = np.flatnonzero(members >= 0)
    order = order[np.argsort(ranks[order], kind="stable")]
    for each in np.split(order, np.flatnonzero(np.diff(ranks[order])) + 1):
        yield members[each], starts[at[each]], weight[each], bad[each], app_weight[each], app_bad[each]
