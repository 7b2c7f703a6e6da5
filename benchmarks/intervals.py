"""Do the 95% intervals hold?

    python -m benchmarks.intervals [--runs 2000] [grid] [width] [sampling] [frozen]

Every figure comes from the estimators that the daemon calls. `frozen` goes through SQLite and the engine.
"""

import argparse
from contextlib import closing
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from dev import simulated
from dev.simulated import DAY, HOUR, MONDAY, judge
from monitor.analysis.engine import Engine
from monitor.analysis.snapshot import load_snapshot
from monitor.config import Settings
from monitor.stats import estimate_rate, tally
from monitor.stats.rates import ppi_rate
from monitor.stats.windowed import LabelArrays, live_terms, returned_sample
from monitor.store.database import open_database

RATES = (0.5, 0.7, 0.8, 0.9, 0.95, 0.97, 0.99)
LABELS = (50, 100, 300, 1_000)
AUROCS = (0.5, 0.65, 0.8, 0.95)
EVENTS = 5_000


def samples(rate, labels, auroc, runs, shape="spread"):
    """Labels, their scores and the unlabelled scores. Runs draw the last from one pool."""
    rng = np.random.default_rng([round(100 * rate), labels, round(100 * auroc)])
    pool = judge(rng, rng.random(2_000_000 if runs > 500 else 200_000) < rate, auroc, shape)
    for _ in range(runs):
        truth = (rng.random(labels) < rate).astype(float)
        start = rng.integers(len(pool) - EVENTS)
        yield truth, judge(rng, truth, auroc, shape), pool[start : start + EVENTS]


def cell(rate, labels, auroc, runs, shape="spread"):
    """Coverage, and the lowest bound, highest bound and least width."""
    found = [estimate_rate(*sample) for sample in samples(rate, labels, auroc, runs, shape)]
    low, high = np.array([(each.low, each.high) for each in found]).T
    return np.mean((low <= rate) & (rate <= high)), low.min(), high.max(), (high - low).min()


def width_ratio(rate, auroc, runs):
    from ppi_py import ppi_mean_ci

    ours = theirs = 0.0
    for sample in samples(rate, 300, auroc, runs):
        estimate, (low, high) = estimate_rate(*sample), ppi_mean_ci(*sample, alpha=0.05)
        ours, theirs = ours + estimate.high - estimate.low, theirs + (high - low).item()
    return ours / theirs


