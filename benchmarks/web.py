"""How long pages take as the store grows, and how long they hold up the event loop meanwhile.

python -m benchmarks.web [--events 1000000]
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from aiohttp import ClientSession
from prometheus_client import CollectorRegistry

from dev.harness import daemon_settings
from dev.simulated import analyse
from monitor.analysis.diagnosis.review import review
from monitor.analysis.engine import Engine
from monitor.demo.traffic import Conditions, generate
from monitor.events.event import DIMENSIONS, Event
from monitor.metrics.status import LiveStatus
from monitor.store.database import StoreThread, open_database, transaction
from monitor.web.application import build_application
from monitor.web.routes import Backend
from monitor.web.server import serving
from tests.fakes import FakeJudges, store_scored

DISTINCT, FEW, DRAWN = 5_000, 100_000, 1_500
START, SPAN = 1.7e9, 7 * 86_400
PAGES = (
    "/",
    "/incident?id=1",
    "/documents",
    "/answers",
    "/answers?segment=topic%3Dbikes",
    "/answers?show=all&search=saddle",
    "/event?id=e7",
    "/label",
    "/pipeline",
)


def fill(db, count):
    """A week of copies of the first events. A bad release has its second half."""
    for pragma in ("journal_mode", "synchronous", "foreign_keys", "secure_delete"):
        db.execute(f"PRAGMA {pragma} = OFF")
    chance, gap = random.Random(0), SPAN / count
    records = (generate(chance, Conditions()) for _ in range(DISTINCT))
    events = [
        Event(
            id=f"e{number}",
            timestamp=START + number * gap,
            scores={name: chance.betavariate(4, 1) for name in DIMENSIONS},
            **record,
        )
        for number, record in enumerate(records)
    ]
    store_scored(db, events, judges=FakeJudges(width=384))
    for shift in range(DISTINCT, count, DISTINCT):
        changed = {
            "seq": f"seq + {shift}",
            "id": f"id || '-{shift}'",
            "timestamp": f"timestamp + {shift * gap}",
            "received_at": f"received_at + {shift * gap}",
        }
        if shift >= count / 2:
            changed |= {"variant": "'v2'", "score": f"score * iif(dimension = '{DIMENSIONS[1]}', 0.6, 1)"}
        with transaction(db):
            for table in ("events", "texts", "scores", "embeddings"):
                columns = ", ".join(changed.get(name, name) for name in db[table].columns_dict)
                db.execute(f"INSERT INTO {table} SELECT {columns} FROM {table} WHERE seq <= {DISTINCT}")
    db.execute(
        "INSERT INTO label_requests SELECT seq, 0.01, random(), 1, 0 FROM events WHERE seq % ? = 0",
        [count // DRAWN],
    )


def analyse_week(db, path):
    settings = daemon_settings(path, drift={"max_age": "1s"})  # No page here shows drift, which is slow.
    analyse(Engine(db, settings), START + SPAN, final=True)
    review(db, settings, final=True)


def copy_analysis(db, source):
    """What the analysis stores grows with time, not with events, so the small store's serves both."""
    db.attach("small", source)
    for table in ("rollups", "baselines", "alerts", "findings", "results", "estimate_history"):
        db.execute(f"INSERT INTO {table} SELECT * FROM small.{table}")


async def measure(path):
    """The median seconds of each page, of wall and of CPU, and how late each 5 ms timer was."""
    delays, medians = [], {}

    async def tick():
        while True:
            started = time.perf_counter()
            await asyncio.sleep(0.005)
            delays.append(time.perf_counter() - started - 0.005)

    with closing(StoreThread(path, "web")) as store:
        backend = Backend(daemon_settings(path), LiveStatus(), CollectorRegistry(), store, submit=None)
        async with serving(build_application(backend), "127.0.0.1:0") as url, ClientSession(url) as session:
            ticking = asyncio.create_task(tick())
            for page in PAGES:
                times = []
                for _ in range(5):
                    wall, cpu = time.perf_counter(), time.process_time()
                    async with session.get(page, raise_for_status=True) as response:
                        await response.read()
                    times.append((time.perf_counter() - wall, time.process_time() - cpu))
                medians[page] = [statistics.median(each) for each in zip(*times, strict=True)]
            ticking.cancel()
    return medians, delays


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    many = parser.parse_args().events
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for count in (FEW, many):
            path = Path(folder, f"{count}.db")
            with closing(open_database(path, create=True)) as db:
                fill(db, count)
                if count == FEW:
                    analyse_week(db, path)
                else:
                    copy_analysis(db, Path(folder, f"{FEW}.db"))
            results[count], delays = asyncio.run(measure(path))
    print(f"{'Milliseconds':36}{f'CPU, {FEW:,}':>16}{f'CPU, {many:,}':>16}{'ratio':>8}{'wall':>8}")
    for page in PAGES:
        (_, few), (wall, cpu) = results[FEW][page], results[many][page]
        print(f"{page:36}{1e3 * few:16.0f}{1e3 * cpu:16.0f}{cpu / few:8.1f}{1e3 * wall:8.0f}")
    late = statistics.quantiles(delays, n=100)[-1]
    print(f"Event loop delay: {1e3 * late:.0f} ms (99th percentile), {1e3 * max(delays):.0f} at most")


if __name__ == "__main__":
    main()
