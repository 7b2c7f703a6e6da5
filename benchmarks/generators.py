"""What the intervals cover on RAGTruth when the model that writes the answers changes.

    rag-monitor score ragtruth_qa_test.jsonl > scores.jsonl
    python -m benchmarks.generators ragtruth_qa_test.jsonl scores.jsonl

Each line of the first file is an event with its generator as `variant` and people's label for faithfulness.
For every pair of generators, gold is resampled from the first's answers and traffic from the second's,
whose share of faithful answers is then the truth. The monitor is not told of the change.
"""

import argparse
import json
import re
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np

from monitor.analysis.estimates.estimator import against_gold
from monitor.events.event import ANSWER_FAITHFULNESS
from monitor.stats import estimate_rate
from monitor.stats.rates import Labelled, ScoreSums
from monitor.stats.windowed import frozen_rate

GOLD, TRAFFIC, FRESH = 300, 5_000, 50


def read(events_file, scores_file):
    """Rows of label and score, by generator."""
    events = [json.loads(line) for line in events_file.read_bytes().splitlines()]
    scores = map(count_words, events)
    if scores_file:
        scores = (
            json.loads(line)["scores"][ANSWER_FAITHFULNESS] for line in scores_file.read_bytes().splitlines()
        )
    rows = defaultdict(list)
    for event, score in zip(events, scores, strict=True):
        if score is not None:
            rows[event["variant"]].append((event["labels"][ANSWER_FAITHFULNESS], score))
    return {generator: np.array(pairs) for generator, pairs in rows.items()}


def count_words(event):
    """A crude judge, whose score halves at 40 words of the answer that no context has."""
    answer, contexts = (
        set(re.findall(r"\w+", text.lower())) for text in (event["answer"], " ".join(event["contexts"]))
    )
    return 1 / (1 + (len(answer - contexts) / 40) ** 2)


def one_run(rng, before, after):
    """Whether the gold is found stale, and each estimate."""
    gold, traffic, fresh = (
        rng.choice(rows, size).T for rows, size in ((before, GOLD), (after, TRAFFIC), (after, FRESH))
    )
    terms = Labelled(*gold, np.ones(GOLD)), ScoreSums.of(traffic[1], np.ones(TRAFFIC))
    stale = against_gold(*terms, 1.0, None).basis == "stale"
    spanning, reference = (frozen_rate(*terms, 0.05, 1.0, tuned=not s, stale=s) for s in (True, False))
    return {
        "live, 50 fresh labels": estimate_rate(*fresh, traffic[1]),
        "stale, were the new variant named": spanning,
        "found stale by its scores" if stale else "left as reference": spanning if stale else reference,
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("events", type=Path)
    parser.add_argument("scores", type=Path, nargs="?", help="without them, a judge that counts words")
    parser.add_argument("--runs", type=int, default=2_000, help="for each pair")
    arguments = parser.parse_args()
    generators, rng = read(arguments.events, arguments.scores), np.random.default_rng(0)
    for name, rows in generators.items():
        print(f"{name}: {len(rows)} answers, {rows[:, 0].mean():.1%} faithful, score {rows[:, 1].mean():.3f}")
    found = defaultdict(lambda: defaultdict(list))
    for pair in product(generators, repeat=2):
        before, after = (generators[name] for name in pair)
        truth = after[:, 0].mean()
        for _ in range(arguments.runs):
            for name, each in one_run(rng, before, after).items():
                key = ("same generator" if pair[0] == pair[1] else "new generator", name)
                found[key][pair].append((each.low <= truth <= each.high, each.high - each.low))
    for key, pairs in sorted(found.items()):
        covered, widths = np.concatenate(list(pairs.values())).T
        worst = min(np.mean(runs, axis=0)[0] for runs in pairs.values())
        print(
            f"{', '.join(key)}: covers {covered.mean():.1%} of {len(covered):,} runs "
            f"(worst pair {worst:.1%}), median width {np.median(widths):.2f}"
        )


if __name__ == "__main__":
    main()
