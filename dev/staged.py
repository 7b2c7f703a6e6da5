"""Seeded incidents whose culprit is known, among things that are meant to mislead.

Every app has tenants and topics that were always worse, a popular document beside the others, metadata that
holds ids and the time of day, and in half of the runs a harmless release some hours before the fall.
"""

from dataclasses import dataclass

import numpy as np

from dev import simulated
from dev.simulated import HOUR, MONDAY
from monitor.analysis.diagnosis.review import explained, review
from monitor.analysis.engine import Engine
from monitor.analysis.incidents import incidents_of
from monitor.config import Settings
from monitor.events.event import DIMENSIONS, Event
from monitor.judges.judgement import Judgement, Score
from monitor.store import scores
from monitor.store.database import transaction
from monitor.store.intake import queue

WITH_CULPRIT = ("release", "canary", "document", "tenant", "topic", "outage", "labels only")
KINDS = (*WITH_CULPRIT, "no culprit")
SUBJECTS = ("refund", "warranty", "delivery", "invoice", "password", "battery", "voucher", "saddle")
# A window of a second turns off the checks for drift, which start no incident and would take most time.
SETTINGS = Settings.model_validate(
    {"analysis": {"windows": ["7d"], "step": "30m", "baseline_events": 1_000}, "drift": {"max_age": "1s"}}
)
_FILLERS = ("please", "today", "urgent", "help", "question", "again", "problem", "order", "account", "status")
_TENANTS, _DOCUMENTS_A_SUBJECT, _WIDTH = 12, 6, 32
_CONTEXTS, _FAITHFUL, _RELEVANT = range(3)


@dataclass
class Staged:
    began_at: float
    cause: str
    culprit: tuple[str, str] | None  # A topic's value is a word that its name must hold.

    def is_culprit(self, suspect):
        key, value = self.culprit
        return suspect.key == key and (
            value == suspect.value.split(", ")[0] if key == "topic" else value == suspect.value
        )


