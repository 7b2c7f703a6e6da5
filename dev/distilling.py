"""Adds a larger reader's verdict on every word to the labels that a small one learns from."""

import math

from scipy.special import expit

from monitor.judges.text.pairs import Logits
from monitor.training.examples import Example, Target

_ON_A_PIECE = 0.2


def taught(row: Example, logits: Logits) -> Example:
    """The teacher read the same pass, so it also doubts a true claim whose evidence was left out."""
    verdicts = [Target(p, (index,), _ON_A_PIECE) for index, p in enumerate(expit(logits).tolist())]
    # The loss is divided by the root of the number of targets, which would drown the labels.
    scale = math.sqrt(1 + len(verdicts) / max(1, len(row.targets)))
    targets = (
        target._replace(on_worst=scale * target.on_worst, on_all=scale * target.on_all)
        for target in (*row.targets, *verdicts)
    )
    return Example(row.pair, tuple(targets))
