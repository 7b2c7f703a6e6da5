"""Documents that go with unfaithful answers, and documents that are retrieved but never used."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats
from sqlite_utils import Database

from monitor.analysis.cases.selection import is_unanswered
from monitor.events.event import Event, document_names
from monitor.judges.text.words import FUNCTION_WORDS, spaced
from monitor.stats.rates import Interval, Labelled, labels_only_rate
from monitor.store import answer_groups, texts
from monitor.store.analysis.rollups import Row

_UNFAITHFUL = 0.5
_FEWEST_ANSWERS = 3
_LEAST_EXCESS = 0.1  # Over the share of unfaithful answers elsewhere.
_MOST_LISTED, _MOST_TESTED = 20, 50
_FEWEST_CHECKS, _MOST_CHECKS, _MOST_EVENTS_CHECKED = 10, 60, 800
_HARDLY_EVER = 0.05
_EXCERPT_LENGTH, _MOST_CHARACTERS_READ = 240, 2_500_000
_WORD = re.compile(r"\w+")

Retrieved = Mapping[int, Sequence[str]]  # The names of each event's documents.


@dataclass(frozen=True, slots=True, kw_only=True)
class UnfaithfulDocument:
    name: str
    excerpt: str | None  # None once the texts have expired.
    answers: int  # Repeats of a question count once.
    group: str  # The id of those answers.
    unfaithful: int
    rate: Interval
    elsewhere: float  # The share of unfaithful answers where no listed document was retrieved.
    always_with: list[str]  # Documents that the data cannot tell from this one.


@dataclass(frozen=True, slots=True, kw_only=True)
class UnusedDocument:
    name: str
    excerpt: str | None
    retrieved: int
    group: str  # The id of those answers.
    checked: int  # The answers that were read for it.
    used: int


def unfaithful_documents(
    db: Database, rows: Sequence[Row], retrieved: Retrieved, faithfulness: Mapping[int, float], alpha: float
) -> list[UnfaithfulDocument]:
    """Surest first. Each is tested without the answers of those before it, which clears a mere bystander."""
    judged = [row.seq for row in _distinct(rows) if row.seq in faithfulness and retrieved.get(row.seq)]
    bad = {seq for seq in judged if faithfulness[seq] < _UNFAITHFUL}
    members = {name: set(seqs) for name, seqs in _members(judged, retrieved, _FEWEST_ANSWERS).items()}
    left, level = set(judged), alpha / max(1, len(members))
    blamed: list[tuple[str, set[int], list[str]]] = []
    while len(blamed) < _MOST_LISTED and (name := _most_suspect(members, left, bad, level)):
        own = members.pop(name) & left
        twins = [other for other in retrieved[min(own)] if members.get(other, set()) & left == own]
        blamed.append((name, own, twins))
        left -= own
    found = []
    for name, own, twins in blamed:
        verdicts = np.array([seq in bad for seq in own], dtype=np.float64)
        found.append(
            UnfaithfulDocument(
                name=name,
                excerpt=_excerpt(db, name, max(own & bad)),
                answers=len(own),
                group=answer_groups.save(db, own),
                unfaithful=len(own & bad),
                rate=labels_only_rate(Labelled(verdicts, verdicts, np.ones(len(own))), alpha),
                elsewhere=len(left & bad) / max(1, len(left)),
                always_with=twins,
            )
        )
    return found


def _most_suspect(members: Mapping[str, set[int]], left: set[int], bad: set[int], level: float) -> str | None:
    """The document with the least p-value in Fisher's exact test, if that is under `level`."""
    bad = bad & left
    counts = {name: count for name, seqs in members.items() if (count := len(seqs & bad)) >= _FEWEST_ANSWERS}
    names = list(counts)
    hits, sizes = np.array([*counts.values()]), np.array([len(members[name] & left) for name in names])
    excess = hits / sizes - (len(bad) - hits) / np.maximum(1, len(left) - sizes)
    # The exact test is slow, so its z-score picks the documents to test, and ranks those whose p underflows.
    order = np.argsort(-excess * np.sqrt(sizes * (len(left) - sizes)), kind="stable")
    tested = order[excess[order] >= _LEAST_EXCESS][:_MOST_TESTED]
    if not len(tested):
        return None
    p_values = stats.hypergeom.sf(hits[tested] - 1, len(left), len(bad), sizes[tested])
    return names[int(tested[p_values.argmin()])] if p_values.min() <= level else None


