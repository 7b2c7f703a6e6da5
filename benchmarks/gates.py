"""How often the gates pass a run that is unchanged, and one that fell by 10 points.

python -m benchmarks.gates [--trials 1000] [paired] [reworded] [gold] [labelled]
"""

import argparse
import math
from functools import partial
from itertools import product
from statistics import NormalDist

import numpy as np

from dev.simulated import judge
from monitor.analysis.estimates.estimator import Correction, Subject, against_gold, corrected, uncorrected
from monitor.config.analysis import AnalysisSettings
from monitor.release.gate import Criteria, verdict
from monitor.release.gate_pairs import compare_runs
from monitor.stats import tally
from monitor.stats.paired import Run
from monitor.stats.rates import Labelled, ScoreSums, labels_only_rate

BEFORE, AFTER = 0.9, 0.8
SIZES = (8, 30, 60, 100, 200, 500, 1_000, 2_000)
AUROCS = (0.8, 0.9, 0.95)
SETTINGS = AnalysisSettings()
# How far the two runs agree: the correlation of a question's difficulty, and of the judge's error on it.
LIKENESS = {
    "Only the changed answers differ": (1.0, None),
    "Same hard questions, half of the judge's error stays": (1.0, 0.5),
    "Same hard questions, a fresh error": (1.0, 0.0),
    "Unrelated, as if the questions were not paired": (0.0, 0.0),
}


def _correlated(rng, count, correlation):
    shared, *own = rng.standard_normal((3, count))
    return math.sqrt(correlation) * shared + math.sqrt(1 - correlation) * np.array(own)


def runs(rng, count, rate, difficulty, error, *, auroc=0.9, shape="spread", refused=0.0, labelled=0):
    """One dimension's old and new run."""
    limits = [[NormalDist().inv_cdf(each)] for each in (BEFORE, rate)]
    labels = (_correlated(rng, count, difficulty) < limits).astype(float)
    noise = _correlated(rng, count, error or 0.0)
    if error is None:  # The same answer gets the same score.
        noise[1] = np.where(labels[0] == labels[1], noise[0], noise[1])
    scores = judge(rng, labels, auroc, shape, noise)
    scores[rng.random(scores.shape) < refused] = np.nan
    labels[:, labelled:] = np.nan
    return Run(scores[0], labels[0]), Run(scores[1], labels[1])


def paired_verdict(old, new):
    return compare_runs([(old, new)], np.arange(len(old.scores)), SETTINGS, False)[0]


def paired_passes(trials, count, rate, likeness, **options):
    rng = np.random.default_rng(count)
    return np.mean(
        [not paired_verdict(*runs(rng, count, rate, *likeness, **options)).failures for _ in range(trials)]
    )


def reworded_passes(trials, *, wrong=0, noise=0.0, lowered=0.0):
    """200 good answers and a judge like the shipped one, which fails 12% of them and catches 65% of faults.

    In the new run `wrong` answers get a fault. Rewording adds heavy-tailed `noise` to each score's log-odds,
    whose own spread is 1, and leaves the mean score `lowered`.
    """
    rng, good, bad, passed = np.random.default_rng(0), 1.175, -0.385, 0
    for _ in range(trials):
        error = rng.standard_normal(200)
        after = good + math.sqrt(1 - noise**2) * error + noise * rng.standard_t(4, 200) / math.sqrt(2)
        after -= lowered / 0.17  # The mean slope of a score on its log-odds.
        after[:wrong] = bad + 0.6 * error[:wrong] + 0.8 * rng.standard_normal(wrong)
        old, new = (Run(1 / (1 + np.exp(-each)), np.full(200, np.nan)) for each in (good + error, after))
        passed += not paired_verdict(old, new).failures
    return passed / trials


def _rows(rng, count, rate, auroc, shape):
    labels = (rng.random(count) < rate).astype(float)
    return Labelled(labels, judge(rng, labels, auroc, shape), np.ones(count))


def gold_passes(trials, count, rate, *, auroc, shape="spread", gold_rows=300, labelled=False):
    """`gate FILE --gold GOLD`, from the scores on. If `labelled`, every row of the file has a label too."""
    rng, passed = np.random.default_rng(count), 0
    subject = Subject("default", "dimension", "file", "", (0, 0), "own", 0)
    raw = uncorrected(subject, np.zeros(tally.SIZE), None, SETTINGS)
    for _ in range(trials):
        gold, file = _rows(rng, gold_rows, BEFORE, auroc, shape), _rows(rng, count, rate, auroc, shape)
        if labelled:
            evidence = Correction(file, ScoreSums.of(np.empty(0), np.empty(0)), "live")
        else:
            evidence = against_gold(gold, ScoreSums.of(file.scores, file.weights), 1.0, None)
        estimate, normal = corrected(raw, evidence, SETTINGS, 1.0), labels_only_rate(gold, SETTINGS.alpha)
        passed += verdict("default", "dimension", estimate, normal, Criteria(), SETTINGS).passed
    return passed / trials


def _row(name, passes, sizes=SIZES):
    falls = {size: passes(size, AFTER) for size in sizes}
    most = max(falls, key=falls.get)
    unchanged = ", ".join(f"{passes(size, BEFORE):.1%} of {size}" for size in (200, 500))
    print(f"{name}: at most {falls[most]:.1%} of falls ({most} rows); unchanged, {unchanged}", flush=True)


def _paired(trials):
    _, half, _, unrelated = LIKENESS
    cases = [*product(["spread"], LIKENESS), *product(("calibrated", "overconfident"), (half, unrelated))]
    for (shape, name), auroc in product(cases, AUROCS):
        passes = partial(paired_passes, trials, likeness=LIKENESS[name], auroc=auroc, shape=shape)
        _row(f"{name}, {shape}, AUROC {auroc}", passes)
    for options in ({"refused": 0.05}, {"labelled": 60}, {"labelled": SIZES[-1]}):
        passes = partial(paired_passes, trials, likeness=LIKENESS[half], auroc=0.95, **options)
        _row(f"{half}, AUROC 0.95, {options}", passes)


def _reworded(trials):
    print(f"A sixth got a wrong fact: {reworded_passes(trials, wrong=33):.1%}")
    for noise, lowered in product((0.3, 0.5), (0.01, 0.025)):
        passed = reworded_passes(trials, noise=noise, lowered=lowered)
        print(f"Reworded, noise {noise}, mean score {100 * lowered:g} points lower: {passed:.1%}")


def _gold(trials):
    cases = [{"auroc": a, "gold_rows": rows} for rows, a in product((60, 300, 500), AUROCS)]
    for case in [*cases, *({"auroc": a, "shape": "calibrated"} for a in AUROCS)]:
        _row(f"Gold, {case}", lambda size, rate, case=case: gold_passes(trials, size, rate, **case))


def _labelled(trials):
    _row("Labelled", lambda size, rate: gold_passes(trials, size, rate, auroc=0.9, labelled=True), SIZES[2:])


def main():
    parts = {"paired": _paired, "reworded": _reworded, "gold": _gold, "labelled": _labelled}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    parser.add_argument("--trials", type=int, default=1_000)
    arguments = parser.parse_args()
    print("The share of runs that pass")
    for name in arguments.parts or parts:
        parts[name](arguments.trials)


if __name__ == "__main__":
    main()
