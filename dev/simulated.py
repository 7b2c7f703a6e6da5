"""Seeded traffic whose true labels are known, for the benchmarks and tests of estimates and alerts."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from statistics import NormalDist

import numpy as np

from monitor.events.event import DIMENSIONS
from monitor.store import scores, verdicts
from monitor.store.database import transaction
from monitor.store.intake import counts

HOUR, DAY, WEEK = 3_600, 86_400, 604_800
MONDAY = 1_767_571_200.0  # 2026-01-05T00:00:00Z
FAITHFULNESS = DIMENSIONS.index("answer_faithfulness")
VERSION = "simulated-1"
GOOD_LLM = (0.9, 0.97)


def judge(rng, labels, auroc, shape="spread", noise=None):
    """Scores from a judge that sees each label through normal noise.

    They are "spread" over [0, 1], "calibrated" for a rate of 0.9 and so crowd near it, or "overconfident".
    """
    gap = math.sqrt(2) * NormalDist().inv_cdf(auroc)
    seen = gap * (labels - 0.5) + (rng.standard_normal(np.shape(labels)) if noise is None else noise)
    slope, shift = {"spread": (1, 0), "calibrated": (gap, math.log(9)), "overconfident": (3, 1.5)}[shape]
    return 1 / (1 + np.exp(-slope * seen - shift))


def llm(rng, labels, finds, passes):
    """Verdicts from an LLM that `finds` this share of bad answers, and `passes` this share of good ones."""
    return 1.0 * (rng.random(np.shape(labels)) < np.where(labels, passes, 1 - finds))


@dataclass
class Traffic:
    times: np.ndarray
    questions: np.ndarray
    labels: np.ndarray  # A column for each dimension, as `scores` has.
    scores: np.ndarray
    refusals: np.ndarray
    failures: np.ndarray  # Of retrieval.

    def __len__(self):
        return len(self.times)

    def __getitem__(self, kept):
        return Traffic(*(getattr(self, field.name)[kept] for field in fields(self)))


def traffic(
    rng,
    days,
    *,
    per_day=2_000,
    start=MONDAY,
    faithful: Callable = lambda times: 0.9,
    cycle=0.05,
    bursts=True,
    auroc=0.8,
    shape="spread",
    refusals: Callable = lambda times: 0.03,
    failures: Callable = lambda times: 0.01,
):
    """Every dimension is 90% good unless `faithful` says otherwise.

    Days are four times as busy as nights, and weekends half as busy. Quality swings by `cycle` from the best
    hour to the worst, and is 2 points lower at weekends. With `bursts`, one question a day is asked 40 times
    within an hour, and gets the same answer, which is bad on half of the days.
    """
    times = np.sort(start + days * DAY * rng.random(round(days * per_day * 1.6 * 7 / 6)))
    weekend = (times - MONDAY) // DAY % 7 >= 5
    busy = (1 - 0.6 * np.cos(2 * np.pi * times / DAY)) / 1.6 * np.where(weekend, 0.5, 1)
    kept = rng.random(len(times)) < busy
    times, weekend = times[kept], weekend[kept]
    rates = np.full((len(times), len(DIMENSIONS)), 0.9)
    rates[:, FAITHFULNESS] = faithful(times)
    if cycle:
        rates += (cycle / 2 * np.sin(2 * np.pi * times / DAY) - 0.02 * (weekend - 1 / 6))[:, None]
    labels = (rng.random(rates.shape) < rates).astype(float)
    refused, failed = (rng.random(len(times)) < rate(times) for rate in (refusals, failures))
    originals = np.array([], dtype=int)
    if bursts:
        originals = np.searchsorted(times, start + DAY * (np.arange(int(days)) + rng.random(int(days)) * 0.9))
        labels[originals] = rng.random((len(originals), 1)) < 0.5
    given = judge(rng, labels, auroc, shape)
    given[refused, FAITHFULNESS] = np.nan
    whole = Traffic(times, rng.integers(2**62, size=len(times)), labels, given, refused, failed)
    whole = whole[np.concatenate([np.arange(len(times)), np.repeat(originals, 39)])]
    whole.times[len(times) :] += HOUR * rng.random(39 * len(originals))
    return whole[np.argsort(whole.times, kind="stable")]


def store_traffic(db, events, *, app="default", kind="traffic", variants=None, tenants=None, probability=1.0):
    """Writes them as scored events with no texts, much faster than the daemon would. Returns their rows."""
    first = db.execute("SELECT coalesce(max(seq), 0) + 1 FROM events").fetchone()[0]
    seqs = np.arange(first, first + len(events))
    columns = (
        seqs,
        events.times,
        np.broadcast_to(np.array(variants, dtype=object), len(events)),
        events.questions,
        np.where(events.failures, 0, 3),
        np.broadcast_to(probability, len(events)),
        events.refusals,
        np.broadcast_to(np.array(tenants, dtype=object), len(events)),
    )
    with transaction(db):
        if not scores.active_versions(db):
            scores.activate(db, dict.fromkeys(DIMENSIONS, VERSION), 0.0)
        db.conn.executemany(
            """
            INSERT INTO events (seq, id, timestamp, received_at, variant, query_hash, contexts_hash,
                                context_count, probability, refusal, metadata, app, kind, status,
                                retrieval_status)
            VALUES (?1, ?1, ?2, ?2, ?3, ?4, iif(?5, ?4, NULL), ?5, ?6, ?7,
                    iif(?8 IS NULL, '{}', json_object('tenant', ?8)), ?9, ?10, 'scored', 'ok')
            """,
            ((*row, app, kind) for row in zip(*(column.tolist() for column in columns), strict=True)),
        )
        versions = scores.active_versions(db)
        db.conn.executemany(
            "INSERT INTO scores VALUES (?1, ?2, ?3, ?4, iif(?4 IS NULL, 'refusal', NULL), 1)",
            (
                (seq, dimension, versions[dimension], score)
                for seq, row in zip(seqs.tolist(), events.scores.tolist(), strict=True)
                for dimension, score in zip(DIMENSIONS, row, strict=True)
            ),
        )
        if kind == "traffic":
            counts.add(db, {(app, "scored"): len(events)})
    return seqs


def store_draws(db, seqs, probabilities):
    rows = zip(seqs.tolist(), np.broadcast_to(probabilities, len(seqs)).tolist(), strict=True)
    with transaction(db):
        db.conn.executemany(
            "INSERT INTO label_requests (seq, probability, queue_order, drawn_at) VALUES (?, ?, 0, 0)", rows
        )


def store_labels(db, seqs, labels, *, app="default", kind="traffic", dimensions=DIMENSIONS):
    with transaction(db):
        db.conn.executemany(
            "INSERT INTO labels (app, event_id, kind, dimension, value, annotator, created_at) "
            "VALUES (?, ?, ?, ?, ?, 'simulation', 0)",
            [
                (app, str(seq), kind, dimension, row[DIMENSIONS.index(dimension)])
                for seq, row in zip(seqs.tolist(), labels.tolist(), strict=True)
                for dimension in dimensions
            ],
        )


def label_at_random(db, rng, events, seqs, probability, **options):
    drawn = rng.random(len(events)) < probability
    store_draws(db, seqs[drawn], np.broadcast_to(probability, len(events))[drawn])
    store_labels(db, seqs[drawn], events.labels[drawn], **options)


def store_verdicts(db, seqs, given, probabilities, *, model="the-llm"):
    """`given` has a column for each dimension, and NaN in a row where the request failed."""
    rows = (
        (
            seq,
            model,
            json.dumps({d: None if math.isnan(v) else v for d, v in zip(DIMENSIONS, row, strict=True)}),
            json.dumps(DIMENSIONS if math.isnan(row[0]) else []),
            chance,
        )
        for seq, row, chance in zip(
            seqs.tolist(), given.tolist(), np.broadcast_to(probabilities, len(seqs)).tolist(), strict=True
        )
    )
    with transaction(db):
        db.conn.executemany("INSERT INTO assessments VALUES (?, 'verdict', ?, ?, ?, ?)", rows)
        verdicts.use(db, verdicts.InUse(model, model))
        verdicts.note_change(db)


def store_gold(db, rng, rows, *, rate=0.9, auroc=0.8, time=MONDAY - DAY, **options):
    labels = (rng.random((rows, len(DIMENSIONS))) < rate).astype(float)
    never = np.zeros(rows, dtype=bool)
    gold = Traffic(np.full(rows, time), np.arange(rows), labels, judge(rng, labels, auroc), never, never)
    store_labels(db, store_traffic(db, gold, kind="gold", **options), labels, kind="gold")


def analyse(engine, watermark, **options):
    while engine.advance(float(watermark), **options):
        pass
