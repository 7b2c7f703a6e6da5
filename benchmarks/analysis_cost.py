"""Does an analysis pass cost more in a larger store?

    python -m benchmarks.analysis_cost [--sizes 100000 1000000]

Each store holds ten days of traffic, with embeddings and 50 labels a day. Both then get the same new events.
The times are CPU time, and the stores take turns, so that a busy machine does not tilt the ratio.
"""

import argparse
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from dev import simulated
from dev.simulated import DAY, HOUR, MONDAY
from monitor.analysis.engine import Engine
from monitor.analysis.snapshot import load_snapshot
from monitor.config import Settings
from monitor.store.database import open_database, transaction

DAYS = 10
STEP = 300
EVENTS_A_STEP = 100
EMBEDDING_SIZE = 48


class Store:
    def __init__(self, db, size):
        self.db, self.rng, self.settings = db, np.random.default_rng(0), Settings()
        self.now = MONDAY
        for _ in range(DAYS):
            self.add(size // DAYS, DAY, labels=50)
        self.engine = Engine(db, self.settings)
        self.backlog_seconds = cpu_seconds(self.advance)

    def add(self, count, seconds, labels=0):
        events = simulated.traffic(self.rng, 1, per_day=1.2 * count, cycle=0, bursts=False)[:count]
        events.times = self.now + seconds * np.sort(self.rng.random(len(events)))
        self.now += seconds
        seqs = simulated.store_traffic(self.db, events, variants=self.rng.choice(["a", "b"], len(events)))
        simulated.label_at_random(self.db, self.rng, events, seqs, labels / count)
        vectors = self.rng.normal(size=(len(seqs), EMBEDDING_SIZE)).astype("<f2")
        with transaction(self.db):
            rows = zip(seqs.tolist(), map(bytes, vectors), strict=True)
            self.db.conn.executemany("INSERT INTO embeddings VALUES (?, 'simulated', ?)", rows)

    def advance(self):
        simulated.analyse(self.engine, self.now)
        self.engine.check_ingest(self.now)

    def restart(self):
        self.engine = Engine(self.db, self.settings)
        self.advance()

    def hour(self, costs):
        for step in range(1, HOUR // STEP + 1):
            self.add(EVENTS_A_STEP, STEP, labels=2 if step == 6 else 0)
            name = {6: "a step with new labels", 12: "a step that ends a round, with drift"}.get(
                step, "a step"
            )
            costs[name].append(cpu_seconds(self.advance))
            costs["nothing new"].append(cpu_seconds(self.advance))
            costs["reading a snapshot"].append(cpu_seconds(lambda: load_snapshot(self.db, self.settings)))
        costs["the first pass after a restart"].append(cpu_seconds(self.restart))


def cpu_seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sizes", type=int, nargs=2, default=[100_000, 1_000_000])
    sizes = parser.parse_args().sizes
    with TemporaryDirectory() as folder, ExitStack() as stack:
        stores = []
        for size in sizes:
            db = stack.enter_context(closing(open_database(Path(folder, f"{size}.db"), create=True)))
            stores.append(Store(db, size))
            print(f"a backlog of {size:,} events: {stores[-1].backlog_seconds:.0f} s", flush=True)
        small, large = costs = [defaultdict(list) for _ in stores]
        for _ in range(7):
            for store, own in zip(stores, costs, strict=True):
                store.hour(own)
    for name in small:
        before, after = (1_000 * np.median(each[name]) for each in (small, large))
        print(f"{name}: {before:.1f} ms, then {after:.1f} ms: {after / before:.2f} times")


if __name__ == "__main__":
    main()
