"""The worst answers of a period, and single events."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from pydantic import Field
from sqlite_utils import Database

from monitor.analysis.cases.export import Format, Names, records
from monitor.analysis.cases.selection import EVENTS_READ, Filters, Selection, select
from monitor.errors import NotFoundError
from monitor.evaluators.contract import Verdict
from monitor.events.event import Event, Turn
from monitor.judges.judgement import Score
from monitor.store import browsing, labels, texts, verdicts
from monitor.store.analysis import rollups
from monitor.store.analysis.rollups import Row
from monitor.store.labelling import comments
from monitor.web.views.parameters import Number, PersonParameters, Text, Time
from monitor.web.views.scope import Scope


class _FilterParameters(Filters, PersonParameters):
    since: Time | None = None
    until: Time | None = None


class AnswersParameters(_FilterParameters):
    offset: Number = 0
    limit: int = Field(default=20, ge=1, le=100)


class ExportParameters(_FilterParameters):
    format: Format = "jsonl"
    fields: Names = "ragas"


class EventParameters(PersonParameters):
    id: Text


@dataclass(frozen=True, slots=True)
class Texts:
    query: str
    answer: str
    contexts: tuple[str, ...] | None
    context_ids: tuple[str, ...] | None
    history: tuple[Turn, ...]
    instructions: str | None
    retrieval_query: str | None
    reference: str | None

    @classmethod
    def of(cls, event: Event) -> "Texts":
        return cls(*(getattr(event, field.name) for field in fields(cls)))


@dataclass(frozen=True, kw_only=True)
class Answer(browsing.Facts):
    texts: Texts | None  # None once they have expired, or if they were never stored.
    scores: Mapping[str, Score]
    verdict: Verdict | None = None
    labels: list[dict[str, Any]]
    comments: dict[str, str]  # What people wrote beside their labels, by annotator.
    repeats: int = 1  # How many listed events have this question and score.


def worst_answers(
    db: Database, scope: Scope, asked: AnswersParameters, most: int = EVENTS_READ
) -> dict[str, Any]:
    """One page of a list in which the `matching` answers make `total` entries, as repeats are joined."""
    chosen, hidden = _selected(db, scope, asked, most)
    entries = _collapsed(rollups.rows_of(db, chosen.seqs), chosen.scores)
    shown = dict(entries[asked.offset : asked.offset + asked.limit])
    return {
        "app": chosen.app,
        "dimension": chosen.dimension,
        "events": chosen.events,
        "period": chosen.period,
        "has_older": chosen.has_older,
        "matching": len(chosen.seqs),
        "with_text": len(texts.still_stored(db, chosen.seqs)),  # Those that a download holds.
        "total": len(entries),
        "answers": [
            replace(each, repeats=shown[seq]) for seq, each in _answers(db, list(shown), hidden).items()
        ],
    }


def exported_answers(db: Database, scope: Scope, asked: ExportParameters) -> list[dict[str, Any]]:
    """Every page of the list, with each repeat of a question."""
    chosen, _ = _selected(db, scope, asked)
    return list(records(db, chosen.seqs, asked.fields))


def one_event(db: Database, scope: Scope, asked: EventParameters) -> Answer:
    target = labels.find_target(db, scope.app, asked.id, "traffic")
    if not target or not (found := _answers(db, [target.seq], scope.votes_hidden(db, scope.app))):
        raise NotFoundError("no event of this app has that id: it may have expired, or been forgotten")
    return found[target.seq]


def _selected(
    db: Database, scope: Scope, asked: Filters, most: int = EVENTS_READ
) -> tuple[Selection, set[int]]:
    """The list, and the events whose votes are hidden. A list of bad labels would give those away."""
    chosen = select(db, scope.settings, scope.app, asked, most)
    hidden = scope.votes_hidden(db, chosen.app)
    if asked.show == "labelled_bad":
        chosen = replace(chosen, seqs=[seq for seq in chosen.seqs if seq not in hidden])
    return chosen, hidden


def _answers(db: Database, seqs: Sequence[int], hidden: set[int]) -> dict[int, Answer]:
    """The events that are still stored, in the order given. The `hidden` ones lack what others said."""
    facts, events = browsing.facts(db, seqs), texts.load_events(db, seqs)
    scores, said = browsing.judgements(db, seqs), verdicts.of_events(db, seqs)
    return {
        seq: Answer(
            **vars(row),
            texts=Texts.of(events[seq]) if seq in events else None,
            scores=scores.get(seq, {}),
            labels=[
                each
                for each in browsing.labels_on(db, row.app, row.id)
                if each["picked"] or seq not in hidden
            ],
            verdict=None if seq in hidden else said.get(seq),
            comments={
                name: said
                for (name, settled), said in comments.on_event(db, seq).items()
                if settled == comments.OWN_LABELS and seq not in hidden
            },
        )
        for seq in seqs
        if (row := facts.get(seq))
    }


def _collapsed(rows: Sequence[Row], scores: Mapping[int, float]) -> list[tuple[int, int]]:
    """Groups events by question and score. Returns each group's newest event and size, worst first."""
    keys = {row.seq: (round(scores.get(row.seq, math.inf), 4), row.query_hash) for row in rows}
    counts, newest = Counter(keys.values()), {key: seq for seq, key in keys.items()}
    ranked = sorted(newest.values(), key=lambda seq: (scores.get(seq, math.inf), -seq))
    return [(seq, counts[keys[seq]]) for seq in ranked]
