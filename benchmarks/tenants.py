"""How soon one tenant's collapse is named, how often healthy tenants page, and what watching them costs.

    python -m benchmarks.tenants [--months 200] [--runs 51] [--hours 3]

The months and the runs feed the daemon's own detectors from memory. The cost is that of the real engine.
"""

import argparse
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from benchmarks import alerts
from benchmarks.analysis_cost import cpu_seconds
from dev import simulated
from dev.simulated import DAY, FAITHFULNESS, HOUR, MONDAY, WEEK
from monitor.analysis import segment_watch
from monitor.analysis.engine import Engine
from monitor.config import Settings
from monitor.config.alert_types import ALERT_TYPES, COLLAPSED
from monitor.stats.detectors import segment_detector
from monitor.stats.profile import fit_profile
from monitor.stats.segment_collapse import TRACK, Events, learn, watch
from monitor.stats.tally import tally
from monitor.store.database import open_database

STEP, TENANTS, PER_DAY, FIRST_BASELINE = 300, 200, 2_000, 300


def traffic(rng, days, *, lowest=0.9, tenants=TENANTS, shape="spread", falls_at=np.inf):
    """Each tenant's usual rates lie evenly from `lowest` to 0.98, unless that is 0.9. The first may fall."""
    events = simulated.traffic(rng, days, per_day=PER_DAY, bursts=False)
    members = rng.integers(tenants, size=len(events))
    usual = rng.uniform(lowest, 0.9 if lowest == 0.9 else 0.98, (tenants, 3))
    usual[0] = 0.9
    rates = usual[members] + 0.025 * np.sin(2 * np.pi * events.times / DAY)[:, None]
    rates[(members == 0) & (events.times >= falls_at), FAITHFULNESS] = 0.1
    events.labels = 1.0 * (rng.random(rates.shape) < rates)
    events.scores = simulated.judge(rng, events.labels, 0.9, shape)
    events.scores[events.refusals, FAITHFULNESS] = np.nan
    return events, members


def pages(times, members, values, rule):
    """From an app's first day: its baseline is its first 300 events for a week, and then that week."""
    kept = ~np.isnan(values)
    columns = (times[kept] // STEP * STEP, members[kept], np.ones(kept.sum()), 1 - values[kept])
    tracks, firing, found = np.zeros(members.max() + 1, TRACK), np.zeros(members.max() + 1, bool), []
    learn(tracks, Events(*(each[:FIRST_BASELINE] for each in columns)))
    week = np.searchsorted(columns[0], MONDAY + WEEK)
    for start, end in ((FIRST_BASELINE, week), (week, None)):
        steps, _, weights, bad = (each[:start] for each in columns)
        hours, groups = np.unique(steps // HOUR * HOUR, return_inverse=True)
        options = {"repeats": weights < 0, "earlier_turns": 0 * weights, "shares": {}}
        tallies = tally(groups, len(hours), values=1 - bad, weights=weights, **options)
        profile = fit_profile(hours, tallies, "bad", steps[-1] - MONDAY)
        events = Events(*(each[start:end] for each in columns))
        detector = segment_detector(rule, profile, alerts.BUDGET, keys=1)
        found += watch(detector, tracks, firing, events, (start, bad.sum()))
    return [turn for turn in found if turn.firing]


def healthy_month(month, **options):
    """Whether a tenant paged in the app's first 37 days, and whether anything did."""
    rng = np.random.default_rng([0, month])
    events, members = traffic(rng, 37, **options)
    series = [(each, COLLAPSED.rules[0]) for each in events.scores.T]
    series.append((1.0 - events.refusals, COLLAPSED.rules[1]))
    tenant = any(pages(events.times, members, *each) for each in series)
    others = alerts.all_alarms(events, events[rng.random(len(events)) < alerts.LABELS_A_DAY / PER_DAY])
    return tenant, tenant or any(ALERT_TYPES[each.name].critical for each in others)


def delay(run, **options):
    """The tenant's events from its fall, in the app's second week, to its page. Infinity for a miss."""
    rng = np.random.default_rng([1, run])
    falls_at = MONDAY + WEEK * (1 + rng.random())
    events, members = traffic(rng, 24, falls_at=falls_at, **options)
    found = pages(events.times, members, events.scores[:, FAITHFULNESS], COLLAPSED.rules[0])
    named = [turn.step + STEP for turn in found if turn.member == 0 and turn.step + STEP > falls_at]
    own = events.times[members == 0]
    return np.sum((own >= falls_at) & (own < named[0])) if named else np.inf


def step_costs(hours, events_a_step):
    """The mean CPU seconds of a step, without the tenants' watch and with it. The two engines take turns."""
    settings = Settings.model_validate({"analysis": {"segment_by": ["tenant"]}})
    rng = np.random.default_rng(2)
    costs = np.zeros((hours * HOUR // STEP, 2))
    with TemporaryDirectory() as folder, ExitStack() as stack:
        stores = [stack.enter_context(closing(open_database(Path(folder, n), create=True))) for n in "ab"]
        engines = [Engine(db, settings) for db in stores]
        for step in range(len(costs)):
            events = simulated.traffic(rng, 1, per_day=2 * events_a_step, bursts=False)[:events_a_step]
            events.times = MONDAY + STEP * (step + np.sort(rng.random(len(events))))
            tenants = rng.integers(TENANTS, size=len(events)).astype(str)
            for side, watching in enumerate((lambda *_: None, segment_watch.watch)):
                simulated.store_traffic(stores[side], events, tenants=tenants)
                with patch.object(segment_watch, "watch", watching):
                    costs[step, side] = cpu_seconds(
                        lambda e=engines[side], end=events.times[-1]: simulated.analyse(e, end)
                    )
    return costs[HOUR // STEP + 1 :].mean(axis=0)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--months", type=int, default=200, help="for each kind of tenants")
    parser.add_argument("--runs", type=int, default=51, help="for each delay")
    parser.add_argument("--hours", type=int, default=3, help="of steps to time, after the first")
    arguments = parser.parse_args()
    kinds = {"all at 0.90": {}, "from 0.60 to 0.98": {"lowest": 0.6}}
    for title, options in kinds.items() if arguments.runs else ():
        for shape in ("spread", "calibrated", "overconfident"):
            found = [delay(run, shape=shape, **options) for run in range(arguments.runs)]
            named = f"named in {np.isfinite(found).mean():.0%} of runs"
            print(f"{title}, {shape}: a median of {np.median(found):.0f} events, {named}", flush=True)
    for events_a_step in (100, 1_000) if arguments.hours else ():
        before, after = 1_000 * step_costs(arguments.hours, events_a_step)
        ratio = f"{after / before:.2f} times"
        print(f"a step of {events_a_step} events: {before:.0f} ms, then {after:.0f} ms: {ratio}", flush=True)
    for title, options in kinds.items() if arguments.months else ():
        tenant, anything = np.mean([healthy_month(n, **options) for n in range(arguments.months)], axis=0)
        print(f"{title}: a tenant paged in {tenant:.1%} of months, anything in {anything:.1%}", flush=True)


if __name__ == "__main__":
    main()
