"""What an LLM's verdicts add to the intervals.

    python -m benchmarks.verdicts [--runs 2000] [--grades llm_grades_dl21.csv] [width] [grid] [daemon]

Each run has 5,000 unlabelled scores, 1,000 of them with a verdict, and labelled rows that all have one.
`daemon` instead puts a troubled week through the terms that the daemon computes.
"""

import argparse
import csv
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.intervals import AUROCS, EVENTS, LABELS, RATES
from dev.simulated import DAY, GOOD_LLM, HOUR, judge, llm
from monitor.stats import estimate_rate, tally
from monitor.stats.rates import ppi_moments, ppi_rate
from monitor.stats.windowed import (
    LabelArrays,
    allowing_for_failures,
    live_terms,
    matched_verdicts,
    returned_sample,
)

VERDICTS = 1_000
USELESS_LLM = (0.3, 0.7)


def changing(rng, labels):
    """Good on the earlier half of the events, then far more lenient."""
    return np.where(rng.random(len(labels)) < 0.5, llm(rng, labels, *GOOD_LLM), llm(rng, labels, 0.3, 0.99))


def failing(rng, labels):
    """Fails on 60% of the bad answers and 5% of the good ones."""
    failed = rng.random(len(labels)) < np.where(labels, 0.05, 0.6)
    return np.where(failed, np.nan, llm(rng, labels, *GOOD_LLM))


LLMS = {
    "good": lambda rng, labels: llm(rng, labels, *GOOD_LLM),
    "fair": lambda rng, labels: llm(rng, labels, 0.7, 0.9),
    "useless": lambda rng, labels: llm(rng, labels, *USELESS_LLM),
    "changing": changing,
    "failing": failing,
}


def simulated_rows(kind, rate=0.85, auroc=0.8, rows=400_000):
    """A population: its labels, scores and verdicts."""
    rng = np.random.default_rng([list(LLMS).index(kind), round(100 * rate), round(100 * auroc)])
    labels = 1.0 * (rng.random(rows) < rate)
    return np.array([labels, judge(rng, labels, auroc), LLMS[kind](rng, labels)])


def graded_rows(path):
    """Grades run from 0 to 3, of which 2 and 3 are good."""
    with path.open(encoding="utf-8") as file:
        rows = [
            [float(row[name] or "nan") for name in ("nist", "llama3_8b", "gpt_4o")]
            for row in csv.DictReader(file)
        ]
    nist, small, large = np.array(rows).T
    return np.array([nist >= 2, small / 3, np.where(np.isnan(large), np.nan, large >= 2)])


def measure(population, labels, runs, *, with_widths=True):
    """How often the interval holds the population's rate, and its mean width to that without verdicts."""
    rng, truth = np.random.default_rng(labels), population[0].mean()
    held = width = plain_width = 0.0
    for _ in range(runs):
        rows = population[:, rng.integers(population.shape[1], size=labels + EVENTS)]
        (y, scores, verdicts), (_, other_scores, others) = rows[:, :labels], rows[:, labels:]
        others[VERDICTS:] = np.nan
        found = estimate_rate(y, scores, other_scores, labelled_verdicts=verdicts, unlabelled_verdicts=others)
        plain = estimate_rate(y, scores, other_scores) if with_widths else found
        held += found.low <= truth <= found.high
        width, plain_width = width + found.high - found.low, plain_width + plain.high - plain.low
    return held / runs, width / plain_width


