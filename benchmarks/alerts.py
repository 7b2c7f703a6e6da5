"""False alarms in healthy months, and how soon real trouble is found.

    python -m benchmarks.alerts [--months 200] [--runs 51] [--stored-months 0]

The main runs feed the daemon's own tallies, profiles and detectors from memory. `--stored-months` also sends
whole months through SQLite and the engine, from an empty database, and takes up to a CPU minute for each.
"""

import argparse
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dev import simulated
from dev.simulated import DAY, FAITHFULNESS, HOUR, MONDAY, WEEK
from monitor.analysis.baseline import BASELINE_LABELS
from monitor.analysis.checks.scores import budget_of
from monitor.analysis.engine import Engine
from monitor.analysis.snapshot import load_snapshot
from monitor.config import Settings
from monitor.config.alert_types import ALERT_RULES, ALERT_TYPES
from monitor.stats.cusum import Cusum
from monitor.stats.detectors import Detector
from monitor.stats.profile import fit_profile
from monitor.stats.rates import effective_rows
from monitor.stats.regression import label_evidence, stream_weights
from monitor.stats.tally import tally
from monitor.store.database import open_database

STEP = 300
LABELS_A_DAY = 50
BUDGET = budget_of(Settings().analysis, dimensions=3)
REGRESSED = "RagQualityRegressed"


class Alarm(NamedTuple):
    name: str
    dimension: int | None
    start: float
    end: float


def label_free_alarms(events, tests=None):
    return [
        alarm
        for name, dimension, times, evidence in tests or label_free_tests(events)
        for alarm in _alarms(name, dimension, times, _firing(evidence))
    ]


