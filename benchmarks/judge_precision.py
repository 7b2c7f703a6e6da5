"""How far the precision that this processor gets moves scores and AUROCs from those of float32.

python -m benchmarks.judge_precision DATA_FOLDER [--profile accurate|fast] [--rows 600] [--only NAME]
"""

import argparse
import random
from pathlib import Path

import numpy as np

from benchmarks.judge_quality import TRIALS
from monitor.config.judges import JudgeSettings
from monitor.judges.panel import Panel
from monitor.promotion.rescoring import JudgeCandidate
from monitor.stats.classification import auroc
from monitor.training.datasets import read_labelled
from monitor.training.evaluation import score_all

TOLERANCE = 0.03
USUAL = (
    "ragtruth",
    "attributionbench",
    "summedits",
    "wice",
    "nomiracl",
    "selqa",
    "epqa",
    "feedbackqa",
    "alce",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--profile", choices=("accurate", "fast"), default="accurate")
    parser.add_argument("--rows", type=int, default=600, help="a seeded sample of this size from each file")
    parser.add_argument("--only", choices=TRIALS, nargs="+", default=USUAL)
    arguments = parser.parse_args()
    panels = [Panel(JudgeSettings(profile=arguments.profile, precision=each)) for each in ("float32", "auto")]
    for name in arguments.only:
        dimension, file, _ = TRIALS[name]
        events = read_labelled(arguments.data / file)
        events = random.Random(0).sample(events, min(arguments.rows, len(events)))
        labels = np.array([event.labels[dimension] for event in events], dtype=float)
        judges = (JudgeCandidate(dimension, name, name, panel.judges[dimension].score) for panel in panels)
        exact, lowered = (np.nan_to_num(score_all(judge, events), nan=1.0) for judge in judges)
        gaps = np.abs(exact - lowered)
        print(
            f"{name}, {len(events)} rows: {np.mean(gaps <= TOLERANCE):.1%} within {TOLERANCE}, largest gap "
            f"{gaps.max():.3f}, AUROC {auroc(labels, exact):.4f} in float32 and {auroc(labels, lowered):.4f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
