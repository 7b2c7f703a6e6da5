"""The pairs of texts that an encoder scores."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from monitor.judges.text.sentences import Span

Logits = NDArray[np.float32]


class Mark(IntEnum):
    """Where else in the event a word occurs. A small encoder learns much faster with this as an input."""

    NONE = 0
    NOWHERE = 1
    IN_QUERY = 2
    IN_CONTEXTS = 3
    IN_EVIDENCE = 4
    PHRASE_IN_EVIDENCE = 5
    NOT_IN_CLAIM = 6
    IN_CLAIM = 7


class Pair(NamedTuple):
    """Does `text` support this claim, or answer this query? Marks are one byte a character, or empty."""

    subject: str
    text: str
    subject_marks: bytes = b""
    text_marks: bytes = b""
    spans: tuple[Span, ...] = ()  # Parts of the subject that a reader judges one by one, if not the whole.
    rank: float = 0.0  # A ranker's logit for the text, which calibration adds to a reader's.


class PairScorer(Protocol):
    def logits(self, pairs: Sequence[Pair]) -> list[float]:
        """The log-odds of yes, in order."""

    def span_logits(self, pairs: Sequence[Pair]) -> list[Logits]:
        """For each pair, the log-odds of each span's worst token, or of the whole if it has no spans."""
