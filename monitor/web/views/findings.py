"""Drift, second opinions, baselines and the knowledge base's faults, as the analysis gives them."""

import math
from dataclasses import dataclass, replace
from typing import Any

from sqlite_utils import Database

from monitor.analysis import chosen_baseline
from monitor.analysis.cases.documents import (
    UnfaithfulDocument,
    UnusedDocument,
    unfaithful_documents,
    unused_documents,
)
from monitor.analysis.cases.gaps import Gap, knowledge_gaps
from monitor.analysis.chosen_baseline import Acceptance, accept_baseline, set_baseline
from monitor.analysis.drift.check import explain_drift
from monitor.audits.agreement import Opinions, which_to_believe
from monitor.events.event import ANSWER_FAITHFULNESS, CONTEXT_RELEVANCE
from monitor.store import answer_groups, browsing
from monitor.store.analysis import baselines, rollups
from monitor.store.analysis.baselines import Baseline
from monitor.store.database import transaction
from monitor.times import Period
from monitor.web.auth.access import RefusalError
from monitor.web.views.parameters import Number, Parameters, PersonParameters, Time
from monitor.web.views.scope import Scope

_EVENTS_READ = 10_000


class PeriodParameters(PersonParameters):
    start: Time
    end: Time


class AcceptParameters(PersonParameters):
    replaces: Number | None = None  # The version that must be in force, so that a repeat changes nothing.


def drift(db: Database, scope: Scope, _: Parameters) -> dict[str, Any]:
    found = explain_drift(db, scope.app)
    for topic in found["topics"]:
        stored = browsing.facts(db, topic["seqs"])
        topic |= {"group": answer_groups.save(db, stored), "questions": len(stored)}
    return found


def opinions(db: Database, scope: Scope, _: Parameters) -> Opinions:
    found = next(iter(which_to_believe(db, scope.app)), Opinions(scope.app, (), (), (), ()))
    hidden = scope.votes_hidden(db, scope.app)
    shown = (replace(each, label=None) if each.seq in hidden else each for each in found.disagreements)
    return replace(found, disagreements=tuple(shown))


def baseline_versions(db: Database, scope: Scope, _: Parameters) -> list[Baseline]:
    """The app's baselines, newest first. The first is the one in force."""
    return [each for each in reversed(baselines.versions(db)) if each.app == scope.app]


def choose_period(db: Database, scope: Scope, asked: PeriodParameters) -> Baseline:
    return set_baseline(db, scope.settings.analysis, scope.app, (asked.start, asked.end), scope.annotator)


def accept_new_normal(db: Database, scope: Scope, asked: AcceptParameters) -> Baseline:
    with transaction(db):
        current = baselines.current(db, scope.app)
        if asked.replaces not in (None, version := current.version if current else 0):
            raise RefusalError(409, f"nothing was changed, as the baseline is now version {version}")
        return accept_baseline(db, scope.settings, scope.app, scope.annotator)


def preview_acceptance(db: Database, scope: Scope, _: Parameters) -> Acceptance:
    return chosen_baseline.preview_acceptance(db, scope.settings, scope.app)


class DocumentsParameters(Parameters):
    since: Time | None = None
    until: Time | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Documents:
    events: int
    period: Period | None  # The time that the events read span.
    has_older: bool
    documents: int  # How many distinct ones those events retrieved.
    gaps: list[Gap]
    unfaithful: list[UnfaithfulDocument]
    unused: list[UnusedDocument]


def documents(db: Database, scope: Scope, asked: DocumentsParameters) -> Documents:
    """What the knowledge base lacks, and which of its documents do harm or no good."""
    period = (asked.since or -math.inf, asked.until or math.inf)
    latest = browsing.latest_seqs(db, scope.app, period, _EVENTS_READ + 1)
    rows = [row for row in rollups.rows_of(db, latest[:_EVENTS_READ]) if row.refusal is not None]
    seqs, alpha = [row.seq for row in rows], scope.settings.analysis.alpha
    retrieved = browsing.documents(db, seqs)
    relevance = browsing.score_values(db, seqs, CONTEXT_RELEVANCE)
    faithfulness = browsing.score_values(db, seqs, ANSWER_FAITHFULNESS)
    return Documents(
        events=len(rows),
        period=(rows[0].timestamp, rows[-1].timestamp) if rows else None,
        has_older=len(latest) > _EVENTS_READ,
        documents=len({name for names in retrieved.values() for name in names}),
        gaps=knowledge_gaps(db, rows, relevance),
        unfaithful=unfaithful_documents(db, rows, retrieved, faithfulness, alpha),
        unused=unused_documents(db, rows, retrieved, relevance, alpha),
    )
