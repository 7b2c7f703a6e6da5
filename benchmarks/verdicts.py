"""What an LLM's verdicts add to the intervals.

    python -m benchmarks.verdicts [--runs 2000] [--grades llm_grades_dl21.csv] [width] [grid]

Each run has 5,000 unlabelled scores, 1,000 of them with a verdict, and labelled rows that all have one.
"""

import argparse
import csv
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.intervals import AUROCS, EVENTS, LABELS, RATES
from dev.simulated import GOOD_LLM, judge, llm
from monitor.stats import estimate_rate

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
    parts = {"width": _width, "grid": _grid}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    parser.add_argument("--runs", type=int, default=2_000)
    parser.add_argument("--grades", type=Path, help="adds real errors, from this file")
    parser.add_argument("--llms", nargs="+", choices=LLMS, default=["good", "useless"], help="for the grid")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