def stage(db, kind, seed, *, per_hour=200):
    """Stores some hours of healthy traffic and then a fall, analyses it, and returns what was staged."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    calm, hours = rng.uniform(6, 7), rng.uniform(4, 6)
    recovers = kind != "labels only" and rng.random() < 0.3
    span = calm + hours + 3 * recovers
    count = round(span * per_hour)
    hour = np.sort(rng.uniform(0, span, count))
    falling = (hour >= calm) & (hour < calm + hours)

    tenant_shares, subject_shares = _shares(_TENANTS), _shares(len(SUBJECTS))
    tenants = rng.choice(_TENANTS, count, p=tenant_shares)
    subjects = rng.choice(len(SUBJECTS), count, p=subject_shares)
    own = (
        np.argsort(rng.random((count, _DOCUMENTS_A_SUBJECT)))[:, :3]
        + _DOCUMENTS_A_SUBJECT * subjects[:, None]
    )
    stray = rng.integers(len(SUBJECTS) * _DOCUMENTS_A_SUBJECT, size=(count, 1))
    documents, popular = np.hstack([own, stray]), rng.random(count) < 0.4
    regions = rng.choice(["eu", "us", "asia"], count)
    variants = np.full(count, "v1", dtype=object)
    if rng.random() < 0.5:
        variants[hour > calm - rng.uniform(1, 4)] = "v1.1"

    cause, dimension, loss = "generation", _FAITHFUL, rng.uniform(0.55, 0.8)
    failed = rng.random(count) < 0.01
    hit, culprit = falling, None
    if kind in ("release", "canary"):
        progress = (hour - calm) / hours
        share = np.select([progress < 0.2, progress < 0.35], [0.05, 0.3], 1) if kind == "canary" else 1
        hit, loss, culprit = falling & (rng.random(count) < share), rng.uniform(0.25, 0.5), ("variant", "v2")
        variants[hit] = "v2"
    elif kind == "document":
        bad = rng.integers(_DOCUMENTS_A_SUBJECT)
        has_it = (documents == bad).any(axis=1)
        popular |= has_it
        hit, loss, culprit = falling & has_it, rng.uniform(0.75, 0.95), ("document", f"doc-{bad}")
    elif kind in ("tenant", "labels only"):
        bad = rng.integers(2) if kind == "tenant" else 0
        hit, culprit = falling & (tenants == bad), ("tenant", f"tenant-{bad}")
        if kind == "tenant" and rng.random() < 0.5:
            cause, dimension = "retrieval", _CONTEXTS
    elif kind == "topic":
        bad = rng.integers(2)
        hit, culprit = falling & (subjects == bad), ("topic", SUBJECTS[bad])
        cause, dimension = "retrieval", _CONTEXTS
    elif kind == "outage":  # Of everything, where the right answer is the cause alone, or of one region.
        cause, loss = "retrieval", 0
        if rng.random() < 0.5:
            hit, culprit = falling & (regions == "eu"), ("region", "eu")
        failed |= hit & (rng.random(count) < rng.uniform(0.7, 1))
    else:
        loss = rng.uniform(0.2, 0.45)
        if rng.random() < 0.5:
            cause, dimension = "retrieval", _CONTEXTS

    usual = (
        0.93 - 0.2 * (tenants == rng.integers(_TENANTS)) - 0.15 * (subjects == rng.integers(len(SUBJECTS)))
    )
    healthy = rng.random((count, 3)) < usual[:, None]
    labels, spoilt = healthy.copy(), hit & (rng.random(count) < loss)
    labels[spoilt, dimension] = False
    if dimension == _CONTEXTS:
        labels[spoilt & (rng.random(count) < 0.5), _FAITHFUL] = False
    labels[failed, _RELEVANT] = False
    given = simulated.judge(rng, (healthy if kind == "labels only" else labels) * 1.0, 0.95, "calibrated")
    given[failed, _CONTEXTS], given[failed, _FAITHFUL] = 0, np.nan
    vectors = rng.normal(size=(len(SUBJECTS), _WIDTH))[subjects] + rng.normal(size=(count, _WIDTH))

    events = _events(rng, hour, variants, tenants, regions, subjects, documents, popular, failed)
    seqs = _store(db, events, given, failed, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    if kind == "labels only":
        drawn = rng.random(count) < 0.4
        simulated.store_draws(db, seqs[drawn], 0.4)
        simulated.store_labels(db, seqs[drawn], labels[drawn] * 1)
    simulated.analyse(Engine(db, SETTINGS), MONDAY + HOUR * span, final=True)
    review(db, SETTINGS, final=True)
    return Staged(MONDAY + HOUR * calm, cause, culprit)


def found_incidents(db):
    return explained(db, SETTINGS, incidents_of(db, SETTINGS.analysis))


def _shares(count):
    return (weights := 1 / np.arange(2, count + 2) ** 1.5) / weights.sum()


def _events(rng, hour, variants, tenants, regions, subjects, documents, popular, failed):
    count = len(hour)
    users, mobile = rng.integers(150, size=count).tolist(), (rng.random(count) < 0.3).tolist()
    fillers, documents = rng.choice(_FILLERS, (count, 2)).tolist(), documents.tolist()
    events = []
    for row in range(count):
        ids = (
            ()
            if failed[row]
            else (*(f"doc-{each}" for each in documents[row]), *["popular"] * int(popular[row]))
        )
        metadata = {
            "tenant": f"tenant-{tenants[row]}",
            "region": str(regions[row]),
            "user": f"user-{users[row]}",
            "request": f"request-{row}",
            "hour": int(hour[row] % 24),
            "mobile": mobile[row],
        }
        events.append(
            Event(
                id=str(row + 1),
                timestamp=MONDAY + HOUR * hour[row],
                query=f"{' '.join(fillers[row])}: my {SUBJECTS[subjects[row]]} {row}?",
                answer="An answer.",
                contexts=tuple(f"The text of {each}." for each in ids),
                context_ids=ids or None,
                variant=variants[row],
                metadata=metadata,
            )
        )
    return events


def _store(db, events, given, refused, vectors):
    versions = dict.fromkeys(DIMENSIONS, simulated.VERSION)
    with transaction(db):
        scores.activate(db, versions, 0.0)
        rows = [(event, 1.0, bool(refusal)) for event, refusal in zip(events, refused, strict=True)]
        seqs = queue.add_scored(db, rows, received_at=MONDAY + 1_000 * HOUR)
        judged = {}
        for seq, row, refusal, vector in zip(seqs, given.tolist(), refused, vectors, strict=True):
            values = [Score(None, "refusal") if np.isnan(each) else Score(each) for each in row]
            judgement = Judgement(dict(zip(DIMENSIONS, values, strict=True)), bool(refusal), vector)
            judged[seq] = scores.Judged(judgement, versions, simulated.VERSION)
        scores.save_judgements(db, judged)
    return np.array(seqs)
