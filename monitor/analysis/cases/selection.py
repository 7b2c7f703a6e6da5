"""Choosing answers by the filters that Worst answers, its downloads and `export` share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from sqlite_utils import Database

from monitor.analysis.cases.lists import Show
from monitor.analysis.cases.topics import on_topic
from monitor.analysis.diagnosis.cause import GOOD_CONTEXTS
from monitor.analysis.diagnosis.review import explained, fall_period
from monitor.analysis.incidents import find_incident
from monitor.analysis.segments import segments_of
from monitor.config import Settings
from monitor.errors import InputError
from monitor.events.event import ANSWER_FAITHFULNESS, CONTEXT_RELEVANCE
from monitor.store import answer_groups, browsing, labels
from monitor.store.analysis import rollups
from monitor.store.analysis.rollups import Row
from monitor.store.intake import reported
from monitor.store.scores import dimensions
from monitor.times import Period

EVENTS_READ = 20_000  # By a page, however many the period holds.
_WORST_SHARE = 0.1
_SEARCHED_LENGTH = 4_000


class Filters(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_max_length=1_000)

    app: str = ""
    incident: int | None = None  # It gives the app, the period and, unless one is named, the dimension.
    group: str = ""  # The id of the answers behind a count. It gives the app.
    dimension: str = ANSWER_FAITHFULNESS
    segment: str = ""
    document: str = ""
    topic: str = ""
    since: float | None = None
    until: float | None = None
    search: str = ""
    show: Show = "worst"

    @model_validator(mode="before")
    @classmethod
    def _whole_group(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A gap's id is that of a group, and a group is listed whole unless `show` says otherwise."""
        given = {"group" if name == "gap" else name: value for name, value in given.items()}
        return {"show": "all"} | given if given.get("group") else given


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    app: str
    dimension: str
    events: int  # How many were ranked.
    period: Period | None  # The time that the events read span.
    has_older: bool  # The period holds more events than were read.
    seqs: list[int]  # Lowest score first, and then those without one.
    scores: Mapping[int, float]


def select(
    db: Database, settings: Settings, app: str, filters: Filters, most: int = EVENTS_READ
) -> Selection:
    """Filters the period's latest `most` events. An incident or a group in them overrides `app`."""
    dimension, start, end = filters.dimension, filters.since or -math.inf, filters.until or math.inf
    if filters.incident is not None:
        (incident,) = explained(db, settings, [find_incident(db, settings.analysis, filters.incident)])
        if filters.app not in ("", incident.app):
            raise InputError(f"incident {filters.incident} is of the app {incident.app}")
        began, ended = fall_period(db, incident)
        app, start, end = incident.app, max(start, began), min(end, ended)
        if "dimension" not in filters.model_fields_set:
            dimension = incident.dimension or CONTEXT_RELEVANCE
    if dimension not in (known := dimensions(db, settings.own_dimensions)):
        raise InputError(f"there is no such dimension: choose from {', '.join(known)}")
    app, seqs = _candidates(db, app, filters, dimension, (start, end), most + 1)
    has_older, seqs = len(seqs) > most, seqs[:most]
    ends = rollups.rows_of(db, seqs[:1] + seqs[-1:])
    seqs = _narrowed(db, seqs, filters)
    scores = browsing.score_values(db, seqs, dimension)
    listed = _matching(db, app, _chosen(db, seqs, scores, filters.show), filters.search.strip())
    return Selection(
        app=app,
        dimension=dimension,
        events=len(seqs),
        period=(ends[0].timestamp, ends[-1].timestamp) if ends else None,
        has_older=has_older,
        seqs=sorted(set(listed), key=lambda seq: (scores.get(seq, math.inf), -seq)),
        scores=scores,
    )


def _candidates(
    db: Database, app: str, filters: Filters, dimension: str, period: Period, most: int
) -> tuple[str, list[int]]:
    """The app and its latest events. Groups and labels are looked up, so no newer traffic crowds them out."""
    known = []
    if filters.group:
        app, members = answer_groups.load(db, filters.group)
        if filters.app not in ("", app):
            raise InputError(f"that gap or group is of the app {app}")
        known.append(set(members))
    if filters.show == "labelled_bad":
        known.append(set(labels.labelled_bad(db, app, dimension)))
    if not known:
        return app, browsing.latest_seqs(db, app, period, most)
    rows = reversed(rollups.rows_of(db, list(set.intersection(*known))))
    return app, [row.seq for row in rows if period[0] <= row.timestamp <= period[1]][:most]


def is_unanswered(row: Row, context_relevance: float | None) -> bool:
    """Whether it was refused or found no useful context. A retriever that failed says nothing of either."""
    useless = row.context_count == 0 or (context_relevance is not None and context_relevance < GOOD_CONTEXTS)
    return row.retrieval_status == "ok" and bool(row.refusal or useless)


def _narrowed(db: Database, seqs: list[int], filters: Filters) -> list[int]:
    if filters.topic.strip():  # First, as a topic is told apart from the rest of the traffic.
        seqs = on_topic(db, seqs, filters.topic)
    if filters.segment:
        keys = [filters.segment.partition("=")[0]]
        seqs = [row.seq for row in rollups.rows_of(db, seqs) if filters.segment in segments_of(row, keys)]
    if document := filters.document.strip():
        seqs = [seq for seq, names in browsing.documents(db, seqs).items() if document in names]
    return seqs


def _chosen(db: Database, seqs: list[int], scores: Mapping[int, float], show: Show) -> list[int]:
    if show == "worst_with_good_contexts":
        contexts = browsing.score_values(db, seqs, CONTEXT_RELEVANCE)
        scores = {seq: score for seq, score in scores.items() if contexts.get(seq, 0) >= GOOD_CONTEXTS}
    if show.startswith("worst"):
        return _lowest(scores)
    if show == "bad_feedback":
        return [seq for seq, feedback in reported.of_events(db, seqs, "feedback").items() if feedback < 0.5]
    if show in ("slowest", "costliest"):
        amounts = reported.of_events(db, seqs, "latency" if show == "slowest" else "cost")
        return _lowest({seq: -amount for seq, amount in amounts.items()})
    if show in ("all", "labelled_bad"):
        return seqs
    rows = rollups.rows_of(db, seqs)
    if show == "refusals":
        return [row.seq for row in rows if row.refusal]
    if show == "unanswered":
        contexts = browsing.score_values(db, seqs, CONTEXT_RELEVANCE)
        return [row.seq for row in rows if is_unanswered(row, contexts.get(row.seq))]
    return [row.seq for row in rows if row.retrieval_failed]


def _lowest(values: Mapping[int, float]) -> list[int]:
    """The events with the lowest tenth of the values."""
    ranked = sorted(values, key=lambda seq: (values[seq], -seq))
    return ranked[: math.ceil(_WORST_SHARE * len(ranked))]


def _matching(db: Database, app: str, seqs: Sequence[int], search: str) -> Sequence[int]:
    """The events whose query or answer holds every word, and any event whose id is `search`."""
    if not search:
        return seqs
    words = search.casefold().split()
    folded = (
        (seq, f"{query}\n{answer}".casefold())
        for seq, query, answer in browsing.openings(db, seqs, _SEARCHED_LENGTH)
    )
    found = [seq for seq, text in folded if all(word in text for word in words)]
    target = labels.find_target(db, app, search, "traffic")
    return [*found, target.seq] if target else found
