"""What storing each passage once saves, in space and time, and what it takes to convert an older database.

python -m benchmarks.store_size [--events 100000] [--passages 2000]
"""

import argparse
import math
import random
import tempfile
import time
from contextlib import closing
from pathlib import Path
from string import ascii_lowercase
from unittest.mock import patch

import numpy as np
from sqlite_utils import Database

from monitor.events.event import DIMENSIONS, Event
from monitor.judges.judgement import Judgement, Score
from monitor.store import scores, texts
from monitor.store.database import back_up, open_database, transaction
from monitor.store.intake import queue

BATCH = 250
QUERY, ANSWER, PASSAGE, RETRIEVED = 100, 650, 1_850, 5  # Characters, which make 10 kB an event.


def make_events(count: int, distinct: int) -> list[Event]:
    chance = random.Random(0)
    known = ["".join(chance.choices(ascii_lowercase + " " * 5, k=PASSAGE)) for _ in range(distinct)]
    return [
        Event(
            id=f"{chance.getrandbits(128):032x}",
            timestamp=1.8e9 + number,
            query=f"{number} {chance.choice(known)}"[:QUERY],
            answer=f"{number} {chance.choice(known)}"[:ANSWER],
            contexts=tuple(chance.sample(known, RETRIEVED)),
        )
        for number in range(count)
    ]


def fill(db: Database, events: list[Event]) -> float:
    """Stores the events with three scores and an embedding each, and returns the seconds of CPU."""
    judgement = Judgement(dict.fromkeys(DIMENSIONS, Score(0.9)), False, np.ones(384, np.float32))
    judged = scores.Judged(judgement, dict.fromkeys(DIMENSIONS, "0123456789ab"), "0123456789ab")
    start = time.process_time()
    for first in range(0, len(events), BATCH):
        with transaction(db):
            batch = [(event, 1.0, False) for event in events[first : first + BATCH]]
            seqs = queue.add_scored(db, batch, received_at=time.time())
            scores.save_judgements(db, dict.fromkeys(seqs, judged))
    return time.process_time() - start


def megabytes(db: Database) -> float:
    pages, free, size = (
        db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--passages", type=int, default=2_000)
    arguments = parser.parse_args()
    events = make_events(arguments.events, arguments.passages)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(open_database(Path(folder, "older.db"), create=True)) as older,
        closing(open_database(Path(folder, "shared.db"), create=True)) as shared,
    ):
        with patch.object(texts, "_SHORTEST_PASSAGE", math.inf):  # Texts stay in their rows, as in schema 2.
            older_seconds = fill(older, events)
        seconds, before = fill(shared, events), megabytes(older)
        print(f"In each event's row: {before:,.0f} MB, stored in {older_seconds:.1f} s")
        print(f"Stored once: {megabytes(shared) / before:.3f} of that, in {seconds:.1f} s")

        start = time.process_time()
        while texts.share_older_passages(older, 2_000):
            pass
        print(f"Converted in {time.process_time() - start:.1f} s: {megabytes(older) / before:.3f} in use")
        back_up(older, copy := Path(folder, "copy.db"))
        print(f"Its backup: {copy.stat().st_size / 1e6 / before:.3f}")
        read = (
            event
            for first in range(1, len(events) + 1, BATCH)
            for event in texts.load_events(older, range(first, first + BATCH)).values()
        )
        print(f"Events that differ after it: {sum(a != b for a, b in zip(events, read, strict=True))}")


if __name__ == "__main__":
    main()