def week_held(rng, scenario):
    """Whether the intervals hold, with labels and without, in a week whose last two days are worse."""
    times = np.sort(rng.random(EVENTS)) * 7 * DAY
    late, clusters, noise = times > 5 * DAY, np.arange(EVENTS), rng.random(EVENTS)
    asked, kind, turns = np.full(EVENTS, VERDICTS / EVENTS), "good", np.zeros(EVENTS)
    match scenario:
        case "more calls in an incident":
            asked = np.where(late, 0.6, 0.1)
        case "turned on midweek":
            asked = np.where(times > 3.5 * DAY, 0.4, 0)
        case "failures on bad answers":
            kind = "failing"
        case "correlated turns":
            clusters, turns = np.arange(EVENTS) // 20, np.arange(EVENTS) % 20.0
            noise = np.where(rng.random(EVENTS) < 0.8, noise[clusters], noise)
    rates = np.where(late, 0.7, 0.9)
    labels = 1.0 * (noise < rates)
    scores, verdicts, ones = judge(rng, labels, 0.8), LLMS[kind](rng, labels), np.ones(EVENTS)
    finds, passes = np.full(EVENTS, GOOD_LLM[0]), np.full(EVENTS, GOOD_LLM[1])
    if scenario == "errors that change half way":
        finds[times > 3.5 * DAY], passes[times > 3.5 * DAY] = 0.3, 0.99
        verdicts = llm(rng, labels, finds, passes)
    hours = (times // HOUR).astype(np.intp)
    tallies = tally.tally(
        hours, 168, values=scores, weights=ones, repeats=ones < 0, earlier_turns=turns, shares={}
    )
    drawn = rng.random(EVENTS) < 0.03
    asked = np.where(drawn & (asked > 0), 1, asked)  # The daemon asks about all that people are to label.
    rows = partial(
        LabelArrays, times, scores=scores, event_weights=ones, clusters=clusters, seqs=np.arange(EVENTS)
    )
    by_llm = rows(verdicts, weights=1 / np.maximum(asked, 1e-9)).where(rng.random(EVENTS) < asked)
    effect, held = tally.design_effect(tallies.sum(axis=0)), []
    for draw in (rows(labels, weights=ones / 0.03).where(drawn), by_llm):
        sample = returned_sample(draw)
        span = slice(int(sample.times[0] // HOUR), int(sample.times[-1] // HOUR) + 1)
        gold, traffic = live_terms(sample, HOUR * np.arange(168.0)[span], tallies[span])
        if draw is by_llm:
            failed = np.average(~by_llm.returned, weights=by_llm.weights)
            found = allowing_for_failures(ppi_rate(gold, traffic, 0.05, design_effect=effect), failed)
            truth = (rates * passes + (1 - rates) * (1 - finds))[hours >= span.start].mean()
        else:
            moments = ppi_moments(gold, traffic, matched_verdicts(sample, gold, by_llm), design_effect=effect)
            found, truth = moments.rate(gold.effective_rows, 0.05), rates.mean()
        held.append(found.low <= truth <= found.high)
    return held


SCENARIOS = (
    "more calls in an incident",
    "turned on midweek",
    "errors that change half way",
    "failures on bad answers",
    "correlated turns",
)


def _daemon(arguments):
    for number, scenario in enumerate(SCENARIOS):
        rng = np.random.default_rng(number)
        live, model = np.mean([week_held(rng, scenario) for _ in range(arguments.runs // 2)], axis=0)
        print(f"{scenario}, {arguments.runs // 2} runs: live held {live:.1%}, model {model:.1%}", flush=True)


def _width(arguments):
    populations = {f"a {kind} LLM": simulated_rows(kind) for kind in LLMS}
    if arguments.grades:
        populations["GPT-4o over Llama 3 8B"] = graded_rows(arguments.grades)
    for name, population in populations.items():
        held, ratio = measure(population, 100, arguments.runs)
        print(f"{name}: held {held:.1%}, {ratio:.2f} of the width without verdicts", flush=True)


def _grid(arguments):
    for kind in arguments.llms:
        cells = {}
        for rate, auroc in product(RATES, AUROCS):
            population = simulated_rows(kind, rate, auroc)
            for labels in LABELS:
                cells[rate, labels, auroc] = measure(population, labels, arguments.runs, with_widths=False)[0]
        worst, held = min(cells, key=cells.get), np.array(list(cells.values()))
        print(
            f"a {kind} LLM, {len(cells)} cells of {arguments.runs} runs: held {held.min():.1%} (at {worst}) "
            f"to {held.max():.1%}, mean {held.mean():.1%}",
            flush=True,
        )


def main():
    parts = {"width": _width, "grid": _grid, "daemon": _daemon}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    parser.add_argument("--runs", type=int, default=2_000)
    parser.add_argument("--grades", type=Path, help="adds real errors, from this file")
    parser.add_argument("--llms", nargs="+", choices=LLMS, default=["good"], help="for the grid")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
