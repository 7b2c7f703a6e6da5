"""The labelled events that judges are trained and tested on, from a file or the database."""

import hashlib
from dataclasses import replace
from pathlib import Path

from sqlite_utils import Database

from monitor.config.events import EventSettings
from monitor.errors import InputError
from monitor.events.event import ANSWER_FAITHFULNESS, Event, Rejection
from monitor.events.files.reader import read_events
from monitor.store import events as stored_events
from monitor.store import judges, labels, texts, verdicts

GOLD_KEPT = 100
LABELLED_BY = "labelled_by_model"  # The metadata key that marks a row as model-labelled.


def read_all(path: Path, settings: EventSettings | None = None) -> list[Event]:
    events = []
    for position, event in read_events(path, settings or EventSettings(), strict_labels=True):
        if isinstance(event, Rejection):
            raise InputError(f"{path}, {position}: {event.reason}")
        events.append(event)
    return events


def read_labelled(path: Path, settings: EventSettings | None = None) -> list[Event]:
    events = read_all(path, settings)
    if not any(event.labels for event in events):
        raise InputError(f"{path} has no labels: give rows a label such as answer_faithfulness, 0 or 1")
    return events


def gold_events(db: Database, dimension: str) -> list[Event]:
    """The labelled events whose text is still stored, except those with a tied vote."""
    votes = (vote for app in stored_events.apps(db) for vote in labels.votes(db, app, dimension))
    return _events(db, dimension, {vote.seq: vote.value for vote in votes})


def training_events(db: Database, dimension: str) -> list[Event]:
    """Events whose labels no estimate uses, and the part of the gold set that can be spared.

    Each app keeps half of its gold, and at least `GOLD_KEPT` rows, for estimates and `judge eval`."""
    spared = []
    gold = gold_events(db, dimension)
    for app in stored_events.apps(db):
        own = sorted((event for event in gold if event.app == app), key=_shuffle_key)
        cut = max(0, min(len(own) // 2, len(own) - GOLD_KEPT))
        spared += [event for event in own[:cut] if event.query != own[cut].query]
    return [*_events(db, dimension, judges.side_labels(db, dimension)), *spared]


def verdict_events(db: Database, dimension: str) -> list[Event]:
    """Half of the events that only an LLM has judged. The other half stays in the estimates."""
    said = verdicts.of_events(db, set(verdicts.judged(db)) - judges.side_labels(db, dimension).keys())
    rows = []
    for seq, event in texts.load_events(db, said).items():
        verdict, metadata = said[seq], {**event.metadata, LABELLED_BY: said[seq].model}
        if dimension == ANSWER_FAITHFULNESS:
            # A new redaction rule may have moved the words in the answer that the LLM saw.
            exact = (each for each in verdict.unsupported if event.answer[each.start : each.end] == each.text)
            metadata["unsupported_spans"] = [[each.start, each.end] for each in exact]
        if dimension in verdict.labels and _shuffle_key(event)[-1] % 2:
            rows.append(replace(event, labels={dimension: verdict.labels[dimension]}, metadata=metadata))
    return rows


def _shuffle_key(event: Event) -> bytes:
    return hashlib.blake2b(event.query.encode(), person=b"training").digest()


def _events(db: Database, dimension: str, shares: dict[int, float]) -> list[Event]:
    events = texts.load_events(db, (seq for seq, share in shares.items() if share != labels.TIE))
    return [replace(event, labels={dimension: round(shares[seq])}) for seq, event in events.items()]
