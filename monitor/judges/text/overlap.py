"""Word-overlap features of an answer's claims, which calibration adds to the encoder's logits."""

import math
from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from monitor.judges.text.pairs import Mark, Pair
from monitor.judges.text.words import words


def overlap_features(claims: Sequence[Pair]) -> NDArray[np.float64]:
    """A row for each claim, in order. The last column sums its neighbours' shares of new words."""
    own = np.array([_own_features(claim) for claim in claims])
    new_share = np.concatenate([[0], own[:, 0], [0]])
    return np.column_stack([own, new_share[:-2] + new_share[2:]])


def _own_features(claim: Pair) -> list[float]:
    own = words(claim.subject)
    marks = own.gather(claim.subject_marks)
    content = list(compress(zip(own.keys, marks, strict=True), own.is_content))
    new = [key for key, mark in content if mark == Mark.NOWHERE]
    return [
        len(new) / len(content),
        math.log1p(len(new)),
        float(any(key[0].isdigit() for key in new)),
        marks.count(Mark.PHRASE_IN_EVIDENCE) / len(marks),
    ]