def week_covered(rng, scenario):
    """Whether the interval holds for a week whose last two days, or evenings, are worse."""
    times = np.sort(rng.random(EVENTS)) * 7 * DAY
    incident = times % DAY > 18 * HOUR if scenario == "paced budget" else times > 5 * DAY
    rates = np.where(incident, 0.7, 0.9)
    scored, drawn, returned = np.ones(EVENTS), np.full(EVENTS, 0.06), np.ones(EVENTS)
    clusters, turns, noise = np.arange(EVENTS), np.zeros(EVENTS), rng.random(EVENTS)
    match scenario:
        case "more labels in an incident":
            drawn = np.where(incident, 0.18, 0.03)
        case "overload sampling":
            scored = np.where(incident, 0.2, 1.0)
        case "overload and more labels":
            scored, drawn = np.where(incident, 0.2, 1.0), np.where(incident, 0.4, 0.04)
        case "half-finished queue":
            drawn, returned = np.where(incident, 0.15, 0.06), np.where(incident, 0.15, 0.9)
        case "paced budget":
            drawn = np.where(incident, 0.008, 0.08)  # The slowest that the sampler gets.
        case "late labels":
            returned = 1.0 * ~incident
        case "correlated turns":
            clusters, turns, drawn = np.arange(EVENTS) // 20, np.arange(EVENTS) % 20.0, np.full(EVENTS, 0.2)
            noise = np.where(rng.random(EVENTS) < 0.8, noise[clusters], noise)
    labels = 1.0 * (noise < rates)
    scores = judge(rng, labels, 0.8)
    kept = rng.random(EVENTS) < scored
    hours = (times // HOUR).astype(np.intp)
    tallies = tally.tally(
        hours[kept],
        168,
        values=scores[kept],
        weights=1 / scored[kept],
        repeats=np.zeros(kept.sum(), dtype=bool),
        earlier_turns=turns[kept],
        shares={},
    )
    back = np.where(rng.random(EVENTS) < returned, labels, np.nan)
    draw = LabelArrays(times, back, scores, 1 / scored, 1 / (scored * drawn), clusters)
    sample = returned_sample(draw.where(kept & (rng.random(EVENTS) < drawn)))
    span = slice(int(sample.times[0] // HOUR), int(sample.times[-1] // HOUR) + 1)
    terms = live_terms(sample, HOUR * np.arange(168.0)[span], tallies[span])
    estimate = ppi_rate(*terms, 0.05, design_effect=tally.design_effect(tallies.sum(axis=0)))
    # Late labels are held to the span that the interval names, the rest to the whole week.
    truth = rates[hours < span.stop].mean() if scenario == "late labels" else rates.mean()
    return estimate.low <= truth <= estimate.high


SCENARIOS = (
    "more labels in an incident",
    "overload sampling",
    "overload and more labels",
    "half-finished queue",
    "paced budget",
    "late labels",
    "correlated turns",
)


def sampling_coverage(scenario, runs):
    rng = np.random.default_rng(SCENARIOS.index(scenario))
    return np.mean([week_covered(rng, scenario) for _ in range(runs)])


def frozen_gold(rate, run, *, healthy_first=True, auroc=0.8):
    """The estimate for 5,000 events at `rate`, against 300 rows of gold at 0.90."""
    rng = np.random.default_rng([round(100 * rate), run])
    healthy = 0.125 if healthy_first else 0
    events = simulated.traffic(
        rng,
        healthy + 0.125,
        per_day=45_000,
        faithful=lambda times: np.where(times < MONDAY + healthy * DAY, 0.9, rate),
        cycle=0,
        bursts=False,
        auroc=auroc,
    )
    settings = Settings.model_validate({"analysis": {"windows": ["3h"]}})
    with TemporaryDirectory() as folder, closing(open_database(Path(folder, "db"), create=True)) as db:
        simulated.store_gold(db, rng, 300, auroc=auroc)
        simulated.store_traffic(db, events)
        simulated.analyse(Engine(db, settings), MONDAY + (healthy + 0.125) * DAY, final=True)
        return load_snapshot(db, settings).estimate("default", "answer_faithfulness")


def _grid(runs):
    cells = {key: cell(*key, runs) for key in product(RATES, LABELS, AUROCS)}
    cells |= {
        (*key, "calibrated"): cell(*key, runs, "calibrated") for key in product(RATES, (50, 300), (0.95,))
    }
    coverage, low, high, width = np.array(list(cells.values())).T
    worst = min(cells, key=lambda key: cells[key][0])
    print(
        f"{len(cells)} cells of {runs} runs: coverage {coverage.min():.1%} (at {worst}) "
        f"to {coverage.max():.1%}, mean {coverage.mean():.1%}; "
        f"bounds within [{low.min():.3f}, {high.max():.3f}]; least width {width.min():.4f}"
    )


def _width(runs):
    for rate, auroc in product((0.5, 0.6, 0.7), (0.5, 0.8, 0.95)):
        print(
            f"rate {rate}, AUROC {auroc}: {width_ratio(rate, auroc, runs // 10):.3f} times ppi-python's width"
        )


def _sampling(runs):
    for scenario in SCENARIOS:
        print(f"{scenario}: {sampling_coverage(scenario, runs):.1%}")


def _frozen(runs):
    cases = [(True, 0.8, 0.8), (True, 0.7, 0.8), (False, 0.9, 0.9), *product([False], (0.9, 0.8, 0.7), [0.8])]
    for healthy_first, rate, auroc in cases:
        found = [
            frozen_gold(rate, run, healthy_first=healthy_first, auroc=auroc)
            for run in range(runs // (40 if healthy_first else 20))
        ]
        print(f"AUROC {auroc}, traffic {'falling to' if healthy_first else 'always at'} {rate:.2f}:")
        for basis in ("reference", "stale"):
            if own := [each for each in found if each.basis == basis]:
                print(
                    f"  {basis} in {len(own)} of {len(found)} runs, "
                    f"bounds hold in {sum(each.low <= rate <= each.high for each in own)}, "
                    f"median width {np.median([each.high - each.low for each in own]):.2f}",
                    flush=True,
                )


def main():
    parts = {"grid": _grid, "width": _width, "sampling": _sampling, "frozen": _frozen}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    parser.add_argument("--runs", type=int, default=2_000)
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments.runs)


if __name__ == "__main__":
    main()
