"""The questions on a topic, which is given by a few of its words.

Keywords are the name of a topic that holds for tomorrow's questions too, and that a person can type. The very
events of a cluster are kept as a group instead.
"""

import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sqlite_utils import Database

from monitor.store import browsing
from monitor.store.analysis import drift

_QUERY_LENGTH = 300
_SAMPLE = 2_000
_ROWS_AT_ONCE = 5_000


def on_topic(db: Database, seqs: Sequence[int], topic: str) -> list[int]:
    """The events whose queries hold the first word and another, and those with embeddings like theirs."""
    words = dict.fromkeys(re.findall(r"\w+", topic.casefold()))
    queries = [(seq, query.casefold()) for seq, query, _ in browsing.openings(db, seqs, _QUERY_LENGTH)]
    holders = [found for word in words if (found := _holding(queries, word))]
    if not holders:
        return []
    # The first keyword is the most telling. By itself it may still belong to another topic, as "price" does.
    matches = {seq: sum(seq in each for each in holders) for seq in holders[0]}
    most = max(matches.values())
    seeds = {seq for seq, count in matches.items() if count >= min(2, most)}
    found = {seq for seq in seeds if matches[seq] == len(holders)}
    embedded = browsing.embedded_alike(db, seqs)
    inside, outside = ([seq for seq in embedded if (seq in seeds) == side] for side in (True, False))
    if not inside or not outside:
        return sorted(seeds)
    near, far = _centre(db, inside), _centre(db, outside)
    for start in range(0, len(embedded), _ROWS_AT_ONCE):
        part, vectors = drift.vectors(db, embedded[start : start + _ROWS_AT_ONCE])
        nearer = vectors.astype(np.float32) @ (near - far) > (near + far) @ (near - far) / 2
        found.update(np.array(part)[nearer].tolist())
    return sorted(found)


def _holding(queries: Sequence[tuple[int, str]], word: str) -> set[int]:
    """The events whose queries have a word that starts so, whether it is singular or plural."""
    stem = word.removesuffix("s") if len(word) > 3 else word
    pattern = re.compile(rf"(?<![a-z]){stem}")
    return {seq for seq, query in queries if stem in query and pattern.search(query)}


def _centre(db: Database, seqs: Sequence[int]) -> NDArray[np.float32]:
    vectors = drift.vectors(db, seqs[:: math.ceil(len(seqs) / _SAMPLE)])[1]
    return np.asarray(vectors.mean(axis=0, dtype=np.float32))
