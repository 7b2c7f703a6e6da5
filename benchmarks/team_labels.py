"""Do live intervals hold when a team labels through leases, and settles its ties?

    python -m benchmarks.team_labels [--runs 400]

Each run goes through SQLite: the draw, the leased queue, the votes and the engine. Three people label for
a fixed time and leave the queue unfinished. Bad and debatable events take them longer, and are more often
skipped, undone or left in a closed tab. The truth is the share that one person would call good.
"""

import argparse
import heapq
from collections import Counter
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from dev import simulated
from dev.simulated import DAY, MONDAY
from monitor.analysis.engine import Engine
from monitor.analysis.snapshot import load_snapshot
from monitor.config import Settings
from monitor.events.event import DIMENSIONS
from monitor.labels.draw import LabelSampler
from monitor.labels.record import record_labels, settle, undo_last
from monitor.labels.serving import AnnotatorQueue
from monitor.store import state
from monitor.store.database import open_database
from monitor.store.labels import Label

RATES = np.array([0.7, 0.9, 0.97])  # By dimension, among the events that are not debatable.
EVENTS, DRAWN, HOURS = 2_000, 130, 3
SHIFT_SECONDS = 3_000
SETTINGS = Settings.model_validate({"analysis": {"windows": ["24h"], "step": "1h", "baseline_events": 10**6}})


def one_run(seed):
    """Each dimension's estimate and true rate, and how often each thing happened."""
    rng = np.random.default_rng(seed)
    chances = 1.0 * (rng.random((EVENTS, 3)) < RATES)  # That a person calls it good.
    debatable = rng.random((EVENTS, 3)) < (1 - RATES) / 2
    chances[debatable] = rng.uniform(0.2, 0.8, debatable.sum())
    times, never = MONDAY + np.sort(rng.random(EVENTS)) * HOURS * DAY / 24, np.zeros(EVENTS, dtype=bool)
    traffic = simulated.Traffic(
        times, np.arange(EVENTS), chances, simulated.judge(rng, chances, 0.8), never, never
    )
    with closing(open_database(Path(":memory:"), create=True)) as db:
        state.put(db, "secret.labels", rng.bytes(16).hex())
        simulated.store_traffic(db, traffic)
        LabelSampler(SETTINGS).draw_more(db, "default", DRAWN)
        db.execute("INSERT INTO texts SELECT seq, '', '', NULL, '{}' FROM label_requests")
        happened = _label(db, rng, chances)
        simulated.analyse(Engine(db, SETTINGS), MONDAY + HOURS * DAY / 24, final=True)
        snapshot = load_snapshot(db, SETTINGS)
    return [snapshot.estimate("default", name) for name in DIMENSIONS], chances.mean(axis=0), happened


def _label(db, rng, chances):
    now, happened, given = 0.0, Counter(), {}
    turns = [(0.0, name, None, ()) for name in "abc"]
    with patch("monitor.labels.record.clock", SimpleNamespace(now=lambda: now)):
        while turns and turns[0][0] < SHIFT_SECONDS:
            now, name, seq, skip = heapq.heappop(turns)
            if seq:
                happened += _vote(db, rng, name, seq, chances[seq - 1], given.setdefault(seq, {}))
            own = AnnotatorQueue(db, SETTINGS.labels, "default", name)
            if not (seq := own.serve(skip=skip).seq):
                continue
            effort = 3 if chances[seq - 1].min() < 1 else 1
            fate = rng.choice(
                ["lapsed", "skipped", "read"], p=[0.01 * effort, 0.03 * effort, 1 - 0.04 * effort]
            )
            happened[fate] += 1
            took = 700 if fate == "lapsed" else rng.exponential(35 * effort)
            skip = (*skip, seq) if fate == "skipped" else skip
            heapq.heappush(turns, (now + took, name, seq if fate == "read" else None, skip))
    return happened


def _vote(db, rng, name, seq, chances, ballots):
    ballots[name] = 1 * (rng.random(3) < chances)
    own = {"app": "default", "event_id": str(seq), "annotator": name}
    given = zip(DIMENSIONS, ballots[name].tolist(), strict=True)
    record_labels(db, [Label(dimension=dimension, value=value, **own) for dimension, value in given])
    if rng.random() < 0.04:
        undo_last(db, SETTINGS, name)
        del ballots[name]
        return Counter(undone=1)
    tied = np.flatnonzero(np.mean(list(ballots.values()), axis=0) == 0.5)
    if rng.random() < 0.5:
        return Counter({"ties left to a third person": len(tied)})
    for index in tied:
        settle(db, "default", str(seq), DIMENSIONS[index], int(rng.random() < chances[index]), name)
    return Counter({"ties settled": len(tied)})


def coverage(runs):
    """For each dimension, whether each live interval held; then the labels used, and what happened."""
    held, labels, happened = [[] for _ in DIMENSIONS], [], Counter()
    for seed in range(runs):
        estimates, truths, counts = one_run(seed)
        happened += counts
        for hits, estimate, truth in zip(held, estimates, truths, strict=True):
            if estimate.basis == "live":
                hits.append(estimate.low <= truth <= estimate.high)
                labels.append(estimate.labels)
    return held, labels, happened


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=400)
    held, labels, happened = coverage(parser.parse_args().runs)
    for rate, hits in zip(RATES, held, strict=True):
        print(f"clear events {rate:.0%} good: {np.mean(hits):.1%} of {len(hits):,} live intervals hold")
    print(
        f"median {np.median(labels):.0f} labels;", ", ".join(f"{n:,} {what}" for what, n in happened.items())
    )


if __name__ == "__main__":
    main()