def label_free_tests(events):
    """Each detector's alert and dimension, and the end and evidence of each step after the first week."""
    steps = ((events.times - MONDAY) // STEP).astype(np.intp)
    starts = MONDAY + STEP * np.arange(steps[-1] + 1)
    repeats = np.ones(len(events), dtype=bool)
    repeats[np.unique(events.questions ^ (events.times // HOUR).astype(int), return_index=True)[1]] = False
    unscored = np.where(events.refusals, np.nan, 0.0)
    series = {index: (scores, {"unscored": unscored}) for index, scores in enumerate(events.scores.T)}
    series[None] = (
        1.0 - events.refusals,
        {"failed": 1.0 * events.failures, "identical": np.zeros(len(events))},
    )
    split = WEEK // STEP
    for dimension, (values, shares) in series.items():
        tallies = tally(
            steps,
            len(starts),
            values=values,
            weights=np.ones(len(events)),
            repeats=repeats,
            earlier_turns=np.zeros(len(events)),
            shares=shares,
        )
        for alert, rule in ALERT_RULES:
            if rule.on_scores != (dimension is not None):
                continue
            profile = fit_profile(starts[:split], tallies[:split], rule.signal, WEEK)
            alarms = BUDGET.of_rule(rule, critical=alert.critical)
            detector = Detector(rule, profile, alarms, BUDGET.margin, critical=alert.critical)
            evidence = detector.evidence(starts[split:], tallies[split:])
            yield alert.name, dimension, starts[split:] + STEP, evidence


def label_alarms(labelled, warnings):
    """Each dimension's first labels are its baseline, as where labelling begins late."""
    alarms = []
    for dimension in range(labelled.labels.shape[1]):
        rows = labelled[~np.isnan(labelled.scores[:, dimension])]
        clusters = np.unique(rows.questions, return_inverse=True)[1]
        weights = stream_weights(rows.times, np.ones(len(rows)), clusters, HOUR)
        before, after = slice(BASELINE_LABELS), slice(BASELINE_LABELS, None)
        times = rows.times[after]
        plain, eased = (
            _firing(
                label_evidence(
                    rows.labels[after, dimension],
                    weights[after],
                    baseline_rate=np.average(rows.labels[before, dimension], weights=weights[before]),
                    baseline_rows=effective_rows(weights[before]),
                    labels_per_day=LABELS_A_DAY,
                    pages=BUDGET.of_labels(growing=False, suspected=suspected),
                    margin=BUDGET.margin,
                )
            )
            for suspected in (False, True)
        )
        for alarm in warnings:
            if (alarm.name, alarm.dimension) == ("RagJudgeScoreDropped", dimension):
                plain |= eased & (times >= alarm.start) & (times < alarm.end)
        alarms += _alarms(REGRESSED, dimension, times, plain)
    return alarms


def _firing(evidence):
    cusum, firing = Cusum(), np.zeros(len(evidence), dtype=bool)
    for index, each in enumerate(evidence.tolist() if evidence.max() > 0 else ()):
        if each > 0 or cusum.level:
            cusum.add(each, index)
            firing[index] = cusum.firing
    return firing


def _alarms(name, dimension, times, firing):
    edges = np.append(times, np.inf)[np.flatnonzero(np.diff(firing, prepend=False, append=False))]
    return [Alarm(name, dimension, start, end) for start, end in edges.reshape(-1, 2)]


def all_alarms(events, labelled):
    warnings = label_free_alarms(events)
    return warnings + label_alarms(labelled, warnings)


def _labelled(rng, events, per_day):
    return events[rng.random(len(events)) < LABELS_A_DAY / per_day]


def healthy_months(months, seed=0, per_day=2_000, **options):
    """The names of each month's alarms."""
    found = []
    for month in range(months):
        rng = np.random.default_rng([seed, month])
        events = simulated.traffic(rng, 37, per_day=per_day, **options)
        found.append([alarm.name for alarm in all_alarms(events, _labelled(rng, events, per_day))])
    return found


def stored_month(month, per_day=2_000):
    """The alerts of an app's first 37 days, with two variants and a provisional baseline for eight days."""
    rng = np.random.default_rng([1, month])
    events = simulated.traffic(rng, 37, per_day=per_day)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(open_database(Path(folder, "db"), create=True)) as db,
    ):
        db.executescript(
            "PRAGMA journal_mode = MEMORY; PRAGMA secure_delete = OFF; PRAGMA cache_size = -200000"
        )
        db.execute("PRAGMA locking_mode = EXCLUSIVE")  # These only save time, as nothing else reads the file.
        seqs = simulated.store_traffic(db, events, variants=rng.choice(["a", "b"], len(events)))
        simulated.label_at_random(db, rng, events, seqs, LABELS_A_DAY / per_day)
        settings = Settings.model_validate({"analysis": {"windows": ["7d"]}})
        simulated.analyse(Engine(db, settings), events.times[-1], final=True)
        return [alert.name for alert in load_snapshot(db, settings).alerts]


def delays(runs, rate, healthy_days, *, days_after=14, seed=2, per_day=2_000, **options):
    """Events (labels for the confirmed page) from a drop to each alert. Infinity for a miss."""
    found = {name: [] for name in ("RagJudgeScoreDropped", "RagQualityCollapsed", REGRESSED)}
    for run in range(runs):
        rng = np.random.default_rng([seed, healthy_days, run])
        drop = MONDAY + WEEK + (healthy_days + rng.random()) * DAY
        events = simulated.traffic(
            rng,
            8 + healthy_days + days_after,
            per_day=per_day,
            faithful=lambda times, drop=drop: np.where(times < drop, 0.9, rate),
            **options,
        )
        labelled = _labelled(rng, events, per_day)
        alarms = all_alarms(events, labelled)
        for name, counts in found.items():
            times = [each.start for each in alarms if each[:2] == (name, FAITHFULNESS) and each.start > drop]
            counted = labelled if name == REGRESSED else events
            counts.append(np.sum((counted.times > drop) & (counted.times <= min(times))) if times else np.inf)
    return found


def paged_share(months):
    return np.mean([any(ALERT_TYPES[name].critical for name in month) for month in months])


def warnings_a_month(months):
    return np.mean([sum(not ALERT_TYPES[name].critical for name in month) for month in months])


def _print_months(title, months):
    names = dict(Counter(name for month in months for name in month))
    print(
        f"{title}: paged in {paged_share(months):.1%} of {len(months)}, "
        f"{warnings_a_month(months):.2f} warnings each {names}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--months", type=int, default=200, help="half as many for each variation")
    parser.add_argument("--runs", type=int, default=51, help="for each delay")
    parser.add_argument("--stored-months", type=int, default=0)
    arguments = parser.parse_args()
    kinds = {
        "2,000 events a day": {},
        "a judge of AUROC 0.97": {"shape": "calibrated", "auroc": 0.97},
        "a cycle of 10 points": {"cycle": 0.1},
    }
    for title, options in kinds.items() if arguments.months else ():
        _print_months(
            f"healthy months, {title}", healthy_months(arguments.months // (2 if options else 1), **options)
        )
    cases = [(0, "spread"), (60, "spread"), (0, "calibrated"), (0, "overconfident")]
    for rate, (healthy_days, shape) in product((0.8, 0.6), cases) if arguments.runs else ():
        found = delays(arguments.runs, rate, healthy_days, days_after=14 if rate > 0.7 else 3, shape=shape)
        medians = ", ".join(
            f"{name} {np.median(counts):,.0f} ({np.isfinite(counts).mean():.0%} of runs)"
            for name, counts in found.items()
        )
        print(f"0.90 to {rate:.2f} after {healthy_days} healthy days, {shape}: {medians}", flush=True)
    if arguments.stored_months:
        with ProcessPoolExecutor() as pool:
            months = list(pool.map(stored_month, range(arguments.stored_months)))
        _print_months("first 37 days through the store", months)


if __name__ == "__main__":
    main()
