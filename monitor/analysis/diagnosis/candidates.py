"""The things that a fall may come from: variants, metadata values, documents and topics."""

import heapq
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import numpy as np
from scipy.sparse import csr_array
from sqlite_utils import Database

from monitor.analysis.diagnosis.attribution import FEWEST_EVENTS, Groups
from monitor.analysis.diagnosis.findings import Kind
from monitor.analysis.diagnosis.topics import topics
from monitor.analysis.diagnosis.traffic_sample import TrafficSample
from monitor.analysis.segments import segment_value
from monitor.store import browsing

_KEYS_AN_EVENT, _MOST_KEYS, _DOCUMENTS_AN_EVENT, _MOST_VALUES = 100, 50, 50, 500
_MOST_LISTED = 20
_PREFERENCE: dict[Kind, float] = {"variant": 4, "segment": 2, "document": 0, "topic": 0}


@dataclass(frozen=True, slots=True)
class Candidate:
    kind: Kind
    key: str
    value: str  # Empty for a topic, whose words are read only if it is shown.
    rows: Sequence[int]
    listed: bool  # It is shown among the changes even if it is no suspect.


def candidates(db: Database, sample: TrafficSample, segment_by: Sequence[str]) -> list[Candidate]:
    variants: defaultdict[str, list[int]] = defaultdict(list)
    documents: defaultdict[str, list[int]] = defaultdict(list)
    metadata: defaultdict[str, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    retrieved = browsing.documents(db, [row.seq for row in sample.rows])
    spelt = lru_cache(maxsize=None, typed=True)(segment_value)
    for index, row in enumerate(sample.rows):
        if row.variant:
            variants[spelt(row.variant) or ""].append(index)
        for name in retrieved.get(row.seq, [])[:_DOCUMENTS_AN_EVENT]:
            documents[name].append(index)
        for key, given in islice(json.loads(row.metadata).items(), _KEYS_AN_EVENT):
            if key != "variant" and not isinstance(given, list | dict) and (value := spelt(given)):
                metadata[key][value].append(index)
    during = sample.during.tolist()
    by_key = {
        key: found
        for key, values in metadata.items()
        if (found := list(_frequent("segment", key, values, during, listed=key in segment_by)))
    }
    # Keys that hold ids have no frequent value, and so use up none of the bound.
    keys = heapq.nlargest(
        _MOST_KEYS, by_key, key=lambda key: (key in segment_by, sum(len(each.rows) for each in by_key[key]))
    )
    return [
        *_frequent("variant", "variant", variants, during, listed=True),
        *(each for key in keys for each in by_key[key]),
        *_frequent("document", "document", documents, during, listed=False),
        *(Candidate("topic", "topic", "", rows, listed) for rows, listed in topics(db, sample)),
    ]


def as_groups(found: Sequence[Candidate], sample: TrafficSample, *, of_retrieval: bool) -> Groups:
    """The chance of a false suspect is split evenly among kinds, then among keys, then among values.

    Where a topic and a document go together, bad contexts point to the topic, unless the document is new.
    """
    values = Counter((each.kind, each.key) for each in found)
    keys = Counter(kind for kind, _ in values)
    members = csr_array(
        (
            np.ones(sum(len(each.rows) for each in found)),
            np.concatenate([each.rows for each in found]),
            np.cumsum([0, *(len(each.rows) for each in found)]),
        ),
        shape=(len(found), len(sample.rows)),
    )
    is_new = members @ sample.before.astype(np.float64) == 0
    is_document = np.array([each.kind == "document" for each in found])
    is_topic = np.array([each.kind == "topic" for each in found])
    return Groups(
        members,
        looks=np.array([len(keys) * keys[each.kind] * values[each.kind, each.key] for each in found], float),
        is_release=np.array([each.kind == "variant" for each in found]),
        preference=np.array([_PREFERENCE[each.kind] for each in found])
        + is_topic * float(of_retrieval)
        + is_document * np.where(is_new | (not of_retrieval), 1.5, 0),
    )


def _frequent(
    kind: Kind, key: str, values: Mapping[str, list[int]], during: Sequence[bool], *, listed: bool
) -> Iterator[Candidate]:
    """The values with most events during the fall. The choice looks at no score, so it biases no test."""
    sizes = {
        value: sum(map(during.__getitem__, rows))
        for value, rows in values.items()
        if listed or len(rows) >= FEWEST_EVENTS
    }
    for rank, value in enumerate(heapq.nlargest(_MOST_VALUES, sizes, key=sizes.__getitem__)):
        shown = listed and rank < _MOST_LISTED
        if shown or sizes[value] >= FEWEST_EVENTS:
            yield Candidate(kind, key, value, values[value], shown)
