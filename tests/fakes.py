"""Stand-ins for the models, for tests that are about something else."""

import itertools
import time
import zlib
from dataclasses import replace

import numpy as np

from monitor.events.event import DIMENSIONS, Event
from monitor.judges.judgement import Judgement, Score, own_score
from monitor.store import scores
from monitor.store.database import transaction
from monitor.store.intake import counts, queue
from monitor.times import clock

_ids = itertools.count()


def make_event(**fields):
    number = next(_ids)
    defaults = {
        "id": f"event-{number}",
        "query": f"How long do I have to return order {number}?",
        "contexts": (f"Order {number} can be returned within 30 days.",),
        "answer": "You have 30 days.",
    }
    return Event(**defaults | fields)


class FakeJudges:
    """Gives each event its own `scores`, else 0.9. `metadata` may hold its `embedding` and `refusal`."""

    embedding_version = "fake-embedding"
    device = "cpu"

    def __init__(self, version="fake-1", width=16):
        self._width = width
        self.versions = dict.fromkeys(DIMENSIONS, version)
        self.batches = []

    def judge(self, events):
        self.batches.append([event.id for event in events])
        return [self._judge(event) for event in events]

    def _judge(self, event):
        random = np.random.default_rng(zlib.crc32(event.standalone_query.encode()))
        vector = np.asarray(
            event.metadata.get("embedding", random.normal(size=self._width)), dtype=np.float32
        )
        refusal = event.metadata.get("refusal", False)
        given = {
            name: own_score(event, name) if name in event.scores else Score(0.9) for name in self.versions
        }
        if refusal:
            given["answer_faithfulness"] = Score(None, "refusal")
        return Judgement(given, refusal, vector / np.linalg.norm(vector))


class SleepingJudges(FakeJudges):
    """Scores `rate` events a second without using the CPU. An event's `metadata` may hold its `score`."""

    def __init__(self, rate):
        super().__init__()
        self._rate = rate

    def judge(self, events):
        time.sleep(len(events) / self._rate)
        given = (dict.fromkeys(DIMENSIONS, event.metadata.get("score", 0.9)) for event in events)
        return [self._judge(replace(event, scores=own)) for event, own in zip(events, given, strict=True)]


def store_scored(db, events, *, kind="traffic", probability=1.0, judges=None):
    """Stores events as the daemon would have, and returns their row numbers."""
    judges = judges or FakeJudges()
    events = list(events)
    seqs = []
    with transaction(db):
        scores.activate(db, judges.versions, 0.0)
        for event, judgement in zip(events, judges.judge(events), strict=True):
            seq = queue.enqueue(db, event, received_at=event.timestamp, kind=kind, probability=probability)
            queue.finish(db, seq, "scored", judgement.refusal)
            scores.save_judgements(
                db, {seq: scores.Judged(judgement, judges.versions, judges.embedding_version)}
            )
            if kind == "traffic":
                counts.add(db, {(event.app, "scored"): 1})
            seqs.append(seq)
    return seqs


class FakeTime:
    """What `monitor.times.clock` reads, moved by hand. The fixture `fake_time` installs one."""

    def __init__(self):
        self.wall, self.steady = time.time(), 0.0
        self.restart()

    def restart(self):
        """As a new process, which accepts the wall clock."""
        clock.follow(lambda: self.wall, lambda: self.steady)

    def advance(self, seconds):
        self.wall += seconds
        self.steady += seconds

    def jump(self, seconds):
        self.wall += seconds