def unused_documents(
    db: Database, rows: Sequence[Row], retrieved: Retrieved, relevance: Mapping[int, float], alpha: float
) -> list[UnusedDocument]:
    """The most retrieved first. Each is used so much less than documents usually are that it is no chance."""
    judged = {
        row.seq: row for row in _distinct(rows) if row.seq in relevance and row.retrieval_status == "ok"
    }
    members = _members(list(judged), retrieved, _FEWEST_CHECKS)
    sample: set[int] = set()
    tested = []
    for name in sorted(members, key=lambda name: -len(members[name])):
        if len(sample) >= _MOST_EVENTS_CHECKED:
            break
        unread = [seq for seq in members[name] if seq not in sample]
        if (wanted := _MOST_CHECKS - len(members[name]) + len(unread)) > 0:
            sample.update(unread[:: max(1, len(unread) // wanted)][:wanted])
        tested.append(name)
    checked, used = _uses(texts.load_events(db, sample), judged, retrieved, relevance)
    usual = used.total() / max(1, checked.total())
    # Where few of its answers tell anything, those few may be just its refusals.
    told = [name for name in tested if 2 * checked[name] >= min(_MOST_CHECKS, len(members[name]))]
    rare = [name for name in told if used[name] <= _HARDLY_EVER * checked[name]]
    chances = stats.binom.cdf([used[name] for name in rare], [checked[name] for name in rare], usual)
    unused = [rare[index] for index in np.flatnonzero(chances * len(tested) <= alpha)]
    every = _members([row.seq for row in rows], retrieved, _FEWEST_CHECKS)
    return [
        UnusedDocument(
            name=name,
            excerpt=_excerpt(db, name, members[name][-1]),
            retrieved=len(every[name]),
            group=answer_groups.save(db, every[name]),
            checked=checked[name],
            used=used[name],
        )
        for name in sorted(unused, key=lambda name: -len(every[name]))[:_MOST_LISTED]
    ]


def _uses(
    events: Mapping[int, Event], rows: Mapping[int, Row], retrieved: Retrieved, relevance: Mapping[int, float]
) -> tuple[Counter[str], Counter[str]]:
    """How many answers were read for each document, and how many of those drew on it."""
    checked, used = Counter[str](), Counter[str]()
    words_of: dict[str, set[str]] = {}
    characters = 0
    for seq, event in reversed([*events.items()]):
        if characters > _MOST_CHARACTERS_READ:
            break
        if is_unanswered(rows[seq], relevance[seq]):
            checked.update(retrieved[seq])
            continue
        passages = list(_passages(event))
        for _, text in passages:
            if text not in words_of:
                words_of[text], characters = _words(text), characters + len(text)
        characters += len(event.answer)
        # A bare "Yes." draws on what matches its question. If nothing matches either, it tells nothing.
        for said in map(_words, (event.answer, event.standalone_query)):
            overlaps = [(name, len(said & words_of[text])) for name, text in passages]
            if best := max((overlap for _, overlap in overlaps), default=0):
                checked.update(retrieved[seq])
                used.update({name for name, overlap in overlaps if 2 * overlap >= best})
                break
    return checked, used


def _distinct(rows: Sequence[Row]) -> list[Row]:
    """The latest event of each question and its contexts, as its repeats are no new evidence."""
    return sorted({(row.query_hash, row.contexts_hash): row for row in rows}.values())


def _members(seqs: Sequence[int], retrieved: Retrieved, fewest: int) -> dict[str, list[int]]:
    members = defaultdict(list)
    for seq in seqs:
        for name in retrieved.get(seq, ()):
            members[name].append(seq)
    return {name: found for name, found in members.items() if len(found) >= fewest}


def _passages(event: Event) -> Iterator[tuple[str, str]]:
    """Each context with its document's name. Nothing, if the ids do not pair up with the contexts."""
    names = document_names(event.contexts, event.context_ids)
    if event.contexts and len(names) == len(event.contexts):
        yield from zip(names, event.contexts, strict=True)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(spaced(text).casefold())) - FUNCTION_WORDS


def _excerpt(db: Database, name: str, seq: int) -> str | None:
    passages = (each for event in texts.load_events(db, [seq]).values() for each in _passages(event))
    return next((text[:_EXCERPT_LENGTH] for own, text in passages if own == name), None)
